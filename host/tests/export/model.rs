//! Random recordings whose right reading is known, through every way of reading one.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use kdi::contract::{Capability, Register, Version};
use kdi::export::Format;
use kdi::extract::Order;
use kdi::frame::TIMESTAMP_MODULUS;
use kdi::inspect::inspect;
use kdi::link::{Link, LinkError, Pace, Reply, Request};
use kdi::recording::{Part, Recording, Slice};
use kdi::signal::{Break, Samples, Source};
use kdi::timeline::LineEvent;
use kdi::{Device, Lanes, Settings};

use crate::support::*;

/// One segment as it was made.
struct Made {
    cause: Option<Break>,
    start_ticks: u64,
    channels: usize,
    /// For each sample, the true time of the frame that fills it, and whether its own was lost.
    rows: Vec<(u64, bool)>,
}

#[derive(Default)]
struct Model {
    segments: Vec<Made>,
    lost: u64,
    bad_samples: u64,
    bad_levels: u64,
    is_damaged: bool,
    /// The rises of line 1, in ticks from the first sample.
    rises: Vec<u64>,
}

struct Maker {
    random: Rng,
    samples: Stream,
    digital: Stream,
    period: u64,
    /// The first tick of this run, and its time from the first sample.
    run: (u64, u64),
    model: Model,
}

impl Maker {
    fn make(seed: u64) -> (Saved, Model) {
        let mut random = Rng::with_seed(seed);
        let origin = match random.bool() {
            true => TIMESTAMP_MODULUS - random.u64(..400 * MS),
            false => random.u64(MS..1 << 40),
        };
        let mut maker = Self {
            random,
            samples: Stream::at(origin),
            digital: Stream::at(origin),
            period: MS,
            run: (origin, 0),
            model: Model::default(),
        };
        maker.samples.flags = kdi::frame::Flags::FIRST_OF_RUN;
        maker.digital.flags = kdi::frame::Flags::FIRST_OF_RUN;
        maker.begin(None);
        for _ in 0..maker.random.usize(..12) {
            maker.disturb();
            let frames = maker.random.usize(2..150);
            maker.frames(frames.max(2 * MAX_WILD_FRAMES + 2));
        }
        maker.end_run();
        let saved = Saved::recording(&maker.samples, &maker.digital);
        (saved, maker.model)
    }

    fn begin(&mut self, cause: Option<Break>) {
        self.model.segments.push(Made {
            cause,
            start_ticks: self.samples.tick() - self.run.0 + self.run.1,
            channels: 32 * self.samples.lanes.len(),
            rows: Vec::new(),
        });
        // After a long gap, false times keep their places before it.
        if cause != Some(Break::LongGap) && self.random.u8(..3) == 0 {
            self.wild_frames(true);
            self.frames(2 * MAX_WILD_FRAMES);
        }
        self.frames(2);
    }

    fn rows(&mut self) -> &mut Vec<(u64, bool)> {
        &mut self.model.segments.last_mut().unwrap().rows
    }

    fn frames(&mut self, count: usize) {
        for _ in 0..count {
            let tick = self.samples.tick();
            self.rows().push((tick, false));
            self.samples.samples(1);
        }
    }

    fn fill(&mut self, count: u64) {
        let held = self.rows().last().unwrap().0;
        self.rows().extend((0..count).map(|_| (held, true)));
        self.model.lost += count;
    }

    /// False times for some frames in a row, which agree with each other or do not. At the start
    /// of a segment, times that are up to 10 s early would be the same bytes as a real gap.
    fn false_times(&mut self, due: u64, period: u64, is_start: bool) -> Vec<u64> {
        let early = TIMESTAMP_MODULUS - if is_start { 11_000 * MS } else { 50 * MS };
        let shift = [5_000 * MS, 3_600_000 * MS, early][self.random.usize(..3)];
        let (count, is_noise) = (self.random.usize(1..=MAX_WILD_FRAMES), self.random.bool());
        let time = |index| match is_noise {
            true => self.random.u64(..TIMESTAMP_MODULUS),
            false => due + shift + index * period,
        };
        (0..count as u64).map(time).collect()
    }

