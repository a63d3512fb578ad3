//! Filters one group of channels.
//!
//! The work goes by steps of a few frames. Step n begins at position `n * design.step`, and its
//! baseline is computed at its last frame.
//!
//! With the samples summed twice over, a triangular mean of any width is three look-ups. The sums
//! are integers that wrap, so they never drift, and a new stretch need not clear them.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u16x32;

use super::design::Design;
use super::noise::Noise;
use super::ring::{Ring, ring};
use crate::dsp::stretch::{Row, Stretch};
use crate::dsp::vector::{Codes, Floats, Ints, codes, floats, ints, nearest};
use crate::simd::Group;

/// The steps that hold some frames to be filtered. They are the same for every group.
#[derive(Default)]
pub(super) struct Batch {
    steps: Range<i64>,
    starts_stretch: bool,
    /// How many steps come before the first whose last frame is a sample of the noise.
    unsampled: usize,
    /// Room for one group's baselines.
    baselines: Vec<Group<f32>>,
}

impl Batch {
    pub(super) fn set(&mut self, design: &Design, frames: Range<i64>, starts_stretch: bool) {
        let step = design.step as i64;
        self.steps = frames.start.div_euclid(step)..(frames.end - 1).div_euclid(step) + 1;
        self.starts_stretch = starts_stretch;
        self.unsampled = (-self.steps.start).rem_euclid(design.stride as i64 / step) as usize;
        let count = (self.steps.end - self.steps.start) as usize;
        self.baselines.resize(count, Group::default());
    }
}

pub(super) struct Filter {
    /// The samples so far, summed once and twice.
    sums: [Group<i32>; 2],
    /// Rings by step: the double sums, and the long means.
    double_sums: Vec<Group<i32>>,
    means: Vec<Group<f32>>,
    /// The latest step's baseline.
    baseline: Row,
    /// The filtered signal, to within a code, from the position `front` on.
    filtered: Vec<Row>,
    front: i64,
    /// How many frames before a batch stay readable.
    kept: usize,
}

impl Filter {
    pub(super) fn new(design: &Design, kept: usize) -> Self {
        Self {
            sums: Default::default(),
            double_sums: ring(2 * design.long / design.step + 1),
            means: ring((design.back + design.ahead + design.window()) / design.step + 3),
            baseline: Row::default(),
            filtered: vec![Row::default(); kept + design.window()],
            front: 0,
            kept,
        }
    }

    #[inline(always)]
    pub(super) fn rows(&self, positions: Range<i64>) -> &[Row] {
        let index = |position: i64| (position - self.front) as usize;
        &self.filtered[index(positions.start)..index(positions.end)]
    }

    /// Filters the next steps, which lie in one window, and has `noise` measure them.
    #[inline(always)]
    pub(super) fn run<S: Simd>(
        &mut self,
        simd: S,
        design: &Design,
        input: (&Stretch, usize),
        batch: &mut Batch,
        noise: &mut Noise,
    ) {
        // The usual lengths get loops of their own.
        match (design.step, design.short) {
            (4, 2) => self.run_with(simd, design, (4, 2), input, batch, noise),
            lengths => self.run_with(simd, design, lengths, input, batch, noise),
        }
    }

