//! One reader's bounded queue: what has arrived for it, what it asks for, and its counts.
//!
//! Neither side holds the lock for longer than a queue operation.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::Thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::notifier::Notifier;
use super::page::{FULL_PAGE_BYTES, Span};
use super::{End, Loss, Totals};
use crate::contract::Stream;
use crate::device::Error;
use crate::link::{LinkError, MAX_READ_BYTES, Pace};
use crate::threads::lock;

/// The spans at either end of a queue may be nearly empty.
pub(super) const SHORT_SPANS: usize = 2;
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// Some bytes of the stream, and how many were thrown away just before them for want of room.
pub(crate) struct QueuedSpan {
    pub(crate) span: Span,
    pub(crate) dropped_before: u64,
}

/// The outcome of waiting for bytes.
pub(crate) enum Taken {
    /// A piece, and the bytes queued behind it.
    Bytes(QueuedSpan, usize),
    /// The end, and the bytes that were thrown away just before it.
    End(End, u64),
    TimedOut,
    Cancelled,
}

/// What a reader asks of the thread that fills its queue.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Demand {
    /// How long bytes may wait on the device before they are fetched.
    pub(crate) max_latency: Duration,
    /// How long a bounded capture should take, from when the reader joined.
    pub(crate) capture: Option<Duration>,
    pub(crate) stop: bool,
    /// The reader wants nothing more, so a stop need not fetch what the device holds.
    pub(crate) abandoned: bool,
}

/// Where a reader stands between two reads.
#[derive(Clone, Copy)]
pub(super) struct Position {
    /// Bytes that it has taken from the queue and not yet delivered.
    pub(super) in_hand: usize,
    pub(super) frame_bytes: usize,
    /// The frames that its capture still needs.
    pub(super) remaining: u64,
}

struct State {
    pieces: VecDeque<QueuedSpan>,
    capacity: usize,
    queued: usize,
    /// Bytes thrown away since the last one that was kept.
    dropped: u64,
    /// The reader is blocked until so many bytes are queued.
    awaited_bytes: Option<usize>,
    /// The notifier, and how many waiting frames raise it.
    notifier: Option<(Notifier, usize)>,
    position: Position,
    demand: Demand,
    is_cancelled: bool,
    cancel_check: Option<fn() -> bool>,
    /// The producer has acted on the stop, though the last bytes may still be on their way.
    has_stopped: bool,
    /// The stop came from closing the device.
    is_orphaned: bool,
    end: Option<End>,
    totals: Totals,
    /// The part of the loss that has been logged.
    logged_loss: Loss,
    /// Since the reader joined, by the link's clock.
    elapsed: Duration,
    overrun_is_harmless: bool,
}

impl State {
    /// A bounded capture should be over by now. Its last bytes may be lost, so any will do.
    fn is_overdue(&self) -> bool {
        self.demand.capture.is_some_and(|due| self.elapsed > due)
    }

    fn holds(&self, bytes: usize) -> bool {
        !self.pieces.is_empty() && (self.queued >= bytes || self.is_overdue())
    }

    fn has_room(&self) -> bool {
        self.pieces.len() < self.capacity
    }

    fn waiting_frames(&self) -> u64 {
        let frames = (self.queued + self.position.in_hand) / self.position.frame_bytes;
        self.position.remaining.min(frames as u64)
    }

    fn update_notifier(&self) {
        if let Some((notifier, frames)) = &self.notifier {
            let has_enough = self.waiting_frames() >= self.position.remaining.min(*frames as u64);
            let can_wait = self.has_room() && !self.holds(usize::MAX) && self.end.is_none();
            notifier.set(has_enough || !can_wait || self.is_cancelled);
        }
    }
}

pub(crate) struct Queue {
    state: Mutex<State>,
    changed: Condvar,
    pace: Pace,
    producer: Thread,
}

/// For the producer, which is the thread that fills the queue.
impl Queue {
    pub(super) fn new(stream: Stream, pace: Pace, producer: Thread) -> Arc<Self> {
        let state = State {
            pieces: VecDeque::new(),
            capacity: 0,
            queued: 0,
            dropped: 0,
            awaited_bytes: None,
            notifier: None,
            position: Position {
                in_hand: 0,
                frame_bytes: 1,
                remaining: u64::MAX,
            },
            demand: Demand::default(),
            is_cancelled: false,
            cancel_check: None,
            has_stopped: false,
            is_orphaned: false,
            end: None,
            totals: Totals::of(stream),
            logged_loss: Loss::default(),
            elapsed: Duration::ZERO,
            overrun_is_harmless: false,
        };
        Arc::new(Self {
            state: Mutex::new(state),
            changed: Condvar::new(),
            pace,
            producer,
        })
    }

