//! Compression
//!
//! It is lossless, and whatever reads a recording or a capture reads a compressed one. These calls
//! use all cores, and return when the result is on the disk. watcher and sizes may be NULL.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ops::ControlFlow;

use kdi::Progress;
use kdi::recording::{self, Input, Sizes};

use crate::boundary::{string, unused};
use crate::failure::{Result, call};
use crate::status::*;

#[repr(C)]
pub struct kdi_watcher {
    /// Called often on the caller's thread, with the uncompressed bytes done so far. Return 0 to go
    /// on. Anything else cancels the work, which leaves nothing behind and gives KDI_ERR_CANCELLED.
    pub progress: Option<unsafe extern "C" fn(user: *mut c_void, bytes: u64) -> i32>,
    pub user: *mut c_void,
    pub reserved: [usize; 4],
}

#[repr(C)]
pub struct kdi_sizes {
    pub plain_bytes: u64,
    pub compressed_bytes: u64,
    /// Bytes missing because a compressed input is damaged or cut short. That is not an error.
    pub lost_bytes: u64,
    pub reserved: [u64; 5],
}

/// input is a recording's folder or a capture, and output is a new one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_compress(
    input: *const c_char,
    output: *const c_char,
    watcher: Option<&kdi_watcher>,
    sizes: Option<&mut MaybeUninit<kdi_sizes>>,
) -> kdi_status {
    watched(watcher, sizes, |progress| {
        // SAFETY: strings end in a NUL.
        let (input, output) = unsafe { (string(input, "input")?, string(output, "output")?) };
        Ok(recording::compress(&Input::open(input)?, output, progress)?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_decompress(
    input: *const c_char,
    output: *const c_char,
    watcher: Option<&kdi_watcher>,
    sizes: Option<&mut MaybeUninit<kdi_sizes>>,
) -> kdi_status {
    watched(watcher, sizes, |progress| {
        // SAFETY: strings end in a NUL.
        let (input, output) = unsafe { (string(input, "input")?, string(output, "output")?) };
        Ok(recording::decompress(
            &Input::open(input)?,
            output,
            progress,
        )?)
    })
}

/// Compresses a recording, checks the result by reading it back, and removes the plain streams.
/// If it is interrupted the recording opens as before, and another call finishes the job.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_compress_in_place(
    folder: *const c_char,
    watcher: Option<&kdi_watcher>,
    sizes: Option<&mut MaybeUninit<kdi_sizes>>,
) -> kdi_status {
    watched(watcher, sizes, |progress| {
        // SAFETY: a string ends in a NUL.
        let folder = unsafe { string(folder, "folder") }?;
        Ok(recording::compress_in_place(
            &Input::open(folder)?,
            progress,
        )?)
    })
}

fn watched(
    watcher: Option<&kdi_watcher>,
    sizes: Option<&mut MaybeUninit<kdi_sizes>>,
    work: impl FnOnce(Progress) -> Result<Sizes>,
) -> kdi_status {
    call(|| {
        let done = watch(watcher, work)?;
        if let Some(sizes) = sizes {
            sizes.write(kdi_sizes {
                plain_bytes: done.plain_bytes,
                compressed_bytes: done.compressed_bytes,
                lost_bytes: done.lost_bytes,
                reserved: [0; _],
            });
        }
        Ok(())
    })
}

pub(super) fn watch<T>(
    watcher: Option<&kdi_watcher>,
    work: impl FnOnce(Progress) -> Result<T>,
) -> Result<T> {
    watcher.map_or(Ok(()), |watcher| unused(&watcher.reserved))?;
    let callback = watcher.and_then(|watcher| Some((watcher.progress?, watcher.user)));
    // SAFETY: the caller gave this function and its pointer to be called so.
    let cancels =
        |bytes| callback.is_some_and(|(progress, user)| unsafe { progress(user, bytes) } != 0);
    work(&mut |bytes| {
        if cancels(bytes) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })
}
