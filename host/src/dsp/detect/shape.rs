//! Tells a spike from what a filter makes of something else.
//!
//! A filter rings beside a large spike, at a jump in the offset and at the ends of a stretch. All
//! such ringing is as slow as the band's lower edge, and a spike is sharp. So the rule is: where
//! the filter may ring, a peak must pass the threshold from its own flanks, and not from zero.
//!
//! A spike often peaks on several channels in one frame, so a group's channels are looked at together.

use fearless_simd::prelude::*;

use super::Sign;
use super::finder::Columns;
use crate::dsp::stretch::Row;
use crate::dsp::vector::{Codes, codes};
use crate::simd::Group;

/// A sharp peak has fallen by this share at both flanks. Ringing has fallen by a fifth.
const SHARP_SHARE: f32 = 0.7;
/// The far side of a jump is over this share of the near side.
const JUMP_SHARE: f32 = 0.8;
/// A peak is only a phase of a spike of the other sign, if it is under this share of that.
const PHASE_SHARE: f32 = 1.0 / 1.8;
/// A spike's own later phases bend the signal by less than so many times its peak.
const LATER_BEND_TIMES: f32 = 2.0;
/// A peak under this share of the slow part nearby is ringing, however sharp.
const LEAST_SHARE: f32 = 0.05;
/// The filter rings from the slow part of the signal, which a mean of so many frames shows.
const SLOW_FRAMES: usize = 6;

/// Distances from a peak, in frames.
pub(super) struct Distances {
    /// One period of the band's lower edge, which is how long the filter rings.
    period: usize,
    flank: usize,
    /// The far side of a jump lies within this.
    jump: usize,
    /// A spike's other phases lie within the first, and its last small ones within the second.
    phases: [usize; 2],
    /// The frames that are searched for those lie so far apart.
    searched_apart: usize,
    /// The frames of the slow part's mean lie so far apart.
    slow_apart: usize,
}

impl Distances {
    pub(super) fn new(period: usize) -> Self {
        let frames = |periods: f32| ((periods * period as f32 + 0.5) as usize).max(1);
        Self {
            period,
            flank: frames(0.1),
            jump: frames(0.13),
            phases: [frames(0.25), frames(0.5)],
            searched_apart: frames(0.02),
            slow_apart: frames(0.05),
        }
    }
}

/// One group's filtered signal around a frame in which some of its channels peak.
pub(super) struct Trace<'a> {
    /// The frames that may be looked at, and the place of that frame among them.
    pub rows: &'a [Row],
    pub peak: usize,
    pub distances: &'a Distances,
    pub sign: Sign,
}

