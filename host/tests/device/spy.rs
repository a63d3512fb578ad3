//! A link around the simulator's that logs what the host does, and can bend what the device says.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kdi::Device;
use kdi::contract::{Register, Stream};
use kdi::device::{Error, Options};
use kdi::frame::{Cadence, Flags, Header, Kind, RhdMatrix, SectionSpec, Values, encode};
use kdi::link::{Link, LinkError, Pace, Reply, Request};
use kdi::sim::Simulator;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Poll,
    Read(Register),
    Write(Register, u32),
    Data(Stream),
    Send(Request),
    Advance(Duration),
}

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<Step>>>);

impl Log {
    pub fn take(&self) -> Vec<Step> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    pub fn take_writes(&self) -> Vec<(Register, u32)> {
        let write = |step| match step {
            Step::Write(register, value) => Some((register, value)),
            _ => None,
        };
        self.take().into_iter().filter_map(write).collect()
    }

    pub fn take_requests(&self) -> Vec<Request> {
        let request = |step| match step {
            Step::Send(request) => Some(request),
            _ => None,
        };
        self.take().into_iter().filter_map(request).collect()
    }
}

pub struct Spy {
    pub simulator: Simulator,
    pub log: Log,
    /// Changes a write on its way to the device, or swallows it.
    pub on_write: Box<dyn FnMut(Register, u32) -> Option<u32> + Send>,
    /// Gives the replies that the host sees for each one after the lease's.
    pub on_reply: Box<dyn FnMut(Reply) -> Vec<Reply> + Send>,
    /// The reads of the samples stream, in place of the simulator's. An empty one ends a run's.
    pub script: Option<VecDeque<Vec<u8>>>,
    /// Whether the stream ends with the script, rather than falling silent.
    pub ends_with_script: bool,
    /// Makes that end an error of the operating system, with this number.
    pub os_error: Option<i32>,
    /// Loses every other reply about the lease.
    pub has_flaky_lease: bool,
    /// Makes the link a live one, on which each stream read takes this long.
    pub read_time: Option<Duration>,
    lease_replies: usize,
    inner: Box<dyn Link>,
    replies: VecDeque<Reply>,
    is_claiming: bool,
}

impl Spy {
    pub fn new(options: &str) -> Self {
        let simulator = Simulator::new(format!("speed=max,{options}").parse().unwrap());
        Self {
            inner: Box::new(simulator.link()),
            simulator,
            log: Log::default(),
            on_write: Box::new(|_, value| Some(value)),
            on_reply: Box::new(|reply| vec![reply]),
            script: None,
            ends_with_script: false,
            os_error: None,
            has_flaky_lease: false,
            read_time: None,
            lease_replies: 0,
            replies: VecDeque::new(),
            is_claiming: false,
        }
    }

    pub fn playing(reads: impl IntoIterator<Item = Vec<u8>>) -> Self {
        Self {
            script: Some(reads.into_iter().collect()),
            ..Self::new("")
        }
    }

    pub fn try_open(self) -> Result<Device, Error> {
        Device::from_link(Box::new(self), &Options::default())
    }

    pub fn open(self) -> (Device, Log) {
        let log = self.log.clone();
        (self.try_open().unwrap(), log)
    }

    fn note(&self, step: Step) {
        self.log.0.lock().unwrap().push(step);
    }
}

impl Link for Spy {
    fn name(&self) -> String {
        "spy".into()
    }

    fn pace(&self) -> Pace {
        self.read_time.map_or(Pace::Virtual, |_| Pace::Live)
    }

    fn advance(&mut self, time: Duration) {
        self.note(Step::Advance(time));
        self.inner.advance(time);
    }

    fn poll(&mut self) -> Result<(), LinkError> {
        self.note(Step::Poll);
        self.inner.poll()
    }

    fn read_register(&mut self, register: Register) -> Result<u32, LinkError> {
        self.note(Step::Read(register));
        self.inner.read_register(register)
    }

    fn write_register(&mut self, register: Register, value: u32) -> Result<(), LinkError> {
        self.note(Step::Write(register, value));
        if let (Some(script), Register::RunSamples, 1) = (&mut self.script, register, value) {
            script.pop_front_if(|read| read.is_empty());
        }
        (self.on_write)(register, value)
            .map_or(Ok(()), |value| self.inner.write_register(register, value))
    }

    fn read_stream(
        &mut self,
        stream: Stream,
        buffer: &mut [u8],
    ) -> Result<Option<usize>, LinkError> {
        self.note(Step::Data(stream));
        std::thread::sleep(self.read_time.unwrap_or_default());
        let Some(script) = self.script.as_mut().filter(|_| stream == Stream::Samples) else {
            return self.inner.read_stream(stream, buffer);
        };
        if script.is_empty() && self.ends_with_script {
            return self.os_error.map_or(Ok(None), |code| {
                Err(LinkError::Io {
                    action: "cannot read".into(),
                    source: std::io::Error::from_raw_os_error(code),
                })
            });
        }
        let read = script
            .pop_front_if(|read| !read.is_empty())
            .unwrap_or_default();
        buffer[..read.len()].copy_from_slice(&read);
        Ok(Some(read.len()))
    }

    fn send(&mut self, request: &Request) -> Result<(), LinkError> {
        self.note(Step::Send(request.clone()));
        self.is_claiming = matches!(request.name.as_str(), "sys.claim" | "sys.release");
        self.inner.send(request)
    }

    fn receive(&mut self) -> Result<Option<Reply>, LinkError> {
        match self.inner.receive()? {
            Some(reply) if self.is_claiming => {
                self.lease_replies += 1;
                if !self.has_flaky_lease || self.lease_replies.is_multiple_of(2) {
                    self.replies.push_back(reply);
                }
            }
            Some(reply) => self.replies.extend((self.on_reply)(reply)),
            None => {}
        }
        Ok(self.replies.pop_front())
    }
}

/// The simulator's period at 30 kS/s.
pub const PERIOD: u64 = 3375;
pub const FRAME_BYTES: usize = RhdMatrix::frame_bytes(1);

/// Frame `number` of a run: every sample reads `number`.
pub fn frame(number: u64) -> Vec<u8> {
    let flags = if number == 0 {
        Flags::FIRST_OF_RUN
    } else {
        Flags::NONE
    };
    frame_with(number, flags, &[&[0]])
}

/// The same with any flags, and one section for each list of lanes.
pub fn frame_with(number: u64, flags: Flags, sections: &[&[u16]]) -> Vec<u8> {
    let header = Header {
        timestamp: 5000 + number * PERIOD,
        flags,
        run_id: 1,
        layout: 0,
        contract_rev: 7,
        desc_words: 8,
    };
    let values = [0x8000 ^ number as u16; 35 * 32];
    let specs = sections.iter().map(|&lane_ids| SectionSpec {
        kind: Kind::RHD_MATRIX,
        lane_ids,
        rows: 35,
        cadence: Cadence::new(PERIOD as u32, 1).unwrap(),
        values: Values::U16(&values[..35 * lane_ids.len()]),
    });
    let mut bytes = vec![0; 8192];
    let length = encode(&header, specs, &mut bytes).unwrap();
    bytes.truncate(length);
    bytes
}

pub fn frames(numbers: std::ops::Range<u64>) -> Vec<u8> {
    numbers.flat_map(frame).collect()
}
