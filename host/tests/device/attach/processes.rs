//! `attach` between real processes: finding a server, and peers that are frozen or killed.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, io};

use kdi::attach::Server;
use kdi::{Device, ErrorKind, Settings, Stream};

use crate::rig::{PATIENCE, digital, message, read_to_end, run_alone};

/// Another process, which runs an ignored test of this binary and talks in lines.
struct Peer {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Peer {
    fn start(test: &str, link: &str) -> Self {
        let mut child = Command::new(env::current_exe().unwrap())
            .args(["--exact", test, "--ignored", "--nocapture"])
            .env("KDI_TEST_LINK", link)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, lines }
    }

    fn expect(&mut self, words: &str) {
        assert!(
            self.lines.any(|line| line.unwrap().contains(words)),
            "{words}"
        );
    }

    #[cfg(unix)]
    fn signal(&self, signal: i32) {
        #[allow(unsafe_code)]
        // SAFETY: the id is that of a child which has not been waited for.
        let sent = unsafe { libc::kill(self.child.id() as i32, signal) };
        assert_eq!(sent, 0);
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }
}

#[test]
#[cfg(unix)]
fn a_frozen_process_costs_nobody_a_frame_and_counts_its_own_loss() {
    use crate::rig::{Follower, Rig, Via, made, settings};

    let rig = Rig::new(Via::Sim, "speed=1");
    let device = rig.open();
    let ample = Settings {
        buffer: Duration::from_secs(120),
        ..settings(0xffff, None)
    };
    let mut own = Follower::new(&device, ample);
    let (server, attached) = super::attach(&device);
    let mut awake = Follower::new(&attached, ample);
    let mut peer = Peer::start("attach::processes::read_with_no_buffer", &server.link());
    peer.expect("reading");
    peer.signal(libc::SIGSTOP);
    let until = made(&rig) + 10_000;
    own.read_until(&rig, until);
    peer.signal(libc::SIGCONT);
    peer.expect("1 passed");

    let mut stuck = Peer::start("attach::processes::read_with_no_buffer", &server.link());
    stuck.expect("reading");
    stuck.signal(libc::SIGSTOP);
    let last = own.finish(&rig);
    assert_eq!(awake.finish(&rig), last);
    assert!(own.reader.totals().is_clean() && awake.reader.totals().is_clean());
    // Nor does it hold up the end for long.
    drop(server);
}

#[test]
#[ignore = "run by the test above"]
fn read_with_no_buffer() {
    let device = Device::open(&env::var("KDI_TEST_LINK").unwrap()).unwrap();
    let settings = Settings {
        buffer: Duration::ZERO,
        ..Settings::default()
    };
    let mut reader = device.start(Stream::Samples, &settings).unwrap();
    println!("reading");
    let (mut next, began) = (None, Instant::now());
    // Only the freeze loses so many at once.
    loop {
        assert!(began.elapsed() < PATIENCE, "the freeze lost nothing");
        let chunk = reader.read_frames(100, PATIENCE, |_| {}).unwrap().unwrap();
        let number = chunk.timestamp / crate::spy::PERIOD;
        assert_eq!(next.unwrap_or(number) + chunk.lost.host, number);
        next = Some(number + chunk.frames as u64);
        if chunk.lost.host > 5000 {
            break;
        }
    }
    assert_eq!(reader.totals().damaged_bytes, 0);
}

#[test]
fn servers_are_found_by_folder_and_a_killed_one_is_passed_over() {
    // This is longer than the path of a socket may be.
    let folder = tempfile::Builder::new()
        .prefix(&"x".repeat(120))
        .tempdir()
        .unwrap();
    run_alone("attach::processes::finding", |command| {
        command
            .current_dir(&folder)
            .env("KDI_DISCOVERY_DIR", folder.path().join("found"))
    });
}

#[test]
#[ignore = "run by the test above"]
fn finding() {
    let refusal = |link| {
        let error = Device::open(link).unwrap_err();
        (error.kind(), message(&error))
    };
    let reached = |link| Device::open(link).unwrap().identity().link.clone();
    assert_eq!(refusal("attach").0, ErrorKind::NotFound);

    let mut peer = Peer::start("attach::processes::serve_until_killed", "sim");
    peer.expect("serving");
    let mut guest = {
        let attached = Device::open(&format!("attach:{}", peer.child.id())).unwrap();
        (digital(&attached, None), attached)
    };
    drop(peer);
    let error = read_to_end(&mut guest.0).unwrap_err();
    assert!(error.kind() == ErrorKind::Disconnected && message(&error).contains("has ended"));
    let registry = fs::read_dir("found")
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let entries = || fs::read_dir(&registry).unwrap().count();
    assert_eq!(entries(), 1);
    assert_eq!((refusal("attach").0, entries()), (ErrorKind::NotFound, 0));

    let device = Device::open("sim").unwrap();
    let serve = |name| {
        fs::create_dir(name).unwrap();
        Server::start(&device, Some(Path::new(name))).unwrap()
    };
    let first = serve("mouse 1");
    assert_eq!(reached("attach"), first.link());
    let second = serve("séance");
    let (kind, text) = refusal("attach");
    assert!(kind == ErrorKind::Argument && text.contains("mouse 1") && text.contains("séance"));
    assert_eq!(reached("attach:./séance/"), second.link());
    let (kind, text) = refusal("attach:found");
    assert!(kind == ErrorKind::NotFound && text.contains("mouse 1"));
    second.set_folder(Some(Path::new("found")));
    assert_eq!(reached("attach:found"), second.link());
    drop(second);
    assert_eq!(reached("attach"), first.link());

    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;

        fs::rename("mouse 1", "mouse 2").unwrap();
        assert_eq!(reached("attach:mouse 2"), first.link());
        assert_eq!(
            fs::metadata(&registry).unwrap().permissions().mode() & 0o777,
            0o700
        );
        limits_of_messages_and_connections(&first);
        fs::set_permissions(&registry, fs::Permissions::from_mode(0o755)).unwrap();
        assert!(refusal("attach").1.contains("only this user"));
        assert!(Server::start(&device, None).is_err());
    }
    drop(first);
    assert_eq!(entries(), 0);
}

#[cfg(unix)]
fn limits_of_messages_and_connections(server: &Server) {
    use crate::rig::wait_until;

    let open = || Device::open(&server.link());
    let registry = fs::read_dir("found")
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let socket = registry.join(&server.link()["attach:".len()..]);
    for bad in [&b"\xff\xff\xff\xff"[..], b"\0\0\0\x02{}"] {
        let mut connection = std::os::unix::net::UnixStream::connect(&socket).unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        connection.write_all(bad).unwrap();
        io::copy(&mut connection, &mut io::sink()).expect("the server hangs up");
    }
    let mut open_ones = Vec::new();
    wait_until(|| {
        open_ones.extend(open());
        open_ones.len() == kdi::attach::MAX_CONNECTIONS
    });
    assert_eq!(open().unwrap_err().kind(), ErrorKind::Busy);
    open_ones.pop();
    wait_until(|| open().is_ok());
}

#[test]
#[ignore = "run by the test above"]
fn serve_until_killed() {
    let device = Device::open(&env::var("KDI_TEST_LINK").unwrap()).unwrap();
    let _running = (
        digital(&device, None),
        Server::start(&device, None).unwrap(),
    );
    writeln!(io::stdout(), "serving").unwrap();
    io::stdin().read_line(&mut String::new()).unwrap();
}
