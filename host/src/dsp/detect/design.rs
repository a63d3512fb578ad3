//! Designs the detector's filter: a short mean of the samples, less a baseline.
//!
//! The baseline is a weighted sum of a few long means. Its weights are fitted so that the whole is
//! near a Butterworth band of zero phase, and nearest where the signal is largest: at mains hum and
//! below. A live filter is the same fit, with less of the future to look at.

use std::f64::consts::TAU;

use super::noise::WINDOW_SAMPLES;
use super::{DetectError, Settings, Sign};

/// Below this rate a spike can fall between two samples.
pub(crate) const LEAST_RATE_HZ: f64 = 4000.0;
/// A triangular mean that reaches n frames each way halves a wave of this many cycles in n frames.
const HALF_AMPLITUDE: f64 = 0.443;
/// A live spike is given within this time.
const LIVE_SECONDS: f64 = 0.001;
/// The share of that time that confirms a peak. The filter has the rest. The second is for both
/// signs, where the ringing before a spike must not be taken for it.
const CONFIRMING_SHARES: [f64; 2] = [0.24, 0.5];

/// All lengths are in frames.
pub(super) struct Design {
    /// How far the short mean reaches. 1 is the sample itself.
    pub short: usize,
    /// The baseline is computed at every `step`th frame, and is straight in between.
    pub step: usize,
    /// How far each long mean reaches, which is also how far apart they lie: some whole steps.
    pub long: usize,
    /// The long means' weights, oldest first.
    pub weights: Vec<f32>,
    /// How far the baseline looks ahead, and how far back: whole steps.
    pub ahead: usize,
    pub back: usize,
    /// How much of the filtered signal after a peak is seen before the peak is judged.
    pub after_peak: usize,
    /// One period of the band's lower edge, which is how long the filter rings.
    pub period: usize,
    /// The noise is sampled at every `stride`th frame: some whole steps. Nearer ones tell little that
    /// is new.
    pub stride: usize,
}

impl Design {
    pub(super) fn new(rate_hz: f64, settings: &Settings) -> Result<Self, DetectError> {
        let (low_hz, high_hz) = (settings.low_hz, settings.high_hz);
        let period = rate_hz / low_hz;
        if !(LEAST_RATE_HZ..=1e6).contains(&rate_hz) {
            return Err(DetectError::Rate(rate_hz));
        } else if !((3.0..=500.0).contains(&period) && high_hz >= 2.0 * low_hz) {
            return Err(DetectError::Band {
                low_hz,
                high_hz,
                rate_hz,
            });
        }
        let whole = |frames: f64| (frames.round() as usize).max(1);
        let step = whole(period.min(rate_hz / 300.0) / 25.0);
        let short = whole(HALF_AMPLITUDE * rate_hz / high_hz);
        let mut design = Self {
            short: short.max(if high_hz < rate_hz / 2.0 { 2 } else { 1 }),
            step,
            long: step * whole(period / 5.0 / step as f64),
            weights: Vec::new(),
            ahead: 0,
            back: 0,
            after_peak: whole(period),
            period: whole(period),
            stride: step * whole(period / 25.0 / step as f64),
        };
        design.ahead = design.long * (whole(period / design.long as f64) + 1);
        design.back = design.ahead;
        if settings.live {
            let budget = (LIVE_SECONDS * rate_hz) as usize;
            let share = CONFIRMING_SHARES[usize::from(settings.sign == Sign::Both)];
            design.after_peak = whole(share * budget as f64);
            // A frame may have to wait for the next step.
            design.ahead = ((budget - design.after_peak + 2) / step - 1) * step;
            design.short = design.short.min(design.ahead);
            design.long = step * whole(period / 25.0 / step as f64).min(design.ahead / step);
            let span = design.long * whole(2.0 * period / design.long as f64);
            let least = design.ahead + design.long - design.ahead % design.long;
            design.back = span.saturating_sub(design.ahead).max(least);
        }
        design.weights = design.fit(period, rate_hz);
        Ok(design)
    }

    /// The length of a noise window.
    pub(super) fn window(&self) -> usize {
        self.stride * WINDOW_SAMPLES
    }

    /// The search adds this to the caller's positions, so that position 0 is the last of a step and
    /// has an exact baseline.
    pub(super) fn shift(&self) -> i64 {
        self.step as i64 - 1
    }

    /// How many frames after a step must have come before it can be filtered.
    pub(super) fn lead(&self) -> i64 {
        self.ahead.max(self.short).max(2) as i64 - 1
    }

    /// Where each long mean is centred, from the frame whose baseline it is.
    fn centres(&self) -> impl Iterator<Item = i64> {
        let (count, long) = ((self.ahead + self.back) / self.long - 1, self.long as i64);
        let newest = self.ahead as i64 - long;
        (0..count as i64)
            .rev()
            .map(move |older| newest - older * long)
    }

    /// Weighted least squares over frequency.
    fn fit(&self, period: f64, rate_hz: f64) -> Vec<f32> {
        let centres = Vec::from_iter(self.centres().map(|centre| centre as f64));
        // A term of the equations depends only on how far apart its two means are.
        let [mut by_distance, mut goals] = [(); 2].map(|()| vec![0.0; centres.len()]);
        let mean = |reach: usize, angle: f64| {
            ((angle * reach as f64 / 2.0).sin() / (reach as f64 * (angle / 2.0).sin())).powi(2)
        };
        // In sixtieths of the lower edge, up to where the long means are too sparse to follow.
        for sixtieths in 0..(60.0 * period / self.long.max(2) as f64) as usize {
            let share = (sixtieths as f64 + 0.5) / 60.0;
            let (angle, hz) = (TAU * share / period, share / period * rate_hz);
            let is_hum = (47.0..63.0).contains(&hz) && share < 0.4;
            let slow = 1.0 / ((share / 0.55).powi(6) + 1e-5);
            let importance = 1.0 + slow + if is_hum { 1e5 } else { 0.0 };
            let wanted = mean(self.short, angle) / (1.0 + share.powi(10));
            let long = mean(self.long, angle);
            for ((term, goal), centre) in by_distance.iter_mut().zip(&mut goals).zip(&centres) {
                *term += importance * long * long * (angle * (centre - centres[0])).cos();
                *goal += importance * long * wanted * (angle * centre).cos();
            }
        }
        let terms = |row: usize| (0..goals.len()).map(move |column| row.abs_diff(column));
        let equation = |row| {
            terms(row)
                .map(|apart| by_distance[apart])
                .chain([goals[row]])
                .collect()
        };
        let equations = (0..goals.len()).map(equation).collect();
        let weights = solve(equations);
        // With a sum of exactly 1, no offset passes.
        let sum: f64 = weights.iter().sum();
        weights.iter().map(|weight| (weight / sum) as f32).collect()
    }
}

/// Gauss-Jordan elimination. Least squares need no pivoting.
fn solve(mut equations: Vec<Vec<f64>>) -> Vec<f64> {
    for column in 0..equations.len() {
        let pivot = equations[column].clone();
        for (row, equation) in equations.iter_mut().enumerate() {
            let factor = if row == column {
                0.0
            } else {
                equation[column] / pivot[column]
            };
            for (term, pivot) in equation.iter_mut().zip(&pivot) {
                *term -= factor * pivot;
            }
        }
    }
    let rows = equations.iter().enumerate();
    rows.map(|(row, equation)| equation[equations.len()] / equation[row])
        .collect()
}
