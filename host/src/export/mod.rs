//! Exports for other tools: Open Ephys Binary, NWB, raw samples and CSV.
//!
//! An export streams in constant memory, never overwrites, and appears only once it is complete.
//!
//! ```
//! # let session = concat!(env!("CARGO_MANIFEST_DIR"), "/../vectors/capture.kdi");
//! # let folder = tempfile::tempdir()?;
//! use kdi::export::{self, Options};
//! use kdi::recording::Input;
//!
//! let (input, output) = (Input::open(session)?, folder.path().join("session.raw"));
//! let exported = export::to_path(&input, output, &Options::default(), &mut kdi::unwatched)?;
//! assert!(exported.summary.is_clean());
//! # Ok::<(), kdi::Error>(())
//! ```

mod csv;
mod destination;
mod events;
mod gaps;
mod job;
#[cfg(feature = "hdf5")]
mod nwb;
mod open_ephys;
mod probes;
mod raw;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use csv::MAX_CSV_ROWS;
use destination::Destination;
use job::{Job, Writer, split_columns};
pub use open_ephys::GAP_LINE;

use crate::error::Error;
use crate::progress::Progress;
use crate::recording::{Input, Part};
use crate::signal::{Channel, PlacedMark};
use crate::timeline::Summary;

/// What to write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// What the output's extension names, which is `.nwb`, `.raw` or `.csv`, or else Open Ephys.
    #[default]
    ByExtension,
    /// A folder in Open Ephys Binary, with the digital edges as TTL events.
    OpenEphys,
    /// One compressed file of Neurodata Without Borders. It needs the feature `hdf5`.
    Nwb,
    /// Interleaved little-endian `i16`, with a JSON file beside it that says how to read it.
    Raw,
    /// Microvolts with a time column, for a spreadsheet.
    Csv,
}

impl Format {
    fn for_path(self, path: &Path) -> Self {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        match (self, extension.to_str()) {
            (Self::ByExtension, Some("nwb")) => Self::Nwb,
            (Self::ByExtension, Some("raw")) => Self::Raw,
            (Self::ByExtension, Some("csv")) => Self::Csv,
            (Self::ByExtension, _) => Self::OpenEphys,
            (chosen, _) => chosen,
        }
    }
}

/// What to export, and how. The default is every amplifier sample.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What to write.
    pub format: Format,
    /// The channels and the stretch of time.
    pub part: Part,
    /// Whether to add the three auxiliary rows of each lane that has a chosen channel.
    pub aux: bool,
}

/// What an export wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Exported {
    /// The segments, gaps and edges, and the verdict.
    pub summary: Summary,
    /// The file or `recordingN` folder of each segment, unless the export went to a writer.
    pub paths: Vec<PathBuf>,
    /// The format that was written.
    pub format: Format,
    /// The marks in the part, by segment and time.
    pub marks: Vec<PlacedMark>,
    /// What the user should know, such as the metadata that DANDI will want.
    pub advice: Vec<String>,
    /// Those of each segment.
    columns: Vec<Arc<[Channel]>>,
}

/// Exports to a new folder or file. Each further segment is another `recordingN` in the folder,
/// another series in the NWB file, or another file with a number in its name.
pub fn to_path(
    input: &Input,
    path: impl AsRef<Path>,
    options: &Options,
    progress: Progress<'_>,
) -> Result<Exported, Error> {
    let path = path.as_ref();
    let format = options.format.for_path(path);
    let job = &Job::new(input, options, format)?;
    match format {
        Format::ByExtension | Format::OpenEphys => open_ephys::write(job, path, progress),
        #[cfg(feature = "hdf5")]
        Format::Nwb => nwb::write(job, path, progress),
        #[cfg(not(feature = "hdf5"))]
        Format::Nwb => Err(Error::new(
            crate::ErrorKind::Unsupported,
            "this build cannot write NWB: build it with HDF5, or choose another format",
        )),
        Format::Raw => raw::write(job, Destination::files(path)?, progress),
        Format::Csv => csv::write(job, Destination::files(path)?, progress),
    }
}

/// Exports one segment as raw samples or CSV to a writer, which needs no buffer of its own.
pub fn to_writer(
    input: &Input,
    writer: impl Write,
    options: &Options,
    progress: Progress<'_>,
) -> Result<Exported, Error> {
    let job = &Job::new(input, options, options.format)?;
    match options.format {
        Format::Raw => raw::write(job, Destination::stream(writer), progress),
        Format::Csv => csv::write(job, Destination::stream(writer), progress),
        _ => Err(Error::argument(
            "Open Ephys Binary is a folder, and NWB a file: name one, or choose the format raw or csv",
        )),
    }
}
