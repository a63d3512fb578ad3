//! Choosing channels and stretches of time.

use std::collections::HashSet;
use std::ops::ControlFlow;

use kdi::export::Format;
use kdi::signal::Channels;

use crate::support::*;

#[test]
fn channels_come_in_the_order_asked_for_by_index_or_name() {
    let saved = Saved::capture(Stream::at(9).lanes([1, 0x32]).samples(1));
    let chosen = |list| saved.raw(choosing(list, all()), false);
    let values = |channels: &[usize]| {
        channels
            .iter()
            .map(|&one| value(9, one))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        chosen("40, 2-4,3,S3U2C31,s0u1c0"),
        values(&[40, 2, 3, 4, 63, 0])
    );
    assert_eq!(chosen("s3u2"), values(&Vec::from_iter(32..64)));
    assert_eq!(chosen("0-2"), values(&[0, 1, 2]));
}

#[test]
fn a_list_that_names_no_channel_is_refused() {
    for list in [
        "", "1,", "4-2", "-1", "1-", "a", "s0", "s0u16", "s0u0c32", "s4096u0", "1.5",
    ] {
        assert!(list.parse::<Channels>().is_err(), "{list}");
    }
    let saved = Saved::capture(Stream::at(0).lanes([1]).samples(1));
    for (list, named) in [
        ("30-99999999999", "channel 99999999999"),
        ("s0u0c01", "s0u0"),
    ] {
        let message = saved
            .summary(&choosing(list, all()))
            .unwrap_err()
            .to_string();
        assert!(
            message.starts_with(named) && message.ends_with("0-31 (s0u1c00 to s0u1c31)"),
            "{message}"
        );
    }
}

#[test]
fn a_part_takes_its_start_and_leaves_its_end() {
    let saved = Saved::capture(Stream::at(77).cadence(10_000, 3).samples(100));
    let timestamps = (30..60).map(|frame| 77 + frame * 10_000 / 3);
    assert_eq!(saved.raw(during(1, 1), false), rows(timestamps, 32));
    assert_refused(saved.summary(&during(4, 1)), "holds no sample");
    assert_refused(saved.summary(&during(0, 0)), "holds no sample");
}

#[test]
fn a_part_inside_a_gap_holds_the_last_good_frame() {
    let saved = Saved::capture(Stream::at(0).samples(3).lose(10).samples(3));
    assert_eq!(saved.raw(during(5, 2), false), rows([2 * MS; 2], 32));
    assert_eq!(saved.raw(during(12, 2), false), rows([2 * MS, 13 * MS], 32));
}

#[test]
fn a_late_start_reads_little_of_the_file() {
    let mut stream = Stream::at(0);
    stream.lanes(0..32).signal(4_000, |_, _| 0).lose(77);
    stream
        .signal(2_000, |_, _| 0)
        .new_run(MS)
        .signal(6_000, |_, _| 0)
        .samples(20);
    let saved = Saved::capture(&stream);
    let mut reads = HashSet::new();
    let mut count = |position| {
        reads.insert(position);
        ControlFlow::Continue(())
    };
    let part = during(12_080, 2);
    saved
        .input
        .read(&part, &mut count)
        .unwrap()
        .finish()
        .unwrap();
    // Reading it all would take over 200.
    assert!(reads.len() < 30, "{}", reads.len());
    assert_eq!(saved.raw(part, false), rows([6_004 * MS, 6_005 * MS], 1024));
}

#[test]
fn a_part_is_the_same_samples_as_in_the_whole_whatever_the_seek_passes() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut stream = Stream::at(random.u64(..MS));
        stream.lanes(0..32);
        for _ in 0..8 {
            stream.samples(random.usize(2..700));
            match random.u8(..5) {
                0 => stream.new_run(random.u64(..MS)),
                1 => stream.jump_to(0),
                _ => stream.lose(random.u64(1..40)),
            };
            if random.bool() {
                stream.bytes.extend(vec![0x55; random.usize(..9_000)]);
            }
        }
        let saved = Saved::capture(&stream);
        let exported = |name: &str, part| -> Vec<i16> {
            let report = saved
                .export(name, &options(Format::Raw, choosing("1000", part)))
                .unwrap();
            report
                .paths
                .iter()
                .flat_map(|path| samples_in(path))
                .collect()
        };
        let whole = exported("whole", all());
        for attempt in 0..25 {
            let start = random.usize(..whole.len());
            let end = whole.len().min(start + random.usize(1..200));
            let part = exported(
                &format!("part{attempt}"),
                during(start as u64, (end - start) as u64),
            );
            assert_eq!(part, whole[start..end], "seed {seed}, from {start}");
        }
    }
}

#[test]
fn a_read_that_is_cancelled_loses_nothing() {
    use kdi::signal::{Samples, Source};
    use std::ops::ControlFlow::{Break, Continue};

    let mut stream = Stream::at(0);
    let saved = Saved::capture(stream.lanes(0..32).samples(3_000).lose(2).samples(3_000));
    for band in [None, "10-".parse().ok()] {
        let mut part = choosing("0-31", all());
        part.filters.band = band;
        let (mut calls, mut cancels, mut codes) = (0, 0, Vec::<i16>::new());
        let every_other = |_| {
            calls += 1;
            if calls % 2 == 0 {
                Break(())
            } else {
                Continue(())
            }
        };
        let mut source = saved.input.read(&part, every_other).unwrap();
        let mut samples = Samples::with_rows(700);
        loop {
            match source.read(&mut samples, std::time::Duration::MAX) {
                Ok(true) => codes.extend(samples.codes()),
                Ok(false) => break,
                Err(error) => {
                    assert_eq!(error.kind(), kdi::ErrorKind::Cancelled);
                    cancels += 1;
                }
            }
        }
        assert!(cancels >= 4 && codes == saved.raw(part, false));
    }
}
