//! Finds the server that a link string means.
//!
//! Each server has an entry in a folder that only its user can enter. The entry of a process that
//! was killed leads nowhere, and whoever finds that out removes it.

use std::hash::{BuildHasher, RandomState};
use std::path::{self, Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io, process};

use serde::de::IgnoredAny;

use super::message::{Greeting, Messenger, Offer, PROTOCOL, failure};
use super::system::{self, Connection};
use crate::device::{Error, FolderId};
use crate::error::ErrorKind;
use crate::link::LinkError;

/// How long a server may take to answer a request that needs only its memory.
pub(super) const SHORT_TIMEOUT: Duration = Duration::from_secs(10);
/// Servers are asked in rounds with these timeouts, so a suspended one hardly delays the others.
const ROUNDS: [Duration; 4] = [
    Duration::from_millis(20),
    Duration::from_millis(200),
    Duration::from_secs(2),
    SHORT_TIMEOUT,
];
/// Ends the name of a server whose own device is attached to another.
const ATTACHED: &str = "-attached";

/// Where a server is reached. Its name is the process id and a few random digits.
#[derive(Clone)]
pub(super) struct Address(pub(super) PathBuf);

impl Address {
    pub(super) fn new(is_attached: bool) -> Result<Self, LinkError> {
        let (id, random) = (process::id(), RandomState::new().hash_one(()) as u32);
        let kind = if is_attached { ATTACHED } else { "" };
        Ok(Self(registry()?.join(format!("{id}-{random:08x}{kind}"))))
    }

    fn name(&self) -> &str {
        self.0
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or_default()
    }

    fn process(&self) -> Option<u32> {
        self.name().split_once('-')?.0.parse().ok()
    }

    pub(super) fn link(&self) -> String {
        format!("attach:{}", self.name())
    }

    pub(super) fn connect(&self) -> Result<(Messenger<Connection>, Offer), Error> {
        self.greeted(Connection::open(&self.0, SHORT_TIMEOUT))
    }

    fn greeted(
        &self,
        opened: io::Result<Connection>,
    ) -> Result<(Messenger<Connection>, Offer), Error> {
        let broken = |error| self.broken(error);
        let mut messenger = Messenger::new(opened.map_err(broken)?);
        let (protocol, _): Greeting<IgnoredAny> = messenger.receive().map_err(broken)?;
        if protocol != PROTOCOL {
            let why = format!(
                "{} runs another release of libkdi; use the same for both programs",
                self.link()
            );
            return Err(failure(ErrorKind::Unsupported, why).into());
        }
        let (_, offer): Greeting = messenger.last_received().map_err(broken)?;
        Ok((messenger, offer?))
    }

    /// Explains what went wrong on a connection to it.
    pub(super) fn broken(&self, error: io::Error) -> LinkError {
        let link = self.link();
        match error.kind() {
            io::ErrorKind::InvalidInput => failure(
                ErrorKind::Argument,
                format!("the request cannot be sent to {link}: {error}"),
            ),
            io::ErrorKind::InvalidData => failure(
                ErrorKind::Protocol,
                format!("the answer of {link} cannot be read: {error}"),
            ),
            io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock => failure(
                ErrorKind::Timeout,
                format!("the program at {link} does not answer; check that it is not suspended"),
            ),
            _ => failure(
                ErrorKind::Disconnected,
                format!("the program at {link} has ended; attach again when it runs"),
            ),
        }
    }
}

fn registry() -> Result<PathBuf, LinkError> {
    let chosen = env::var_os("KDI_DISCOVERY_DIR").filter(|dir| !dir.is_empty());
    let folder = system::registry(chosen.map(PathBuf::from));
    let made =
        path::absolute(&folder).and_then(|whole| system::make_private(&whole).map(|()| whole));
    made.map_err(|source| LinkError::Io {
        action: format!("cannot use {}, where programs offer the link `attach`; set KDI_DISCOVERY_DIR to another folder", folder.display()),
        source,
    })
}

pub(super) struct Candidate {
    pub(super) address: Address,
    pub(super) greeted: Result<(Messenger<Connection>, Offer), Error>,
}

