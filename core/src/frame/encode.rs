//! Makes frames, for test rigs and simulators.

use core::fmt;

use super::wire::{self, descriptor, header, put};
use super::{Cadence, Header, Kind, Reject, validate};
use crate::crc;

/// A section's values, row after row. Their type sets the element width.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum Values<'a> {
    /// One byte a value, where anything but 0 is 1. The encoder packs them.
    Bits(&'a [u8]),
    /// 16-bit values.
    U16(&'a [u16]),
    /// 32-bit values.
    U32(&'a [u32]),
    /// 64-bit values.
    U64(&'a [u64]),
}

/// One section to encode.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct SectionSpec<'a> {
    /// What the section holds.
    pub kind: Kind,
    /// One id a lane, strictly ascending.
    pub lane_ids: &'a [u16],
    /// The number of rows.
    pub rows: u16,
    /// The time from one frame to the next.
    pub cadence: Cadence,
    /// `rows * lane_ids.len()` values.
    pub values: Values<'a>,
}

/// Why no frame was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum EncodeError {
    /// The frame does not fit the caller's buffer.
    BufferTooSmall {
        /// The frame's length.
        needed: usize,
    },
    /// A section's values are not `rows` times its lanes in number: `body_shape`.
    BodyShape,
    /// A section or the header passes 65,535 words.
    TooLarge,
    /// A decoder would reject the frame.
    Invalid(Reject),
}

/// Writes a frame at the start of `out`, and returns its length.
pub fn encode<'a>(
    fields: &Header,
    sections: impl IntoIterator<Item = SectionSpec<'a>> + Clone,
    out: &mut [u8],
) -> Result<usize, EncodeError> {
    let (mut count, mut lanes, mut body_words) = (0u16, 0usize, 0usize);
    for section in sections.clone() {
        count = count.checked_add(1).ok_or(EncodeError::TooLarge)?;
        body_words += usize::from(section.body_words()?);
        lanes += section.lane_ids.len();
    }
    let stride = usize::from(fields.desc_words) * 2;
    let mut ids_at = stride
        .saturating_mul(count.into())
        .saturating_add(wire::HEADER_BYTES);
    let mut body_at = wire::aligned(ids_at.saturating_add(lanes.saturating_mul(2)));
    let hdr_words = u16::try_from(body_at / 2).map_err(|_| EncodeError::TooLarge)?;
    let needed = wire::aligned(body_at + body_words * 2 + wire::TRAILER_BYTES);
    let frame = out
        .get_mut(..needed)
        .ok_or(EncodeError::BufferTooSmall { needed })?;

    frame.fill(0);
    write_header(frame, fields, hdr_words, count);
    for (index, section) in sections.into_iter().enumerate() {
        let words = section.body_words()?;
        section.write_descriptor(rest(frame, wire::HEADER_BYTES + index * stride), words);
        write_each(rest(frame, ids_at), section.lane_ids, u16::to_le_bytes);
        section.write_body(rest(frame, body_at));
        ids_at += section.lane_ids.len() * 2;
        body_at += usize::from(words) * 2;
    }
    validate::check_structure(frame).map_err(EncodeError::Invalid)?;
    seal(frame);
    Ok(needed)
}

/// Rewrites the CRC in the last four bytes of a frame, after its other bytes were changed.
pub fn seal(frame: &mut [u8]) {
    if let Some((covered, trailer)) = frame.split_last_chunk_mut() {
        *trailer = crc::checksum(&[covered]).to_le_bytes();
    }
}

