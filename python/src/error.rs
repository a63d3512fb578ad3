//! Turns the library's errors into the exceptions of `kdi._errors`, and warns.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use kdi::acquire::StreamHandle;
use kdi::{ErrorKind, device};
use pyo3::prelude::*;

use crate::records;

/// For `?` on the library's results.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<kdi::Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| raise(&error.into()))
    }
}

/// An `ArgumentError`.
pub fn argument(message: impl Display) -> PyErr {
    raise(&kdi::Error::new(ErrorKind::Argument, message))
}

pub fn raise(error: &kdi::Error) -> PyErr {
    Python::attach(|py| exception(py, error).map_or_else(|failure| failure, PyErr::from_value))
}

fn exception<'py>(py: Python<'py>, error: &kdi::Error) -> PyResult<Bound<'py, PyAny>> {
    let name = match error.kind() {
        ErrorKind::Argument => "ArgumentError",
        ErrorKind::NotFound => "NotFoundError",
        ErrorKind::Driver => "DriverError",
        ErrorKind::Busy => "BusyError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::Manifest => "DeviceError",
        ErrorKind::Refused => "RefusedError",
        ErrorKind::Timeout => "NoAnswerError",
        ErrorKind::Disconnected => "DisconnectedError",
        ErrorKind::Protocol => "FormatError",
        ErrorKind::Io => "FileError",
        ErrorKind::Cancelled => "Error",
    };
    let exception = class(py, name)?.call1((kdi::explain(error),))?;
    if let Some(cause) = error.find::<device::Error>() {
        exception.setattr("token", cause.token())?;
        exception.setattr("retryable", cause.is_retryable())?;
        if let device::Error::Refused(refusal) = cause {
            exception.setattr("reply", records::plain(py, &refusal.reply)?)?;
        }
    }
    Ok(exception)
}

fn class<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("kdi._errors")?.getattr(name)
}

/// Issues a `LossWarning`.
pub fn warn_of_loss(py: Python, message: impl Display) -> PyResult<()> {
    let warning = (message.to_string(), class(py, "LossWarning")?);
    py.import("warnings")?.call_method1("warn", warning)?;
    Ok(())
}

/// Warns only of a stream's first loss. Its chunks report the others.
#[derive(Default)]
pub struct FirstLoss(AtomicBool);

impl FirstLoss {
    pub fn warn(&self, py: Python, message: impl Display) -> PyResult<()> {
        match self.0.swap(true, Ordering::Relaxed) {
            true => Ok(()),
            false => warn_of_loss(py, message),
        }
    }

    /// Some faults, such as a replay that was cut short, show only in the totals.
    pub fn warn_at_end(&self, py: Python, stream: &StreamHandle) -> PyResult<()> {
        let totals = stream.totals();
        match totals.is_clean() {
            true => Ok(()),
            false => self.warn(py, totals.verdict()),
        }
    }
}

/// Issues a `UserWarning`.
pub fn warn(py: Python, message: impl Display) -> PyResult<()> {
    let warning = (message.to_string(),);
    py.import("warnings")?.call_method1("warn", warning)?;
    Ok(())
}
