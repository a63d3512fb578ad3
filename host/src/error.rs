//! The error of every call that works on files or sources, and the kinds that callers switch on.

use std::path::Path;
use std::{error, fmt, io, iter};

type Cause = Box<dyn error::Error + Send + Sync>;

/// The few cases that a program may want to handle differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum ErrorKind {
    /// Something that the caller passed, or the order of its calls, is wrong.
    Argument,
    /// There is no such device, headstage, file or recording.
    NotFound,
    /// The driver is missing, broken or too old, or may not use the board.
    Driver,
    /// Another program has the device.
    Busy,
    /// The device is not KDI or lacks a capability, or the data is newer than this release.
    Unsupported,
    /// A gateware image or the flashed board does not match the manifest.
    Manifest,
    /// The device refused a command. The error's `token` says why.
    Refused,
    /// The device did not answer, or did not become ready, in time.
    Timeout,
    /// The device has gone.
    Disconnected,
    /// The device broke the contract, or a file breaks its format.
    Protocol,
    /// A file or socket failed, or an output's name is taken.
    Io,
    /// The caller cancelled the work.
    Cancelled,
}

/// A failure, with a message that names its cause and its remedy. [`explain`] gives all of it.
///
/// The errors of single modules, such as [`device::Error`](crate::device::Error), convert into it,
/// and [`find`](Self::find) gives them back.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    /// `None` if the cause's message is used.
    message: Option<String>,
    cause: Option<Cause>,
}

impl Error {
    /// An error with this message.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            message: Some(message.to_string()),
            cause: None,
        }
    }

    /// An error whose message is that of `cause`.
    pub fn wrap(kind: ErrorKind, cause: impl Into<Cause>) -> Self {
        Self {
            kind,
            message: None,
            cause: Some(cause.into()),
        }
    }

    /// Adds what led to this error.
    pub fn caused_by(mut self, cause: impl Into<Cause>) -> Self {
        self.cause = Some(cause.into());
        self
    }

    /// Says what was being done when this error came. The kind stays.
    pub fn context(self, message: impl fmt::Display) -> Self {
        Self::new(self.kind, message).caused_by(self)
    }

    /// Which kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The first error of type `E` among the causes, such as an `io::Error`.
    pub fn find<E: error::Error + 'static>(&self) -> Option<&E> {
        let mut cause: &(dyn error::Error + 'static) = self.cause.as_deref()?;
        loop {
            cause = match (cause.downcast_ref(), cause.downcast_ref::<Self>()) {
                (Some(found), _) => return Some(found),
                (_, Some(inner)) => inner.cause.as_deref()?,
                _ => cause.source()?,
            };
        }
    }

    pub(crate) fn argument(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Argument, message)
    }

    /// For `map_err` on a read of `path`.
    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self + '_ {
        move |cause| {
            let kind = match cause.kind() {
                io::ErrorKind::NotFound => ErrorKind::NotFound,
                _ => ErrorKind::Io,
            };
            Self::new(kind, format_args!("cannot read {}", path.display())).caused_by(cause)
        }
    }

    /// For `map_err` on a write to `path`.
    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self + '_ {
        move |cause| Self::from(cause).context(format_args!("cannot write {}", path.display()))
    }
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::FileTooLarge => {
                let remedy = "a file has reached the largest size allowed here; raise that limit \
                    (`ulimit -f`), or use a disk that is not FAT32";
                Self::new(ErrorKind::Io, remedy).caused_by(cause)
            }
            _ => Self::wrap(ErrorKind::Io, cause),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.message, &self.cause) {
            (Some(message), _) => f.write_str(message),
            (None, cause) => cause.iter().try_for_each(|cause| cause.fmt(f)),
        }
    }
}

impl error::Error for Error {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        let cause = self.cause.as_deref()?;
        match self.message {
            Some(_) => Some(cause),
            None => cause.source(),
        }
    }
}

/// An error's text, followed by that of each of its causes.
pub fn explain(error: &dyn error::Error) -> String {
    Explained(error).to_string()
}

/// Displays what [`explain`] gives, without allocating it.
#[derive(Debug)]
pub struct Explained<'a>(pub &'a dyn error::Error);

impl fmt::Display for Explained<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        iter::successors(self.0.source(), |&cause| cause.source())
            .try_for_each(|cause| write!(f, ": {cause}"))
    }
}
