//! Extracting samples
//!
//! Each function fills the start of its array from a whole block. Amplifier samples are signed,
//! with 0 at 0 V. If stride is KDI_INTERLEAVED they lie at out[frame * channels + channel], and
//! otherwise at out[channel * stride + frame].

use core::ffi::c_char;
use core::mem::{MaybeUninit, offset_of};

use kdi_core::extract::{self, Edges, ExtractError, Kernel, Order};
use kdi_core::frame::{Aux, RhdMatrix};
use kdi_core::stream::Block;

use crate::boundary::{Hidden, Name, fill, input, output};
use crate::failure::{Failure, call};
use crate::frame::{NoFrames, kdi_block};
use crate::status::*;

pub const KDI_INTERLEAVED: usize = 0;
/// The microvolts in one code, for the RHD2000. The contract publishes no scales.
pub const KDI_AMPLIFIER_MICROVOLTS: f64 = 0.195;
pub const KDI_ADC_MICROVOLTS: f64 = 37.4;
pub const KDI_SUPPLY_MICROVOLTS: f64 = 74.8;

/// The auxiliary results of one lane in one frame, as unsigned codes.
#[repr(C)]
pub struct kdi_aux {
    pub temperature: u16,
    pub supply: u16,
    /// Taken one period before the frame's time.
    pub previous_adc: u16,
}

const _: () = {
    assert!(KDI_AMPLIFIER_MICROVOLTS == RhdMatrix::AMPLIFIER_MICROVOLTS);
    assert!(KDI_ADC_MICROVOLTS == RhdMatrix::ADC_MICROVOLTS);
    assert!(KDI_SUPPLY_MICROVOLTS == RhdMatrix::SUPPLY_MICROVOLTS);
    assert!(size_of::<kdi_aux>() == size_of::<Aux>());
    assert!(offset_of!(kdi_aux, temperature) == offset_of!(Aux, temperature));
    assert!(offset_of!(kdi_aux, supply) == offset_of!(Aux, supply));
    assert!(offset_of!(kdi_aux, previous_adc) == offset_of!(Aux, previous_adc));
};

/// A change of one digital line, at the first frame that shows the new level.
#[repr(C)]
pub struct kdi_edge {
    pub timestamp: u64,
    /// The index of that frame in the arrays.
    pub frame: usize,
    /// Its bit in the words, from 0. So line 1 is 0.
    pub line: u8,
    pub rising: u8,
    pub reserved: [u8; 6],
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_extract_i16(
    block: Option<&kdi_block>,
    stride: usize,
    out: *mut i16,
    capacity: usize,
) -> kdi_status {
    let copy = |block: &Block, out: &mut _| extract::amplifier_i16(block, order(stride), out);
    // SAFETY: a buffer comes with its size.
    unsafe { extract(block, out, capacity, copy) }
}

/// Each code times scale: KDI_AMPLIFIER_MICROVOLTS gives microvolts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_extract_f32(
    block: Option<&kdi_block>,
    stride: usize,
    scale: f32,
    out: *mut f32,
    capacity: usize,
) -> kdi_status {
    let copy =
        |block: &Block, out: &mut _| extract::amplifier_f32(block, order(stride), scale, out);
    // SAFETY: a buffer comes with its size.
    unsafe { extract(block, out, capacity, copy) }
}

/// Each lane's auxiliary results, at out[frame * lanes + position].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_extract_aux(
    block: Option<&kdi_block>,
    out: *mut kdi_aux,
    capacity: usize,
) -> kdi_status {
    // SAFETY: a buffer comes with its size, and `kdi_aux` is laid out as `Aux` is.
    unsafe { extract(block, out.cast(), capacity, extract::aux) }
}

/// One word for each frame: bit n is the level of the line at position n.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_extract_digital(
    block: Option<&kdi_block>,
    out: *mut u16,
    capacity: usize,
) -> kdi_status {
    // SAFETY: a buffer comes with its size.
    unsafe { extract(block, out, capacity, extract::digital) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_extract_timestamps(
    block: Option<&kdi_block>,
    out: *mut u64,
    capacity: usize,
) -> kdi_status {
    // SAFETY: a buffer comes with its size.
    unsafe { extract(block, out, capacity, extract::timestamps) }
}

/// The edges in some digital words, by time and then by line. levels holds the word before the
/// first, and is left ready for the next call. Start it at 0, or at the first word to get no edge
/// for a line that starts high.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_find_edges(
    levels: Option<&mut u16>,
    words: *const u16,
    timestamps: *const u64,
    frames: usize,
    out: *mut kdi_edge,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(levels, count);
        // SAFETY: each buffer comes with its size.
        let (words, timestamps, out) = unsafe {
            (
                input(words, frames, "words")?,
                input(timestamps, frames, "timestamps")?,
                output(out, capacity, "out")?,
            )
        };
        let edges = Edges::new(*levels, words, timestamps).map(|edge| kdi_edge {
            timestamp: edge.timestamp,
            frame: edge.frame,
            line: edge.line,
            rising: edge.rising.into(),
            reserved: [0; _],
        });
        fill(edges, out, count)?;
        *levels = *words.last().unwrap_or(levels);
        Ok(())
    })
}

/// The code that extracts samples on this CPU: "avx2", "neon" or "portable".
#[unsafe(no_mangle)]
pub extern "C" fn kdi_kernel_name() -> *const c_char {
    const fn named(kernel: Kernel) -> (Kernel, Name) {
        (kernel, Name::new(kernel.name()))
    }
    static NAMES: [(Kernel, Name); 3] = [
        named(Kernel::Portable),
        named(Kernel::Avx2),
        named(Kernel::Neon),
    ];
    Name::find(&NAMES, Kernel::in_use())
}

#[inline]
pub(crate) fn order(stride: usize) -> Order {
    match stride {
        KDI_INTERLEAVED => Order::Interleaved,
        _ => Order::ChannelMajor { stride },
    }
}

/// # Safety
/// As for [`output`].
#[inline]
unsafe fn extract<T>(
    block: Option<&kdi_block>,
    out: *mut T,
    capacity: usize,
    copy: impl FnOnce(&Block, &mut [T]) -> Result<(), ExtractError>,
) -> kdi_status {
    call(|| {
        require!(block);
        // SAFETY: the caller vouches for the buffer.
        let out = unsafe { output(out, capacity, "out") }?;
        if block.frames == 0 {
            return NoFrames::reveal(&block.opaque).map(drop);
        }
        copy(block.get()?, out).map_err(Failure::from)
    })
}
