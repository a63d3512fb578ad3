//! Recognises a burst so dense and so long that no quiet moment shows the noise.
//!
//! Noise and hum reach about as far up as down, and rise about as steeply as they fall, or they
//! take turns. In a burst, nearly every window is lopsided in one and the same way: in its reach
//! or, if the spikes are as high as they are deep, in its steepest slope.

use fearless_simd::prelude::*;
use fearless_simd::{mask16x32, u16x32};

use super::Sign;
use super::history::History;
use super::shape::share;
use crate::dsp::stretch::Row;
use crate::dsp::vector::{Codes, Floats, Pair, codes};
use crate::simd::Group;

/// How many windows are looked at, and the fewest that can show a burst.
const WINDOWS: usize = 35;
const LEAST_WINDOWS: usize = 8;
/// One window in so many may lack a spike.
const EXCEPTIONS: usize = 10;
/// Noise is lopsided one way in a quarter of the windows, and hardly ever in so many.
const MOST_BY_CHANCE: usize = WINDOWS * 6 / 10;
/// The ways to be lopsided, as pairs of up and down: in reach, in early reach, and in early slope.
/// Each has the share by which its side must pass the other.
const MARGINS: [f32; 6] = [0.375, 0.375, 0.175, 0.175, 0.175, 0.175];
/// Early means within so many samples of a window, about 6 ms. The ripple of a rectifier, at 100 or
/// 120 Hz, has a pulse in nearly every window, but often misses those.
const EARLY_SAMPLES: usize = 43;

#[derive(Default)]
pub(super) struct Bursts {
    /// For each way, the open window's extreme.
    extremes: [Row; MARGINS.len()],
    /// The latest sample, and the slope that led to it.
    latest: [Row; 2],
    /// The summed magnitudes of the open window's second differences, and how many there are.
    bends: Group<u16>,
    samples: usize,
    /// For each way, by window: its reach in codes if it is lopsided so, or else 0.
    reaches: [History<WINDOWS>; MARGINS.len()],
}

impl Bursts {
    /// Takes the filtered frames at which the noise is sampled.
    #[inline(always)]
    pub(super) fn sample<'a, S: Simd>(&mut self, simd: S, rows: impl Iterator<Item = &'a Row>) {
        let mut extremes = [Codes::splat(simd, 0); MARGINS.len()];
        for (extreme, row) in extremes.iter_mut().zip(&self.extremes) {
            *extreme = codes(simd, row);
        }
        let [up, down, early_up, early_down, rise, fall] = &mut extremes;
        let (mut value, mut slope) = (codes(simd, &self.latest[0]), codes(simd, &self.latest[1]));
        let mut bends = u16x32::from_slice(simd, &self.bends.0);
        for row in rows {
            let (earlier, next) = (slope, codes(simd, row));
            (value, slope) = (next, next.saturating_sub(value));
            (*up, *down) = (value.max(*up), value.min(*down));
            if self.samples < EARLY_SAMPLES {
                // Over two samples, the slope of a wide spike stands further out of the noise.
                let change = slope.saturating_add(earlier);
                (*rise, *fall) = (change.max(*rise), change.min(*fall));
                (*early_up, *early_down) = (*up, *down);
            }
            let bend = slope.saturating_sub(earlier).abs();
            bends = bends.saturating_add(bend.bitcast::<u16x32<S>>());
            self.samples += 1;
        }
        for (row, extreme) in self.extremes.iter_mut().zip(extremes) {
            *row = Group(extreme.to_array());
        }
        self.latest = [Group(value.to_array()), Group(slope.to_array())];
        self.bends = Group(bends.to_array());
    }

    /// Ends the open window, and gives the mean magnitude of its samples' second differences.
    #[inline(always)]
    pub(super) fn close_window<S: Simd>(&mut self, simd: S, sign: Sign) -> Floats<S> {
        let mut sizes = [Codes::splat(simd, 0); MARGINS.len()];
        for (size, extreme) in sizes.iter_mut().zip(&std::mem::take(&mut self.extremes)) {
            *size = codes(simd, extreme).saturating_abs();
        }
        let (furthest, none) = (sizes[0].max(sizes[1]), Codes::splat(simd, 0));
        let reach = match sign {
            Sign::Positive => sizes[0],
            Sign::Negative => sizes[1],
            Sign::Both => furthest,
        };
        // Pulses that point well to the other side are no spikes, and must not lower the threshold.
        let reach = (furthest - reach).simd_gt(reach >> 1).select(none, reach);
        for (way, reaches) in self.reaches.iter_mut().enumerate() {
            let (own, other) = (sizes[way], sizes[way ^ 1]);
            let is_lopsided = (own - other).simd_gt(share(other, MARGINS[way]));
            reaches.push(Group(is_lopsided.select(reach, none).to_array()));
        }
        let (low, high) = u16x32::from_slice(simd, &std::mem::take(&mut self.bends).0).widen();
        let bends = Pair(low.to_float(), high.to_float());
        bends * Floats::splat(simd, 1.0 / std::mem::take(&mut self.samples).max(1) as f32)
    }

    /// Whether there have been so many windows that noise cannot pass for a burst.
    #[inline(always)]
    pub(super) fn is_sure(&self) -> bool {
        self.reaches[0].rows().len() >= LEAST_WINDOWS
    }

    /// The channels that are lopsided in no way more often than noise can be.
    #[inline(always)]
    pub(super) fn are_even<S: Simd>(&self, simd: S) -> mask16x32<S> {
        let mut fewest = Codes::splat(simd, i16::MAX);
        for reaches in &self.reaches {
            fewest = fewest.min(reaches.count_below(Codes::splat(simd, 1)));
        }
        fewest.simd_ge((WINDOWS - MOST_BY_CHANCE) as i16)
    }

    /// The height in codes of the smaller spikes of each channel's burst, or 0 if it has none.
    #[inline(always)]
    pub(super) fn heights<S: Simd>(&self, simd: S) -> Row {
        let mut heights = Codes::splat(simd, 0);
        for reaches in &self.reaches {
            let exceptions = reaches.rows().len() / EXCEPTIONS;
            let even = reaches.count_below(Codes::splat(simd, 1));
            if even.simd_le(exceptions as i16).any_true() {
                heights = heights.max(codes(simd, &reaches.ranked(simd, exceptions)));
            }
        }
        Group(heights.to_array())
    }
}
