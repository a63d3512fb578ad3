//! Finds the streams behind a path: a bare capture, standard input or a recording folder.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::metadata::MAX_METADATA_BYTES;
use super::{METADATA_FILE, Metadata, MetadataError, Reader, SAMPLES_FILE, Scale, file_name};
use crate::contract::Stream;

/// Why an input could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    /// A file could not be opened or read.
    #[error("cannot read {name}")]
    Io {
        /// The file.
        name: String,
        /// The system's reason.
        source: io::Error,
    },
    /// A folder has no `recording.json`.
    #[error(
        "{} is not a recording, as it has no {METADATA_FILE}: name a folder that `kdi record` \
         made, or a capture file",
        .0.display()
    )]
    NotARecording(PathBuf),
    /// A recording lacks the file of one stream.
    #[error(
        "the recording has no {}: copy the whole folder, or name its other .kdi file to open \
         that as a bare capture",
        .0.display()
    )]
    MissingStream(PathBuf),
    /// `recording.json` could not be understood.
    #[error(
        "cannot use {} ({SAMPLES_FILE} beside it still opens as a bare capture)",
        path.display()
    )]
    Metadata {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: MetadataError,
    },
    /// A bare capture does not hold a single frame anchor.
    #[error("{0} is not KDI data: it holds no frame anchor")]
    NotKdi(String),
    /// A pipe was asked to go back or skip ahead.
    #[error("{0} can be read only once, from its start: save it to a file first")]
    NotSeekable(String),
}

impl InputError {
    pub(super) fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io {
            name: path.display().to_string(),
            source,
        }
    }
}

/// Recorded bytes to read: a recording folder, a bare capture, or standard input.
#[derive(Clone, Debug)]
pub struct Input {
    path: PathBuf,
    kind: Kind,
}

#[derive(Clone, Debug)]
enum Kind {
    Stdin,
    Capture { seekable: bool },
    Recording(Box<Metadata>),
}

impl Input {
    /// Opens a recording by its folder or its `recording.json`, or any other file as a bare
    /// capture. The path `-` is standard input.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, InputError> {
        let mut path = path.as_ref();
        let kind = if path == Path::new("-") {
            Kind::Stdin
        } else {
            let found = fs::metadata(path).map_err(InputError::io(path))?;
            if found.is_dir() {
                Kind::Recording(read_metadata(path)?.into())
            } else if let (true, Some(folder)) = (path.ends_with(METADATA_FILE), path.parent()) {
                path = folder;
                Kind::Recording(read_metadata(folder)?.into())
            } else {
                Kind::Capture {
                    seekable: found.is_file(),
                }
            }
        };
        let path = path.to_owned();
        Ok(Self { path, kind })
    }

    /// The facts in `recording.json`, or `None` for a bare capture.
    pub fn metadata(&self) -> Option<&Metadata> {
        match &self.kind {
            Kind::Recording(metadata) => Some(metadata),
            _ => None,
        }
    }

    /// The recording's scale, or the RHD2000's for a bare capture.
    pub fn scale(&self) -> Scale {
        self.metadata().map_or(Scale::RHD2000, |facts| facts.scale)
    }

    /// The microvolts of one amplifier code, from [`Self::scale`].
    pub fn microvolts_per_code(&self) -> f64 {
        self.scale().amplifier_microvolts
    }

    /// Whether readers can seek, and the input can be read more than once. A pipe cannot.
    pub fn is_seekable(&self) -> bool {
        !matches!(self.kind, Kind::Stdin | Kind::Capture { seekable: false })
    }

    /// The bytes in all of its streams, or `None` for a pipe.
    pub fn size(&self) -> Option<u64> {
        match self.kind {
            Kind::Recording(_) => Stream::ALL.iter().map(|&one| self.size_of(one)).sum(),
            Kind::Capture { seekable: true } => self.size_of(Stream::Samples),
            _ => None,
        }
    }

    /// Whether `recording.json` knows of lost data, which the streams may be unable to show: frames
    /// after the last that arrived, or bytes that a file no longer has.
    pub fn has_recorded_loss(&self) -> bool {
        let Some(end) = self.metadata().and_then(|facts| facts.end.as_ref()) else {
            return false;
        };
        let streams = [
            (Stream::Samples, end.samples),
            (Stream::Digital, end.digital),
        ];
        streams.into_iter().any(|(stream, totals)| {
            totals.any_loss() || self.size_of(stream).is_some_and(|size| size < totals.bytes)
        })
    }

    /// Reads a recording's samples stream, or whatever a bare capture holds, from its start.
    pub fn samples(&self) -> Result<Reader, InputError> {
        match self.kind {
            Kind::Stdin => Ok(Reader::new("standard input", io::stdin())),
            Kind::Capture { .. } => Reader::open(&self.path),
            Kind::Recording(_) => self.stream(Stream::Samples),
        }
    }

    /// Reads a recording's digital stream from its start. A bare capture has no second stream.
    pub fn digital(&self) -> Result<Option<Reader>, InputError> {
        self.metadata()
            .map(|_| self.stream(Stream::Digital))
            .transpose()
    }

    fn stream(&self, stream: Stream) -> Result<Reader, InputError> {
        let path = self.path_of(stream);
        if matches!(path.try_exists(), Ok(false)) {
            return Err(InputError::MissingStream(path));
        }
        Reader::open(&path).map(Reader::known_to_be_kdi)
    }

    /// A recording's file for a stream. A bare capture is its own file.
    pub(super) fn path_of(&self, stream: Stream) -> PathBuf {
        match self.kind {
            Kind::Recording(_) => self.path.join(file_name(stream)),
            _ => self.path.clone(),
        }
    }

    fn size_of(&self, stream: Stream) -> Option<u64> {
        Some(fs::metadata(self.path_of(stream)).ok()?.len())
    }
}

fn read_metadata(folder: &Path) -> Result<Metadata, InputError> {
    let path = folder.join(METADATA_FILE);
    let mut bytes = Vec::new();
    let read = File::open(&path)
        .and_then(|file| file.take(MAX_METADATA_BYTES + 1).read_to_end(&mut bytes));
    match read {
        Ok(_) => Metadata::parse(&bytes).map_err(|source| InputError::Metadata { path, source }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(InputError::NotARecording(folder.to_owned()))
        }
        Err(error) => Err(InputError::io(&path)(error)),
    }
}
