//! One simulated board behind any link, and helpers to read its streams.
#![allow(unsafe_code)]

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::{CString, c_char, c_int};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use kdi::acquire::{Buffers, Chunk};
use kdi::contract::Register;
pub use kdi::device::explain as message;
use kdi::device::{Error, Options};
use kdi::link::Link;
use kdi::sim::{Server, Simulator};
use kdi::{Device, Lanes, Reader, Settings, Stream};
use libloading::Library;
use tempfile::TempDir;

use crate::spy::PERIOD;

/// No test waits this long unless it has failed.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Reads a stream that is about to end or fail, and discards its frames.
pub fn read_to_end(reader: &mut Reader) -> Result<(), Error> {
    let began = Instant::now();
    while reader.read(Buffers::default(), PATIENCE)?.is_some() {
        assert!(began.elapsed() < PATIENCE, "the stream never ended");
    }
    Ok(())
}

/// Runs one ignored test of this binary in a process of its own.
pub fn run_alone(test: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", test, "--ignored"]);
    let output = prepare(&mut command).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("1 passed"), "{printed}");
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Via {
    Sim,
    Udp,
    Tcp,
    Usb5,
    Usb6,
    /// Through another handle, which has the simulator and runs no stream.
    Attach,
}

pub struct Rig {
    via: Via,
    /// Over usb3 this is a twin of the board, good only for its truth.
    pub simulator: Simulator,
    server: Option<Server>,
    standin: Option<StandIn>,
    owner: Option<(kdi::attach::Server, Device)>,
}

impl Rig {
    pub fn new(via: Via, options: &str) -> Self {
        let speed = if via == Via::Sim { "speed=max," } else { "" };
        let simulator = Simulator::new(format!("{speed}{options}").parse().unwrap());
        let loopback = "127.0.0.1:0".parse().unwrap();
        let server = match via {
            Via::Udp => Some(Server::udp(&simulator, loopback).unwrap()),
            Via::Tcp => Some(Server::tcp(&simulator, loopback).unwrap()),
            _ => None,
        };
        let standin = matches!(via, Via::Usb5 | Via::Usb6).then(|| StandIn::new(via, options));
        let owner = (via == Via::Attach).then(|| {
            let device =
                Device::from_link(Box::new(simulator.link()), &Options::default()).unwrap();
            (kdi::attach::Server::start(&device, None).unwrap(), device)
        });
        Self {
            owner,
            via,
            simulator,
            server,
            standin,
        }
    }

    pub fn link(&self) -> String {
        if let Some((server, _)) = &self.owner {
            return server.link();
        }
        match (&self.server, self.via) {
            (Some(server), _) => server.link_name(),
            (None, Via::Sim) => self.simulator.link().name(),
            (None, _) => "usb3".into(),
        }
    }

    pub fn driver_dir(&self) -> Option<&Path> {
        self.standin.as_ref().map(StandIn::dir)
    }

    pub fn try_open(&self) -> Result<Device, Error> {
        match (&self.standin, self.via) {
            (Some(standin), _) => Device::open_with("usb3", &standin.options()),
            (None, Via::Sim) => {
                Device::from_link(Box::new(self.simulator.link()), &Options::default())
            }
            (None, _) => Device::open(&self.link()),
        }
    }

    pub fn open(&self) -> Device {
        self.try_open().unwrap()
    }

    /// Closes the server, so that a host need not wait for one that is silent.
    pub fn hang_up(&mut self) {
        self.server = None;
    }

    pub fn register(&self, register: Register) -> Option<u32> {
        match &self.standin {
            Some(standin) => standin.peek(register),
            None => self.simulator.register(register),
        }
    }

    /// Reads a stream that began at frame 0 to its end, and checks each sample against the truth.
    pub fn verify(&self, reader: &mut Reader, mask: u32) -> Result<Vec<Chunk>, Error> {
        verify(&self.simulator, reader, mask)
    }
}

pub fn verify(simulator: &Simulator, reader: &mut Reader, mask: u32) -> Result<Vec<Chunk>, Error> {
    let mut codes = vec![0; 250 * reader.layout().channels];
    let (mut chunks, mut next) = (Vec::new(), 0);
    while let Some(chunk) = reader.read_i16(&mut codes, PATIENCE)? {
        let first = next + chunk.lost.total();
        next = first + chunk.frames as u64;
        let expected = simulator.truth().amplifiers(mask, first..next);
        assert!(
            codes[..chunk.frames * chunk.channels] == expected,
            "frames {first}..{next}"
        );
        assert!(
            next > first || chunk.lost.total() > 0,
            "the stream went silent"
        );
        chunks.push(chunk);
    }
    Ok(chunks)
}

/// A reader, and the numbers in the run of its first frame and its next.
pub struct Follower {
    pub reader: Reader,
    mask: u32,
    pub numbers: Option<(u64, u64)>,
}

