//! Pictures of recordings, as PNG or SVG.

pub(crate) mod drawing;
mod png;
mod svg;

use std::path::PathBuf;

use crate::output::OutputError;

/// Why a picture could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PlotError {
    /// The name does not say which kind of picture to write.
    #[error("{} is no name for a picture: end it in .png or .svg", .0.display())]
    Extension(PathBuf),
    /// The picture could not be written.
    #[error(transparent)]
    Output(#[from] OutputError),
}
