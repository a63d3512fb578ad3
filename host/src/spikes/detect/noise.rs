//! Each channel's noise, from medians, which spikes hardly move.
//!
//! Time is cut into windows of about 8 ms, each with its median magnitude. The noise is the median
//! of about a second of windows. Where the windows around a trough are far louder than that, as on
//! a channel that has just come alive, the trough is judged by them instead.

use std::hint::black_box;

use super::row;
use crate::simd::{self, GROUP, Group};

/// Frames nearer together than this rate's tell little that is new.
const SAMPLING_HZ: f64 = 7500.0;
const WINDOW_SAMPLES: usize = 63;
/// In windows: the span of the steady estimate, and that of one that follows a rise quickly.
const STEADY_WINDOWS: usize = 127;
const RECENT_WINDOWS: usize = 15;
/// The steady estimate is renewed this often.
const RENEW_WINDOWS: u64 = 8;
/// The first troughs wait for this many windows.
const SETTLE_WINDOWS: u64 = 31;
/// By these factors chance and bursts of spikes may lift the recent estimate, all three windows
/// around a trough, and any one of them, above the steady estimate.
const RECENT_MARGIN: f32 = 1.08;
const AROUND_MARGIN: f32 = 2.0;
const WINDOW_MARGIN: f32 = 5.0;
/// The median magnitude of normal noise, in standard deviations.
const MEDIAN_PER_DEVIATION: f32 = 0.6745;
/// The least median, in codes: far below any amplifier's, and above a flat channel's flicker.
const LEAST_MEDIAN: f32 = 1.5;
/// Troughs past this share of the threshold are kept, in case it falls before they are judged.
const GATE_SHARE: f32 = 0.75;

/// The upper half of a positive `f32`, which sorts as the number does and is precise to 0.4%.
type Magnitude = i16;

#[inline(always)]
fn magnitude(value: f32) -> Magnitude {
    (value.abs().to_bits() >> 16) as Magnitude
}

#[inline(always)]
fn value(magnitude: Magnitude) -> f32 {
    f32::from_bits((magnitude as u32) << 16 | 0x8000)
}

/// The row that takes a sampled frame.
pub(super) struct Sample<'a>(&'a mut History<WINDOW_SAMPLES>, usize);

impl Sample<'_> {
    #[inline(always)]
    pub(super) fn keep(&mut self, group: usize, levels: &Group<f32>) {
        let kept = &mut self.0.groups[group][self.1];
        for lane in 0..GROUP {
            kept.0[lane] = magnitude(levels.0[lane]);
        }
    }
}

/// The latest rows of magnitudes, kept group by group so that a median reads adjacent memory.
struct History<const ROWS: usize> {
    groups: Vec<[Group<Magnitude>; ROWS]>,
    /// How many rows there have been.
    rows: u64,
}

impl<const ROWS: usize> History<ROWS> {
    fn new(channels: usize) -> Self {
        Self {
            groups: vec![[Group([0; GROUP]); ROWS]; channels.div_ceil(GROUP)],
            rows: 0,
        }
    }

    /// Makes the oldest row the newest, and returns its slot.
    #[inline(always)]
    fn add_row(&mut self) -> usize {
        let slot = (self.rows % ROWS as u64) as usize;
        self.rows += 1;
        slot
    }

    /// Each channel's median, found bit by bit: that takes no branch, so it runs across channels.
    #[inline(always)]
    fn medians(&self, group: usize) -> Group<Magnitude> {
        let rows = &self.groups[group][..self.rows.min(ROWS as u64) as usize];
        let half = (rows.len() / 2) as i16;
        // Three rows a turn share the loop's cost. The last turn is filled with rows that never count.
        let (triples, rest) = rows.as_chunks::<3>();
        let mut last = [Group([Magnitude::MAX; GROUP]); 3];
        last[..rest.len()].copy_from_slice(rest);
        let mut medians = [0; GROUP];
        for bit in (0..Magnitude::BITS - 1).rev() {
            let mut counts = [0; GROUP];
            for triple in triples.iter().chain([&last]) {
                // Hidden, or the compiler runs its vectors across the rows, which is far slower.
                let [a, b, c] = black_box(triple);
                for lane in 0..GROUP {
                    let below = |row: &Group<_>| i16::from(row.0[lane] < medians[lane] | 1 << bit);
                    counts[lane] += below(a) + below(b) + below(c);
                }
            }
            for lane in 0..GROUP {
                medians[lane] |= i16::from(counts[lane] <= half) << bit;
            }
        }
        Group(medians)
    }
}

