//! The noise of one group's channels.
//!
//! Time is cut into windows of about 8 ms. Each has a level, which is the median magnitude of the
//! filtered signal, and a roughness, which is the mean magnitude of the input's second differences.
//! The noise is the median level of the last second, or a recent level where that is higher, as on
//! a channel that has just come alive.
//!
//! A burst of spikes has a high level too, and must not raise its own threshold. But spikes are
//! smooth, and noise is rough. So the noise may rise above that of the quietest moment of the last
//! ten seconds only about as far as the roughness has risen with it. A burst with no quiet moment
//! is known by its shape, and holds the threshold below its spikes. Whatever lasts and lacks that
//! shape is noise, however smooth.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u16x32};

use super::Sign;
use super::burst::Bursts;
use super::history::{History, Magnitude, NEARLY_ZERO, magnitudes, values, whole};
use crate::dsp::stretch::Row;
use crate::dsp::vector::{Codes, Floats, Ints, Pair, codes, floats};
use crate::simd::{GROUP, Group};

/// How many frames of a window are sampled.
pub(super) const WINDOW_SAMPLES: usize = 57;
/// The first peaks wait for this many windows.
pub(super) const SETTLE_WINDOWS: u64 = 35;
/// How many windows the steady estimate spans, and how many make a moment.
const STEADY_WINDOWS: usize = 129;
const MOMENT_WINDOWS: usize = 15;
/// How many moments the quietest is chosen from.
const MOMENTS: usize = 86;
/// How many windows back the estimate remembers.
pub(super) const MEMORY_WINDOWS: usize = (MOMENTS + 2) * MOMENT_WINDOWS;
/// One window around a peak sets the noise if it is so many times as loud as the steady estimate.
const SUDDEN_RISE: f32 = 4.0;
/// A smaller rise is followed at once by this share of the rise in roughness. That is enough to keep
/// the noise out, and leaves room for the roughness that spikes add.
const ROUGH_SHARE: f32 = 0.75;
/// By these factors the steady estimate, and a sudden rise, may exceed what the roughness explains.
const STEADY_MARGIN: f32 = 1.5;
const RISE_MARGIN: f32 = 1.1;
/// The median level of noise is about so many times the level that nine of ten windows reach.
const LASTING_MARGIN: f32 = 1.3;
/// In a burst the level is at most this share of the spikes' height, which puts the default
/// threshold at 0.6 of it. But it is at least the [`floor`].
const LEVEL_PER_HEIGHT: f32 = 0.08;
/// Pulses under so many times the floor would pass that threshold only by chance, and are no burst.
const LEAST_HEIGHT_PER_FLOOR: f32 = 8.0;
/// The median magnitude of normal noise, in standard deviations.
const MEDIAN_PER_DEVIATION: f32 = 0.6745;
/// The least median, in codes: far below any amplifier's, and above a flat channel's flicker.
const LEAST_MEDIAN: f32 = 1.5;

/// Each channel's noise, as a standard deviation in codes.
#[derive(Default)]
pub(super) struct Deviations {
    /// In three windows. A peak in the middle one is judged by it.
    pub local: Group<f32>,
    /// Over the last second, apart from bursts. A flat channel has 0.
    pub steady: Group<f32>,
    /// The least that `local` can be just now, or once a burst at the start is sure.
    pub least: Group<f32>,
}

#[derive(Default)]
pub(super) struct Noise {
    /// The open window: its samples, and the sum and number of its second differences.
    samples: History<WINDOW_SAMPLES>,
    rough_sums: Group<i32>,
    pub frames: usize,
    /// By window.
    levels: History<STEADY_WINDOWS>,
    recent_levels: History<MOMENT_WINDOWS>,
    lasting_levels: History<{ SETTLE_WINDOWS as usize }>,
    roughness: History<{ SETTLE_WINDOWS as usize + 1 }>,
    recent_roughness: History<MOMENT_WINDOWS>,
    /// By moment: the level and the roughness.
    moments: [History<MOMENTS>; 2],
    /// The medians of `levels`, `roughness` and `recent_levels`.
    steady: Group<Magnitude>,
    steady_roughness: Group<Magnitude>,
    recent: Group<Magnitude>,
    /// A level that nearly all of `lasting_levels` reach, or 0 if they may be a burst's.
    lasting: Group<Magnitude>,
    /// The quietest moment's level and roughness.
    quiet: [Group<Magnitude>; 2],
    pub bursts: Bursts,
    /// Each window's [`floor`].
    floors: History<{ SETTLE_WINDOWS as usize + 1 }>,
    /// The median of those, and the height in codes of a burst's spikes or 0.
    floor: Group<Magnitude>,
    burst_heights: Row,
}

impl Noise {
    #[inline(always)]
    pub(super) fn sample<S: Simd>(&mut self, filtered: Floats<S>) {
        self.samples.push(magnitudes(filtered));
    }

    /// Takes the summed sizes of a few frames' second differences.
    #[inline(always)]
    pub(super) fn add_roughness<S: Simd>(&mut self, sums: u16x32<S>) {
        let (low, high) = sums.widen();
        let total = Ints::load(sums.simd, &self.rough_sums.0) + Pair(low.bitcast(), high.bitcast());
        total.store(&mut self.rough_sums.0);
    }

