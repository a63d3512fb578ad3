//! The bounded buffer between the drain and the reader of one stream.
//!
//! Bytes travel in segments that change hands whole, so the link reads into the very memory that
//! the decoder then works in, and neither side holds the lock for longer than a queue operation.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::Thread;
use std::time::{Duration, Instant};
use std::{io, mem};

use memmap2::MmapMut;

use super::{MAX_BUFFER, Totals};
use crate::device::{Error, SharedError, lock};
use crate::link::{MAX_READ_BYTES, Pace};

const SEGMENT_BYTES: usize = 4 * MAX_READ_BYTES;
/// A segment is not read into again once it holds more than this.
const LEAST_USED_BYTES: usize = SEGMENT_BYTES - MAX_READ_BYTES;
/// One with the reader, one short at the front of the queue, one being filled, and one to spare.
const WORKING_SEGMENTS: usize = 4;

/// In bytes a second.
const FASTEST_LINK: f64 = 400e6;

/// Consecutive bytes of a stream.
#[derive(Default)]
pub(super) struct Segment {
    /// Mapped, so that unused pages cost nothing and used ones go back to the system. An allocator
    /// would keep them, and a process that restarts its streams would grow.
    memory: Option<MmapMut>,
    len: usize,
    /// The bytes that were thrown away, for want of room, just before these.
    pub(super) dropped_before: u64,
}

impl Segment {
    fn new() -> io::Result<Self> {
        Ok(Self {
            memory: Some(MmapMut::map_anon(SEGMENT_BYTES)?),
            ..Self::default()
        })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.memory.as_deref().unwrap_or_default()[..self.len]
    }

    /// Where the next read goes.
    pub(super) fn room(&mut self) -> &mut [u8] {
        &mut self.memory.as_deref_mut().unwrap_or_default()[self.len..][..MAX_READ_BYTES]
    }

    fn has_room(&self) -> bool {
        self.len <= LEAST_USED_BYTES
    }
}

/// Why no more bytes will come.
#[derive(Clone)]
pub(super) enum End {
    /// The stream was stopped, or its recording is over.
    Stopped,
    /// It was asked to stop after the device had sent nothing for this long, and nothing came.
    Stalled(Duration),
    /// It was asked to stop after running this long, and the device still held some of that time.
    Behind(Duration),
    /// The device went quiet before a bounded capture was complete.
    CutShort,
    Failed(SharedError),
}

/// The outcome of waiting for bytes.
pub(super) enum Taken {
    /// A segment, and the bytes queued behind it.
    Bytes(Segment, usize),
    /// The end, and the bytes that were thrown away just before it.
    End(End, u64),
    TimedOut,
    Cancelled,
}

/// What the reader asks of the drain.
#[derive(Clone, Copy, Default)]
pub(super) struct Wishes {
    /// How long bytes may lie on the device without the caller minding.
    pub(super) patience: Duration,
    /// How long a bounded capture should take.
    pub(super) capture: Option<Duration>,
    pub(super) stop: bool,
    /// The reader wants nothing more, so a stop need not fetch what the device holds.
    pub(super) abandoned: bool,
    /// The reader is blocked until more bytes come.
    pub(super) waiting: bool,
}

#[derive(Default)]
struct State {
    filled: VecDeque<Segment>,
    /// Used last in, first out, so that a reader that keeps up stays in the cache.
    free: Vec<Segment>,
    bytes_per_second: f64,
    segments: usize,
    queued: usize,
    /// Bytes thrown away since the last one that was kept.
    dropped: u64,
    /// The reader is not woken for fewer bytes than this.
    wanted: usize,
    cancelled: bool,
    end: Option<End>,
    wishes: Wishes,
    totals: Totals,
    /// How long the stream has run, by the link's clock.
    elapsed: Duration,
    overrun_is_harmless: bool,
}

