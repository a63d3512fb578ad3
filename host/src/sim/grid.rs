//! When the frames of a run are made.

use crate::frame::Cadence;

/// The times of a run's frames, from `first_frame` on.
#[derive(Clone, Copy, PartialEq)]
pub struct Grid {
    pub first_frame: u64,
    pub first_tick: u64,
    pub cadence: Cadence,
}

impl Grid {
    pub fn tick(self, frame: u64) -> u64 {
        let scaled = (frame - self.first_frame) * u64::from(self.cadence.tick_num());
        self.first_tick + scaled / u64::from(self.cadence.tick_den())
    }

    /// How many frames have been made by `tick`.
    pub fn frames_due(self, tick: u64) -> u64 {
        let ticks = (tick + 1).saturating_sub(self.first_tick);
        let scaled = ticks * u64::from(self.cadence.tick_den());
        self.first_frame + scaled.div_ceil(self.cadence.tick_num().into())
    }

    /// The whole number of frames that is nearest to `ticks`.
    pub fn frames_in(self, ticks: u64) -> u64 {
        let period = u64::from(self.cadence.tick_num());
        (ticks * u64::from(self.cadence.tick_den()) + period / 2) / period
    }
}
