//! Link strings.

use std::path::Path;

use super::LinkError;
use super::net::Transport;

/// A link string, taken apart.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum LinkName<'a> {
    /// With a serial, or with none for the only board.
    Usb3(&'a str),
    Net(Transport, &'a str),
    Sim(&'a str),
    Replay(&'a Path),
    /// With a folder or a server's name, or with none for the only server.
    Attach(&'a str),
}

impl<'a> LinkName<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self, LinkError> {
        let (scheme, rest) = text.split_once(':').unwrap_or((text, ""));
        Ok(
            match (&*scheme.to_ascii_lowercase(), rest.strip_prefix("//")) {
                ("usb3", _) => Self::Usb3(rest),
                ("", _) if text.is_empty() => Self::Usb3(""),
                ("udp", Some(address)) => Self::Net(Transport::Udp, address),
                ("tcp", Some(address)) => Self::Net(Transport::Tcp, address),
                ("attach", _) => Self::Attach(rest),
                ("sim", _) => Self::Sim(rest),
                ("replay", _) if !rest.is_empty() => Self::Replay(Path::new(rest)),
                _ => {
                    return Err(LinkError::BadName(format!(
                        "`{text}` names no link; use usb3[:SERIAL], udp://HOST:PORT, tcp://HOST:PORT, sim, replay:PATH or attach[:DIR]"
                    )));
                }
            },
        )
    }
}
