//! The one frame validator. Rules are checked in the order that the published negatives expect.

use super::wire::{self, descriptor, header, tail, u8_at, u16_at, u32_at, u64_at, words_at};
use super::{Flags, ParseError, Reject, RejectReason, TIMESTAMP_MODULUS};
use crate::crc;

fn require(holds: bool, reason: RejectReason, offset: usize) -> Result<(), Reject> {
    if holds {
        Ok(())
    } else {
        Err(reason.at(offset))
    }
}

/// The bytes that the anchor at the start of `bytes` claims, whatever its format.
#[inline]
pub(crate) fn claimed(bytes: &[u8]) -> Result<&[u8], ParseError> {
    if !wire::begins_like_anchor(bytes) {
        return Err(ParseError::NoAnchor);
    }
    if bytes.len() < wire::PREFIX_BYTES {
        return Err(ParseError::Incomplete {
            needed: wire::PREFIX_BYTES,
        });
    }
    let needed = usize::try_from(u64::from(u32_at(bytes, header::FRAME_WORDS)) * 2).unwrap_or(0);
    if needed < wire::MIN_FRAME_BYTES || !needed.is_multiple_of(wire::ALIGNMENT) {
        return Err(ParseError::Rejected(bad_length()));
    }
    bytes.get(..needed).ok_or(ParseError::Incomplete { needed })
}

pub(crate) fn bad_length() -> Reject {
    RejectReason::BadLength.at(header::FRAME_WORDS)
}

/// Checks the whole of a claimed frame.
#[inline]
pub(crate) fn check(frame: &[u8]) -> Result<(), ParseError> {
    if !crc::holds(&[frame]) {
        return Err(ParseError::Rejected(
            RejectReason::CrcErr.at(trailer_at(frame)),
        ));
    }
    match u16_at(frame, header::FORMAT) {
        wire::FORMAT => check_structure(frame).map_err(ParseError::Rejected),
        format => Err(ParseError::UnknownFormat { format }),
    }
}

pub(super) fn trailer_at(frame: &[u8]) -> usize {
    frame.len().saturating_sub(wire::TRAILER_BYTES)
}

/// Checks every rule that follows the length and the CRC.
pub(super) fn check_structure(frame: &[u8]) -> Result<(), Reject> {
    use RejectReason::*;

    let fields: &[u8; wire::HEADER_BYTES] = frame.first_chunk().ok_or(bad_length())?;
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

    // Sums saturate, because two 16-bit counts can pass a 32-bit `usize`.
    let stride = usize::from(desc_words) * 2;
    let sections = usize::from(u16_at(fields, header::N_SECTIONS));
    let header_end = words_at(fields, header::HDR_WORDS);
    let mut ids_end = sections
        .saturating_mul(stride)
        .saturating_add(wire::HEADER_BYTES);
    let header_fits = header_end <= trailer_at(frame)
        && header_end.is_multiple_of(wire::ALIGNMENT)
        && ids_end <= header_end;
    require(header_fits, HdrWordsFits, header::HDR_WORDS)?;

    let mut bodies_end = header_end;
    let mut overlong = None;
    for index in 0..sections {
        let at = wire::HEADER_BYTES + index * stride;
        let section = tail(frame, at).first_chunk().ok_or(bad_length())?;
        check_descriptor(section, at)?;
        let ids_bytes = words_at(section, descriptor::N_LANES);
        check_lane_ids(frame, ids_end, ids_bytes)?;
        ids_end = ids_end.saturating_add(ids_bytes);
        bodies_end = bodies_end.saturating_add(words_at(section, descriptor::SECTION_WORDS));
        if bodies_end > trailer_at(frame) {
            overlong.get_or_insert(at + descriptor::SECTION_WORDS);
        }
    }
    require(ids_end <= header_end, HdrWordsFits, header::HDR_WORDS)?;
    overlong.map_or(Ok(()), |offset| Err(BodyFitsFrame.at(offset)))
}

fn check_descriptor(fields: &[u8; wire::DESCRIPTOR_BYTES], at: usize) -> Result<(), Reject> {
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

fn check_lane_ids(frame: &[u8], at: usize, bytes: usize) -> Result<(), Reject> {
    let mut previous = None;
    // Ids that run past the frame's end are still judged as far as they go.
    let (ids, _) = tail(frame, at).as_chunks();
    for (index, id) in ids.iter().take(bytes / 2).enumerate() {
        let id = Some(u16::from_le_bytes(*id));
        require(id > previous, RejectReason::LaneIds, at + index * 2)?;
        previous = id;
    }
    Ok(())
}
