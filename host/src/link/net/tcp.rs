//! tcp: a connection is used again only if it has answered, and said nothing since. A second one
//! is opened only while a command is under way on the first.
//!
//! A device may send a reply twice, and the copy may arrive after the next request has left. So a
//! connection never carries one kind of operation twice in a row: a `discover` goes in between. A
//! reply that equals the last can then only be a copy, and is skipped. For example:
//!
//! ```text
//! sent:      reg_read      discover                  reg_read
//! received:  {"value":0}   {"value":0}  {"serial"…}  {"value":0}
//!            the answer    skipped      the answer   the answer
//! ```

use std::hash::{DefaultHasher, Hasher};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use super::{Carrier, is_wait};
use crate::link::{MAX_READ_BYTES, wire};

/// How long connecting, sending, or the rest of a reply that has begun, may take.
const TIMEOUT: Duration = Duration::from_secs(4);

pub(super) struct Connection {
    stream: TcpStream,
    last_kind: &'static str,
    /// The fingerprint of the last reply.
    last_reply: Option<u64>,
    /// A refusal can answer any operation, so its repeat could not be told from the next reply.
    was_refused: bool,
}

#[derive(Default)]
pub(super) struct Pool {
    idle: Vec<Connection>,
    framed: Vec<u8>,
}

impl Carrier for Connection {
    type Pool = Pool;
    const SCHEME: &str = "tcp";
    const WAITS: &[Duration] = &[Duration::from_secs(3), Duration::from_secs(1)];
    const MOST_DATA: usize = MAX_READ_BYTES;

    fn was_just_asked(pool: &Pool, kind: &str) -> bool {
        pool.idle.last().is_some_and(|last| last.last_kind == kind)
    }

    fn send(
        pool: &mut Pool,
        address: SocketAddr,
        kind: &'static str,
        request: &[u8],
    ) -> io::Result<Self> {
        let is_fit = |idle: &Self| {
            idle.last_kind != kind && matches!(idle.has_bytes(Duration::ZERO), Ok(false))
        };
        let mut connection = match pool.idle.pop().filter(is_fit) {
            Some(idle) => idle,
            None => Self::open(address)?,
        };
        connection.last_kind = kind;
        // One write makes one packet. A vectored one could raise SIGPIPE in a C program.
        pool.framed.clear();
        wire::write_message(&mut pool.framed, request)?;
        connection.stream.write_all(&pool.framed)?;
        Ok(connection)
    }

    fn receive(&mut self, reply: &mut [u8], wait: Duration) -> io::Result<Option<usize>> {
        let mut deadline = None;
        while self.has_bytes(wait)? {
            let deadline = *deadline.get_or_insert(Instant::now() + TIMEOUT);
            let mut prefix = [0; 4];
            self.read_exact_by(&mut prefix, deadline)?;
            let length = wire::message_length(prefix, reply.len())?;
            self.read_exact_by(&mut reply[..length], deadline)?;
            if self.is_new(&reply[..length]) {
                return Ok(Some(length));
            }
        }
        Ok(None)
    }

    fn retire(self, pool: &mut Pool, was_answered: bool) {
        if was_answered && !self.was_refused {
            pool.idle.push(self);
        }
    }
}

impl Connection {
    fn open(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        Ok(Self {
            stream,
            last_kind: "",
            last_reply: None,
            was_refused: false,
        })
    }

    /// Notes a reply, and says whether it differs from the last. All stream data counts as alike.
    fn is_new(&mut self, reply: &[u8]) -> bool {
        let json = match reply {
            [wire::STREAM_DATA, ..] => &[],
            json => json,
        };
        self.was_refused |= memchr::memmem::find(json, br#""err""#).is_some();
        let mut hasher = DefaultHasher::new();
        hasher.write(json);
        let fingerprint = hasher.finish();
        self.last_reply.replace(fingerprint) != Some(fingerprint)
    }

    fn has_bytes(&self, wait: Duration) -> io::Result<bool> {
        let peeked = if wait.is_zero() {
            self.stream.set_nonblocking(true)?;
            let peeked = self.stream.peek(&mut [0]);
            self.stream.set_nonblocking(false)?;
            peeked
        } else {
            self.stream.set_read_timeout(Some(wait))?;
            self.stream.peek(&mut [0])
        };
        match peeked {
            Ok(0) => Err(ErrorKind::ConnectionAborted.into()),
            Ok(_) => Ok(true),
            Err(error) if error.kind() == ErrorKind::Interrupted => self.has_bytes(wait),
            Err(error) if is_wait(&error) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Unlike `read_exact`, it cannot be kept waiting by a reply that trickles in.
    fn read_exact_by(&mut self, mut buffer: &mut [u8], deadline: Instant) -> io::Result<()> {
        while !buffer.is_empty() {
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Err(ErrorKind::TimedOut.into());
            }
            self.stream.set_read_timeout(Some(left))?;
            match self.stream.read(buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(read) => buffer = &mut buffer[read..],
                Err(error) if is_wait(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
