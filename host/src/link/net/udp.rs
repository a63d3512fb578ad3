//! udp: each request leaves from a new port, which no late or repeated reply is addressed to.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use super::{Channel, is_wait};
use crate::link::wire::MAX_DATAGRAM_BYTES;

/// How many ports of each kind are kept bound after use, so that the system cannot deal them again.
const PORTS_HELD: usize = 32;

pub(super) struct Socket(UdpSocket);

/// The ports that a reply may yet come to, oldest first.
pub(super) struct Retired {
    answered: VecDeque<UdpSocket>,
    unanswered: VecDeque<UdpSocket>,
}

impl Default for Retired {
    fn default() -> Self {
        Self {
            answered: VecDeque::with_capacity(PORTS_HELD),
            unanswered: VecDeque::with_capacity(PORTS_HELD),
        }
    }
}

impl Channel for Socket {
    type Pool = Retired;
    const SCHEME: &str = "udp";
    const WAITS: &[Duration] = &[Duration::from_secs(1); 4];
    const MOST_DATA: usize = (MAX_DATAGRAM_BYTES - 1) / 16 * 16;

    fn send(
        _retired: &mut Retired,
        address: SocketAddr,
        _kind: &'static str,
        request: &[u8],
    ) -> io::Result<Self> {
        let local: IpAddr = match (address.is_ipv4(), address.ip().is_loopback()) {
            (true, true) => Ipv4Addr::LOCALHOST.into(),
            (true, false) => Ipv4Addr::UNSPECIFIED.into(),
            (false, true) => Ipv6Addr::LOCALHOST.into(),
            (false, false) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let socket = UdpSocket::bind((local, 0))?;
        socket.connect(address)?;
        socket.send(request)?;
        Ok(Self(socket))
    }

    fn receive(&mut self, reply: &mut [u8], wait: Duration) -> io::Result<Option<usize>> {
        let deadline = Instant::now() + wait;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            match left {
                Duration::ZERO => self.0.set_nonblocking(true)?,
                _ => self.0.set_read_timeout(Some(left))?,
            }
            match self.0.recv(reply) {
                Err(error) if is_wait(&error) && left.is_zero() => return Ok(None),
                Err(error) if is_wait(&error) => {}
                received => return received.map(Some),
            }
        }
    }

    fn retire(self, retired: &mut Retired, was_answered: bool) {
        let ports = match was_answered {
            true => &mut retired.answered,
            false => &mut retired.unanswered,
        };
        if ports.len() == PORTS_HELD {
            ports.pop_front();
        }
        ports.push_back(self.0);
    }
}