impl State {
    fn satisfies_reader(&self) -> bool {
        // Once a bounded capture should be over, the bytes that the reader wants may never come.
        let is_overdue = self.wishes.capture.is_some_and(|due| self.elapsed > due);
        !self.filled.is_empty() && (self.queued >= self.wanted || is_overdue)
    }
}

pub(crate) struct Inbox {
    state: Mutex<State>,
    changed: Condvar,
    depth: Duration,
    pub(super) pace: Pace,
    drain_thread: Thread,
}

impl Inbox {
    /// An inbox that holds at least `depth` of a stream.
    pub(super) fn new(
        bytes_per_second: f64,
        depth: Duration,
        pace: Pace,
        drain_thread: Thread,
    ) -> Result<Self, Error> {
        let inbox = Self {
            state: Mutex::default(),
            changed: Condvar::new(),
            // A recording waits where it is.
            depth: if pace == Pace::Recorded {
                Duration::ZERO
            } else {
                depth
            },
            pace,
            drain_thread,
        };
        inbox.expect_rate(bytes_per_second)?;
        if pace == Pace::Live {
            // A page fault in mid-stream can cost more time than a shallow device buffer holds.
            let free = &mut lock(&inbox.state).free;
            let first_used = free.iter_mut().rev().take(WORKING_SEGMENTS);
            first_used
                .flat_map(|segment| &mut segment.memory)
                .for_each(|memory| memory.fill(0));
        }
        Ok(inbox)
    }

    /// Makes room for a stream of this speed, as far as any link could carry it.
    pub(super) fn expect_rate(&self, bytes_per_second: f64) -> Result<(), Error> {
        lock(&self.state).bytes_per_second = bytes_per_second.min(FASTEST_LINK);
        self.deepen(Duration::ZERO)
    }

    /// Makes room for `extra` time beyond the depth that the caller asked for.
    pub(crate) fn deepen(&self, extra: Duration) -> Result<(), Error> {
        let depth = (self.depth + extra).min(MAX_BUFFER);
        let bytes = (lock(&self.state).bytes_per_second * depth.as_secs_f64()) as usize;
        let count = bytes.div_ceil(LEAST_USED_BYTES) + WORKING_SEGMENTS;
        let missing = count.saturating_sub(lock(&self.state).segments);
        let added: io::Result<Vec<_>> = (0..missing).map(|_| Segment::new()).collect();
        let added = added.map_err(|_| {
            Error::Argument(format!(
                "there is no memory for a buffer of {bytes} bytes; ask for a shorter one"
            ))
        })?;
        let mut state = lock(&self.state);
        state.segments += missing;
        state.filled.reserve(count);
        state.free.reserve(count);
        state.free.splice(..0, added);
        Ok(())
    }

    pub(super) fn wishes(&self) -> Wishes {
        lock(&self.state).wishes
    }

    /// A segment for the drain to read into, unless the buffer is full.
    pub(super) fn lend(&self) -> Option<Segment> {
        let mut state = lock(&self.state);
        // The only queued segment stays, so that the reader need not wait for the link.
        if state.filled.len() >= 2
            && state.dropped == 0
            && state.filled.back().is_some_and(Segment::has_room)
        {
            return state.filled.pop_back();
        }
        state.free.pop()
    }

    /// Takes back a lent segment with `added` more bytes, or counts them as dropped without one.
    pub(super) fn deliver(&self, segment: Option<Segment>, added: usize, elapsed: Duration) {
        let mut state = lock(&self.state);
        state.totals.received_bytes += added as u64;
        state.elapsed = elapsed;
        match segment {
            None => state.dropped += added as u64,
            Some(segment) if segment.len + added == 0 => state.free.push(segment),
            Some(mut segment) => {
                if segment.len == 0 {
                    segment.dropped_before = mem::take(&mut state.dropped);
                }
                segment.len += added;
                state.queued += added;
                state.filled.push_back(segment);
            }
        }
        if state.wishes.waiting && state.satisfies_reader() {
            state.wishes.waiting = false;
            drop(state);
            self.changed.notify_all();
        }
    }