fn write_header(frame: &mut [u8], fields: &Header, hdr_words: u16, sections: u16) {
    let frame_words = (frame.len() / 2) as u32;
    put(frame, 0, wire::MAGIC);
    put(frame, header::FORMAT, wire::FORMAT.to_le_bytes());
    put(frame, header::FLAGS, fields.flags.0.to_le_bytes());
    put(frame, header::TIMESTAMP, fields.timestamp.to_le_bytes());
    put(frame, header::FRAME_WORDS, frame_words.to_le_bytes());
    put(frame, header::LAYOUT, fields.layout.to_le_bytes());
    put(frame, header::HDR_WORDS, hdr_words.to_le_bytes());
    put(frame, header::N_SECTIONS, sections.to_le_bytes());
    put(frame, header::RUN_ID, fields.run_id.to_le_bytes());
    put(
        frame,
        header::CONTRACT_REV,
        fields.contract_rev.to_le_bytes(),
    );
    put(frame, header::DESC_WORDS, fields.desc_words.to_le_bytes());
}

fn rest(frame: &mut [u8], at: usize) -> &mut [u8] {
    frame.get_mut(at..).unwrap_or_default()
}

fn write_each<T: Copy, const N: usize>(out: &mut [u8], values: &[T], bytes: impl Fn(T) -> [u8; N]) {
    for (slot, value) in out.as_chunks_mut().0.iter_mut().zip(values) {
        *slot = bytes(*value);
    }
}

impl SectionSpec<'_> {
    /// The `dflags` that name the element width, and the number of values.
    fn dflags_and_count(&self) -> (u8, usize) {
        match self.values {
            Values::U16(values) => (0 << 1, values.len()),
            Values::Bits(values) => (1 << 1, values.len()),
            Values::U32(values) => (2 << 1, values.len()),
            Values::U64(values) => (3 << 1, values.len()),
        }
    }

    fn body_words(&self) -> Result<u16, EncodeError> {
        let (dflags, count) = self.dflags_and_count();
        let lanes = u16::try_from(self.lane_ids.len()).map_err(|_| EncodeError::TooLarge)?;
        if count != usize::from(lanes) * usize::from(self.rows) {
            return Err(EncodeError::BodyShape);
        }
        let row_words = wire::row_words(lanes, wire::element_bits(dflags));
        u16::try_from(row_words.saturating_mul(self.rows.into())).map_err(|_| EncodeError::TooLarge)
    }

    fn write_descriptor(&self, out: &mut [u8], body_words: u16) {
        put(out, descriptor::KIND, [self.kind.0]);
        put(out, descriptor::DFLAGS, [self.dflags_and_count().0]);
        put(
            out,
            descriptor::N_LANES,
            (self.lane_ids.len() as u16).to_le_bytes(),
        );
        put(out, descriptor::ROWS, self.rows.to_le_bytes());
        put(out, descriptor::SECTION_WORDS, body_words.to_le_bytes());
        put(
            out,
            descriptor::TICK_NUM,
            self.cadence.tick_num().to_le_bytes(),
        );
        put(
            out,
            descriptor::TICK_DEN,
            self.cadence.tick_den().to_le_bytes(),
        );
    }

    fn write_body(&self, out: &mut [u8]) {
        match self.values {
            Values::U16(values) => write_each(out, values, u16::to_le_bytes),
            Values::U32(values) => write_each(out, values, u32::to_le_bytes),
            Values::U64(values) => write_each(out, values, u64::to_le_bytes),
            Values::Bits(values) => {
                let lanes = self.lane_ids.len();
                let (mut row_at, mut lane) = (0, 0);
                for &value in values {
                    if let Some(byte) = out.get_mut(row_at + lane / 8) {
                        *byte |= u8::from(value != 0) << (lane % 8);
                    }
                    lane += 1;
                    if lane == lanes {
                        (row_at, lane) = (row_at + lanes.div_ceil(16) * 2, 0);
                    }
                }
            }
        }
    }
}

impl fmt::Display for EncodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BufferTooSmall { needed } => {
                write!(f, "the frame needs a buffer of {needed} bytes")
            }
            Self::BodyShape => f.write_str("body_shape: give each section rows times lanes values"),
            Self::TooLarge => f.write_str("a section or the header passes 65,535 words: split it"),
            Self::Invalid(reject) => write!(f, "a decoder would reject this frame: {reject}"),
        }
    }
}

impl core::error::Error for EncodeError {}
