//! What the detector counts as a spike, and what it does not.

use std::f64::consts::TAU;
use std::time::Duration;

use kdi::spikes::{Settings, Sign};

use crate::synthetic::{RATE, Signal};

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
fn a_burst_without_a_pause_is_found_if_small_or_as_high_as_it_is_deep() {
    // Microvolts, the crest as a share of the trough, and the frames from one spike to the next.
    let kinds = [
        (45.0, 0.4, 75),
        (50.0, 0.4, 119),
        (50.0, 1.0, 75),
        (120.0, 1.0, 75),
        (120.0, 1.0, 119),
    ];
    let frames = |apart| Vec::from_iter((100..29_800).step_by(apart));
    let mut signal = Signal::noise(kinds.len(), 30_000, 22);
    signal.map(|frame, channel, noise| {
        let (microvolts, crest, apart) = kinds[channel];
        let since = ((frame + 1000 * apart - 100 + 25) % apart) as f64 - 25.0;
        let bump = |delay: f64| (-((since - delay) / 7.0).powi(2) / 2.0).exp();
        noise + (microvolts / 0.195 * (crest * bump(20.0) - bump(0.0))) as i16
    });
    let found = signal.spikes();
    for (channel, &(.., apart)) in kinds.iter().enumerate() {
        let (placed, (hits, others)) =
            (frames(apart).len(), score(&found, channel, &frames(apart)));
        assert!(
            hits * 100 >= 97 * placed && others <= placed / 50,
            "kind {channel}: {hits} of {placed}, {others} others"
        );
    }
}

#[test]
fn pulses_to_the_other_side_and_tones_do_not_pass_for_a_burst() {
    let mut signal = Signal::noise(8, 30_000, 23);
    signal.map(|frame, channel, noise| {
        let wave = |hz: f64| (TAU * hz * frame as f64 / RATE).sin();
        let added = match channel {
            0..4 => [60.0, 120.0, 250.0, 500.0][channel] * wave(500.0).max(0.0).powi(2),
            4 => 500.0 * wave(1000.0),
            5 => 500.0 * wave(360.0),
            6 => 300.0 * (wave(350.0) + wave(450.0)),
            _ => (1..8)
                .step_by(2)
                .map(|n| 10_000.0 / (n * n) as f64 * wave(60.0 * n as f64))
                .sum(),
        };
        noise + added as i16
    });
    assert_eq!(signal.spikes(), []);
}

#[test]
fn noise_that_suddenly_grows_makes_no_flood() {
    let mut signal = Signal::noise(32, 30_000, 24);
    signal.map(
        |frame, channel, noise| match frame > 20_000 + 37 * channel {
            true => noise * [4, 5, 6, 7][channel % 4] / 2,
            false => noise,
        },
    );
    let found = signal.spikes();
    assert!(found.len() <= 8, "{found:?}");
}

#[test]
fn smooth_noise_that_sets_in_is_soon_told_from_a_burst() {
    let (mut signal, source) = (Signal::noise(8, 90_000, 25), Signal::noise(8, 90_020, 26));
    signal.map(|frame, channel, noise| {
        // Under a triangle, so that little lies above 2 kHz.
        let term = |at: usize| source.samples[(frame + at) * 8 + channel] * at.min(20 - at) as i16;
        noise
            + if frame < 30_000 {
                0
            } else {
                (0..20).map(term).sum::<i16>() / 8
            }
    });
    let late = Vec::from_iter(signal.spikes().into_iter().filter(|spike| spike.0 > 42_000));
    assert!(late.len() <= 4, "{late:?}");
}
