//! The host

use std::ffi::c_char;

/// What caused this thread's latest error, and what to do about it. It lasts until the next one.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_last_error() -> *const c_char {
    crate::failure::message::get()
}
