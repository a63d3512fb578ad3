//! The secret in the page's address, and the ticket that stands for it on a command line.
//!
//! Other users of a machine can read a browser's command line. So the browser is given a ticket,
//! which is exchanged for the secret once, and on Linux only for the same user.

use std::io;
use std::net::TcpStream;
use std::sync::Mutex;

use super::http::is_same_secret;
use crate::threads::lock;

pub(super) struct Access {
    pub secret: String,
    ticket: Mutex<Option<String>>,
}

impl Access {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            secret: random_text()?,
            ticket: Mutex::default(),
        })
    }

    pub(super) fn issue_ticket(&self) -> io::Result<String> {
        Ok(lock(&self.ticket).insert(random_text()?).clone())
    }

    pub(super) fn redeem(&self, given: &str, stream: &TcpStream) -> bool {
        let is_good = |ticket: &mut String| is_same_secret(given, ticket) && !is_other_user(stream);
        lock(&self.ticket).take_if(is_good).is_some()
    }
}

fn random_text() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(bytes))
}

/// Whether Linux lists the far end of `stream` as the socket of a user who is neither this one nor,
/// under `sudo`, the one whom the browser may run as.
fn is_other_user(stream: &TcpStream) -> bool {
    let (Ok(near), Ok(far)) = (stream.local_addr(), stream.peer_addr()) else {
        return true;
    };
    let read = |name| std::fs::read_to_string(name).unwrap_or_default();
    let table = read("/proc/net/tcp") + &read("/proc/net/tcp6");
    let [own, other] =
        [(near, far), (far, near)].map(|(from, to)| owner(&table, from.port(), to.port()));
    let invoker = std::env::var("SUDO_UID").ok();
    other.is_some() && other != own && other != invoker.as_deref()
}

/// The user id of the loopback socket between two ports, in the kernel's table.
fn owner(table: &str, from: u16, to: u16) -> Option<&str> {
    let loopback = u32::from_ne_bytes([127, 0, 0, 1]);
    let (from, to) = (format!(":{from:04X}"), format!(":{to:04X}"));
    table.lines().find_map(|line| {
        let fields = Vec::from_iter(line.split_whitespace());
        let (local, remote) = (fields.get(1)?, fields.get(2)?);
        let is_loopback = [local, remote]
            .iter()
            .any(|end| end.contains(&format!("{loopback:08X}:")));
        (is_loopback && local.ends_with(&from) && remote.ends_with(&to)).then_some(*fields.get(7)?)
    })
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_ticket_is_good_once() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let _client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (stream, _) = listener.accept().unwrap();
        let access = Access::new().unwrap();
        assert!(!access.redeem("", &stream));
        let ticket = access.issue_ticket().unwrap();
        assert!(!access.redeem(&ticket[1..], &stream));
        assert!(access.redeem(&ticket, &stream));
        assert!(!access.redeem(&ticket, &stream));
    }

    #[test]
    #[cfg(target_endian = "little")]
    fn each_end_of_a_connection_has_its_own_user() {
        let table = "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid\n\
            0: 0100007F:1F90 0100007F:C001 01 00000000:00000000 00:00000000 00000000  1000 0 1\n\
            1: 0100007F:C001 0100007F:1F90 01 00000000:00000000 00:00000000 00000000  1001 0 2\n";
        assert_eq!(owner(table, 8080, 0xc001), Some("1000"));
        assert_eq!(owner(table, 0xc001, 8080), Some("1001"));
        assert_eq!(owner(table, 0xc002, 8080), None);
    }
}