impl Trace<'_> {
    /// The frame so far from the peak, or the nearest that there is.
    #[inline(always)]
    pub(super) fn row(&self, apart: isize) -> &Row {
        &self.rows[(self.peak.saturating_add_signed(apart)).min(self.rows.len() - 1)]
    }

    /// Whether a live peak stands: no later frame passes it, and it is not just the ringing before
    /// something far larger. A live filter has not got there yet, but that already bends the
    /// `unfiltered` rows from the peak on.
    pub(super) fn stands(&self, column: usize, unfiltered: &[Row]) -> bool {
        let level = |row: &Row| f32::from(row.0[column]);
        let (height, side) = (level(self.row(0)).abs(), level(self.row(0)).signum());
        let apart = (self.distances.period / 20).max(1);
        (self.rows[self.peak..].iter()).all(|later| side * level(later) <= height)
            && unfiltered.windows(2 * apart + 1).all(|rows| {
                let [a, b, c] = [0, apart, 2 * apart].map(|at| level(&rows[at]));
                ((a + c) / 2.0 - b).abs() <= LATER_BEND_TIMES * height
            })
    }

    /// How much of the peak on each of `columns` counts towards the threshold.
    ///
    /// A credit of twice the gate or more passes in any case, and need not be exact.
    #[inline(always)]
    pub(super) fn credits<S: Simd>(
        &self,
        simd: S,
        columns: Columns,
        (both_signs, is_near_an_end): (bool, bool),
        gates: &Row,
    ) -> Row {
        let Distances {
            flank,
            jump,
            phases,
            ..
        } = *self.distances;
        if self.peak < flank {
            return Row::default();
        }
        let (height, none, flank) = (self.upright(simd, 0), Codes::splat(simd, 0), flank as isize);
        let before = (self.upright(simd, -flank / 2)).min(self.upright(simd, -flank));
        let after = (self.upright(simd, flank / 2)).min(self.upright(simd, flank));
        let fall = height.saturating_sub(before.max(after)).min(height);
        let counts = height.simd_gt(share(self.opposite(simd, phases[0]), PHASE_SHARE));
        let sharp = (counts & fall.simd_gt(share(height, SHARP_SHARE))).select(fall, none);
        let is_unsure = counts & (sharp >> 1).simd_lt(codes(simd, gates));
        if is_unsure.to_bitmask() as u32 & columns.0 == 0 {
            return Group(sharp.to_array());
        }
        let (slow, slow_scale) = (self.slowest(simd), SLOW_FRAMES as f32 / 8.0);
        let mut may_ring = slow.simd_gt(share(height, slow_scale))
            | self.opposite(simd, jump).simd_gt(share(height, JUMP_SHARE));
        if both_signs {
            may_ring |= self.opposite(simd, phases[1]).simd_gt(height);
        }
        let credit = if is_near_an_end {
            sharp
        } else {
            may_ring.select(sharp, height)
        };
        let credit = height
            .simd_gt(share(slow, LEAST_SHARE / slow_scale))
            .select(credit, none);
        Group(is_unsure.select(credit, sharp).to_array())
    }

    /// The frame so far from the peak, turned so that each channel's peak points up.
    #[inline(always)]
    fn upright<S: Simd>(&self, simd: S, apart: isize) -> Codes<S> {
        let row = codes(simd, self.row(apart));
        (codes(simd, self.row(0)).simd_gt(0)).select(row, row.saturating_neg())
    }

    /// How far each channel goes to the other side of its peak, within `reach` frames of it.
    #[inline(always)]
    fn opposite<S: Simd>(&self, simd: S, reach: usize) -> Codes<S> {
        let (rows, apart) = (self.within(reach), self.distances.searched_apart);
        let ([mut lowest, mut highest], mut at) = ([Codes::splat(simd, 0); 2], 0);
        while at < rows.len() {
            if self.sign != Sign::Negative {
                lowest = lowest.min(codes(simd, &rows[at]));
            }
            if self.sign != Sign::Positive {
                highest = highest.max(codes(simd, &rows[at]));
            }
            at += apart;
        }
        let is_up = codes(simd, self.row(0)).simd_gt(0);
        is_up.select(lowest.saturating_neg(), highest)
    }

    #[inline(always)]
    fn within(&self, reach: usize) -> &[Row] {
        &self.rows[self.peak.saturating_sub(reach)..(self.peak + reach + 1).min(self.rows.len())]
    }

    /// The largest size of the slow part within a period of the peak, as a sum of eighths, which
    /// fits 16 bits.
    #[inline(always)]
    fn slowest<S: Simd>(&self, simd: S) -> Codes<S> {
        let (rows, apart) = (
            self.within(self.distances.period),
            self.distances.slow_apart,
        );
        // The sum starts with what the shifts round away, on average.
        let (mut sum, mut largest) = (Codes::splat(simd, 3), Codes::splat(simd, 0));
        let (mut latest, mut at) = ([Codes::splat(simd, 0); SLOW_FRAMES], 0);
        'period: loop {
            for oldest in &mut latest {
                let Some(row) = rows.get(at) else {
                    break 'period;
                };
                let eighth = codes(simd, row) >> 3;
                sum += eighth - std::mem::replace(oldest, eighth);
                largest = largest.max(sum.abs());
                at += apart;
            }
        }
        largest
    }
}

/// A share below 1 of `sizes`, rounded down.
#[inline(always)]
pub(super) fn share<S: Simd>(sizes: Codes<S>, share: f32) -> Codes<S> {
    let (factor, all) = (u32::from((share * 65_536.0) as u16), sizes.to_array());
    codes(
        sizes.simd,
        &Group::from_fn(|at| ((u32::from(all[at] as u16) * factor) >> 16) as i16),
    )
}
