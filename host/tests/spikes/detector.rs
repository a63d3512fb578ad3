use std::f64::consts::TAU;
use std::iter;
use std::time::Duration;

use kdi::spikes::{Crossing, DetectError, Detector, Settings, Sign};

const PERIOD: u64 = 3375;
const RATE: f64 = 1e8 / PERIOD as f64;

/// Interleaved samples with the timestamp of each frame.
#[derive(Clone)]
struct Signal {
    channels: usize,
    samples: Vec<i16>,
    timestamps: Vec<u64>,
}

impl Signal {
    /// Noise with a deviation of 25 codes, or 5 µV.
    fn noise(channels: usize, frames: usize, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut sample = || {
            let bytes = random.u64(..).to_le_bytes();
            (bytes.iter().map(|&byte| i16::from(byte)).sum::<i16>() - 1020) * 3 / 25
        };
        Self {
            channels,
            samples: iter::repeat_with(&mut sample)
                .take(channels * frames)
                .collect(),
            timestamps: (0..frames as u64).map(|frame| frame * PERIOD).collect(),
        }
    }

    /// Replaces each sample, given its frame and channel.
    fn map(&mut self, change: impl Fn(usize, usize, i16) -> i16) {
        for (at, sample) in self.samples.iter_mut().enumerate() {
            *sample = change(at / self.channels, at % self.channels, *sample);
        }
    }

    /// Adds a sharp trough at `frame`, and a slow rebound.
    fn add_spike(&mut self, frame: usize, channel: usize, depth: f64) {
        for at in frame.saturating_sub(15)..(frame + 45).min(self.timestamps.len()) {
            let bump = |delay: f64, width: f64| {
                (-((at as f64 - frame as f64 - delay) / width).powi(2)).exp()
            };
            let shape = 0.25 * bump(16.0, 8.0) - bump(0.0, 2.5);
            self.samples[at * self.channels + channel] += (depth * shape) as i16;
        }
    }

    /// Adds a trough and its rebound, of which a `width` of 1 is a wide spike's.
    fn add_wide_spike(&mut self, frame: usize, channel: usize, microvolts: f64, width: f64) {
        for at in frame - 60..frame + 120 {
            let ms = (at as f64 - frame as f64) / RATE * 1e3 / width;
            let bump = |delay: f64, width: f64| (-((ms - delay) / width).powi(2) / 2.0).exp();
            let shape = (0.4 * bump(0.8, 0.45) - bump(0.0, 0.25)) / 0.92;
            self.samples[at * self.channels + channel] += (microvolts / 0.195 * shape) as i16;
        }
    }

    fn lose(&mut self, mut is_lost: impl FnMut(usize) -> bool) {
        let kept: Vec<_> = (0..self.timestamps.len())
            .filter(|&frame| !is_lost(frame))
            .collect();
        let rows: Vec<_> = self.samples.chunks(self.channels).collect();
        self.samples = kept
            .iter()
            .flat_map(|&frame| rows[frame])
            .copied()
            .collect();
        self.timestamps = kept.iter().map(|&frame| self.timestamps[frame]).collect();
    }

    fn detector(&self, settings: &Settings) -> Detector {
        Detector::new(&Vec::from_iter(0..self.channels as u64), RATE, settings).unwrap()
    }

    fn crossings(&self, settings: &Settings, mut chunk: impl FnMut() -> usize) -> Vec<Crossing> {
        let mut detector = self.detector(settings);
        let (mut start, mut found) = (0, Vec::new());
        while start < self.timestamps.len() {
            let end = (start + chunk()).min(self.timestamps.len());
            let samples = &self.samples[start * self.channels..end * self.channels];
            detector
                .push(samples, &self.timestamps[start..end])
                .unwrap();
            found.extend(iter::from_fn(|| detector.pop()));
            start = end;
        }
        detector.finish();
        found.extend(iter::from_fn(|| detector.pop()));
        found
    }

    /// The frame and the channel of each spike.
    fn spikes_with(&self, settings: &Settings) -> Vec<(usize, usize)> {
        let place = |found: Crossing| ((found.timestamp / PERIOD) as usize, found.node_id as usize);
        self.crossings(settings, || 1000)
            .into_iter()
            .map(place)
            .collect()
    }

