//! Copies blocks of frames into the caller's arrays.
//!
//! Channel `n` is channel `n % 32` of the lane at position `n / 32`. Each function fills the start
//! of its array, and writes nothing if it fails.

mod edges;
pub(crate) mod samples;

use core::fmt;

pub use edges::{Edge, Edges};
use samples::Samples;

use crate::frame::{Aux, RhdMatrix, ShapeError, wire};
pub use crate::simd::Kernel;
use crate::stream::Block;

/// How samples lie in the caller's array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum Order {
    /// `out[frame * channels + channel]`.
    Interleaved,
    /// `out[channel * stride + frame]`. To append a block after `n` frames, pass `&mut out[n..]`.
    ChannelMajor {
        /// The room for each channel, in samples: at least the block's frames.
        stride: usize,
    },
}

/// Why nothing was extracted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum ExtractError {
    /// The frames do not have exactly one well-shaped section of the kind.
    Shape(ShapeError),
    /// The array is too short.
    BufferTooSmall {
        /// The elements that it must have.
        needed: usize,
    },
    /// A channel-major stride is less than the block's frames.
    StrideTooSmall {
        /// The least stride.
        needed: usize,
    },
}

/// Amplifier samples as signed codes, where 0 is 0 V.
pub fn amplifier_i16(block: &Block, order: Order, out: &mut [i16]) -> Result<(), ExtractError> {
    Samples::new(block, order, 1.0, out).map(Samples::extract)
}

/// Amplifier samples as signed codes times `scale`. [`RhdMatrix::AMPLIFIER_MICROVOLTS`] gives µV.
pub fn amplifier_f32(
    block: &Block,
    order: Order,
    scale: f32,
    out: &mut [f32],
) -> Result<(), ExtractError> {
    Samples::new(block, order, scale, out).map(Samples::extract)
}

/// The auxiliary results, as `out[frame * lanes + lane]`.
pub fn aux(block: &Block, out: &mut [Aux]) -> Result<(), ExtractError> {
    let matrix = block.first().rhd_matrix()?;
    let lanes = matrix.lanes();
    let out = room(out, block.len() * lanes)?;
    for (index, frame) in block.frames().enumerate() {
        let row = |row| {
            let codes = wire::span(frame.bytes(), matrix.body_at() + row * lanes * 2, lanes * 2);
            codes
                .as_chunks()
                .0
                .iter()
                .map(|code| u16::from_le_bytes(*code))
        };
        let rows = row(RhdMatrix::TEMPERATURE_ROW)
            .zip(row(RhdMatrix::SUPPLY_ROW))
            .zip(row(RhdMatrix::PREVIOUS_ADC_ROW));
        let slots = out.get_mut(index * lanes..).unwrap_or_default();
        for (slot, ((temperature, supply), previous_adc)) in slots.iter_mut().zip(rows) {
            *slot = Aux {
                temperature,
                supply,
                previous_adc,
            };
        }
    }
    Ok(())
}

/// One word of digital levels a frame: bit `n` is the line at position `n`.
pub fn digital(block: &Block, out: &mut [u16]) -> Result<(), ExtractError> {
    let levels = block.first().adio_dig()?;
    let mask = levels.line_mask();
    field_of_each(block, levels.body_at(), out, |word| {
        u16::from_le_bytes(word) & mask
    })
}

/// One timestamp a frame.
pub fn timestamps(block: &Block, out: &mut [u64]) -> Result<(), ExtractError> {
    field_of_each(block, wire::header::TIMESTAMP, out, u64::from_le_bytes)
}

#[inline]
fn field_of_each<T, const N: usize>(
    block: &Block,
    at: usize,
    out: &mut [T],
    convert: impl Fn([u8; N]) -> T,
) -> Result<(), ExtractError> {
    let frame_bytes = block.first().bytes().len();
    for (index, slot) in room(out, block.len())?.iter_mut().enumerate() {
        *slot = convert(wire::array_at(block.bytes(), index * frame_bytes + at));
    }
    Ok(())
}

fn room<T>(out: &mut [T], needed: usize) -> Result<&mut [T], ExtractError> {
    out.get_mut(..needed)
        .ok_or(ExtractError::BufferTooSmall { needed })
}

impl From<ShapeError> for ExtractError {
    fn from(error: ShapeError) -> Self {
        Self::Shape(error)
    }
}

impl fmt::Display for ExtractError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shape(error) => error.fmt(f),
            Self::BufferTooSmall { needed } => write!(f, "the array needs {needed} elements"),
            Self::StrideTooSmall { needed } => write!(f, "the stride must be at least {needed}"),
        }
    }
}

impl core::error::Error for ExtractError {}
