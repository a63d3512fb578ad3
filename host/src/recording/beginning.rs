//! Finds the first frames of a recording that begins in mid-stream: at a trigger, or on joining.

use std::time::Duration;

use super::backlog::Backlog;
use super::track::Track;
use super::trigger::{GRACE_TICKS, Trigger};
use crate::frame::{TICKS_PER_SECOND, TIMESTAMP_MODULUS, ticks_between};
use crate::signal::{seconds, ticks_in};

/// Longer than a few frames of either stream, at any rate.
const MARGIN_TICKS: i64 = TICKS_PER_SECOND as i64 / 100;

/// Where a recording is to begin.
#[derive(Clone, Copy)]
pub(super) struct Cue {
    /// The line whose edge is the event. Otherwise `asked_at` is.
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
    pub event: u64,
    /// The seconds from the first digital frame to the first period, and from that to the event.
    pub digital_lead: f64,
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
        sample_log.push(samples.take_next()?);
        let first_levels = digital.take_next();
        let lead = first_levels.as_ref().zip(sample_log.first_tick());
        let lead = lead.map_or(0, |(levels, tick)| {
            ticks_between(levels.chunk.timestamp, tick)
        });
        let first = shifted(sample_log.first_tick()?, (period - lead).max(0));
        let mut trigger = self.trigger.map(|line| {
            Trigger::new(
                line,
                later(first, self.asked_at.unwrap_or(first)),
                shifted(first, pre_roll),
            )
        });

        let mut levels = first_levels;
        let event = loop {
            if let Some(piece) = levels.take() {
                trigger.iter_mut().for_each(|trigger| trigger.watch(&piece));
                level_log.push(piece);
            }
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
            // Reading whichever is behind keeps the two in step, in a replay too.
            let is_digital_behind =
                level_log.seconds_read < sample_log.seconds_read + seconds(lead);
            match (samples.has_ended, digital.has_ended) {
                (true, true) => return None,
                (false, ended) if ended || !is_digital_behind => {
                    samples
                        .take_next()
                        .into_iter()
                        .for_each(|piece| sample_log.push(piece));
                }
                _ => levels = digital.take_next(),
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

fn shifted(tick: u64, ticks: i64) -> u64 {
    tick.wrapping_add_signed(ticks) % TIMESTAMP_MODULUS
}

fn later(a: u64, b: u64) -> u64 {
    if ticks_between(a, b) > 0 { b } else { a }
}
