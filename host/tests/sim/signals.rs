//! The signals are what the manual says they are.

use std::f64::consts::TAU;

use kdi::frame::RhdMatrix;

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
