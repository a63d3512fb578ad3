//! The latest few magnitudes of each channel in a group, and their medians.

use fearless_simd::i32x16;
use fearless_simd::prelude::*;

use crate::dsp::vector::{Codes, Floats, codes};
use crate::simd::Group;

/// The upper half of a positive `f32`, which sorts as the number does and is precise to 0.4%.
pub(super) type Magnitude = i16;

/// The magnitudes of `values`, each with its sign in the top bit.
#[inline(always)]
pub(super) fn upper_halves<S: Simd>(values: Floats<S>) -> Codes<S> {
    let low = values.0.bitcast::<i32x16<S>>() >> 16;
    let high = values.1.bitcast::<i32x16<S>>() >> 16;
    low.saturating_narrow(high)
}

#[inline(always)]
pub(super) fn magnitudes<S: Simd>(values: Floats<S>) -> Group<Magnitude> {
    Group((upper_halves(values) & Magnitude::MAX).to_array())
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

    #[inline(always)]
    pub(super) fn medians<S: Simd>(&self, simd: S) -> Group<Magnitude> {
        self.ranked(simd, self.rows().len() / 2)
    }

    /// Each channel's value with `rank` others below it. It is found bit by bit: that takes no
    /// branch, so it runs across channels.
    #[inline(always)]
    pub(super) fn ranked<S: Simd>(&self, simd: S, rank: usize) -> Group<Magnitude> {
        let (rows, mut found) = (self.rows(), Codes::splat(simd, 0));
        for bit in (0..Magnitude::BITS - 1).rev() {
            let (trial, mut below) = (found | 1 << bit, Codes::splat(simd, 0));
            for row in rows {
                // A comparison that holds is -1.
                below -= codes(simd, row).simd_lt(trial).to_vector();
            }
            found = below.simd_gt(rank as i16).select(found, trial);
        }
        Group(found.to_array())
    }
}
