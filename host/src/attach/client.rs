//! The attached process's side: a device whose calls and streams go to a server.

use std::io::{self, Read};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;

use super::find::{Address, Candidate, SHORT_TIMEOUT, find};
use super::message::{Answer, Clock, Delivery, Fetch, Join, Messenger, Request, Time};
use super::system::Connection;
use crate::acquire::{Batch, Demand, End, Entry, Opened, Settings, Supplier, Supplies, Supply};
use crate::contract::{Stream, Version};
use crate::device::{
    Device, Error, FolderId, Identity, Journal, MarkPage, Options, Owner, RecordingState,
    Registration, Supplied, Tuning,
};
use crate::link::{LinkError, Pace, Reply};
use crate::signal::Mark;
use crate::threads::lock;

/// How long a server may take to answer a request that needs its device or its disk.
const LONG_TIMEOUT: Duration = Duration::from_secs(120);
const IDLE_CONNECTIONS: usize = 2;

/// Opens `attach[:WANTED]`.
pub(crate) fn open(wanted: &str, options: &Options) -> Result<Device, Error> {
    let Candidate { address, greeted } = find(wanted)?;
    let (messenger, offer) = greeted?;
    let identity = Identity::new(
        address.link(),
        offer.serial,
        Version::from_register(offer.contract).ok_or(Error::NotKdi)?,
        offer.caps,
        offer.gateware_sha,
        &*options.descriptor()?,
    );
    log::info!("{}: attached to {}", identity.link, offer.link);
    let client = Arc::new(Client {
        address,
        idle: Mutex::new(vec![messenger]),
    });
    let supplied = Supplied {
        streams: Box::new(Supplies::new(client.clone())),
        scale: offer.scale,
        tuning: Tuning::default(),
        owner: Some(client),
    };
    let pace = if offer.is_real_time {
        Pace::Live
    } else {
        Pace::Recorded
    };
    Device::from_supplied(supplied, identity, pace, options)
}

/// Each request has a connection to itself, so a mark never waits for a slow command.
struct Client {
    address: Address,
    idle: Mutex<Vec<Messenger<Connection>>>,
}

impl Client {
    fn ask<T: DeserializeOwned>(&self, request: &Request, timeout: Duration) -> Result<T, Error> {
        let idle = lock(&self.idle).pop();
        let mut messenger = idle.map_or_else(|| self.connect(), Ok)?;
        let answer = exchange(&self.address, &mut messenger, request, timeout)?;
        let mut idle = lock(&self.idle);
        idle.push(messenger);
        idle.truncate(IDLE_CONNECTIONS);
        Ok(answer?)
    }

    fn connect(&self) -> Result<Messenger<Connection>, Error> {
        Ok(self.address.connect()?.0)
    }
}

fn exchange<T: DeserializeOwned>(
    address: &Address,
    messenger: &mut Messenger<Connection>,
    request: &Request,
    timeout: Duration,
) -> Result<Answer<T>, LinkError> {
    let sent = messenger
        .connection
        .set_timeout(timeout)
        .and_then(|()| messenger.send(request));
    sent.and_then(|()| messenger.receive())
        .map_err(|error| address.broken(error))
}

impl Owner for Client {
    fn call(&self, command: &str, args: &[&str]) -> Result<Reply, Error> {
        let (command, args) = (command.into(), args.iter().map(|&arg| arg.into()).collect());
        self.ask(&Request::Call { command, args }, LONG_TIMEOUT)
    }

    fn mark_at(&self, text: &str, time: SystemTime) -> Result<(Mark, bool), Error> {
        let (text, time) = (text.into(), Time(time));
        self.ask(&Request::Mark { text, time }, LONG_TIMEOUT)
    }

    fn marks(&self, from: u64) -> Result<MarkPage, Error> {
        self.ask(&Request::Marks { from }, SHORT_TIMEOUT)
    }

