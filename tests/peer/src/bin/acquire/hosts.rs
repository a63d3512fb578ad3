//! The same job for each host: open the stand-in, and deliver its frames as i16 samples.

use std::hint::black_box;
use std::time::{Duration, Instant};

use kdi::acquire::{Lanes, Settings};
use kdi::contract::Stream;
use kdi_peer::standin::StandIn;

const PATIENCE: Duration = Duration::from_secs(5);
const RATE: f64 = 1e8 / 3375.0;

#[derive(Clone, Copy)]
pub enum Host {
    Ours,
    Vendor,
}

#[derive(Clone, Copy)]
pub struct Job {
    pub board: &'static str,
    pub lanes: usize,
    pub digital: bool,
    /// Device time.
    pub seconds: f64,
    /// The caller stays away for this long, a third of the way through.
    pub pause: Duration,
    /// The frames that our caller asks for at a time. The vendor's crate always gives one.
    pub chunk: usize,
    pub latencies: bool,
}

#[derive(Default)]
pub struct Outcome {
    pub frames: u64,
    pub lost: u64,
    pub lost_digital: u64,
    pub wall: Duration,
    /// Every thread's, without the stand-in's own.
    pub cpu: Duration,
    /// From each frame's timestamp until the caller had it, in µs, ascending.
    pub latencies: Vec<f64>,
}

/// Follows a run from inside the caller's loop.
struct Meter<'a> {
    job: Job,
    standin: &'a StandIn,
    outcome: Outcome,
    started: Instant,
    start_tick: i64,
    start_cpu: Duration,
}

impl<'a> Meter<'a> {
    fn start(job: Job, standin: &'a StandIn) -> Self {
        let mut outcome = Outcome::default();
        outcome
            .latencies
            .reserve(usize::from(job.latencies) * (job.seconds * RATE * 2.0) as usize);
        Self {
            job,
            standin,
            outcome,
            start_cpu: host_cpu(standin),
            // Read in this order, a delay between the two can only lengthen a latency.
            started: Instant::now(),
            start_tick: standin.peek(c"timebase"),
        }
    }

    /// Counts a delivery, and says whether to go on.
    fn note(&mut self, frames: u64, lost: u64, timestamp: u64) -> bool {
        // What the device made while the stream was still being opened is nobody's loss or delay.
        if (timestamp as i64) < self.start_tick {
            return true;
        }
        self.outcome.frames += frames;
        self.outcome.lost += lost;
        if self.job.latencies {
            let age = self.started.elapsed().as_secs_f64() * 1e6;
            let made = (timestamp as i64 - self.start_tick) as f64 / 100.0;
            self.outcome.latencies.push(age - made);
        }
        let seconds = (self.outcome.frames + self.outcome.lost) as f64 / RATE;
        if !self.job.pause.is_zero() && seconds > self.job.seconds / 3.0 {
            std::thread::sleep(std::mem::take(&mut self.job.pause));
        }
        seconds < self.job.seconds
    }

    fn finish(mut self) -> Outcome {
        self.outcome.wall = self.started.elapsed();
        self.outcome.cpu = host_cpu(self.standin).saturating_sub(self.start_cpu);
        self.outcome.latencies.sort_by(f64::total_cmp);
        self.outcome
    }
}

/// The CPU time of this process (`RUSAGE_SELF`) or of its finished children.
pub fn cpu_time(who: i32) -> Duration {
    let mut usage = libc::rusage::default();
    // SAFETY: `usage` is a valid place for the result.
    unsafe { libc::getrusage(who, &mut usage) };
    let micros = |time: libc::timeval| (time.tv_sec * 1_000_000 + time.tv_usec) as u64;
    Duration::from_micros(micros(usage.ru_utime) + micros(usage.ru_stime))
}

pub fn host_cpu(standin: &StandIn) -> Duration {
    cpu_time(libc::RUSAGE_SELF).saturating_sub(standin.counters().1)
}

pub fn open_ours(standin: &StandIn) -> kdi::Device {
    let options = kdi::device::Options::default().with_driver_dir(standin.folder());
    kdi::Device::open_with("usb3", &options).unwrap()
}

