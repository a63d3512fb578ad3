//! The caller's side of a running stream.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, mem};

use super::feed::{Feed, Refill};
use super::inbox::{End, Inbox};
use super::ledger::Ledger;
use super::sink::{Copier, Sink, Visitor};
use super::{Buffers, Chunk, Layout, Totals};
use crate::contract::Stream;
use crate::device::Error;
use crate::link::Pace;
use crate::stream::{Block, Continuity, Event};

/// How long a device may take to send its first valid frame.
const FIRST_FRAME: Duration = Duration::from_secs(4);

/// A running stream, from [`Device::start`](crate::device::Device::start). Dropping it stops the
/// stream.
///
/// Every read waits until its chunk is full or its timeout is over, and returns early at a gap, so
/// that the next chunk can say what was lost. It gives `None` once the stream has ended and all is
/// read. If the link failed, it gives the data that had arrived and then the error.
pub struct Reader {
    feed: Feed,
    ledger: Ledger,
    layout: Layout,
    /// The layout has changed, and no chunk has said so yet.
    layout_is_news: bool,
    is_relaxed: bool,
    finished: Option<End>,
}

impl Reader {
    /// Waits for the first frame, which says what the stream holds, and leaves it unread.
    pub(super) fn open(inbox: Arc<Inbox>, stream: Stream) -> Result<Self, Error> {
        let is_recorded = inbox.pace == Pace::Recorded;
        let mut reader = Self {
            feed: Feed::new(inbox),
            ledger: Ledger::new(!is_recorded),
            layout: Layout::without_lanes(stream),
            layout_is_news: false,
            is_relaxed: false,
            finished: None,
        };
        let deadline = (!is_recorded).then(|| Instant::now() + FIRST_FRAME);
        let mut nowhere = Copier(0, io::sink());
        loop {
            let mut layout = None;
            let event = reader.feed.next(|frame, _| {
                layout = frame
                    .cadence()
                    .map(|cadence| Layout::of(&frame, cadence, stream));
                usize::from(layout.is_none())
            });
            if let Some(event) = event {
                reader.ledger.note_foreign(sound_bytes(&event));
            } else if let Some(layout) = layout {
                reader.layout = layout;
                return Ok(reader);
            } else if let Some(End::Failed(error)) = &reader.feed.end {
                return Err(Error::Link(error.clone()));
            } else if reader.feed.end.is_some() && is_recorded {
                return Ok(reader);
            } else if reader.feed.end.is_some() || is_past(deadline) {
                return Err(Error::NoFrames(stream));
            } else {
                reader.refill(&mut nowhere, 1, deadline)?;
            }
        }
    }

    /// What the frames hold. A replayed stream without any frame has no lanes.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The counts so far.
    pub fn totals(&self) -> Totals {
        self.feed.inbox.totals()
    }

    /// A handle for other threads.
    pub fn handle(&self) -> StreamHandle {
        StreamHandle(self.feed.inbox.clone())
    }

    /// Ends the stream `frames` frames after its start, as [`Settings::frames`](super::Settings)
    /// does, for a caller that needs the true rate to work that number out.
    pub fn limit(&mut self, frames: u64) {
        let frames = self.ledger.limit.map_or(frames, |limit| limit.min(frames));
        self.ledger.limit = Some(frames);
        self.feed.inbox.expect_capture(self.duration_of(frames));
    }

    /// Trades latency for CPU time. Without this, the smaller a read and the shorter its timeout,
    /// the more often the device is polled.
    pub fn relax(&mut self) {
        self.is_relaxed = true;
    }

    /// Reads interleaved amplifier codes: `codes[frame * channels + channel]`, where 0 is 0 V.
    pub fn read_i16(
        &mut self,
        codes: &mut [i16],
        timeout: Duration,
    ) -> Result<Option<Chunk>, Error> {
        let codes = Some(codes);
        self.read(
            Buffers {
                codes,
                ..Buffers::default()
            },
            timeout,
        )
    }

    /// Reads interleaved amplifier samples in µV.
    pub fn read_f32(
        &mut self,
        microvolts: &mut [f32],
        timeout: Duration,
    ) -> Result<Option<Chunk>, Error> {
        let microvolts = Some(microvolts);
        self.read(
            Buffers {
                microvolts,
                ..Buffers::default()
            },
            timeout,
        )
    }

    /// Reads one word of digital levels a frame: bit `n` is line `n`.
    pub fn read_digital(
        &mut self,
        digital: &mut [u16],
        timeout: Duration,
    ) -> Result<Option<Chunk>, Error> {
        let digital = Some(digital);
        self.read(
            Buffers {
                digital,
                ..Buffers::default()
            },
            timeout,
        )
    }

