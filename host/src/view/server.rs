//! Accepts connections on the loopback address, and gives each a thread.
//!
//! A page asks and the server answers. Nothing is sent unasked, so nothing queues for a slow page.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tungstenite::{Message, WebSocket};

use super::access::Access;
use super::conversation::{Conversation, Subject};
use super::http::{self, Route};
use crate::error::Error;
use crate::threads::lock;

/// A page opens up to six.
const MAX_SOCKETS: usize = 96;
/// The most connections that have not shown the secret yet. Past it the oldest is closed, so that
/// such connections cannot lock the user out.
const MAX_STRANGERS: usize = 64;
const MAX_MESSAGE_BYTES: usize = 16 << 10;
const HEAD_DEADLINE: Duration = Duration::from_secs(5);
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a waiting thread looks whether the server is ending.
const POLL: Duration = Duration::from_millis(200);

pub(super) struct PageServer {
    shared: Arc<Shared>,
    address: SocketAddr,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    subject: Subject,
    access: Arc<Access>,
    is_ending: AtomicBool,
    sockets: AtomicUsize,
    strangers: Mutex<VecDeque<Weak<TcpStream>>>,
}

impl PageServer {
    pub(super) fn start(
        listener: TcpListener,
        access: Arc<Access>,
        subject: Subject,
    ) -> Result<Self, Error> {
        let shared = Arc::new(Shared {
            subject,
            access,
            is_ending: false.into(),
            sockets: 0.into(),
            strangers: Mutex::default(),
        });
        let (address, own) = (listener.local_addr()?, shared.clone());
        let thread = thread::Builder::new().name("kdi-view".into());
        Ok(Self {
            thread: Some(thread.spawn(move || own.accept(&listener))?),
            shared,
            address,
        })
    }
}

impl Drop for PageServer {
    fn drop(&mut self) {
        self.shared.is_ending.store(true, Ordering::Relaxed);
        // Only a connection wakes the thread that accepts them.
        if TcpStream::connect_timeout(&self.address, HEAD_DEADLINE).is_ok() {
            self.thread.take().map(JoinHandle::join);
        }
    }
}

impl Shared {
    fn accept(self: Arc<Self>, listener: &TcpListener) {
        let mut threads: Vec<(JoinHandle<_>, Weak<TcpStream>)> = Vec::new();
        for stream in listener.incoming() {
            if self.is_ending() {
                break;
            }
            let Ok(stream) = stream.map(Arc::new) else {
                thread::sleep(POLL);
                continue;
            };
            self.admit(&stream);
            let (shared, weak) = (self.clone(), Arc::downgrade(&stream));
            let thread = thread::Builder::new().name("kdi-view-page".into());
            let thread = thread.spawn(move || shared.serve(&stream));
            threads.retain(|(thread, _)| !thread.is_finished());
            threads.extend(thread.ok().map(|thread| (thread, weak)));
        }
        // Each page gets the time to hear that this is the end, unless it is frozen.
        let deadline = Instant::now() + 3 * POLL;
        for (thread, stream) in threads {
            while !thread.is_finished() && Instant::now() < deadline {
                thread::sleep(Duration::from_millis(5));
            }
            hang_up(&stream);
            let _ = thread.join();
        }
    }

    fn is_ending(&self) -> bool {
        self.is_ending.load(Ordering::Relaxed)
    }

    fn admit(&self, stream: &Arc<TcpStream>) {
        let mut strangers = lock(&self.strangers);
        strangers.retain(|one| one.strong_count() > 0);
        strangers.push_back(Arc::downgrade(stream));
        if strangers.len() > MAX_STRANGERS {
            strangers.pop_front().iter().for_each(hang_up);
        }
    }

    fn serve(&self, stream: &Arc<TcpStream>) -> io::Result<()> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(POLL))?;
        stream.set_write_timeout(Some(WRITE_TIMEOUT))?;
        let route = self.read_request(stream)?;
        let permit = matches!(route, Route::Socket(_)).then(|| Permit::take(&self.sockets));
        let route = match permit {
            Some(None) => http::refuse("503 Service Unavailable", "Too many pages are open."),
            _ => route,
        };
        let (Route::Reply(text) | Route::Socket(text)) = &route;
        (&**stream).write_all(text.as_bytes())?;
        if let Route::Socket(_) = route {
            lock(&self.strangers).retain(|one| one.as_ptr() != Arc::as_ptr(stream));
            self.converse(stream).map_err(io::Error::other)?;
        }
        Ok(())
    }

    fn read_request(&self, mut stream: &TcpStream) -> io::Result<Route> {
        let (mut head, mut length) = (vec![0; http::MAX_HEAD_BYTES], 0);
        let began = Instant::now();
        while began.elapsed() < HEAD_DEADLINE && !self.is_ending() {
            match stream.read(&mut head[length..]) {
                Ok(0) => break,
                Ok(count) => length += count,
                Err(error) if is_timeout(&error) => continue,
                Err(error) => return Err(error),
            }
            let redeem = |ticket: &str| self.access.redeem(ticket, stream);
            if let Some(route) = http::route(&head[..length], &self.access.secret, redeem) {
                return Ok(route);
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    fn converse(&self, stream: &TcpStream) -> tungstenite::Result<()> {
        let config = WebSocketConfig::default()
            .read_buffer_size(4096)
            .max_write_buffer_size(8 << 20)
            .max_frame_size(Some(MAX_MESSAGE_BYTES))
            .max_message_size(Some(MAX_MESSAGE_BYTES));
        let mut socket = WebSocket::from_raw_socket(stream, Role::Server, Some(config));
        let mut conversation = Conversation::new(self.subject.clone());
        while !self.is_ending() {
            match socket.read() {
                Ok(Message::Text(request)) => {
                    socket.send(Message::binary(conversation.answer(request.as_bytes())))?;
                }
                Err(tungstenite::Error::Io(error)) if is_timeout(&error) => {}
                other => drop(other?),
            }
        }
        socket.close(Some(CloseFrame {
            code: CloseCode::Away,
            reason: "kdi has ended".into(),
        }))?;
        // Closing with a request unread would reset the connection, and the page could miss this.
        while socket.read().is_ok() {}
        Ok(())
    }
}

/// One of the [`MAX_SOCKETS`].
struct Permit<'a>(&'a AtomicUsize);

impl<'a> Permit<'a> {
    fn take(taken: &'a AtomicUsize) -> Option<Self> {
        let permit = Self(taken);
        (taken.fetch_add(1, Ordering::Relaxed) < MAX_SOCKETS).then_some(permit)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

fn hang_up(stream: &Weak<TcpStream>) {
    stream
        .upgrade()
        .map(|stream| stream.shutdown(Shutdown::Both));
}

fn is_timeout(error: &io::Error) -> bool {
    use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
    matches!(error.kind(), Interrupted | TimedOut | WouldBlock)
}
