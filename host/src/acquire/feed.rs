//! Feeds a queue's bytes to the decoder, and passes them on unchanged to a sink that wants them.
//!
//! Bytes are *decided* up to the end of the last frame that the caller was given. Later ones are
//! kept back, because the capture may end before them, or a stop may cut their frame in half.

use std::io;
use std::mem;
use std::time::Instant;

use super::end::End;
use super::page::Span;
use super::queue::{Queue, Taken};
use super::sink::Sink;
use crate::frame::Frame;
use crate::store::host_decoder;
use crate::stream::{Decoder, Event, HOST_CARRY_BYTES};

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
    decoder: Decoder<Box<[u8]>>,
    span: Option<Span>,
    /// Where the span begins in the stream.
    base: u64,
    /// How much of the span the decoder has taken.
    fed: usize,
    /// The bytes from `passed_on` to `base`.
    undecided: Vec<u8>,
    passed_on: u64,
    /// Where the last frame ends that the caller was given.
    pub(super) decided: u64,
    /// The length of all that had reached the queue by the last refill.
    pub(super) arrived: u64,
    pub(super) end: Option<End>,
}

impl Feed {
    pub(super) fn new() -> Self {
        Self {
            decoder: host_decoder(),
            span: None,
            base: 0,
            fed: 0,
            undecided: Vec::with_capacity(HOST_CARRY_BYTES),
            passed_on: 0,
            decided: 0,
            arrived: 0,
            end: None,
        }
    }

    /// The next event, or `None` if the feed needs a refill. `room` sees a block's first frame, and
    /// says how many frames to take.
    pub(super) fn next(&mut self, mut room: impl FnMut(&Frame) -> usize) -> Option<Event<'_>> {
        let room = |frame: Frame, _| room(&frame).max(1);
        if self.end.is_some() {
            return self.decoder.finish_with(room);
        }
        let bytes = bytes_of(&self.span);
        let mut input = &bytes[self.fed..];
        let event = self.decoder.decode_with(&mut input, room);
        self.fed = bytes.len() - input.len();
        event
    }

    /// How many bytes of the stream the decoder has taken.
    pub(super) fn offset(&self) -> u64 {
        self.base + self.fed as u64
    }

    /// The bytes that have left the queue, and that the caller has not been given.
    pub(super) fn in_hand(&self) -> usize {
        (self.base + bytes_of(&self.span).len() as u64).saturating_sub(self.decided) as usize
    }

    /// The bytes of an unfinished frame at the end of the stream.
    pub(super) fn tail_bytes(&self) -> u64 {
        self.decoder.counters().tail_bytes
    }

    /// Gives `sink` the decided bytes that it has not had.
    pub(super) fn pass_on(&mut self, sink: &mut impl Sink) -> io::Result<()> {
        self.pass_on_until(self.decided, sink)
    }

    fn pass_on_until(&mut self, until: u64, sink: &mut impl Sink) -> io::Result<()> {
        let from = self.passed_on;
        if until <= from {
            return Ok(());
        }
        self.passed_on = until;
        let old = until.min(self.base).saturating_sub(from) as usize;
        let written = sink.bytes(&self.undecided[..old]);
        self.undecided.drain(..old);
        let in_span = |offset: u64| offset.saturating_sub(self.base) as usize;
        written?;
        sink.bytes(&bytes_of(&self.span)[in_span(from)..in_span(until)])
    }

    /// Moves on from a span that the decoder has used up.
    pub(super) fn refill(
        &mut self,
        queue: &Queue,
        sink: &mut impl Sink,
        wanted: usize,
        deadline: Option<Instant>,
    ) -> io::Result<Refill> {
        // No frame can begin further back than the decoder's carry reaches.
        let beyond_recall = self.offset().saturating_sub(HOST_CARRY_BYTES as u64);
        self.pass_on_until(self.decided.max(beyond_recall), sink)?;
        let kept_from = self.passed_on.saturating_sub(self.base) as usize;
        (self.undecided).extend_from_slice(&bytes_of(&self.span.take())[kept_from..]);
        self.base += mem::take(&mut self.fed) as u64;

        Ok(match queue.take(wanted, deadline) {
            Taken::Bytes(piece, behind) => {
                self.arrived = self.base + (piece.span.len() + behind) as u64;
                self.span = Some(piece.span);
                let dropped = piece.dropped_before;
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

fn bytes_of(span: &Option<Span>) -> &[u8] {
    span.as_ref().map_or(&[], Span::bytes)
}
