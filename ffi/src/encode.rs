//! Making frames, for test rigs

use core::ffi::c_void;
use core::mem::MaybeUninit;

use kdi_core::frame::{
    self, Cadence, EncodeError, Flags, Header, Kind, SamplesSpec, SectionSpec, Values,
};

use crate::boundary::{input, output, unused};
use crate::crc::Unit;
use crate::extract::kdi_aux;
use crate::failure::{Failure, Result, call};
use crate::frame::{kdi_cadence, kdi_header};
use crate::rig::kdi_crc_unit;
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

/// One timestep of RHD lanes, in the order that kdi_extract_i16 and kdi_extract_aux give.
#[repr(C)]
pub struct kdi_samples_spec {
    /// Strictly ascending.
    pub lane_ids: *const u16,
    pub lanes: usize,
    /// Signed codes by channel, 32 for each lane.
    pub samples: *const i16,
    pub sample_count: usize,
    /// One for each lane, or NULL for codes of 0.
    pub aux: *const kdi_aux,
    pub cadence: kdi_cadence,
    pub reserved: [u32; 4],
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
    // SAFETY: the conventions are the same.
    unsafe { kdi_frame_encode_with_crc(header, sections, section_count, None, out, capacity, size) }
}

/// The same, with the CRC from crc_unit unless that is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_frame_encode_with_crc(
    header: Option<&kdi_header>,
    sections: *const kdi_section_spec,
    section_count: usize,
    crc_unit: Option<&kdi_crc_unit>,
    out: *mut u8,
    capacity: usize,
    size: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(header, size);
        // SAFETY: a buffer comes with its size.
        let sections = unsafe { input(sections, section_count, "sections") }?;
        // SAFETY: likewise.
        let out = unsafe { output(out, capacity, "out") }?;
        // SAFETY: likewise, for the buffers in each section.
        let sections = sections.iter().map(|section| unsafe { section.get() });
        sections.clone().try_for_each(|section| section.map(drop))?;
        // SAFETY: the caller lends the unit for this call.
        let mut crc = unsafe { Unit::or_software(crc_unit) }?;
        let encoded = frame::encode_with_crc(&fields(header)?, sections.flatten(), &mut crc, out);
        report(encoded, size)
    })
}

/// Writes a frame of one rhd_matrix from samples in channel order. crc_unit may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_frame_encode_samples(
    header: Option<&kdi_header>,
    spec: Option<&kdi_samples_spec>,
    crc_unit: Option<&kdi_crc_unit>,
    out: *mut u8,
    capacity: usize,
    size: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(header, spec, size);
        // SAFETY: each buffer comes with its size, and the caller lends the unit for this call.
        let (out, samples, mut crc) = unsafe {
            (
                output(out, capacity, "out")?,
                spec.get()?,
                Unit::or_software(crc_unit)?,
            )
        };
        report(
            frame::encode_samples(&fields(header)?, samples, &mut crc, out),
            size,
        )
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

fn fields(header: &kdi_header) -> Result<Header> {
    unused(&header.reserved)?;
    Ok(Header {
        timestamp: header.timestamp,
        flags: Flags(header.flags),
        run_id: header.run_id,
        layout: header.layout,
        contract_rev: header.contract_rev,
        desc_words: match header.desc_words {
            0 => Header::default().desc_words,
            words => words,
        },
    })
}

fn cadence(given: kdi_cadence) -> Result<Cadence> {
    let zero = || Failure::new(KDI_REJECT_TICK_SANE, "a cadence cannot have a 0 in it");
    given.get().ok_or_else(zero)
}

fn report(
    encoded: core::result::Result<usize, EncodeError>,
    size: &mut MaybeUninit<usize>,
) -> Result {
    if let Ok(needed) | Err(EncodeError::BufferTooSmall { needed }) = encoded {
        size.write(needed);
    }
    Ok(encoded.map(drop)?)
}

impl kdi_samples_spec {
    /// # Safety
    /// Its three buffers have the sizes that it gives.
    unsafe fn get(&self) -> Result<SamplesSpec<'_>> {
        unused(&self.reserved)?;
        let aux_count = if self.aux.is_null() { 0 } else { self.lanes };
        // SAFETY: the caller vouches for the buffers, and `kdi_aux` is laid out as `Aux` is.
        unsafe {
            Ok(SamplesSpec {
                lane_ids: input(self.lane_ids, self.lanes, "lane_ids")?,
                cadence: cadence(self.cadence)?,
                amplifier: input(self.samples, self.sample_count, "samples")?,
                aux: input(self.aux.cast(), aux_count, "aux")?,
            })
        }
    }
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
        Ok(SectionSpec {
            kind: Kind(self.kind),
            // SAFETY: the caller vouches for the buffer.
            lane_ids: unsafe { input(self.lane_ids, self.lanes, "lane_ids") }?,
            rows: self.rows,
            cadence: cadence(self.cadence)?,
            values,
        })
    }
}