    pub(super) fn set_capacity(&self, spans: usize) {
        let mut state = lock(&self.state);
        let more = spans.saturating_sub(state.pieces.len());
        state.pieces.reserve(more);
        state.capacity = spans;
    }

    pub(super) fn has_room(&self) -> bool {
        lock(&self.state).has_room()
    }

    pub(super) fn demand(&self) -> Demand {
        let state = lock(&self.state);
        match state.queued > FULL_PAGE_BYTES {
            // A reader that is this far behind gains nothing from prompt polls.
            true => Demand {
                max_latency: Duration::MAX,
                ..state.demand
            },
            false => state.demand,
        }
    }

    /// Whether its caller is waiting, for bytes or for it to stop.
    pub(super) fn is_awaited(&self) -> bool {
        let state = lock(&self.state);
        let is_watched = (state.notifier.as_ref()).is_some_and(|(notifier, _)| !notifier.is_set());
        state.awaited_bytes.is_some() || state.demand.stop || is_watched
    }

    /// Adds the next bytes, or counts them as dropped if there is no room.
    pub(super) fn deliver(&self, span: &Span, elapsed: Duration) {
        let mut guard = lock(&self.state);
        let state = &mut *guard;
        let received = &mut state.totals.received_bytes;
        *received = received.saturating_add(span.len() as u64);
        state.elapsed = elapsed;
        let last = state.pieces.back_mut().filter(|_| state.dropped == 0);
        if span.len() == 0 || last.is_some_and(|last| last.span.absorb(span)) {
            state.queued += span.len();
        } else if state.has_room() {
            state.queued += span.len();
            state.pieces.push_back(QueuedSpan {
                span: span.clone(),
                dropped_before: mem::take(&mut state.dropped),
            });
        } else {
            state.dropped = state.dropped.saturating_add(span.len() as u64);
        }
        state.update_notifier();
        if state.awaited_bytes.is_some_and(|bytes| state.holds(bytes)) {
            state.awaited_bytes = None;
            drop(guard);
            self.changed.notify_all();
        }
    }

    /// Counts bytes that were thrown away before they could get here.
    pub(super) fn note_dropped(&self, bytes: u64) {
        let mut state = lock(&self.state);
        state.dropped = state.dropped.saturating_add(bytes);
        state.totals.received_bytes = state.totals.received_bytes.saturating_add(bytes);
    }

    pub(super) fn note_overrun(&self) {
        lock(&self.state).totals.overrun = true;
    }

    pub(super) fn take_unlogged_loss(&self) -> Loss {
        let mut state = lock(&self.state);
        let lost = state.totals.lost;
        let logged = mem::replace(&mut state.logged_loss, lost);
        Loss {
            device: lost.device - logged.device,
            damage: lost.damage - logged.damage,
            host: lost.host - logged.host,
        }
    }

    /// Lets [`stop`](Self::stop) return before the last bytes have arrived.
    pub(super) fn confirm_stop(&self) {
        self.change(|state| state.has_stopped = true);
    }

    /// The first end given is the one that counts.
    pub(super) fn finish(&self, end: End) {
        self.change(|state| {
            state.end.get_or_insert(end);
            state.has_stopped = true;
        });
    }

    /// Asks for a stop because the device is being closed.
    pub(super) fn orphan(&self) {
        self.change(|state| {
            state.is_orphaned |= !state.demand.stop && state.end.is_none();
            state.demand.stop = true;
        });
        self.producer.unpark();
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        state.update_notifier();
        drop(state);
        self.changed.notify_all();
    }
}

