//! udp: each request leaves from a new port, which no late or repeated reply is addressed to.
//!
//! A request that is safe to repeat is sent again from the same port after a few round trips, so
//! whichever reply comes first is used.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use super::{Carrier, is_wait};
use crate::link::wire::MAX_DATAGRAM_BYTES;

/// How many ports of each kind are kept bound after use, so that a new request cannot get one.
const PORTS_HELD: usize = 32;

/// A reply is overdue after this many round trips, within these bounds.
const ROUND_TRIPS: u32 = 4;
const SHORTEST_WAIT: Duration = Duration::from_millis(5);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Socket {
    socket: UdpSocket,
    /// When the request left, unless it is a command, which the device may take long over.
    sent: Option<Instant>,
    was_repeated: bool,
}

pub(super) struct Pool {
    /// The ports that a reply may yet come to, oldest first.
    answered: VecDeque<UdpSocket>,
    unanswered: VecDeque<UdpSocket>,
    /// A running mean.
    round_trip: Option<Duration>,
}

impl Default for Pool {
    fn default() -> Self {
        Self {
            answered: VecDeque::with_capacity(PORTS_HELD),
            unanswered: VecDeque::with_capacity(PORTS_HELD),
            round_trip: None,
        }
    }
}

impl Pool {
    fn first_wait(&self) -> Duration {
        let wait = self
            .round_trip
            .map_or(LONGEST_WAIT / 4, |time| ROUND_TRIPS * time);
        wait.clamp(SHORTEST_WAIT, LONGEST_WAIT)
    }

    /// One slow reply moves the mean only a little, and a slow network moves it all the way.
    fn note_round_trip(&mut self, time: Duration) {
        let time = time.min(self.first_wait());
        self.round_trip = Some(self.round_trip.map_or(time, |mean| (7 * mean + time) / 8));
    }
}

impl Carrier for Socket {
    type Pool = Pool;
    const SCHEME: &str = "udp";
    const WAITS: &[Duration] = &[Duration::from_secs(4)];
    const MOST_DATA: usize = (MAX_DATAGRAM_BYTES - 1) / 16 * 16;

    fn send(
        _pool: &mut Pool,
        address: SocketAddr,
        kind: &'static str,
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
        Ok(Self {
            socket,
            sent: (kind != "message").then(Instant::now),
            was_repeated: false,
        })
    }

    fn receive(&mut self, reply: &mut [u8], wait: Duration) -> io::Result<Option<usize>> {
        let deadline = Instant::now() + wait;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            match left {
                Duration::ZERO => self.socket.set_nonblocking(true)?,
                _ => self.socket.set_read_timeout(Some(left))?,
            }
            match self.socket.recv(reply) {
                Err(error) if is_wait(&error) && left.is_zero() => return Ok(None),
                Err(error) if is_wait(&error) => {}
                received => return received.map(Some),
            }
        }
    }

    fn receive_repeating(
        &mut self,
        pool: &Pool,
        request: &[u8],
        reply: &mut [u8],
        wait: Duration,
    ) -> io::Result<Option<usize>> {
        // Only time spent listening counts, so a pause of this process is not the device's silence.
        let (mut left, mut next) = (wait, pool.first_wait());
        loop {
            let received = self.receive(reply, next.min(left))?;
            left = left.saturating_sub(next);
            if received.is_some() || left.is_zero() {
                return Ok(received);
            }
            log::debug!("no udp reply in {next:?}; asking again");
            self.socket.set_nonblocking(false)?;
            self.socket.send(request)?;
            self.was_repeated = true;
            next = (2 * next).min(LONGEST_WAIT);
        }
    }

    fn overdue_after(pool: &Pool) -> Option<Duration> {
        Some(pool.first_wait())
    }

    fn retire(self, pool: &mut Pool, was_answered: bool) {
        if let Some(sent) = self.sent.filter(|_| was_answered) {
            pool.note_round_trip(sent.elapsed());
        }
        let ports = match was_answered && !self.was_repeated {
            true => &mut pool.answered,
            false => &mut pool.unanswered,
        };
        if ports.len() == PORTS_HELD {
            ports.pop_front();
        }
        ports.push_back(self.socket);
    }
}