    #[inline(always)]
    fn run_with<S: Simd>(
        &mut self,
        simd: S,
        design: &Design,
        (step, short): (usize, usize),
        (stretch, group): (&Stretch, usize),
        batch: &mut Batch,
        noise: &mut Noise,
    ) {
        let [ahead, back, apart] =
            [design.ahead, design.back, design.long].map(|it| (it / step) as i64);
        let (steps, position) = (&batch.steps, |number: i64| number * step as i64);
        let (start, end) = (position(steps.start), position(steps.end));
        let first = steps.start
            + if batch.starts_stretch {
                -1 - back
            } else {
                ahead
            };
        let rows = stretch.rows(group, position(first) - 1..position(steps.end + ahead) - 1);
        self.add_means(simd, design, step, rows, first);

        // The oldest mean in the baseline of the step before the batch.
        let oldest = steps.start - 1 + ahead - design.weights.len() as i64 * apart;
        if batch.starts_stretch {
            self.front = start;
            self.baseline = nearest(weigh(simd, &design.weights, &self.means, oldest, apart));
        } else if (end - self.front) as usize > self.filtered.len() {
            let stale = (start - self.front) as usize - self.kept;
            self.filtered.copy_within(stale..stale + self.kept, 0);
            self.front += stale as i64;
        }
        let filtered =
            &mut self.filtered[(start - self.front) as usize..(end - self.front) as usize];
        let reach = short.max(2) - 1;
        let rows = stretch.rows(group, start - reach as i64..end + reach as i64);
        let (means, weights) = (&self.means[..], &design.weights[..]);
        for (baseline, oldest) in batch.baselines.iter_mut().zip(oldest + 1..) {
            weigh(simd, weights, means, oldest, apart).store(&mut baseline.0);
        }
        let (mut baseline, mut unsampled) = (codes(simd, &self.baseline), batch.unsampled);
        let steps_a_sample = design.stride / step;
        let starts = (0..).step_by(step);
        for ((filtered, exact), at) in filtered
            .chunks_exact_mut(step)
            .zip(&batch.baselines)
            .zip(starts)
        {
            let (rows, exact) = (
                &rows[at..][..step + 2 * reach],
                Floats::load(simd, &exact.0),
            );
            let before = std::mem::replace(&mut baseline, codes(simd, &nearest(exact)));
            // Whatever is small is counted in quarters of a code, so that all fits 16 bits.
            let mut slope = baseline.saturating_sub(before);
            if step != 4 {
                let per_frame = Floats::splat(simd, 4.0 / step as f32);
                slope = codes(simd, &nearest(widened(slope) * per_frame));
            }
            // How far the baseline has yet to rise, and a half for rounding.
            let (mut rise, mut roughness) = (Codes::splat(simd, 2), u16x32::splat(simd, 0));
            for frame in (0..step).rev() {
                let around = &rows[frame..][..2 * reach + 1];
                let here = codes(simd, &around[reach]);
                let bend = (codes(simd, &around[reach + 1]).saturating_sub(here))
                    .saturating_sub(here.saturating_sub(codes(simd, &around[reach - 1])));
                let smoothing = if short == 2 {
                    bend
                } else {
                    smoothing(simd, around, short)
                };
                let small = smoothing.saturating_add(rise) >> 2;
                let value = here.saturating_sub(baseline).saturating_add(small);
                filtered[frame] = Group(value.to_array());
                rise = rise.saturating_add(slope);
                roughness = roughness.saturating_add(bend.abs().bitcast::<u16x32<S>>());
                if frame == step - 1 && unsampled == 0 {
                    let quarter = Floats::splat(simd, 0.25);
                    noise.sample(widened(smoothing).mul_add(quarter, widened(here) - exact));
                }
            }
            noise.add_roughness(roughness);
            unsampled = unsampled.checked_sub(1).unwrap_or(steps_a_sample - 1);
        }
        self.baseline = Group(baseline.to_array());
        let sampled = filtered
            .get((batch.unsampled + 1) * step - 1..)
            .unwrap_or_default();
        noise
            .bursts
            .sample(simd, sampled.iter().step_by(design.stride));
        noise.frames += filtered.len();
    }

    /// Takes the rows of the steps from number `first` on, each but for its last frame and with
    /// that of the step before.
    #[inline(always)]
    fn add_means<S: Simd>(
        &mut self,
        simd: S,
        design: &Design,
        step: usize,
        rows: &[Row],
        first: i64,
    ) {
        let (double_sums, means) = (&mut self.double_sums[..], &mut self.means[..]);
        let reach = (design.long / step) as i64;
        let scale = Floats::splat(simd, 1.0 / (design.long * design.long) as f32);
        let mut once = Ints::load(simd, &self.sums[0].0);
        let mut twice = Ints::load(simd, &self.sums[1].0);
        for (rows, number) in rows.chunks_exact(step).zip(first..) {
            for row in rows {
                once = once + ints(simd, row);
                twice = twice + once;
            }
            twice.store(&mut double_sums.at_mut(number).0);
            let centre = Ints::load(simd, &double_sums.at(number - reach).0);
            let oldest = Ints::load(simd, &double_sums.at(number - 2 * reach).0);
            let mean = floats(twice - centre - (centre - oldest)) * scale;
            mean.store(&mut means.at_mut(number - reach).0);
        }
        once.store(&mut self.sums[0].0);
        twice.store(&mut self.sums[1].0);
    }
}

/// The weighted sum of the `means` that lie so many steps `apart`, from the `oldest` on.
#[inline(always)]
fn weigh<S: Simd>(
    simd: S,
    weights: &[f32],
    means: &[Group<f32>],
    oldest: i64,
    apart: i64,
) -> Floats<S> {
    // Two sums, so that neither waits for its own last step.
    let ([mut even, mut odd], mut number) = ([Floats::splat(simd, 0.0); 2], oldest);
    for &weight in weights {
        let mean = Floats::load(simd, &means.at(number).0);
        (even, odd) = (odd, mean.mul_add(Floats::splat(simd, weight), even));
        number += apart;
    }
    even + odd
}

/// How far the short mean lies above the middle one of `rows`, in quarters of a code.
#[inline(always)]
fn smoothing<S: Simd>(simd: S, rows: &[Row], short: usize) -> Codes<S> {
    // Growing boxes around the frame add up to a triangle.
    let middle = rows.len() / 2;
    let [here, mut sum, mut inner] = [ints(simd, &rows[middle]); 3];
    for out in 1..short {
        inner = inner + ints(simd, &rows[middle - out]) + ints(simd, &rows[middle + out]);
        sum = sum + inner;
    }
    let mean = floats(sum) * Floats::splat(simd, 1.0 / (short * short) as f32);
    codes(
        simd,
        &nearest((mean - floats(here)) * Floats::splat(simd, 4.0)),
    )
}

#[inline(always)]
fn widened<S: Simd>(values: Codes<S>) -> Floats<S> {
    floats(ints(values.simd, &Group(values.to_array())))
}
