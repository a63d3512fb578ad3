//! How a call ends other than with `KDI_OK`, and the one place where panics stop.

use core::fmt::Display;
use core::num::NonZero;

use kdi_core::command::{JsonError, WriteError};
use kdi_core::contract::{ArgError, DescriptorError};
use kdi_core::extract::ExtractError;
use kdi_core::frame::{EncodeError, ParseError, RejectReason, ShapeError};
use kdi_core::stream::CarryTooSmall;

use crate::status::*;

pub(crate) type Result<T = ()> = core::result::Result<T, Failure>;

/// Any status but `KDI_OK`. An error's message is already in `kdi_last_error`. It is never 0, so
/// a `Result` has the same bits as the status that a call returns.
pub(crate) struct Failure(NonZero<kdi_status>);

impl Failure {
    pub(crate) const END: Self = Self::of(KDI_END);
    pub(crate) const TIMEOUT: Self = Self::of(KDI_TIMEOUT);

    #[inline]
    const fn of(status: kdi_status) -> Self {
        match NonZero::new(status) {
            Some(status) => Self(status),
            None => const { Self(NonZero::new(KDI_ERR_INTERNAL).unwrap()) },
        }
    }

    #[inline]
    pub(crate) fn status(self) -> kdi_status {
        self.0.get()
    }

    /// The freestanding build drops `cause` unread, and so links no formatting code.
    #[inline]
    pub(crate) fn new(status: kdi_status, cause: impl Display) -> Self {
        #[cfg(feature = "host")]
        crate::host::error::remember(&cause);
        let _ = cause;
        Self::of(status)
    }

    #[inline]
    pub(crate) fn null(name: &str) -> Self {
        Self::new(KDI_ERR_NULL, format_args!("`{name}` is or holds NULL"))
    }

    #[inline]
    pub(crate) fn argument(name: &str, problem: impl Display) -> Self {
        Self::new(KDI_ERR_ARGUMENT, format_args!("`{name}` {problem}"))
    }

    #[inline]
    pub(crate) fn capacity(needed: usize) -> Self {
        Self::new(
            KDI_ERR_CAPACITY,
            format_args!("the buffer needs room for {needed} elements"),
        )
    }

    #[inline]
    pub(crate) fn not_found(what: &str, key: impl Display) -> Self {
        Self::new(KDI_ERR_NOT_FOUND, format_args!("there is no {what} {key}"))
    }
}

/// Runs the body of an exported function.
#[inline(always)]
pub(crate) fn call(body: impl FnOnce() -> Result) -> kdi_status {
    #[cfg(panic = "unwind")]
    let body = || {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(body))
            .unwrap_or_else(|panic| Err(panicked(&*panic)))
    };
    body().map_or_else(Failure::status, |()| KDI_OK)
}

#[cfg(panic = "unwind")]
#[cold]
fn panicked(panic: &dyn core::any::Any) -> Failure {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let cause = formatted.or(panic.downcast_ref().copied());
    Failure::new(
        KDI_ERR_INTERNAL,
        format_args!(
            "a fault in libkdi, to be reported: {}",
            cause.unwrap_or("a panic")
        ),
    )
}

pub(crate) const fn reject_status(reason: RejectReason) -> kdi_status {
    KDI_REJECT_CRC_ERR - reason as kdi_status
}

const fn shape_status(error: ShapeError) -> kdi_status {
    match error {
        ShapeError::Missing => KDI_ERR_MISSING_KIND,
        ShapeError::AmbiguousKind => KDI_ERR_AMBIGUOUS_KIND,
        ShapeError::BodyShape => KDI_ERR_BODY_SHAPE,
    }
}

/// Lets `?` turn each error into its status, with the error's own text as the message.
macro_rules! statuses {
    ($($error:ty { $($pattern:pat => $status:expr,)+ })+) => {
        $(impl From<$error> for Failure {
            #[inline]
            fn from(error: $error) -> Self {
                Self::new(match error { $($pattern => $status,)+ }, error)
            }
        })+
    };
}

statuses! {
    ParseError {
        ParseError::NoAnchor => KDI_ERR_NO_ANCHOR,
        ParseError::Incomplete { .. } => KDI_ERR_INCOMPLETE,
        ParseError::UnknownFormat { .. } => KDI_ERR_UNKNOWN_FORMAT,
        ParseError::Rejected(reject) => reject_status(reject.reason),
    }
    ShapeError {
        shape => shape_status(shape),
    }
    EncodeError {
        EncodeError::BufferTooSmall { .. } => KDI_ERR_CAPACITY,
        EncodeError::BodyShape => KDI_ERR_BODY_SHAPE,
        EncodeError::TooLarge => KDI_ERR_ARGUMENT,
        EncodeError::Invalid(reject) => reject_status(reject.reason),
    }
    CarryTooSmall {
        _ => KDI_ERR_CAPACITY,
    }
    ExtractError {
        ExtractError::Shape(shape) => shape_status(shape),
        ExtractError::BufferTooSmall { .. } | ExtractError::StrideTooSmall { .. } => KDI_ERR_CAPACITY,
    }
    WriteError {
        WriteError::UnsafeId | WriteError::UnsafeName | WriteError::UnsafeArg { .. } => KDI_ERR_UNSAFE_ARG,
        WriteError::LineTooLong => KDI_ERR_ARGUMENT,
        WriteError::NotAnObject => KDI_ERR_MALFORMED,
        WriteError::BufferTooSmall { .. } => KDI_ERR_CAPACITY,
    }
    JsonError {
        _ => KDI_ERR_MALFORMED,
    }
    DescriptorError {
        _ => KDI_ERR_MALFORMED,
    }
    ArgError<'_> {
        _ => KDI_ERR_ARGUMENT,
    }
}

#[cfg(all(test, feature = "host"))]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_its_message() {
        let number = std::hint::black_box(7);
        let bodies: [(&dyn Fn() -> Result, _); 2] = [
            (&|| panic!("plain"), "plain"),
            (&|| panic!("a\0{number}"), "a\\07"),
        ];
        for (body, ending) in bodies {
            assert_eq!(call(body), KDI_ERR_INTERNAL);
            // SAFETY: the message lasts until this thread's next failure.
            let message =
                unsafe { CStr::from_ptr(crate::host::error::kdi_last_error()) }.to_string_lossy();
            assert!(message.ends_with(ending), "{message}");
        }
    }
}
