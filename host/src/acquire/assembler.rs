//! Turns a queue's bytes into chunks: through the decoder, the timeline and the count of loss.

use std::time::{Duration, Instant};
use std::{io, mem};

use super::end::End;
use super::feed::{Feed, Refill};
use super::loss::{Entry, LossCounter};
use super::queue::{Position, Queue};
use super::sink::{Copier, Sink};
use super::{Chunk, Loss};
use crate::contract::Stream;
use crate::device::Error;
use crate::frame::{Frame, TIMESTAMP_MODULUS, ticks_between};
use crate::signal::Layout;
use crate::stream::Continuity;
use crate::timeline::Timeline;

/// How long a device may take to send its first valid frame.
const FIRST_FRAME: Duration = Duration::from_secs(4);
/// How long that frame waits for later ones to confirm its timestamp.
const CONFIRMATION: Duration = Duration::from_millis(200);
/// It waits for no more bytes than this, or the feed would drop it before a sink could have it.
const CONFIRMATION_BYTES: u64 = crate::stream::HOST_CARRY_BYTES as u64 / 2;

pub(super) struct Assembler {
    pub(super) feed: Feed,
    pub(super) timeline: Timeline,
    pub(super) counter: LossCounter,
    pub(super) layout: Layout,
    /// The layout has changed, and no chunk has said so yet.
    has_new_layout: bool,
    pub(super) first_timestamp: u64,
    /// The frames of the run that came before this reader's first.
    head_start: u64,
    /// The last read used up all the bytes that had arrived.
    is_starved: bool,
    /// What came after the last frame, once the decoder has had every byte.
    remnant: Option<Remnant>,
    /// Set once all is read and counted.
    pub(super) end: Option<End>,
}

#[derive(Clone, Copy)]
struct Remnant {
    damaged: u64,
    /// The bytes of a frame that the end cut in half.
    unfinished: u64,
}

enum Step {
    Advanced,
    NeedsBytes,
    /// The next frame must begin a new chunk.
    Break,
    NewLayout,
}

impl Assembler {
    /// Waits for the first frame, which says what the stream holds, and leaves it unread.
    pub(super) fn open(queue: &Queue, stream: Stream, entry: Entry) -> Result<Self, Error> {
        let mut this = Self {
            feed: Feed::new(),
            timeline: Timeline::new(stream),
            counter: LossCounter::new(entry),
            layout: Layout::without_lanes(stream),
            has_new_layout: false,
            first_timestamp: 0,
            head_start: 0,
            is_starved: false,
            remnant: None,
            end: None,
        };
        let is_recorded = matches!(entry, Entry::Recorded { .. });
        let within = |time| (!is_recorded).then(|| Instant::now() + time);
        let (mut deadline, mut has_frame) = (within(FIRST_FRAME), false);
        let mut last_offset = u64::MAX;
        let mut nowhere = Copier(0, io::sink());
        let first = loop {
            if let Some(place) = this.timeline.peek() {
                break place;
            } else if let Some(event) = this.feed.next(|_| 1) {
                this.timeline.hold(event);
                if !has_frame && this.timeline.held_frame().is_some() {
                    (deadline, has_frame) = (within(CONFIRMATION), true);
                    last_offset = this.feed.offset() + CONFIRMATION_BYTES;
                }
            } else if this.feed.end.is_none()
                && !is_past(deadline)
                && this.feed.offset() < last_offset
            {
                this.refill(queue, &mut nowhere, 1, deadline)?;
            } else if has_frame {
                this.timeline.settle();
            } else {
                return match &this.feed.end {
                    Some(End::Failed(error)) => Err(Error::Link(error.clone())),
                    Some(_) if is_recorded => Ok(this),
                    _ => Err(Error::NoFrames(stream)),
                };
            }
        };
        this.layout = this.timeline.layout().clone();
        this.first_timestamp = timestamp_of(first.tick);
        if let Entry::Midway { run_timestamp } = entry {
            let ticks = ticks_between(run_timestamp, this.first_timestamp).max(0);
            this.head_start = this.layout.cadence.periods(ticks as u64);
            this.feed.decided = first.offset;
            this.feed.pass_on(&mut nowhere).map_err(Error::Write)?;
        }
        Ok(this)
    }

