//! Finds the streams behind a path: a bare capture, standard input or a recording folder.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use crate::contract::Stream;
use crate::error::{Error, ErrorKind};
use crate::signal::Scale;
use crate::store::{
    EventReader, METADATA_FILE, Metadata, Packing, RecorderLock, StreamFile, StreamTotals,
};

/// Recorded bytes to read: a recording folder, a bare capture, or standard input.
///
/// [`read`](Self::read) gives its samples in order. For random access see
/// [`Recording`](super::Recording).
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../vectors/capture.kdi");
/// use std::time::Duration;
/// use kdi::recording::{Input, Part};
/// use kdi::signal::{Samples, Source};
///
/// let part = Part { channels: Some("0-3".parse()?), ..Part::default() };
/// let mut source = Input::open(path)?.read(&part, kdi::unwatched)?;
/// let mut chunk = Samples::default();
/// while source.read(&mut chunk, Duration::MAX)? {
///     assert_eq!(chunk.codes().len(), 4 * chunk.rows());
/// }
/// # Ok::<(), kdi::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Input {
    path: PathBuf,
    kind: Kind,
}

#[derive(Clone, Debug)]
enum Kind {
    Stdin,
    Pipe,
    Capture,
    Recording(Box<Metadata>, Ending),
}

/// How a recording ended, as of the moment when it was opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// It was closed in good order. A bare capture always counts as such.
    Closed,
    /// It is still being written.
    Growing,
    /// An error ended it. [`End::error`](super::End::error) has the message.
    Failed,
    /// Its recorder was killed, or the power was cut.
    Killed,
}

impl Input {
    /// Opens a recording by its folder or its `recording.json`, or any other file as a bare
    /// capture. The path `-` is standard input.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let mut path = path.as_ref();
        let kind = if path == Path::new("-") {
            Kind::Stdin
        } else {
            let found = fs::metadata(path).map_err(Error::reading(path))?;
            if found.is_dir() {
                recording(path)?
            } else if let (true, Some(folder)) = (path.ends_with(METADATA_FILE), path.parent()) {
                path = folder;
                recording(folder)?
            } else if found.is_file() {
                Kind::Capture
            } else {
                Kind::Pipe
            }
        };
        let path = path.to_owned();
        Ok(Self { path, kind })
    }

    /// The recording's folder, or the capture's file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The facts in `recording.json`, or `None` for a bare capture.
    pub fn metadata(&self) -> Option<&Metadata> {
        match &self.kind {
            Kind::Recording(metadata, _) => Some(metadata),
            _ => None,
        }
    }

    /// How it ended.
    pub fn ending(&self) -> Ending {
        match self.kind {
            Kind::Recording(_, ending) => ending,
            _ => Ending::Closed,
        }
    }

    /// The recording's scale, or the RHD2000's for a bare capture.
    pub fn scale(&self) -> Scale {
        self.metadata().map_or(Scale::RHD2000, |facts| facts.scale)
    }

    /// Whether it can be read at any place, and more than once. A pipe cannot.
    pub fn is_seekable(&self) -> bool {
        !matches!(self.kind, Kind::Stdin | Kind::Pipe)
    }

    /// The bytes in all of its streams, which [`Progress`](crate::Progress) counts towards. A pipe
    /// has no size.
    pub fn size(&self) -> Option<u64> {
        let size_of = |stream| self.file(stream).and_then(|file| file.size()).ok();
        match self.kind {
            Kind::Recording(..) => Stream::ALL.into_iter().map(size_of).sum(),
            _ => size_of(Stream::Samples),
        }
    }

    /// The frames of a recording's samples stream, or whatever a bare capture holds.
    pub fn samples(&self) -> Result<EventReader, Error> {
        self.events(Stream::Samples)
    }

    /// The frames of a recording's digital stream. A bare capture has no second stream.
    pub fn digital(&self) -> Result<Option<EventReader>, Error> {
        let events = self.metadata().map(|_| self.events(Stream::Digital));
        events.transpose()
    }

    pub(super) fn events(&self, stream: Stream) -> Result<EventReader, Error> {
        Ok(match self.kind {
            Kind::Stdin => EventReader::new("standard input", self.pipe()?),
            Kind::Pipe => EventReader::new(self.path.display().to_string(), self.pipe()?),
            _ => EventReader::of_file(self.file(stream)?, self.metadata().is_some()),
        })
    }

    /// The bytes of an input that is not seekable.
    pub(super) fn pipe(&self) -> Result<Box<dyn Read + Send>, Error> {
        Ok(match self.kind {
            Kind::Stdin => Box::new(io::stdin()),
            _ => Box::new(File::open(&self.path).map_err(Error::reading(&self.path))?),
        })
    }

    /// How a recording's streams are packed. A bare capture's bytes must tell.
    pub(super) fn packing(&self) -> Option<Packing> {
        self.metadata().map(Metadata::packing)
    }

    /// A recording's file for a stream. A bare capture is the file of both.
    pub(super) fn file(&self, stream: Stream) -> Result<Arc<StreamFile>, Error> {
        let path = match &self.kind {
            Kind::Recording(metadata, _) => self.path.join(metadata.packing().file_name(stream)),
            Kind::Capture => self.path.clone(),
            Kind::Stdin | Kind::Pipe => {
                return Err(Error::argument(format_args!(
                    "{} can be read only once, from its start: save it to a file first",
                    self.path.display()
                )));
            }
        };
        match StreamFile::open(&path, self.packing()) {
            Err(error) if error.kind() == ErrorKind::NotFound && self.metadata().is_some() => {
                Err(Error::new(
                    ErrorKind::NotFound,
                    format_args!(
                        "the recording has no {}: copy the whole folder, or name its other \
                         stream to open that as a bare capture",
                        path.display()
                    ),
                ))
            }
            file => file.map(Arc::new),
        }
    }

    /// What the recorder knew of a stream when it closed the recording.
    pub(super) fn totals(&self, stream: Stream) -> Option<StreamTotals> {
        Some(self.metadata()?.end.as_ref()?.totals(stream))
    }
}

fn recording(folder: &Path) -> Result<Kind, Error> {
    // Asked first: a recorder that closes in between must not look like a killed one.
    let is_locked = RecorderLock::is_held(folder);
    let metadata = Metadata::load(folder)?;
    let ending = match &metadata.end {
        Some(end) if end.error.is_some() => Ending::Failed,
        Some(_) => Ending::Closed,
        None if is_locked => Ending::Growing,
        None => Ending::Killed,
    };
    Ok(Kind::Recording(metadata.into(), ending))
}
