//! Fits a lane's predictors, and packs what they leave.

use std::array::from_fn;
use std::ops::Range;

use super::super::residuals::{GROUP, Group, Packer};
use super::super::rows::Rows;
use super::super::vector::{Values, Vector, WIDTH, kernel, load_at};
use super::{
    CHANNELS, NEIGHBOURS, ORDER, Predictor, fit, from_neighbours, from_past, splat_each,
    write_predictors,
};
use crate::simd::prefetch;

/// Fitting sees values no larger than this, which keeps its sums within 32 bits.
const FIT_LIMIT: i16 = 2047;
/// Fitting sees up to this many stretches of a block, each of [`STRETCH`] vectors.
const STRETCHES: usize = 8;
const STRETCH: usize = 8;
/// The vectors before the first frame's in a row that has a past. Two keep it on cache lines.
const LEAD: usize = 2;
/// A channel and its neighbours.
const NEARBY: usize = NEIGHBOURS + 1;

/// Encodes one lane after another, in buffers that it keeps.
#[derive(Default)]
pub struct LaneEncoder {
    /// The clamped steps of the nearby channels, over the stretches that fitting sees.
    steps: Rows,
    /// One channel less its neighbours' prediction, and then centred and clamped.
    working: Rows,
    centred: Rows,
    packer: Packer,
}

impl LaneEncoder {
    /// `samples` has a row of `frames` for each channel, `stride` vectors apart.
    pub fn encode<V: Vector>(
        &mut self,
        (samples, stride): (&[Values], usize),
        frames: usize,
        out: &mut Vec<u8>,
    ) {
        self.steps.reshape(NEARBY, STRETCHES * STRETCH * WIDTH);
        self.working.reshape(1, LEAD * WIDTH + frames);
        self.centred
            .reshape(CHANNELS, LEAD * WIDTH + frames.next_multiple_of(GROUP));
        let (vectors, seen) = (frames.div_ceil(WIDTH), &seen_by_fitting(frames)[..]);

        let mut predictors = [Predictor::default(); CHANNELS];
        // For each nearby channel, the latest first, its products with itself and those before.
        let mut products = [[0.0; NEARBY]; NEARBY];
        for (channel, predictor) in predictors.iter_mut().enumerate() {
            let nearby =
                from_fn(|back| &samples[channel.saturating_sub(back) * stride..][..vectors]);
            products.copy_within(..NEIGHBOURS, 1);
            products[0] = step_products::<V>(nearby[0], seen, channel, &mut self.steps);
            let among = from_fn(|a| from_fn(|b| products[1 + a.min(b)][a.abs_diff(b)]));
            predictor.neighbours = fit::from_others(among, from_fn(|back| products[0][back + 1]));
            // Rounding can pass weight on to a neighbour that the first channels do not have.
            predictor.neighbours[channel.min(NEIGHBOURS)..].fill(0);

            let own = &mut self.working.from(0)[..LEAD + vectors];
            let centred = &mut self.centred.from(channel)[..LEAD + vectors];
            subtract_neighbours::<V>((nearby, stride), predictor.neighbours, &mut own[LEAD..]);
            (predictor.is_differenced, predictor.level) = choose_centre::<V>(&own[LEAD..], seen);
            centre::<V>(own, *predictor, centred);
            predictor.past = fit::from_past(&lagged_products::<V>(centred, seen, own));
        }

        write_predictors(&predictors, out);
        let mut group = Group::default();
        for first in (0..frames).step_by(GROUP) {
            for (channel, predictor) in predictors.iter().enumerate() {
                let centred = &self.centred.from(channel)[LEAD - 1 + first / WIDTH..];
                subtract_past::<V>(centred.as_flattened(), predictor.past, &mut group);
                self.packer.add::<V>(&mut group, GROUP.min(frames - first));
            }
        }
        self.packer.finish(out);
    }
}

/// Stretches of whole vectors, spread over the block. None holds the first, which has no past.
fn seen_by_fitting(frames: usize) -> Vec<Range<usize>> {
    let vectors = frames / WIDTH;
    let starts = (1..vectors).step_by(vectors.div_ceil(STRETCHES).max(STRETCH));
    starts
        .map(|start| start..vectors.min(start + STRETCH))
        .collect()
}

/// Each vector of a stretch, and the values one frame earlier.
#[inline(always)]
fn with_previous(
    row: &[Values],
    stretch: Range<usize>,
) -> impl Iterator<Item = (&Values, &Values)> {
    let previous = row.as_flattened()[stretch.start * WIDTH - 1..]
        .as_chunks()
        .0;
    row[stretch].iter().zip(previous)
}

#[inline(always)]
fn totals<V: Vector, const N: usize>(sums: [V::Dot; N]) -> [f32; N] {
    let mut totals = [0.0; N];
    for (total, sum) in totals.iter_mut().zip(sums) {
        *total = V::dot_total(sum) as f32;
    }
    totals
}

