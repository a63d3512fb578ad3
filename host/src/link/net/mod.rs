//! The udp and tcp links.
//!
//! Only a command's reply says which request it answers. So each request has a carrier to itself,
//! a udp socket or a tcp connection, and a carrier that was given up on is never read again.

mod overdue;
mod replies;
mod tcp;
mod udp;

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::wire::{Announcement, Operation};
use super::{Link, LinkError, MAX_READ_BYTES, Reply, Request};
use crate::contract::{Register, Stream, StreamStatus};
use overdue::Overdue;
use replies::{CommandReply, ReadReply, WriteReply, malformed, parse, stream_data};

/// A device may limit the length of its stream replies, but never to less than this.
const LEAST_CLAMP: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Transport {
    Udp,
    Tcp,
}

/// A way to the device that carries one request and its reply.
trait Carrier: Sized + Send + 'static {
    /// Where carriers go after use.
    type Pool: Default + Send;
    const SCHEME: &str;
    /// How long a request waits on each of the carriers that it is tried on.
    const WAITS: &[Duration];
    /// The most that one stream read can bring.
    const MOST_DATA: usize;

    /// Whether the next carrier needs another kind of operation before one of this `kind`.
    fn was_just_asked(_pool: &Self::Pool, _kind: &str) -> bool {
        false
    }

    fn send(
        pool: &mut Self::Pool,
        address: SocketAddr,
        kind: &'static str,
        request: &[u8],
    ) -> io::Result<Self>;

    /// The length of the reply, if one comes within `wait`.
    fn receive(&mut self, reply: &mut [u8], wait: Duration) -> io::Result<Option<usize>>;

    /// Like `receive`, on a transport that may lose replies: it sends `request` again meanwhile.
    fn receive_repeating(
        &mut self,
        _pool: &Self::Pool,
        _request: &[u8],
        reply: &mut [u8],
        wait: Duration,
    ) -> io::Result<Option<usize>> {
        self.receive(reply, wait)
    }

    /// How soon a reply counts as overdue, on a transport that may lose replies.
    fn overdue_after(_pool: &Self::Pool) -> Option<Duration> {
        None
    }

    fn retire(self, pool: &mut Self::Pool, was_answered: bool);
}

pub(crate) fn open(transport: Transport, address: &str) -> Result<Box<dyn Link>, LinkError> {
    Ok(match transport {
        Transport::Udp => Box::new(NetLink::<udp::Socket>::open(address)?),
        Transport::Tcp => Box::new(NetLink::<tcp::Connection>::open(address)?),
    })
}

/// Asks the device at an address who it is.
pub(crate) fn identify(transport: Transport, address: &str) -> Result<Announcement, LinkError> {
    let record = match transport {
        Transport::Udp => NetLink::<udp::Socket>::open(address)?.record,
        Transport::Tcp => NetLink::<tcp::Connection>::open(address)?.record,
    };
    Announcement::deserialize(record).map_err(malformed)
}

struct NetLink<C: Carrier> {
    name: String,
    address: SocketAddr,
    /// The answer to `discover`.
    record: Reply,
    has_answered: bool,
    /// The most that a stream read has brought, which may be all that the device puts in a reply.
    longest_data: usize,
    pool: C::Pool,
    command: Option<(Request, C)>,
    overdue: [Option<Overdue<C>>; Stream::COUNT],
    /// The bytes that came just before an overdue reply, and then those of that reply.
    held: [VecDeque<u8>; Stream::COUNT],
    request: Vec<u8>,
    reply: Box<[u8]>,
}

