//! Finds where a mark or a clock pair lies among a recording's segments.

use std::time::SystemTime;

use super::host_clock::seconds_between;
use super::log::Entry;
use crate::frame::{TICKS_PER_SECOND, TIMESTAMP_MODULUS};
use crate::signal::{Segment, seconds, tick_near};

const MODULUS: i64 = TIMESTAMP_MODULUS as i64;
/// The host's clock and the device's drift less than this apart in a year.
const MAX_DRIFT_TICKS: u64 = 3600 * TICKS_PER_SECOND;

pub(super) struct Placer<'a> {
    segments: &'a [Segment],
    /// The same, by run and first timestamp.
    sorted: Vec<&'a Segment>,
    start_time: SystemTime,
}

impl<'a> Placer<'a> {
    /// `start_time` is the host's clock at the recording's first sample.
    pub(super) fn new(segments: &'a [Segment], start_time: SystemTime) -> Self {
        let mut sorted = Vec::from_iter(segments);
        sorted.sort_by_key(|segment| (segment.run_id, first_timestamp(segment)));
        Self {
            segments,
            sorted,
            start_time,
        }
    }

    /// The nearest segment of the entry's run, and the entry's time on the recording's clock.
    pub(super) fn place(&self, entry: &Entry) -> Option<(&'a Segment, f64)> {
        let (segment, elapsed) = self.nearest(entry.run_id, entry.tick)?;
        // Timestamps repeat every 32 days. If the host's time confirms another lap, that is meant.
        let by_host = seconds_between(self.start_time, entry.time) * TICKS_PER_SECOND as f64;
        let lapped = tick_near(by_host as i64, elapsed as u64);
        let is_confirmed = lapped > -MODULUS && lapped.abs_diff(by_host as i64) < MAX_DRIFT_TICKS;
        if lapped == elapsed || !is_confirmed {
            return Some((segment, seconds(elapsed)));
        }
        let begun = (self.segments).partition_point(|one| one.start_ticks <= lapped);
        Some((&self.segments[begun.saturating_sub(1)], seconds(lapped)))
    }

    /// By the timestamp alone: the segment, and the ticks from the recording's first sample.
    fn nearest(&self, run_id: u16, timestamp: u64) -> Option<(&'a Segment, i64)> {
        let timestamp = timestamp % TIMESTAMP_MODULUS;
        let run = &self.sorted[self.sorted.partition_point(|one| one.run_id < run_id)..];
        let run = &run[..run.partition_point(|one| one.run_id == run_id)];
        let after = run.partition_point(|one| first_timestamp(one) <= timestamp);
        // Timestamps wrap, so the last segment comes before the first.
        let neighbours = [after + run.len().checked_sub(1)?, after].map(|at| run[at % run.len()]);
        let placed = neighbours.map(|segment| {
            let (start, end) = (segment.first_tick, segment.end_tick());
            let tick = tick_near(start.midpoint(end), timestamp);
            (tick.abs_diff(tick.clamp(start, end)), segment, tick)
        });
        let (_, segment, tick) = placed.into_iter().min_by_key(|placed| placed.0)?;
        Some((segment, segment.elapsed_at(tick)))
    }
}

fn first_timestamp(segment: &Segment) -> u64 {
    segment.first_tick as u64 % TIMESTAMP_MODULUS
}