    fn spikes(&self) -> Vec<(usize, usize)> {
        self.spikes_with(&Settings::default())
    }
}

#[test]
fn troughs_are_found_at_their_frames_from_the_first_moment_to_the_last() {
    for frames in [100, 1000, 20_000] {
        let mut signal = Signal::noise(37, frames, 1);
        let placed = [
            (12, 0),
            (40, 36),
            (frames / 2, 5),
            (frames / 2, 33),
            (frames - 12, 9),
        ];
        for (frame, channel) in placed {
            signal.add_spike(frame, channel, 1500.0);
        }
        assert_eq!(signal.spikes(), placed, "{frames} frames");
    }
}

#[test]
fn the_result_does_not_depend_on_chunk_size() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut signal = Signal::noise(33, 15_000, 2);
    for _ in 0..500 {
        signal.add_spike(
            random.usize(..15_000),
            random.usize(..33),
            50.0 + random.f64() * 400.0,
        );
    }
    signal.lose(|_| random.u32(..400) == 0);
    for live in [false, true] {
        let settings = Settings {
            live,
            ..Settings::default()
        };
        let whole = signal.crossings(&settings, || 15_000);
        assert!(whole.len() > 300);
        assert!(whole.is_sorted_by_key(|found| (found.timestamp, found.node_id)));
        assert_eq!(signal.crossings(&settings, || 1), whole);
        assert_eq!(signal.crossings(&settings, || random.usize(..300)), whole);
    }
}

#[test]
fn offsets_slow_waves_and_gaps_make_no_spikes() {
    let mut signal = Signal::noise(32, 15_000, 3);
    signal.map(|frame, channel, noise| {
        let wave = |hz: f64| (TAU * hz * frame as f64 / RATE + channel as f64).sin();
        let offset = (channel as f64 - 16.0) * 1200.0 + if frame < 9000 { 0.0 } else { 5000.0 };
        noise + (offset + 5000.0 * wave(8.0) + 500.0 * wave(50.0)) as i16
    });
    let mut random = fastrand::Rng::with_seed(3);
    signal.lose(|frame| frame == 9000 || (3000..4000).contains(&frame) || random.u32(..200) == 0);
    assert_eq!(signal.spikes(), []);
}

#[test]
fn an_amplifier_that_settles_at_the_start_or_after_a_gap_makes_no_spikes() {
    let mut signal = Signal::noise(64, 6000, 12);
    signal.map(|frame, channel, noise| {
        let height = [30_000.0, 3000.0, 600.0, -30_000.0][channel % 4];
        let frames = 4.0 * 1.35f64.powi(channel as i32 / 4);
        noise + (height * (-((frame % 3000) as f64) / frames).exp()) as i16
    });
    signal.lose(|frame| (2900..3000).contains(&frame));
    assert_eq!(signal.spikes(), []);
}

#[test]
fn a_jump_in_the_offset_makes_no_spikes() {
    let mut signal = Signal::noise(32, 12_000, 16);
    signal.map(|frame, channel, noise| {
        let height = 30_000.0 * (-0.8f64).powi(channel as i32 / 2);
        let has_jumped = frame > 9000 + 7 * channel;
        noise + if has_jumped { height as i16 } else { 0 }
    });
    assert_eq!(signal.spikes(), []);
}

#[test]
fn spikes_beside_a_gap_keep_their_times() {
    let mut signal = Signal::noise(2, 4000, 4);
    let placed = [(985, 0), (2015, 0), (3000, 1)];
    for (frame, channel) in placed {
        signal.add_spike(frame, channel, 1500.0);
    }
    signal.lose(|frame| (1000..2000).contains(&frame));
    assert_eq!(signal.spikes(), placed);
}

#[test]
fn flat_channels_make_no_spikes() {
    let mut signal = Signal::noise(5, 15_000, 5);
    signal.map(|frame, channel, noise| match channel {
        0..3 => [i16::MIN, i16::MAX, 0][channel],
        3 => noise % 2,
        _ if frame < 10_000 => noise,
        _ => i16::MIN,
    });
    assert_eq!(signal.spikes(), []);
}

