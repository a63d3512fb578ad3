//! Exports for other tools: Open Ephys Binary, raw samples and CSV.
//!
//! An export streams in constant memory, never overwrites, and appears only once it is complete.

mod csv;
mod destination;
mod gaps;
mod npy;
mod open_ephys;
mod raw;
mod ttl;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use csv::MAX_CSV_ROWS;
use destination::Destination;
pub use ttl::GAP_LINE;

use crate::error::Error;
use crate::progress::Progress;
use crate::recording::{Input, Part};
use crate::signal::{Samples, Signal, Source};
use crate::timeline::Summary;

/// What to write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// A folder in Open Ephys Binary, with the digital edges as TTL events.
    #[default]
    OpenEphys,
    /// Interleaved little-endian `i16`, with a JSON file beside it that says how to read it.
    Raw,
    /// Microvolts with a time column, for a spreadsheet.
    Csv,
}

/// What to export, and how. The default is every amplifier sample, as Open Ephys Binary.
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
}

/// Exports to a new folder or file. Each further segment is another `recordingN` in the folder, or
/// another file with a number in its name.
pub fn to_path(
    input: &Input,
    path: impl AsRef<Path>,
    options: &Options,
    progress: Progress<'_>,
) -> Result<Exported, Error> {
    let (job, path) = (Job { input, options }, path.as_ref());
    match options.format {
        Format::OpenEphys => open_ephys::write(job, path, progress),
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
    let job = Job { input, options };
    match options.format {
        Format::OpenEphys => Err(Error::argument(
            "Open Ephys Binary is a folder: name one, or choose the format raw or csv",
        )),
        Format::Raw => raw::write(job, Destination::stream(writer), progress),
        Format::Csv => csv::write(job, Destination::stream(writer), progress),
    }
}

/// What a format does with the samples.
trait Writer {
    /// Called before the first rows of each segment.
    fn begin(&mut self, signal: &Signal) -> Result<(), Error>;

    /// Called with each chunk, whose codes are little-endian.
    fn rows(&mut self, samples: &Samples) -> Result<(), Error>;
}

#[derive(Clone, Copy)]
struct Job<'a> {
    input: &'a Input,
    options: &'a Options,
}

impl Job<'_> {
    fn run(self, writer: &mut impl Writer, progress: Progress<'_>) -> Result<Summary, Error> {
        let source = self.input.read(&self.options.part, progress)?;
        let mut source = source.with_auxiliaries(self.options.aux);
        let mut samples = Samples::default();
        while source.read(&mut samples, Duration::MAX)? {
            if samples.first() == 0 {
                writer.begin(samples.signal())?;
            }
            (samples.codes_mut().iter_mut()).for_each(|code| *code = code.to_le());
            writer.rows(&samples)?;
        }
        source.finish()
    }
}