    fn clock(&self) -> Result<Option<(u64, u16, SystemTime)>, Error> {
        let clock: Option<Clock> = self.ask(&Request::Clock, SHORT_TIMEOUT)?;
        Ok(clock.map(|(tick, run_id, time)| (tick, run_id, time.0)))
    }

    fn tuning(&self) -> Result<Tuning, Error> {
        self.ask(&Request::Tuning, LONG_TIMEOUT)
    }

    fn recordings(&self) -> Result<Vec<RecordingState>, Error> {
        self.ask(&Request::Recordings, SHORT_TIMEOUT)
    }

    fn stop_recording(&self, folder: &FolderId) -> Result<bool, Error> {
        self.ask(&Request::StopRecording(folder.clone()), LONG_TIMEOUT)
    }

    fn register(&self) -> Result<Box<dyn Registration>, Error> {
        Ok(Box::new(Reporter {
            address: self.address.clone(),
            messenger: Some(self.connect()?),
        }))
    }
}

struct Reporter {
    address: Address,
    /// `None` after a failure.
    messenger: Option<Messenger<Connection>>,
}

impl Reporter {
    fn send(&mut self, progress: Option<RecordingState>) -> Result<bool, Error> {
        let mut messenger = self.messenger.take().ok_or(Error::Closed)?;
        let answer = exchange(
            &self.address,
            &mut messenger,
            &Request::Report(progress),
            SHORT_TIMEOUT,
        )?;
        self.messenger = Some(messenger);
        Ok(answer?)
    }
}

impl Registration for Reporter {
    fn report(&mut self, progress: RecordingState) -> Result<bool, Error> {
        self.send(Some(progress))
    }
}

impl Drop for Reporter {
    /// Hanging up would tell the owner too, but only a little later.
    fn drop(&mut self) {
        let _ = self.send(None);
    }
}

impl Supplier for Arc<Client> {
    fn open(
        &self,
        stream: Stream,
        settings: &Settings,
        journal: &Arc<Journal>,
    ) -> Result<Opened, Error> {
        let request = Request::Join(Join {
            stream: stream.name().into(),
            lane_mask: settings.lanes.mask(),
            buffer: settings.buffer,
            history: settings.history,
            rewind: settings.rewind,
        });
        let mut messenger = self.connect()?;
        let run_timestamp = exchange(&self.address, &mut messenger, &request, SHORT_TIMEOUT)??;
        Ok(Opened {
            supply: Box::new(RemoteStream {
                messenger,
                address: self.address.clone(),
                journal: journal.clone(),
            }),
            entry: Entry::Midway { run_timestamp },
            // The server keeps a second buffer, for when this whole process is frozen.
            buffer: settings.buffer,
        })
    }

    fn lane_mask(&self) -> Result<Option<u32>, Error> {
        self.ask(&Request::Lanes, SHORT_TIMEOUT).map(Some)
    }
}

struct RemoteStream {
    messenger: Messenger<Connection>,
    address: Address,
    journal: Arc<Journal>,
}

impl RemoteStream {
    fn receive(&mut self, room: &mut [u8], demand: Demand) -> io::Result<Batch> {
        self.messenger.send(&Fetch {
            room: room.len(),
            demand,
            marks_from: self.journal.mark_count(),
        })?;
        let delivery: Delivery = self.messenger.receive()?;
        let too_long = || io::Error::new(io::ErrorKind::InvalidData, "it has too many bytes");
        let bytes = room.get_mut(..delivery.bytes).ok_or_else(too_long)?;
        self.messenger.connection.read_exact(bytes)?;
        self.journal.adopt(delivery.marks);
        Ok(Batch {
            bytes: delivery.bytes,
            dropped_before: delivery.dropped_before,
            overrun: delivery.overrun,
            elapsed: delivery.elapsed,
            end: delivery.end.map(End::from),
        })
    }
}

impl Supply for RemoteStream {
    fn fetch(&mut self, room: &mut [u8], demand: Demand) -> Result<Batch, LinkError> {
        self.receive(room, demand)
            .map_err(|error| self.address.broken(error))
    }
}
