//! Spike files: KNP's JSON, SONATA's HDF5, and tables.

mod columns;
mod decimals;
mod fields;
#[cfg(feature = "hdf5")]
mod hdf5;
mod json;
mod records;
mod scanner;
mod table;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use columns::Columns;

use super::{DEFAULT_STEP, NodeMap, Sorting, SpikeTrain, StepError, Units};
use crate::error::ErrorKind;
use crate::output::{self, Output};

const BUFFER_BYTES: usize = 1 << 16;
/// Tables that other programs write. Ours are all `.csv`.
const FOREIGN_TABLES: [&str; 4] = ["tsv", "txt", "dat", "gdf"];

/// Why a spike file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// The name does not say which format is meant.
    #[error(
        "{} is no name for a spike file: end it in .json, .h5 or .csv (a table to be read may also \
         end in .tsv, .txt, .dat or .gdf)",
        .0.display()
    )]
    Extension(PathBuf),
    /// This build leaves HDF5 out.
    #[error("this build has no HDF5: turn on the `hdf5` feature, or use .json or .csv")]
    NoHdf5,
    /// Reading or writing failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The content breaks the format, or passes a limit.
    #[error("{place}: {problem}")]
    Invalid {
        /// A line, or a path within the file.
        place: String,
        /// What is wrong there.
        problem: String,
    },
    /// It is not clear which column of a table holds what. See [`ReadOptions::columns`].
    #[error("line {line}: {problem}: mend the table, or name its columns")]
    Columns {
        /// The line, from 1.
        line: u64,
        /// What is unclear there.
        problem: String,
    },
    /// The file has several populations and none was chosen, or lacks the chosen one.
    #[error("{}", choose_among(.0))]
    Population(Vec<String>),
    /// KNP would misread the file.
    #[error(transparent)]
    Steps(#[from] StepError),
    /// The file could not be created.
    #[error(transparent)]
    Output(#[from] crate::Error),
}

impl From<FileError> for crate::Error {
    fn from(error: FileError) -> Self {
        let kind = match error {
            FileError::Output(error) => return error,
            FileError::Io(ref cause) if cause.kind() == io::ErrorKind::NotFound => {
                ErrorKind::NotFound
            }
            FileError::Io(_) => ErrorKind::Io,
            FileError::NoHdf5 => ErrorKind::Unsupported,
            FileError::Invalid { .. } | FileError::Columns { .. } => ErrorKind::Protocol,
            FileError::Extension(_) | FileError::Population(_) | FileError::Steps(_) => {
                ErrorKind::Argument
            }
        };
        Self::wrap(kind, error)
    }
}

fn choose_among(populations: &[String]) -> String {
    match populations {
        [] => "the file has no named populations, so choose none".into(),
        _ => format!("choose one of the file's populations: {populations:?}"),
    }
}

/// The population to read: the chosen one, or else the only one.
fn choose(mut populations: Vec<String>, chosen: Option<&str>) -> Result<Option<String>, FileError> {
    match chosen {
        Some(chosen) if populations.iter().any(|name| name == chosen) => Ok(Some(chosen.into())),
        None if populations.len() <= 1 => Ok(populations.pop()),
        _ => Err(FileError::Population(populations)),
    }
}

fn invalid(place: impl Display, problem: impl Display) -> FileError {
    FileError::Invalid {
        place: place.to_string(),
        problem: problem.to_string(),
    }
}

/// The format of a spike file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// KNP's base format, which holds whole steps.
    Json,
    /// SONATA, which KNP reads too.
    Hdf5,
    /// A table with one spike a row.
    Csv,
}

impl Format {
    /// The format that the extension of `path` names.
    pub fn of(path: &Path) -> Result<Self, FileError> {
        match &*extension(path) {
            "json" => Ok(Self::Json),
            "csv" => Ok(Self::Csv),
            "h5" | "hdf5" if cfg!(feature = "hdf5") => Ok(Self::Hdf5),
            "h5" | "hdf5" => Err(FileError::NoHdf5),
            _ => Err(FileError::Extension(path.to_owned())),
        }
    }

    /// The default step to [`bin`](SpikeTrain::bin) by, if this format holds only steps and `units`
    /// are not steps.
    pub fn needed_step(self, units: Units) -> Option<Duration> {
        (self == Self::Json && !matches!(units, Units::Steps(_))).then_some(DEFAULT_STEP)
    }

