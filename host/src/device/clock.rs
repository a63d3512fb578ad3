//! Follows the device's clock by the host's, from the times at which frames arrive.
//!
//! A frame arrives after its timestamp, by a delay that varies, so the frames with the least delay
//! give the best estimate. Each window of 50 ms keeps its least delayed frame.
//!
//! If three windows in a row have less delay than the estimate, it jumps to the worst of them. A few
//! false timestamps cannot cause that. If they have more, it moves later by at most 10 µs a window,
//! which follows drift but not a stall or a backlog.

use std::time::{Duration, Instant};

use crate::frame::{TICKS_PER_SECOND, ticks_between};

const WINDOW: Duration = Duration::from_millis(50);
const CONFIRMING_WINDOWS: usize = 3;
/// How far the estimate may creep in one window: 200 ppm, twice what two crystals differ by.
const CREEP: Duration = Duration::from_micros(10);
const NANOS_PER_TICK: i64 = 1_000_000_000 / TICKS_PER_SECOND as i64;

/// The newest frame of one read, and when the read returned.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    pub(super) tick: u64,
    pub(super) run_id: u16,
    pub(super) instant: Instant,
}

impl Arrival {
    /// How many nanoseconds longer this frame took to arrive than `other`.
    fn delay_beyond(&self, other: &Self) -> i64 {
        let host = match self.instant.checked_duration_since(other.instant) {
            Some(later) => later.as_nanos() as i64,
            None => -((other.instant - self.instant).as_nanos() as i64),
        };
        host - ticks_between(other.tick, self.tick) * NANOS_PER_TICK
    }
}

pub(super) struct ClockTracker {
    /// The soonest arrival of each recent window, oldest first. The last window is still open.
    soonest: [Arrival; CONFIRMING_WINDOWS],
    window_began: Instant,
    windows: usize,
    estimate: Arrival,
}

impl ClockTracker {
    pub(super) fn new(first: Arrival) -> Self {
        Self {
            soonest: [first; _],
            window_began: first.instant,
            windows: 0,
            estimate: first,
        }
    }

    /// A tick, and the host's time at that tick.
    pub(super) fn estimate(&self) -> Arrival {
        self.estimate
    }

    pub(super) fn add(&mut self, arrival: Arrival) {
        if arrival.run_id != self.estimate.run_id {
            return *self = Self::new(arrival);
        }
        let [.., open] = &mut self.soonest;
        if arrival.instant < self.window_began + WINDOW {
            if arrival.delay_beyond(open) < 0 {
                *open = arrival;
            }
            if self.windows < CONFIRMING_WINDOWS && open.delay_beyond(&self.estimate) < 0 {
                self.estimate = *open;
            }
            return;
        }
        self.close_window();
        self.soonest.rotate_left(1);
        self.soonest[CONFIRMING_WINDOWS - 1] = arrival;
        self.window_began = arrival.instant;
    }

    fn close_window(&mut self) {
        self.windows += 1;
        if self.windows < CONFIRMING_WINDOWS {
            return;
        }
        let mut by_delay = self.soonest;
        by_delay.sort_unstable_by_key(|arrival| arrival.delay_beyond(&self.estimate));
        let [soonest, .., latest] = by_delay;
        // A backlog arrives late but moves forward. Only a restarted clock goes back.
        let has_restarted = by_delay.iter().all(|arrival| {
            ticks_between(self.estimate.tick, arrival.tick) < -(TICKS_PER_SECOND as i64)
        });
        // Until now nothing confirmed the estimate, so it may rest on a wild timestamp.
        let was_wild = self.windows == CONFIRMING_WINDOWS
            && latest.delay_beyond(&self.estimate) > WINDOW.as_nanos() as i64;
        if has_restarted || was_wild || latest.delay_beyond(&self.estimate) <= 0 {
            self.estimate = latest;
        } else if let Ok(delay) = u64::try_from(soonest.delay_beyond(&self.estimate)) {
            let excess = Duration::from_nanos(delay).saturating_sub(CREEP);
            let instant = soonest.instant.checked_sub(excess);
            self.estimate = Arrival {
                instant: instant.unwrap_or(soonest.instant),
                ..soonest
            };
        }
    }
}

