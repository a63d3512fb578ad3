//! Splits a reader's loss by cause, and ends a bounded capture.
//!
//! The timeline says how many frames a gap holds. The bytes in and around it say why: bytes that
//! the host threw away, bytes that arrived but made no frame, or none at all. For example, a gap of
//! 5 frames of 136 bytes that holds 200 damaged bytes is 2 frames of `damage` and 3 of `device`.

use std::collections::VecDeque;
use std::mem;

use super::Loss;
use crate::stream::Block;
use crate::timeline::{MAX_WILD_FRAMES, Place};

/// The most cuts that can lie among the frames that the timeline holds back.
const MAX_CUTS: usize = 4 * MAX_WILD_FRAMES;

/// How a reader's bytes begin.
#[derive(Clone, Copy)]
pub(crate) enum Entry {
    /// With a run, whose first frame should announce it.
    NewRun,
    /// Anywhere in a run that began at this timestamp. The reader starts at the first whole frame.
    Midway { run_timestamp: u64 },
    /// With a recording, which knows how many frames were lost before its first.
    Recorded { lost: u64 },
}

pub(super) struct LossCounter {
    /// Until the first frame.
    entry: Option<Entry>,
    /// Where the host threw bytes away, and how many, for gaps that are not yet counted.
    cuts: VecDeque<(u64, u64)>,
    /// Damaged bytes before frames with false timestamps. A later frame tells what they cost.
    unexplained: u64,
    /// Frames delivered or lost so far.
    pub(super) covered: u64,
    /// The length of a bounded capture.
    pub(super) limit: Option<u64>,
    /// Frames lost in the gaps so far, without any after the last frame.
    pub(super) lost: u64,
    /// The device flagged a drop that no timestamp shows.
    pub(super) has_uncounted_drop: bool,
    /// Bytes in no valid frame, until the reader adds them to the totals.
    pub(super) damaged_bytes: u64,
    /// Likewise, frames that a replayed recording lost, but that no gap in its timestamps shows.
    pub(super) lost_elsewhere: u64,
}

impl LossCounter {
    pub(super) fn new(entry: Entry) -> Self {
        Self {
            entry: Some(entry),
            cuts: VecDeque::with_capacity(MAX_CUTS),
            unexplained: 0,
            covered: 0,
            limit: None,
            lost: 0,
            has_uncounted_drop: false,
            damaged_bytes: 0,
            lost_elsewhere: 0,
        }
    }

    /// The frames that the capture still needs.
    pub(super) fn remaining(&self) -> u64 {
        (self.limit).map_or(u64::MAX, |limit| limit.saturating_sub(self.covered))
    }

    pub(super) fn note_dropped(&mut self, offset: u64, bytes: u64) {
        if bytes > 0 {
            let is_full = self.cuts.len() == MAX_CUTS;
            let (offset, earlier) = self.cuts.pop_back_if(|_| is_full).unwrap_or((offset, 0));
            self.cuts.push_back((offset, bytes.saturating_add(earlier)));
        }
    }

    /// The loss before `block`, and as much of the block as belongs to the capture.
    pub(super) fn admit<'a>(
        &mut self,
        place: &Place,
        block: Block<'a>,
    ) -> (Loss, Option<Block<'a>>) {
        let loss = self.loss_before(place, block.first().bytes().len() as u64);
        let (kept, _) = block.split_at(usize::try_from(self.remaining()).unwrap_or(usize::MAX));
        self.cover(kept.map_or(0, |kept| kept.len() as u64));
        (loss, kept)
    }

    fn loss_before(&mut self, place: &Place, frame_bytes: u64) -> Loss {
        let continuity = place.continuity;
        self.unexplained += place.damage.map_or(0, |damage| damage.bytes);
        let mut lost = continuity.lost;
        match self.entry.take() {
            Some(Entry::NewRun) if !continuity.new_run || continuity.words_dropped => {
                // No timestamp says how much is missing before the first frame, only that some is.
                lost = self.unexplained.div_ceil(frame_bytes).max(1);
            }
            Some(Entry::Midway { .. }) => self.unexplained = 0,
            Some(Entry::Recorded { lost: recorded }) => lost = recorded,
            None if place.bad_timestamp && self.remaining() > 1 => return Loss::default(),
            _ => {}
        }
        let junk = mem::take(&mut self.unexplained);
        let dropped = self.dropped_before(place.offset + frame_bytes);
        if place.begins_segment {
            // Timestamps cannot count across a restart.
            lost = lost.max(dropped / frame_bytes);
        }
        self.has_uncounted_drop |= continuity.words_dropped && continuity.lost == 0;
        let lost = self.cover(lost);
        self.lost = self.lost.saturating_add(lost);
        let explained = lost.min(junk.saturating_add(dropped).div_ceil(frame_bytes));
        let mut loss = Loss::default();
        if dropped > 0 {
            loss.host = explained;
        } else {
            self.damaged_bytes += junk;
            // A device that drops words cuts frames short itself.
            loss.damage = explained * u64::from(!continuity.words_dropped);
        }
        loss.device = lost - loss.host - loss.damage;
        loss
    }

    /// The loss after the last frame: `junk` is the damaged bytes there, and `unfinished` those of
    /// a frame that the stop cut in half.
    pub(super) fn close(&mut self, junk: u64, unfinished: u64, frame_bytes: u64) -> Loss {
        let junk = junk + mem::take(&mut self.unexplained);
        let dropped = self.dropped_before(u64::MAX);
        let explained = self.cover((junk + unfinished).saturating_add(dropped) / frame_bytes);
        let mut loss = Loss::default();
        if dropped > 0 {
            loss.host = explained;
        } else {
            loss.damage = explained;
            self.damaged_bytes += junk;
        }
        loss
    }

    /// Counts as many of `frames` as belong to the capture, and gives that number.
    pub(super) fn cover(&mut self, frames: u64) -> u64 {
        let frames = frames.min(self.remaining());
        self.covered = self.covered.saturating_add(frames);
        frames
    }

    fn dropped_before(&mut self, offset: u64) -> u64 {
        let mut dropped = 0;
        while let Some((_, bytes)) = self.cuts.pop_front_if(|(cut, _)| *cut < offset) {
            dropped = bytes.saturating_add(dropped);
        }
        dropped
    }
}
