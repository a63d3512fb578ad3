//! Both sides of the link `attach`, on sockets of this process's own. The first byte picks the side
//! that is tested. Each line is a message, or bytes without a length if it begins with `!`. For the
//! attached side, an empty line begins what the next connection is told.
#![no_main]

use std::collections::VecDeque;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;
use std::{env, fs, thread};

use kdi::acquire::Buffers;
use kdi::attach::Server;
use kdi::link::wire::write_message;
use kdi::{Device, Lanes, Reader, Settings, Stream};
use libfuzzer_sys::fuzz_target;

const FAKE: &str = "1-fake";

struct Setup {
    socket: PathBuf,
    server: Server,
    _readers: Mutex<[Reader; 2]>,
    device: Device,
}

static SETUP: LazyLock<Setup> = LazyLock::new(set_up);
/// What the fake server tells each of its next connections.
static SCRIPTS: Mutex<VecDeque<Vec<u8>>> = Mutex::new(VecDeque::new());

fuzz_target!(|bytes: &[u8]| {
    let setup = &*SETUP;
    let [side, text @ ..] = bytes else { return };
    let lines = Vec::from_iter(text.split(|&byte| byte == b'\n').take(24));
    if side & 1 == 0 {
        tell(UnixStream::connect(&setup.socket).unwrap(), &framed(&lines));
        // Whatever it was told, the server answers and the acquisition is as it was.
        let attached = Device::open(&setup.server.link()).unwrap();
        assert_eq!(attached.running_lanes(), Some(1));
        assert_eq!(setup.device.nominal_rate(), Some(1000));
    } else {
        *SCRIPTS.lock().unwrap() = lines.split(|line| line.is_empty()).map(framed).collect();
        if let Ok(device) = Device::open(&format!("attach:{FAKE}")) {
            exercise(&device);
        }
    }
});

fn exercise(device: &Device) {
    let _ = (device.hello(), device.mark(""), device.nominal_rate());
    let _ = device.clock().map(|clock| clock.time_of(0));
    if let Ok(mut reader) = device.start(Stream::Digital, &Settings::default()) {
        while let Ok(Some(_)) = reader.read(Buffers::default(), Duration::MAX) {}
    }
    device.marks_since(&mut 0);
}

fn framed(lines: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for line in lines {
        match line {
            [b'!', rest @ ..] => bytes.extend(rest),
            _ => write_message(&mut bytes, line).unwrap(),
        }
    }
    bytes
}

/// Says it all, and listens until the other side hangs up, which it may do at any point.
fn tell(mut socket: UnixStream, bytes: &[u8]) {
    let _ = socket.write_all(bytes);
    let _ = socket.shutdown(Shutdown::Write);
    let _ = io::copy(&mut socket, &mut io::sink());
}

fn set_up() -> Setup {
    let folder = kdi_fuzz::scratch();
    // SAFETY: no other thread reads the environment yet.
    unsafe { env::set_var("KDI_DISCOVERY_DIR", &folder) };
    let device = Device::open("sim").unwrap();
    device.set_rate(1000).unwrap();
    let settings = Settings {
        lanes: Lanes::Mask(1),
        ..Settings::default()
    };
    let readers = Stream::ALL.map(|stream| device.start(stream, &settings).unwrap());
    let server = Server::start(&device, None).unwrap();
    let registry = fs::read_dir(folder)
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let listener = UnixListener::bind(registry.join(FAKE)).unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let script = SCRIPTS.lock().unwrap().pop_front().unwrap_or_default();
            thread::spawn(move || tell(socket, &script));
        }
    });
    Setup {
        socket: registry.join(&server.link()["attach:".len()..]),
        server,
        _readers: Mutex::new(readers),
        device,
    }
}
