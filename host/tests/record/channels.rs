//! Each channel's statistics.

use kdi::dsp::ChannelReport;
use kdi::inspect::inspect;
use kdi::recording::Input;

use crate::support::{Capture, saved};

fn measure(capture: &Capture) -> Result<Vec<ChannelReport>, kdi::Error> {
    let (_folder, path) = saved(&capture.bytes);
    let report = inspect(&Input::open(path)?, true, &mut kdi::unwatched)?;
    Ok(report.samples().channels.clone().unwrap())
}

#[test]
fn statistics_match_a_plain_computation_at_every_lane_count() {
    for lanes in 1..=32 {
        let mut random = fastrand::Rng::with_seed(lanes.into());
        let (frames, width) = (random.usize(1..200), usize::from(lanes) * 32);
        let samples: Vec<i16> = (0..frames * width)
            .map(|at| random.i16(..) >> (at % width % 13))
            .collect();
        let ids: Vec<_> = (0..lanes).map(|lane| lane * 3).collect();
        let sample = |frame, channel| samples[frame * width + channel];
        let measured = measure(Capture::new().signal(&ids, frames, sample)).unwrap();
        assert_eq!(measured.len(), width);
        for (index, channel) in measured.iter().enumerate() {
            let values = (0..frames).map(|frame| f64::from(sample(frame, index)) * 0.195);
            let mean = values.clone().sum::<f64>() / frames as f64;
            let power = values
                .clone()
                .map(|value| (value - mean).powi(2))
                .sum::<f64>();
            assert_eq!(
                (channel.lane_id, channel.channel),
                (ids[index / 32], index as u8 % 32)
            );
            assert!((channel.mean_microvolts - mean).abs() < 1e-6);
            assert!((channel.rms_microvolts - (power / frames as f64).sqrt()).abs() < 1e-6);
            assert_eq!(
                Some(channel.min_microvolts),
                values.clone().reduce(f64::min)
            );
            assert_eq!(Some(channel.max_microvolts), values.reduce(f64::max));
        }
    }
}

#[test]
fn dead_and_clipped_channels_are_flagged_and_quiet_ones_are_not() {
    let signal = |frame: usize, channel| {
        let noise = (frame % 2) as i16;
        match channel {
            0 => 500,
            1 => i16::MIN,
            2 if frame >= 1800 => 0,
            3 if frame.is_multiple_of(100) => i16::MAX,
            4 if frame == 5 => i16::MAX,
            5 if frame < 500 => 0,
            _ => 30_000 + noise,
        }
    };
    let measured = measure(Capture::new().signal(&[0], 3000, signal)).unwrap();
    let flagged = |flag: fn(&ChannelReport) -> bool| -> Vec<_> {
        measured
            .iter()
            .filter(|one| flag(one))
            .map(|one| one.channel)
            .collect()
    };
    assert_eq!(flagged(|one| one.flat), [0, 1, 2]);
    assert_eq!(flagged(|one| one.saturated), [1, 3]);
    assert_eq!(
        (measured[1].rms_microvolts, measured[1].saturated_samples),
        (0.0, 3000)
    );
    assert_eq!(measured[6].rms_microvolts, 0.5 * 0.195);
}

#[test]
fn a_channel_keeps_its_identity_when_the_lanes_change() {
    let mut capture = Capture::new();
    capture.signal(
        &[0, 16],
        70,
        |_, channel| if channel < 32 { 0 } else { 1000 },
    );
    capture.signal(&[16], 30, |_, _| 1000);
    let measured = measure(&capture).unwrap();
    let summary = |one: &ChannelReport| (one.lane_id, one.samples, one.mean_microvolts);
    assert_eq!(
        [summary(&measured[0]), summary(&measured[32])],
        [(0, 70, 0.0), (16, 100, 195.0)]
    );
}

#[test]
fn more_than_1024_different_lanes_are_refused() {
    let mut capture = Capture::new();
    for lane in 0..1024 {
        capture.signal(&[lane], 1, |_, _| 0);
    }
    assert_eq!(measure(&capture).unwrap().len(), 1024 * 32);
    capture.signal(&[1024], 1, |_, _| 0);
    assert!(
        measure(&capture)
            .unwrap_err()
            .to_string()
            .contains("more than 1024")
    );
}