    fn wild_frames(&mut self, is_start: bool) {
        for time in self.false_times(self.samples.tick(), self.period, is_start) {
            let tick = self.samples.tick();
            self.rows().push((tick, false));
            (self.samples).wild(time, |it| it.signal(1, |_, channel| value(tick, channel)));
            self.model.bad_samples += 1;
        }
    }

    fn disturb(&mut self) {
        let count = self.random.u64(1..40);
        match self.random.u8(..9) {
            0 => {
                self.samples.lose(count);
                self.fill(count);
            }
            1 => {
                let before = self.samples.bytes.len();
                self.samples.samples(count as usize);
                let frame_bytes = (self.samples.bytes.len() - before) / count as usize;
                for frame in self.samples.bytes[before..].chunks_mut(frame_bytes) {
                    frame[70] ^= 4;
                }
                self.fill(count);
                self.model.is_damaged = true;
            }
            2 => {
                self.samples.bytes.extend(vec![0x55; count as usize]);
                self.model.is_damaged = true;
            }
            3 | 4 => {
                self.wild_frames(false);
                if self.random.u8(..3) == 0 {
                    self.samples.lose(5);
                    self.fill(5);
                }
            }
            5 => {
                let elapsed = self.end_run();
                self.run = (self.random.u64(..1 << 30), elapsed);
                self.samples.new_run(self.run.0);
                self.digital.new_run(self.run.0);
                self.begin(Some(Break::NewRun));
            }
            6 => {
                self.period = if self.period == MS { MS / 2 } else { MS };
                self.samples.cadence(self.period as u32, 1).lose(count);
                self.begin(Some(Break::Rate));
            }
            7 => {
                let lanes = self.samples.lanes.len() as u16 % 3 + 1;
                self.samples.lanes(0..lanes);
                self.begin(Some(Break::Lanes));
            }
            // A long gap among the first frames makes their times look false.
            _ if count < 8 && self.rows().len() > MAX_WILD_FRAMES => {
                let lost = 10_001 * MS / self.period;
                self.samples.lose(lost);
                self.model.lost += lost;
                self.begin(Some(Break::LongGap));
            }
            _ => {}
        }
    }

    /// Makes the digital frames of the run, and gives the time at which it ends.
    fn end_run(&mut self) -> u64 {
        let (first, start) = self.run;
        let mut false_times = Vec::new();
        let frames = (self.samples.tick() - first).div_ceil(MS);
        let wild_at = [0, 10][self.random.usize(..2)];
        for frame in 0..frames {
            let level = u16::from(frame % 50 >= 20);
            if frame % 50 == 20 {
                self.model.rises.push(start + frame * MS);
            }
            if frame % 100 == wild_at && frame + 60 < frames && self.random.u8(..4) == 0 {
                false_times = self.false_times(self.digital.tick(), MS, frame == 0);
                false_times.reverse();
                self.model.bad_levels += false_times.len() as u64;
            }
            match false_times.pop() {
                Some(time) => self.digital.wild(time, |it| it.levels(1, level)),
                None => self.digital.levels(1, level),
            };
        }
        start + self.samples.tick() - first
    }
}

impl Made {
    fn codes(&self, samples: Range<usize>) -> Vec<i16> {
        rows(self.rows[samples].iter().map(|row| row.0), self.channels)
    }

    fn lost_in(&self, samples: Range<usize>) -> Vec<u64> {
        let lost = samples.filter(|&sample| self.rows[sample].1);
        lost.map(|sample| sample as u64).collect()
    }
}

fn for_each_case(check: impl Fn(&Saved, &Model, &mut Rng)) {
    for seed in 0..40 {
        println!("seed {seed}");
        let (saved, model) = Maker::make(seed);
        check(&saved, &model, &mut Rng::with_seed(seed));
    }
}

