//! False timestamps on a live stream, and a live reader as a source.

use std::time::Duration;

use kdi::acquire::{Buffers, Totals};
use kdi::frame::{Flags, seal};
use kdi::signal::{Samples, Source};
use kdi::{Device, ErrorKind};

use crate::rig::{PATIENCE, Rig, Via, digital, samples};
use crate::spy::{PERIOD, Spy, frame, frame_with, frames};

fn stamped(number: u64, timestamp: u64) -> Vec<u8> {
    let mut bytes = frame(number);
    bytes[8..16].copy_from_slice(&timestamp.to_le_bytes());
    seal(&mut bytes);
    bytes
}

fn playing(bytes: &[u8], size: usize) -> Device {
    let mut spy = Spy::playing(bytes.chunks(size).map(<[u8]>::to_vec));
    spy.ends_with_script = true;
    spy.open().0
}

/// Checks that frame `n` comes with the code and the time of frame `n`.
fn read_in_place(device: &Device, limit: Option<u64>) -> Totals {
    let mut reader = samples(device, 1, limit);
    let (mut codes, mut ticks, mut next) = ([0; 32 * 50], [0; 50], 0);
    loop {
        let buffers = Buffers {
            codes: Some(&mut codes),
            timestamps: Some(&mut ticks),
            ..Buffers::default()
        };
        let Some(chunk) = reader.read(buffers, PATIENCE).unwrap() else {
            return reader.totals();
        };
        next += chunk.lost.total();
        assert!(chunk.frames == 0 || chunk.timestamp == ticks[0]);
        for row in 0..chunk.frames {
            assert_eq!(
                (codes[32 * row], ticks[row]),
                (next as i16, 5000 + next * PERIOD)
            );
            next += 1;
        }
    }
}

#[test]
fn wild_timestamps_keep_their_places_and_do_not_end_a_capture() {
    for (count, base) in [(1, 500_000_000), (2, 1 << 40), (16, 1 << 33), (3, 17)] {
        let wild =
            (100..100 + count).flat_map(|number| stamped(number, base + number * PERIOD / 2));
        let bytes = [frames(0..100), wild.collect(), frames(100 + count..400)].concat();
        let totals = read_in_place(&playing(&bytes, 999), Some(300));
        let counts = (totals.frames, totals.lost.total(), totals.bad_timestamps);
        assert_eq!(counts, (300, 0, count));
        assert!(!totals.is_clean() && totals.verdict().bad_timestamps == count);
    }
}

#[test]
fn a_frame_that_is_on_time_never_waits_for_a_later_one() {
    let (device, _) = Spy::playing([frames(0..2), frames(2..3), frames(3..4)]).open();
    let mut reader = samples(&device, 1, None);
    device.wait(Duration::from_millis(20)).unwrap();
    assert_eq!(reader.waiting_frames(), 4);
    let chunk = reader.read_frames(99, Duration::ZERO, |_| {}).unwrap();
    assert_eq!((chunk.unwrap().frames, reader.waiting_frames()), (4, 0));
}

/// Frames from 0 to 600 with gaps, damage and false timestamps, and which of them are intact.
fn troubled(random: &mut fastrand::Rng) -> (Vec<u8>, Vec<bool>, u64) {
    let (mut bytes, mut intact, mut wild) = (frames(0..20), vec![true; 20], 0);
    while intact.len() < 600 {
        let (from, count) = (intact.len() as u64, random.u64(1..=16));
        let kind = random.u8(..3);
        for number in from..from + count {
            match kind {
                0 => {}
                1 => bytes.extend(&frame(number)[..100]),
                _ => bytes.extend(stamped(number, random.u64(1 << 35..1 << 39))),
            }
            intact.push(kind == 2);
            wild += u64::from(kind == 2);
        }
        let calm = random.u64(18..60);
        bytes.extend(frames(from + count..from + count + calm));
        intact.extend((0..calm).map(|_| true));
    }
    (bytes, intact, wild)
}

#[test]
fn chunks_and_a_source_agree_with_the_model_whatever_befalls_the_stream() {
    for seed in 0..25 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (bytes, intact, wild) = troubled(&mut random);
        let totals = read_in_place(&playing(&bytes, random.usize(16..3000)), None);
        let good = intact.iter().filter(|&&is_intact| is_intact).count() as u64;
        let counts = (totals.frames, totals.lost.total(), totals.bad_timestamps);
        assert_eq!(
            counts,
            (good, intact.len() as u64 - good, wild),
            "seed {seed}"
        );

        let (device, limit) = (
            playing(&bytes, random.usize(16..3000)),
            random.usize(1..600),
        );
        let reader = samples(&device, 1, limit as u64);
        let mut source = reader.into_source(Some(&"5,0-1".parse().unwrap())).unwrap();
        let (mut chunk, mut next) = (Samples::with_rows(random.usize(1..40)), 0);
        while source.read(&mut chunk, PATIENCE).unwrap() {
            for row in 0..chunk.rows() {
                let is_filler = chunk.gaps().iter().any(|gap| gap.contains(&row));
                let last_good = intact[..=next].iter().rposition(|&good| good).unwrap();
                assert_eq!(
                    (chunk.first() as usize + row, is_filler),
                    (next, !intact[next])
                );
                assert_eq!(chunk.codes()[3 * row..][..3], [last_good as i16; 3]);
                assert_eq!(chunk.ticks()[row] as u64, 5000 + next as u64 * PERIOD);
                next += 1;
            }
        }
        assert_eq!(next, limit, "seed {seed}");
    }
}

#[test]
fn a_source_gives_the_chosen_channels_from_where_its_reader_stood() {
    let rig = Rig::new(Via::Sim, "");
    let device = rig.open();
    let mut reader = samples(&device, 0b10010, 500);
    reader.read_frames(100, PATIENCE, |_| {}).unwrap();
    let mut source = reader
        .into_source(Some(&"s1u0c07,3".parse().unwrap()))
        .unwrap();
    assert_eq!(source.signal().unwrap().channels[1].name(), "s0u1c03");
    let (mut chunk, mut codes, truth) = (Samples::default(), Vec::new(), rig.simulator.truth());
    while source.read(&mut chunk, PATIENCE).unwrap() {
        codes.extend_from_slice(chunk.codes());
    }
    let row = |frame| [truth.amplifier(4, 7, frame), truth.amplifier(1, 3, frame)];
    assert_eq!(codes, Vec::from_iter((100..500).flat_map(row)));

    let absent = samples(&device, 1, None).into_source(Some(&"s3u0".parse().unwrap()));
    for refused in [absent, digital(&device, None).into_source(None)] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Argument);
    }
}

#[test]
fn a_source_begins_a_segment_where_the_lanes_change() {
    let wider = (30..70).flat_map(|number| frame_with(number, Flags::NONE, &[&[0, 1]]));
    let device = playing(&[frames(0..30), wider.collect()].concat(), 5000);
    let mut source = samples(&device, 1, None).into_source(None).unwrap();
    let (mut chunk, mut seen) = (Samples::default(), Vec::new());
    while source.read(&mut chunk, PATIENCE).unwrap() {
        let signal = chunk.signal();
        seen.push((
            signal.segment.index,
            signal.channels.len(),
            chunk.first(),
            chunk.rows(),
        ));
    }
    assert_eq!(seen, [(0, 32, 0, 30), (1, 64, 0, 40)]);
}
