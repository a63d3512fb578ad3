//! Converts between a recording's seconds and the host's calendar clock.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::log;
use super::placing::Placer;
use crate::error::Error;
use crate::signal::Segment;

/// Over fewer seconds than this, jitter outweighs drift.
const SHORTEST_DRIFT_SPAN: f64 = 10.0;
/// If the two clocks' rates seem to differ by more than this, the host's clock was set.
const MAX_DRIFT: f64 = 1e-3;

/// The host's clock during a recording, for aligning video and task logs despite drift.
///
/// It interpolates between the pairs that the recorder kept, one a second.
#[derive(Clone, Debug, PartialEq)]
pub struct HostClock {
    epoch: SystemTime,
    /// Never empty, and in order of time.
    runs: Vec<Run>,
}

/// The recording's clock leaves out the time between runs, so no line is drawn across them.
#[derive(Clone, Debug, PartialEq)]
struct Run {
    start_seconds: f64,
    /// The recording's seconds, and the host's from the epoch. Never empty.
    pairs: Vec<[f64; 2]>,
}

const RECORDING: usize = 0;
const HOST: usize = 1;

impl HostClock {
    pub(super) fn read(
        path: Option<PathBuf>,
        segments: &[Segment],
        placer: Placer,
    ) -> Result<Option<Self>, Error> {
        let mut runs = BTreeMap::new();
        for segment in segments {
            runs.entry(segment.run).or_insert(Run {
                start_seconds: segment.start_seconds(),
                pairs: Vec::new(),
            });
        }
        let mut epoch = None;
        log::read(path, |entry| {
            let host = seconds_between(*epoch.get_or_insert(entry.time), entry.time);
            if let Some((segment, seconds)) = placer.place(&entry) {
                runs.entry(segment.run)
                    .and_modify(|run| run.pairs.push([seconds, host]));
            }
        })?;
        let mut runs = Vec::from_iter(runs.into_values().filter(|run| !run.pairs.is_empty()));
        for run in &mut runs {
            run.pairs
                .sort_by(|a, b| a[RECORDING].total_cmp(&b[RECORDING]));
        }
        Ok(epoch
            .filter(|_| !runs.is_empty())
            .map(|epoch| Self { epoch, runs }))
    }

    /// The host's time at so many seconds from the first sample. `None` if the system has no such
    /// time, as for a NaN.
    pub fn seconds_to_time(&self, seconds: f64) -> Option<SystemTime> {
        let run = self.last_run(|run| run.start_seconds <= seconds);
        let host = run.convert(RECORDING, seconds);
        let distance = Duration::try_from_secs_f64(host.abs()).ok()?;
        match host < 0.0 {
            true => self.epoch.checked_sub(distance),
            false => self.epoch.checked_add(distance),
        }
    }

    /// The seconds from the first sample at a time of the host.
    pub fn time_to_seconds(&self, time: SystemTime) -> f64 {
        let host = seconds_between(self.epoch, time);
        let run = self.last_run(|run| run.convert(RECORDING, run.start_seconds) <= host);
        run.convert(HOST, host)
    }

    /// The pairs that the recorder kept: seconds from the first sample, and the host's time.
    pub fn pairs(&self) -> impl Iterator<Item = (f64, SystemTime)> {
        let pairs = self.runs.iter().flat_map(|run| &run.pairs);
        pairs.map(|&[seconds, host]| {
            let [later, earlier] = [host, -host].map(|part| Duration::from_secs_f64(part.max(0.0)));
            (seconds, self.epoch + later - earlier)
        })
    }

    fn last_run(&self, has_begun: impl FnMut(&Run) -> bool) -> &Run {
        &self.runs[self.runs.partition_point(has_begun).saturating_sub(1)]
    }
}

impl Run {
    /// Takes a time on the clock `from` to the other clock.
    fn convert(&self, from: usize, time: f64) -> f64 {
        let (to, pairs) = (1 - from, &self.pairs);
        let slope = |a: [f64; 2], b: [f64; 2]| (b[to] - a[to]) / (b[from] - a[from]);
        let (first, last) = (pairs[0], pairs[pairs.len() - 1]);
        let after = pairs.partition_point(|pair| pair[from] <= time);
        let anchor = pairs[after.saturating_sub(1)];
        let slope = match pairs.get(after) {
            Some(&next) if after > 0 && next[from] > anchor[from] => slope(anchor, next),
            _ if last[from] - first[from] < SHORTEST_DRIFT_SPAN => 1.0,
            _ => Some(slope(first, last))
                .filter(|slope| (slope - 1.0).abs() < MAX_DRIFT)
                .unwrap_or(1.0),
        };
        anchor[to] + (time - anchor[from]) * slope
    }
}

pub(super) fn seconds_between(earlier: SystemTime, later: SystemTime) -> f64 {
    match later.duration_since(earlier) {
        Ok(ahead) => ahead.as_secs_f64(),
        Err(behind) => -behind.duration().as_secs_f64(),
    }
}
