//! The soak: 1,024 channels and the digital lines through the whole acquisition path, with seeded
//! drops, damage, stalls, restarts, commands and marks. Further readers come and go, some attached,
//! and compressed recordings are made. Every frame of each is checked against the truth.
//!
//! The full hour: `cargo test --release --workspace --test sim soak -- --ignored --nocapture`.

mod checks;

use std::time::Duration;

use fastrand::Rng;
use kdi::Device;
use kdi::acquire::{Lanes, Loss, Reader, Settings};
use kdi::attach::Server;
use kdi::contract::Stream;
use kdi::device::{Options, Tier};
use kdi::sim::{Run, Simulator, sign_grant};

const RATE: f64 = 1e8 / 3375.0;
const MOST_FRAMES: usize = 256;
const MOST_VISITORS: usize = 3;

/// What happens between two calm stretches. Each comes once in every round.
#[derive(Clone, Copy)]
enum Upset {
    ShortStall,
    /// Longer than the 0.96 s that the device's buffer holds.
    LongStall,
    /// The caller reads only the digital stream, for longer than the samples' buffer lasts.
    Neglect,
    Unlock,
    Commands,
    RestartSamples,
    RestartDigital,
    Record,
    Mark,
    RestartBoth,
}

const UPSETS: [Upset; 10] = {
    use Upset::*;
    [
        ShortStall,
        LongStall,
        Neglect,
        Unlock,
        Commands,
        RestartSamples,
        RestartDigital,
        Record,
        Mark,
        RestartBoth,
    ]
};

/// What became of every frame of one stream.
#[derive(Debug, Default)]
struct Tally {
    runs: u64,
    made: u64,
    exact: u64,
    lost: Loss,
    /// Dropped by the device after the last frame of a run. No timestamp can count these, so the
    /// host must have flagged the overrun.
    flagged_at_stop: u64,
}

/// One run of one stream, as its caller sees it.
struct Watch {
    stream: Stream,
    reader: Reader,
    is_attached: bool,
    run: Run,
    /// The numbers of its first frame, once a visitor has had that, and of its next.
    first: Option<u64>,
    next: u64,
    tick: u64,
    /// Gaps that may hold a damaged frame beside dropped ones. The host blames the device for both.
    long_drops: u64,
}

struct Soak {
    simulator: Simulator,
    /// Readers that have joined a run, and may leave before its end.
    visitors: Vec<Watch>,
    attached: Device,
    _server: Server,
    device: Device,
    random: Rng,
    tallies: [Tally; 2],
    /// Those of the visitors in process, of those attached, and of the recordings' samples.
    visits: [Tally; 3],
    marks: u64,
    codes: Vec<i16>,
}

impl Soak {
    fn new(seed: u64) -> Self {
        // The first run's timestamps wrap, and so do those of every later epoch.
        let options = format!(
            "seed={seed},speed=max,buffer=deep,unlock=100ms,start={},drop=0.0005,drop=900+40,\
             corrupt=0.0005,drop_digital=0.0005,corrupt_digital=0.0005",
            (1_u64 << 48) - 10_000_000
        );
        let simulator = Simulator::new(options.parse().unwrap());
        let device = Device::from_link(Box::new(simulator.link()), &Options::default()).unwrap();
        for slot in ["0", "1", "2", "3"] {
            device.call("adio.mode", &[slot, "in", "in"]).unwrap();
        }
        let server = Server::start(&device, None).unwrap();
        Self {
            simulator,
            visitors: Vec::new(),
            attached: Device::open(&server.link()).unwrap(),
            _server: server,
            visits: Default::default(),
            marks: 0,
            device,
            random: Rng::with_seed(seed),
            tallies: Default::default(),
            codes: vec![0; MOST_FRAMES * 1024],
        }
    }

    fn start(&self, stream: Stream) -> Watch {
        Watch {
            first: Some(0),
            ..self.join(&self.device, stream, Duration::from_secs(1))
        }
    }

    fn join(&self, device: &Device, stream: Stream, buffer: Duration) -> Watch {
        let settings = Settings {
            lanes: Lanes::All,
            buffer,
            ..Settings::default()
        };
        let reader = device.start(stream, &settings).unwrap();
        let run = *self.simulator.runs(stream).last().unwrap();
        Watch {
            stream,
            reader,
            run,
            is_attached: device.is_attached(),
            first: None,
            next: 0,
            tick: run.first_tick,
            long_drops: 0,
        }
    }

    fn visit(&mut self) {
        if self.visitors.len() == MOST_VISITORS {
            let leaver = self.visitors.remove(self.random.usize(..MOST_VISITORS));
            self.leave(leaver);
        }
        let turn = self.visits[0].runs + self.visits[1].runs + self.visitors.len() as u64;
        let device = [&self.device, &self.attached][turn as usize % 2];
        let stream = if self.random.u8(..4) == 0 {
            Stream::Digital
        } else {
            Stream::Samples
        };
        let buffer = Duration::from_millis(self.random.u64(..100));
        self.visitors.push(self.join(device, stream, buffer));
    }

    /// Reads both streams until the samples have moved on by `seconds`.
    fn stream(&mut self, [samples, digital]: &mut [Watch; 2], seconds: f64) {
        let end = self.simulator.timebase().unwrap() + (seconds * 1e8) as u64;
        while samples.tick < end {
            assert!(self.read(samples));
            while digital.tick < samples.tick {
                assert!(self.read(digital));
            }
            // Visitors read at random, so some keep up and some overflow.
            let mut visitors = std::mem::take(&mut self.visitors);
            for visitor in &mut visitors {
                let reads = self.random.usize(..4);
                for _ in 0..reads {
                    assert!(visitor.tick >= samples.tick || self.read(visitor));
                }
            }
            self.visitors = visitors;
        }
    }

