//! The latest few magnitudes of each channel in a group, and their medians.

use fearless_simd::i32x16;
use fearless_simd::prelude::*;

use crate::dsp::vector::{Codes, Floats, codes};
use crate::simd::Group;

/// The upper half of a positive `f32`, which sorts as the number does and is precise to 0.4%.
pub(super) type Magnitude = i16;

#[inline(always)]
pub(super) fn magnitudes<S: Simd>(values: Floats<S>) -> Group<Magnitude> {
    let low = values.0.abs().bitcast::<i32x16<S>>() >> 16;
    let high = values.1.abs().bitcast::<i32x16<S>>() >> 16;
    Group(low.saturating_narrow(high).to_array())
}

#[inline(always)]
pub(super) fn value(magnitude: Magnitude) -> f32 {
    f32::from_bits((magnitude as u32) << 16 | 0x8000)
}

pub(super) struct History<const ROWS: usize> {
    rows: [Group<Magnitude>; ROWS],
    /// How many rows there have been.
    count: u64,
}

impl<const ROWS: usize> Default for History<ROWS> {
    fn default() -> Self {
        Self {
            rows: [Group::default(); ROWS],
            count: 0,
        }
    }
}

impl<const ROWS: usize> History<ROWS> {
    #[inline(always)]
    pub(super) fn push(&mut self, row: Group<Magnitude>) {
        self.rows[(self.count % ROWS as u64) as usize] = row;
        self.count += 1;
    }

    /// The rows that are held, in no order.
    #[inline(always)]
    pub(super) fn rows(&self) -> &[Group<Magnitude>] {
        &self.rows[..self.count.min(ROWS as u64) as usize]
    }

    /// The row with this number, or the nearest that is held.
    #[inline(always)]
    pub(super) fn row(&self, number: u64) -> &Group<Magnitude> {
        let held = number
            .min(self.count.saturating_sub(1))
            .max(self.count.saturating_sub(ROWS as u64));
        &self.rows[(held % ROWS as u64) as usize]
    }

    /// Each channel's median, found bit by bit: that takes no branch, so it runs across channels.
    #[inline(always)]
    pub(super) fn medians<S: Simd>(&self, simd: S) -> Group<Magnitude> {
        let (rows, mut medians) = (self.rows(), Codes::splat(simd, 0));
        for bit in (0..Magnitude::BITS - 1).rev() {
            let (trial, mut below) = (medians | 1 << bit, Codes::splat(simd, 0));
            for row in rows {
                // A comparison that holds is -1.
                below -= codes(simd, row).simd_lt(trial).to_vector();
            }
            medians = below
                .simd_gt((rows.len() / 2) as i16)
                .select(medians, trial);
        }
        Group(medians.to_array())
    }
}