/// For the reader.
impl Queue {
    /// Waits until `wanted` bytes are queued. When the time is up, fewer will do.
    pub(crate) fn take(&self, wanted: usize, deadline: Option<Instant>) -> Taken {
        let wanted = wanted.min(MAX_READ_BYTES);
        let mut state = lock(&self.state);
        while !state.holds(wanted) && state.end.is_none() && !state.is_cancelled {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                break;
            }
            state.awaited_bytes = Some(wanted);
            if self.pace == Pace::Virtual {
                self.producer.unpark();
            }
            state = self.wait_for_bytes(state, left);
        }
        state.awaited_bytes = None;
        if state.is_cancelled {
            return Taken::Cancelled;
        }
        if let Some(piece) = state.pieces.pop_front() {
            state.queued -= piece.span.len();
            if self.pace == Pace::Recorded {
                self.producer.unpark();
            }
            return Taken::Bytes(piece, state.queued);
        }
        match state.end.clone() {
            Some(end) => Taken::End(end, state.dropped),
            None => Taken::TimedOut,
        }
    }

    /// Notes how long the caller can wait for data, and uses up a cancellation if there is one.
    pub(crate) fn begin_read(&self, max_latency: Duration) -> Result<(), Error> {
        let mut state = lock(&self.state);
        state.demand.max_latency = max_latency;
        match mem::take(&mut state.is_cancelled) {
            true => Err(Error::Cancelled),
            false => Ok(()),
        }
    }

    pub(super) fn end_read(&self, position: Position, count: impl FnOnce(&mut Totals)) {
        let mut state = lock(&self.state);
        state.position = position;
        count(&mut state.totals);
        state.update_notifier();
        if self.pace == Pace::Virtual && state.notifier.is_some() {
            self.producer.unpark();
        }
    }

    /// The queue's one notifier, which from now on is raised while `frames` wait.
    pub(super) fn notifier(&self, frames: usize) -> Result<Notifier, Error> {
        let known = lock(&self.state).notifier.clone();
        let notifier = known.map_or_else(Notifier::new, |(notifier, _)| Ok(notifier));
        let notifier = notifier.map_err(|source| LinkError::Io {
            action: "cannot make a handle to wait on".into(),
            source,
        })?;
        self.change(|state| state.notifier = Some((notifier.clone(), frames)));
        self.producer.unpark();
        Ok(notifier)
    }

    pub(crate) fn expect_capture(&self, length: Duration) {
        lock(&self.state).demand.capture = Some(length);
    }

    pub(super) fn cancel(&self) {
        self.change(|state| state.is_cancelled = true);
    }

    pub(super) fn cancel_when(&self, check: fn() -> bool) {
        self.change(|state| state.cancel_check = Some(check));
    }

    /// Asks for a stop, and waits until the producer has acted on it.
    pub(crate) fn stop(&self) {
        let mut state = lock(&self.state);
        state.demand.stop = true;
        self.producer.unpark();
        while !state.has_stopped {
            state = self.wait(state, None);
        }
    }

    /// Asks for a stop that fetches nothing more, and lets go of the bytes that are queued.
    pub(super) fn abandon(&self) {
        let mut state = lock(&self.state);
        state.demand.stop = true;
        state.demand.abandoned = true;
        state.pieces.clear();
        (state.queued, state.capacity) = (0, 0);
        self.producer.unpark();
    }

    pub(super) fn is_orphaned(&self) -> bool {
        lock(&self.state).is_orphaned
    }

    /// Hides the overrun flag, because the device dropped frames only after a complete capture.
    pub(super) fn excuse_overrun(&self) {
        lock(&self.state).overrun_is_harmless = true;
    }

    pub(crate) fn totals(&self) -> Totals {
        let state = lock(&self.state);
        let mut totals = state.totals;
        totals.overrun &= !state.overrun_is_harmless;
        totals
    }

    pub(crate) fn elapsed(&self) -> Duration {
        lock(&self.state).elapsed
    }

    pub(super) fn waiting_frames(&self) -> u64 {
        lock(&self.state).waiting_frames()
    }

    pub(super) fn fill(&self) -> f64 {
        let state = lock(&self.state);
        let bytes = state.capacity.saturating_sub(SHORT_SPANS).max(1) * FULL_PAGE_BYTES;
        (state.queued as f64 / bytes as f64).min(1.0)
    }

    fn wait_for_bytes<'a>(
        &'a self,
        state: MutexGuard<'a, State>,
        most: Option<Duration>,
    ) -> MutexGuard<'a, State> {
        let Some(check) = state.cancel_check else {
            return self.wait(state, most);
        };
        let most = most.map_or(CANCEL_CHECK_INTERVAL, |most| {
            most.min(CANCEL_CHECK_INTERVAL)
        });
        // The check may wait for a lock of the caller's, or use this queue.
        drop(self.wait(state, Some(most)));
        if check() {
            self.cancel();
        }
        lock(&self.state)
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
            None => (self.changed.wait(state)).unwrap_or_else(PoisonError::into_inner),
        }
    }
}
