//! One group's filtered signal.
//!
//! With the samples summed twice over, a triangular mean of any width is three look-ups. The sums
//! are integers that wrap, so they never drift, and a new stretch need not clear them.

use std::ops::{Index, IndexMut, Range};

use fearless_simd::Simd;

use super::design::Design;
use crate::dsp::stretch::{Row, Stretch};
use crate::dsp::vector::{Floats, Ints, floats, ints};
use crate::simd::Group;

/// The latest values of a sequence, by their numbers in it.
pub(super) struct Ring<T>(Vec<T>);

impl<T: Clone + Default> Ring<T> {
    pub(super) fn new(least: usize) -> Self {
        Self(vec![T::default(); least.next_power_of_two()])
    }
}

impl<T> Index<i64> for Ring<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, number: i64) -> &T {
        &self.0[number as usize & (self.0.len() - 1)]
    }
}

impl<T> IndexMut<i64> for Ring<T> {
    #[inline(always)]
    fn index_mut(&mut self, number: i64) -> &mut T {
        let slot = number as usize & (self.0.len() - 1);
        &mut self.0[slot]
    }
}

pub(super) struct Levels {
    /// The next step whose double sum is due. Step n is at position `n * design.step`.
    next_step: i64,
    /// The samples before that step, summed once and twice.
    sums: [Group<i32>; 2],
    /// By step: the double sums, and the long means.
    double_sums: Ring<Group<i32>>,
    means: Ring<Group<f32>>,
    /// The baseline at the latest step that needed one, and its slope up to there.
    baseline: [Group<f32>; 2],
    baseline_step: i64,
    /// By position: the filtered signal.
    pub filtered: Ring<Group<f32>>,
}

impl Levels {
    /// `batch` is the most frames that are filtered at a time, and `kept` how many stay readable.
    pub(super) fn new(design: &Design, batch: usize, kept: usize) -> Self {
        Self {
            next_step: 0,
            sums: Default::default(),
            double_sums: Ring::new(2 * design.long / design.step + 1),
            means: Ring::new((design.back + design.ahead + batch) / design.step + 3),
            baseline: Default::default(),
            baseline_step: 0,
            filtered: Ring::new(kept),
        }
    }

    /// Starts a stretch whose first frame is at `position`.
    pub(super) fn restart(&mut self, design: &Design, position: i64) {
        let step = position.div_euclid(design.step as i64);
        self.next_step = step - (design.back / design.step) as i64;
        self.baseline_step = step - 1;
    }

    /// Filters the next frames.
    #[inline(always)]
    pub(super) fn filter<S: Simd>(
        &mut self,
        simd: S,
        design: &Design,
        input: (&Stretch, usize),
        frames: Range<i64>,
    ) {
        let (stretch, group) = input;
        let (step, short) = (design.step as i64, design.short as i64);
        let last_step = (frames.end - 1 + step - 1).div_euclid(step) + design.ahead as i64 / step;
        let rows = stretch.rows(group, (self.next_step - 1) * step..last_step * step);
        self.add_means(simd, design, rows);
        let rows = stretch.rows(group, frames.start - short + 1..frames.end + short - 1);
        match design.short {
            // The usual reach gets a loop of its own.
            2 => self.subtract_baseline(simd, design, 2, rows, frames.start),
            short => self.subtract_baseline(simd, design, short, rows, frames.start),
        }
    }

    #[inline(always)]
    fn add_means<S: Simd>(&mut self, simd: S, design: &Design, rows: &[Row]) {
        let reach = (design.long / design.step) as i64;
        let scale = Floats::splat(simd, 1.0 / (design.long * design.long) as f32);
        let mut once = Ints::load(simd, &self.sums[0].0);
        let mut twice = Ints::load(simd, &self.sums[1].0);
        for (rows, step) in rows.chunks_exact(design.step).zip(self.next_step..) {
            for row in rows {
                once = once + ints(simd, row);
                twice = twice + once;
            }
            twice.store(&mut self.double_sums[step].0);
            let centre = Ints::load(simd, &self.double_sums[step - reach].0);
            let first = Ints::load(simd, &self.double_sums[step - 2 * reach].0);
            (floats(twice - centre - (centre - first)) * scale)
                .store(&mut self.means[step - reach].0);
        }
        self.next_step += (rows.len() / design.step) as i64;
        once.store(&mut self.sums[0].0);
        twice.store(&mut self.sums[1].0);
    }

    #[inline(always)]
    fn subtract_baseline<S: Simd>(
        &mut self,
        simd: S,
        design: &Design,
        short: usize,
        rows: &[Row],
        first: i64,
    ) {
        let (step, scale) = (
            design.step as i64,
            Floats::splat(simd, 1.0 / (short * short) as f32),
        );
        let oldest = design.centres().next().unwrap_or(0) / step;
        let (apart, per_frame) = (design.long as i64 / step, 1.0 / step as f32);
        let [baseline, slope] = &mut self.baseline;
        let mut due = self.baseline_step * step;
        // The usual triangle is two sums of neighbours, and the next frame shares one of them.
        let mut newest = floats(ints(simd, &rows[1.min(rows.len() - 1)]));
        let mut neighbours = floats(ints(simd, &rows[0])) + newest;
        for (rows, position) in rows.windows(2 * short - 1).zip(first..) {
            while position > due {
                (self.baseline_step, due) = (self.baseline_step + 1, due + step);
                let (mut next, mut tap) = (Floats::splat(simd, 0.0), self.baseline_step + oldest);
                for &weight in &design.weights {
                    next = Floats::load(simd, &self.means[tap].0)
                        .mul_add(Floats::splat(simd, weight), next);
                    tap += apart;
                }
                ((next - Floats::load(simd, &baseline.0)) * Floats::splat(simd, per_frame))
                    .store(&mut slope.0);
                next.store(&mut baseline.0);
            }
            let sum = if short == 2 {
                let (earlier, next) = (neighbours, floats(ints(simd, &rows[2])));
                (neighbours, newest) = (newest + next, next);
                earlier + neighbours
            } else {
                // Growing boxes around the frame add up to a triangle.
                let [mut sum, mut inner] = [ints(simd, &rows[short - 1]); 2];
                for out in 1..short {
                    inner = inner + ints(simd, &rows[short - 1 - out]);
                    inner = inner + ints(simd, &rows[short - 1 + out]);
                    sum = sum + inner;
                }
                floats(sum)
            };
            let early = Floats::splat(simd, (due - position) as f32);
            // At a step itself the slope is not needed, and may be of an earlier stretch.
            let level = sum.mul_add(scale, Floats::load(simd, &slope.0) * early);
            (level - Floats::load(simd, &baseline.0)).store(&mut self.filtered[position].0);
        }
    }
}