    /// Like [`of`](Self::of), but also fails if `path` could not be created. Call it before long work.
    pub fn of_new(path: &Path) -> Result<Self, FileError> {
        let format = Self::of(path)?;
        output::check_free(path)?;
        Ok(format)
    }
}

fn extension(path: &Path) -> String {
    let extension = path.extension().unwrap_or_default();
    extension.to_string_lossy().to_lowercase()
}

/// Choices that some files need before they can be read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The population to read, from a file that has several.
    pub population: Option<String>,
    /// The columns of a table that has no header. They take the place of one that it has.
    pub columns: Option<Columns>,
}

impl ReadOptions {
    fn of_population(population: Option<&str>) -> Self {
        Self {
            population: population.map(str::to_owned),
            columns: None,
        }
    }
}

/// The spikes of a file, and what the file says about them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SpikeFile {
    /// The spikes, in the file's order.
    pub train: SpikeTrain,
    /// The order that the file claims, which may be untrue.
    pub sorting: Option<Sorting>,
    /// The population that was read, if it has a name.
    pub population: Option<String>,
    /// Whether the file names no units. They are then taken as steps in JSON, and otherwise as
    /// milliseconds.
    pub units_assumed: bool,
}

impl SpikeFile {
    /// Reads the file at `path`. One with several populations needs `population`.
    pub fn open(path: impl AsRef<Path>, population: Option<&str>) -> Result<Self, FileError> {
        Self::open_with(path, &ReadOptions::of_population(population))
    }

    /// Like [`open`](Self::open), with every option.
    pub fn open_with(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self, FileError> {
        let path = path.as_ref();
        let extension = extension(path);
        let format = match FOREIGN_TABLES.contains(&&*extension) {
            true => Format::Csv,
            false => Format::of(path)?,
        };
        if format != Format::Csv && options.columns.is_some() {
            return Err(invalid("the columns", "only a table has any, so name none"));
        }
        #[cfg(feature = "hdf5")]
        if format == Format::Hdf5 && path.is_file() {
            return hdf5::read(path, options.population.as_deref());
        }
        // NEST 2 writes an id and a time, and no header.
        let usual = (extension == "gdf").then(|| Columns::pair(1));
        Self::parse(&mut File::open(path)?, format, options, usual.as_ref())
    }

    /// Like [`open`](Self::open), from memory.
    pub fn from_bytes(
        bytes: &[u8],
        format: Format,
        population: Option<&str>,
    ) -> Result<Self, FileError> {
        Self::read(bytes, format, population)
    }

    /// Like [`open`](Self::open), from any reader.
    pub fn read(
        mut reader: impl Read,
        format: Format,
        population: Option<&str>,
    ) -> Result<Self, FileError> {
        let options = ReadOptions::of_population(population);
        Self::parse(&mut reader, format, &options, None)
    }

    fn parse(
        reader: &mut dyn Read,
        format: Format,
        options: &ReadOptions,
        usual: Option<&Columns>,
    ) -> Result<Self, FileError> {
        match format {
            Format::Json if options.population.is_some() => Err(FileError::Population(Vec::new())),
            Format::Json => json::read(&mut text(reader)?),
            Format::Csv => table::read(&mut text(reader)?, options, usual),
            #[cfg(feature = "hdf5")]
            Format::Hdf5 => {
                // The library reads only files that have a name.
                let mut copy = tempfile::NamedTempFile::new()?;
                io::copy(reader, &mut copy)?;
                hdf5::read(copy.path(), options.population.as_deref())
            }
            #[cfg(not(feature = "hdf5"))]
            Format::Hdf5 => Err(FileError::NoHdf5),
        }
    }
}

/// The text of `reader` as UTF-8, past any byte-order mark.
fn text(reader: &mut dyn Read) -> Result<impl BufRead, FileError> {
    #[cfg(feature = "utf16")]
    let reader = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .build(reader);
    let (mut start, mut reader) = (Vec::new(), reader.take(3));
    reader.read_to_end(&mut start)?;
    match start[..] {
        [0xef, 0xbb, 0xbf] => start.clear(),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, ..] | [_, 0, ..] => {
            let problem = "the file is not text, or is in another encoding: save it as UTF-8";
            return Err(invalid("line 1", problem));
        }
        _ => {}
    }
    let whole = io::Cursor::new(start).chain(reader.into_inner());
    Ok(BufReader::with_capacity(BUFFER_BYTES, whole))
}