    pub(super) fn note_overrun(&self) {
        lock(&self.state).totals.overrun = true;
    }

    /// The first end given is the one that counts.
    pub(super) fn finish(&self, end: End) {
        lock(&self.state).end.get_or_insert(end);
        self.changed.notify_all();
    }

    /// Hands in a spent segment, and waits until `wanted` bytes are queued. When the time is up,
    /// fewer will do.
    pub(super) fn take(&self, spent: Segment, wanted: usize, deadline: Option<Instant>) -> Taken {
        let mut state = lock(&self.state);
        if spent.memory.is_some() {
            state.free.push(Segment { len: 0, ..spent });
            if self.pace == Pace::Recorded {
                self.drain_thread.unpark();
            }
        }
        state.wanted = wanted.min(MAX_READ_BYTES);
        while !state.satisfies_reader() && state.end.is_none() && !state.cancelled {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                break;
            }
            state.wishes.waiting = true;
            if self.pace == Pace::Virtual {
                self.drain_thread.unpark();
            }
            state = self.wait(state, left);
        }
        state.wishes.waiting = false;
        if state.cancelled {
            return Taken::Cancelled;
        }
        if let Some(segment) = state.filled.pop_front() {
            state.queued -= segment.len;
            return Taken::Bytes(segment, state.queued);
        }
        match state.end.clone() {
            Some(end) => Taken::End(end, state.dropped),
            None => Taken::TimedOut,
        }
    }

    /// Notes how long the caller can wait for data, and uses up a cancellation if there is one.
    pub(super) fn begin_read(&self, patience: Duration) -> Result<(), Error> {
        let mut state = lock(&self.state);
        state.wishes.patience = patience;
        match mem::take(&mut state.cancelled) {
            true => Err(Error::Cancelled),
            false => Ok(()),
        }
    }

    pub(super) fn expect_capture(&self, length: Duration) {
        lock(&self.state).wishes.capture = Some(length);
    }

    pub(super) fn cancel(&self) {
        lock(&self.state).cancelled = true;
        self.changed.notify_all();
    }

    /// Returns once the drain has stopped the stream.
    pub(super) fn stop(&self) {
        self.ask_to_stop();
        let mut state = lock(&self.state);
        while state.end.is_none() {
            state = self.wait(state, None);
        }
    }

    /// Stops the stream for a reader that is done with it.
    pub(super) fn abandon(&self) {
        lock(&self.state).wishes.abandoned = true;
        self.stop();
    }

    pub(super) fn ask_to_stop(&self) {
        lock(&self.state).wishes.stop = true;
        self.drain_thread.unpark();
    }

    pub(super) fn count(&self, update: impl FnOnce(&mut Totals)) {
        update(&mut lock(&self.state).totals);
    }

    /// A capture is complete and the device dropped none of it, whatever it dropped afterwards.
    pub(super) fn excuse_overrun(&self) {
        lock(&self.state).overrun_is_harmless = true;
    }

    pub(super) fn totals(&self) -> Totals {
        let state = lock(&self.state);
        Totals {
            overrun: state.totals.overrun && !state.overrun_is_harmless,
            ..state.totals
        }
    }

    pub(super) fn elapsed(&self) -> Duration {
        lock(&self.state).elapsed
    }

    pub(super) fn fill(&self) -> f64 {
        let state = lock(&self.state);
        let capacity = (state.segments - 2) * LEAST_USED_BYTES;
        (state.queued as f64 / capacity as f64).min(1.0)
    }

    fn wait<'a>(
        &self,
        state: MutexGuard<'a, State>,
        most: Option<Duration>,
    ) -> MutexGuard<'a, State> {
        match most {
            Some(most) => {
                let woken = self.changed.wait_timeout(state, most);
                woken.unwrap_or_else(PoisonError::into_inner).0
            }
            None => self
                .changed
                .wait(state)
                .unwrap_or_else(PoisonError::into_inner),
        }
    }
}
