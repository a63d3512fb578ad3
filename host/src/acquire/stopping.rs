//! Decides when a reader has had its last byte.
//!
//! A stop gives the reader all that the device has made until then, so it goes on until the
//! device's buffer is empty. Only a short read proves that: an empty one may come from a stalled
//! link. For example, with a stop asked for at 10.0 s:
//!
//! | the next reads bring | the reader ends | counted as lost |
//! |---|---|---|
//! | 256 KiB, 256 KiB, 40 KiB | at once, as `Stopped` | nothing |
//! | 256 KiB every time | at 12.0 s, as `Behind` | what is still missing of the 10.0 s |
//! | nothing, as since 9.5 s | at 12.0 s, as `Stalled` | 0.5 s |

use std::mem;
use std::time::Duration;

use super::end::End;
use super::queue::Demand;
use crate::link::{MAX_READ_BYTES, Pace};

/// A read this long may have left bytes behind, because the status count saturates.
pub(super) const BACKLOG_BYTES: usize = MAX_READ_BYTES - 1024;
/// How long a stop may spend on fetching what the device still holds.
const STOP_GRACE: Duration = Duration::from_secs(2);
/// Even at the lowest rate, a whole frame becomes readable in this time.
const ONE_MORE_FRAME: Duration = Duration::from_millis(3);
/// How long a device may be silent after a capture should have ended, before the rest is lost.
pub(super) const CAPTURE_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fetched {
    Bytes(usize),
    /// The queues are full, and the device keeps its data meanwhile.
    NoRoom,
    /// Nothing will ever come.
    End,
}

/// What the newest cycle found. Times count from the start of the run.
pub(super) struct Cycle {
    pub(super) now: Duration,
    pace: Pace,
    pub(super) fetched: Fetched,
    pub(super) overrun: bool,
    pub(super) last_heard: Duration,
    /// The last read that brought bytes may have left more behind.
    is_behind: bool,
    /// Full queues have kept the device waiting, and its buffer has not been empty since.
    was_held_up: bool,
}

impl Cycle {
    pub(super) fn new(pace: Pace) -> Self {
        Self {
            now: Duration::ZERO,
            pace,
            fetched: Fetched::Bytes(0),
            overrun: false,
            last_heard: Duration::ZERO,
            is_behind: false,
            was_held_up: false,
        }
    }

    pub(super) fn note(&mut self, fetched: Fetched) {
        self.fetched = fetched;
        match fetched {
            Fetched::Bytes(0) | Fetched::End => return,
            Fetched::Bytes(bytes) => {
                self.is_behind = bytes >= BACKLOG_BYTES;
                self.was_held_up &= self.is_behind;
            }
            Fetched::NoRoom => self.was_held_up = true,
        }
        self.last_heard = self.now;
    }
}

#[derive(Default)]
pub(super) struct Stopping {
    has_seen_stop: bool,
    asked: Option<Duration>,
    caught_up: Option<Duration>,
    /// The reader's last read is done. The overrun flag must still be polled after it.
    pub(super) end: Option<End>,
}

impl Stopping {
    /// Called after each cycle. `joined` is when the reader joined, from the start of the run.
    pub(super) fn follow(&mut self, cycle: &Cycle, demand: Demand, joined: Duration) {
        let due = demand.capture.map(|length| joined.saturating_add(length));
        let silent_for = |due: Duration| cycle.now.saturating_sub(due.max(cycle.last_heard));
        if cycle.fetched == Fetched::End || demand.abandoned {
            self.end = Some(End::Stopped);
        } else if demand.stop {
            // The cycle that first sees a stop may have read the device before it was asked for.
            if mem::replace(&mut self.has_seen_stop, true) {
                self.end = self.end_of_stop(cycle, due);
            }
        } else if due.is_some_and(|due| silent_for(due) > CAPTURE_GRACE) {
            self.end = Some(End::WentQuiet);
        }
    }

    /// Whether the next cycle should come at once, to begin a stop or to conclude one.
    pub(super) fn is_urgent(&self) -> bool {
        self.end.is_some() || (self.has_seen_stop && self.asked.is_none())
    }

    fn end_of_stop(&mut self, cycle: &Cycle, due: Option<Duration>) -> Option<End> {
        let now = cycle.now;
        let asked = *self.asked.get_or_insert(now);
        let unfetched = match cycle.is_behind || cycle.fetched == Fetched::NoRoom {
            true => End::Behind {
                asked,
                is_own_fault: cycle.was_held_up,
            },
            false => End::Stalled(asked.saturating_sub(cycle.last_heard)),
        };
        let is_capture_over = due.is_some_and(|due| now > due) && !cycle.is_behind;
        match cycle.fetched {
            _ if cycle.pace == Pace::Recorded => Some(End::Stopped),
            Fetched::NoRoom => Some(unfetched),
            Fetched::Bytes(0) if is_capture_over => Some(unfetched),
            Fetched::Bytes(0 | BACKLOG_BYTES..) => (now > asked + STOP_GRACE).then_some(unfetched),
            Fetched::Bytes(_) | Fetched::End => {
                // Only a later frame's timestamp can count what an overrun cost at the very end.
                let caught_up = *self.caught_up.get_or_insert(now);
                (!cycle.overrun || now >= caught_up + ONE_MORE_FRAME).then_some(End::Stopped)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After these fetches, a stop meets a backlog that outlasts it. True if the reader is blamed.
    fn blames_reader(earlier: &[Fetched]) -> bool {
        let (mut cycle, mut stopping) = (Cycle::new(Pace::Patient), Stopping::default());
        earlier.iter().for_each(|&fetched| cycle.note(fetched));
        let demand = Demand {
            stop: true,
            ..Demand::default()
        };
        for _ in 0..4 {
            cycle.now += STOP_GRACE;
            cycle.note(Fetched::Bytes(MAX_READ_BYTES));
            stopping.follow(&cycle, demand, Duration::ZERO);
        }
        match stopping.end {
            Some(End::Behind { is_own_fault, .. }) => is_own_fault,
            _ => panic!("the stop did not give up on the backlog"),
        }
    }

    #[test]
    fn a_backlog_is_the_readers_loss_only_if_its_full_queue_caused_it() {
        assert!(!blames_reader(&[]));
        assert!(blames_reader(&[Fetched::NoRoom]));
        assert!(!blames_reader(&[Fetched::NoRoom, Fetched::Bytes(16)]));
    }
}
