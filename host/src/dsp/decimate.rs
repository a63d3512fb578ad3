//! Keeps every nth frame, after a symmetric low-pass filter, which shifts no time.

use std::f64::consts::PI;

use super::stage::{Blocks, Run, Stage, next_multiple};
use super::stretch::{Mirror, Stretch};
use super::vector::{nearest, vectorised, weighted_sum, widen};
use crate::simd::Group;

/// Waves up to this share of the output rate pass, and those from half of it on are stopped.
const PASSED: f64 = 0.4;
/// How far down they are stopped. Each step of a decimation then errs by 0.02% in its pass band.
const STOP_DECIBELS: f64 = 75.0;
/// About so many rows are turned into floats at a time, so that they stay in cache.
const TILE_ROWS: usize = 256;

/// One step of a decimation. The edges are shares of its output rate.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub factor: usize,
    passed: f64,
    stopped: f64,
}

/// The steps that decimate by `factor` in all.
///
/// A sharp filter is long, so it runs last, at a low rate. The step before it need only stop what
/// would fold into its pass band.
pub(super) fn steps(factor: usize) -> Vec<Step> {
    let sharp = |factor| Step {
        factor,
        passed: PASSED,
        stopped: 0.5,
    };
    match (2..factor).find(|&last| factor.is_multiple_of(last)) {
        _ if factor == 1 => Vec::new(),
        None => vec![sharp(factor)],
        Some(last) => {
            let first = Step {
                factor: factor / last,
                passed: PASSED / last as f64,
                stopped: 1.0 - 0.5 / last as f64,
            };
            vec![first, sharp(last)]
        }
    }
}

pub(super) struct Decimator {
    factor: usize,
    /// How far the filter reaches each way, in frames.
    reach: usize,
    /// From `-reach` to `reach + 1`, which makes their number even.
    weights: Vec<f32>,
    /// How many outputs are gathered before they are computed.
    batch: i64,
    stretch: Stretch,
    /// The position of the next output, at the output's rate.
    next: i64,
    tile: Vec<Group<f32>>,
    output: Blocks,
}

impl Decimator {
    /// The filter is a sinc under a Kaiser window.
    pub(super) fn new(step: Step, channels: usize, causal: bool) -> Self {
        let (factor, passed, stopped) = (step.factor, step.passed, step.stopped);
        let transition = 2.0 * PI * (stopped - passed) / factor as f64;
        let reach = ((STOP_DECIBELS - 8.0) / (2.285 * transition) / 2.0).ceil() as usize + 1;
        let cutoff = PI * (passed + stopped) / factor as f64;
        let shape = 0.1102 * (STOP_DECIBELS - 8.7);
        let weight = |tap: usize| {
            let at = tap as f64 - reach as f64;
            let sinc = if tap == reach {
                cutoff
            } else {
                (cutoff * at).sin() / at
            };
            sinc * bessel_i0(shape * (1.0 - (at / reach as f64).powi(2)).sqrt())
        };
        let weights = Vec::from_iter((0..=2 * reach).map(weight).chain([0.0]));
        let sum: f64 = weights.iter().sum();
        Self {
            factor,
            reach,
            weights: weights.iter().map(|weight| (weight / sum) as f32).collect(),
            batch: if causal {
                1
            } else {
                Self::tile_outputs(factor, reach) as i64
            },
            stretch: Stretch::new(channels, factor),
            next: 0,
            tile: Vec::new(),
            output: Blocks::new(channels),
        }
    }

    fn tile_outputs(factor: usize, reach: usize) -> usize {
        TILE_ROWS.max(4 * reach).div_ceil(factor)
    }

    /// It follows the slope over the shortest wave that the output can hold.
    fn mirror(&self) -> Mirror {
        Mirror::Tilted(2 * self.factor + 1)
    }

    /// The first output at or after an input's `position`.
    fn output_from(&self, position: i64) -> i64 {
        next_multiple(position - 1, self.factor) / self.factor as i64
    }

    fn filter(&mut self, end: i64) {
        if end <= self.next {
            return;
        }
        let (factor, taps) = (self.factor, self.weights.len());
        let start = self.next * factor as i64 - self.reach as i64;
        let tile_outputs = Self::tile_outputs(factor, self.reach);
        self.tile
            .resize(tile_outputs * factor + taps, Group::default());
        vectorised!(simd => {
            for (group, output) in self.output.add(self.next..end).enumerate() {
                let mut start = start;
                for output in output.chunks_mut(tile_outputs) {
                    let end = start + ((output.len() - 1) * factor + taps) as i64;
                    let tile = widen(simd, self.stretch.rows(group, start..end), &mut self.tile);
                    for (index, row) in output.iter_mut().enumerate() {
                        *row = nearest(weighted_sum(simd, &self.weights, &tile[index * factor..]));
                    }
                    start += (output.len() * factor) as i64;
                }
            }
        });
        self.next = end;
        // The last rows also make the mirror image, if the stretch ends here.
        (self.stretch).forget_before((end - 1) * factor as i64 - self.reach as i64 - 2);
    }
}

impl Stage for Decimator {
    fn push(&mut self, first: i64, codes: &[i16]) {
        if self.stretch.is_broken_by(first) {
            self.finish();
        }
        if self.stretch.is_empty() {
            self.next = self.output_from(first);
        }
        self.stretch.append(first, codes);
        let end = self.output_from(self.stretch.frames().end - self.reach as i64 - 1);
        if end >= self.next + self.batch && self.stretch.mirror_start(self.reach, self.mirror()) {
            self.filter(end);
        }
    }

    fn finish(&mut self) {
        let end = self.output_from(self.stretch.frames().end);
        if !self.stretch.is_empty() && end > self.next {
            self.stretch
                .mirror_ends([self.reach, self.reach + 1], [self.mirror(); 2]);
            self.filter(end);
        }
        self.stretch.clear();
    }

    fn pull(&mut self) -> Option<Run> {
        self.output.pull()
    }

    fn reach(&self) -> usize {
        self.reach + self.factor + 2
    }
}

fn bessel_i0(x: f64) -> f64 {
    let terms = (1..40).scan(1.0, |term, k| {
        *term *= (x / 2.0 / f64::from(k)).powi(2);
        Some(*term)
    });
    1.0 + terms.sum::<f64>()
}