#[test]
fn an_export_and_an_inspection_find_what_was_made() {
    for_each_case(|saved, model, _| {
        let exported = saved.export("out", &options(Format::Raw, all())).unwrap();
        let (summary, verdict) = (&exported.summary, exported.summary.verdict);
        assert_eq!(exported.paths.len(), model.segments.len());
        for ((made, found), path) in model
            .segments
            .iter()
            .zip(&summary.segments)
            .zip(&exported.paths)
        {
            assert_eq!(
                (found.cause, found.start_ticks as u64),
                (made.cause, made.start_ticks)
            );
            assert!(samples_in(path) == made.codes(0..made.rows.len()));
            let gaps = summary.gaps_of(found.index).iter();
            let lost = Vec::from_iter(gaps.flat_map(|gap| gap.sample..gap.sample + gap.frames));
            assert_eq!(lost, made.lost_in(0..made.rows.len()));
        }
        assert_eq!(
            (verdict.lost_frames, verdict.bad_timestamps, verdict.damaged),
            (
                model.lost,
                model.bad_samples + model.bad_levels,
                model.is_damaged
            )
        );
        assert_eq!((verdict.lost_digital_frames, verdict.cut_short), (0, false));
        let mut rises = Vec::new();
        for (segment, events) in summary.segments.iter().zip(&summary.lines) {
            for &event in events {
                if let LineEvent::Edge {
                    tick,
                    rising: true,
                    implied: false,
                    ..
                } = event
                {
                    rises.push((segment.seconds_at(tick) * 1e8).round() as u64);
                }
            }
        }
        assert_eq!(rises, model.rises);

        let report = inspect(&saved.input, false, &mut unwatched).unwrap();
        assert_eq!(report.verdict, verdict);
        let listed = report.samples().segments.iter();
        let listed = listed.map(|one| (one.start_seconds, one.duration_seconds));
        let times = summary.segments.iter();
        assert!(listed.eq(times.map(|one| (one.start_seconds(), one.duration_seconds()))));
        assert_eq!(report.samples().lost_frames, model.lost);
        assert_eq!(report.samples().bad_timestamps, model.bad_samples);
        assert_eq!(report.digital().unwrap().bad_timestamps, model.bad_levels);
        let recording = Recording::open(saved.path("in")).unwrap();
        assert_eq!(recording.summary().unwrap(), summary);
        assert_eq!(recording.segments(), summary.segments);
    });
}

#[test]
fn a_random_read_gives_what_was_made_in_either_order_and_unit() {
    for_each_case(|saved, model, random| {
        let recording = Recording::open(saved.path("in")).unwrap();
        for _ in 0..40 {
            let segment = random.usize(..model.segments.len());
            let made = &model.segments[segment];
            let start = random.usize(..made.rows.len());
            let samples = start..random.usize(start..=made.rows.len());
            let chosen =
                Vec::from_iter((0..random.usize(1..70)).map(|_| random.usize(..made.channels)));
            let every = Vec::from_iter(0..made.channels);
            let channels = if random.bool() { &chosen } else { &every };
            let stride = samples.len() + random.usize(..3);
            let order = [Order::Interleaved, Order::ChannelMajor { stride }][random.usize(..2)];
            let slice = Slice {
                segment,
                samples: samples.start as u64..samples.end as u64,
                channels: Some(channels),
                order,
            };
            let mut codes = vec![0; stride * channels.len()];
            let mut microvolts = vec![0.0; codes.len()];
            let gaps = recording.read::<i16>(&slice, &mut codes).unwrap();
            assert_eq!(
                recording.read::<f32>(&slice, &mut microvolts).unwrap(),
                gaps
            );
            assert_eq!(
                Vec::from_iter(gaps.into_iter().flatten()),
                made.lost_in(samples.clone())
            );
            for (row, &(tick, _)) in made.rows[samples].iter().enumerate() {
                for (column, &channel) in channels.iter().enumerate() {
                    let at = match order {
                        Order::Interleaved => row * channels.len() + column,
                        Order::ChannelMajor { .. } => column * stride + row,
                    };
                    let code = value(tick, channel);
                    assert_eq!((codes[at], microvolts[at]), (code, f32::from(code) * 0.25));
                }
            }
        }
    });
}

