//! A host's side of udp and tcp, against servers of its own on loopback that send what the fuzzer
//! says. Each line is a byte that picks an operation, then its reply. A link gives back only what
//! that very reply says, and still works after any of them.
#![no_main]

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use kdi::contract::{Register, Stream};
use kdi::device::Options;
use kdi::link::{Link, MAX_READ_BYTES, Request, wire};
use libfuzzer_sys::fuzz_target;
use serde_json::Value;

/// What the servers send next. After it they say `{"value":7}`.
static NEXT: Mutex<Option<Next>> = Mutex::new(None);
static SETUP: LazyLock<Mutex<(Links, Vec<u8>)>> =
    LazyLock::new(|| Mutex::new(([udp_link(), tcp_link()], vec![0; MAX_READ_BYTES])));

/// The udp link waits at least this long for a reply.
const OVERDUE: Duration = Duration::from_millis(5);

type Links = [Box<dyn Link>; 2];

enum Next {
    Reply(Vec<u8>),
    /// On tcp these go without a length, and then the connection ends.
    Unframed(Vec<u8>),
}

fuzz_target!(|bytes: &[u8]| {
    let (links, buffer) = &mut *SETUP.lock().unwrap();
    for line in bytes.split(|&byte| byte == b'\n').take(4) {
        let [choice, reply @ ..] = line else { continue };
        let link = &mut *links[usize::from(choice & 1)];
        let began = Instant::now();
        let is_right = check(link, choice >> 1 & 7, reply, buffer)
            && link
                .read_register(Register::Caps)
                .is_ok_and(|caps| caps == 7);
        if began.elapsed() < OVERDUE {
            assert!(is_right);
        } else {
            // The udp link may have asked twice, or left a reply overdue. Let both run out.
            thread::sleep(20 * OVERDUE);
            *NEXT.lock().unwrap() = None;
            let _ = link.write_register(Register::RunSamples, 0);
        }
    }
});

fn check(link: &mut dyn Link, operation: u8, reply: &[u8], buffer: &mut [u8]) -> bool {
    let set = |next| *NEXT.lock().unwrap() = Some(next);
    let json = serde_json::from_slice::<Value>(reply).ok();
    // A parser may pass over what it does not use, so only well-formed replies are compared.
    let says = |key: &str, value: Value| {
        json.as_ref()
            .is_none_or(|json| json[key] == value && json["err"].is_null())
    };
    set(Next::Reply(reply.into()));
    match operation {
        0 => {
            let value = link.read_register(Register::Caps);
            value.ok().is_none_or(|value| says("value", value.into()))
        }
        1 => link.write_register(Register::Quiesce, 0).is_err() || says("ok", true.into()),
        2 => match link.read_stream(Stream::Samples, buffer) {
            Ok(length) => reply.split_first() == Some((&1, &buffer[..length.unwrap()])),
            Err(_) => reply.first() != Some(&wire::STREAM_DATA),
        },
        3 => {
            let (id, name) = ("1".into(), "sys.hello".into());
            link.send(&Request {
                id,
                name,
                args: Vec::new(),
                token: None,
            })
            .unwrap();
            while NEXT.lock().unwrap().is_some() {
                thread::yield_now();
            }
            let answer = link.receive().ok().flatten();
            answer.is_none_or(|answer| answer.contains_key("err") || says("resp", answer.into()))
        }
        4 if link.name().starts_with("tcp") => {
            set(Next::Unframed(reply.into()));
            let is_whole =
                wire::read_message(&mut &reply[..], &mut Vec::new(), reply.len()).is_ok();
            let is_right = link.read_register(Register::Caps).is_err() || is_whole;
            // The link may not yet have seen the connection end.
            let _ = link.read_register(Register::Caps);
            is_right
        }
        _ => {
            *NEXT.lock().unwrap() = None;
            true
        }
    }
}

/// Sends the next reply under the lock, so that an empty `NEXT` means that it has left.
fn answer<T>(send: impl FnOnce(Next) -> T) -> T {
    let mut next = NEXT.lock().unwrap();
    send(
        next.take()
            .unwrap_or_else(|| Next::Reply(br#"{"value":7}"#.into())),
    )
}

fn udp_link() -> Box<dyn Link> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let name = format!("udp://{}", socket.local_addr().unwrap());
    thread::spawn(move || {
        while let Ok((_, peer)) = socket.recv_from(&mut [0; 256]) {
            answer(|(Next::Reply(bytes) | Next::Unframed(bytes))| socket.send_to(&bytes, peer))
                .unwrap();
        }
    });
    Options::default().open_link(&name).unwrap()
}

fn tcp_link() -> Box<dyn Link> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let name = format!("tcp://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            thread::spawn(move || converse(socket));
        }
    });
    Options::default().open_link(&name).unwrap()
}

fn converse(mut socket: TcpStream) {
    socket.set_nodelay(true).unwrap();
    let (mut goes_on, mut request) = (true, Vec::new());
    while goes_on && wire::read_message(&mut socket, &mut request, 256).is_ok() {
        // The link puts this between two like operations, and the fuzzer's reply is not for it.
        if request == br#"{"op":"discover"}"# {
            goes_on =
                wire::write_message(&mut socket, b"{\"line\":\n\"unlike any of the fuzzer's\"}")
                    .is_ok();
            continue;
        }
        goes_on = answer(|next| match next {
            Next::Reply(bytes) => wire::write_message(&mut socket, &bytes).is_ok(),
            Next::Unframed(bytes) => {
                let _ = socket.write_all(&bytes);
                false
            }
        });
    }
}
