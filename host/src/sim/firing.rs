//! When and where the simulated neurons fire.

use std::ops::Range;

use super::grid::Grid;
use super::truth::{CHANNELS, LANES, TrueSpike, mix};
use super::ttl;

/// A spike's length, and where its trough lies.
pub const SPIKE_FRAMES: u64 = 48;
pub const TROUGH: u64 = 12;

/// Each pair of lanes has one spike in every window, and its 64 channels take turns.
const WINDOW: u64 = 64;
/// Only one channel in this many answers a pulse, so a common reference does not cancel them.
const EVOKED_STRIDE: usize = 8;

#[derive(Clone, Debug)]
pub struct Firing {
    pub seed: u64,
    /// The spikes in each spontaneous event, and the ticks between them.
    pub burst: (u64, u64),
    /// A TTL line, and the ticks from each of its rises to a trough.
    pub evoked: Option<(u8, u64)>,
}

impl Firing {
    /// Calls `visit` for each spike whose waveform reaches into `frames`, and for some near them.
    pub fn for_each(&self, grid: Grid, frames: Range<u64>, mut visit: impl FnMut(TrueSpike)) {
        let (count, interval) = self.burst;
        for delay in (0..count).map(|index| grid.frames_in(index * interval)) {
            let first = frames.start.saturating_sub(delay) / WINDOW;
            for window in first..frames.end.saturating_sub(delay).div_ceil(WINDOW) {
                for pair in 0..LANES / 2 {
                    let mut spike = self.spontaneous(window, pair);
                    spike.frame += delay;
                    visit(spike);
                }
            }
        }
        for frame in self.evoked_troughs(grid, frames) {
            for lane in 0..LANES {
                for channel in (0..CHANNELS).step_by(EVOKED_STRIDE) {
                    visit(TrueSpike {
                        frame,
                        lane,
                        channel,
                    });
                }
            }
        }
    }

    /// The whole waveform lies within its window.
    fn spontaneous(&self, window: u64, pair: usize) -> TrueSpike {
        let bits = mix(self.seed ^ (pair as u64 + 1), window / 64);
        // Shuffling only within each half keeps two spikes of a channel 32 windows apart.
        let turn = ((window % 64) ^ (bits % 32)) as usize;
        let delay = bits.wrapping_mul(2 * turn as u64 + 1) >> 60;
        TrueSpike {
            frame: window * WINDOW + delay + TROUGH,
            lane: 2 * pair + turn % 2,
            channel: turn / 2,
        }
    }

    fn evoked_troughs(&self, grid: Grid, frames: Range<u64>) -> impl Iterator<Item = u64> {
        self.evoked.into_iter().flat_map(move |(line, latency)| {
            let cause = |frame: u64| {
                let tick = grid.tick(frame.max(grid.first_frame));
                tick.saturating_sub(latency)
            };
            let first = cause(frames.start.saturating_sub(SPIKE_FRAMES));
            ttl::rises(line, first..cause(frames.end + SPIKE_FRAMES)).map(move |rise| {
                grid.first_frame + grid.frames_in(rise + latency - grid.first_tick)
            })
        })
    }
}
