//! Tells a spike from what a filter makes of something else.
//!
//! A filter rings beside a large spike, at a jump in the offset and at the ends of a stretch. All
//! such ringing is as slow as the band's lower edge, and a spike is sharp. So the rule is: where
//! the filter may ring, a peak must pass the threshold from its own flanks, and not from zero.

use std::ops::Range;

use super::levels::Ring;
use crate::dsp::stretch::Row;
use crate::simd::Group;

/// How far from a peak its flanks are, in periods of the band's lower edge.
const FLANK_PERIODS: f32 = 0.1;
/// A sharp peak has fallen by this share at both flanks. Ringing has fallen by a fifth.
const SHARP_SHARE: f32 = 0.7;
/// The filter rings from what is slow, which a mean over so many periods shows.
const SLOW_PERIODS: f32 = 0.3;
/// It may ring at a peak if, within a period, that mean is so many times as large.
const SLOW_TIMES: f32 = 1.0;
/// The far side of a jump lies within so many periods, and is at least so many times as large.
const JUMP: (f32, f32) = (0.13, 0.8);
/// A peak is only a phase of a spike of the other sign, if that is so near and so much larger.
const PHASE: (f32, f32) = (0.25, 1.8);
/// The same where both signs count.
const PHASE_OF_EITHER: (f32, f32) = (0.5, 1.0);
/// A spike's own later phases bend the signal by less than so many times its peak.
const HERALDED_TIMES: f32 = 2.0;
/// A peak under this share of the slow part nearby is ringing, however sharp.
const LEAST_SHARE: f32 = 0.05;

/// One channel's filtered signal.
pub(super) struct Trace<'a> {
    pub filtered: &'a Ring<Group<f32>>,
    pub column: usize,
    /// The positions that may be looked at.
    pub known: Range<i64>,
    /// One period of the band's lower edge, in frames.
    pub period: usize,
}

impl Trace<'_> {
    #[inline(always)]
    pub(super) fn at(&self, position: i64) -> f32 {
        self.filtered[position.max(self.known.start).min(self.known.end - 1)].0[self.column]
    }

    /// Whether no frame after the peak, as far as is known, lies further to its side.
    pub(super) fn stays_highest(&self, peak: i64) -> bool {
        let (height, side) = (self.at(peak).abs(), self.at(peak).signum());
        (peak..self.known.end).all(|later| side * self.at(later) <= height)
    }

    /// Whether a peak is only the ringing before something far larger. A live filter has not got
    /// there yet, but it bends the unfiltered rows from the peak on.
    pub(super) fn heralds(&self, peak: i64, later: &[Row]) -> bool {
        let apart = (self.period / 20).max(1);
        later.windows(2 * apart + 1).any(|rows| {
            let [a, b, c] = [0, apart, 2 * apart].map(|at| f32::from(rows[at].0[self.column]));
            ((a + c) / 2.0 - b).abs() > HERALDED_TIMES * self.at(peak).abs()
        })
    }

    /// How much of a peak counts towards the threshold. More than `ample` need not be exact.
    pub(super) fn credit(
        &self,
        peak: i64,
        both_signs: bool,
        is_near_an_end: bool,
        ample: f32,
    ) -> f32 {
        let (height, side) = (self.at(peak).abs(), self.at(peak).signum());
        let frames = |periods: f32| ((periods * self.period as f32 + 0.5) as i64).max(1);
        let lowest = |apart: [i64; 2]| apart.map(|apart| side * self.at(peak + apart));
        let is_opposed = |(periods, times): (f32, f32)| {
            let (reach, limit) = (frames(periods), -times * height);
            let mut position = (peak - reach).max(self.known.start);
            let (end, apart) = ((peak + reach + 1).min(self.known.end), frames(0.02));
            while position < end && side * self.filtered[position].0[self.column] >= limit {
                position += apart;
            }
            position < end
        };
        let flank = frames(FLANK_PERIODS);
        if peak - flank < self.known.start || is_opposed(PHASE) {
            return 0.0;
        }
        let [before, after] = [-flank, flank].map(|far| lowest([far / 2, far]));
        let fall = height - before[0].min(before[1]).max(after[0].min(after[1]));
        let sharp = if fall >= SHARP_SHARE * height {
            fall.min(height)
        } else {
            0.0
        };
        if sharp >= ample {
            return sharp;
        }
        let slow = self.slowest_part(peak, frames(SLOW_PERIODS / 6.0));
        let may_ring = || {
            is_near_an_end
                || slow > SLOW_TIMES * height
                || both_signs && is_opposed(PHASE_OF_EITHER)
                || is_opposed(JUMP)
        };
        if height < LEAST_SHARE * slow {
            0.0
        } else if sharp >= height || may_ring() {
            sharp
        } else {
            height
        }
    }

    /// The largest mean of six frames that lie so far `apart`, within a period of `peak`.
    fn slowest_part(&self, peak: i64, apart: i64) -> f32 {
        // A ring that is longer than the mean, so that its slots need no division.
        let (mut latest, mut sum, mut largest) = ([0.0; 8], 0.0f32, 0.0);
        let (mut position, mut slot) = (peak - self.period as i64, 0);
        while position < peak + self.period as i64 {
            let level = self.at(position);
            sum += level - latest[(slot + 2) % 8];
            latest[slot % 8] = level;
            largest = if sum.abs() > largest {
                sum.abs()
            } else {
                largest
            };
            (position, slot) = (position + apart, slot + 1);
        }
        largest / 6.0
    }
}
