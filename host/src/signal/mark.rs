//! Marks, and the pairs that tie the device's clock to the host's.

use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use crate::frame::{TICKS_PER_SECOND, TIMESTAMP_MODULUS, ticks_between};

/// The longest text of a mark, in bytes.
pub const MAX_MARK_BYTES: usize = 64 << 10;

/// A note on the device's clock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// The device's time, as a frame's timestamp would give it.
    pub tick: u64,
    /// The run that `tick` counts in.
    pub run_id: u16,
    /// The host's time.
    #[serde(with = "super::rfc3339")]
    pub time: SystemTime,
    /// Any text.
    pub text: String,
}

/// One moment on the device's clock and on both of the host's.
///
/// It converts times near that moment. The clocks drift apart by up to 0.1 ms a second, so take a
/// fresh pair for each conversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClockPair {
    /// The device's time, as a frame's timestamp would give it.
    pub tick: u64,
    /// The run that `tick` counts in.
    pub run_id: u16,
    /// The host's monotonic clock.
    pub instant: Instant,
    /// The host's calendar clock.
    pub time: SystemTime,
}

impl ClockPair {
    /// The device's time at a moment of the host's monotonic clock.
    pub fn tick_at(&self, instant: Instant) -> u64 {
        let later = instant.saturating_duration_since(self.instant);
        self.tick_after(later, self.instant.saturating_duration_since(instant))
    }

    /// The device's time at a moment of the host's calendar clock.
    pub fn tick_at_time(&self, time: SystemTime) -> u64 {
        let later = time.duration_since(self.time).unwrap_or_default();
        self.tick_after(later, self.time.duration_since(time).unwrap_or_default())
    }

    /// The host's calendar clock at a timestamp.
    pub fn time_of(&self, tick: u64) -> SystemTime {
        let (later, earlier) = self.distance_to(tick);
        self.time + later - earlier
    }

    fn tick_after(&self, later: Duration, earlier: Duration) -> u64 {
        let ticks = |time: Duration| (time.as_nanos() / u128::from(NANOS_PER_TICK)) as u64;
        let tick = self.tick.wrapping_add(ticks(later));
        tick.wrapping_sub(ticks(earlier)) % TIMESTAMP_MODULUS
    }

    /// How much later and how much earlier `tick` is. One of the two is zero.
    fn distance_to(&self, tick: u64) -> (Duration, Duration) {
        let ticks = ticks_between(self.tick, tick);
        let time = |ticks: i64| Duration::from_nanos(ticks.max(0) as u64 * NANOS_PER_TICK);
        (time(ticks), time(-ticks))
    }
}

const NANOS_PER_TICK: u64 = 1_000_000_000 / TICKS_PER_SECOND;

/// A mark of a recording, on that recording's clock.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PlacedMark {
    /// Its time from the first sample. It may lie before that sample, or after the last.
    pub seconds: f64,
    /// The [`index`](super::Segment::index) of the segment that it lies in, or nearest to.
    pub segment: usize,
    /// The mark.
    #[serde(flatten)]
    pub mark: Mark,
}
