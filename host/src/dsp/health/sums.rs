//! The inner loop of channel statistics: exact sums over a short window, in 16-bit arithmetic only,
//! which vectorises well on every processor.

use std::array::from_fn;

use crate::simd::{GROUP, Group};

/// The most frames in a window.
pub(super) const WINDOW_FRAMES: usize = 64;

/// One group of channels over one window.
#[derive(Clone, Copy)]
pub(super) struct Sums {
    pub(super) min: [i16; GROUP],
    pub(super) max: [i16; GROUP],
    pub(super) at_rail: [u16; GROUP],
    /// The codes, counted from the lowest, and the two halves of their squares.
    codes: Tally,
    low: Tally,
    high: Tally,
}

impl Sums {
    pub(super) const EMPTY: Self = Self {
        min: [i16::MAX; GROUP],
        max: [i16::MIN; GROUP],
        at_rail: [0; GROUP],
        codes: Tally::ZERO,
        low: Tally::ZERO,
        high: Tally::ZERO,
    };

    /// Adds every `stride`th row. A window has at most [`WINDOW_FRAMES`].
    #[inline(always)]
    pub(super) fn add(&mut self, rows: &[[i16; GROUP]], stride: usize) {
        // A copy can stay in registers.
        let mut sums = *self;
        for row in rows.iter().step_by(stride) {
            sums.min = from_fn(|at| sums.min[at].min(row[at]));
            sums.max = from_fn(|at| sums.max[at].max(row[at]));
            let square = |at: usize| i32::from(row[at]) * i32::from(row[at]);
            (sums.codes).add(from_fn(|at| row[at].cast_unsigned() ^ 0x8000));
            (sums.low).add(from_fn(|at| row[at].wrapping_mul(row[at]).cast_unsigned()));
            sums.high.add(from_fn(|at| (square(at) >> 16) as u16));
        }
        *self = sums;
        if (0..GROUP).fold(false, |any, at| {
            any | is_rail(self.min[at]) | is_rail(self.max[at])
        }) {
            for row in rows.iter().step_by(stride) {
                self.at_rail = from_fn(|at| self.at_rail[at] + u16::from(is_rail(row[at])));
            }
        }
    }

    /// The sums of the codes and of their squares, after so many `frames`.
    #[inline(always)]
    pub(super) fn totals(&self, frames: usize) -> (Group<i32>, Group<u64>) {
        let offset = frames as i32 * 0x8000;
        let squares = |at| (u64::from(self.high.total(at)) << 16) + u64::from(self.low.total(at));
        (
            Group::from_fn(|at| self.codes.total(at).cast_signed() - offset),
            Group::from_fn(squares),
        )
    }
}

#[inline(always)]
fn is_rail(sample: i16) -> bool {
    (sample == i16::MIN) | (sample == i16::MAX)
}

/// A sum too large for 16 bits, kept in two parts that fit: a coarse one, and the exact one modulo
/// 2^16, which supplies what the coarse one rounded away.
#[derive(Clone, Copy)]
struct Tally {
    coarse: [u16; GROUP],
    wrapped: [u16; GROUP],
}

impl Tally {
    const ZERO: Self = Self {
        coarse: [0; GROUP],
        wrapped: [0; GROUP],
    };

    #[inline(always)]
    fn add(&mut self, values: [u16; GROUP]) {
        self.coarse = from_fn(|at| self.coarse[at] + values[at] / WINDOW_FRAMES as u16);
        self.wrapped = from_fn(|at| self.wrapped[at].wrapping_add(values[at]));
    }

    #[inline(always)]
    fn total(&self, at: usize) -> u32 {
        let coarse = u32::from(self.coarse[at]) * WINDOW_FRAMES as u32;
        coarse + u32::from(self.wrapped[at].wrapping_sub(coarse as u16))
    }
}
