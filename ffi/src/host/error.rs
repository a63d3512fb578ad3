//! The host

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::{self, Display, Write};

use kdi::ErrorKind;
use kdi::device::Error;
pub(super) use kdi::explain;
use kdi::extract::ExtractError;

use super::c_string;
use crate::failure::Failure;
use crate::status::*;

/// The cause of this thread's latest error, and what to do. The text lasts until its next error.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_last_error() -> *const c_char {
    let short = LAST.with_borrow(|last| last.message.as_ref().map(Text::as_ptr));
    let long = || LONG_MESSAGE.try_with(|long| long.borrow().as_ptr()).ok();
    short.or_else(long).unwrap_or(c"".as_ptr())
}

/// The contract's token for that error, such as "not_present", or "". It also lasts until the next.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_last_token() -> *const c_char {
    LAST.with_borrow(|last| last.token.as_ptr())
}

/// 1 if the contract says that the request which failed may succeed later.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_last_retryable() -> u8 {
    LAST.with_borrow(|last| last.retryable.into())
}

/// It needs no allocation, because a read that may not allocate can still fail.
struct LastError {
    /// `None` if it is in `LONG_MESSAGE`.
    message: Option<Text<1024>>,
    token: Text<128>,
    retryable: bool,
}

thread_local! {
    static LAST: RefCell<LastError> = const {
        RefCell::new(LastError { message: Some(Text::EMPTY), token: Text::EMPTY, retryable: false })
    };
    static LONG_MESSAGE: RefCell<CString> = RefCell::default();
}

/// A C string of fewer than `N` bytes.
struct Text<const N: usize> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Text<N> {
    const EMPTY: Self = Self {
        bytes: [0; N],
        len: 0,
    };

    fn of(value: &dyn Display) -> Option<Self> {
        let mut text = Self::EMPTY;
        write!(text, "{value}").ok().map(|()| text)
    }

    fn as_ptr(&self) -> *const c_char {
        self.bytes.as_ptr().cast()
    }
}

impl<const N: usize> Write for Text<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = self.bytes[self.len..N - 1].get_mut(..text.len());
        room.filter(|_| !text.contains('\0'))
            .ok_or(fmt::Error)?
            .copy_from_slice(text.as_bytes());
        self.len += text.len();
        Ok(())
    }
}

#[cold]
pub(crate) fn remember(cause: &dyn Display) {
    let message = Text::of(cause);
    if message.is_none() {
        // It fails while the thread ends, when a C++ destructor may still call in.
        let _ = LONG_MESSAGE.try_with(|long| long.replace(c_string(&cause.to_string())));
    }
    LAST.set(LastError {
        message,
        token: Text::EMPTY,
        retryable: false,
    });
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
    let failure = Failure::new(device_status(error), kdi::Explained(whole));
    LAST.with_borrow_mut(|last| {
        last.token = Text::of(&error.token().unwrap_or_default()).unwrap_or(Text::EMPTY);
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
