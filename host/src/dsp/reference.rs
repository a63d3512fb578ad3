//! Subtracts what channels have in common: their mean or their median, frame by frame.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use fearless_simd::prelude::*;

use super::Reference;
use super::median::{BATCH_FRAMES, Medians, means};
use super::stage::{Run, Stage, next_multiple, split};
use super::vector::{Codes, vectorised};
use crate::error::Error;
use crate::simd::GROUP;

/// A channel is flat in a block of so many frames if it holds one code throughout.
const BLOCK_FRAMES: usize = 256;

pub(super) struct Referencer {
    kind: Reference,
    /// Channels with the same number share a reference.
    sets: Vec<u16>,
    causal: bool,
    /// The blocks that were previewed, from the one in use on.
    blocks: VecDeque<Block>,
    /// The position after the last frame that was previewed.
    previewed: i64,
    /// The input, in runs that stay within a block.
    waiting: VecDeque<Run>,
    /// Which channels moved in the block in use, and each set's such channels.
    moved: Vec<bool>,
    members: Vec<(Vec<Range<usize>>, Medians)>,
    scratch: Vec<[i16; GROUP]>,
}

struct Block {
    end: i64,
    frames: usize,
    first_frame: Vec<i16>,
    /// For each channel, the bits that differed from the first frame's.
    changes: Vec<i16>,
}

impl Referencer {
    pub(super) fn new(kind: Reference, sets: Vec<u16>, causal: bool) -> Result<Self, Error> {
        let mut sorted = sets.clone();
        sorted.sort_unstable();
        if sorted.chunk_by(u16::eq).any(|set| set.len() == 1) {
            return Err(Error::argument(
                "a channel that is its own reference is all zeros: choose more channels for it",
            ));
        }
        Ok(Self {
            kind,
            sets,
            causal,
            blocks: VecDeque::new(),
            previewed: 0,
            waiting: VecDeque::new(),
            moved: Vec::new(),
            members: Vec::new(),
            scratch: Vec::new(),
        })
    }

    /// Finds the channels that are not flat at `position`, or returns `None` if it is too early.
    fn choose_members(&mut self, position: i64) -> Option<()> {
        // A causal filter judges by the block before, and so waits only for the first.
        let judged = position - if self.causal { BLOCK_FRAMES as i64 } else { 0 };
        while self
            .blocks
            .get(1)
            .is_some_and(|next| next.end - BLOCK_FRAMES as i64 <= judged)
        {
            // A few frames at an end or a gap do not show that a channel is flat.
            if self.blocks[1].end <= self.previewed && self.blocks[1].frames < BLOCK_FRAMES / 8 {
                self.blocks.remove(1);
            } else if self.blocks[1].end <= self.previewed {
                self.blocks.pop_front();
            } else {
                return None;
            }
        }
        let block = self
            .blocks
            .front()
            .filter(|block| block.end <= self.previewed)?;
        let moved = block.changes.iter().map(|&bits| bits != 0);
        if !moved.clone().eq(self.moved.iter().copied()) {
            self.moved = moved.collect();
            let mut sets = BTreeMap::<_, Vec<Range<usize>>>::new();
            for channel in (0..self.sets.len()).filter(|&channel| self.moved[channel]) {
                let ranges = sets.entry(self.sets[channel]).or_default();
                match ranges.last_mut() {
                    Some(last) if last.end == channel => last.end += 1,
                    _ => ranges.push(channel..channel + 1),
                }
            }
            // The only channel that moves has nothing in common with another.
            sets.retain(|_, ranges| ranges.len() > 1 || ranges[0].len() > 1);
            let members = sets
                .into_values()
                .map(|ranges| (ranges, Medians::default()));
            self.members = members.collect();
        }
        Some(())
    }

