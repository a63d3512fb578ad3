//! What the steps of a filter have in common.

use std::collections::VecDeque;
use std::ops::Range;

use super::stretch::{Row, store};
use crate::simd::{self, GROUP, Group};

/// The most samples that pass from one stage to the next at a time, so that they stay in cache.
pub(super) const RUN_SAMPLES: usize = 1 << 15;

/// Interleaved frames without a gap.
pub(super) struct Run {
    /// The position of the first.
    pub first: i64,
    pub codes: Vec<i16>,
}

/// One step of a filter. Positions only grow, and a jump in them is a gap.
pub(super) trait Stage: Send + Sync {
    fn push(&mut self, first: i64, codes: &[i16]);

    /// Like `push`, and saves a copy in a stage that changes its input in place.
    fn push_run(&mut self, run: Run) {
        self.push(run.first, &run.codes);
    }

    /// Ends the input, so that all of it can be pulled.
    fn finish(&mut self);

    /// The next output that is ready. It may include the frames that bridge a short gap.
    fn pull(&mut self) -> Option<Run>;

    /// How many frames of input, before an output and after it, can affect it.
    fn reach(&self) -> usize;

    /// Shows the last stage the signal as it was before the notch and the band.
    fn preview(&mut self, _first: i64, _codes: &[i16]) {}
}

/// Output that was computed group by group, and waits to be interleaved.
pub(super) struct Blocks {
    channels: usize,
    waiting: VecDeque<Block>,
    spare: Vec<Row>,
}

struct Block {
    positions: Range<i64>,
    pulled: usize,
    /// All of the first group's rows, then the second's.
    rows: Vec<Row>,
}

impl Blocks {
    pub(super) fn new(channels: usize) -> Self {
        Self {
            channels,
            waiting: VecDeque::new(),
            spare: Vec::new(),
        }
    }

    /// Room for each group's output at `positions`, which must not be empty.
    pub(super) fn add(&mut self, positions: Range<i64>) -> impl Iterator<Item = &mut [Row]> {
        let frames = (positions.end - positions.start) as usize;
        let mut rows = std::mem::take(&mut self.spare);
        rows.resize(frames * self.channels.div_ceil(GROUP), Group::default());
        let block = self.waiting.push_back_mut(Block {
            positions,
            pulled: 0,
            rows,
        });
        block.rows.chunks_exact_mut(frames)
    }

    pub(super) fn pull(&mut self) -> Option<Run> {
        let (block, channels) = (self.waiting.front_mut()?, self.channels);
        let frames = (block.positions.end - block.positions.start) as usize;
        let count = RUN_SAMPLES.div_ceil(channels).min(frames - block.pulled);
        let mut codes = vec![0; count * channels];
        for (rows, at) in block.rows.chunks_exact(frames).zip((0..).step_by(GROUP)) {
            for (frame, row) in codes.chunks_exact_mut(channels).zip(&rows[block.pulled..]) {
                simd::prefetch(std::ptr::from_ref(row).wrapping_add(count).cast());
                store(row, &mut frame[at..]);
            }
        }
        let first = block.positions.start + block.pulled as i64;
        block.pulled += count;
        if block.pulled == frames {
            self.spare = self.waiting.pop_front()?.rows;
        }
        Some(Run { first, codes })
    }
}

/// Splits frames at the `boundary` that follows each position.
pub(super) fn split(
    mut first: i64,
    mut codes: &[i16],
    channels: usize,
    boundary: impl Fn(i64) -> i64,
) -> impl Iterator<Item = (i64, &[i16])> {
    std::iter::from_fn(move || {
        let frames = ((boundary(first) - first) as usize).min(codes.len() / channels);
        let piece = (first, codes.split_off(..frames * channels)?);
        first += frames as i64;
        (frames > 0).then_some(piece)
    })
}

/// The first multiple of `step` after `position`.
pub(super) fn next_multiple(position: i64, step: usize) -> i64 {
    (position.div_euclid(step as i64) + 1) * step as i64
}