/// The products of a channel's steps with its own and with its neighbours'. Fitting to the steps
/// serves the fast part of the signal, which is what costs bits.
fn step_products<V: Vector>(
    row: &[Values],
    seen: &[Range<usize>],
    channel: usize,
    steps: &mut Rows,
) -> [f32; NEARBY] {
    let (stride, steps) = (steps.stride(), steps.from(0));
    let starts: [_; NEARBY] = from_fn(|back| channel.saturating_sub(back) % NEARBY * stride);
    let mut products = kernel!(V, {
        let mut count = 0;
        for stretch in seen {
            let out = &mut steps[starts[0] + count..];
            for ((values, previous), out) in with_previous(row, stretch.clone()).zip(out) {
                V::load(values)
                    .sub(V::load(previous))
                    .clamp(FIT_LIMIT)
                    .store(out);
            }
            count += stretch.len();
        }
        let row = |back: usize| &steps[starts[back]..][..count];
        let rows = [row(0), row(1), row(2), row(3), row(4)];
        let mut sums = [V::dot_zero(); NEARBY];
        for (at, own) in rows[0].iter().enumerate() {
            for (sum, row) in sums.iter_mut().zip(rows) {
                *sum = V::load(own).dot(V::load(&row[at]), *sum);
            }
        }
        totals::<V, NEARBY>(sums)
    });
    products[NEARBY.min(channel + 1)..].fill(0.0);
    products
}

fn subtract_neighbours<V: Vector>(
    (nearby, stride): ([&[Values]; NEARBY], usize),
    weights: [i8; NEIGHBOURS],
    out: &mut [Values],
) {
    kernel!(V, {
        let (weights, [own, a, b, c, d]) = (splat_each(weights), nearby);
        for (((((out, own), a), b), c), d) in out.iter_mut().zip(own).zip(a).zip(b).zip(c).zip(d) {
            // The next channel's row is the next to be read, and is far from the core.
            prefetch(own.as_ptr().wrapping_add(stride * WIDTH));
            let neighbours = [V::load(a), V::load(b), V::load(c), V::load(d)];
            V::load(own)
                .sub(from_neighbours(neighbours, &weights))
                .store(out);
        }
    });
}

/// Whether to take differences, and the level to start from. Most channels wander and need them.
/// A steady one is better off less its mean, since differences double the power of white noise.
fn choose_centre<V: Vector>(row: &[Values], seen: &[Range<usize>]) -> (bool, i16) {
    let first = row[0][0];
    let ([sum, swing_power, step_power], count) = kernel!(V, {
        let (mut sums, mut count) = ([V::dot_zero(); 3], 1);
        for stretch in seen {
            for (values, previous) in with_previous(row, stretch.clone()).take(1) {
                let step = V::load(values).sub(V::load(previous)).clamp(FIT_LIMIT);
                let swing = V::load(values).sub(V::splat(first)).clamp(FIT_LIMIT * 2);
                sums = [
                    swing.dot(V::splat(1), sums[0]),
                    swing.dot(swing, sums[1]),
                    step.dot(step, sums[2]),
                ];
                count += WIDTH;
            }
        }
        (totals::<V, 3>(sums), count as f32)
    });
    // Clamping would make a large swing look steady.
    let is_small = swing_power < count * f32::from(FIT_LIMIT).powi(2);
    match is_small && swing_power - sum * sum / count < 2.0 * step_power {
        true => (false, first.wrapping_add((sum / count) as i16)),
        false => (true, first),
    }
}

/// Both rows have a lead.
fn centre<V: Vector>(own: &mut [Values], predictor: Predictor, out: &mut [Values]) {
    own[LEAD - 1] = [predictor.level; WIDTH];
    out[LEAD - 1] = [0; WIDTH];
    kernel!(V, {
        let level = V::splat(predictor.level);
        for ((values, previous), out) in with_previous(own, LEAD..own.len()).zip(&mut out[LEAD..]) {
            let origin = if predictor.is_differenced {
                V::load(previous)
            } else {
                level
            };
            V::load(values).sub(origin).store(out);
        }
    });
}

/// The products of a channel with itself at lags 0 to 8. Both rows have a lead.
fn lagged_products<V: Vector>(
    centred: &[Values],
    seen: &[Range<usize>],
    clamped: &mut [Values],
) -> [f32; ORDER + 1] {
    let with_past = |stretch: &Range<usize>| LEAD + stretch.start - 1..LEAD + stretch.end;
    kernel!(V, {
        for span in seen.iter().map(with_past) {
            for (values, out) in centred[span.clone()].iter().zip(&mut clamped[span]) {
                V::load(values).clamp(FIT_LIMIT).store(out);
            }
        }
        let mut sums = [V::dot_zero(); ORDER + 1];
        for span in seen.iter().map(with_past) {
            for window in clamped[span].array_windows::<2>() {
                let now = V::load(&window[1]);
                for (lag, sum) in sums.iter_mut().enumerate() {
                    *sum = now.dot(load_at(window.as_flattened(), WIDTH - lag), *sum);
                }
            }
        }
        totals::<V, { ORDER + 1 }>(sums)
    })
}

/// `centred` begins one vector before the group.
fn subtract_past<V: Vector>(centred: &[i16], weights: [i8; ORDER], out: &mut Group) {
    kernel!(V, {
        let (weights, centred) = (splat_each(weights), &centred[..WIDTH + GROUP]);
        for (vector, out) in out.iter_mut().enumerate() {
            let (at, mut past) = (WIDTH + vector * WIDTH, [V::splat(0); ORDER]);
            for (back, values) in past.iter_mut().enumerate() {
                *values = load_at(centred, at - 1 - back);
            }
            load_at::<V>(centred, at)
                .sub(from_past(&past, &weights))
                .store(out);
        }
    });
}