fn open_vendor(standin: &StandIn) -> vendor::Device {
    vendor::Device::open_usb3("", Some(standin.folder())).unwrap()
}

impl Host {
    pub fn acquire(self, job: Job) -> Outcome {
        let standin = StandIn::new(job.board);
        let mask = u32::MAX >> (32 - job.lanes);
        match self {
            Self::Ours => acquire_ours(job, mask, &standin),
            Self::Vendor => acquire_vendor(job, mask, &standin),
        }
    }

    /// The mean USB round trips of a command on an idle board.
    pub fn round_trips(self, name: &str, args: &[&str]) -> f64 {
        const CALLS: u32 = 5;
        let standin = StandIn::new("");
        let mean = |call: &mut dyn FnMut()| {
            let before = standin.counters().0;
            (0..CALLS).for_each(|_| call());
            (standin.counters().0 - before) as f64 / f64::from(CALLS)
        };
        match self {
            Self::Ours => {
                let device = open_ours(&standin);
                mean(&mut || drop(device.call(name, args).unwrap()))
            }
            Self::Vendor => {
                let mut device = open_vendor(&standin);
                mean(&mut || assert!(device.raw_cmd(name, args).unwrap().ok()))
            }
        }
    }
}

fn acquire_ours(job: Job, mask: u32, standin: &StandIn) -> Outcome {
    let device = open_ours(standin);
    let settings = Settings {
        lanes: Lanes::Mask(mask),
        ..Settings::default()
    };
    let start = |stream| device.start(stream, &settings).unwrap();
    let mut digital = job.digital.then(|| start(Stream::Digital));
    let mut samples = start(Stream::Samples);
    let (mut codes, mut levels) = (vec![0; job.chunk * job.lanes * 32], vec![0; job.chunk]);
    let (mut meter, mut digital_tick) = (Meter::start(job, standin), 0);
    loop {
        let chunk = samples.read_i16(&mut codes, PATIENCE).unwrap().unwrap();
        assert!(chunk.frames > 0, "the stream went silent");
        black_box(&codes);
        while let Some(digital) = digital.as_mut().filter(|_| digital_tick < chunk.timestamp) {
            let lines = digital
                .read_digital(&mut levels, PATIENCE)
                .unwrap()
                .unwrap();
            digital_tick = lines.timestamp + lines.frames as u64 * 10_000 / 3;
            meter.outcome.lost_digital += lines.lost.total();
        }
        if !meter.note(chunk.frames as u64, chunk.lost.total(), chunk.timestamp) {
            return meter.finish();
        }
    }
}

fn acquire_vendor(job: Job, lanes: u32, standin: &StandIn) -> Outcome {
    let mut device = open_vendor(standin);
    device.set_rate(42, 25).unwrap();
    let streams = [vendor::Stream::Samples, vendor::Stream::Digital]
        .map(|stream| (stream, vendor::Acquisition { lanes, burst: None }));
    let mut reader = device
        .start_multi(&streams[..1 + usize::from(job.digital)])
        .unwrap();
    let mut codes = vec![[0_i16; 32]; job.lanes];
    let mut meter = Meter::start(job, standin);
    loop {
        let (stream, record) = reader.next(PATIENCE).unwrap().unwrap();
        let block = record.blocks().next().unwrap();
        if stream == vendor::Stream::Digital {
            black_box(
                block
                    .row(0)
                    .unwrap()
                    .fold(0, |word, level| word << 1 | level),
            );
            meter.outcome.lost_digital += record.lost_before();
            continue;
        }
        // Whole rows are its quickest way to the samples: `amplifier` searches for the lane.
        for channel in 0..32 {
            for (lane, code) in codes.iter_mut().zip(block.row(channel as u16 + 1).unwrap()) {
                lane[channel] = (code as u16 ^ 0x8000) as i16;
            }
        }
        black_box(&codes);
        if !meter.note(1, record.lost_before(), record.timestamp()) {
            return meter.finish();
        }
    }
}
