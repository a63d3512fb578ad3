//! What is known of one group of channels, and the thresholds that follow from it.

use super::Settings;
use super::design::Design;
use super::filter::Filter;
use super::noise::{Noise, SETTLE_WINDOWS};
use crate::dsp::stretch::Row;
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
}

impl Tracker {
    /// `kept` is as for the [`Filter`].
    pub(super) fn new(design: &Design, kept: usize, settings: &Settings) -> Self {
        let mut tracker = Self {
            filter: Filter::new(design, kept),
            noise: Noise::default(),
            gates: Group::default(),
            thresholds: Group::default(),
        };
        tracker.set_limits(settings, 0);
        tracker
    }

    /// Sets the gates and the thresholds, after so many `windows`.
    #[inline(always)]
    pub(super) fn set_limits(&mut self, settings: &Settings, windows: u64) {
        let factor = GATE_SHARES[usize::from(windows < SETTLE_WINDOWS)] * settings.threshold as f32;
        let gates = Group::from_fn(|column| factor * self.noise.least_deviation(column));
        self.gates = Group::from_fn(|column| gates.0[column] as i16);
        self.thresholds = self.thresholds_from(settings, windows.saturating_sub(3));
    }

    /// The thresholds in the three windows from `first` on.
    #[inline(always)]
    pub(super) fn thresholds_from(&self, settings: &Settings, first: u64) -> Group<f32> {
        let deviations = self.noise.deviations(first);
        Group::from_fn(|column| settings.threshold as f32 * deviations.0[column])
    }
}

/// A channel's present threshold.
pub(super) fn threshold(groups: &[Tracker], channel: usize) -> f32 {
    groups[channel / GROUP].thresholds.0[channel % GROUP]
}