    /// Adds frames to `chunk` until the `room` of `sink` is full, a gap comes or the time is up.
    pub(super) fn fill(
        &mut self,
        queue: &Queue,
        chunk: &mut Chunk,
        sink: &mut impl Sink,
        mut room: usize,
        deadline: Option<Instant>,
    ) -> Result<(), Error> {
        // Once the time is up, only bytes that had arrived by then are read.
        let mut arrived_in_time = None;
        self.is_starved = false;
        loop {
            let remaining = usize::try_from(self.counter.remaining()).unwrap_or(usize::MAX);
            let wanted = remaining.min(room - chunk.frames);
            if wanted == 0 {
                return Ok(());
            }
            match self.step(chunk, sink, wanted)? {
                Step::Advanced => {}
                Step::Break => return Ok(()),
                Step::NewLayout => room = sink.room(&self.layout)?,
                Step::NeedsBytes if self.feed.end.is_some() => match self.remnant {
                    None => self.finish_timeline(),
                    Some(_) if chunk.frames > 0 => return Ok(()),
                    Some(remnant) => {
                        chunk.lost = self.close(remnant);
                        return Ok(());
                    }
                },
                Step::NeedsBytes => match self.refill(queue, sink, wanted, deadline)? {
                    Refill::More { .. } if !is_past(deadline) || self.feed.end.is_some() => {}
                    Refill::More { .. } => {
                        if self.feed.offset() >= *arrived_in_time.get_or_insert(self.feed.arrived) {
                            return Ok(());
                        }
                    }
                    Refill::Cancelled if chunk.frames == 0 => queue.begin_read(Duration::ZERO)?,
                    Refill::Cancelled | Refill::TimedOut => {
                        self.is_starved = true;
                        return Ok(());
                    }
                },
            }
        }
    }

    /// Adds at most `wanted` frames to the chunk, if the next ones belong in it.
    fn step(
        &mut self,
        chunk: &mut Chunk,
        sink: &mut impl Sink,
        wanted: usize,
    ) -> Result<Step, Error> {
        let placed = if let Some(place) = self.timeline.peek() {
            let is_new_layout = place.layout_changed && self.layout != *self.timeline.layout();
            let begins_chunk = is_new_layout || place.continuity != Continuity::default();
            if (begins_chunk && chunk.frames > 0) || !sink.takes(&place) {
                return Ok(Step::Break);
            }
            if is_new_layout {
                self.layout.clone_from(self.timeline.layout());
                self.has_new_layout = true;
                return Ok(Step::NewLayout);
            }
            self.timeline.pop()
        } else {
            let room = |frame: &Frame| match self.timeline.would_hold(frame) {
                true => 1,
                false => wanted,
            };
            match self.feed.next(room) {
                Some(event) => self.timeline.push(event),
                None => return Ok(Step::NeedsBytes),
            }
        };
        let Some((place, block)) = placed else {
            return Ok(Step::Advanced);
        };
        let (lost, kept) = self.counter.admit(&place, block);
        if chunk.frames == 0 {
            *chunk = Chunk {
                timestamp: timestamp_of(place.tick),
                lost,
                continuity: place.continuity,
                layout_changed: mem::take(&mut self.has_new_layout),
                ..Chunk::empty(&self.layout)
            };
        }
        let mut end = place.offset;
        if let Some(block) = kept {
            sink.frames(&block, &place, chunk.frames, &self.layout)?;
            chunk.frames += block.len();
            chunk.bad_timestamps += usize::from(place.bad_timestamp);
            end += block.bytes().len() as u64;
        }
        self.feed.decided = end;
        Ok(Step::Advanced)
    }

