//! The band filter, with zero phase or causal.

use std::ops::Range;

use fearless_simd::Simd;

use super::butterworth::{Butterworth, State};
use super::stage::{Blocks, Run, Stage, next_multiple};
use super::stretch::{Mirror, Row, Stretch};
use super::vector::{Float, nearest, vectorised, widen};
use crate::simd::{self, Group};

/// So many rows go through one section after another, in the fastest cache.
const TILE_ROWS: usize = 64;
/// After so many time constants, what a full-scale signal left in the filter is under half a code.
const SETTLING: f64 = 11.0;

/// The frames that `design` takes to forget its past.
pub(super) fn margin(design: &Butterworth) -> usize {
    ((SETTLING * design.time_constant()) as usize).max(2 * design.scipy_padding())
}

/// The frames of a block. Long ones share the cost of the margins, until memory matters more.
fn block_frames(margin: usize) -> usize {
    (6 * margin).clamp(2048, 16_384).max(margin)
}

/// The most frames that a zero-phase filter holds: its input, with the margins, and its output.
pub(super) fn held_frames(margin: usize) -> usize {
    2 * (block_frames(margin) + margin)
}

/// Filters forwards and then backwards.
///
/// Time is cut into fixed blocks, and each is filtered afresh with a margin on both sides. So an
/// output depends on nothing but the input near it, to the last bit.
pub(super) struct ZeroPhase<T> {
    design: Butterworth,
    margin: usize,
    at_gaps: Mirror,
    stretch: Stretch,
    /// The position of the next output.
    next: i64,
    scratch: Vec<Group<T>>,
    output: Blocks,
}

impl<T: Float> ZeroPhase<T> {
    pub(super) fn new(
        design: Butterworth,
        channels: usize,
        bridge: usize,
        at_gaps: Mirror,
    ) -> Self {
        Self {
            margin: margin(&design),
            at_gaps,
            design,
            stretch: Stretch::new(channels, bridge),
            next: 0,
            scratch: Vec::new(),
            output: Blocks::new(channels),
        }
    }

    /// The ends of a segment are treated as SciPy treats them, and those at a gap more gently.
    fn padding(&self, at_gap: bool) -> usize {
        match at_gap {
            true => self.margin,
            false => self.design.scipy_padding(),
        }
    }

    fn mirror(&self, at_gap: bool) -> Mirror {
        match at_gap {
            true => self.at_gaps,
            false => Mirror::UpsideDown,
        }
    }

    fn end_stretch(&mut self, at_gap: bool) {
        let frames = self.stretch.frames();
        // Without this bound, many tiny stretches would each cost two whole margins.
        let most = self.padding(false) + 8 * (frames.end - frames.start) as usize;
        let gaps = [frames.start > 0, at_gap];
        let counts = gaps.map(|gap| self.padding(gap).min(most));
        self.stretch
            .mirror_ends(counts, gaps.map(|gap| self.mirror(gap)));
        while self.next < frames.end {
            self.filter(self.next..self.block_end().min(frames.end));
        }
        self.stretch.clear();
    }

    fn block_end(&self) -> i64 {
        next_multiple(self.next, block_frames(self.margin))
    }

    fn filter(&mut self, block: Range<i64>) {
        let (held, margin) = (self.stretch.held(), self.margin as i64);
        let input = held.start.max(block.start - margin)..held.end.min(block.end + margin);
        let lead = (block.start - input.start) as usize;
        let (design, scratch) = (&self.design, &mut self.scratch);

        for (group, output) in self.output.add(block.clone()).enumerate() {
            let (lead, rows) = self.stretch.rows(group, input.clone()).split_at(lead);
            scratch.resize(rows.len().max(TILE_ROWS), Group::default());
            vectorised!(simd => both_ways(simd, design, [lead, rows], scratch, output));
        }
        self.next = block.end;
    }
}

impl<T: Float> Stage for ZeroPhase<T> {
    fn push(&mut self, first: i64, codes: &[i16]) {
        if self.stretch.is_broken_by(first) {
            self.end_stretch(true);
        }
        if self.stretch.is_empty() {
            self.next = first;
        }
        self.stretch.append(first, codes);
        let (frames, margin) = (self.stretch.frames(), self.margin as i64);
        while self.block_end() + margin <= frames.end {
            let at_gap = frames.start > 0;
            self.stretch
                .mirror_start(self.padding(at_gap), self.mirror(at_gap));
            self.filter(self.next..self.block_end());
            self.stretch.forget_now(self.next - margin);
        }
    }

