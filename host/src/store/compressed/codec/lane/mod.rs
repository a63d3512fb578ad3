//! One lane's 32 channels over the frames of a block.
//!
//! From each channel the encoder takes a prediction from the four channels before it, then
//! usually the value before, then a prediction from its own last eight values. What is left is
//! [packed](super::residuals), 256 frames of each channel in turn, so a reader can stop early.

mod decode;
mod encode;
mod fit;

pub(super) use decode::{LaneDecoder, Tile};
pub(super) use encode::LaneEncoder;

use super::fields::Fields;
use super::vector::Vector;
use crate::frame::RhdMatrix;

pub const CHANNELS: usize = RhdMatrix::CHANNELS_PER_LANE;
const NEIGHBOURS: usize = 4;
const ORDER: usize = 8;
/// The nearest values of a channel's past count double, since only their weights often pass 1.
const DOUBLED: usize = 2;

/// How one channel is predicted. Weights are in 128ths, the nearest value's first, and never -128.
#[derive(Clone, Copy, Default)]
struct Predictor {
    /// The value before the first if `is_differenced`, and otherwise the mean.
    level: i16,
    is_differenced: bool,
    neighbours: [i8; NEIGHBOURS],
    past: [i8; ORDER],
}

fn write_predictors(predictors: &[Predictor; CHANNELS], out: &mut Vec<u8>) {
    let bits = predictors
        .iter()
        .rev()
        .map(|one| u32::from(one.is_differenced));
    out.extend(bits.fold(0, |mask, bit| mask << 1 | bit).to_le_bytes());
    for predictor in predictors {
        out.extend(predictor.level.to_le_bytes());
        out.extend(predictor.neighbours.map(i8::cast_unsigned));
        out.extend(predictor.past.map(i8::cast_unsigned));
    }
}

fn read_predictors(fields: &mut Fields) -> Option<[Predictor; CHANNELS]> {
    let differenced = fields.u32()?;
    let mut predictors = [Predictor::default(); CHANNELS];
    for (channel, predictor) in predictors.iter_mut().enumerate() {
        *predictor = Predictor {
            is_differenced: differenced >> channel & 1 == 1,
            level: i16::from_le_bytes(fields.array()?),
            neighbours: fields.array()?.map(u8::cast_signed),
            past: fields.array()?.map(u8::cast_signed),
        };
        let is_sound =
            !(predictor.neighbours.contains(&i8::MIN) || predictor.past.contains(&i8::MIN));
        is_sound.then_some(())?;
        predictor.neighbours[channel.min(NEIGHBOURS)..].fill(0);
    }
    Some(predictors)
}

/// A stored weight as [`Vector::weigh`] takes it.
fn widen(weight: i8) -> i16 {
    i16::from(weight) << 8
}

#[inline(always)]
fn splat_each<V: Vector, const N: usize>(weights: [i8; N]) -> [V; N] {
    let mut vectors = [V::splat(0); N];
    for (vector, weight) in vectors.iter_mut().zip(weights) {
        *vector = V::splat(widen(weight));
    }
    vectors
}

#[inline(always)]
fn from_neighbours<V: Vector>([a, b, c, d]: [V; NEIGHBOURS], weights: &[V; NEIGHBOURS]) -> V {
    let near = a.weigh(weights[0]).add(b.weigh(weights[1]));
    near.add(c.weigh(weights[2]).add(d.weigh(weights[3])))
}

#[inline(always)]
fn from_past<V: Vector>(past: &[V; ORDER], weights: &[V; ORDER]) -> V {
    let mut sum = V::splat(0);
    for at in (0..ORDER).rev() {
        let term = past[at].weigh(weights[at]);
        sum = sum.add(if at < DOUBLED { term.add(term) } else { term });
    }
    sum
}