pub(super) struct Noise {
    /// The threshold, in medians.
    factor: f32,
    /// One frame in this many is sampled.
    stride: u32,
    until_sample: u32,
    window_samples: usize,
    samples: History<WINDOW_SAMPLES>,
    recent_windows: History<RECENT_WINDOWS>,
    windows: History<STEADY_WINDOWS>,
    steady: Vec<Group<Magnitude>>,
    /// Each channel's usual median: the steady one, or the recent one if that is clearly higher.
    usual: Vec<Group<f32>>,
    gates: Vec<Group<f32>>,
}

impl Noise {
    pub(super) fn new(channels: usize, rate_hz: f64, threshold: f32) -> Self {
        let factor = threshold / MEDIAN_PER_DEVIATION;
        let lowest_gate = Group([-GATE_SHARE * factor * LEAST_MEDIAN; GROUP]);
        Self {
            factor,
            stride: ((rate_hz / SAMPLING_HZ).round() as u32).max(1),
            until_sample: 1,
            window_samples: 0,
            samples: History::new(channels),
            recent_windows: History::new(channels),
            windows: History::new(channels),
            steady: row(channels),
            usual: row(channels),
            gates: vec![lowest_gate; channels.div_ceil(GROUP)],
        }
    }

    /// The number of the window that the next frame falls in.
    pub(super) fn open_window(&self) -> u64 {
        self.windows.rows
    }

    pub(super) fn is_settled(&self) -> bool {
        self.open_window() >= SETTLE_WINDOWS
    }

    /// For the next frame: the negative level that each channel's troughs must pass to be worth
    /// judging, and a place for its levels if it is to be sampled.
    #[inline(always)]
    pub(super) fn next_frame(&mut self) -> (&[Group<f32>], Option<Sample<'_>>) {
        self.until_sample -= 1;
        if self.until_sample > 0 {
            return (&self.gates, None);
        }
        self.until_sample = self.stride;
        self.window_samples += 1;
        let slot = self.samples.add_row();
        (&self.gates, Some(Sample(&mut self.samples, slot)))
    }

    pub(super) fn is_window_full(&self) -> bool {
        self.window_samples == WINDOW_SAMPLES
    }

    /// Ends the open window. If it is not full, it borrows from the one before.
    pub(super) fn close_window(&mut self) {
        self.window_samples = 0;
        simd::widest(
            #[inline(always)]
            || {
                let (slot, recent_slot) = (self.windows.add_row(), self.recent_windows.add_row());
                for group in 0..self.gates.len() {
                    let medians = self.samples.medians(group);
                    self.windows.groups[group][slot] = medians;
                    self.recent_windows.groups[group][recent_slot] = medians;
                }
                self.estimate();
            },
        );
    }

    #[inline(always)]
    fn estimate(&mut self) {
        let windows = self.windows.rows;
        let renew = windows <= SETTLE_WINDOWS || windows.is_multiple_of(RENEW_WINDOWS);
        for (group, steady) in self.steady.iter_mut().enumerate() {
            if renew {
                *steady = self.windows.medians(group);
            }
            let recent = self.recent_windows.medians(group);
            for lane in 0..GROUP {
                let risen = value(recent.0[lane]) / RECENT_MARGIN;
                let usual = value(steady.0[lane]).max(risen).max(LEAST_MEDIAN);
                self.usual[group].0[lane] = usual;
                self.gates[group].0[lane] = -GATE_SHARE * self.factor * usual;
            }
        }
    }

    /// How deep a trough on `channel` in the closed `window` must be.
    pub(super) fn threshold(&self, channel: usize, window: u64) -> f32 {
        let (group, lane) = (channel / GROUP, channel % GROUP);
        let around = window.saturating_sub(1)..(window + 2).min(self.windows.rows);
        let slots = around.map(|window| (window % STEADY_WINDOWS as u64) as usize);
        let medians = slots.map(|slot| value(self.windows.groups[group][slot].0[lane]));
        let (quietest, loudest) = medians.fold((f32::MAX, 0f32), |(low, high), median| {
            (low.min(median), high.max(median))
        });
        let steady = value(self.steady[group].0[lane]).max(LEAST_MEDIAN);
        let risen = loudest > WINDOW_MARGIN * steady || quietest > AROUND_MARGIN * steady;
        let median = self.usual[group].0[lane].max(if risen { loudest } else { 0.0 });
        // An estimate from few samples is often low. This keeps false spikes as rare as later on.
        let doubt = (1.0 + 64.0 / self.samples.rows as f32).sqrt();
        self.factor * median * doubt
    }
}