    #[inline(always)]
    fn subtract<S: Simd>(&mut self, simd: S, frames: &mut [i16]) {
        let channels = self.sets.len();
        for (ranges, medians) in &mut self.members {
            let count: usize = ranges.iter().map(Range::len).sum();
            let members = match &ranges[..] {
                // All channels take part, so the frames need no copy.
                [_] if count == channels && count.is_multiple_of(GROUP) => frames.as_chunks().0,
                _ => gather(frames, channels, ranges, self.kind, &mut self.scratch),
            };
            let levels = match self.kind {
                Reference::Mean => means(members, count),
                Reference::Median => medians.of(simd, members, count),
            };
            for (frame, level) in frames.chunks_mut(channels).zip(levels) {
                for range in &*ranges {
                    let (whole, rest) = frame[range.clone()].as_chunks_mut::<GROUP>();
                    for codes in whole {
                        Codes::load_array_ref(simd, codes)
                            .saturating_sub(level)
                            .store_array(codes);
                    }
                    for code in rest {
                        *code = code.saturating_sub(level);
                    }
                }
            }
        }
    }
}

impl Stage for Referencer {
    fn preview(&mut self, first: i64, codes: &[i16]) {
        let channels = self.sets.len();
        for (first, codes) in split(first, codes, channels, block_end) {
            let end = block_end(first);
            if self.blocks.back().is_none_or(|block| block.end != end) {
                self.blocks.push_back(Block {
                    end,
                    frames: 0,
                    first_frame: codes[..channels].to_vec(),
                    changes: vec![0; channels],
                });
            }
            let block = self.blocks.back_mut().expect("one was just added");
            for frame in codes.chunks_exact(channels) {
                // Mostly a few frames show that no channel is flat.
                if block.frames.is_multiple_of(8) && !block.changes.contains(&0) {
                    block.frames = BLOCK_FRAMES;
                    break;
                }
                block.frames += 1;
                for ((bits, old), new) in
                    block.changes.iter_mut().zip(&block.first_frame).zip(frame)
                {
                    *bits |= old ^ new;
                }
            }
        }
        self.previewed = first + (codes.len() / channels) as i64;
    }

    fn push(&mut self, first: i64, codes: &[i16]) {
        let runs = split(first, codes, self.sets.len(), block_end);
        self.waiting.extend(runs.map(|(first, codes)| Run {
            first,
            codes: codes.to_vec(),
        }));
    }

    fn push_run(&mut self, run: Run) {
        let last = run.first + (run.codes.len() / self.sets.len()) as i64 - 1;
        match last < block_end(run.first) {
            true => self.waiting.push_back(run),
            false => self.push(run.first, &run.codes),
        }
    }

    fn finish(&mut self) {
        self.previewed = i64::MAX;
    }

    fn pull(&mut self) -> Option<Run> {
        self.choose_members(self.waiting.front()?.first)?;
        let mut run = self.waiting.pop_front()?;
        vectorised!(simd => {
            for frames in run.codes.chunks_mut(BATCH_FRAMES * self.sets.len()) {
                self.subtract(simd, frames);
            }
        });
        Some(run)
    }

    fn reach(&self) -> usize {
        2 * BLOCK_FRAMES
    }
}

fn block_end(position: i64) -> i64 {
    next_multiple(position, BLOCK_FRAMES)
}

/// Copies the channels in `ranges` of each frame, and fills them up to whole rows.
#[inline(always)]
fn gather<'a>(
    frames: &[i16],
    channels: usize,
    ranges: &[Range<usize>],
    kind: Reference,
    scratch: &'a mut Vec<[i16; GROUP]>,
) -> &'a [[i16; GROUP]] {
    let width = ranges.iter().map(Range::len).sum::<usize>().div_ceil(GROUP);
    // The filler changes no sum, and is below no median.
    let filler = if kind == Reference::Mean { 0 } else { i16::MAX };
    scratch.resize(frames.len() / channels * width, [0; GROUP]);
    for (rows, frame) in scratch.chunks_mut(width).zip(frames.chunks(channels)) {
        rows[width - 1] = [filler; GROUP];
        let mut free = rows.as_flattened_mut();
        for range in ranges {
            let place = free.split_off_mut(..range.len());
            (place.expect("they were counted")).copy_from_slice(&frame[range.clone()]);
        }
    }
    scratch
}