impl Follower {
    pub fn new(device: &Device, settings: Settings) -> Self {
        let reader = device.start(Stream::Samples, &settings).unwrap();
        Self {
            reader,
            mask: device.running_lanes().unwrap(),
            numbers: None,
        }
    }

    /// Checks the next chunk against the truth. False at the end.
    pub fn read(&mut self, rig: &Rig, frames: usize) -> bool {
        let mut codes = vec![0; frames * self.reader.layout().channels];
        let Some(chunk) = self.reader.read_i16(&mut codes, PATIENCE).unwrap() else {
            return false;
        };
        assert!(
            chunk.frames > 0 || chunk.lost.total() > 0,
            "the stream went silent"
        );
        let (first, next) = self.numbers.get_or_insert_with(|| {
            let run = rig.simulator.runs(Stream::Samples).pop().unwrap();
            let number = (chunk.timestamp - run.first_tick) / PERIOD;
            (number, number)
        });
        let from = *next + chunk.lost.total();
        *next = from + chunk.frames as u64;
        let truth = rig.simulator.truth().amplifiers(self.mask, from..*next);
        assert!(codes[..truth.len()] == truth, "frames {from}..{next}");
        let totals = self.reader.totals();
        assert_eq!(*next - *first, totals.frames + totals.lost.total());
        true
    }

    pub fn read_until(&mut self, rig: &Rig, frames: u64) {
        while self.reader.totals().frames < frames {
            assert!(self.read(rig, 200));
        }
    }

    /// Stops, reads to the end, and gives the number after the last frame.
    pub fn finish(&mut self, rig: &Rig) -> u64 {
        self.reader.handle().stop();
        while self.read(rig, 200) {}
        self.numbers.unwrap().1
    }
}

pub fn made(rig: &Rig) -> u64 {
    rig.simulator.runs(Stream::Samples).pop().unwrap().made
}

pub fn settings(mask: u32, frames: impl Into<Option<u64>>) -> Settings {
    Settings {
        lanes: Lanes::Mask(mask),
        frames: frames.into(),
        ..Settings::default()
    }
}

pub fn samples(device: &Device, mask: u32, frames: impl Into<Option<u64>>) -> Reader {
    device
        .start(Stream::Samples, &settings(mask, frames))
        .unwrap()
}

pub fn digital(device: &Device, frames: impl Into<Option<u64>>) -> Reader {
    device.start(Stream::Digital, &settings(0, frames)).unwrap()
}

/// A private copy of the stand-in driver, and so a set of boards that no other test sees.
pub struct StandIn {
    dir: TempDir,
    library: ManuallyDrop<Library>,
}

impl StandIn {
    /// Its boards never overrun unless asked to, so that a loaded machine loses nothing.
    pub fn new(via: Via, options: &str) -> Self {
        let name = if via == Via::Usb5 {
            "kdi_standin5"
        } else {
            "kdi_standin"
        };
        let built = env::current_exe()
            .unwrap()
            .with_file_name(format!("{DLL_PREFIX}{name}{DLL_SUFFIX}"));
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::copy(built, driver_file(dir.path())).unwrap();
        // SAFETY: the stand-in has no initialisers.
        let library = unsafe { Library::new(driver_file(dir.path())) }.unwrap();
        let standin = Self {
            dir,
            library: ManuallyDrop::new(library),
        };
        let options = format!("timing=off,buffer=endless,{options}");
        assert_eq!(standin.with_text::<c_int>("kdi_standin_setup", &options), 0);
        standin
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn options(&self) -> Options {
        Options::default().with_driver_dir(self.dir())
    }

    pub fn peek(&self, register: Register) -> Option<u32> {
        self.with_text::<i64>("kdi_standin_peek", register.name())
            .try_into()
            .ok()
    }

    /// The board's `timebase`, or its value at the last `adio.dout`, which is `driven_at`.
    pub fn tick(&self, name: &str) -> Option<u64> {
        self.with_text::<i64>("kdi_standin_peek", name)
            .try_into()
            .ok()
    }

    pub fn round_trips(&self) -> u64 {
        self.counters()[0]
    }

    pub fn bitstream_bytes(&self) -> u64 {
        self.counters()[2]
    }

    fn counters(&self) -> [u64; 3] {
        let mut counters = [0; 3];
        // SAFETY: this is the function's signature.
        let read = unsafe {
            self.library
                .get::<extern "C" fn(&mut [u64; 3])>("kdi_standin_counters")
        };
        read.unwrap()(&mut counters);
        counters
    }

    fn with_text<T>(&self, function: &str, text: &str) -> T {
        let text = CString::new(text).unwrap();
        // SAFETY: both callers name a function that takes a C string and returns a `T`.
        unsafe {
            self.library
                .get::<unsafe extern "C" fn(*const c_char) -> T>(function)
                .unwrap()(text.as_ptr())
        }
    }
}

pub fn driver_file(dir: &Path) -> PathBuf {
    dir.join(format!("{DLL_PREFIX}okFrontPanel{DLL_SUFFIX}"))
}