    /// Streams for `seconds` of device time, with an upset about every `calm` seconds.
    fn run(&mut self, seconds: f64, calm: f64) {
        let mut watches = Stream::ALL.map(|stream| self.start(stream));
        let mut upsets = Vec::new();
        loop {
            let time = calm * (0.5 + self.random.f64());
            self.visit();
            self.stream(&mut watches, time);
            let done = (self.tallies[0].made + watches[0].next) as f64 / RATE;
            if done >= seconds && upsets.is_empty() {
                break;
            }
            if upsets.is_empty() {
                upsets.extend(UPSETS);
                self.random.shuffle(&mut upsets);
            }
            watches = self.upset(upsets.pop().unwrap(), watches, time);
        }
        watches.into_iter().for_each(|watch| self.finish(watch));
    }

    fn upset(&mut self, kind: Upset, mut watches: [Watch; 2], seconds: f64) -> [Watch; 2] {
        match kind {
            Upset::ShortStall | Upset::LongStall => {
                let stall = Duration::from_millis(match kind {
                    Upset::ShortStall => self.random.u64(1..500),
                    _ => 1100,
                });
                self.simulator.stall(stall);
                self.stream(&mut watches, stall.as_secs_f64() + 0.01);
            }
            Upset::Neglect => {
                let [_, digital] = &mut watches;
                let end = digital.tick + 130_000_000;
                while digital.tick < end {
                    assert!(self.read(digital));
                }
            }
            Upset::Unlock => {
                self.device
                    .unlock(Tier::Service, |grant| Ok(sign_grant(grant)))
                    .unwrap();
                self.device.call("sim.tier", &[]).unwrap();
            }
            Upset::Commands => {
                self.device.call("sys.hello", &[]).unwrap();
                self.device.call("adio.adc", &["5", "1", "16"]).unwrap();
            }
            Upset::RestartSamples => {
                let [samples, digital] = watches;
                self.finish(samples);
                return [self.start(Stream::Samples), digital];
            }
            Upset::RestartDigital => {
                let [samples, digital] = watches;
                self.finish(digital);
                return [samples, self.start(Stream::Digital)];
            }
            Upset::Record => self.record(&watches[0].run, seconds.min(2.0)),
            Upset::Mark => self.mark(),
            Upset::RestartBoth => {
                watches.into_iter().for_each(|watch| self.finish(watch));
                return Stream::ALL.map(|stream| self.start(stream));
            }
        }
        watches
    }

    fn check_tallies(&self) {
        for tally in &self.tallies {
            assert!(
                tally.runs > 2 && tally.lost.device > 0 && tally.lost.damage > 0,
                "{tally:?}"
            );
        }
        assert!(self.tallies[0].lost.host > 0 && self.marks > 0);
        assert!(
            self.visits.iter().all(|tally| tally.exact > 0),
            "{:?}",
            self.visits
        );
        assert!(self.visits[0].lost.host + self.visits[1].lost.host > 0);
    }
}

#[test]
fn a_short_soak_accounts_for_every_frame() {
    let mut soak = Soak::new(1);
    soak.run(1.0, 0.1);
    soak.check_tallies();
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
#[ignore = "takes minutes"]
#[allow(unsafe_code)]
fn an_hour_accounts_for_every_frame_in_flat_memory() {
    let mib = |key| {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let kib = status.split_once(key).unwrap().1.split_whitespace().next();
        kib.unwrap().parse::<f64>().unwrap() / 1024.0
    };
    let (mut soak, started) = (Soak::new(2), std::time::Instant::now());
    // The peak only says how full the worst upset so far left the buffers, so growth is measured
    // with the streams stopped.
    let [early, late] = [300.0, 3600.0].map(|seconds| {
        soak.run(seconds, 3.0);
        // Resident memory also counts freed pages that glibc keeps, tens of megabytes by chance.
        // SAFETY: the call takes no pointer and only reads the allocator's totals.
        let heap = unsafe { libc::mallinfo() };
        let allocated = f64::from(heap.uordblks + heap.hblkhd) / f64::from(1 << 20);
        println!(
            "{allocated:.1} MiB allocated, {:.1} resident",
            mib("VmRSS:")
        );
        allocated
    });
    let peak = mib("VmHWM:");
    println!(
        "samples: {:?}\ndigital: {:?}",
        soak.tallies[0], soak.tallies[1]
    );
    let [local, attached, recorded] = &soak.visits;
    println!(
        "visitors: {local:?}\nattached: {attached:?}\nrecordings: {recorded:?}\nmarks: {}",
        soak.marks
    );
    println!("{peak:.1} MiB resident at most");
    println!(
        "{:.0} s of device time in {:.0?}",
        soak.tallies[0].made as f64 / RATE,
        started.elapsed()
    );
    soak.check_tallies();
    assert!(late < early + 4.0);
    // Twice what the buffers are asked to hold, which is a second of both streams, 0.2 s for each visitor,
    // and the 2 s of a recording.
    assert!(peak < 2.0 * 3.6 * RATE * (2360.0 + 88.0) / f64::from(1 << 20));
}
