//! A C program's CRC unit, as the core's [`Crc`].

use core::ffi::c_void;
use core::ptr;

use kdi_core::frame::{Crc, SoftwareCrc};

use crate::failure::{Failure, Result};
use crate::rig::kdi_crc_unit;

/// A unit that has passed its test, or the library's own code in the same shape.
pub(crate) struct Unit {
    checksum: unsafe extern "C" fn(*mut c_void, *const u8, usize) -> u32,
    context: *mut c_void,
}

impl Unit {
    pub(crate) const SOFTWARE: Self = {
        unsafe extern "C" fn software(_: *mut c_void, bytes: *const u8, size: usize) -> u32 {
            // SAFETY: only `Unit::checksum` calls this, with the parts of a slice.
            SoftwareCrc.checksum(unsafe { core::slice::from_raw_parts(bytes, size) })
        }
        Self {
            checksum: software,
            context: ptr::null_mut(),
        }
    };

    /// # Safety
    /// The function can be called with its context for as long as the result is used.
    #[inline]
    pub(crate) unsafe fn new(&kdi_crc_unit { checksum, context }: &kdi_crc_unit) -> Result<Self> {
        require!(checksum);
        let mut unit = Self { checksum, context };
        let problem = "does not give the CRC-32 of zlib: check its polynomial, start, bit order and final inversion";
        match unit.passes_self_test() {
            true => Ok(unit),
            false => Err(Failure::argument("checksum", problem)),
        }
    }

    /// # Safety
    /// As for [`new`](Self::new).
    pub(crate) unsafe fn or_software(unit: Option<&kdi_crc_unit>) -> Result<Self> {
        // SAFETY: the caller vouches for it.
        unit.map_or(Ok(Self::SOFTWARE), |unit| unsafe { Self::new(unit) })
    }
}

impl Crc for Unit {
    #[inline]
    fn checksum(&mut self, bytes: &[u8]) -> u32 {
        // SAFETY: whoever made the unit vouched for the function.
        unsafe { (self.checksum)(self.context, bytes.as_ptr(), bytes.len()) }
    }
}