#[test]
fn a_channel_that_comes_alive_does_not_flood_and_is_heard_at_once() {
    let mut signal = Signal::noise(32, 45_000, 6);
    let wakes = |channel: usize| 1000 + 701 * channel;
    signal.map(|frame, channel, noise| match frame < wakes(channel) {
        true => [0, i16::MAX, i16::MIN][channel % 3],
        false => noise,
    });
    let placed: Vec<_> = (0..32)
        .map(|channel| (wakes(channel) + 600, channel))
        .collect();
    for &(frame, channel) in &placed {
        signal.add_spike(frame, channel, 1500.0);
    }
    let found = signal.spikes();
    assert!(
        placed.iter().all(|spike| found.contains(spike)),
        "{found:?}"
    );
    assert!(found.len() <= placed.len() + 2, "{found:?}");
}

#[test]
fn the_threshold_follows_each_channels_own_noise() {
    let mut signal = Signal::noise(2, 15_000, 7);
    signal.map(|_, channel, noise| noise * [1, 10][channel]);
    signal.add_spike(9000, 0, 400.0);
    signal.add_spike(9000, 1, 400.0);
    assert_eq!(
        signal
            .spikes()
            .iter()
            .map(|spike| spike.1)
            .collect::<Vec<_>>(),
        [0]
    );
    let strict = Settings {
        threshold: 40.0,
        ..Settings::default()
    };
    assert_eq!(signal.spikes_with(&strict), []);
}

#[test]
fn only_the_deepest_trough_in_a_dead_time_counts() {
    let mut signal = Signal::noise(1, 20_000, 8);
    for (frame, depth) in [
        (9000, 1500.0),
        (9020, 3000.0),
        (9100, 1500.0),
        (12_000, 4000.0),
    ] {
        signal.add_spike(frame, 0, depth);
    }
    let frames = |microseconds| {
        let dead_time = Duration::from_micros(microseconds);
        let found = signal.spikes_with(&Settings {
            dead_time,
            ..Settings::default()
        });
        found.iter().map(|spike| spike.0).collect::<Vec<_>>()
    };
    assert_eq!(frames(1000), [9020, 9100, 12_000]);
    assert_eq!(frames(5000), [9020, 12_000]);
    assert_eq!(frames(200_000), [9020]);
}

#[test]
fn the_wrap_of_the_clock_is_no_gap() {
    let mut signal = Signal::noise(1, 2000, 9);
    signal.add_spike(1000, 0, 1500.0);
    for timestamp in &mut signal.timestamps {
        *timestamp = timestamp.wrapping_sub(1000 * PERIOD) % (1 << 48);
    }
    assert_eq!(signal.spikes(), [(0, 0)]);
}

#[test]
fn a_live_spike_is_out_within_20_ms() {
    for frame in (9000..9300).step_by(23) {
        let mut signal = Signal::noise(1, frame + (0.020 * RATE) as usize, 10);
        signal.add_spike(frame, 0, 1500.0);
        let mut detector = signal.detector(&Settings::default());
        detector.push(&signal.samples, &signal.timestamps).unwrap();
        assert_eq!(detector.pop().unwrap().timestamp, frame as u64 * PERIOD);
    }
}

/// Bursts of `count` spikes, `apart` frames apart, from 0.4 s on.
fn bursts(count: usize, apart: usize) -> Vec<usize> {
    let starts = (12_000..60_000 - count * apart).step_by(count * apart + 3001);
    starts
        .flat_map(|start| (0..count).map(move |spike| start + spike * apart))
        .collect()
}

/// How many of the `placed` frames have a spike within 0.4 ms on `channel`, and how many others.
fn score(found: &[(usize, usize)], channel: usize, placed: &[usize]) -> (usize, usize) {
    let found = Vec::from_iter(found.iter().filter(|spike| spike.1 == channel));
    let is_hit = |frame: &&usize| found.iter().any(|spike| spike.0.abs_diff(**frame) < 12);
    let hits = placed.iter().filter(is_hit).count();
    (hits, found.len() - hits)
}

