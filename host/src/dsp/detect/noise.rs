//! The noise of one group's channels.
//!
//! Time is cut into windows of about 8 ms, each with the median magnitude of the filtered signal.
//! The noise is the median of a second of windows, or of the latest few where those are louder, as
//! on a channel that has just come alive.
//!
//! A burst of spikes is loud too, and must not raise its own threshold. But spikes are smooth, and
//! noise is rough from one sample to the next. So the noise may rise above that of the quietest
//! moment of the last ten seconds only about as far as the roughness has risen with it.
//! A burst with no quiet moment is known by its shape, and holds the threshold below its spikes.

use fearless_simd::prelude::*;

use super::burst::Bursts;
use super::history::{History, Magnitude, magnitudes, upper_halves, value};
use crate::dsp::stretch::Row;
use crate::dsp::vector::{Codes, Floats, Ints, Pair, codes, floats};
use crate::simd::Group;

/// How many frames of a window are sampled.
pub(super) const WINDOW_SAMPLES: usize = 57;
/// The first peaks wait for this many windows.
pub(super) const SETTLE_WINDOWS: u64 = 35;
/// In windows: the span of the steady estimate, and that of a moment.
const STEADY_WINDOWS: usize = 129;
const MOMENT_WINDOWS: usize = 15;
/// How many moments the quietest is chosen from.
const MOMENTS: usize = 86;
/// How many windows back the estimate remembers.
pub(super) const MEMORY_WINDOWS: usize = (MOMENTS + 2) * MOMENT_WINDOWS;
/// One window around a peak sets the noise if it is so many times as loud as the steady estimate.
const SUDDEN_RISE: f32 = 4.0;
/// By these factors the steady estimate, and a sudden rise, may exceed what the roughness explains.
const STEADY_MARGIN: f32 = 1.5;
const RISE_MARGIN: f32 = 1.1;
/// In a burst the level is at most this share of the spikes' height, which puts the default
/// threshold at 0.6 of it. But it may always be this share of the roughness, as an amplifier's is.
const LEVEL_PER_HEIGHT: f32 = 0.08;
const LEVEL_PER_ROUGHNESS: f32 = 0.5;
/// The median magnitude of normal noise, in standard deviations.
const MEDIAN_PER_DEVIATION: f32 = 0.6745;
/// The least median, in codes: far below any amplifier's, and above a flat channel's flicker.
const LEAST_MEDIAN: f32 = 1.5;

#[derive(Default)]
pub(super) struct Noise {
    /// The open window: its samples, and the sum and number of its second differences.
    samples: History<WINDOW_SAMPLES>,
    bends: Group<i32>,
    frames: usize,
    /// By window: the median magnitude, and the mean second difference.
    levels: History<STEADY_WINDOWS>,
    recent_levels: History<MOMENT_WINDOWS>,
    roughness: History<{ SETTLE_WINDOWS as usize + 1 }>,
    recent_roughness: History<MOMENT_WINDOWS>,
    /// By moment: the level and the roughness.
    moments: [History<MOMENTS>; 2],
    steady: Group<Magnitude>,
    recent: Group<Magnitude>,
    /// The quietest moment's level and roughness.
    quiet: [Group<Magnitude>; 2],
    bursts: Bursts,
    /// The height of a burst's spikes, or 0, and the roughness beside them.
    burst: [Group<Magnitude>; 2],
}

impl Noise {
    #[inline(always)]
    pub(super) fn sample<S: Simd>(&mut self, simd: S, filtered: &Group<f32>) {
        let signed = upper_halves(Floats::load(simd, &filtered.0));
        self.samples
            .push(Group((signed & Magnitude::MAX).to_array()));
        self.bursts.sample(simd, signed);
    }

    /// Takes unfiltered frames, with one more at each end.
    #[inline(always)]
    pub(super) fn add_roughness<S: Simd>(&mut self, simd: S, rows: &[Row]) {
        let mut bends = Ints::load(simd, &self.bends.0);
        // Several frames are summed in 16 bits, so each is held to a limit far past any noise.
        for start in (0..rows.len() - 2).step_by(8) {
            let mut sum = Codes::splat(simd, 0);
            for [a, b, c] in rows[start..rows.len().min(start + 10)].array_windows() {
                let (a, b, c) = (codes(simd, a), codes(simd, b), codes(simd, c));
                sum += (a - b - (b - c)).saturating_abs().min(i16::MAX / 8);
            }
            let (low, high) = sum.widen();
            bends = bends + Pair(low, high);
        }
        bends.store(&mut self.bends.0);
        self.frames += rows.len() - 2;
    }