impl Candidate {
    fn folder(&self) -> Option<&FolderId> {
        self.greeted.as_ref().ok()?.1.folder.as_ref()
    }

    fn records_to(&self, folder: &FolderId) -> bool {
        (self.greeted.as_ref())
            .is_ok_and(|(_, offer)| offer.recorded.iter().any(|one| one.is(folder)))
    }

    fn is_silent(&self) -> bool {
        (self.greeted.as_ref()).is_err_and(|error| error.kind() == ErrorKind::Timeout)
    }

    fn describe(&self) -> String {
        match (self.folder(), &self.greeted) {
            (Some(folder), _) => format!("attach:{}", folder.path),
            (_, Ok((_, offer))) => format!("{} (on {})", self.address.link(), offer.link),
            (_, Err(_)) => format!("{} (which does not answer)", self.address.link()),
        }
    }
}

/// The server with this folder, name or process id, or the only one that has a device of its own
/// if `wanted` is empty.
pub(super) fn find(wanted: &str) -> Result<Candidate, Error> {
    let entries = fs::read_dir(registry()?).into_iter().flatten().flatten();
    let mut addresses = Vec::from_iter(entries.map(|entry| Address(entry.path())));
    addresses.retain(|address| address.process().is_some());
    addresses.sort_by_key(Address::process);
    let is_folder = Path::new(wanted).is_dir();
    let is_named = |address: &Address| {
        address.name() == wanted || (!is_folder && address.process() == wanted.parse().ok())
    };
    if wanted.is_empty() {
        addresses.retain(|address| !address.name().ends_with(ATTACHED));
    } else if addresses.iter().any(is_named) {
        addresses.retain(is_named);
    }

    let folder = (!wanted.is_empty()).then(|| FolderId::at(Path::new(wanted)));
    let rounds = if addresses.len() > 1 {
        &ROUNDS[..]
    } else {
        &[SHORT_TIMEOUT]
    };
    let mut running = Vec::<Candidate>::new();
    for &timeout in rounds {
        let silent = running.extract_if(.., |found| found.is_silent());
        addresses.extend(silent.map(|found| found.address));
        for found in addresses
            .drain(..)
            .filter_map(|address| reach(address, timeout))
        {
            let has_folder = folder
                .as_ref()
                .zip(found.folder())
                .is_some_and(|(a, b)| a.is(b));
            if has_folder || found.address.name() == wanted {
                return Ok(found);
            }
            running.push(found);
        }
        let records = |found: &Candidate| folder.as_ref().is_some_and(|one| found.records_to(one));
        if let Some(at) = running.iter().position(records) {
            return Ok(running.remove(at));
        }
    }
    let list =
        |servers: &[Candidate]| Vec::from_iter(servers.iter().map(Candidate::describe)).join(", ");
    let fits =
        |found: &Candidate| wanted.is_empty() || found.address.process() == wanted.parse().ok();
    let (mut fitting, others): (Vec<_>, Vec<_>) = running.into_iter().partition(fits);
    Err(match (fitting.len(), others.len()) {
        (1, _) => return Ok(fitting.remove(0)),
        (0, 0) => failure(
            ErrorKind::NotFound,
            "no acquisition of this user is running on this machine, so there is nothing to attach to; start one with `kdi record`",
        ),
        (0, _) => failure(
            ErrorKind::NotFound,
            format!("nothing is recording into `{wanted}`; what runs is {}", list(&others)),
        ),
        _ => failure(
            ErrorKind::Argument,
            format!("several acquisitions are running; name one of {}", list(&fitting)),
        ),
    }
    .into())
}

/// `None` if its process has ended.
fn reach(address: Address, timeout: Duration) -> Option<Candidate> {
    let opened = Connection::open(&address.0, timeout);
    let kind = opened.as_ref().err().map(io::Error::kind);
    if let Some(io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) = kind {
        // Another process may have removed it first.
        let _ = fs::remove_file(&address.0);
    }
    match address.greeted(opened) {
        Err(error) if error.kind() == ErrorKind::Disconnected => None,
        greeted => Some(Candidate { address, greeted }),
    }
}
