//! Pictures of recordings, as PNG or SVG.

pub(crate) mod drawing;
mod envelope;
mod figure;
mod levels;
mod marks;
mod png;
mod signals;
mod svg;

use std::path::Path;
use std::time::Duration;

use drawing::Drawing;
use envelope::Envelope;
use levels::Levels;
use marks::Marks;

use crate::error::Error;
use crate::progress::Progress;
use crate::recording::{Input, Part};
use crate::signal::{Samples, Source};
use crate::timeline::Summary;

/// The most channels that are drawn as traces. More become a heat map.
pub const MAX_TRACES: usize = 64;

/// The most channels in one picture, over all its segments.
pub const MAX_CHANNELS: usize = 2048;

/// The width of the time axis in pixels.
const COLUMNS: usize = 1100;

/// Draws a part of a recording, with its TTL lines, marks and gaps, into a new `.png` or `.svg` file.
///
/// Each pixel shows the least and the greatest sample that it covers, so no spike is missed.
pub fn to_path(
    input: &Input,
    path: impl AsRef<Path>,
    part: &Part,
    progress: Progress<'_>,
) -> Result<Summary, Error> {
    Drawing::check_destination(path.as_ref())?;
    let mut envelope = Envelope::default();
    let mut source = input.read(part, progress)?;
    let mut samples = Samples::default();
    while source.read(&mut samples, Duration::MAX)? {
        envelope.take(&samples)?;
    }
    let summary = source.finish()?;
    let levels = Levels::of(&summary, &envelope);
    let marks = Marks::new(
        &input.marks(&summary.segments)?,
        &summary.segments,
        &envelope,
    );
    let microvolts_per_code = input.scale().amplifier_microvolts;
    figure::draw(
        &envelope,
        &levels,
        &marks,
        &summary,
        microvolts_per_code,
        &part.filters,
    )
    .save(path.as_ref())?;
    Ok(summary)
}
