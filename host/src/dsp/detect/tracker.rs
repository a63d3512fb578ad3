//! What is known of one group of channels, and the thresholds that follow from it.

use fearless_simd::Simd;

use super::Settings;
use super::design::Design;
use super::filter::Filter;
use super::noise::{Deviations, Noise, SETTLE_WINDOWS};
use crate::dsp::stretch::Row;
use crate::dsp::vector::{Floats, nearest, vectorised};
use crate::simd::{GROUP, Group};

/// A gate is this share of the threshold, which may fall before a peak is judged. The second is for
/// the first windows, when the threshold is hardly known.
const GATE_SHARES: [f32; 2] = [0.8, 0.55];

pub(super) struct Tracker {
    pub filter: Filter,
    pub noise: Noise,
    /// A peak must be higher than this to be worth judging.
    pub gates: Row,
    /// Those of the three windows that were closed last.
    thresholds: Group<f32>,
    pub steady_noise: Group<f32>,
}

impl Tracker {
    /// `kept` is as for the [`Filter`].
    pub(super) fn new(design: &Design, kept: usize, settings: &Settings) -> Self {
        let mut tracker = Self {
            filter: Filter::new(design, kept),
            noise: Noise::default(),
            gates: Group::default(),
            thresholds: Group::default(),
            steady_noise: Group::default(),
        };
        vectorised!(simd => tracker.set_limits(simd, settings, 0));
        tracker
    }

    /// Sets the gates and the thresholds, after so many `windows`.
    #[inline(always)]
    pub(super) fn set_limits<S: Simd>(&mut self, simd: S, settings: &Settings, windows: u64) {
        let factor = GATE_SHARES[usize::from(windows < SETTLE_WINDOWS)] * settings.threshold as f32;
        let deviations = self.noise.deviations(simd, windows.saturating_sub(3));
        // Rounded down, and kept within what `nearest` takes.
        let gates = Group::from_fn(|column| (factor * deviations.least.0[column] - 0.5).min(1e5));
        self.gates = nearest(Floats::load(simd, &gates.0));
        self.thresholds = thresholds(settings, &deviations);
        self.steady_noise = deviations.steady;
    }

    /// The thresholds in the three windows from `first` on.
    pub(super) fn thresholds_from(&self, settings: &Settings, first: u64) -> Group<f32> {
        vectorised!(simd => thresholds(settings, &self.noise.deviations(simd, first)))
    }
}

#[inline(always)]
fn thresholds(settings: &Settings, deviations: &Deviations) -> Group<f32> {
    Group::from_fn(|column| settings.threshold as f32 * deviations.local.0[column])
}

/// A channel's present threshold.
pub(super) fn threshold(groups: &[Tracker], channel: usize) -> f32 {
    groups[channel / GROUP].thresholds.0[channel % GROUP]
}