    /// Reads into several arrays at once, or in channel-major order.
    pub fn read(
        &mut self,
        mut buffers: Buffers,
        timeout: Duration,
    ) -> Result<Option<Chunk>, Error> {
        self.pull(&mut buffers, timeout)
    }

    /// Lends up to `max_frames` verified frames to `visit`, a block at a time, without a copy.
    pub fn read_frames(
        &mut self,
        max_frames: usize,
        timeout: Duration,
        visit: impl FnMut(&Block),
    ) -> Result<Option<Chunk>, Error> {
        self.pull(&mut Visitor(max_frames, visit), timeout)
    }

    /// Writes up to `max_frames` frames to `out` exactly as they arrived, with any damaged bytes
    /// among them. Only a frame that a stop cut in half is left out.
    pub fn read_bytes(
        &mut self,
        out: &mut impl Write,
        max_frames: usize,
        timeout: Duration,
    ) -> Result<Option<Chunk>, Error> {
        self.pull(&mut Copier(max_frames, out), timeout)
    }

    fn pull(&mut self, sink: &mut impl Sink, timeout: Duration) -> Result<Option<Chunk>, Error> {
        let mut chunk = Chunk::empty(&self.layout);
        if self.finished.is_none() {
            let filled = self.fill(&mut chunk, sink, timeout);
            let passed_on = self.feed.pass_on(self.ledger.decided, sink);
            self.book(&chunk);
            filled?;
            passed_on.map_err(Error::Write)?;
        }
        match &self.finished {
            Some(_) if chunk.frames > 0 || chunk.lost.total() > 0 => Ok(Some(chunk)),
            Some(End::Failed(error)) => Err(Error::Link(error.clone())),
            Some(_) => Ok(None),
            None => Ok(Some(chunk)),
        }
    }

    fn fill(
        &mut self,
        chunk: &mut Chunk,
        sink: &mut impl Sink,
        timeout: Duration,
    ) -> Result<(), Error> {
        let deadline = Instant::now().checked_add(timeout);
        let mut room = sink.room(&self.layout)?;
        let patience = match self.is_relaxed {
            true => Duration::MAX,
            false => self.duration_of(room as u64).min(timeout) / 4,
        };
        self.feed.inbox.begin_read(patience)?;
        // Once the time is up, only bytes that had arrived by then are read.
        let mut horizon = None;
        loop {
            let remaining = usize::try_from(self.ledger.remaining()).unwrap_or(usize::MAX);
            let wanted = remaining.min(room - chunk.frames);
            if wanted == 0 {
                return Ok(());
            }
            match self.take_block(chunk, sink, wanted)? {
                Took::Something => {}
                Took::Break => return Ok(()),
                Took::NewLayout => room = sink.room(&self.layout)?,
                Took::Nothing if self.feed.end.is_some() => {
                    if chunk.frames == 0 {
                        self.close(chunk);
                    }
                    return Ok(());
                }
                Took::Nothing => match self.refill(sink, wanted, deadline)? {
                    Refill::More { .. } if !is_past(deadline) || self.feed.end.is_some() => {}
                    Refill::More { .. } => {
                        if self.feed.offset() >= *horizon.get_or_insert(self.feed.arrived) {
                            return Ok(());
                        }
                    }
                    Refill::Cancelled if chunk.frames == 0 => {
                        self.feed.inbox.begin_read(patience)?
                    }
                    Refill::Cancelled | Refill::TimedOut => return Ok(()),
                },
            }
        }
    }

    /// Adds at most `wanted` frames to the chunk, if the next ones belong in it.
    fn take_block(
        &mut self,
        chunk: &mut Chunk,
        sink: &mut impl Sink,
        wanted: usize,
    ) -> Result<Took, Error> {
        let mut declined = Took::Nothing;
        let event = self.feed.next(|frame, continuity| {
            let Some(cadence) = frame.cadence() else {
                return 1;
            };
            let is_same_layout = self.layout.describes(&frame);
            if chunk.frames > 0 && !(is_same_layout && continuity == Continuity::default()) {
                declined = Took::Break;
                return 0;
            }
            if !is_same_layout {
                self.layout = Layout::of(&frame, cadence, self.layout.stream);
                self.layout_is_news = true;
                declined = Took::NewLayout;
                return 0;
            }
            wanted
        });
        let block = match event {
            None => return Ok(declined),
            Some(Event::Frames(block)) if block.first().cadence().is_some() => block,
            Some(event) => {
                self.ledger.note_foreign(sound_bytes(&event));
                return Ok(Took::Something);
            }
        };
        let (lost, kept) = self.ledger.admit(block);
        if chunk.frames == 0 {
            *chunk = Chunk {
                timestamp: block.first().timestamp(),
                lost,
                continuity: block.continuity(),
                layout_changed: mem::take(&mut self.layout_is_news),
                ..Chunk::empty(&self.layout)
            };
        }
        if let Some(block) = kept {
            sink.frames(&block, chunk.frames, &self.layout)?;
            chunk.frames += block.len();
        }
        Ok(Took::Something)
    }

