//! tcp: a connection is used again only if it has answered, and said nothing since. A second one
//! is opened only while a command is under way on the first.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use super::{Channel, is_wait};
use crate::link::{MAX_READ_BYTES, wire};

/// How long connecting, sending, or the rest of a reply that has begun, may take.
const TIMEOUT: Duration = Duration::from_secs(4);

pub(super) struct Connection(TcpStream);

#[derive(Default)]
pub(super) struct Pool {
    idle: Vec<Connection>,
    framed: Vec<u8>,
}

impl Channel for Connection {
    type Pool = Pool;
    const SCHEME: &str = "tcp";
    const WAITS: &[Duration] = &[Duration::from_secs(3), Duration::from_secs(1)];
    const MOST_DATA: usize = MAX_READ_BYTES;

    fn send(pool: &mut Pool, address: SocketAddr, request: &[u8]) -> io::Result<Self> {
        let is_quiet =
            |connection: &Self| matches!(connection.has_bytes(Duration::ZERO), Ok(false));
        let mut stream = match pool.idle.pop().filter(is_quiet) {
            Some(Self(stream)) => stream,
            None => {
                let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
                stream.set_nodelay(true)?;
                stream.set_write_timeout(Some(TIMEOUT))?;
                stream
            }
        };
        // One write makes one packet. A vectored one could raise SIGPIPE in a C program.
        pool.framed.clear();
        wire::write_message(&mut pool.framed, request)?;
        stream.write_all(&pool.framed)?;
        Ok(Self(stream))
    }

    fn receive(&mut self, reply: &mut [u8], wait: Duration) -> io::Result<Option<usize>> {
        if !self.has_bytes(wait)? {
            return Ok(None);
        }
        let deadline = Instant::now() + TIMEOUT;
        let mut prefix = [0; 4];
        self.read_exact_by(&mut prefix, deadline)?;
        let length = wire::message_length(prefix, reply.len())?;
        self.read_exact_by(&mut reply[..length], deadline)?;
        Ok(Some(length))
    }

    fn retire(self, pool: &mut Pool, was_answered: bool) {
        if was_answered {
            pool.idle.push(self);
        }
    }
}

impl Connection {
    fn has_bytes(&self, wait: Duration) -> io::Result<bool> {
        let peeked = if wait.is_zero() {
            self.0.set_nonblocking(true)?;
            let peeked = self.0.peek(&mut [0]);
            self.0.set_nonblocking(false)?;
            peeked
        } else {
            self.0.set_read_timeout(Some(wait))?;
            self.0.peek(&mut [0])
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
            self.0.set_read_timeout(Some(left))?;
            match self.0.read(buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(read) => buffer = &mut buffer[read..],
                Err(error) if is_wait(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
