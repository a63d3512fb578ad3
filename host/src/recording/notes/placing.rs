//! Finds where a timestamp lies among a recording's segments.

use crate::frame::TIMESTAMP_MODULUS;
use crate::signal::Segment;

const MODULUS: i64 = TIMESTAMP_MODULUS as i64;

/// The segments, sorted by run and first timestamp.
pub(super) struct Placer<'a>(Vec<&'a Segment>);

impl<'a> Placer<'a> {
    pub(super) fn new(segments: &'a [Segment]) -> Self {
        let mut sorted = Vec::from_iter(segments);
        sorted.sort_by_key(|segment| (segment.run_id, first_timestamp(segment)));
        Self(sorted)
    }

    /// The nearest segment of that run, and the time on the recording's clock.
    pub(super) fn place(&self, run_id: u16, timestamp: u64) -> Option<(&'a Segment, f64)> {
        let timestamp = (timestamp % TIMESTAMP_MODULUS) as i64;
        let run = &self.0[self.0.partition_point(|segment| segment.run_id < run_id)..];
        let run = &run[..run.partition_point(|segment| segment.run_id == run_id)];
        let after = run.partition_point(|segment| first_timestamp(segment) <= timestamp);
        // Timestamps wrap, so the last segment comes before the first.
        let neighbours = [after + run.len().checked_sub(1)?, after].map(|at| run[at % run.len()]);
        let placed = neighbours.map(|segment| {
            let length = segment.tick_of(segment.samples) - segment.first_tick;
            let from_middle = timestamp - first_timestamp(segment) - length / 2;
            let from_middle = (from_middle + MODULUS / 2).rem_euclid(MODULUS) - MODULUS / 2;
            let outside = (from_middle.abs() - length / 2).max(0);
            (
                outside,
                segment,
                segment.first_tick + length / 2 + from_middle,
            )
        });
        let (_, segment, tick) = placed.into_iter().min_by_key(|placed| placed.0)?;
        Some((segment, segment.seconds_at(tick)))
    }
}

fn first_timestamp(segment: &Segment) -> i64 {
    segment.first_tick.rem_euclid(MODULUS)
}
