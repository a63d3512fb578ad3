//! Exports for other tools: Open Ephys Binary, raw samples and CSV.
//!
//! An export streams in constant memory, never overwrites, and appears only once it is complete.

mod csv;
mod destination;
mod gaps;
mod npy;
mod open_ephys;
mod raw;
mod rows;
mod ttl;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use csv::MAX_CSV_ROWS;
use destination::Destination;
pub use gaps::Gap;
pub use ttl::GAP_LINE;

pub use crate::output::OutputError;
use crate::recording::Input;
use crate::timeline::{self, Break, Part, Progress, Segment, Step, Summary, TimelineError};

/// How many gaps a [`Report`] lists.
const REPORTED_GAPS: usize = 10;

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
pub struct Report {
    /// The segments, and what was lost or damaged.
    pub summary: Summary,
    /// The file or `recordingN` folder of each segment, unless the export went to a writer.
    pub paths: Vec<PathBuf>,
    /// The first ten gaps that were filled.
    pub first_gaps: Vec<Gap>,
}

/// Why an export failed. It has left no file behind.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    /// The input could not be read, or lacks the chosen part.
    #[error(transparent)]
    Timeline(#[from] TimelineError),
    /// The output could not be created.
    #[error(transparent)]
    Output(#[from] OutputError),
    /// The output could not be written.
    #[error("cannot write the export")]
    Write(#[from] io::Error),
    /// Open Ephys Binary was to go to a writer.
    #[error("Open Ephys Binary is a folder: name one, or choose --format raw or csv")]
    NeedsFolder,
    /// A second segment was to go to a writer, which has been given all of the first.
    #[error(
        "{cause} at {seconds:.6} s starts a second segment, and a stream holds only one: export \
         to a file, or choose one with --start and --duration"
    )]
    SecondSegment {
        /// What parts the segments.
        cause: Break,
        /// Where the second begins.
        seconds: f64,
    },
    /// A CSV export would pass [`MAX_CSV_ROWS`].
    #[error(
        "a spreadsheet holds {MAX_CSV_ROWS} samples, which is {0:.1} s here: choose less with \
         --duration, or another --format"
    )]
    TooLongForCsv(f64),
}

/// Exports to a new folder or file. Each further segment is another `recordingN` in the folder, or
/// another file with a number in its name.
pub fn to_path(
    input: &Input,
    path: impl AsRef<Path>,
    options: &Options,
    progress: Progress<'_>,
) -> Result<Report, ExportError> {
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
) -> Result<Report, ExportError> {
    let job = Job { input, options };
    match options.format {
        Format::OpenEphys => Err(ExportError::NeedsFolder),
        Format::Raw => raw::write(job, Destination::stream(writer), progress),
        Format::Csv => csv::write(job, Destination::stream(writer), progress),
    }
}

/// What a format does with a walk.
trait Sink {
    /// Hears each step. A segment's rows all come between its `Begin` and its `End`, and each row
    /// after the step that it came from.
    fn step(&mut self, segment: &Segment, step: Step) -> Result<(), ExportError>;

    /// Takes whole rows of little-endian samples.
    fn rows(&mut self, rows: &[i16]) -> io::Result<()>;
}

#[derive(Clone, Copy)]
struct Job<'a> {
    input: &'a Input,
    options: &'a Options,
}

impl Job<'_> {
    fn run(self, sink: &mut impl Sink, progress: Progress<'_>) -> Result<Report, ExportError> {
        let mut rows = rows::Rows::new(self.options.aux);
        let mut first_gaps = Vec::new();
        let summary = timeline::walk(self.input, &self.options.part, progress, |segment, step| {
            if first_gaps.len() < REPORTED_GAPS {
                first_gaps.extend(Gap::of(segment, step));
            }
            if let Step::End { .. } = step {
                rows.take(segment, step, sink)?;
                sink.step(segment, step)
            } else {
                sink.step(segment, step)?;
                Ok(rows.take(segment, step, sink)?)
            }
        })?;
        Ok(Report {
            summary,
            paths: Vec::new(),
            first_gaps,
        })
    }

    fn columns(self, segment: &Segment) -> Result<Vec<rows::Column>, TimelineError> {
        let channels = (self.options.part).resolve(&segment.lanes, segment.start_seconds)?;
        let scale = self.input.scale();
        Ok(rows::columns(
            &segment.lanes,
            &channels,
            self.options.aux,
            scale,
        ))
    }
}
