//! Moves one running stream from the link to its readers, a read at a time.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::broadcast::{Broadcast, Role};
use super::end::End;
use super::page::PageWriter;
use super::stopping::{BACKLOG_BYTES, CAPTURE_GRACE, Cycle, Fetched};
use super::stream_log::{self, StreamLog};
use crate::contract::{Stream, StreamStatus};
use crate::device::{self, Journal, SharedError};
use crate::link::{Link, LinkError, SHALLOW_BYTES};

/// A cycle on usb3 takes longer than this, so there an eager drain never sleeps.
const SHORTEST_CYCLE: Duration = Duration::from_micros(250);
const LONGEST_CYCLE: Duration = Duration::from_millis(5);

/// The device thread's side of a running stream.
pub(super) struct StreamDrain {
    stream: Stream,
    pub(super) broadcast: Arc<Broadcast>,
    writer: PageWriter,
    journal: Arc<Journal>,
    /// The longest cycle that leaves a shallow device buffer three quarters empty.
    cautious_cycle: Duration,
    cycle: Duration,
    /// The device has the `ddr3` capability.
    claims_depth: bool,
    /// A read was longer than a shallow buffer could hold, so the claimed depth is real.
    is_deep: bool,
    started: Duration,
    last: Cycle,
    log: StreamLog,
}

impl StreamDrain {
    pub(super) fn new(
        stream: Stream,
        broadcast: Arc<Broadcast>,
        writer: PageWriter,
        journal: Arc<Journal>,
        bytes_per_second: f64,
        claims_depth: bool,
    ) -> Self {
        let seconds_to_fill = SHALLOW_BYTES as f64 / bytes_per_second;
        Self {
            stream,
            writer,
            journal,
            cautious_cycle: Duration::from_secs_f64(seconds_to_fill / 4.0),
            cycle: Duration::ZERO,
            claims_depth,
            is_deep: false,
            started: Duration::ZERO,
            last: Cycle::new(broadcast.pace),
            log: StreamLog::default(),
            broadcast,
        }
    }

    pub(super) fn start(&mut self, link: &mut dyn Link, now: Duration) -> Result<(), LinkError> {
        self.started = now;
        link.write_register(self.stream.run(), 1)?;
        log::info!("{} started", self.broadcast.name);
        Ok(())
    }

    fn try_step(&mut self, link: &mut dyn Link, now: Duration) -> Result<bool, LinkError> {
        // This status was polled after the previous cycle's read, as the contract requires.
        let status = StreamStatus::from_register(link.read_register(self.stream.status())?);
        // The flag stays up, so it tells only the readers that were there when it rose.
        if !mem::replace(&mut self.last.overrun, status.overrun) && status.overrun {
            for member in self.broadcast.lock().active() {
                member.queue.note_overrun();
            }
        }
        if let Some(end) = self.end_readers() {
            link.write_register(self.stream.run(), 0)?;
            log::info!("{} stopped", self.broadcast.name);
            let mut state = self.broadcast.lock();
            for member in state.active() {
                let own = member.stopping.end.take();
                member.finish(own.unwrap_or_else(|| end.clone()));
            }
            return Ok(false);
        }

        self.last.now = now - self.started;
        let fetched = self.fetch(link)?;
        self.last.note(fetched);
        self.log
            .follow(&self.broadcast, self.last.now, self.last.last_heard);
        let mut cycle = match self.is_deep {
            true => LONGEST_CYCLE,
            false => LONGEST_CYCLE.min(self.cautious_cycle),
        };
        let mut is_urgent = matches!(fetched, Fetched::Bytes(BACKLOG_BYTES..));
        for member in self.broadcast.lock().active() {
            let demand = member.queue.demand();
            member.stopping.follow(&self.last, demand, member.joined);
            is_urgent |= member.stopping.is_urgent();
            cycle = cycle.min(demand.max_latency);
        }
        self.cycle = match is_urgent {
            true => Duration::ZERO,
            false => cycle.max(SHORTEST_CYCLE),
        };
        Ok(true)
    }

    /// Ends the readers that have had their last read. If all keepers have, it ends nobody and
    /// returns the end for the guests: the caller must stop the run first, and then end them all.
    fn end_readers(&self) -> Option<End> {
        let mut state = self.broadcast.lock();
        let mut last_end = Some(End::Stopped);
        for keeper in state.active().filter(|one| one.role == Role::Keeper) {
            last_end = last_end.and(keeper.stopping.end.clone());
        }
        match last_end {
            Some(_) => state.run = None,
            None => state.active().for_each(|member| {
                if let Some(end) = member.stopping.end.take() {
                    member.finish(end);
                }
            }),
        }
        last_end.map(|end| match end {
            End::WentQuiet => End::Stalled(CAPTURE_GRACE),
            other => other,
        })
    }

    fn fetch(&mut self, link: &mut dyn Link) -> Result<Fetched, LinkError> {
        if !self.broadcast.make_room(&mut self.writer) {
            return Ok(Fetched::NoRoom);
        }
        let Some(bytes) = link.read_stream(self.stream, self.writer.room())? else {
            return Ok(Fetched::End);
        };
        let span = self.writer.commit(bytes);
        self.journal.observe(span.bytes());
        self.broadcast.deliver(&span, self.last.now);
        self.is_deep |= self.claims_depth && bytes > 2 * SHALLOW_BYTES;
        Ok(Fetched::Bytes(bytes))
    }
}

impl device::Drain for StreamDrain {
    fn step(&mut self, link: &mut dyn Link, now: Duration) -> bool {
        self.try_step(link, now).unwrap_or_else(|error| {
            self.fail(error.into_shared());
            false
        })
    }

    fn cycle(&self) -> Duration {
        self.cycle
    }

    fn is_awaited(&self) -> bool {
        let mut state = self.broadcast.lock();
        state.active().any(|member| member.queue.is_awaited())
    }

    fn fail(&self, error: SharedError) {
        stream_log::log_failure(&self.broadcast.name, &error);
        self.broadcast.lock().finish(&End::Failed(error));
    }

    fn ask_to_stop(&self) {
        for member in self.broadcast.lock().active() {
            member.queue.orphan();
        }
    }

    fn deepen(&self, extra: Duration) {
        // Without the memory, what overflows is still counted.
        let _ = self.broadcast.deepen(extra);
    }
}

impl Drop for StreamDrain {
    /// No reader is left waiting, even if a link panics.
    fn drop(&mut self) {
        let closed = End::Failed(LinkError::Closed.into());
        self.broadcast.lock().finish(&closed);
    }
}
