//! The side of the process that has the device: one thread accepts, and each connection has one.

use std::path::Path;
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, fs, io, mem};

use serde::Serialize;

use super::find::Address;
use super::guest::{Guest, not_running};
use super::message::{
    Answer, Clock, Failure, Greeting, Join, Messenger, Offer, PROTOCOL, Request, Time, failure,
};
use super::recorder::Reported;
use super::system::{Closer, Connection, Listener};
use crate::contract::{Command, Stream};
use crate::device::{Device, Error, FolderId};
use crate::error::ErrorKind;
use crate::link::{LinkError, Reply};
use crate::threads::lock;

/// The most connections to one [`Server`]. An attached device uses one or two, and one for each
/// reader and recorder.
pub const MAX_CONNECTIONS: usize = 128;
/// The most attached readers of one [`Server`].
pub const MAX_READERS: usize = 32;

/// How long a closing server waits for its last answers and bytes to be taken.
const GRACE: Duration = Duration::from_secs(2);
/// A failure to accept, such as running out of file descriptors, may be temporary.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Offers a device to the other processes of this user, which open the link `attach`.
///
/// They can join the streams that are running, send commands, add marks and stop recorders. They
/// cannot start a stream, keep it running, or change its rate or lanes, and however slow they are,
/// they cost nobody else a frame. No network port is opened.
///
/// Dropping the server ends their streams. It waits up to 2 s for them to take the last frames.
///
/// ```
/// # #[cfg(feature = "sim")] {
/// use kdi::{Device, Settings, Stream, attach};
///
/// let device = Device::open("sim")?;
/// let _lines = device.start(Stream::Digital, &Settings::default())?;
/// let server = attach::Server::start(&device, None)?;
///
/// // In another process. The link `attach` will do if only one server runs.
/// let attached = Device::open(&server.link())?;
/// attached.mark("trial 1")?;
/// assert_eq!(device.marks_since(&mut 0)[0].text, "trial 1");
/// # }
/// # Ok::<(), kdi::device::Error>(())
/// ```
pub struct Server {
    address: Address,
    shared: Arc<Shared>,
    acceptor: Option<Task>,
}

struct Shared {
    device: Device,
    state: Mutex<State>,
    became_idle: Condvar,
}

#[derive(Default)]
struct State {
    folder: Option<FolderId>,
    connections: Vec<Task>,
    /// The requests that are being answered. A reader's lasts as long as its stream.
    requests: usize,
    readers: usize,
    is_closing: bool,
}

/// A thread, which is woken and joined when this is dropped.
struct Task {
    closer: Closer,
    thread: Option<JoinHandle<()>>,
}

impl Task {
    fn spawn(closer: Closer, work: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let thread = thread::Builder::new()
            .name("kdi-attach".into())
            .spawn(work)?;
        Ok(Self {
            closer,
            thread: Some(thread),
        })
    }

    fn is_running(&self) -> bool {
        self.thread
            .as_ref()
            .is_some_and(|thread| !thread.is_finished())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.closer.close();
        // A panic there has ended its connection, which the other process was told.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Server {
    /// Starts to offer `device`. If it is being recorded, give the recording's folder, by which
    /// `attach:DIR` tells several servers apart.
    pub fn start(device: &Device, folder: Option<&Path>) -> Result<Self, Error> {
        let mut server = Self {
            address: Address::new(device.is_attached())?,
            shared: Arc::new(Shared {
                device: device.share(),
                state: Mutex::default(),
                became_idle: Condvar::new(),
            }),
            acceptor: None,
        };
        server.set_folder(folder);
        let shared = server.shared.clone();
        let acceptor = Listener::bind(&server.address.0).and_then(|(listener, closer)| {
            Task::spawn(closer, move || shared.accept_all(listener))
        });
        server.acceptor = Some(acceptor.map_err(|source| LinkError::Io {
            action: format!(
                "cannot offer the link `attach` at {}",
                server.address.0.display()
            ),
            source,
        })?);
        Ok(server)
    }

    /// Changes the folder that `attach:DIR` names, for a program that makes several recordings.
    pub fn set_folder(&self, folder: Option<&Path>) {
        let folder = folder.map(FolderId::at);
        lock(&self.shared.state).folder = folder;
    }

    /// The link string that reaches this server, however many are running.
    pub fn link(&self) -> String {
        self.address.link()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // An entry that stays behind is removed by the next process that tries it.
        let _ = fs::remove_file(&self.address.0);
        self.acceptor = None;
        let mut state = lock(&self.shared.state);
        state.is_closing = true;
        let connections = mem::take(&mut state.connections);
        drop(
            self.shared
                .became_idle
                .wait_timeout_while(state, GRACE, |state| state.requests > 0),
        );
        drop(connections);
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.link()).finish()
    }
}

