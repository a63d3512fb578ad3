//! Pictures of recordings, as PNG or SVG.

pub(crate) mod drawing;
mod envelope;
mod figure;
mod levels;
mod png;
mod signals;
mod svg;

use std::path::{Path, PathBuf};

use drawing::Drawing;
use envelope::Envelope;
use levels::Levels;

use crate::output::OutputError;
use crate::recording::Input;
use crate::timeline::{self, Part, Progress, Summary, TimelineError};

/// The most channels that are drawn as traces. More become a heat map.
pub const MAX_TRACES: usize = 64;

/// The most channels in one picture, over all its segments.
pub const MAX_CHANNELS: usize = 2048;

/// The width of the time axis in pixels.
const COLUMNS: usize = 1100;

/// Why a picture could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PlotError {
    /// The name does not say which kind of picture to write.
    #[error("{} is no name for a picture: end it in .png or .svg", .0.display())]
    Extension(PathBuf),
    /// The input could not be read, or lacks the chosen part.
    #[error(transparent)]
    Timeline(#[from] TimelineError),
    /// There are more than [`MAX_CHANNELS`].
    #[error("a picture holds at most {MAX_CHANNELS} channels: choose some with --channels")]
    TooManyChannels,
    /// The picture could not be written.
    #[error(transparent)]
    Output(#[from] OutputError),
}

/// Draws a part of a recording, with its TTL lines and gaps, into a new `.png` or `.svg` file.
///
/// Each pixel shows the least and the greatest sample that it covers, so no spike is missed.
pub fn to_path(
    input: &Input,
    path: impl AsRef<Path>,
    part: &Part,
    progress: Progress<'_>,
) -> Result<Summary, PlotError> {
    Drawing::check_destination(path.as_ref())?;
    let mut envelope = Envelope::default();
    let mut summary = timeline::walk(input, part, progress, |segment, step| {
        envelope.take(segment, step)
    })?;
    let levels = Levels::read(input, &mut summary, &envelope, progress)?;
    figure::draw(&envelope, &levels, &summary, input.microvolts_per_code()).save(path.as_ref())?;
    Ok(summary)
}
