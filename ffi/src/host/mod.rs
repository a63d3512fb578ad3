//! What needs an operating system, and the conventions that its handles share.

/// In these modules it also refuses a handle that a forked child inherited.
macro_rules! require {
    ($($name:ident),+) => {
        $(let $name = $crate::host::required($name, stringify!($name))?;)+
    };
}

mod attach;
mod commands;
mod compress;
mod detector;
mod device;
pub(crate) mod error;
mod export;
mod fork;
mod link;
mod logging;
mod notes;
mod recorder;
mod recording;
mod source;
mod stream;

use std::collections::HashSet;
use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::{Mutex, PoisonError};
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

/// The strings that a handle has given out, each kept once until it is closed.
#[derive(Default)]
struct Strings(Mutex<HashSet<CString>>);

impl Strings {
    fn keep(&self, text: &str) -> *const c_char {
        let (mut kept, text) = (
            self.0.lock().unwrap_or_else(PoisonError::into_inner),
            c_string(text),
        );
        if !kept.contains(&text) {
            kept.insert(text.clone());
        }
        kept.get(&text).map_or(ptr::null(), |text| text.as_ptr())
    }
}
