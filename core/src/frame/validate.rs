//! The one frame validator. Rules are checked in the order that the published negatives expect.

use core::num::NonZeroUsize;

use super::wire::{self, descriptor, header, tail, u8_at, u16_at, u32_at, u64_at, words_at};
use super::{Flags, ParseError, Reject, RejectReason, TIMESTAMP_MODULUS};
use crate::crc::{Crc, RESIDUE, SoftwareCrc};

/// A broken rule, and where in its frame the field at fault begins.
#[derive(Clone, Copy)]
pub(crate) struct Fault(pub(crate) RejectReason, pub(crate) usize);

impl Fault {
    pub(crate) const BAD_LENGTH: Self = Self(RejectReason::BadLength, header::FRAME_WORDS);

    #[inline]
    pub(crate) fn bad_crc(frame: &[u8]) -> Self {
        Self(RejectReason::CrcErr, trailer_at(frame))
    }

    #[inline]
    pub(crate) fn in_frame_at(self, frame_offset: u64) -> Reject {
        Reject {
            reason: self.0,
            frame_offset,
            offset: frame_offset + self.1 as u64,
        }
    }
}

fn require(holds: bool, reason: RejectReason, offset: usize) -> Result<(), Fault> {
    if holds {
        Ok(())
    } else {
        Err(Fault(reason, offset))
    }
}

/// The frame at the start of `bytes`, if it keeps every rule.
#[inline]
pub(super) fn frame_at_start(bytes: &[u8]) -> Result<&[u8], ParseError> {
    let rejected = |fault: Fault| ParseError::Rejected(fault.in_frame_at(0));
    if !wire::begins_like_anchor(bytes) {
        return Err(ParseError::NoAnchor);
    }
    let needed = claimed_bytes(bytes).ok_or(rejected(Fault::BAD_LENGTH))?;
    let needed = needed.get();
    let frame = bytes.get(..needed);
    let frame = frame.ok_or(ParseError::Incomplete { needed })?;
    if SoftwareCrc.checksum(frame) != RESIDUE {
        return Err(rejected(Fault::bad_crc(frame)));
    }
    match u16_at(frame, header::FORMAT) {
        wire::FORMAT => check_structure(frame).map(|()| frame).map_err(rejected),
        format => Err(ParseError::UnknownFormat { format }),
    }
}

/// The length that the anchor at the start of `bytes` claims, whatever its format, or the length
/// that is needed to read the claim. `None` if no frame can have that length.
#[cfg_attr(target_os = "none", inline(never))]
#[cfg_attr(not(target_os = "none"), inline)]
pub(crate) fn claimed_bytes(bytes: &[u8]) -> Option<NonZeroUsize> {
    if bytes.len() < wire::PREFIX_BYTES {
        return NonZeroUsize::new(wire::PREFIX_BYTES);
    }
    let claimed = usize::try_from(u64::from(u32_at(bytes, header::FRAME_WORDS)) * 2).ok()?;
    let is_possible = claimed >= wire::MIN_FRAME_BYTES && claimed.is_multiple_of(wire::ALIGNMENT);
    NonZeroUsize::new(claimed).filter(|_| is_possible)
}

#[inline]
fn trailer_at(frame: &[u8]) -> usize {
    frame.len().saturating_sub(wire::TRAILER_BYTES)
}

/// Checks every rule that follows the length and the CRC.
pub(crate) fn check_structure(frame: &[u8]) -> Result<(), Fault> {
    use RejectReason::*;

    let fields: &[u8; wire::HEADER_BYTES] = frame.first_chunk().ok_or(Fault::BAD_LENGTH)?;
    let timestamp = u64_at(fields, header::TIMESTAMP);
    require(
        timestamp < TIMESTAMP_MODULUS,
        TimestampTop16,
        header::TIMESTAMP,
    )?;
    require(
        u16_at(fields, header::FLAGS) & !Flags::KNOWN == 0,
        ReservedBits,
        header::FLAGS,
    )?;
    let desc_words = u16_at(fields, header::DESC_WORDS);
    require(
        desc_words >= wire::MIN_DESC_WORDS,
        DescWords,
        header::DESC_WORDS,
    )?;

    // Counted in words, the product of two 16-bit counts fits a 32-bit `usize`. Once the header is
    // known to fit, there are too few sections for any sum to pass one.
    let sections = usize::from(u16_at(fields, header::N_SECTIONS));
    let descriptors_end_words = sections * usize::from(desc_words) + wire::HEADER_BYTES / 2;
    let header_end = words_at(fields, header::HDR_WORDS);
    let header_fits = header_end <= trailer_at(frame)
        && header_end.is_multiple_of(wire::ALIGNMENT)
        && descriptors_end_words <= header_end / 2;
    require(header_fits, HdrWordsFits, header::HDR_WORDS)?;

    let stride = usize::from(desc_words) * 2;
    let mut ids_end = descriptors_end_words * 2;
    let mut bodies_end = header_end;
    let mut overlong = None;
    for index in 0..sections {
        let at = wire::HEADER_BYTES + index * stride;
        let section = tail(frame, at).first_chunk().ok_or(Fault::BAD_LENGTH)?;
        check_descriptor(section, at)?;
        let ids_bytes = words_at(section, descriptor::N_LANES);
        check_lane_ids(frame, ids_end, ids_bytes)?;
        ids_end += ids_bytes;
        bodies_end += words_at(section, descriptor::SECTION_WORDS);
        if bodies_end > trailer_at(frame) {
            overlong = overlong.or(NonZeroUsize::new(at + descriptor::SECTION_WORDS));
        }
    }
    require(ids_end <= header_end, HdrWordsFits, header::HDR_WORDS)?;
    overlong.map_or(Ok(()), |offset| Err(Fault(BodyFitsFrame, offset.get())))
}

fn check_descriptor(fields: &[u8; wire::DESCRIPTOR_BYTES], at: usize) -> Result<(), Fault> {
    use RejectReason::*;
    use descriptor::*;

    let dflags = u8_at(fields, DFLAGS);
    require(dflags & !WIDTH_MASK == 0, ReservedBits, at + DFLAGS)?;
    require(u16_at(fields, PAD) == 0, ReservedBits, at + PAD)?;
    require(u32_at(fields, TICK_NUM) != 0, TickSane, at + TICK_NUM)?;
    require(u16_at(fields, TICK_DEN) != 0, TickSane, at + TICK_DEN)?;
    let row_words = wire::row_words(u16_at(fields, N_LANES), wire::element_bits(dflags));
    let words = u64::from(row_words) * u64::from(u16_at(fields, ROWS));
    require(
        words == u64::from(u16_at(fields, SECTION_WORDS)),
        SectionWords,
        at + SECTION_WORDS,
    )
}

fn check_lane_ids(frame: &[u8], at: usize, bytes: usize) -> Result<(), Fault> {
    let mut least = 0;
    // Ids that run past the frame's end are still judged as far as they go.
    let (ids, _) = tail(frame, at).as_chunks();
    for (index, id) in ids.iter().take(bytes / 2).enumerate() {
        let id = u32::from(u16::from_le_bytes(*id));
        require(id >= least, RejectReason::LaneIds, at + index * 2)?;
        least = id + 1;
    }
    Ok(())
}
