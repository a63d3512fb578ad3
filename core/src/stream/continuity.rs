//! Relates each frame to the one before it: loss, new runs and breaks in time.

use super::Counters;
use crate::frame::compact::add;
use crate::frame::{Cadence, Flags, Header, ticks_between};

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

/// The period that frames declare, and the one that their timestamps show since the run began or
/// the cadence changed.
///
/// A step is left out if it goes back, or if damage or a `words_dropped` flag lies in it. Any other
/// gap counts as one long step, because unflagged loss cannot be told from a slow clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Period {
    /// The cadence of the last frame.
    pub declared: Cadence,
    /// The sum of the steps.
    pub ticks: u64,
    /// The number of steps from one frame to the next.
    pub steps: u64,
}

impl Period {
    /// The mean step in ticks, if there was a step.
    pub fn measured(&self) -> Option<f64> {
        (self.steps > 0).then(|| self.ticks as f64 / self.steps as f64)
    }
}

#[derive(Clone, Debug, Default)]
#[repr(C)] // As for `Scanner`.
pub(super) struct Tracker {
    measured_ticks: u64,
    measured_steps: u64,
    /// The time and the cadence of the last frame of this run that had a cadence. A frame without
    /// sections holds no samples, so it cannot stand in for a lost frame.
    timestamp: u64,
    cadence: Option<Cadence>,
    /// The timestamp of this run's last `first_of_run` frame.
    announced: Option<u64>,
    run_id: Option<u16>,
    /// Whether any bytes were skipped or rejected since the last delivered frame.
    pub(super) is_interrupted: bool,
}

/// How a frame follows the one before it.
pub(super) struct Arrival {
    pub(super) continuity: Continuity,
    /// The ticks between them, unless timestamps cannot be compared there.
    step: Option<i64>,
}

impl Tracker {
    /// `None` if the frame is a duplicate `first_of_run`.
    #[inline]
    pub(super) fn relate(&self, header: &Header, cadence: Option<Cadence>) -> Option<Arrival> {
        let announces = header.flags.contains(Flags::FIRST_OF_RUN);
        let is_other_run = self.run_id.is_some_and(|run_id| run_id != header.run_id);
        let mut continuity = Continuity {
            new_run: announces || is_other_run,
            cadence_changed: header.flags.contains(Flags::RATE_EVENT),
            words_dropped: header.flags.contains(Flags::WORDS_DROPPED),
            ..Continuity::default()
        };
        let earlier = self.announced.filter(|_| announces);
        let ticks = ticks_between(earlier.unwrap_or(self.timestamp), header.timestamp);
        if earlier.is_some() && !is_other_run && ticks <= 0 {
            return None;
        }
        let mut step = None;
        if !continuity.new_run
            && let (Some(cadence), Some(old_cadence)) = (cadence, self.cadence)
        {
            step = Some(ticks);
            continuity.cadence_changed |= cadence != old_cadence;
            continuity.backwards = ticks <= 0;
            continuity.wrapped = ticks > 0 && header.timestamp < self.timestamp;
            if ticks > 0 && !continuity.cadence_changed {
                let periods = cadence.periods(ticks.unsigned_abs());
                continuity.early = periods == 0;
                continuity.lost = periods.saturating_sub(1);
            }
        }
        Some(Arrival { continuity, step })
    }

    /// Takes in the frame that was just related.
    #[inline]
    pub(super) fn admit(
        &mut self,
        header: &Header,
        cadence: Option<Cadence>,
        Arrival { continuity, step }: &Arrival,
        counters: &mut Counters,
    ) {
        self.run_id = Some(header.run_id);
        // After a wrap any announcement is later than the last, whatever its timestamp.
        if continuity.new_run || continuity.wrapped {
            let announces = header.flags.contains(Flags::FIRST_OF_RUN);
            self.announced = announces.then_some(header.timestamp);
        }
        if continuity.new_run || cadence.is_some() {
            (self.cadence, self.timestamp) = (cadence, header.timestamp);
        }
        if continuity.new_run || continuity.cadence_changed {
            (self.measured_ticks, self.measured_steps) = (0, 0);
        } else if let Some(ticks @ 0..) = *step
            && !(self.is_interrupted || continuity.words_dropped)
        {
            self.measure(ticks.unsigned_abs(), 1);
        }
        add(&mut counters.words_dropped, continuity.words_dropped.into());
        counters.lost_frames = counters.lost_frames.saturating_add(continuity.lost);
        let mistimed = match step {
            Some(0) => &mut counters.stuck_timestamps,
            Some(..0) => &mut counters.backward_timestamps,
            _ if continuity.early => &mut counters.early_timestamps,
            _ => return,
        };
        add(mistimed, 1);
    }

    /// Moves past `frames` that followed the admitted one with nothing to report.
    #[inline]
    pub(super) fn advance_to(&mut self, timestamp: u64, frames: usize) {
        self.measure(timestamp - self.timestamp, frames);
        self.timestamp = timestamp;
    }

    #[inline]
    fn measure(&mut self, ticks: u64, steps: usize) {
        self.measured_ticks = self.measured_ticks.wrapping_add(ticks);
        add(&mut self.measured_steps, steps);
    }

    #[inline]
    pub(super) fn period(&self) -> Option<Period> {
        Some(Period {
            declared: self.cadence?,
            ticks: self.measured_ticks,
            steps: self.measured_steps,
        })
    }
}
