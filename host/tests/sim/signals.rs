//! The signals are what the manual says they are.

use std::f64::consts::TAU;

use kdi::frame::RhdMatrix;
use kdi::sim::{SimOptions, Simulator};

use crate::board;

/// Every channel's wave completes a whole number of cycles in this many frames.
const FRAMES: u64 = 32_768;

#[test]
fn the_wave_names_its_channel_and_lane_over_ten_microvolts_of_noise() {
    let simulator = board("seed=2");
    for (lane, channel) in [(0, 0), (7, 31), (31, 12)] {
        let (mut height, mut steps, mut previous) = (0.0, Vec::new(), 0.0);
        for frame in 0..FRAMES {
            let code = simulator.truth().amplifier(lane, channel, frame);
            let microvolts = f64::from(code) * RhdMatrix::AMPLIFIER_MICROVOLTS;
            let phase = TAU * (frame * (channel as u64 + 2)) as f64 / FRAMES as f64;
            height += microvolts * phase.sin() * 2.0 / FRAMES as f64;
            steps.push((microvolts - previous).powi(2));
            previous = microvolts;
        }
        let noise = (steps.iter().sum::<f64>() / steps.len() as f64 / 2.0).sqrt();
        assert!(
            (height - (50.0 + 1.95 * lane as f64)).abs() < 0.9,
            "{height}"
        );
        assert!((9.5..11.0).contains(&noise), "{noise}");
    }
}

#[test]
fn every_channel_spikes_where_the_truth_says() {
    let simulator = board("seed=3");
    let truth = simulator.truth();
    let spikes = truth.spikes(u32::MAX, 0..8192);
    let mut last = [[None; 32]; 32];
    for spike in &spikes {
        let at = |frame| truth.amplifier(spike.lane, spike.channel, frame);
        assert!(at(spike.frame - 12) - at(spike.frame) > 230, "{spike:?}");
        let previous = last[spike.lane][spike.channel].replace(spike.frame);
        assert!(previous.is_none_or(|previous| spike.frame - previous > 2000));
    }
    assert_eq!(spikes.len(), 2 * 1024);
    assert!(last.as_flattened().iter().all(Option::is_some));
}

/// What `options` add to one channel, in microvolts.
fn added(options: &str, lane: usize, channel: usize, frames: u64) -> Vec<f64> {
    let (plain, changed) = (board(""), board(options));
    let difference = |frame| {
        let at = |board: &Simulator| f64::from(board.truth().amplifier(lane, channel, frame));
        (at(&changed) - at(&plain)) * RhdMatrix::AMPLIFIER_MICROVOLTS
    };
    (0..frames).map(difference).collect()
}

fn rms(values: &[f64]) -> f64 {
    (values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64).sqrt()
}

#[test]
fn hum_has_its_frequency_and_height() {
    for (channel, height) in [(0, 400.0), (16, 350.0)] {
        for (frame, value) in added("hum=60+400uV", 3, channel, 600).iter().enumerate() {
            let phase = TAU * 60.0 * frame as f64 * 3375e-8;
            let expected = height * (phase.sin() + 0.1 * (3.0 * phase).sin());
            assert!((value - expected).abs() < 0.2, "{frame}: {value}");
        }
    }
}

#[test]
fn shared_noise_is_the_same_everywhere_and_a_bad_channel_is_alone() {
    let shared = added("shared=30", 0, 0, 2000);
    assert_eq!(shared, added("shared=30", 9, 20, 2000));
    assert!((28.0..32.0).contains(&rms(&shared)));

    let options = "noisy=37,flat=38,saturated=1023";
    assert!((94.0..106.0).contains(&rms(&added(options, 1, 5, 2000))));
    assert_eq!(rms(&added(options, 1, 4, 100)), 0.0);
    let codes = board(options).truth().amplifiers(u32::MAX, 77..78);
    assert_eq!((codes[38], codes[1023]), (0, i16::MAX));
}

#[test]
fn each_spike_of_a_burst_is_in_the_signal_and_in_the_truth() {
    let simulator = board("bursts=3+4ms");
    let truth = simulator.truth();
    let first = board("").truth().spikes(1, 0..4096)[0];
    let mut burst = truth.spikes(1, 0..first.frame + 1000);
    burst.retain(|spike| spike.channel == first.channel);
    let delays = Vec::from_iter(burst.iter().map(|spike| spike.frame - first.frame));
    assert_eq!(delays, [0, 119, 237]);
    for spike in burst {
        let at = |frame| truth.amplifier(0, spike.channel, frame);
        assert!(at(spike.frame - 12) - at(spike.frame) > 230, "{spike:?}");
    }
}

#[test]
fn a_file_plays_in_a_loop_and_one_of_another_shape_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a+b.i16");
    let codes = Vec::from_iter((0..3 * 64).map(|index| (index * 300 - 30_000) as i16));
    std::fs::write(
        &path,
        Vec::from_iter(codes.iter().flat_map(|code| code.to_le_bytes())),
    )
    .unwrap();
    let simulator = board(&format!("play={}+64", path.display()));
    assert_eq!(simulator.truth().amplifiers(0b11, 0..6), codes.repeat(2));
    assert_eq!(simulator.truth().matrix(0)[5][2], 0xffff);
    assert!(simulator.truth().spikes(u32::MAX, 0..4096).is_empty());

    let error = format!("play={}+100", path.display()).parse::<SimOptions>();
    assert!(error.unwrap_err().to_string().contains("not whole rows"));
}

#[test]
fn a_lane_may_be_at_half_scale_or_repeat_its_neighbour() {
    let plain = board("").truth().matrix(5);
    let faulty = board("half_scale=0x1,rhd2132=0x2").truth().matrix(5);
    for (plain, faulty) in plain.iter().zip(faulty) {
        assert_eq!(faulty[..2], [plain[0] >> 1, plain[1]]);
        assert_eq!(faulty[4..8], [plain[4], plain[4], plain[6], plain[6]]);
    }
}
