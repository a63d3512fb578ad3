//! Makes frames, for test rigs and simulators.

use core::fmt;

use super::wire::{self, descriptor, header, put};
use super::{Aux, Cadence, Crc, Header, Kind, Reject, RhdMatrix, SoftwareCrc, validate};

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

/// One timestep of RHD lanes, in the order that [`extract`](crate::extract) gives.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct SamplesSpec<'a> {
    /// One id a lane, strictly ascending.
    pub lane_ids: &'a [u16],
    /// The time from one frame to the next.
    pub cadence: Cadence,
    /// Signed codes by channel, 32 for each lane.
    pub amplifier: &'a [i16],
    /// One for each lane, or none for codes of 0.
    pub aux: &'a [Aux],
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
    encode_with_crc(fields, sections, &mut SoftwareCrc, out)
}

/// Like [`encode`], with the CRC from `crc`.
pub fn encode_with_crc<'a>(
    fields: &Header,
    sections: impl IntoIterator<Item = SectionSpec<'a>> + Clone,
    crc: &mut impl Crc,
    out: &mut [u8],
) -> Result<usize, EncodeError> {
    write_frame(fields, sections, crc, out)
}

/// Writes a frame of one `rhd_matrix` at the start of `out`, and returns its length. Without a CRC
/// unit, pass [`SoftwareCrc`].
pub fn encode_samples(
    fields: &Header,
    samples: SamplesSpec,
    crc: &mut impl Crc,
    out: &mut [u8],
) -> Result<usize, EncodeError> {
    write_frame(fields, Some(samples), crc, out)
}

fn write_frame<'a>(
    fields: &Header,
    sections: impl IntoIterator<Item = impl Body<'a>> + Clone,
    crc: &mut impl Crc,
    out: &mut [u8],
) -> Result<usize, EncodeError> {
    let (mut count, mut lanes, mut body_words) = (0u16, 0usize, 0usize);
    for section in sections.clone() {
        count = count.checked_add(1).ok_or(EncodeError::TooLarge)?;
        let shape = section.shape()?;
        body_words += usize::from(shape.body_words()?);
        lanes += shape.lane_ids.len();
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
        let shape = section.shape()?;
        let words = shape.body_words()?;
        shape.write_descriptor(rest(frame, wire::HEADER_BYTES + index * stride), words);
        write_each(rest(frame, ids_at), shape.lane_ids, u16::to_le_bytes);
        section.write(rest(frame, body_at));
        ids_at += shape.lane_ids.len() * 2;
        body_at += usize::from(words) * 2;
    }
    validate::check_structure(frame).map_err(|fault| EncodeError::Invalid(fault.in_frame_at(0)))?;
    write_trailer(frame, crc);
    Ok(needed)
}

/// Rewrites the CRC in the last four bytes of a frame, after its other bytes were changed.
pub fn seal(frame: &mut [u8]) {
    write_trailer(frame, &mut SoftwareCrc);
}

fn write_trailer(frame: &mut [u8], crc: &mut impl Crc) {
    if let Some((covered, trailer)) = frame.split_last_chunk_mut() {
        *trailer = crc.checksum(covered).to_le_bytes();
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

/// What a section's descriptor says.
struct Shape<'a> {
    kind: Kind,
    dflags: u8,
    lane_ids: &'a [u16],
    rows: u16,
    cadence: Cadence,
}

/// Values that can be written as one section.
trait Body<'a> {
    /// Fails if the values do not fill the shape.
    fn shape(&self) -> Result<Shape<'a>, EncodeError>;

    /// `out` is zeroed, and has room for the shape.
    fn write(&self, out: &mut [u8]);
}

impl Shape<'_> {
    fn body_words(&self) -> Result<u16, EncodeError> {
        let lanes = u16::try_from(self.lane_ids.len()).map_err(|_| EncodeError::TooLarge)?;
        let row_words = wire::row_words(lanes, wire::element_bits(self.dflags));
        u16::try_from(row_words.saturating_mul(self.rows.into())).map_err(|_| EncodeError::TooLarge)
    }

    fn write_descriptor(&self, out: &mut [u8], body_words: u16) {
        put(out, descriptor::KIND, [self.kind.0]);
        put(out, descriptor::DFLAGS, [self.dflags]);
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
}

impl<'a> Body<'a> for SamplesSpec<'a> {
    fn shape(&self) -> Result<Shape<'a>, EncodeError> {
        let lanes = self.lane_ids.len();
        let is_filled = self.amplifier.len() == lanes.saturating_mul(RhdMatrix::CHANNELS_PER_LANE)
            && (self.aux.is_empty() || self.aux.len() == lanes);
        let shape = Shape {
            kind: Kind::RHD_MATRIX,
            dflags: descriptor::WIDTH_16,
            lane_ids: self.lane_ids,
            rows: RhdMatrix::ROWS as u16,
            cadence: self.cadence,
        };
        is_filled.then_some(shape).ok_or(EncodeError::BodyShape)
    }

    fn write(&self, out: &mut [u8]) {
        let lanes = self.lane_ids.len();
        let mut set = |row: usize, lane: usize, code: u16| {
            put(out, (row * lanes + lane) * 2, code.to_le_bytes());
        };
        let (by_lane, _) = self
            .amplifier
            .as_chunks::<{ RhdMatrix::CHANNELS_PER_LANE }>();
        for (lane, samples) in by_lane.iter().enumerate() {
            for (channel, sample) in samples.iter().enumerate() {
                let code = sample.cast_unsigned() ^ RhdMatrix::MIDPOINT;
                set(RhdMatrix::FIRST_AMPLIFIER_ROW + channel, lane, code);
            }
        }
        for (lane, aux) in self.aux.iter().enumerate() {
            set(RhdMatrix::PREVIOUS_ADC_ROW, lane, aux.previous_adc);
            set(RhdMatrix::TEMPERATURE_ROW, lane, aux.temperature);
            set(RhdMatrix::SUPPLY_ROW, lane, aux.supply);
        }
    }
}

impl<'a> Body<'a> for SectionSpec<'a> {
    fn shape(&self) -> Result<Shape<'a>, EncodeError> {
        let (width_code, count) = match self.values {
            Values::U16(values) => (0, values.len()),
            Values::Bits(values) => (1, values.len()),
            Values::U32(values) => (2, values.len()),
            Values::U64(values) => (3, values.len()),
        };
        let lanes = u16::try_from(self.lane_ids.len()).map_err(|_| EncodeError::TooLarge)?;
        let is_filled = count == usize::from(lanes) * usize::from(self.rows);
        let shape = Shape {
            kind: self.kind,
            dflags: width_code << 1,
            lane_ids: self.lane_ids,
            rows: self.rows,
            cadence: self.cadence,
        };
        is_filled.then_some(shape).ok_or(EncodeError::BodyShape)
    }

    fn write(&self, out: &mut [u8]) {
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
            Self::BodyShape => f.write_str(
                "body_shape: give each section rows times lanes values, or each lane 32 samples",
            ),
            Self::TooLarge => f.write_str("a section or the header passes 65,535 words: split it"),
            Self::Invalid(reject) => write!(f, "a decoder would reject this frame: {reject}"),
        }
    }
}

impl core::error::Error for EncodeError {}
