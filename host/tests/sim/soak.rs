//! The soak: 1,024 channels and the digital lines through the whole acquisition path, with seeded
//! drops, damage, stalls, restarts, commands and marks. Further readers come and go, some attached,
//! and compressed recordings are made. Every frame of each is checked against the truth.
//!
//! The full hour: `cargo test --release --workspace --test sim soak -- --ignored --nocapture`.

use std::time::{Duration, Instant};

use fastrand::Rng;
use kdi::Device;
use kdi::acquire::{Lanes, Loss, Reader, Settings};
use kdi::attach::Server;
use kdi::contract::Stream;
use kdi::device::{Options, Tier};
use kdi::frame::Cadence;
use kdi::recording::{RecordOptions, Recorder, Recording, Slice};
use kdi::sim::{Run, Simulator, sign_grant};

const PATIENCE: Duration = Duration::from_secs(60);
const RATE: f64 = 1e8 / 3375.0;
const MOST_FRAMES: usize = 256;
/// Slots 0 to 3 are inputs.
const INPUTS: u16 = 0x00ff;
const MOST_VISITORS: usize = 3;
const UPSETS: u8 = 10;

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

    /// Reads one chunk and checks it. False once the stream has ended.
    fn read(&mut self, watch: &mut Watch) -> bool {
        let (frames, mut levels) = (self.random.usize(1..=MOST_FRAMES), [0; MOST_FRAMES]);
        let chunk = match watch.stream {
            Stream::Samples => watch
                .reader
                .read_i16(&mut self.codes[..frames * 1024], PATIENCE),
            Stream::Digital => watch.reader.read_digital(&mut levels[..frames], PATIENCE),
        };
        let Some(chunk) = chunk.unwrap() else {
            return false;
        };
        assert!(
            chunk.frames > 0 || chunk.lost.total() > 0,
            "the stream went silent"
        );
        if watch.first.is_none() {
            watch.next = number_of(chunk.timestamp, &watch.run, chunk.cadence);
            watch.first = Some(watch.next);
        }
        let first = watch.next + chunk.lost.total();
        watch.next = first + chunk.frames as u64;
        let (num, den) = (
            u64::from(chunk.cadence.tick_num()),
            u64::from(chunk.cadence.tick_den()),
        );
        let tick = |frame| watch.run.first_tick + frame * num / den;
        let truth = self.simulator.truth();
        let is_exact = match watch.stream {
            Stream::Samples => {
                self.codes[..chunk.frames * 1024] == truth.amplifiers(u32::MAX, first..watch.next)
            }
            Stream::Digital => (first..watch.next)
                .zip(levels)
                .all(|(frame, word)| word == truth.ttl_levels(tick(frame)) & INPUTS),
        };
        let is_on_time = chunk.frames == 0 || chunk.timestamp == tick(first) % (1 << 48);
        assert!(
            is_exact && is_on_time,
            "{} frame {first} of {:?}: {chunk:?}",
            watch.stream,
            watch.run
        );
        watch.tick = tick(watch.next);
        watch.long_drops += u64::from(chunk.continuity.words_dropped && chunk.lost.total() > 1);
        true
    }

    /// Stops a run, and compares the host's account of it with the device's.
    fn finish(&mut self, mut watch: Watch) {
        let visitors = self.visitors.extract_if(.., |visitor| {
            visitor.stream == watch.stream || visitor.is_attached
        });
        for visitor in Vec::from_iter(visitors) {
            self.leave(visitor);
        }
        // An attached reader fetches ahead, which moves virtual time on and may fill this buffer.
        let now = self.simulator.timebase().unwrap();
        while watch.tick < now {
            assert!(self.read(&mut watch));
        }
        watch.reader.handle().stop();
        while self.read(&mut watch) {}
        let (totals, run) = (
            watch.reader.totals(),
            *self.simulator.runs(watch.stream).last().unwrap(),
        );
        let context = format!("{}: {totals:?} against {run:?}", watch.stream);
        assert_eq!(totals.frames + totals.lost.total(), watch.next, "{context}");
        assert_eq!(
            run.made,
            run.dropped + run.sent,
            "the stop flushed frames; {context}"
        );
        let unseen = run.made.checked_sub(watch.next).expect(&context);
        let is_dropped = |frame| self.simulator.truth().is_lost(watch.stream, frame);
        assert!((watch.next..run.made).all(is_dropped), "{context}");
        assert_eq!(totals.overrun, run.dropped > 0, "{context}");
        if totals.lost.host == 0 {
            let lost = totals.lost.total() + unseen;
            assert_eq!(lost, run.dropped + run.corrupted, "{context}");
            let blamed = totals.lost.damage..=totals.lost.damage + watch.long_drops;
            assert!(blamed.contains(&run.corrupted), "{context}");
        }
        let tally = &mut self.tallies[watch.stream as usize];
        tally.runs += 1;
        tally.made += run.made;
        tally.exact += totals.frames;
        tally.lost += totals.lost;
        tally.flagged_at_stop += unseen;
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

    /// Ends a visit, which must account for every frame from its first until now.
    fn leave(&mut self, mut watch: Watch) {
        let run = |soak: &Self, stream| *soak.simulator.runs(stream).last().unwrap();
        let due = run(self, watch.stream).made;
        watch.reader.handle().stop();
        while self.read(&mut watch) {}
        let (totals, run) = (watch.reader.totals(), run(self, watch.stream));
        let context = format!(
            "{}: {totals:?} until {} of {due} in {run:?}",
            watch.stream, watch.next
        );
        let covered = watch.next - watch.first.unwrap();
        assert!(
            totals.frames + totals.lost.total() == covered && watch.next <= run.made,
            "{context}"
        );
        // After its last frame, only bytes can be counted, and the device's drops have none.
        let unseen = due.saturating_sub(watch.next);
        assert!(
            unseen <= run.dropped
                && (unseen == 0
                    || totals.overrun
                    || totals.lost.host > 0
                    || (watch.next..due)
                        .all(|frame| self.simulator.truth().is_lost(watch.stream, frame))),
            "{context}"
        );
        let tally = &mut self.visits[usize::from(watch.is_attached)];
        tally.runs += 1;
        tally.made += covered + unseen;
        tally.exact += totals.frames;
        tally.lost += totals.lost;
        tally.flagged_at_stop += unseen;
    }

    /// Makes a compressed recording of the running streams, with a mark, and checks all of it.
    fn record(&mut self, run: &Run, seconds: f64) {
        let folder = tempfile::tempdir().unwrap();
        let options = RecordOptions {
            seconds: Some(seconds),
            compress: true,
            ..RecordOptions::default()
        };
        let recorder = Recorder::start(&self.device, &folder, &options).unwrap();
        // On virtual time it may be over already.
        let mark = recorder.mark("soak").ok();
        assert!(recorder.wait(PATIENCE));
        let (lost, report) = (recorder.status().lost, recorder.finish().unwrap());
        assert!(
            mark.is_none_or(|mark| report.marks.iter().any(|kept| kept.mark.tick == mark.tick))
        );

        let recording = Recording::open(&folder).unwrap();
        let [segment] = recording.segments() else {
            panic!("{:?}", recording.segments());
        };
        let first = number_of(segment.first_tick as u64, run, segment.cadence);
        let (truth, mut filled) = (self.simulator.truth(), 0);
        for start in (0..segment.samples).step_by(MOST_FRAMES) {
            let end = segment.samples.min(start + MOST_FRAMES as u64);
            let gaps = recording
                .read(&Slice::of(start..end), &mut self.codes)
                .unwrap();
            let expected = truth.amplifiers(u32::MAX, first + start..first + end);
            for (sample, (row, expected)) in
                (start..).zip(self.codes.chunks(1024).zip(expected.chunks(1024)))
            {
                let is_gap = gaps.iter().any(|gap| gap.contains(&sample));
                assert_eq!(is_gap, truth.is_lost(Stream::Samples, first + sample));
                assert!(is_gap || row == expected, "sample {sample}");
                filled += u64::from(is_gap);
            }
        }
        let (exact, counted) = (segment.samples - filled, report.verdict.lost_frames);
        assert_eq!(
            (exact + counted, lost.host),
            ((seconds * RATE).ceil() as u64, 0)
        );
        let tally = &mut self.visits[2];
        tally.runs += 1;
        tally.made += exact + counted;
        tally.exact += exact;
        tally.lost.device += counted;
    }

    /// Marks from both sides, and finds each mark on both sides, in order and at its time.
    fn mark(&mut self) {
        let mut cursors = [0; 2];
        let sides = [&self.device, &self.attached];
        for (side, cursor) in sides.iter().zip(&mut cursors) {
            side.marks_since(cursor);
        }
        let made = sides.map(|side| side.mark(&format!("mark {}", self.marks)).unwrap().tick);
        let now = self.simulator.timebase().unwrap();
        assert!(
            made.iter()
                .all(|tick| now.wrapping_sub(*tick) % (1 << 48) < 500_000_000)
        );
        for (side, cursor) in sides.iter().zip(&mut cursors) {
            assert!(
                side.marks_since(cursor)
                    .iter()
                    .map(|mark| mark.tick)
                    .eq(made)
            );
        }
        self.marks += 2;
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
        let mut upsets: Vec<u8> = Vec::new();
        loop {
            let time = calm * (0.5 + self.random.f64());
            self.visit();
            self.stream(&mut watches, time);
            let done = (self.tallies[0].made + watches[0].next) as f64 / RATE;
            if done >= seconds && upsets.is_empty() {
                break;
            }
            if upsets.is_empty() {
                upsets.extend(0..UPSETS);
                self.random.shuffle(&mut upsets);
            }
            watches = self.upset(upsets.pop().unwrap(), watches, time);
        }
        watches.into_iter().for_each(|watch| self.finish(watch));
    }

    fn upset(&mut self, kind: u8, mut watches: [Watch; 2], seconds: f64) -> [Watch; 2] {
        match kind {
            0 | 1 => {
                // The device buffer holds 0.96 s, so it rides out only the short stall.
                let stall = Duration::from_millis(if kind == 0 {
                    self.random.u64(1..500)
                } else {
                    1100
                });
                self.simulator.stall(stall);
                self.stream(&mut watches, stall.as_secs_f64() + 0.01);
            }
            2 => {
                // The caller reads only one stream for longer than the other's buffer lasts.
                let [_, digital] = &mut watches;
                let end = digital.tick + 130_000_000;
                while digital.tick < end {
                    assert!(self.read(digital));
                }
            }
            3 => {
                self.device
                    .unlock(Tier::Service, |grant| Ok(sign_grant(grant)))
                    .unwrap();
                self.device.call("sim.tier", &[]).unwrap();
            }
            4 => {
                self.device.call("sys.hello", &[]).unwrap();
                self.device.call("adio.adc", &["5", "1", "16"]).unwrap();
            }
            5 => {
                let [samples, digital] = watches;
                self.finish(samples);
                return [self.start(Stream::Samples), digital];
            }
            6 => {
                let [samples, digital] = watches;
                self.finish(digital);
                return [samples, self.start(Stream::Digital)];
            }
            7 => self.record(&watches[0].run, seconds.min(2.0)),
            8 => self.mark(),
            _ => {
                watches.into_iter().for_each(|watch| self.finish(watch));
                return Stream::ALL.map(|stream| self.start(stream));
            }
        }
        watches
    }

    fn check_tallies(&self) {
        for tally in &self.tallies {
            assert_eq!(
                tally.made,
                tally.exact + tally.lost.total() + tally.flagged_at_stop
            );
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

/// The number in its run of the frame with this timestamp.
fn number_of(timestamp: u64, run: &Run, cadence: Cadence) -> u64 {
    cadence.periods(timestamp.wrapping_sub(run.first_tick) % (1 << 48))
}

#[test]
fn a_short_soak_accounts_for_every_frame() {
    let mut soak = Soak::new(1);
    soak.run(1.0, 0.1);
    soak.check_tallies();
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "takes minutes"]
fn an_hour_accounts_for_every_frame_in_flat_memory() {
    let mib = |key| {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let kib = status.split_once(key).unwrap().1.split_whitespace().next();
        kib.unwrap().parse::<f64>().unwrap() / 1024.0
    };
    let (mut soak, started) = (Soak::new(2), Instant::now());
    // The peak only says how full the worst upset so far left the buffers, so growth is measured
    // with the streams stopped.
    let [early, late] = [300.0, 3600.0].map(|seconds| {
        soak.run(seconds, 3.0);
        mib("VmRSS:")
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
    println!("memory: {early:.1} MiB after 5 minutes, {late:.1} at the end, {peak:.1} at most");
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