    fn finish(&mut self) {
        if !self.stretch.is_empty() {
            self.end_stretch(false);
        }
    }

    fn pull(&mut self) -> Option<Run> {
        self.output.pull()
    }

    fn reach(&self) -> usize {
        block_frames(self.margin) + self.margin + self.stretch.bridge() + 1
    }
}

/// Filters forwards only, so that each frame comes out at once.
pub(super) struct Causal<T> {
    design: Butterworth,
    stretch: Stretch,
    /// Each group's.
    states: Vec<State<T>>,
    tile: Vec<Group<T>>,
    output: Blocks,
}

impl<T: Float> Causal<T> {
    pub(super) fn new(design: Butterworth, channels: usize, bridge: usize) -> Self {
        Self {
            design,
            stretch: Stretch::new(channels, bridge),
            states: Vec::new(),
            tile: vec![Group::default(); TILE_ROWS],
            output: Blocks::new(channels),
        }
    }
}

impl<T: Float> Stage for Causal<T> {
    fn push(&mut self, first: i64, codes: &[i16]) {
        if self.stretch.is_broken_by(first) {
            self.finish();
        }
        let start = match self.stretch.is_empty() {
            true => first,
            false => self.stretch.frames().end,
        };
        self.stretch.append(first, codes);
        let (end, gain) = (self.stretch.frames().end, T::of(self.design.gain));
        for (group, output) in self.output.add(start..end).enumerate() {
            let rows = self.stretch.rows(group, start..end);
            if self.states.len() == group {
                self.states.push(settled(&self.design, &rows[0]));
            }
            vectorised!(simd => {
                for (rows, output) in rows.chunks(TILE_ROWS).zip(output.chunks_mut(TILE_ROWS)) {
                    let tile = widen(simd, rows, &mut self.tile);
                    self.design.run::<_, T, false>(simd, &mut self.states[group], tile);
                    narrow(simd, tile, gain, output);
                }
            });
        }
        self.stretch.forget_now(end);
    }

    fn finish(&mut self) {
        self.stretch.clear();
        self.states.clear();
    }

    fn pull(&mut self) -> Option<Run> {
        self.output.pull()
    }

    fn reach(&self) -> usize {
        margin(&self.design) + self.stretch.bridge()
    }
}

/// Filters `rows` forwards, after those that `lead` up to them, and then backwards. The first of
/// them fill `output`.
#[inline(always)]
fn both_ways<S: Simd, T: Float>(
    simd: S,
    design: &Butterworth,
    [lead, rows]: [&[Row]; 2],
    scratch: &mut [Group<T>],
    output: &mut [Row],
) {
    let mut state = settled(design, lead.first().unwrap_or(&rows[0]));
    for lead in lead.chunks(TILE_ROWS) {
        prefetch(lead.as_ptr_range().end);
        design.run::<S, T, false>(simd, &mut state, widen(simd, lead, scratch));
    }
    let values = &mut scratch[..rows.len()];
    for (tile, rows) in values.chunks_mut(TILE_ROWS).zip(rows.chunks(TILE_ROWS)) {
        let (next, tile) = (rows.as_ptr_range().end, widen(simd, rows, tile));
        prefetch(next);
        design.run::<S, T, false>(simd, &mut state, tile);
    }
    let mut state = design.settled(&values[rows.len() - 1]);
    for (index, tile) in values.chunks_mut(TILE_ROWS).enumerate().rev() {
        let output = output.get_mut(index * TILE_ROWS..).unwrap_or_default();
        prefetch(output.as_ptr());
        design.run::<S, T, true>(simd, &mut state, tile);
        narrow(simd, tile, T::of(design.gain * design.gain), output);
    }
}

/// Fetches a tile while the one before it is filtered.
#[inline(always)]
fn prefetch(tile: *const Row) {
    (0..TILE_ROWS).for_each(|row| simd::prefetch(tile.wrapping_add(row).cast()));
}

fn settled<T: Float>(design: &Butterworth, row: &Row) -> State<T> {
    design.settled(&Group(row.0.map(|code| T::of(code.into()))))
}

#[inline(always)]
fn narrow<S: Simd, T: Float>(simd: S, values: &[Group<T>], gain: T, output: &mut [Row]) {
    for (row, values) in output.iter_mut().zip(values) {
        *row = nearest(T::scaled(simd, values, gain));
    }
}
