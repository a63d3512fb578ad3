//! Serves a simulator on the udp and tcp bindings.

use std::io::{self, BufWriter, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tempfile::TempPath;

use super::Simulator;
use super::board::Board;
use super::faults::ReplyFaults;
use crate::contract::{BUILT_IN, ErrorToken, Register, Stream};
use crate::link::LinkError;
use crate::link::wire::{self, Announcement, Answer, Operation};

const MAX_CONNECTIONS: usize = 64;
/// Slow replies that udp holds back at once. More are dropped, as a network might.
const MAX_HELD_REPLIES: usize = 16;
const MAX_TCP_READ_BYTES: usize = 4 << 20;
const POLL: Duration = Duration::from_millis(10);
/// With `speed=max`, the device time that passes with each request.
const REQUEST_TIME: Duration = Duration::from_micros(250);

/// A socket could not be bound, or the server could not be announced.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action}")]
pub struct ServerError {
    action: String,
    source: io::Error,
}

/// A simulator on one socket. Dropping it closes the socket and withdraws the announcement.
pub struct Server {
    service: Arc<Service>,
    thread: Option<JoinHandle<()>>,
    announcement: Option<TempPath>,
}

struct Service {
    simulator: Simulator,
    transport: &'static str,
    address: SocketAddr,
    stopping: AtomicBool,
    /// How many replies to status reads, and how many with stream data, there have been.
    replies: [AtomicU64; 2],
}

impl Server {
    /// Serves `simulator` over udp. Port 0 takes a free port.
    pub fn udp(simulator: &Simulator, address: SocketAddr) -> Result<Self, ServerError> {
        let bind = || {
            let socket = UdpSocket::bind(address)?;
            socket.set_read_timeout(Some(POLL))?;
            Self::spawn(simulator, "udp", socket.local_addr()?, move |service| {
                service.serve_udp(&socket);
            })
        };
        bind().map_err(failed(format!("serve udp on {address}")))
    }

    /// Serves `simulator` over tcp. Port 0 takes a free port.
    pub fn tcp(simulator: &Simulator, address: SocketAddr) -> Result<Self, ServerError> {
        let bind = || {
            let listener = TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            Self::spawn(simulator, "tcp", listener.local_addr()?, move |service| {
                service.serve_tcp(&listener);
            })
        };
        bind().map_err(failed(format!("serve tcp on {address}")))
    }

    fn spawn(
        simulator: &Simulator,
        transport: &'static str,
        mut address: SocketAddr,
        serve: impl FnOnce(&Service) + Send + 'static,
    ) -> io::Result<Self> {
        // Nobody can connect to "every address", and discovery files are for this machine.
        match address {
            _ if !address.ip().is_unspecified() => {}
            SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        }
        let service = Arc::new(Service {
            simulator: simulator.clone(),
            transport,
            address,
            stopping: AtomicBool::new(false),
            replies: Default::default(),
        });
        let shared = service.clone();
        let thread = thread::Builder::new().name(format!("kdi-sim-{transport}"));
        Ok(Self {
            service,
            thread: Some(thread.spawn(move || serve(&shared))?),
            announcement: None,
        })
    }

    /// The address to connect to.
    pub fn address(&self) -> SocketAddr {
        self.service.address
    }

    /// The link string that opens it, such as `udp://127.0.0.1:40123`.
    pub fn link_name(&self) -> String {
        format!("{}://{}", self.service.transport, self.service.address)
    }

    /// Makes it discoverable through a file in `folder`, usually [`discovery_dir`](crate::link::discovery_dir).
    pub fn announce(&mut self, folder: &Path) -> Result<(), ServerError> {
        let write = || {
            std::fs::create_dir_all(folder)?;
            let announcement = self
                .service
                .announcement(&self.service.simulator.lock().board);
            // It gets its `.json` name only when complete, so that no host reads half of it.
            let mut file = tempfile::Builder::new()
                .prefix("sim-")
                .tempfile_in(folder)?;
            file.write_all(&serde_json::to_vec(&announcement)?)?;
            let path = file.path().with_extension("json");
            file.persist(&path)?;
            TempPath::try_from_path(path)
        };
        let action = format!("announce the simulator in {}", folder.display());
        self.announcement = Some(write().map_err(failed(action))?);
        Ok(())
    }
}

fn failed(action: String) -> impl FnOnce(io::Error) -> ServerError {
    |source| ServerError { action, source }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.announcement = None;
        self.service.stopping.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl Simulator {
    /// The datagram that answers a udp request, if any does. For fuzzing.
    #[doc(hidden)]
    pub fn answer(&self, request: &[u8]) -> Option<Vec<u8>> {
        let service = Service {
            simulator: self.clone(),
            transport: "udp",
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            stopping: AtomicBool::new(false),
            replies: Default::default(),
        };
        let mut reply = Vec::new();
        let due = service.answer(request, wire::MAX_DATAGRAM_BYTES, &mut reply);
        due.ok()?.map(|_| reply)
    }
}

impl Service {
    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    fn serve_udp(&self, socket: &UdpSocket) {
        let mut request = vec![0; wire::MAX_JSON_BYTES];
        let mut reply = Vec::new();
        let mut held = Vec::new();
        // A failed send is a lost datagram, which the client must cope with in any case.
        let send = |reply: &[u8], peer: SocketAddr| drop(socket.send_to(reply, peer));
        while !self.is_stopping() {
            if let Ok((length, peer)) = socket.recv_from(&mut request) {
                match self.answer(&request[..length], wire::MAX_DATAGRAM_BYTES, &mut reply) {
                    Ok(Some(due)) if self.has_come(due) => send(&reply, peer),
                    Ok(Some(due)) if held.len() < MAX_HELD_REPLIES => {
                        held.push((due, reply.clone(), peer));
                    }
                    _ => {}
                }
            }
            for (_, reply, peer) in held.extract_if(.., |(due, ..)| self.has_come(*due)) {
                send(&reply, peer);
            }
        }
    }

    fn serve_tcp(&self, listener: &TcpListener) {
        thread::scope(|scope| {
            let mut connections: Vec<(Arc<TcpStream>, thread::ScopedJoinHandle<()>)> = Vec::new();
            while !self.is_stopping() {
                let accepted = listener.accept();
                connections.retain(|(_, thread)| !thread.is_finished());
                match accepted {
                    Ok((socket, _)) if connections.len() < MAX_CONNECTIONS => {
                        let socket = Arc::new(socket);
                        let shared = socket.clone();
                        let thread = thread::Builder::new().spawn_scoped(scope, move || {
                            // However a connection ends, the others go on.
                            let _ = self.converse(&shared);
                            let _ = shared.shutdown(Shutdown::Both);
                        });
                        connections.extend(thread.map(|thread| (socket, thread)));
                    }
                    Ok(_) => {}
                    Err(_) => thread::sleep(POLL),
                }
            }
            for (socket, _) in connections {
                let _ = socket.shutdown(Shutdown::Both);
            }
        });
    }

    fn converse(&self, mut socket: &TcpStream) -> io::Result<()> {
        socket.set_nonblocking(false)?;
        socket.set_nodelay(true)?;
        let mut writer = BufWriter::new(socket);
        let (mut request, mut reply) = (Vec::new(), Vec::new());
        loop {
            wire::read_message(&mut socket, &mut request, wire::MAX_JSON_BYTES)?;
            let answered = self.answer(&request, MAX_TCP_READ_BYTES, &mut reply);
            let Some(due) = answered.map_err(io::Error::other)? else {
                continue;
            };
            while !self.has_come(due) && !self.is_stopping() {
                thread::sleep(POLL);
            }
            wire::write_message(&mut writer, &reply)?;
            writer.flush()?;
        }
    }

    fn has_come(&self, due: Duration) -> bool {
        due.is_zero() || self.simulator.lock().board.now >= due || {
            self.simulator.skip(POLL);
            false
        }
    }

    /// Fills `reply`, and gives the device time to send it at: `None` if it is lost.
    fn answer(
        &self,
        request: &[u8],
        limit: usize,
        reply: &mut Vec<u8>,
    ) -> Result<Option<Duration>, LinkError> {
        self.simulator.skip(REQUEST_TIME);
        let operation = serde_json::from_slice(request).or(Err(ErrorToken::BadArgs));
        self.simulator.access(|board| {
            reply.clear();
            let done = operation.and_then(|operation| self.perform(board, operation, limit, reply));
            Ok(done.unwrap_or_else(|token| {
                let err = token.name().into();
                *reply = to_json(&Answer::Error { err });
                Some(Duration::ZERO)
            }))
        })
    }

    fn perform(
        &self,
        board: &mut Board,
        operation: Operation,
        limit: usize,
        reply: &mut Vec<u8>,
    ) -> Result<Option<Duration>, ErrorToken> {
        let register = |name: &str| Register::from_name(name).ok_or(ErrorToken::NoSuchRegister);
        let mut due = Some(Duration::ZERO);
        let answer = match operation {
            Operation::Discover => Answer::Discovered(self.announcement(board)),
            Operation::RegRead { name } => {
                let register = register(&name)?;
                if Stream::ALL.iter().any(|stream| stream.status() == register) {
                    due = self.departure(board, &board.options.status_replies, &self.replies[0]);
                }
                Answer::Value {
                    value: board.read(register)?,
                }
            }
            Operation::RegWrite { name, value } => {
                board.write(register(&name)?, value)?;
                Answer::Written { ok: true }
            }
            Operation::StreamRead { name, max_bytes } => {
                let stream = Stream::from_name(&name).ok_or(ErrorToken::NoSuchRegister)?;
                let length = (board.readable_bytes(stream).min(max_bytes)).min(limit as u64 - 1);
                reply.resize(1 + length as usize, wire::STREAM_DATA);
                board.read_stream(stream, &mut reply[1..]);
                if length > 0 && stream == Stream::Samples {
                    due = self.departure(board, &board.options.data_replies, &self.replies[1]);
                }
                return Ok(due);
            }
            Operation::Message { req } => {
                let pending = board.execute(&req, false);
                due = (!pending.cut_short).then_some(pending.due);
                Answer::Message {
                    resp: pending.reply,
                }
            }
        };
        *reply = to_json(&answer);
        if reply.len() > limit {
            return Err(ErrorToken::ResponseTooLarge);
        }
        Ok(due)
    }

    /// Counts a reply, and gives the device time to send it at: `None` if udp loses it.
    fn departure(
        &self,
        board: &Board,
        faults: &ReplyFaults,
        count: &AtomicU64,
    ) -> Option<Duration> {
        let (number, seed) = (count.fetch_add(1, Ordering::Relaxed), board.options.seed);
        match self.transport {
            "udp" if faults.lose.contains(seed, number) => None,
            "udp" if faults.delay.contains(!seed, number) => {
                Some(board.now.saturating_add(board.options.delay_by))
            }
            _ => Some(Duration::ZERO),
        }
    }

    fn announcement(&self, board: &Board) -> Announcement {
        Announcement {
            serial: board.options.serial.clone(),
            vendor: BUILT_IN.vendor.into(),
            compatible: BUILT_IN.compatible.into(),
            board_id: BUILT_IN.board_id.unwrap_or_default(),
            kdi: board.options.version.to_string(),
            transport: self.transport.into(),
            host: self.address.ip().to_string(),
            port: self.address.port(),
        }
    }
}

fn to_json(answer: &Answer) -> Vec<u8> {
    serde_json::to_vec(answer).expect("an answer has only string keys")
}