impl Shared {
    fn accept_all(self: Arc<Self>, mut listener: Listener) {
        while let Some(accepted) = listener.accept().transpose() {
            if let Err(error) = accepted.and_then(|connection| self.admit(connection)) {
                log::warn!("a process could not attach: {error}");
                thread::sleep(ACCEPT_RETRY);
            }
        }
    }

    fn admit(self: &Arc<Self>, connection: Connection) -> io::Result<()> {
        let closer = connection.closer();
        let mut messenger = Messenger::new(connection);
        let mut state = lock(&self.state);
        state.connections.retain(Task::is_running);
        if state.connections.len() >= MAX_CONNECTIONS {
            drop(state);
            // So short a message fits the connection's buffer, whether or not it is read.
            let refusal: Greeting = (PROTOCOL, Err(full(MAX_CONNECTIONS, "connections").into()));
            return messenger.send(&refusal);
        }
        let shared = self.clone();
        state.connections.push(Task::spawn(closer, move || {
            if let Err(error) = shared.converse(&mut messenger) {
                log::debug!("an attached process has left: {error}");
            }
        })?);
        Ok(())
    }

    fn converse(&self, messenger: &mut Messenger<Connection>) -> io::Result<()> {
        let greeting: Greeting = (PROTOCOL, Ok(self.offer()));
        messenger.send(&greeting)?;
        let reported = Reported::default();
        loop {
            let request = messenger.receive()?;
            lock(&self.state).requests += 1;
            let answered = self.answer(request, messenger, &reported);
            lock(&self.state).requests -= 1;
            self.became_idle.notify_all();
            answered?;
        }
    }

    fn offer(&self) -> Offer {
        let identity = self.device.identity();
        let recordings = self.device.journal().recordings().into_iter();
        Offer {
            recorded: recordings.map(|one| one.folder).collect(),
            folder: lock(&self.state).folder.clone(),
            link: identity.link.clone(),
            serial: identity.serial.clone(),
            contract: identity.contract.to_register(),
            caps: identity.caps,
            gateware_sha: identity.gateware_sha,
            scale: self.device.scale(),
            is_real_time: self.device.journal().is_real_time(),
        }
    }

    fn answer(
        &self,
        request: Request,
        messenger: &mut Messenger<Connection>,
        reported: &Reported,
    ) -> io::Result<()> {
        let device = &self.device;
        match request {
            Request::Call { command, args } => reply(messenger, self.call(&command, &args)),
            Request::Mark { text, time } => {
                reply(messenger, device.journal().offer_mark(&text, time.0))
            }
            Request::Marks { from } => {
                device.journal().fetch_marks();
                reply(messenger, Ok(device.journal().mark_page(from)))
            }
            Request::Clock => {
                let clock: Option<Clock> = device
                    .clock()
                    .map(|now| (now.tick, now.run_id, Time(now.time)));
                reply(messenger, Ok(clock))
            }
            Request::Tuning => reply(messenger, Ok(device.tuning())),
            Request::Lanes => {
                let lanes = device.running_lanes();
                reply(
                    messenger,
                    lanes.ok_or_else(|| not_running(device, Stream::Samples)),
                )
            }
            Request::Recordings => reply(messenger, device.recordings()),
            Request::StopRecording(folder) => reply(messenger, device.stop_recording(&folder)),
            Request::Report(progress) => reply(messenger, Ok(reported.update(device, progress))),
            Request::Join(join) => {
                let has_room = {
                    let mut state = lock(&self.state);
                    state.readers += 1;
                    state.readers <= MAX_READERS
                };
                let served = match has_room {
                    true => self.stream(&join, messenger),
                    false => reply::<()>(messenger, Err(full(MAX_READERS, "attached readers"))),
                };
                lock(&self.state).readers -= 1;
                served
            }
        }
    }

    fn call(&self, command: &str, args: &[String]) -> Result<Reply, Error> {
        if let Some(Command::SysClaim | Command::SysRelease) = Command::from_name(command) {
            let why =
                format!("an attached program cannot send `{command}`: the lease is not its own");
            return Err(Error::Argument(why));
        }
        self.device
            .call(command, &Vec::from_iter(args.iter().map(String::as_str)))
    }

    fn stream(&self, join: &Join, messenger: &mut Messenger<Connection>) -> io::Result<()> {
        match Guest::join(&self.device, join) {
            Ok(guest) => {
                reply(messenger, Ok(guest.run_timestamp))?;
                guest.serve(&self.device, messenger, || lock(&self.state).is_closing)
            }
            Err(error) => reply::<()>(messenger, Err(error)),
        }
    }
}

fn reply<T: Serialize>(
    messenger: &mut Messenger<Connection>,
    result: Result<T, Error>,
) -> io::Result<()> {
    let answer: Answer<T> = result.map_err(Failure::from);
    messenger.send(&answer)
}

fn full(limit: usize, what: &str) -> Error {
    let why = format!("that program already has {limit} {what}, which is the limit; close one");
    failure(ErrorKind::Busy, why).into()
}
