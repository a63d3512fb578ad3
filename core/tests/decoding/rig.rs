//! What a rig needs: a CRC unit, a bound on work, checks on time, and frames from samples.

use std::cell::Cell;

use fastrand::Rng;
use kdi_core::extract::{self, Order};
use kdi_core::frame::*;
use kdi_core::stream::{Block, Decoder, Period};

use crate::support::*;

/// The period after these frames, which reads of any size must agree on.
fn period_of(frames: &[Vec<u8>]) -> Period {
    let bytes = frames.concat();
    let [whole, bytewise] = [usize::MAX, 1].map(|read_bytes| {
        let mut decoder = Decoder::new([0; 512]).unwrap();
        assert_eq!(decoder.period(), None);
        for mut read in bytes.chunks(read_bytes) {
            while decoder.decode(&mut read, 64).is_some() {}
        }
        decoder.period().unwrap()
    });
    assert_eq!(whole, bytewise);
    whole
}

fn frames_at(timestamps: impl IntoIterator<Item = u64>) -> Vec<Vec<u8>> {
    let frame = |timestamp| rhd_frame(at(timestamp), 1);
    timestamps.into_iter().map(frame).collect()
}

#[test]
fn a_clock_that_sticks_goes_back_or_hurries_is_not_clean() {
    for (third, expected) in [
        (PERIOD, (1, 0, 0)),
        (PERIOD - 1, (0, 1, 0)),
        (PERIOD + 9, (0, 0, 1)),
    ] {
        let counters = decode(&frames_at([0, PERIOD, third, third + PERIOD]).concat()).counters;
        let found = (
            counters.stuck_timestamps,
            counters.backward_timestamps,
            counters.early_timestamps,
        );
        assert_eq!((found, counters.lost_frames), (expected, 0));
        assert!(counters.any_damage());
    }
    let wrapping = frames_at([TIMESTAMP_MODULUS - PERIOD, 0, PERIOD]);
    assert!(!decode(&wrapping.concat()).counters.any_damage());
}

#[test]
fn the_measured_period_shows_a_clock_that_is_not_the_declared_one() {
    for step in [0, PERIOD, PERIOD + 34, 3 * PERIOD] {
        let period = period_of(&frames_at((0..300).map(|index| index * step)));
        assert_eq!((period.declared, period.steps), (CADENCE, 299));
        assert_eq!(period.measured(), Some(step as f64));
    }
}

#[test]
fn damage_and_an_earlier_run_are_left_out_of_the_measured_period() {
    let mut frames = frames_at((0..5).map(|index| index * 7));
    frames.extend((0..10).map(|index| {
        let flags = if index == 8 {
            Flags::WORDS_DROPPED
        } else {
            Flags::NONE
        };
        let timestamp = (index + 50 * u64::from(index >= 8)) * PERIOD;
        rhd_frame(
            Header {
                run_id: 1,
                flags,
                ..at(timestamp)
            },
            1,
        )
    }));
    frames[9][70] ^= 1;
    let period = period_of(&frames);
    assert_eq!((period.steps, period.ticks), (6, 6 * PERIOD));
}

#[test]
fn a_bound_on_work_holds_for_repeated_headers_and_changes_no_result() {
    const CARRY: usize = 2360;
    let mut rng = Rng::with_seed(9);
    for _ in 0..60 {
        let mut bytes = Vec::new();
        for frame in steady_frames(6, 32) {
            bytes.extend(frame[..rng.usize(4..40)].repeat(rng.usize(..150)));
            bytes.extend(rhd_frame(at(bytes.len() as u64), rng.u16(1..=32)));
        }
        let allowance = rng.usize(1..3000);
        let checked = Cell::new(0);
        let unit = |bytes: &[u8]| {
            checked.set(checked.get() + bytes.len());
            SoftwareCrc.checksum(bytes)
        };
        let mut decoder = Decoder::with_crc([0; CARRY], unit).unwrap();
        let mut report = Report::default();
        for mut read in bytes.chunks(512).map(Some).chain([None]) {
            loop {
                decoder.allow(Some(allowance));
                while let Some(event) = match &mut read {
                    Some(read) => decoder.decode(read, 1),
                    None => decoder.finish(),
                } {
                    report.note(event);
                }
                assert!(checked.take() < allowance + CARRY);
                if !decoder.is_paused() {
                    break;
                }
            }
        }
        report.counters = *decoder.counters();
        assert_eq!(report.frames.len(), 6);
        assert_eq!(report, decode_reads(&bytes, CARRY, || usize::MAX));
    }
}

#[test]
fn a_bound_on_work_holds_in_one_long_read_of_noise() {
    let mut decoder = Decoder::new([0; 200]).unwrap();
    decoder.allow(Some(500));
    let mut noise = &[0; 10_000][..];
    assert!(decoder.decode(&mut noise, 1).is_none() && decoder.is_paused());
    assert_eq!(noise.len(), 10_000 - 600);
}

#[test]
fn samples_come_back_from_their_frame_as_they_went_in() {
    let mut rng = Rng::with_seed(10);
    for lanes in 0..=33 {
        let lane_ids: Vec<u16> = (0..lanes).collect();
        let amplifier: Vec<i16> = (0..lanes * 32).map(|_| rng.i16(..)).collect();
        let aux = |_| Aux {
            temperature: rng.u16(..),
            supply: rng.u16(..),
            previous_adc: rng.u16(..),
        };
        let aux: Vec<Aux> = (0..lanes).map(aux).collect();
        let spec = SamplesSpec {
            lane_ids: &lane_ids,
            cadence: CADENCE,
            amplifier: &amplifier,
            aux: &aux,
        };
        let mut out = vec![0xee; RhdMatrix::frame_bytes(lanes)];
        assert_eq!(
            encode_samples(&at(5), spec, &mut SoftwareCrc, &mut out),
            Ok(out.len())
        );

        let block = Block::from(Frame::parse(&out).unwrap());
        let (mut found, mut found_aux) =
            (vec![0; amplifier.len()], vec![Aux::default(); aux.len()]);
        extract::amplifier_i16(&block, Order::Interleaved, &mut found).unwrap();
        extract::aux(&block, &mut found_aux).unwrap();
        assert_eq!((&found, &found_aux), (&amplifier, &aux));
        assert_eq!(block.first().amplifier_channels(), amplifier.len());

        let short = SamplesSpec {
            amplifier: &[0; 31],
            ..spec
        };
        let refusal = encode_samples(&at(5), short, &mut SoftwareCrc, &mut out);
        assert_eq!(refusal, Err(EncodeError::BodyShape));
    }
}

#[test]
fn only_a_lone_well_shaped_matrix_has_amplifier_channels() {
    let (matrix, levels) = (rhd_section(&[0], &[0; 35]), digital_section(&[1], &[1]));
    let two_rows = SectionSpec {
        rows: 2,
        values: Values::U16(&[0; 2]),
        ..matrix
    };
    let wide = SectionSpec {
        values: Values::U32(&[0; 35]),
        ..matrix
    };
    let channels = |sections: &[_]| {
        Frame::parse(&encoded(at(0), sections))
            .unwrap()
            .amplifier_channels()
    };
    assert_eq!(channels(&[levels, matrix]), 32);
    for sections in [&[][..], &[levels], &[matrix, matrix], &[two_rows], &[wide]] {
        assert_eq!(channels(sections), 0);
    }
}
