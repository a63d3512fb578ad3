//! The detector's interface: chunks, clocks, delays and misuse.

use std::iter;
use std::time::Duration;

use kdi::spikes::{DetectError, Detector, Settings, Sign};

use crate::synthetic::{PERIOD, RATE, Signal};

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
    let bands = [(300.0, 6000.0), (150.0, 3000.0), (400.0, 20_000.0)];
    for ((low_hz, high_hz), live) in bands
        .into_iter()
        .flat_map(|band| [(band, false), (band, true)])
    {
        let settings = Settings {
            low_hz,
            high_hz,
            live,
            ..Settings::default()
        };
        let whole = signal.crossings(&settings, || 15_000);
        assert!(whole.len() > 250, "{} with {settings:?}", whole.len());
        assert!(whole.is_sorted_by_key(|found| (found.timestamp, found.node_id)));
        assert_eq!(signal.crossings(&settings, || 1), whole);
        assert_eq!(signal.crossings(&settings, || random.usize(..300)), whole);
    }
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
            sign: [Sign::Negative, Sign::Positive, Sign::Both][random.usize(..3)],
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
        assert!(
            iter::from_fn(|| detector.pop()).all(|found| match settings.sign {
                Sign::Negative => found.amplitude < 0.0,
                Sign::Positive => found.amplitude > 0.0,
                Sign::Both => found.amplitude != 0.0,
            })
        );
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
