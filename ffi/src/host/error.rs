//! The host

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;

use kdi::ErrorKind;
use kdi::device::Error;
pub(super) use kdi::explain;
use kdi::extract::ExtractError;

use super::c_string;
use crate::failure::Failure;
use crate::status::*;

/// What caused this thread's latest error, and what to do about it. It lasts until the next one.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_last_error() -> *const c_char {
    last(|last| last.message.as_ptr()).unwrap_or(c"".as_ptr())
}

/// The contract's token for a device's error, such as "not_present", or "". It lasts as long.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_last_token() -> *const c_char {
    last(|last| last.token.as_ptr()).unwrap_or(c"".as_ptr())
}

/// 1 if the contract says that the same request may succeed later.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_last_retryable() -> u8 {
    last(|last| last.retryable.into()).unwrap_or(0)
}

#[derive(Default)]
struct LastError {
    message: CString,
    token: CString,
    retryable: bool,
}

/// `None` while the thread ends, when a C++ destructor may still call in.
fn last<T>(visit: impl FnOnce(&mut LastError) -> T) -> Option<T> {
    thread_local! {
        static LAST: RefCell<LastError> = RefCell::default();
    }
    LAST.try_with(|last| visit(&mut last.borrow_mut())).ok()
}

#[cold]
pub(crate) fn remember(cause: &dyn Display) {
    let error = LastError {
        message: c_string(&cause.to_string()),
        ..LastError::default()
    };
    last(|last| *last = error);
}

fn device_status(error: &Error) -> kdi_status {
    match (error, error.kind()) {
        (Error::Running(_), _) => KDI_ERR_ORDER,
        (Error::Descriptor(_), _) => KDI_ERR_MALFORMED,
        (Error::Extract(error), _) => Failure::from(*error).status(),
        (Error::UnsafeArgument(error), _) => Failure::from(*error).status(),
        (_, kind) => status_of(kind),
    }
}

fn status_of(kind: ErrorKind) -> kdi_status {
    match kind {
        ErrorKind::Argument => KDI_ERR_ARGUMENT,
        ErrorKind::NotFound => KDI_ERR_NOT_FOUND,
        ErrorKind::Driver => KDI_ERR_DRIVER,
        ErrorKind::Busy => KDI_ERR_BUSY,
        ErrorKind::Unsupported => KDI_ERR_UNSUPPORTED,
        ErrorKind::Manifest => KDI_ERR_MANIFEST,
        ErrorKind::Refused => KDI_ERR_REFUSED,
        ErrorKind::Timeout => KDI_ERR_SILENT,
        ErrorKind::Disconnected => KDI_ERR_DISCONNECTED,
        ErrorKind::Protocol => KDI_ERR_MALFORMED,
        ErrorKind::Io => KDI_ERR_IO,
        ErrorKind::Cancelled => KDI_ERR_CANCELLED,
    }
}

/// `whole` is `error` itself, or an error that it caused.
fn device_failure(error: &Error, whole: &dyn std::error::Error) -> Failure {
    let failure = Failure::new(device_status(error), explain(whole));
    last(|last| {
        last.token = c_string(error.token().unwrap_or_default());
        last.retryable = error.is_retryable();
    });
    failure
}

impl From<kdi::Error> for Failure {
    fn from(error: kdi::Error) -> Self {
        match (error.find::<Error>(), error.find::<ExtractError>()) {
            (Some(cause), _) => device_failure(cause, &error),
            (_, Some(&cause)) => Self::new(Self::from(cause).status(), explain(&error)),
            _ => Self::new(status_of(error.kind()), explain(&error)),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        device_failure(&error, &error)
    }
}
