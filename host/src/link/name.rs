//! Link strings.

use std::path::{Path, PathBuf};

use super::net::{self, Transport};
use super::{Link, LinkError, usb3};
use crate::contract::Descriptor;

/// A link string, taken apart.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Name<'a> {
    /// With a serial, or with none for the only board.
    Usb3(&'a str),
    Net(Transport, &'a str),
    Sim(&'a str),
    Replay(&'a Path),
}

impl<'a> Name<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self, LinkError> {
        let (scheme, rest) = text.split_once(':').unwrap_or((text, ""));
        Ok(
            match (&*scheme.to_ascii_lowercase(), rest.strip_prefix("//")) {
                ("usb3", _) => Self::Usb3(rest),
                ("", _) if text.is_empty() => Self::Usb3(""),
                ("udp", Some(address)) => Self::Net(Transport::Udp, address),
                ("tcp", Some(address)) => Self::Net(Transport::Tcp, address),
                ("sim", _) => Self::Sim(rest),
                ("replay", _) if !rest.is_empty() => Self::Replay(Path::new(rest)),
                _ => {
                    return Err(LinkError::BadName(format!(
                        "`{text}` names no link; use usb3[:SERIAL], udp://HOST:PORT, tcp://HOST:PORT, sim or replay:PATH"
                    )));
                }
            },
        )
    }
}

pub(crate) fn open(
    name: &str,
    descriptor: &Descriptor,
    driver_dirs: &[PathBuf],
) -> Result<Box<dyn Link>, LinkError> {
    Ok(match Name::parse(name)? {
        Name::Usb3(serial) => Box::new(usb3::open(serial, descriptor, driver_dirs, None)?),
        Name::Net(transport, address) => net::open(transport, address)?,
        Name::Replay(path) => Box::new(crate::recording::replay(path)?),
        #[cfg(feature = "sim")]
        Name::Sim(options) => Box::new(crate::sim::open(options)?),
        #[cfg(not(feature = "sim"))]
        Name::Sim(_options) => {
            let why = "this build has no simulator; build it with the `sim` feature";
            return Err(LinkError::BadName(why.into()));
        }
    })
}