/// Reads another clock and the host's monotonic one at the same moment. The quickest of three
/// tries is used, because the thread may be preempted between two readings.
pub(crate) fn read_with_instant<T>(read: impl Fn() -> T) -> (Instant, T) {
    let mut tries = [(); 3].map(|()| {
        let (instant, reading) = (Instant::now(), read());
        (instant.elapsed(), instant, reading)
    });
    tries.sort_unstable_by_key(|(took, ..)| *took);
    let [(_, instant, reading), ..] = tries;
    (instant, reading)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::TIMESTAMP_MODULUS;

    /// Feeds a read every 2 ms for a minute. `tick_of` gives the device's clock at a host time in
    /// µs, and `seen` what arrives then. It returns the worst error in µs after the first 300 ms.
    fn worst_error(tick_of: impl Fn(u64) -> u64, mut seen: impl FnMut(u64) -> Option<u64>) -> i64 {
        let epoch = Instant::now();
        let at = |micros, tick| Arrival {
            tick: tick % TIMESTAMP_MODULUS,
            run_id: 1,
            instant: epoch + Duration::from_micros(micros),
        };
        let mut tracker = ClockTracker::new(at(10_000, tick_of(0)));
        let mut worst = 0;
        for micros in (12_000..60_000_000).step_by(2000) {
            if let Some(tick) = seen(micros) {
                tracker.add(at(micros, tick));
            }
            if micros > 300_000 {
                let truth = at(micros, tick_of(micros));
                worst = worst.max(tracker.estimate().delay_beyond(&truth).abs() / 1000);
            }
        }
        worst
    }

    #[test]
    fn drift_either_way_is_followed_through_jitter_and_the_wrap() {
        for ppm in [-100.0, 0.0, 100.0] {
            let start = TIMESTAMP_MODULUS - 30 * TICKS_PER_SECOND;
            let tick_of = |micros| start + (micros as f64 * 100.0 * (1.0 + ppm / 1e6)) as u64;
            let mut random = fastrand::Rng::with_seed(1);
            let seen = |micros| Some(tick_of(micros - 50 - random.u64(..100).pow(2) / 2));
            let error = worst_error(tick_of, seen);
            assert!(error < 500, "{error} µs at {ppm} ppm");
        }
    }

    #[test]
    fn wild_timestamps_a_stall_and_its_backlog_do_not_move_the_clock() {
        let tick_of = |micros| (1 << 41) + micros * 100;
        let seen = |micros| match micros {
            5_040_000..5_070_000 => Some(tick_of(micros) + (1 << 36)),
            7_040_000..7_070_000 => Some(tick_of(micros) - (1 << 36)),
            10_000_000..20_000_000 => None,
            20_000_000..21_000_000 => Some(tick_of(10_000_000 + (micros - 20_000_000) * 11)),
            _ => Some(tick_of(micros)),
        };
        assert!(worst_error(tick_of, seen) < 300);
    }

    #[test]
    fn a_restarted_clock_is_followed() {
        let epoch = Instant::now();
        let at = |millis: u64, tick, run_id| Arrival {
            tick,
            run_id,
            instant: epoch + Duration::from_millis(millis),
        };
        for run_id in [1, 2] {
            let mut tracker = ClockTracker::new(at(0, 0, 1));
            (1..5000).for_each(|millis| tracker.add(at(millis, millis * 100_000, 1)));
            (0..300).for_each(|millis| tracker.add(at(5000 + millis, millis * 100_000, run_id)));
            assert_eq!(tracker.estimate().delay_beyond(&at(5000, 0, run_id)), 0);
        }
    }
}
