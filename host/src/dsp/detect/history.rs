//! The latest few magnitudes of each channel in a group, and their medians.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i8x32, i32x16, u8x32};

use crate::dsp::vector::{Codes, Floats, codes};
use crate::simd::Group;

/// The top 15 bits of a positive `f32`, which sort as the number does and are precise to 0.8%.
pub(super) type Magnitude = i16;

/// It stands for 0, since arithmetic on far smaller floats is slow on many CPUs.
pub(super) const NEARLY_ZERO: f32 = 1e-9;

#[inline(always)]
pub(super) fn magnitudes<S: Simd>(values: Floats<S>) -> Group<Magnitude> {
    let low = values.0.bitcast::<i32x16<S>>() >> 17;
    let high = values.1.bitcast::<i32x16<S>>() >> 17;
    Group((low.saturating_narrow(high) & (Magnitude::MAX >> 1)).to_array())
}

/// The numbers in one `half` of a group. None is under [`NEARLY_ZERO`].
#[inline(always)]
pub(super) fn values<S: Simd>(simd: S, magnitudes: &Group<Magnitude>, half: usize) -> f32x16<S> {
    let bits = whole(simd, magnitudes, half) << 17 | 1 << 16;
    bits.max(NEARLY_ZERO.to_bits() as i32).bitcast()
}

#[inline(always)]
pub(super) fn whole<S: Simd>(simd: S, row: &Group<i16>, half: usize) -> i32x16<S> {
    let (low, high) = codes(simd, row).widen();
    if half == 0 { low } else { high }
}

pub(super) struct History<const ROWS: usize> {
    rows: [Group<Magnitude>; ROWS],
    /// How many rows there have been, and the place of the next.
    count: u64,
    next: usize,
}

impl<const ROWS: usize> Default for History<ROWS> {
    fn default() -> Self {
        Self {
            rows: [Group::default(); ROWS],
            count: 0,
            next: 0,
        }
    }
}

impl<const ROWS: usize> History<ROWS> {
    #[inline(always)]
    pub(super) fn push(&mut self, row: Group<Magnitude>) {
        self.rows[self.next] = row;
        self.next = if self.next + 1 == ROWS {
            0
        } else {
            self.next + 1
        };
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

    /// Each channel's largest value in the three rows from number `first` on.
    #[inline(always)]
    pub(super) fn largest(&self, first: u64) -> Group<Magnitude> {
        let (a, b, c) = (self.row(first), self.row(first + 1), self.row(first + 2));
        Group::from_fn(|at| a.0[at].max(b.0[at]).max(c.0[at]))
    }

    /// Each channel's median. It takes a quarter of the time if all are within a factor of four of
    /// their `guesses`, since the differences then fit a byte.
    #[inline(always)]
    pub(super) fn medians<S: Simd>(&self, simd: S, guesses: &Group<Magnitude>) -> Group<Magnitude> {
        const { assert!(ROWS <= u8::MAX as usize) };
        let (rank, guesses) = (self.rows().len() / 2, codes(simd, guesses));
        let mut differences = [i8x32::splat(simd, i8::MAX); ROWS];
        for (difference, row) in differences.iter_mut().zip(self.rows()) {
            let (low, high) = (codes(simd, row) - guesses).split();
            *difference = low.saturating_narrow(high);
        }
        let mut found = i8x32::splat(simd, i8::MIN);
        for bit in (0..i8::BITS).rev() {
            // Several counts, so that none waits for its own last step.
            let (trial, mut counts) = (found + (1 << bit), [i8x32::splat(simd, 0); 3]);
            for differences in differences.as_chunks::<3>().0 {
                for (count, difference) in counts.iter_mut().zip(differences) {
                    *count -= difference.simd_lt(trial).to_vector();
                }
            }
            const { assert!(ROWS.is_multiple_of(3)) };
            let below = (counts[0] + counts[1] + counts[2]).bitcast::<u8x32<S>>();
            found = below.simd_gt(rank as u8).select(found, trial);
        }
        if (found.simd_eq(i8::MIN) | found.simd_eq(i8::MAX)).any_true() {
            return self.ranked(simd, rank);
        }
        let (low, high) = found.widen();
        Group((guesses + low.combine(high)).to_array())
    }

    /// Each channel's value with `rank` others below it. It is found bit by bit: that takes no
    /// branch, so it runs across channels.
    #[inline(always)]
    pub(super) fn ranked<S: Simd>(&self, simd: S, rank: usize) -> Group<Magnitude> {
        let mut found = Codes::splat(simd, 0);
        for bit in (0..Magnitude::BITS - 1).rev() {
            let trial = found | 1 << bit;
            found = self
                .count_below(trial)
                .simd_gt(rank as i16)
                .select(found, trial);
        }
        Group(found.to_array())
    }

    #[inline(always)]
    pub(super) fn count_below<S: Simd>(&self, limits: Codes<S>) -> Codes<S> {
        let mut below = Codes::splat(limits.simd, 0);
        for row in self.rows() {
            // A comparison that holds is -1.
            below -= codes(limits.simd, row).simd_lt(limits).to_vector();
        }
        below
    }
}
