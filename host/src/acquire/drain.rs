//! Moves one running stream from the link to its inbox, a read at a time.

use std::sync::Arc;
use std::time::Duration;

use super::inbox::{End, Inbox};
use crate::contract::{Stream, StreamStatus};
use crate::device::Journal;
use crate::device::{self, Drain as _, SharedError};
use crate::link::{Link, LinkError, MAX_READ_BYTES, Pace};

/// A cycle on usb3 takes longer than this, so there an eager drain never sleeps.
const SHORTEST_CYCLE: Duration = Duration::from_micros(250);
const LONGEST_CYCLE: Duration = Duration::from_millis(5);
/// The smallest device buffer that anyone has measured.
const SHALLOW_BYTES: usize = 4096;
/// A read this long may have left bytes behind, because the status count saturates.
const BACKLOG_BYTES: usize = MAX_READ_BYTES - 1024;
/// How long a stop may spend on fetching what the device still holds.
const STOP_GRACE: Duration = Duration::from_secs(2);
/// Even at the lowest rate, a whole frame becomes readable in this time.
const ONE_MORE_FRAME: Duration = Duration::from_millis(3);
/// How long a device may be silent after a capture should have ended, before the rest is lost.
const CAPTURE_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
enum Fetched {
    Bytes(usize),
    /// The inbox is full, and the device keeps its data meanwhile.
    NoRoom,
    /// Nothing will ever come.
    End,
}

/// The device thread's side of a running stream.
pub(super) struct Drain {
    stream: Stream,
    journal: Arc<Journal>,
    inbox: Arc<Inbox>,
    /// Takes what the inbox has no room for.
    overflow: Box<[u8]>,
    /// The longest cycle that leaves a shallow device buffer three quarters empty.
    cautious_cycle: Duration,
    cycle: Duration,
    claims_depth: bool,
    /// A read was longer than a shallow buffer could hold, so the claimed depth is real.
    is_deep: bool,
    started: Duration,
    last_heard: Duration,
    /// The last read that brought bytes may have left more behind.
    is_behind: bool,
    asked_to_stop: Option<Duration>,
    caught_up: Option<Duration>,
    /// The last read is done. The overrun flag must still be polled after it.
    closing: Option<End>,
}

impl Drain {
    pub(super) fn new(
        stream: Stream,
        journal: Arc<Journal>,
        inbox: Arc<Inbox>,
        bytes_per_second: f64,
        claims_depth: bool,
    ) -> Self {
        let seconds_to_fill = SHALLOW_BYTES as f64 / bytes_per_second;
        Self {
            stream,
            journal,
            inbox,
            overflow: vec![0; MAX_READ_BYTES].into(),
            cautious_cycle: Duration::from_secs_f64(seconds_to_fill / 4.0),
            cycle: Duration::ZERO,
            claims_depth,
            is_deep: false,
            started: Duration::ZERO,
            last_heard: Duration::ZERO,
            is_behind: false,
            asked_to_stop: None,
            caught_up: None,
            closing: None,
        }
    }

    pub(super) fn start(&mut self, link: &mut dyn Link, now: Duration) -> Result<(), LinkError> {
        self.started = now;
        self.last_heard = now;
        link.write_register(self.stream.run(), 1)
    }

    fn try_step(&mut self, link: &mut dyn Link, now: Duration) -> Result<bool, LinkError> {
        // This status was polled after the previous cycle's read, as the contract requires.
        let overrun =
            StreamStatus::from_register(link.read_register(self.stream.status())?).overrun;
        if overrun {
            self.inbox.note_overrun();
        }
        if let Some(end) = self.closing.take() {
            link.write_register(self.stream.run(), 0)?;
            self.inbox.finish(end);
            return Ok(false);
        }

        let wishes = self.inbox.wishes();
        let due = wishes
            .capture
            .map(|length| self.started.saturating_add(length));
        let fetched = self.fetch(link, now)?;
        let has_backlog = matches!(fetched, Fetched::Bytes(BACKLOG_BYTES..));
        let silent_for = |due: Duration| now.saturating_sub(due.max(self.last_heard));
        if fetched == Fetched::End || wishes.abandoned {
            self.closing = Some(End::Stopped);
        } else if wishes.stop {
            self.closing = self.end_of_stop(fetched, overrun, due, now);
        } else if due.is_some_and(|due| silent_for(due) > CAPTURE_GRACE) {
            self.closing = Some(End::CutShort);
        }

        let patience = match self.is_deep {
            true => wishes.patience,
            false => wishes.patience.min(self.cautious_cycle),
        };
        self.cycle = match has_backlog || self.closing.is_some() {
            true => Duration::ZERO,
            false => patience.clamp(SHORTEST_CYCLE, LONGEST_CYCLE),
        };
        Ok(true)
    }