#[test]
fn each_kind_of_spike_is_found_once_also_live_and_with_lost_frames() {
    // Microvolts, width, the frames, and the frequency of 2 mV of hum.
    let kinds = [
        (100.0, 0.6, bursts(1, 100), 0.0),
        (60.0, 0.6, bursts(2, 900), 50.0),
        (60.0, 0.6, bursts(2, 900), 60.0),
        (500.0, 1.0, bursts(3, 900), 0.0),
        (500.0, 1.5, bursts(3, 900), 60.0),
        (400.0, 1.0, bursts(5, 119), 0.0),
        (200.0, 1.0, bursts(350, 119), 0.0),
        (400.0, 1.0, bursts(10, 75), 0.0),
        (60.0, 0.6, bursts(20, 89), 0.0),
    ];
    let mut signal = Signal::noise(kinds.len(), 61_000, 13);
    signal.map(|frame, channel, noise| {
        noise + (10_256.0 * (TAU * kinds[channel].3 * frame as f64 / RATE).sin()) as i16
    });
    for (channel, (microvolts, width, frames, _)) in kinds.iter().enumerate() {
        (frames.iter())
            .for_each(|&frame| signal.add_wide_spike(frame, channel, *microvolts, *width));
    }
    let (mut lossy, mut random) = (signal.clone(), fastrand::Rng::with_seed(13));
    lossy.lose(|_| random.u8(..100) == 0);
    let default = Settings::default();
    let (live, both) = (
        Settings {
            live: true,
            ..default
        },
        Settings {
            sign: Sign::Both,
            ..default
        },
    );
    for (signal, settings) in [
        (&signal, default),
        (&lossy, default),
        (&signal, live),
        (&signal, both),
    ] {
        let found = signal.spikes_with(&settings);
        for (channel, (.., placed, _)) in kinds.iter().enumerate() {
            let (hits, others) = score(&found, channel, placed);
            assert!(
                hits * 100 >= 97 * placed.len() && others <= placed.len().div_ceil(20),
                "kind {channel}: {hits} of {}, {others} others, {settings:?}",
                placed.len()
            );
        }
    }
}

#[test]
fn a_dense_burst_is_found_without_any_quiet_moment() {
    // Microvolts, width, and the frames from one spike to the next.
    let kinds = [
        (200.0, 1.0, 119),
        (200.0, 1.0, 148),
        (400.0, 1.0, 75),
        (300.0, 1.5, 148),
    ];
    let frames = |apart| Vec::from_iter((100..29_800).step_by(apart));
    let mut signal = Signal::noise(kinds.len(), 30_000, 21);
    for (channel, &(microvolts, width, apart)) in kinds.iter().enumerate() {
        for frame in frames(apart) {
            signal.add_wide_spike(frame, channel, microvolts, width);
        }
    }
    for sign in [Sign::Negative, Sign::Positive] {
        let found = signal.spikes_with(&Settings {
            sign,
            ..Settings::default()
        });
        for (channel, &(.., apart)) in kinds.iter().enumerate() {
            let (placed, (hits, others)) =
                (frames(apart).len(), score(&found, channel, &frames(apart)));
            assert!(
                hits * 100 >= 97 * placed && others <= placed / 20,
                "kind {channel}: {hits} of {placed}, {others} others"
            );
        }
        signal.map(|_, _, code| -code);
    }
}

#[test]
fn the_sign_chooses_the_spikes() {
    let (mut signal, placed) = (Signal::noise(2, 61_000, 14), bursts(1, 100));
    for &frame in &placed {
        signal.add_wide_spike(frame, 0, 300.0, 0.5);
        signal.add_spike(frame, 1, -1500.0);
    }
    let with = |sign| {
        signal.spikes_with(&Settings {
            sign,
            ..Settings::default()
        })
    };
    assert_eq!(score(&with(Sign::Negative), 1, &placed), (0, 0));
    for (sign, channel) in [(Sign::Positive, 1), (Sign::Both, 0), (Sign::Both, 1)] {
        assert_eq!(score(&with(sign), channel, &placed), (placed.len(), 0));
    }
}

