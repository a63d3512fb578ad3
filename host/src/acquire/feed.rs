//! Feeds an inbox's segments to the decoder, and keeps the bytes that are still undecided, so that
//! a caller can have everything exactly as it arrived.

use std::io;
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use super::inbox::{End, Inbox, Segment, Taken};
use super::sink::Sink;
use crate::frame::Frame;
use crate::store::host_decoder;
use crate::stream::{Continuity, Decoder, Event, HOST_CARRY_BYTES};

/// The outcome of [`Feed::refill`].
pub(super) enum Refill {
    /// There is more to decode, if only the end. `dropped` bytes were thrown away before it.
    More {
        dropped: u64,
    },
    TimedOut,
    Cancelled,
}

pub(super) struct Feed {
    pub(super) inbox: Arc<Inbox>,
    decoder: Decoder<Box<[u8]>>,
    segment: Segment,
    /// Where the segment begins in the stream, and how much of it the decoder has had.
    base: u64,
    fed: usize,
    /// The bytes from `passed_on` to `base`.
    history: Vec<u8>,
    passed_on: u64,
    /// Where the bytes ended that had arrived by the last refill.
    pub(super) arrived: u64,
    pub(super) end: Option<End>,
}

impl Feed {
    pub(super) fn new(inbox: Arc<Inbox>) -> Self {
        Self {
            inbox,
            decoder: host_decoder(),
            segment: Segment::default(),
            base: 0,
            fed: 0,
            history: Vec::with_capacity(HOST_CARRY_BYTES),
            passed_on: 0,
            arrived: 0,
            end: None,
        }
    }

    /// The next event. `None` means that `room` said 0, or that the feed needs a refill.
    pub(super) fn next(
        &mut self,
        room: impl FnMut(Frame, Continuity) -> usize,
    ) -> Option<Event<'_>> {
        if self.end.is_some() {
            return self.decoder.finish_with(room);
        }
        let bytes = self.segment.bytes();
        let mut input = &bytes[self.fed..];
        let event = self.decoder.decode_with(&mut input, room);
        self.fed = bytes.len() - input.len();
        event
    }

    /// How much of the stream the decoder has had.
    pub(super) fn offset(&self) -> u64 {
        self.base + self.fed as u64
    }

    /// The bytes of an unfinished frame at the end of the stream.
    pub(super) fn tail_bytes(&self) -> u64 {
        self.decoder.counters().tail_bytes
    }

    /// Gives `sink` the bytes before offset `until` that it has not had.
    pub(super) fn pass_on(&mut self, until: u64, sink: &mut impl Sink) -> io::Result<()> {
        let from = self.passed_on;
        if until <= from {
            return Ok(());
        }
        self.passed_on = until;
        let old = until.min(self.base).saturating_sub(from) as usize;
        let written = sink.bytes(&self.history[..old]);
        self.history.drain(..old);
        let in_segment = |offset: u64| offset.saturating_sub(self.base) as usize;
        written?;
        sink.bytes(&self.segment.bytes()[in_segment(from)..in_segment(until)])
    }

    /// Moves on from a segment that the decoder has used up. `decided` is where its last frame ends.
    pub(super) fn refill(
        &mut self,
        decided: u64,
        sink: &mut impl Sink,
        wanted: usize,
        deadline: Option<Instant>,
    ) -> io::Result<Refill> {
        // No frame can begin further back than the decoder's carry reaches.
        let beyond_recall = self.offset().saturating_sub(HOST_CARRY_BYTES as u64);
        self.pass_on(decided.max(beyond_recall), sink)?;
        let kept_from = self.passed_on.saturating_sub(self.base) as usize;
        self.history
            .extend_from_slice(&self.segment.bytes()[kept_from..]);
        self.base += mem::take(&mut self.fed) as u64;

        let spent = mem::take(&mut self.segment);
        Ok(match self.inbox.take(spent, wanted, deadline) {
            Taken::Bytes(segment, behind) => {
                self.arrived = self.base + (segment.bytes().len() + behind) as u64;
                let dropped = segment.dropped_before;
                self.segment = segment;
                Refill::More { dropped }
            }
            Taken::End(end, dropped) => {
                self.end = Some(end);
                Refill::More { dropped }
            }
            Taken::TimedOut => Refill::TimedOut,
            Taken::Cancelled => Refill::Cancelled,
        })
    }
}
