//! Finds devices without binding to them, so that none in use is disturbed.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::Path;
use std::thread;

use serde::{Deserialize, Serialize};

use super::{Error, Options};
use crate::link::net::{self, Transport};
use crate::link::{LinkError, LinkName, usb3, wire};
use crate::output::read_small;

/// The most announcement files that are read.
const MAX_ANNOUNCEMENTS: usize = 1024;
/// The most addresses that are probed at once.
const PROBES_AT_ONCE: usize = 64;

/// A device that can be opened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Found {
    /// The link string that opens it.
    pub link: String,
    /// Its serial number.
    pub serial: String,
    /// The family that it belongs to, or `None` for a board on USB, which has to be opened first.
    pub compatible: Option<String>,
    /// Its board type, or `None` for a board on USB.
    pub board_id: Option<u32>,
    /// Its contract version, or `None` for a board on USB.
    pub contract: Option<String>,
}

/// The devices that were found, and why there may be others.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Discovery {
    /// Boards first, then software devices.
    pub devices: Vec<Found>,
    /// What could not be searched, such as the USB bus without its driver.
    pub errors: Vec<Error>,
}

/// Lists the boards on USB, and the software devices that are announced in `$KDI_DISCOVERY_DIR`
/// and answer. It sends no broadcast.
pub fn discover(options: &Options) -> Discovery {
    let mut discovery = Discovery::default();
    match usb3::list(options.driver_dirs()) {
        Ok(serials) => discovery.devices.extend(serials.into_iter().map(board)),
        Err(error) => discovery.errors.push(error.into()),
    }
    let links = Vec::from_iter(announced(&wire::discovery_dir(), &mut discovery.errors));
    for links in links.chunks(PROBES_AT_ONCE) {
        thread::scope(|scope| {
            let spawn = |link| scope.spawn(move || identify(link, options));
            let probes: Vec<_> = links.iter().map(|link| spawn(link.as_str())).collect();
            for probed in probes.into_iter().flat_map(|probe| probe.join()) {
                match probed {
                    Ok(found) => discovery.devices.push(found),
                    Err(Error::Link(error)) if is_stale(&error) => {}
                    Err(error) => discovery.errors.push(error),
                }
            }
        });
    }
    discovery
}

/// Asks who is at one `usb3`, `udp` or `tcp` link string, without binding to it.
pub fn identify(link: &str, options: &Options) -> Result<Found, Error> {
    let announcement = match LinkName::parse(link)? {
        LinkName::Usb3(serial) => return Ok(board(usb3::find(serial, options.driver_dirs())?)),
        LinkName::Net(transport, address) => net::identify(transport, address)?,
        LinkName::Sim(_) | LinkName::Replay(_) | LinkName::Attach(_) => {
            let why = format!("`{link}` exists only once it is opened; try `kdi info`");
            return Err(Error::Argument(why));
        }
    };
    Ok(Found {
        link: link.into(),
        serial: announcement.serial,
        compatible: Some(announcement.compatible),
        board_id: Some(announcement.board_id),
        contract: Some(announcement.kdi),
    })
}

fn board(serial: String) -> Found {
    Found {
        link: format!("usb3:{serial}"),
        serial,
        compatible: None,
        board_id: None,
        contract: None,
    }
}

fn is_stale(error: &LinkError) -> bool {
    matches!(error, LinkError::NotListening(_) | LinkError::Silent(_))
}

/// The link strings in the folder's announcement files.
fn announced(dir: &Path, errors: &mut Vec<Error>) -> BTreeSet<String> {
    let mut note = |path: &Path, source| {
        let action = format!("cannot read the announcements in {}", path.display());
        errors.push(LinkError::Io { action, source }.into());
    };
    let entries = fs::read_dir(dir).map_err(|error| {
        if error.kind() != io::ErrorKind::NotFound {
            note(dir, error);
        }
    });
    let paths = entries
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let is_json = |path: &Path| {
        path.extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("json"))
    };
    let mut files = paths.filter(|path| is_json(path) && path.is_file());
    let mut links = BTreeSet::new();
    for path in files.by_ref().take(MAX_ANNOUNCEMENTS) {
        match read_announcement(&path) {
            Ok(link) => drop(links.insert(link)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => note(&path, error),
        }
    }
    if files.next().is_some() {
        let why = format!("it holds more than {MAX_ANNOUNCEMENTS} files; delete the stale ones");
        note(dir, io::Error::other(why));
    }
    links
}

fn read_announcement(path: &Path) -> io::Result<String> {
    #[derive(Deserialize)]
    struct Address {
        transport: Transport,
        host: String,
        port: u16,
    }

    let text = read_small(path, wire::MAX_JSON_BYTES)?;
    let Address {
        transport,
        host,
        port,
    } = serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text))?;
    let scheme = match transport {
        Transport::Udp => "udp",
        Transport::Tcp => "tcp",
    };
    Ok(match host.contains(':') && !host.starts_with('[') {
        true => format!("{scheme}://[{host}]:{port}"),
        false => format!("{scheme}://{host}:{port}"),
    })
}