    fn refill(
        &mut self,
        sink: &mut impl Sink,
        frames: usize,
        deadline: Option<Instant>,
    ) -> Result<Refill, Error> {
        let frame_bytes = self.layout.frame_bytes;
        let in_hand = (self.feed.offset() - self.ledger.decided).min(frame_bytes as u64 - 1);
        let bytes = frames.saturating_mul(frame_bytes) - in_hand as usize;
        let refill = self.feed.refill(self.ledger.decided, sink, bytes, deadline);
        if let Ok(Refill::More { dropped }) = refill {
            self.ledger.note_dropped(self.feed.offset(), dropped);
        }
        refill.map_err(Error::Write)
    }

    /// Counts what was lost after the last frame of a stream that has ended.
    fn close(&mut self, chunk: &mut Chunk) {
        let feed = &self.feed;
        let frame_bytes = match self.layout.lane_ids.is_empty() {
            true => u64::MAX,
            false => self.layout.frame_bytes as u64,
        };
        chunk.lost = self
            .ledger
            .close(feed.offset(), feed.tail_bytes(), frame_bytes);
        let frames_in =
            |time: Duration| (time.as_secs_f64() * self.layout.cadence.rate_hz()) as u64;
        let unheard = match feed.end {
            Some(End::CutShort) => u64::MAX,
            Some(End::Stalled(time)) => frames_in(time),
            Some(End::Behind(time)) => frames_in(time).saturating_sub(self.ledger.span),
            _ => 0,
        };
        let unheard = unheard.min(self.ledger.remaining());
        match (&feed.end, feed.inbox.pace) {
            (Some(End::Behind(_)), Pace::Patient) => chunk.lost.host += unheard,
            _ => chunk.lost.device += unheard,
        }
        self.finished = feed.end.clone();
    }

    /// Adds a chunk to the totals, and ends a capture that it completes.
    fn book(&mut self, chunk: &Chunk) {
        let inbox = &self.feed.inbox;
        inbox.count(|totals| {
            totals.frames += chunk.frames as u64;
            totals.lost += chunk.lost;
            totals.damaged_bytes += mem::take(&mut self.ledger.damaged_bytes);
        });
        if self.ledger.remaining() == 0 {
            if inbox.totals().lost.device == 0 {
                inbox.excuse_overrun();
            }
            inbox.abandon();
            self.finished = Some(End::Stopped);
        }
    }

    fn duration_of(&self, frames: u64) -> Duration {
        let seconds = frames as f64 / self.layout.cadence.rate_hz();
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.feed.inbox.abandon();
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("stream", &self.layout.stream)
            .field("totals", &self.totals())
            .finish_non_exhaustive()
    }
}

enum Took {
    Something,
    /// The decoder needs more bytes.
    Nothing,
    /// The next frame must begin a new chunk.
    Break,
    NewLayout,
}

/// The size of an event's frames if they are undamaged, for those that hold nothing to deliver.
fn sound_bytes(event: &Event) -> u64 {
    match event {
        Event::Frames(block) => block.bytes().len() as u64,
        Event::UnknownFormat { bytes, .. } => *bytes,
        Event::Reject(_) | Event::Skipped { .. } => 0,
    }
}

fn is_past(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

/// Watches and controls a stream from any thread, while its [`Reader`] is busy.
#[derive(Clone)]
pub struct StreamHandle(Arc<Inbox>);

impl StreamHandle {
    /// The counts so far.
    pub fn totals(&self) -> Totals {
        self.0.totals()
    }

    /// How full the host's buffer is, from 0 to 1.
    pub fn buffer_fill(&self) -> f64 {
        self.0.fill()
    }

    /// How long the stream has run, by the link's clock.
    pub(crate) fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }

    /// Stops the stream. Its reader still gets everything that the device made until now, or the
    /// count of what could not be fetched in two seconds.
    pub fn stop(&self) {
        self.0.stop();
    }

    /// Makes the read under way, or else the next one, fail with [`Error::Cancelled`]. A read that
    /// already holds frames returns them, and the next one fails. The stream runs on.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

impl fmt::Debug for StreamHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StreamHandle").field(&self.totals()).finish()
    }
}
