//! Streams that the device's thread does not run: a recording's, or another process's.
//!
//! Each reader of such a stream has a supply of its own, and a thread that pumps it into its queue.

use std::any::Any;
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::broadcast::{Broadcast, Subscription};
use super::end::End;
use super::loss::Entry;
use super::page::PageWriter;
use super::queue::{Demand, Queue};
use super::stream_log::{self, StreamLog};
use super::{Reader, Settings};
use crate::contract::Stream;
use crate::device::{Device, Error, Journal, SuppliedStreams};
use crate::link::{LinkError, Pace};
use crate::threads::lock;

/// Opens a supply for each reader.
pub(crate) trait Supplier: Send + Sync {
    fn open(
        &self,
        stream: Stream,
        settings: &Settings,
        journal: &Arc<Journal>,
    ) -> Result<Opened, Error>;

    /// The mask of the samples, if they have one.
    fn lane_mask(&self) -> Result<Option<u32>, Error>;
}

pub(crate) struct Opened {
    pub(crate) supply: Box<dyn Supply>,
    pub(crate) entry: Entry,
    /// How much to fetch ahead of the reader.
    pub(crate) buffer: Duration,
}

pub(crate) trait Supply: Send {
    /// Moves the next bytes to `room`, and waits only briefly if there are none. A stop must be
    /// passed on even if `room` is empty.
    fn fetch(&mut self, room: &mut [u8], demand: Demand) -> Result<Batch, LinkError>;
}

/// What one fetch brought.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) bytes: usize,
    /// The bytes that were thrown away before these.
    pub(crate) dropped_before: u64,
    /// The device has dropped data.
    pub(crate) overrun: bool,
    /// Since the supply was opened, by the device's clock.
    pub(crate) elapsed: Duration,
    pub(crate) end: Option<End>,
}

/// A supplier and its readers.
pub(crate) struct Supplies {
    supplier: Box<dyn Supplier>,
    queues: Mutex<[Vec<Weak<Queue>>; Stream::COUNT]>,
}

impl Supplies {
    pub(crate) fn new(supplier: impl Supplier + 'static) -> Self {
        Self {
            supplier: Box::new(supplier),
            queues: Mutex::default(),
        }
    }

    pub(super) fn of(device: &Device) -> Option<&Self> {
        (&*device.supplied()?.streams as &dyn Any).downcast_ref()
    }

    pub(super) fn lane_mask(&self) -> Result<Option<u32>, Error> {
        self.supplier.lane_mask()
    }

    pub(super) fn start(
        &self,
        device: &Device,
        stream: Stream,
        settings: &Settings,
    ) -> Result<Reader, Error> {
        let opened = self.supplier.open(stream, settings, device.journal())?;
        let (sender, receiver) = mpsc::channel();
        let thread = thread::Builder::new()
            .name("kdi-supply".into())
            .spawn(move || receiver.recv().map_or((), Pump::run))
            .map_err(|source| LinkError::Io {
                action: "cannot start the stream's thread".into(),
                source,
            })?;
        let local = Settings {
            buffer: opened.buffer,
            ..Settings::default()
        };
        let link = &device.identity().link;
        let producer = thread.thread().clone();
        let (subscription, writer) =
            Broadcast::start(link, stream, &local, 0.0, Pace::Recorded, producer)?;
        let Subscription { broadcast, queue } = &subscription;
        {
            let queues = &mut lock(&self.queues)[stream as usize];
            queues.retain(|queue| queue.strong_count() > 0);
            queues.push(Arc::downgrade(queue));
        }
        // If the thread has gone, dropping the pump ends the queue.
        let _ = sender.send(Pump {
            supply: opened.supply,
            broadcast: broadcast.clone(),
            queue: queue.clone(),
            writer,
            journal: device.journal().clone(),
        });
        let thread = Some(PumpThread(Some(thread)));
        Reader::open(subscription, thread, stream, opened.entry, device.scale())
    }
}

impl SuppliedStreams for Supplies {
    fn close(&self) {
        for queue in lock(&self.queues)
            .iter()
            .flatten()
            .filter_map(Weak::upgrade)
        {
            queue.orphan();
            queue.stop();
        }
    }
}

/// Joins the thread, which ends with its reader's queue.
pub(super) struct PumpThread(Option<JoinHandle<()>>);

impl Drop for PumpThread {
    fn drop(&mut self) {
        // A panic there has reached the reader as an error.
        let _ = self.0.take().map(JoinHandle::join);
    }
}

struct Pump {
    supply: Box<dyn Supply>,
    broadcast: Arc<Broadcast>,
    queue: Arc<Queue>,
    writer: PageWriter,
    journal: Arc<Journal>,
}

impl Pump {
    fn run(mut self) {
        log::info!("{} started", self.broadcast.name);
        let end = self
            .pump()
            .unwrap_or_else(|error| End::Failed(error.into_shared()));
        match &end {
            End::Failed(error) => stream_log::log_failure(&self.broadcast.name, error),
            _ => log::info!("{} stopped", self.broadcast.name),
        }
        self.broadcast.lock().finish(&end);
    }

    fn pump(&mut self) -> Result<End, LinkError> {
        let mut has_passed_stop_on = false;
        let (started, mut last_heard) = (Instant::now(), Duration::ZERO);
        let mut log = StreamLog::default();
        loop {
            let demand = self.queue.demand();
            let room = match self.broadcast.make_room(&mut self.writer) {
                _ if demand.abandoned => return Ok(End::Stopped),
                true => self.writer.room(),
                false if demand.stop && !has_passed_stop_on => &mut [],
                false => {
                    thread::park();
                    continue;
                }
            };
            let batch = self.supply.fetch(room, demand)?;
            if batch.overrun {
                self.queue.note_overrun();
            }
            self.queue.note_dropped(batch.dropped_before);
            let span = self.writer.commit(batch.bytes);
            if self.journal.owner().is_none() {
                self.journal.observe(span.bytes());
            }
            self.broadcast.deliver(&span, batch.elapsed);
            let now = started.elapsed();
            // Only another process's stream can stall: a replay has its own pace.
            if batch.bytes > 0 || demand.stop || self.journal.owner().is_none() {
                last_heard = now;
            }
            log.follow(&self.broadcast, now, last_heard);
            if let Some(end) = batch.end {
                return Ok(end);
            }
            if demand.stop {
                has_passed_stop_on = true;
                self.queue.confirm_stop();
            }
        }
    }
}

impl Drop for Pump {
    /// No reader is left waiting, even if a supply panics.
    fn drop(&mut self) {
        let closed = End::Failed(LinkError::Closed.into());
        self.broadcast.lock().finish(&closed);
    }
}