#[test]
fn the_live_setting_gives_a_spike_within_1_ms() {
    let settings = Settings {
        live: true,
        ..Settings::default()
    };
    for frame in (900..9300).step_by(701) {
        let mut signal = Signal::noise(1, frame + 1 + (0.001 * RATE) as usize, 10);
        signal.add_spike(frame, 0, 1500.0);
        let mut detector = signal.detector(&settings);
        detector.push(&signal.samples, &signal.timestamps).unwrap();
        assert_eq!(detector.pop().unwrap().timestamp, frame as u64 * PERIOD);
    }
}

#[test]
fn a_spike_has_its_amplitude_and_waveform_and_a_channel_its_noise() {
    let mut signal = Signal::noise(2, 20_000, 15);
    signal.add_spike(9000, 1, 1500.0);
    signal.lose(|frame| (100..105).contains(&frame) || (5000..5100).contains(&frame));
    let mut detector = signal.detector(&Settings {
        waveforms: true,
        ..Settings::default()
    });
    assert_eq!(detector.noise(0), None);
    detector.push(&signal.samples, &signal.timestamps).unwrap();
    let spike = detector.pop().unwrap();
    assert!(spike.channel == 1 && (-1400.0..-1200.0).contains(&spike.amplitude));
    let (waveform, peak) = (detector.waveform(), detector.waveform_peak());
    assert_eq!(
        (waveform.len(), peak, waveform[peak]),
        (90, 30, spike.amplitude)
    );
    assert!(waveform[peak + 16] > 300.0);
    // The band holds 0.6 of white noise's deviation.
    assert!((14.0..16.0).contains(&detector.noise(0).unwrap()));
    assert!((70.0..85.0).contains(&detector.threshold(0).unwrap()));
    assert_eq!(
        (detector.noise(2), detector.unsearched_frames()),
        (None, 100)
    );
}

#[test]
fn any_settings_and_samples_are_refused_or_run() {
    let mut random = fastrand::Rng::with_seed(11);
    let mut ran = 0;
    for _ in 0..500 {
        let mut number = |most: f64| match random.u8(..20) {
            0 => random.choice([0.0, -1.0, f64::NAN, f64::INFINITY]).unwrap(),
            _ => most.powf(random.f64()),
        };
        let rate = number(100.0) * 3000.0;
        let settings = Settings {
            low_hz: rate / number(600.0),
            high_hz: number(100.0) * 300.0,
            threshold: number(100.0) / 10.0,
            dead_time: Duration::from_secs(random.u64(..) >> random.u32(..64)),
            sign: Sign::Negative,
            live: random.bool(),
            waveforms: random.bool(),
        };
        let Ok(mut detector) = Detector::new(&[5], rate, &settings) else {
            continue;
        };
        let mut timestamp = 0u64;
        for _ in 0..1000 {
            let jump = if random.u8(..) == 0 {
                random.u64(..)
            } else {
                (1e8 / rate) as u64
            };
            timestamp = timestamp.wrapping_add(jump);
            detector.push(&[random.i16(..)], &[timestamp]).unwrap();
            if random.u16(..500) == 0 {
                detector.finish();
            }
        }
        assert!(iter::from_fn(|| detector.pop()).all(|found| found.amplitude < 0.0));
        ran += 1;
    }
    assert!(ran > 100);
}

#[test]
fn misuse_is_named() {
    let new = |ids: &[u64], rate| Detector::new(ids, rate, &Settings::default());
    assert_eq!(new(&[], RATE).err(), Some(DetectError::Channels(0)));
    assert_eq!(
        new(&vec![0; 65_537], RATE).err(),
        Some(DetectError::Channels(65_537))
    );
    assert_eq!(new(&[0], 987.0).err(), Some(DetectError::Rate(987.0)));
    assert!(matches!(
        new(&[0], 200_000.0),
        Err(DetectError::Band { .. })
    ));
    let uneven = new(&[0, 1], RATE).unwrap().push(&[0; 3], &[0, 1]);
    assert!(matches!(uneven, Err(DetectError::Chunk { .. })));
}