    /// Ends the open window, which has this `number` in time. One that is not full borrows samples
    /// from the one before.
    #[inline(always)]
    pub(super) fn close_window<S: Simd>(&mut self, simd: S, number: i64, is_settling: bool) {
        let (level, frames) = (
            self.samples.medians(simd),
            std::mem::take(&mut self.frames) as f32,
        );
        let bends = floats(Ints::load(simd, &std::mem::take(&mut self.bends).0));
        let roughness = magnitudes(bends * Floats::splat(simd, 1.0 / frames));
        self.levels.push(level);
        self.recent_levels.push(level);
        self.roughness.push(roughness);
        self.recent_roughness.push(roughness);
        self.recent = self.recent_levels.medians(simd);
        self.bursts.close_window(simd);
        let ends_a_moment = (number + 1) % MOMENT_WINDOWS as i64 == 0;
        if ends_a_moment || is_settling {
            self.steady = self.levels.medians(simd);
            self.burst = [self.bursts.heights(simd), roughness];
        }
        if ends_a_moment && self.recent_levels.rows().len() == MOMENT_WINDOWS {
            self.close_moment(simd);
        }
    }

    #[inline(always)]
    fn close_moment<S: Simd>(&mut self, simd: S) {
        // A moment in which a channel was ever flat says nothing about its noise.
        let (mut level, unknown) = (
            codes(simd, &self.recent),
            Codes::splat(simd, Magnitude::MAX),
        );
        let flat = codes(simd, &magnitudes(Floats::splat(simd, LEAST_MEDIAN)));
        for window in self.recent_levels.rows() {
            level = codes(simd, window).simd_lt(flat).select(unknown, level);
        }
        self.moments[0].push(Group(level.to_array()));
        self.moments[1].push(self.recent_roughness.medians(simd));
        let [mut quietest, mut its_roughness] = [unknown; 2];
        for (level, roughness) in self.moments[0].rows().iter().zip(self.moments[1].rows()) {
            let (level, roughness) = (codes(simd, level), codes(simd, roughness));
            // Ties go to the smoother, so that the order of the rows cannot matter.
            let ties = level.simd_eq(quietest) & roughness.simd_lt(its_roughness);
            its_roughness = (level.simd_lt(quietest) | ties).select(roughness, its_roughness);
            quietest = quietest.min(level);
        }
        self.quiet = [Group(quietest.to_array()), Group(its_roughness.to_array())];
    }

    /// A channel's standard deviation in the three windows from `first` on.
    #[inline(always)]
    pub(super) fn deviation(&self, column: usize, first: u64) -> f32 {
        let (mut loudest, mut roughest) = (0, 0);
        for window in first..first + 3 {
            loudest = self.levels.row(window).0[column].max(loudest);
            roughest = self.roughness.row(window).0[column].max(roughest);
        }
        let (loudest, roughest) = (value(loudest), value(roughest));
        let is_sudden = loudest > SUDDEN_RISE * value(self.steady.0[column]);
        let recent = value(self.recent.0[column]);
        let risen = recent.max(if is_sudden { loudest } else { 0.0 });
        let explained =
            self.quiet_level(column) * (roughest / value(self.quiet[1].0[column])).max(1.0);
        let steady = value(self.steady.0[column]).min(STEADY_MARGIN * explained);
        steady
            .max(risen.min(RISE_MARGIN * explained))
            .min(
                self.burst_ceiling(column, self.bursts.is_sure())
                    .max(LEVEL_PER_ROUGHNESS * roughest),
            )
            .max(LEAST_MEDIAN)
            / MEDIAN_PER_DEVIATION
    }

    /// The least that [`Self::deviation`] can be just now, or once a burst at the start is sure.
    #[inline(always)]
    pub(super) fn least_deviation(&self, column: usize) -> f32 {
        self.steady_deviation(column)
            .min(self.burst_ceiling(column, true) / MEDIAN_PER_DEVIATION)
            .max(LEAST_MEDIAN / MEDIAN_PER_DEVIATION)
    }

    /// A channel's standard deviation over the last second, apart from bursts. A flat one has 0.
    #[inline(always)]
    pub(super) fn steady_deviation(&self, column: usize) -> f32 {
        let steady =
            value(self.steady.0[column]).min(self.burst_ceiling(column, self.bursts.is_sure()));
        steady.min(STEADY_MARGIN * self.quiet_level(column)) / MEDIAN_PER_DEVIATION
    }

    /// The highest level that a burst allows. It is infinite without one.
    #[inline(always)]
    fn burst_ceiling(&self, column: usize, is_believed: bool) -> f32 {
        let roughness = value(self.burst[1].0[column]);
        match self.burst[0].0[column] {
            height @ 1.. if is_believed => {
                (LEVEL_PER_HEIGHT * value(height)).max(LEVEL_PER_ROUGHNESS * roughness)
            }
            _ => f32::INFINITY,
        }
    }

    /// Infinite while no moment has shown it.
    #[inline(always)]
    fn quiet_level(&self, column: usize) -> f32 {
        match self.quiet[0].0[column] {
            0 | Magnitude::MAX => f32::INFINITY,
            level => value(level),
        }
    }
}
