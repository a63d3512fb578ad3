//! What needs an operating system, and the conventions that its handles share.

/// In these modules it also refuses a handle that a forked child inherited.
macro_rules! require {
    ($($name:ident),+) => {
        $(let $name = $crate::host::required($name, stringify!($name))?;)+
    };
}

mod attach;
mod commands;
mod detector;
mod device;
pub(crate) mod error;
mod fork;
mod link;
mod logging;
mod recorder;
mod recording;
mod source;
mod stream;

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::ptr;
use std::time::Duration;

use crate::failure::{Failure, Result, call};
use crate::status::kdi_status;
use stream::KDI_FOREVER;

#[inline]
fn required<P>(pointer: Option<P>, name: &str) -> Result<P> {
    fork::refuse_inherited(pointer.ok_or_else(|| Failure::null(name))?, name)
}

/// Runs the body of a function that makes a handle.
fn open<T>(
    handle: Option<&mut MaybeUninit<*mut T>>,
    name: &str,
    make: impl FnOnce() -> Result<T>,
) -> kdi_status {
    call(|| {
        let handle = handle.ok_or_else(|| Failure::null(name))?;
        let handle = handle.write(ptr::null_mut());
        *handle = Box::into_raw(Box::new(make()?));
        fork::note_opened(*handle);
        Ok(())
    })
}

fn close<T>(handle: Option<Box<T>>) {
    if let Some(handle) = handle {
        call(|| fork::take_own(handle, "handle").map(drop));
    }
}

fn timeout(milliseconds: u32) -> Duration {
    match milliseconds {
        KDI_FOREVER => Duration::MAX,
        _ => Duration::from_millis(milliseconds.into()),
    }
}

/// A setting, unless it was left at 0 for the default.
fn given<T: Default + PartialEq>(setting: T) -> Option<T> {
    (setting != T::default()).then_some(setting)
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}
