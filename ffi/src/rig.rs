//! Decoding in a rig

use core::ffi::c_void;
use core::mem::MaybeUninit;

use crate::boundary::output;
use crate::crc::Unit;
use crate::failure::{Failure, call};
use crate::frame::kdi_cadence;
use crate::status::*;
use crate::stream::kdi_decoder;

/// The CRC-32 of Ethernet and zlib over all of bytes, whose size is a multiple of 4 and which need
/// not be aligned.
pub type kdi_checksum =
    Option<unsafe extern "C" fn(context: *mut c_void, bytes: *const u8, size: usize) -> u32>;

/// A chip's CRC unit. Each call first tests it on 8 bytes, and gives KDI_ERR_ARGUMENT if it fails.
#[repr(C)]
pub struct kdi_crc_unit {
    pub checksum: kdi_checksum,
    pub context: *mut c_void,
}

/// The period that frames declare, and the mean one that their timestamps show: ticks / steps. It is
/// measured since the run began or the cadence changed. A step from one frame to the next is left
/// out if it goes back, or has damage or KDI_FLAG_WORDS_DROPPED in it.
#[repr(C)]
pub struct kdi_period {
    pub ticks: u64,
    pub steps: u64,
    pub declared: kdi_cadence,
    pub reserved: [u32; 2],
}

/// Like kdi_decoder_init. A firmware that uses only this one links no CRC table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_decoder_init_with_crc(
    decoder: Option<&mut kdi_decoder>,
    carry: *mut u8,
    capacity: usize,
    unit: Option<&kdi_crc_unit>,
) -> kdi_status {
    call(|| {
        require!(decoder, unit);
        // SAFETY: a buffer comes with its size, and the caller gives up both it and the unit.
        let (carry, unit) = unsafe { (output(carry, capacity, "carry")?, Unit::new(unit)?) };
        decoder.init(carry, unit)
    })
}

/// Bounds the work of the calls that follow. Once the decoder has examined this many more bytes,
/// kdi_decoder_next gives KDI_TIMEOUT and keeps its place, so nothing is lost: allow more, and go
/// on. It may exceed the bound by the carry's length, or by one block. SIZE_MAX removes the bound.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_decoder_allow(decoder: Option<&mut kdi_decoder>, bytes: usize) -> kdi_status {
    call(|| {
        require!(decoder);
        let bound = (bytes != usize::MAX).then_some(bytes);
        decoder.get_mut()?.allow(bound);
        Ok(())
    })
}

/// Gives KDI_END until a frame has declared a period.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_decoder_period(
    decoder: Option<&kdi_decoder>,
    period: Option<&mut MaybeUninit<kdi_period>>,
) -> kdi_status {
    call(|| {
        require!(decoder, period);
        let found = decoder.get()?.period().ok_or(Failure::END)?;
        period.write(kdi_period {
            ticks: found.ticks,
            steps: found.steps,
            declared: found.declared.into(),
            reserved: [0; _],
        });
        Ok(())
    })
}