#[test]
fn a_part_is_the_same_with_an_index_and_without_at_any_chunk_size() {
    for_each_case(|saved, model, random| {
        let recording = Recording::open(saved.path("in")).unwrap();
        for _ in 0..6 {
            let first = random.usize(..model.segments.len());
            let (made, period) = (
                &model.segments[first],
                recording.segments()[first].cadence.tick_num(),
            );
            let start = random.usize(..made.rows.len());
            let rows = random.usize(1..=made.rows.len() - start);
            let time = |ticks: u64| Duration::from_nanos(10 * ticks);
            let part = Part {
                start: time(made.start_ticks + start as u64 * u64::from(period)),
                duration: Some(time(rows as u64 * u64::from(period))),
                ..all()
            };
            let readers = [
                saved.input.read(&part, unwatched),
                recording.read_part(&part, unwatched),
            ];
            let summaries = readers.map(|reader| {
                let (mut reader, mut codes) = (reader.unwrap(), Vec::new());
                let mut samples = Samples::with_rows(random.usize(1..100));
                while reader.read(&mut samples, Duration::ZERO).unwrap() {
                    assert_eq!(samples.first() as usize * made.channels, codes.len());
                    codes.extend_from_slice(samples.codes());
                }
                assert!(codes == made.codes(start..start + rows));
                reader.finish().unwrap()
            });
            assert_eq!(summaries[0], summaries[1]);
            let lost = made.lost_in(start..start + rows).len() as u64;
            assert_eq!(summaries[0].verdict.lost_frames, lost);
        }
    });
}

/// A device that sends these bytes as its samples, in reads of random sizes.
struct Sender(Vec<u8>, Rng);

impl Link for Sender {
    fn name(&self) -> String {
        "sender".into()
    }

    fn pace(&self) -> Pace {
        Pace::Patient
    }

    fn read_register(&mut self, register: Register) -> Result<u32, LinkError> {
        Ok(match register {
            Register::ContractVersion => Version::CURRENT.to_register(),
            Register::Caps => Capability::CleanFrame.mask(),
            Register::ContractReady => 1,
            _ => 0,
        })
    }

    fn write_register(&mut self, _: Register, _: u32) -> Result<(), LinkError> {
        Ok(())
    }

    fn read_stream(
        &mut self,
        _: kdi::Stream,
        buffer: &mut [u8],
    ) -> Result<Option<usize>, LinkError> {
        let count = self.1.usize(1..30_000).min(self.0.len()).min(buffer.len());
        buffer[..count].copy_from_slice(&self.0[..count]);
        self.0.drain(..count);
        Ok((count > 0).then_some(count))
    }

    fn send(&mut self, _: &Request) -> Result<(), LinkError> {
        Ok(())
    }

    fn receive(&mut self) -> Result<Option<Reply>, LinkError> {
        Ok(None)
    }
}

#[test]
fn a_live_reader_and_a_replay_give_what_was_made() {
    for_each_case(|saved, model, random| {
        let sender = Sender(saved.sample_bytes(), random.fork());
        let live = Device::from_link(Box::new(sender), &Default::default());
        let replay = Device::open(&format!("replay:{}", saved.path("in").display()));
        for device in [live.unwrap(), replay.unwrap()] {
            let settings = Settings {
                lanes: Lanes::All,
                ..Settings::default()
            };
            let reader = device.start(kdi::Stream::Samples, &settings).unwrap();
            let mut source = reader.into_source(None).unwrap();
            let mut samples = Samples::with_rows(random.usize(1..100));
            let mut segments: Vec<(Vec<i16>, Vec<u64>)> = Vec::new();
            while source.read(&mut samples, Duration::from_secs(60)).unwrap() {
                if samples.rows() == 0 {
                    continue;
                } else if samples.first() == 0 {
                    let (found, made) =
                        (&samples.signal().segment, &model.segments[segments.len()]);
                    assert_eq!(
                        (found.cause, found.start_ticks as u64),
                        (made.cause, made.start_ticks)
                    );
                    segments.push(Default::default());
                }
                let (codes, lost) = segments.last_mut().unwrap();
                codes.extend_from_slice(samples.codes());
                lost.extend(
                    samples
                        .gaps()
                        .iter()
                        .cloned()
                        .flatten()
                        .map(|row| samples.first() + row as u64),
                );
            }
            let made = model.segments.iter();
            let made = made.map(|made| {
                (
                    made.codes(0..made.rows.len()),
                    made.lost_in(0..made.rows.len()),
                )
            });
            assert!(segments.into_iter().eq(made));
            let verdict = source.reader().totals().verdict();
            assert_eq!(
                (verdict.lost_frames, verdict.bad_timestamps, verdict.damaged),
                (model.lost, model.bad_samples, model.is_damaged)
            );
        }
    });
}
