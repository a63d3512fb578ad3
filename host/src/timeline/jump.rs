//! Decides whether a jump in time is real, from the timestamps that follow it.
//!
//! With a period of 1, after a frame at 10:
//!
//! ```text
//! 15 16 17 ...     later frames go on from 15        4 frames were lost
//! 99 12 13 ...     the stream is back at once        99 was false, and stands for 11
//! 99 17 18 ...     it is back, but later than due    99 was false, and then 5 were lost
//! 50 51 30 53 ...  30 is the odd one out             39 were lost, and 30 was false
//! 10 10 10 ...     nothing goes on from any of them  each was false
//! ```
//!
//! A segment's first frame has no time before it, so the majority of the first 33 frames decides:
//!
//! ```text
//! 0 1 2 3 4 ...     16 more agree with 0             it is true
//! 90 91 2 3 4 ...   16 more agree with 2             90 and 91 were false, and stand for 0 and 1
//! 0 1 92 93 4 ...   16 more agree with 0 after all   it is true, and 92 is judged as a jump
//! ```

use super::filler::MAX_GAP_TICKS;
use crate::frame::{Cadence, TICKS_PER_SECOND, ticks_between};
use crate::signal::ticks_in;

/// The most frames in a row that can have false timestamps which agree with each other.
pub const MAX_WILD_FRAMES: usize = 16;

/// The most frames that one verdict needs: a jump, the false ones after it, and as many again.
pub(super) const MAX_JUDGED_FRAMES: usize = 2 * MAX_WILD_FRAMES + 1;

/// A gap up to this long is ordinary, and needs no frame to go on from it.
const SHORT_GAP_TICKS: i64 = TICKS_PER_SECOND as i64 / 10;

/// A frame whose timestamp is in doubt, and the frames that have come after it.
pub(super) struct Doubt<'a> {
    pub cadence: Cadence,
    /// The doubtful timestamp, and then the later ones of the same run and layout.
    pub timestamps: &'a [u64],
    /// For each of those frames, whether a flag or damaged bytes tell of a loss just before it.
    pub loss_signs: &'a [bool],
    /// No more frames of that run and layout will come.
    pub is_complete: bool,
}

impl Doubt<'_> {
    /// Whether the first timestamp is true, or `None` until more frames have come.
    ///
    /// `last` is the newest believed timestamp, and `due` the periods after it at which this frame
    /// was due.
    pub(super) fn is_true(&self, last: u64, due: u64) -> Option<bool> {
        let lost_until = |at: usize| self.missing(last, self.timestamps[at], due + at as u64);
        let lost = lost_until(0);
        let mut followers = 1..self.timestamps.len().min(MAX_WILD_FRAMES + 1);
        if followers.clone().any(|at| lost_until(at) == Some(0)) {
            return Some(false);
        }
        self.has(MAX_WILD_FRAMES)?;
        for at in followers.clone() {
            let fits_both = lost.is_some() && self.lost_between(0, at).is_some();
            let fits_old_time_better = lost_until(at).is_some() && !fits_both;
            if fits_old_time_better && !self.returns_after(at)? {
                return Some(false);
            }
        }
        let is_plausible = lost.is_some_and(|lost| self.loss_signs[0] || self.is_short(lost));
        Some(is_plausible || followers.any(|at| self.goes_on(0, at)))
    }

    /// At the start of a segment: the position of the first true timestamp, or `None` until more
    /// frames have come.
    pub(super) fn first_true(&self) -> Option<usize> {
        if self.agreeing_with(0) >= MAX_WILD_FRAMES {
            return Some(0);
        }
        self.has(MAX_JUDGED_FRAMES - 1)?;
        if self.always_returns() {
            return Some(0);
        }
        let first_with =
            |support| (0..self.timestamps.len()).find(|&at| self.agreeing_with(at) >= support);
        // A segment may be too short, or too disturbed, to have a majority.
        Some((first_with(MAX_WILD_FRAMES).or_else(|| first_with(1))).unwrap_or(0))
    }

    /// Whether the frames come back to the first one's time after each burst, and end on it.
    fn always_returns(&self) -> bool {
        let mut newest = 0;
        for at in 1..self.timestamps.len() {
            if at - newest <= MAX_WILD_FRAMES + 1 && self.goes_on(newest, at) {
                newest = at;
            }
        }
        newest + 1 == self.timestamps.len()
    }

    /// How many later frames keep the time of the one at `first`, with or without gaps.
    fn agreeing_with(&self, first: usize) -> usize {
        let is_fillable = |lost| ticks_in(self.cadence, lost) <= MAX_GAP_TICKS;
        let (mut count, mut newest) = (0, first);
        for at in first + 1..self.timestamps.len() {
            let is_vouched_for = count > 0 && self.loss_signs[at];
            if (self.lost_between(newest, at))
                .is_some_and(|lost| is_vouched_for || is_fillable(lost))
                || self.lost_between(first, at).is_some_and(is_fillable)
            {
                (count, newest) = (count + 1, at);
            }
        }
        count
    }

    /// Whether a frame after the one at `odd` is exactly in step with the first again.
    fn returns_after(&self, odd: usize) -> Option<bool> {
        let mut later = (odd + 1..self.timestamps.len()).take(MAX_WILD_FRAMES);
        match later.any(|at| self.lost_between(0, at) == Some(0)) {
            true => Some(true),
            false => self.has(odd + MAX_WILD_FRAMES).map(|()| false),
        }
    }

    /// `None` if the frame at `index` may still come.
    fn has(&self, index: usize) -> Option<()> {
        (self.is_complete || index < self.timestamps.len()).then_some(())
    }

    fn goes_on(&self, from: usize, to: usize) -> bool {
        (self.lost_between(from, to)).is_some_and(|lost| self.is_short(lost))
    }

    fn is_short(&self, lost: u64) -> bool {
        ticks_in(self.cadence, lost) <= SHORT_GAP_TICKS
    }

    fn lost_between(&self, from: usize, to: usize) -> Option<u64> {
        let (earlier, later) = (self.timestamps[from], self.timestamps[to]);
        self.missing(earlier, later, (to - from) as u64)
    }

    fn missing(&self, earlier: u64, later: u64, due: u64) -> Option<u64> {
        missing_frames(self.cadence, earlier, later, due)
    }
}

/// The frames missing before a timestamp that was due so many periods after an earlier one, or
/// `None` if it is too early for that.
pub(super) fn missing_frames(cadence: Cadence, earlier: u64, later: u64, due: u64) -> Option<u64> {
    let ticks = u64::try_from(ticks_between(earlier, later)).ok()?;
    cadence.periods(ticks).checked_sub(due)
}
