//! The recent past of one stream, held in memory until it is known where a recording begins.

use std::collections::VecDeque;
use std::ops::Range;

use crate::acquire::{Chunk, Loss};
use crate::frame::{TIMESTAMP_MODULUS, ticks_between};
use crate::signal::ticks_in;
use crate::store::host_decoder;
use crate::stream::{Block, Event};

/// The bytes of one read. Its *periods* are the frames lost before it, and then its own.
pub(super) struct HeldChunk {
    pub(super) bytes: Vec<u8>,
    pub(super) chunk: Chunk,
}

impl HeldChunk {
    fn periods(&self) -> u64 {
        self.chunk
            .lost
            .total()
            .saturating_add(self.chunk.frames as u64)
    }

    /// The timestamp of one of its frames.
    pub(super) fn tick_of(&self, frame: u64) -> u64 {
        let ticks = ticks_in(self.chunk.cadence, frame) as u64;
        self.chunk.timestamp.wrapping_add(ticks) % TIMESTAMP_MODULUS
    }

    fn begins_by(&self, tick: u64) -> bool {
        self.chunk.frames > 0 && ticks_between(self.chunk.timestamp, tick) >= 0
    }

    /// Shows `visit` the blocks that the chunk counts.
    pub(super) fn for_each_block(&self, mut visit: impl FnMut(&Block)) {
        let (mut decoder, mut input) = (host_decoder(), &self.bytes[..]);
        let mut add = |event: Event| match event {
            Event::Frames(block) if block.first().cadence().is_some() => visit(&block),
            _ => {}
        };
        while let Some(event) = decoder.decode(&mut input, usize::MAX) {
            add(event);
        }
        while let Some(event) = decoder.finish() {
            add(event);
        }
    }

    /// Keeps only these of its periods.
    fn cut(&mut self, periods: Range<u64>) {
        if periods.start == 0 && periods.end >= self.periods() {
            return;
        }
        let lost = self.chunk.lost.total();
        let frame = |period: u64| period.saturating_sub(lost).min(self.chunk.frames as u64);
        let frames = frame(periods.start)..frame(periods.end);
        let (mut kept, mut next) = (None::<Range<usize>>, 0);
        self.for_each_block(|block| {
            let size = block.first().bytes().len();
            for offset in (block.offset() as usize..).step_by(size).take(block.len()) {
                if frames.contains(&next) {
                    kept.get_or_insert(offset..offset).end = offset + size;
                }
                next += 1;
            }
        });
        let kept = kept.unwrap_or_default();
        self.bytes.truncate(kept.end);
        // Damage that cost frames of the recording stays in it.
        self.bytes
            .drain(..if periods.start == 0 { 0 } else { kept.start });
        self.chunk.timestamp = self.tick_of(frames.start);
        self.chunk.frames = (frames.end - frames.start) as usize;
        self.chunk.lost = at_most(
            self.chunk.lost,
            periods.end.min(lost).saturating_sub(periods.start),
        );
    }
}

fn at_most(loss: Loss, mut frames: u64) -> Loss {
    let [device, host, damage] = [loss.device, loss.host, loss.damage].map(|count| {
        let taken = count.min(frames);
        frames -= taken;
        taken
    });
    Loss {
        device,
        damage,
        host,
    }
}

#[derive(Default)]
pub(super) struct Backlog {
    pieces: VecDeque<HeldChunk>,
    /// The periods of the stream before the first piece.
    pub(super) skipped: u64,
    /// The frames in the pieces. Lost ones take no memory, and do not count.
    pub(super) frames: u64,
}

impl Backlog {
    /// True if the earlier pieces were forgotten, because their ticks do not compare with its own.
    pub(super) fn push(&mut self, piece: HeldChunk) -> bool {
        let (continuity, tick) = (piece.chunk.continuity, piece.chunk.timestamp);
        let starts_over = self.pieces.front().is_some_and(|first| {
            continuity.new_run || (continuity.backwards && !first.begins_by(tick))
        });
        while starts_over && self.forget_oldest() {}
        if piece.periods() > 0 {
            self.frames += piece.chunk.frames as u64;
            self.pieces.push_back(piece);
        }
        starts_over
    }

    pub(super) fn pieces(&self) -> impl Iterator<Item = &HeldChunk> {
        self.pieces.iter()
    }

    fn forget_oldest(&mut self) -> bool {
        let Some(piece) = self.pieces.pop_front() else {
            return false;
        };
        self.skipped = self.skipped.saturating_add(piece.periods());
        self.frames -= piece.chunk.frames as u64;
        true
    }

    /// Forgets what a recording that begins at `tick` or later cannot need, and the oldest of
    /// more than `most_seconds` of frames.
    pub(super) fn forget_before(&mut self, tick: u64, most_seconds: f64) {
        while let (Some(first), Some(next)) = (self.pieces.front(), self.pieces.get(1)) {
            let rest =
                (self.frames - first.chunk.frames as u64) as f64 / next.chunk.cadence.rate_hz();
            if !next.begins_by(tick) && rest < most_seconds {
                return;
            }
            self.forget_oldest();
        }
    }

    /// The timestamp of the oldest frame.
    pub(super) fn first_tick(&self) -> Option<u64> {
        let first = self.pieces.iter().find(|piece| piece.chunk.frames > 0)?;
        Some(first.chunk.timestamp)
    }

    /// The timestamp of the newest frame.
    pub(super) fn last_tick(&self) -> Option<u64> {
        let last = self.pieces.iter().rfind(|piece| piece.chunk.frames > 0)?;
        Some(last.tick_of(last.chunk.frames as u64 - 1))
    }

    /// Drops everything before the last period that begins by `tick`, or else before the oldest
    /// frame. It gives the time of the period that is now the first, whose frame may be a lost one.
    pub(super) fn begin_at(&mut self, tick: u64) -> Option<u64> {
        self.forget_before(tick, f64::INFINITY);
        let first = self.pieces.front().filter(|first| first.chunk.frames > 0)?;
        let cadence = first.chunk.cadence;
        let ticks = ticks_between(first.chunk.timestamp, tick).max(0) as u64;
        // Timestamps are rounded down, so a frame may have `tick` and yet be due just after it.
        let frame =
            ((ticks + 1) * u64::from(cadence.tick_den()) - 1) / u64::from(cadence.tick_num());
        let (begins, mut unwanted) = (first.tick_of(frame), first.chunk.lost.total() + frame);
        while let Some(first) = self.pieces.front_mut() {
            if unwanted < first.periods() {
                self.frames -= first.chunk.frames as u64;
                first.cut(unwanted..u64::MAX);
                self.frames += first.chunk.frames as u64;
                self.skipped += unwanted;
                break;
            }
            unwanted -= first.periods();
            self.forget_oldest();
        }
        Some(begins)
    }

    /// The pieces that hold the first `periods`.
    pub(super) fn into_pieces(self, mut periods: u64) -> impl Iterator<Item = HeldChunk> {
        self.pieces.into_iter().map_while(move |mut piece| {
            piece.cut(0..Some(periods).filter(|&periods| periods > 0)?);
            periods -= piece.periods();
            Some(piece)
        })
    }
}
