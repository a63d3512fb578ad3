//! Making frames, for test rigs

use core::ffi::c_void;
use core::mem::MaybeUninit;

use kdi_core::frame::{self, EncodeError, Flags, Header, Kind, SectionSpec, Values};

use crate::boundary::{input, output, unused};
use crate::failure::{Failure, Result, call};
use crate::frame::{kdi_cadence, kdi_header};
use crate::status::*;

#[repr(C)]
pub struct kdi_section_spec {
    /// Strictly ascending.
    pub lane_ids: *const u16,
    pub lanes: usize,
    /// rows * lanes integers of element_bits each, row after row. For 1 bit, one uint8_t each.
    pub values: *const c_void,
    pub value_count: usize,
    pub cadence: kdi_cadence,
    pub rows: u16,
    pub kind: u8,
    pub element_bits: u8,
    pub reserved: [u32; 3],
}

/// Writes one frame, unless a decoder would reject it. A failure may leave rubbish in out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_frame_encode(
    header: Option<&kdi_header>,
    sections: *const kdi_section_spec,
    section_count: usize,
    out: *mut u8,
    capacity: usize,
    size: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(header, size);
        unused(&header.reserved)?;
        // SAFETY: a buffer comes with its size.
        let sections = unsafe { input(sections, section_count, "sections") }?;
        // SAFETY: likewise.
        let out = unsafe { output(out, capacity, "out") }?;
        // SAFETY: likewise, for the buffers in each section.
        let sections = sections.iter().map(|section| unsafe { section.get() });
        sections.clone().try_for_each(|section| section.map(drop))?;

        let fields = Header {
            timestamp: header.timestamp,
            flags: Flags(header.flags),
            run_id: header.run_id,
            layout: header.layout,
            contract_rev: header.contract_rev,
            desc_words: match header.desc_words {
                0 => Header::default().desc_words,
                words => words,
            },
        };
        let encoded = frame::encode(&fields, sections.flatten(), out);
        if let Ok(needed) | Err(EncodeError::BufferTooSmall { needed }) = encoded {
            size.write(needed);
        }
        Ok(encoded.map(drop)?)
    })
}

/// Rewrites the CRC in the last four bytes of a frame, after its other bytes were changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_frame_seal(bytes: *mut u8, size: usize) -> kdi_status {
    call(|| {
        // SAFETY: a buffer comes with its size.
        let bytes = unsafe { output(bytes, size, "bytes") }?;
        if bytes.len() < size_of::<u32>() {
            return Err(Failure::capacity(size_of::<u32>()));
        }
        frame::seal(bytes);
        Ok(())
    })
}

impl kdi_section_spec {
    /// # Safety
    /// Its two buffers have the sizes that it gives.
    unsafe fn get(&self) -> Result<SectionSpec<'_>> {
        unused(&self.reserved)?;
        let (values, count) = (self.values, self.value_count);
        // SAFETY: the caller vouches for the buffer, and `element_bits` gives its type.
        let values = unsafe {
            match self.element_bits {
                1 => Values::Bits(input(values.cast(), count, "values")?),
                16 => Values::U16(input(values.cast(), count, "values")?),
                32 => Values::U32(input(values.cast(), count, "values")?),
                64 => Values::U64(input(values.cast(), count, "values")?),
                _ => return Err(Failure::argument("element_bits", "is not 1, 16, 32 or 64")),
            }
        };
        let zero = || Failure::new(KDI_REJECT_TICK_SANE, "a cadence cannot have a 0 in it");
        Ok(SectionSpec {
            kind: Kind(self.kind),
            // SAFETY: the caller vouches for the buffer.
            lane_ids: unsafe { input(self.lane_ids, self.lanes, "lane_ids") }?,
            rows: self.rows,
            cadence: self.cadence.get().ok_or_else(zero)?,
            values,
        })
    }
}
