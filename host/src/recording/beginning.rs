//! Finds the first frames of a recording that begins in mid-stream: at a trigger, or on joining.

use std::mem;
use std::time::Duration;

use super::backlog::Backlog;
use super::length::SETTLING_FRAMES;
use super::track::Track;
use super::trigger::{GRACE_TICKS, Trigger};
use crate::frame::{TICKS_PER_SECOND, TIMESTAMP_MODULUS, ticks_between};
use crate::signal::{seconds, ticks_in};

/// Longer than a few frames of either stream, at any rate.
const MARGIN_TICKS: i64 = TICKS_PER_SECOND as i64 / 100;

/// Where a recording is to begin.
#[derive(Clone, Copy)]
pub(super) struct Cue {
    /// The line whose rising edge the recording begins at. Without one, it begins at `asked_at`.
    pub trigger: Option<u8>,
    /// The device's time when the recorder was asked for, if its stream was running by then.
    pub asked_at: Option<u64>,
    pub pre_roll: Duration,
}

pub(super) struct Beginning {
    pub samples: Backlog,
    pub digital: Backlog,
    /// The time of the first sample that was not lost, from which a recording's seconds count.
    pub tick: u64,
    /// The time of the trigger's edge, or of the call.
    pub event: u64,
    /// The seconds by which the digital stream begins before the samples.
    pub digital_lead: f64,
    /// The seconds from the first sample, even if that was lost, to the event.
    pub pre_roll: f64,
}

impl Cue {
    /// Reads both streams until the beginning is known, and calls `meanwhile` between reads. It
    /// gives `None` if they end first.
    pub(super) fn find(
        self,
        samples: &mut Track,
        digital: &mut Track,
        mut meanwhile: impl FnMut(&Track, &Track),
    ) -> Option<Beginning> {
        let pre_roll = (self.pre_roll.as_nanos() / 10) as i64;
        let period = ticks_in(samples.reader.layout().cadence, 1) + 1;
        let (mut sample_log, mut level_log) = (Backlog::default(), Backlog::default());
        // The earliest sample that the digital stream covers.
        let covered = |samples: &Backlog, levels: &Backlog| {
            let first = samples.first_tick()?;
            Some(
                levels
                    .first_tick()
                    .map_or(first, |tick| later(first, shifted(tick, period))),
            )
        };
        while sample_log.frames < SETTLING_FRAMES
            && let Some(piece) = samples.take_next()
        {
            sample_log.push(piece);
            meanwhile(samples, digital);
        }
        while level_log.frames < SETTLING_FRAMES
            && let Some(piece) = digital.take_next()
        {
            level_log.push(piece);
            meanwhile(samples, digital);
        }
        let arm = |samples: &Backlog, levels: &Backlog| {
            let first = covered(samples, levels)?;
            let earliest = later(first, self.asked_at.unwrap_or(first));
            let mut trigger = Trigger::new(self.trigger?, earliest, shifted(first, pre_roll));
            levels.pieces().for_each(|piece| trigger.watch(piece));
            Some(trigger)
        };
        sample_log.first_tick()?;
        let mut trigger = arm(&sample_log, &level_log);

        let mut turns = Turns::default();
        let event = loop {
            let (event, best) = match &trigger {
                Some(trigger) if digital.has_ended => (Some(trigger.best()?), trigger.best()),
                Some(trigger) => (trigger.found(), trigger.best()),
                None => (self.asked_at, self.asked_at),
            };
            let has_reached = |log: &Backlog, track: &Track, tick| {
                track.has_ended
                    || log
                        .last_tick()
                        .is_some_and(|last| ticks_between(tick, last) >= 0)
            };
            if let Some(event) = event
                && let Some(begins) = covered(&sample_log, &level_log)
                && let begins = later(begins, shifted(event, -pre_roll))
                && has_reached(&sample_log, samples, begins)
                && has_reached(&level_log, digital, begins)
            {
                break event;
            }
            if let Some(earliest_event) = best.or(level_log.last_tick()) {
                let needed_from = shifted(earliest_event, -pre_roll - MARGIN_TICKS);
                let most_seconds = seconds(pre_roll + 2 * GRACE_TICKS);
                sample_log.forget_before(needed_from, most_seconds);
                level_log.forget_before(needed_from, most_seconds);
            }
            meanwhile(samples, digital);
            let is_digitals_turn = match (samples.has_ended, digital.has_ended) {
                (true, true) => return None,
                (false, false) => turns.is_digitals(&sample_log, &level_log),
                (has_only_digital, _) => has_only_digital,
            };
            let (track, log) = match is_digitals_turn {
                true => (&mut *digital, &mut level_log),
                false => (&mut *samples, &mut sample_log),
            };
            let Some(piece) = track.take_next() else {
                continue;
            };
            if let Some(trigger) = trigger.as_mut().filter(|_| is_digitals_turn) {
                trigger.watch(&piece);
            }
            let went_back = !piece.chunk.continuity.new_run;
            if log.push(piece)
                && went_back
                && trigger.as_ref().is_some_and(|it| it.best().is_none())
            {
                trigger = arm(&sample_log, &level_log).or(trigger);
            }
        };

        let wanted = later(covered(&sample_log, &level_log)?, shifted(event, -pre_roll));
        let last = sample_log.last_tick()?;
        let tick = sample_log.begin_at(shifted(last, ticks_between(last, wanted).min(0)))?;
        // One frame more shows the levels that an edge at the first sample changes.
        let level_tick = level_log.begin_at(shifted(tick, -1)).unwrap_or(tick);
        Some(Beginning {
            tick: sample_log.first_tick().unwrap_or(tick),
            event,
            samples: sample_log,
            digital: level_log,
            digital_lead: seconds(ticks_between(level_tick, tick)),
            pre_roll: seconds(ticks_between(tick, event)),
        })
    }
}

/// Keeps the streams in step, in a replay too, by reading whichever is behind.
#[derive(Default)]
struct Turns {
    was_digital_behind: bool,
    in_a_row: u64,
}

impl Turns {
    fn is_digitals(&mut self, samples: &Backlog, levels: &Backlog) -> bool {
        let newest = levels.last_tick().zip(samples.last_tick());
        let is_behind = newest.is_none_or(|(level, sample)| ticks_between(level, sample) > 0);
        if mem::replace(&mut self.was_digital_behind, is_behind) != is_behind {
            self.in_a_row = 0;
        }
        self.in_a_row += 1;
        // The stream that is ahead may only have false timestamps, which its next frames would
        // correct. So it is read too, but only on turns 4, 8, 16 and so on, in case it truly is ahead.
        is_behind != (self.in_a_row >= 4 && self.in_a_row.is_power_of_two())
    }
}

fn shifted(tick: u64, ticks: i64) -> u64 {
    tick.wrapping_add_signed(ticks) % TIMESTAMP_MODULUS
}

fn later(a: u64, b: u64) -> u64 {
    if ticks_between(a, b) > 0 { b } else { a }
}