    /// Ends the open window, which has this `number` in time. One that is not full borrows samples
    /// from the one before.
    #[inline(always)]
    pub(super) fn close_window<S: Simd>(
        &mut self,
        simd: S,
        number: i64,
        is_settling: bool,
        sign: Sign,
    ) {
        let (level, frames) = (
            self.samples.medians(simd, &self.recent),
            std::mem::take(&mut self.frames) as f32,
        );
        let sums = floats(Ints::load(simd, &std::mem::take(&mut self.rough_sums).0));
        let roughness = sums * Floats::splat(simd, 1.0 / frames);
        let floor = floor(roughness, self.bursts.close_window(simd, sign));
        let roughness = magnitudes(roughness);
        self.floors.push(floor);
        self.levels.push(level);
        self.recent_levels.push(level);
        self.lasting_levels.push(level);
        self.roughness.push(roughness);
        self.recent_roughness.push(roughness);
        self.recent = self.recent_levels.medians(simd, &self.recent);
        let ends_a_moment = (number + 1) % MOMENT_WINDOWS as i64 == 0;
        if ends_a_moment || is_settling {
            self.steady = self.levels.medians(simd, &self.recent);
            self.steady_roughness = self.roughness.medians(simd, &roughness);
            self.floor = self.floors.medians(simd, &floor);
            self.burst_heights = self.bursts.heights(simd);
        }
        if ends_a_moment && self.recent_levels.rows().len() == MOMENT_WINDOWS {
            self.close_moment(simd);
        }
    }

    #[inline(always)]
    fn close_moment<S: Simd>(&mut self, simd: S) {
        let windows = self.lasting_levels.rows().len();
        if windows == SETTLE_WINDOWS as usize {
            let lasting = codes(simd, &self.lasting_levels.ranked(simd, windows / 10));
            let lasting = (self.bursts.are_even(simd)).select(lasting, Codes::splat(simd, 0));
            self.lasting = Group(lasting.to_array());
        }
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
        self.moments[1].push(
            self.recent_roughness
                .medians(simd, self.roughness.row(u64::MAX)),
        );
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

    /// The deviations, with the three windows from `first` on.
    #[inline(always)]
    pub(super) fn deviations<S: Simd>(&self, simd: S, first: u64) -> Deviations {
        let (loudest, roughest) = (self.levels.largest(first), self.roughness.largest(first));
        let (floors, mut deviations) = (self.floors.largest(first), Deviations::default());
        let (zero, infinity) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, f32::INFINITY));
        for half in 0..2 {
            let (steady, recent) = (
                values(simd, &self.steady, half),
                values(simd, &self.recent, half),
            );
            let lasting = values(simd, &self.lasting, half) * LASTING_MARGIN;

            // A spike must not raise its own threshold, so its own window is left out here.
            let beside = values(simd, self.roughness.row(first), half).max(values(
                simd,
                self.roughness.row(first + 2),
                half,
            ));
            let rougher = beside / values(simd, &self.steady_roughness, half);
            let loudest = values(simd, &loudest, half);
            let is_sudden = loudest.simd_gt(steady * SUDDEN_RISE);
            let risen = is_sudden.select(loudest, loudest.min(steady * rougher * ROUGH_SHARE));

            // There is no limit until a moment has shown the quiet level.
            let quiet = whole(simd, &self.quiet[0], half);
            let is_unknown = quiet.simd_eq(0) | quiet.simd_eq(i32::from(Magnitude::MAX));
            let quiet = is_unknown.select(infinity, values(simd, &self.quiet[0], half));
            let rougher = values(simd, &roughest, half) / values(simd, &self.quiet[1], half);
            let explained = quiet * rougher.max(1.0);

            // The highest level that a burst allows.
            let height: f32x16<S> = whole(simd, &self.burst_heights, half).to_float();
            let floor = values(simd, &self.floor, half);
            let is_burst = height.simd_gt(floor * LEAST_HEIGHT_PER_FLOOR);
            let likely_ceiling = is_burst.select((height * LEVEL_PER_HEIGHT).max(floor), infinity);
            let ceiling = if self.bursts.is_sure() {
                likely_ceiling
            } else {
                infinity
            };

            let local = (steady.min(explained * STEADY_MARGIN))
                .max(risen.max(recent).min(explained * RISE_MARGIN))
                .max(recent.min(lasting))
                .min(ceiling.max(values(simd, &floors, half)));
            let steady = steady.min(ceiling).min(lasting.max(quiet * STEADY_MARGIN));
            for (deviations, levels) in [
                (&mut deviations.local, local.max(LEAST_MEDIAN)),
                (
                    &mut deviations.steady,
                    steady.simd_gt(NEARLY_ZERO).select(steady, zero),
                ),
                (
                    &mut deviations.least,
                    steady.min(likely_ceiling).max(LEAST_MEDIAN),
                ),
            ] {
                (levels / MEDIAN_PER_DEVIATION)
                    .store_slice(&mut deviations.0[half * GROUP / 2..][..GROUP / 2]);
            }
        }
        deviations
    }
}

/// About the level of the noise under a burst, from two measures that spikes add little to: the
/// roughness, and the mean second difference of the window's samples, which lie further apart.
///
/// The level of white noise is a fifth of its roughness. An amplifier's noise falls off at high
/// frequencies, and its level is about half. The second measure shows where between them it lies.
#[inline(always)]
fn floor<S: Simd>(roughness: Floats<S>, bend: Floats<S>) -> Group<Magnitude> {
    let simd = roughness.0.simd;
    let white = magnitudes(roughness * Floats::splat(simd, 0.2));
    let amplifier = magnitudes(roughness * Floats::splat(simd, 0.5));
    let fitted = bend * Floats::splat(simd, 0.53) - roughness * Floats::splat(simd, 0.12);
    let fitted = magnitudes(Pair(fitted.0.max(0.0), fitted.1.max(0.0)));
    Group::from_fn(|at| fitted.0[at].max(white.0[at]).min(amplifier.0[at]))
}
