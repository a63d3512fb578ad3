//! The mean and the median of a frame's codes, for a few frames at a time.
//!
//! A frame is `count` codes, filled up to whole rows.

use fearless_simd::prelude::*;

use super::vector::Codes;
use crate::simd::GROUP;

/// So many frames' medians are sought side by side, so that none waits for its own last step.
pub(super) const BATCH_FRAMES: usize = 8;

/// A code for each frame of a batch.
type Levels = [i16; BATCH_FRAMES];

/// The filler must be 0.
#[inline(always)]
pub(super) fn means(frames: &[[i16; GROUP]], count: usize) -> Levels {
    sums(frames, count).map(|sum| (f64::from(sum) / count as f64).round_ties_even() as i16)
}

#[inline(always)]
fn sums(frames: &[[i16; GROUP]], count: usize) -> [i32; BATCH_FRAMES] {
    let mut sums = [0; BATCH_FRAMES];
    for (sum, rows) in sums.iter_mut().zip(frames.chunks(count.div_ceil(GROUP))) {
        for &code in rows.as_flattened() {
            *sum += i32::from(code);
        }
    }
    sums
}

/// Finds medians bit by bit, which takes no branch.
///
/// A median mostly keeps its distance from the mean, so it is sought near there first, in few
/// bits. What is learnt from earlier frames only saves time, and changes no result.
#[derive(Clone, Default)]
pub(super) struct Medians {
    /// How far the last median lay above the mean.
    lead: i32,
    /// The largest recent error of a guess.
    error: u32,
}

impl Medians {
    /// The filler must be `i16::MAX`.
    #[inline(always)]
    pub(super) fn of<S: Simd>(&mut self, simd: S, frames: &[[i16; GROUP]], count: usize) -> Levels {
        let (width, rank) = (count.div_ceil(GROUP), (count / 2) as u16);
        let (batch, share) = (frames.len() / width, (count as f32).recip());
        let guesses = sums(frames, count).map(|sum| (sum as f32 * share) as i32 + self.lead);
        let bits = (u32::BITS + 1 - (self.error + 2).leading_zeros()).min(i16::BITS);
        let span = (1 << bits) - 1;
        let lowest = i32::from(i16::MIN)..=i32::from(i16::MAX) - span;
        let starts = guesses.map(|guess| (guess - span / 2).clamp(*lowest.start(), *lowest.end()));
        let mut medians = search(
            simd,
            (frames, count),
            starts.map(|start| start as i16),
            bits,
        );
        // A result at either end of its span may stand for one beyond it.
        let is_inside = |at: usize| (1..span).contains(&(i32::from(medians[at]) - starts[at]));
        if bits < i16::BITS && !(0..batch).all(is_inside) {
            medians = search(simd, (frames, count), [i16::MIN; BATCH_FRAMES], i16::BITS);
        }
        let errors = (0..batch).map(|at| i32::from(medians[at]).abs_diff(guesses[at]));
        self.error = errors.fold(self.error - self.error.div_ceil(32), u32::max);
        self.lead += i32::from(medians[batch - 1]) - guesses[batch - 1];

        if count.is_multiple_of(2) {
            for (median, rows) in medians.iter_mut().zip(frames.chunks_exact(width)) {
                if below(simd, rows, *median) == rank {
                    *median = halfway_to_next_below(simd, rows, *median);
                }
            }
        }
        medians
    }
}

/// For each frame, the highest code within `bits` of its start that has at most half of the codes
/// below it. That is the middle code, or the upper of two.
#[inline(always)]
fn search<S: Simd>(
    simd: S,
    (frames, count): (&[[i16; GROUP]], usize),
    mut found: Levels,
    bits: u32,
) -> Levels {
    let (width, rank) = (count.div_ceil(GROUP), (count / 2) as u16);
    for bit in (0..bits).rev() {
        for (found, rows) in found.iter_mut().zip(frames.chunks_exact(width)) {
            let trial = found.wrapping_add(1 << bit);
            let is_low_enough = below(simd, rows, trial) <= rank;
            *found = std::hint::select_unpredictable(is_low_enough, trial, *found);
        }
    }
    found
}

#[inline(always)]
fn halfway_to_next_below<S: Simd>(simd: S, rows: &[[i16; GROUP]], upper: i16) -> i16 {
    let least = Codes::splat(simd, i16::MIN);
    let mut lower = least;
    for row in rows {
        let row = Codes::load_array_ref(simd, row);
        lower = lower.max(row.simd_lt(upper).select(row, least));
    }
    let sum = i32::from(lower.reduce_max()) + i32::from(upper);
    // A half goes to the even side, so that it adds no offset.
    ((sum + (sum >> 1 & 1)) >> 1) as i16
}

#[inline(always)]
fn below<S: Simd>(simd: S, rows: &[[i16; GROUP]], limit: i16) -> u16 {
    if let [row] = rows {
        return Codes::load_array_ref(simd, row)
            .simd_lt(limit)
            .to_bitmask()
            .count_ones() as u16;
    }
    let mut counts = Codes::splat(simd, 0);
    for row in rows {
        // A comparison that holds is -1.
        counts -= Codes::load_array_ref(simd, row).simd_lt(limit).to_vector();
    }
    counts.reduce_sum() as u16
}

#[cfg(test)]
mod tests {
    use super::super::vector::vectorised;
    use super::*;

    #[test]
    fn medians_are_those_of_sorting_however_the_signal_jumps() {
        let mut random = fastrand::Rng::with_seed(5);
        for count in [2_usize, 3, 31, 32, 33, 64, 100, 1024] {
            let mut medians = Medians::default();
            for turn in 0..300 {
                // Long calm spells, in which the search narrows, between jumps to either rail.
                let (level, spread) = match turn % 50 {
                    0 => (random.i32(-40_000..40_000), random.i32(1..40_000)),
                    1 => (40_000, 8000),
                    2 => (-40_000, 8000),
                    calm => (100, 1 + 300 / calm),
                };
                let mut code =
                    || (level + random.i32(-spread..spread)).clamp(-32_768, 32_767) as i16;
                let (mut rows, mut expected) = (Vec::new(), Vec::new());
                for _ in 0..1 + turn as usize % BATCH_FRAMES {
                    let mut codes = Vec::from_iter((0..count).map(|_| code()));
                    rows.extend(&codes);
                    rows.resize(rows.len().next_multiple_of(GROUP), i16::MAX);
                    codes.sort_unstable();
                    let middle = f64::from(codes[(count - 1) / 2]) + f64::from(codes[count / 2]);
                    expected.push((middle / 2.0).round_ties_even() as i16);
                }
                let found = vectorised!(simd => medians.of(simd, rows.as_chunks().0, count));
                assert_eq!(
                    found[..expected.len()],
                    expected,
                    "{count} codes, turn {turn}"
                );
            }
        }
    }
}