    fn refill(
        &mut self,
        queue: &Queue,
        sink: &mut impl Sink,
        frames: usize,
        deadline: Option<Instant>,
    ) -> Result<Refill, Error> {
        // While the timeline holds frames back, the very next one may release them.
        let frames = self.timeline.held_frame().map_or(frames, |_| 1);
        let bytes = frames.saturating_mul(self.layout.frame_bytes) - self.partial_frame();
        let refill = self.feed.refill(queue, sink, bytes, deadline);
        if let Ok(Refill::More { dropped }) = refill {
            self.counter.note_dropped(self.feed.offset(), dropped);
        }
        refill.map_err(Error::Write)
    }

    /// An upper bound on the bytes of the next frame that the decoder has already taken.
    fn partial_frame(&self) -> usize {
        self.feed.in_hand().min(self.layout.frame_bytes - 1)
    }

    /// Lets the timeline judge the frames that it still holds.
    fn finish_timeline(&mut self) {
        let tail = self.feed.tail_bytes();
        let may_be_cut = match &self.feed.end {
            Some(End::Replayed(recorded_end)) => recorded_end.is_growing,
            _ => true,
        };
        // A stop may fall in mid-frame. A longer tail is a frame whose length was damaged.
        let unfinished = tail * u64::from(may_be_cut && tail < self.frame_bytes());
        let damage = self.timeline.finish(self.feed.offset() - unfinished);
        let damaged = damage.map_or(0, |damage| damage.bytes);
        self.remnant = Some(Remnant {
            damaged,
            unfinished,
        });
    }

    /// Counts what was lost after the last frame.
    fn close(&mut self, remnant: Remnant) -> Loss {
        let (frame_bytes, rate_hz) = (self.frame_bytes(), self.layout.cadence.rate_hz());
        let frames_in = |time: Duration| (time.as_secs_f64() * rate_hz) as u64;
        self.feed.decided = self.feed.offset() - remnant.unfinished;
        self.end = self.feed.end.clone();
        let counter = &mut self.counter;
        let mut lost = counter.close(remnant.damaged, remnant.unfinished, frame_bytes);
        match self.end {
            Some(End::WentQuiet) => lost.device += counter.cover(counter.limit.unwrap_or(0)),
            Some(End::Stalled(time)) => lost.device += counter.cover(frames_in(time)),
            Some(End::Behind {
                asked,
                is_own_fault,
            }) => {
                let accounted = self.head_start.saturating_add(counter.covered);
                let unfetched = counter.cover(frames_in(asked).saturating_sub(accounted));
                match is_own_fault {
                    true => lost.host += unfetched,
                    false => lost.device += unfetched,
                }
            }
            Some(End::Replayed(recorded_end)) => {
                // Only the recording knows how many frames those last damaged bytes cost.
                counter.covered -= lost.damage;
                let uncounted = recorded_end.lost_in_all.saturating_sub(counter.lost);
                let at_end = match recorded_end.lost_in_all {
                    0 => recorded_end.lost,
                    _ => recorded_end.lost.min(uncounted),
                };
                counter.lost_elsewhere = uncounted.saturating_sub(at_end);
                let at_end = counter.cover(at_end);
                lost.damage = lost.damage.min(at_end);
                lost.device = at_end - lost.damage;
                counter.damaged_bytes += recorded_end.missing_bytes;
            }
            _ => {}
        }
        lost
    }

    /// `u64::MAX` for a stream without any frame, so that its bytes never count as lost frames.
    fn frame_bytes(&self) -> u64 {
        match self.layout.lane_ids.is_empty() {
            true => u64::MAX,
            false => self.layout.frame_bytes as u64,
        }
    }

    pub(super) fn position(&self) -> Position {
        Position {
            // Frames that wait for later ones to confirm them cannot be read yet.
            in_hand: match self.is_starved {
                true => self.partial_frame(),
                false => self.feed.in_hand(),
            },
            frame_bytes: self.layout.frame_bytes,
            remaining: self.end.as_ref().map_or(self.counter.remaining(), |_| 0),
        }
    }
}

pub(super) fn timestamp_of(tick: i64) -> u64 {
    tick as u64 % TIMESTAMP_MODULUS
}

fn is_past(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}