    /// The run bit's fall flushes the device, so a stop goes on until it has what the device holds.
    /// Only a short read proves that: an empty one may come from a stalled link.
    fn end_of_stop(
        &mut self,
        fetched: Fetched,
        overrun: bool,
        due: Option<Duration>,
        now: Duration,
    ) -> Option<End> {
        let asked = *self.asked_to_stop.get_or_insert(now);
        let unfetched = match self.is_behind || fetched == Fetched::NoRoom {
            true => End::Behind(asked - self.started),
            false => End::Stalled(asked.saturating_sub(self.last_heard)),
        };
        let is_capture_over = due.is_some_and(|due| now > due) && !self.is_behind;
        match fetched {
            _ if self.inbox.pace == Pace::Recorded => Some(End::Stopped),
            Fetched::NoRoom => Some(unfetched),
            Fetched::Bytes(0) if is_capture_over => Some(unfetched),
            Fetched::Bytes(0 | BACKLOG_BYTES..) => (now > asked + STOP_GRACE).then_some(unfetched),
            Fetched::Bytes(_) | Fetched::End => {
                // Only a later frame's timestamp can count what an overrun cost at the very end.
                let caught_up = *self.caught_up.get_or_insert(now);
                (!overrun || now >= caught_up + ONE_MORE_FRAME).then_some(End::Stopped)
            }
        }
    }

    fn fetch(&mut self, link: &mut dyn Link, now: Duration) -> Result<Fetched, LinkError> {
        let mut segment = self.inbox.lend();
        let buffer = match (&mut segment, self.inbox.pace) {
            (Some(segment), _) => segment.room(),
            (None, Pace::Live | Pace::Virtual) => &mut self.overflow,
            (None, Pace::Patient | Pace::Recorded) => {
                self.last_heard = now;
                return Ok(Fetched::NoRoom);
            }
        };
        let read = link.read_stream(self.stream, buffer);
        let bytes = match read {
            Ok(Some(bytes)) => bytes.min(MAX_READ_BYTES),
            _ => 0,
        };
        self.journal.observe(&buffer[..bytes]);
        self.inbox.deliver(segment, bytes, now - self.started);
        if bytes > 0 {
            self.last_heard = now;
            self.is_behind = bytes >= BACKLOG_BYTES;
        }
        self.is_deep |= self.claims_depth && bytes > 2 * SHALLOW_BYTES;
        Ok(read?.map_or(Fetched::End, Fetched::Bytes))
    }
}

impl device::Drain for Drain {
    fn step(&mut self, link: &mut dyn Link, now: Duration) -> bool {
        self.try_step(link, now).unwrap_or_else(|error| {
            self.fail(Arc::new(error));
            false
        })
    }

    fn cycle(&self) -> Duration {
        self.cycle
    }

    fn fail(&self, error: SharedError) {
        self.inbox.finish(End::Failed(error));
    }

    fn ask_to_stop(&self) {
        self.inbox.ask_to_stop();
    }

    fn is_awaited(&self) -> bool {
        let wishes = self.inbox.wishes();
        wishes.waiting || wishes.stop
    }

    fn deepen(&self, extra: Duration) {
        // Without the memory, what overflows is still counted.
        let _ = self.inbox.deepen(extra);
    }
}

impl Drop for Drain {
    /// No reader is left waiting, even if a link panics.
    fn drop(&mut self) {
        self.fail(Arc::new(LinkError::closed()));
    }
}
