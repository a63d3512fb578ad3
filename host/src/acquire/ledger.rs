//! Accounts for every frame of a run: delivered, or lost to one of three causes.
//!
//! Timestamps say how many frames a gap holds. The bytes in and around it say why: bytes that the
//! host threw away, bytes that arrived but made no frame, or none at all.

use std::mem;

use super::Loss;
use crate::frame::Flags;
use crate::stream::Block;

#[derive(Default)]
pub(super) struct Ledger {
    /// The next frame should announce the run. A replayed file may begin anywhere.
    expects_announcement: bool,
    /// Where the last frame ends.
    pub(super) decided: u64,
    /// Bytes since then in frames that are sound, but hold nothing for us.
    foreign: u64,
    /// Where the host threw bytes away since then, and how many.
    cut: Option<u64>,
    dropped: u64,
    /// Frames delivered or lost so far, and the most that there may be.
    pub(super) span: u64,
    pub(super) limit: Option<u64>,
    /// Bytes in no valid frame, until the reader adds them to the totals.
    pub(super) damaged_bytes: u64,
}

impl Ledger {
    pub(super) fn new(expects_announcement: bool) -> Self {
        Self {
            expects_announcement,
            ..Self::default()
        }
    }

    /// The frames that the capture still needs.
    pub(super) fn remaining(&self) -> u64 {
        self.limit
            .map_or(u64::MAX, |limit| limit.saturating_sub(self.span))
    }

    pub(super) fn note_foreign(&mut self, bytes: u64) {
        self.foreign += bytes;
    }

    pub(super) fn note_dropped(&mut self, offset: u64, bytes: u64) {
        if bytes > 0 {
            self.cut.get_or_insert(offset);
            self.dropped += bytes;
        }
    }

    /// The loss before `block`, and as much of the block as belongs to the capture.
    pub(super) fn admit<'a>(&mut self, block: Block<'a>) -> (Loss, Option<Block<'a>>) {
        let continuity = block.continuity();
        let frame_bytes = block.first().bytes().len() as u64;
        let junk = self.junk_before(block.offset());
        let dropped = self.dropped_before(block.offset() + frame_bytes);
        let mut lost = continuity.lost;
        let is_announced = block.first().header().flags.contains(Flags::FIRST_OF_RUN);
        if mem::take(&mut self.expects_announcement) && (!is_announced || continuity.words_dropped)
        {
            // No timestamp says how much is missing before the first frame, only that something is.
            lost = junk.div_ceil(frame_bytes).max(1);
        }

        let lost = lost.min(self.remaining());
        let explained = lost.min((junk + dropped).div_ceil(frame_bytes));
        let mut loss = Loss::default();
        if dropped > 0 {
            loss.host = explained;
        } else {
            self.damaged_bytes += junk;
            // A device that drops words cuts frames short itself.
            loss.damage = if continuity.words_dropped {
                0
            } else {
                explained
            };
        }
        loss.device = lost - loss.host - loss.damage;
        self.span = self.span.saturating_add(lost);

        let wanted = usize::try_from(self.remaining()).unwrap_or(usize::MAX);
        let (kept, _) = block.split_at(wanted);
        self.span = self
            .span
            .saturating_add(kept.map_or(0, |kept| kept.len() as u64));
        self.decided = block.offset() + kept.map_or(0, |kept| kept.bytes().len() as u64);
        (loss, kept)
    }

    /// The loss after the last frame of a stream that ends at `offset`, the last `tail` bytes being
    /// an unfinished frame.
    pub(super) fn close(&mut self, offset: u64, tail: u64, frame_bytes: u64) -> Loss {
        let junk = self.junk_before(offset);
        let dropped = self.dropped_before(u64::MAX);
        let explained = ((junk + dropped) / frame_bytes).min(self.remaining());
        // A stop may fall in mid-frame. A longer tail is a frame whose length was damaged.
        let harmless = if tail < frame_bytes { tail } else { 0 };
        self.decided = offset - harmless;
        let mut loss = Loss::default();
        if dropped > 0 {
            loss.host = explained;
        } else {
            loss.damage = explained;
            self.damaged_bytes += junk.saturating_sub(harmless);
        }
        self.span = self.span.saturating_add(explained);
        loss
    }

    fn junk_before(&mut self, offset: u64) -> u64 {
        // A frame may share its first bytes with the one before.
        offset.saturating_sub(self.decided + mem::take(&mut self.foreign))
    }

    fn dropped_before(&mut self, offset: u64) -> u64 {
        match self.cut.take_if(|cut| *cut < offset) {
            Some(_) => mem::take(&mut self.dropped),
            None => 0,
        }
    }
}