impl<C: Carrier> NetLink<C> {
    /// Tries each address that the host's name stands for, as `localhost` often does for two.
    fn open(address: &str) -> Result<Self, LinkError> {
        let name = format!("{}://{address}", C::SCHEME);
        let candidates = address.to_socket_addrs().map_err(|error| {
            LinkError::BadName(format!(
                "`{name}` is not {}://HOST:PORT: {error}",
                C::SCHEME
            ))
        })?;
        let mut failure = LinkError::NotListening(name.clone());
        for address in candidates {
            let mut link = Self {
                name: name.clone(),
                address,
                record: Reply::new(),
                has_answered: false,
                longest_data: 0,
                pool: C::Pool::default(),
                command: None,
                overdue: Default::default(),
                // Reserved now, so that a late reply in a live stream allocates nothing.
                held: Stream::ALL.map(|_| VecDeque::with_capacity(MAX_READ_BYTES)),
                request: Vec::new(),
                reply: vec![0; 1 + MAX_READ_BYTES].into(),
            };
            match link.ask(&Operation::Discover) {
                Ok(record) => return Ok(Self { record, ..link }),
                Err(LinkError::Refused(_)) => return Ok(link),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn begin(&mut self, operation: &Operation<&str>) -> Result<C, LinkError> {
        let kind = kind_of(operation);
        if *operation != Operation::Discover && C::was_just_asked(&self.pool, kind) {
            self.exchange(&Operation::Discover)?;
        }
        self.request.clear();
        serde_json::to_writer(&mut self.request, operation)
            .map_err(io::Error::from)
            .and_then(|()| C::send(&mut self.pool, self.address, kind, &self.request))
            .map_err(|error| self.explain(error))
    }

    /// Sends an operation, again if need be, and gives the reply.
    fn exchange(&mut self, operation: &Operation<&str>) -> Result<&[u8], LinkError> {
        for &wait in C::WAITS {
            let mut carrier = self.begin(operation)?;
            let received =
                carrier.receive_repeating(&self.pool, &self.request, &mut self.reply, wait);
            let length = received.map_err(|error| self.explain(error))?;
            carrier.retire(&mut self.pool, length.is_some());
            if let Some(length) = length {
                self.has_answered = true;
                return Ok(&self.reply[..length]);
            }
            log::warn!("{}: no reply in {wait:?}", self.name);
        }
        Err(LinkError::Silent(self.name.clone()))
    }

    fn ask<T: DeserializeOwned>(&mut self, operation: &Operation<&str>) -> Result<T, LinkError> {
        parse(self.exchange(operation)?)
    }

    /// `None` means that the reply is overdue.
    fn ask_for_data(&mut self, stream: Stream, most: usize) -> Result<Option<&[u8]>, LinkError> {
        let operation = Operation::StreamRead {
            name: stream.name(),
            max_bytes: most as u64,
        };
        let Some(wait) = C::overdue_after(&self.pool) else {
            return stream_data(self.exchange(&operation)?, most).map(Some);
        };
        let mut carrier = self.begin(&operation)?;
        let received = carrier.receive(&mut self.reply, wait);
        let Some(length) = received.map_err(|error| self.explain(error))? else {
            log::debug!("{}: a reply with {stream} data is overdue", self.name);
            self.overdue[stream as usize] = Some(Overdue::new(carrier, most));
            return Ok(None);
        };
        carrier.retire(&mut self.pool, true);
        stream_data(&self.reply[..length], most).map(Some)
    }

    /// Takes in an overdue reply or gives up on it, and says whether it is still awaited.
    fn awaits_data(&mut self, stream: Stream) -> Result<bool, LinkError> {
        let Some(mut overdue) = self.overdue[stream as usize].take() else {
            return Ok(false);
        };
        // Asked before the last look, so that a pause of this thread cannot make a reply seem lost.
        let is_lost = overdue.is_lost();
        let received = overdue.carrier.receive(&mut self.reply, Duration::ZERO);
        let length = received.map_err(|error| self.explain(error))?;
        match length {
            Some(length) => {
                self.held[stream as usize].extend(stream_data(&self.reply[..length], overdue.most)?)
            }
            None if is_lost => log::warn!("{}: a reply with {stream} data was lost", self.name),
            None => {
                self.overdue[stream as usize] = Some(overdue);
                return Ok(true);
            }
        }
        overdue.carrier.retire(&mut self.pool, false);
        Ok(false)
    }

    fn explain(&self, error: io::Error) -> LinkError {
        match error.kind() {
            ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset if !self.has_answered => {
                LinkError::NotListening(self.name.clone())
            }
            ErrorKind::ConnectionRefused
            | ErrorKind::ConnectionReset
            | ErrorKind::ConnectionAborted
            | ErrorKind::BrokenPipe => LinkError::ConnectionLost {
                link: self.name.clone(),
                why: error.to_string(),
            },
            ErrorKind::UnexpectedEof => LinkError::ShortRead,
            ErrorKind::TimedOut | ErrorKind::WouldBlock => LinkError::Silent(self.name.clone()),
            ErrorKind::InvalidData => LinkError::Protocol(error.to_string()),
            _ => LinkError::Io {
                action: format!("cannot talk to {}", self.name),
                source: error,
            },
        }
    }
}

fn kind_of(operation: &Operation<&str>) -> &'static str {
    match operation {
        Operation::Discover => "discover",
        Operation::RegRead { .. } => "reg_read",
        Operation::RegWrite { .. } => "reg_write",
        Operation::StreamRead { .. } => "stream_read",
        Operation::Message { .. } => "message",
    }
}

impl<C: Carrier> Link for NetLink<C> {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn serial(&self) -> Option<String> {
        Some(self.record.get("serial")?.as_str()?.into())
    }

    fn read_register(&mut self, register: Register) -> Result<u32, LinkError> {
        let name = register.name();
        let ReadReply { value } = self.ask(&Operation::RegRead { name })?;
        let stream = Stream::ALL
            .into_iter()
            .find(|stream| stream.status() == register);
        if let Some(overdue) = stream.and_then(|stream| self.overdue[stream as usize].as_mut()) {
            overdue.note_status(StreamStatus::from_register(value).overrun);
        }
        Ok(value)
    }

    fn write_register(&mut self, register: Register, value: u32) -> Result<(), LinkError> {
        // Bytes of one run must not head the next.
        if let Some(stream) = Stream::ALL
            .into_iter()
            .find(|stream| stream.run() == register)
        {
            self.held[stream as usize].clear();
            if let Some(overdue) = self.overdue[stream as usize].take() {
                overdue.carrier.retire(&mut self.pool, false);
            }
        }
        let name = register.name();
        match self.ask(&Operation::RegWrite { name, value })? {
            WriteReply { ok: true } => Ok(()),
            _ => Err(LinkError::Protocol(format!(
                "writing `{name}` was not confirmed"
            ))),
        }
    }

    fn read_stream(
        &mut self,
        stream: Stream,
        buffer: &mut [u8],
    ) -> Result<Option<usize>, LinkError> {
        if self.awaits_data(stream)? {
            return Ok(Some(0));
        }
        let held = &mut self.held[stream as usize];
        let mut filled = held.len().min(buffer.len());
        (buffer.iter_mut().zip(held.drain(..filled))).for_each(|(slot, byte)| *slot = byte);
        if filled == buffer.len() {
            return Ok(Some(filled));
        }
        loop {
            let data = match self.ask_for_data(stream, C::MOST_DATA.min(buffer.len() - filled)) {
                Ok(Some(data)) => data,
                // A short read would tell a stop that the device is empty.
                Ok(None) => {
                    self.held[stream as usize].extend(&buffer[..filled]);
                    return Ok(Some(0));
                }
                // Keep what has arrived. A lasting fault shows again in the next cycle.
                Err(_) if filled > 0 => return Ok(Some(filled)),
                Err(error) => return Err(error),
            };
            let length = data.len();
            buffer[filled..filled + length].copy_from_slice(data);
            filled += length;
            self.longest_data = self.longest_data.max(length);
            // Only a reply well below the device's own limit shows that its buffer is empty.
            if length < LEAST_CLAMP.max(self.longest_data / 2)
                || buffer.len() - filled < LEAST_CLAMP
            {
                return Ok(Some(filled));
            }
        }
    }

    fn send(&mut self, request: &Request) -> Result<(), LinkError> {
        if let Some((_, carrier)) = self.command.take() {
            carrier.retire(&mut self.pool, false);
        }
        let carrier = self.begin(&Operation::Message {
            req: request.clone(),
        })?;
        self.command = Some((request.clone(), carrier));
        Ok(())
    }

    fn receive(&mut self) -> Result<Option<Reply>, LinkError> {
        let Some((request, carrier)) = &mut self.command else {
            return Ok(None);
        };
        let length = match carrier.receive(&mut self.reply, Duration::ZERO) {
            Ok(Some(length)) => length,
            Ok(None) => return Ok(None),
            Err(error) => return Err(self.explain(error)),
        };
        let reply = match parse(&self.reply[..length]) {
            Ok(CommandReply { resp }) => resp,
            Err(LinkError::Refused(token)) => Reply::from_iter([
                ("id".into(), request.id.clone().into()),
                ("err".into(), token.into()),
            ]),
            // The contract takes a reply that does not parse as absent.
            _ => return Ok(None),
        };
        if let Some((_, carrier)) = self
            .command
            .take_if(|(request, _)| request.is_answered_by(&reply))
        {
            carrier.retire(&mut self.pool, true);
        }
        Ok(Some(reply))
    }
}

/// Whether a socket call failed only because nothing had arrived yet.
fn is_wait(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
    )
}
