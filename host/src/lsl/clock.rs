//! Maps the device's ticks to LSL's clock, without jitter and without drift.
//!
//! The host's estimate of the device's time moves in small steps. The map never does: it is a line
//! whose slope is steered towards that estimate, as NTP steers a clock.

use crate::signal::seconds;

/// About how long an error takes to be steered out.
const SETTLING_SECONDS: f64 = 2.0;
/// The most that the slope differs from 1. Two crystals differ by a tenth of this.
const MAX_SLEW: f64 = 1e-3;
/// Further behind than this, as after the host has slept, the map jumps forward.
const MAX_LAG_SECONDS: f64 = 0.5;

pub(super) struct SmoothClock {
    tick: i64,
    time: f64,
    /// The estimated drift between the two clocks: 1e-6 for each part per million.
    drift: f64,
    slope: f64,
}

impl SmoothClock {
    pub(super) fn new(tick: i64, time: f64) -> Self {
        Self {
            tick,
            time,
            drift: 0.0,
            slope: 1.0,
        }
    }

    pub(super) fn time_of(&self, tick: i64) -> f64 {
        self.time + seconds(tick - self.tick) * self.slope
    }

    /// Moves on to `tick`, whose time is estimated to be `target`.
    pub(super) fn steer(&mut self, tick: i64, target: f64) {
        let elapsed = seconds(tick - self.tick).clamp(0.0, SETTLING_SECONDS);
        (self.tick, self.time) = (tick, self.time_of(tick));
        if target - self.time > MAX_LAG_SECONDS {
            self.time = target;
        }
        let pull = (target - self.time) / SETTLING_SECONDS;
        // An error that is being removed at full speed says nothing of the drift.
        if (self.drift + pull).abs() < MAX_SLEW {
            self.drift += pull * elapsed / (4.0 * SETTLING_SECONDS);
        }
        self.slope = 1.0 + (self.drift + pull).clamp(-MAX_SLEW, MAX_SLEW);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_of_noisy_estimates_gives_even_steps_and_no_drift() {
        let mut random = fastrand::Rng::with_seed(1);
        for parts_per_million in [-100.0, 0.0, 100.0] {
            let truth = |tick| 5000.0 + seconds(tick) * (1.0 + parts_per_million * 1e-6);
            let mut clock = SmoothClock::new(0, truth(0) + 0.004);
            for chunk in 1..360_000 {
                let tick = chunk * 1_000_000;
                let before = clock.time;
                clock.steer(tick, truth(tick) + (random.f64() - 0.5) * 1e-3);
                assert!((clock.time - before - 0.01).abs() < 1.01e-5);
                assert!(chunk < 3000 || (clock.time - truth(tick)).abs() < 1e-4);
            }
        }
    }

    #[test]
    fn it_jumps_forward_but_never_back() {
        let mut clock = SmoothClock::new(0, 100.0);
        clock.steer(1_000_000, 50.0);
        assert_eq!(clock.time_of(1_000_000), 100.01);
        clock.steer(2_000_000, 200.0);
        assert_eq!(clock.time_of(2_000_000), 200.0);
    }
}
