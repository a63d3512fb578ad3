//! Relates each frame to the one before it: loss, new runs and breaks in time.

use crate::frame::{Cadence, Flags, Frame, Header, ticks_between};

/// What happened between a frame and the one delivered before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Continuity {
    /// Frames missing in between, by the timestamps. It is 0 across a new run, a change of cadence
    /// and a step backwards, where timestamps cannot tell.
    pub lost: u64,
    /// The frame is flagged `first_of_run`, or its `run_id` is new.
    pub new_run: bool,
    /// The 48-bit timestamp wrapped.
    pub wrapped: bool,
    /// The frame is flagged `rate_event`, or its cadence is new.
    pub cadence_changed: bool,
    /// The timestamp went back, or stood still, within a run.
    pub backwards: bool,
    /// The timestamp advanced by no more than half a period.
    pub early: bool,
    /// The device says that it dropped data.
    pub words_dropped: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tracker {
    run_id: Option<u16>,
    /// When this `run_id` was last announced.
    announced: Option<u64>,
    /// The last frame of this run that had a cadence. One without sections holds no samples, so
    /// it cannot stand in for a lost frame.
    previous: Option<(u64, Cadence)>,
}

impl Tracker {
    /// Takes in the next frame, unless it repeats an announcement.
    #[inline]
    pub(super) fn admit(&mut self, frame: &Frame, cadence: Option<Cadence>) -> Option<Continuity> {
        let Header {
            timestamp,
            flags,
            run_id,
            ..
        } = frame.header();
        let mut continuity = Continuity {
            cadence_changed: flags.contains(Flags::RATE_EVENT),
            words_dropped: flags.contains(Flags::WORDS_DROPPED),
            ..Continuity::default()
        };
        if self
            .run_id
            .replace(run_id)
            .is_some_and(|before| before != run_id)
        {
            self.announced = None;
            continuity.new_run = true;
        }
        if flags.contains(Flags::FIRST_OF_RUN) {
            if self
                .announced
                .is_some_and(|before| ticks_between(before, timestamp) <= 0)
            {
                return None;
            }
            self.announced = Some(timestamp);
            continuity.new_run = true;
        }
        if continuity.new_run {
            self.previous = None;
        }
        let Some(cadence) = cadence else {
            return Some(continuity);
        };
        if let Some((before, old_cadence)) = self.previous.replace((timestamp, cadence)) {
            let ticks = ticks_between(before, timestamp);
            continuity.cadence_changed |= cadence != old_cadence;
            continuity.backwards = ticks <= 0;
            continuity.wrapped = ticks > 0 && timestamp < before;
            if continuity.wrapped {
                // Any later announcement is later than the last, whatever its timestamp.
                self.announced = None;
            }
            if ticks > 0 && !continuity.cadence_changed {
                let periods = cadence.periods(ticks.unsigned_abs());
                continuity.early = periods == 0;
                continuity.lost = periods.saturating_sub(1);
            }
        }
        Some(continuity)
    }

    /// Moves past frames that followed the admitted one with nothing to report.
    #[inline]
    pub(super) fn advance_to(&mut self, timestamp: u64) {
        if let Some((previous, _)) = &mut self.previous {
            *previous = timestamp;
        }
    }
}