impl SpikeTrain {
    /// Sorts the spikes and writes a new file, in the format that its extension names.
    ///
    /// It never overwrites, and refuses steps that KNP would misread. JSON holds only steps: see
    /// [`bin`](Self::bin).
    pub fn save(&mut self, path: impl AsRef<Path>, sorting: Sorting) -> Result<(), FileError> {
        let mut output = Output::default();
        self.draft(&mut output, path.as_ref(), sorting, None)?;
        Ok(output.commit()?)
    }

    /// Saves each train, all or none, and returns the files' names: `out.h5`, `out-2.h5` and so on.
    ///
    /// `nodes` is written to `out.h5.nodes.csv`, which is the last name returned. An `.h5` file keeps
    /// the [`method`](super::Detection::method) as the attribute `detection` of its population.
    pub fn save_all(
        trains: &mut [Self],
        path: &Path,
        sorting: Sorting,
        nodes: Option<&NodeMap>,
        method: Option<&str>,
    ) -> Result<Vec<PathBuf>, FileError> {
        let names = (0..trains.len()).map(|index| output::numbered(path, index));
        let mut names: Vec<_> = names.collect();
        let mut output = Output::default();
        for (train, name) in trains.iter_mut().zip(&names) {
            train.draft(&mut output, name, sorting, method)?;
        }
        if let Some(nodes) = nodes {
            let name = path.with_added_extension("nodes.csv");
            let file = BufWriter::new(output.file(&name)?);
            nodes.write(file).map_err(crate::Error::writing(&name))?;
            names.push(name);
        }
        output.commit()?;
        Ok(names)
    }

    /// Adds the file to those that appear when `output` is committed.
    fn draft(
        &mut self,
        output: &mut Output,
        path: &Path,
        sorting: Sorting,
        #[cfg_attr(not(feature = "hdf5"), expect(unused_variables))] method: Option<&str>,
    ) -> Result<(), FileError> {
        let format = Format::of(path)?;
        let written = match format {
            #[cfg(feature = "hdf5")]
            Format::Hdf5 => {
                self.prepare(format, sorting)?;
                hdf5::write(self, sorting, method, &output.file_by_name(path)?)
                    .map_err(FileError::Io)
            }
            _ => self.write_to(output.file(path)?, format, sorting),
        };
        match written {
            Err(FileError::Io(error)) => Err(crate::Error::writing(path)(error).into()),
            other => other,
        }
    }

    /// Checks that `format` can hold the spikes, and sorts them.
    fn prepare(&mut self, format: Format, sorting: Sorting) -> Result<(), FileError> {
        if let Some(index) = self.spikes.iter().position(|spike| !spike.time.is_finite()) {
            return Err(invalid(format!("spike {index}"), "the time is not finite"));
        }
        // KNP does not read CSV, so a table may hold steps that it would misread.
        let steps = matches!(self.units, Units::Steps(_));
        if format == Format::Json || (format == Format::Hdf5 && steps) {
            self.check_for_knp()?;
        }
        self.sort(sorting);
        Ok(())
    }

    /// Like [`save`](Self::save), to any writer. A refusal comes before the first byte.
    pub fn write_to(
        &mut self,
        mut writer: impl Write,
        format: Format,
        sorting: Sorting,
    ) -> Result<(), FileError> {
        self.prepare(format, sorting)?;
        let mut out: Sink = BufWriter::with_capacity(BUFFER_BYTES, &mut writer);
        match format {
            Format::Json => json::write(self, sorting, &mut out)?,
            Format::Csv => table::write(self, &mut out)?,
            #[cfg(feature = "hdf5")]
            Format::Hdf5 => {
                let mut draft = tempfile::NamedTempFile::new()?;
                hdf5::write(self, sorting, None, draft.path())?;
                io::copy(&mut draft, &mut out)?;
            }
            #[cfg(not(feature = "hdf5"))]
            Format::Hdf5 => return Err(FileError::NoHdf5),
        }
        Ok(out.flush()?)
    }
}

type Sink<'a> = BufWriter<&'a mut dyn Write>;
