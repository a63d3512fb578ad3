//! Where segments begin, and what wild timestamps can and cannot do.

use kdi::export::Format;
use kdi::frame::{Flags, Kind, TIMESTAMP_MODULUS, Values};
use kdi::recording::{Input, MAX_SEGMENTS};
use kdi::signal::Break;
use serde_json::json;

use crate::support::*;

/// Each segment's cause, samples and filled samples.
fn shape(stream: &Stream) -> Vec<(Option<Break>, u64, u64)> {
    let summary = Saved::capture(stream).summary(&all()).unwrap();
    let segments = summary.segments.iter();
    segments
        .map(|segment| (segment.cause, segment.samples, segment.filled))
        .collect()
}

#[test]
fn each_kind_of_break_starts_a_segment() {
    let mut stream = Stream::at(5);
    stream.samples(3).new_run(9).samples(4);
    stream.flags = Flags::FIRST_OF_RUN;
    stream.lose(20).samples(2).cadence(50_000, 1).samples(5);
    stream.lanes([0, 17]).samples(6).jump_to(100).samples(17);
    stream.lose(20_001).samples(8);
    let expected = [
        (None, 3, 0),
        (Some(Break::NewRun), 4, 0),
        (Some(Break::NewRun), 2, 0),
        (Some(Break::Rate), 5, 0),
        (Some(Break::Lanes), 6, 0),
        (Some(Break::Disorder), 17, 0),
        (Some(Break::LongGap), 8, 0),
    ];
    assert_eq!(shape(&stream), expected);
    let summary = Saved::capture(&stream).summary(&all()).unwrap();
    let runs: Vec<_> = summary.segments.iter().map(|segment| segment.run).collect();
    assert_eq!(runs, [0, 1, 1, 1, 1, 2, 2]);
    assert_eq!(
        (summary.verdict.lost_frames, summary.segments[5].lost_after),
        (20_001, 20_001)
    );
}

#[test]
fn a_gap_of_exactly_ten_seconds_is_filled_at_the_full_rate_and_width() {
    let mut stream = Stream::at(0);
    stream.cadence(10_000, 3).lanes(0..32);
    stream.samples(2).lose(300_000).samples(2);
    assert_eq!(shape(&stream), [(None, 300_004, 300_000)]);
}

#[test]
fn a_repeated_or_early_frame_never_shifts_those_after_it() {
    for step in [0, MS / 3] {
        let mut stream = Stream::at(0);
        stream.samples(5).jump_to(4 * MS + step).samples(3);
        assert_eq!(
            shape(&stream),
            [(None, 5, 0), (Some(Break::Disorder), 3, 0)]
        );
    }
}

#[test]
fn the_wrap_is_no_break_even_inside_a_gap() {
    for lost in [0, 4] {
        let start = TIMESTAMP_MODULUS - 3 * MS + 1;
        let saved = Saved::capture(Stream::at(start).samples(2).lose(lost).samples(50));
        assert_eq!(saved.summary(&all()).unwrap().verdict.lost_frames, lost);
        let late = &saved.summary(&during(20, 5)).unwrap().segments[0];
        assert_eq!(late.first_tick as u64, start + 20 * MS);
        assert_eq!(saved.raw(during(20, 1), false), rows([start + 20 * MS], 32));
    }
}

#[test]
fn one_wild_timestamp_does_not_move_the_time_of_later_frames() {
    for wild in [0, 5_000 * MS, 1 << 46, TIMESTAMP_MODULUS - 1] {
        let mut stream = Stream::at(1_000 * MS);
        stream
            .samples(10)
            .wild(wild, |stream| stream.samples(1))
            .samples(30);
        let saved = Saved::capture(&stream);
        let summary = saved.summary(&during(20, 5)).unwrap();
        let last = summary.segments.last().unwrap();
        assert_eq!(
            (last.first_tick as u64, last.samples, last.run),
            (1_020 * MS, 5, 0),
            "{wild}"
        );
    }
}

#[test]
fn many_long_gaps_get_only_a_bounded_amount_of_filler() {
    let mut stream = Stream::at(0);
    stream.cadence(10_000, 3).lanes(0..32);
    for _ in 0..100 {
        stream.samples(2).lose(290_000);
    }
    let segments = shape(&stream);
    assert_eq!(
        segments.iter().map(|segment| segment.2).sum::<u64>(),
        290_000
    );
    assert_eq!(segments[1..], [(Some(Break::TooMuchFiller), 2, 0); 98]);
}

#[test]
fn a_wild_cadence_gets_no_filler() {
    let mut stream = Stream::at(0);
    stream
        .cadence(1, 1)
        .samples(2)
        .jump_to(9_000 * MS)
        .samples(2);
    assert_eq!(
        shape(&stream),
        [(None, 2, 0), (Some(Break::TooMuchFiller), 2, 0)]
    );
}

#[test]
fn a_link_that_delivers_one_frame_in_twenty_stays_one_segment() {
    let mut stream = Stream::at(0);
    for _ in 0..70_000 {
        stream.samples(1).lose(19);
    }
    assert_eq!(shape(&stream), [(None, 1_399_981, 1_329_981)]);
}

#[test]
fn more_segments_than_the_limit_are_refused() {
    let mut stream = Stream::at(0);
    for _ in 0..MAX_SEGMENTS {
        stream.new_run(0).samples(1);
    }
    assert_eq!(shape(&stream).len(), MAX_SEGMENTS);
    let refused = Saved::capture(stream.new_run(0).samples(1)).summary(&all());
    assert_refused(refused, "more than 10000 segments");
}

#[test]
fn a_frame_of_the_wrong_shape_is_a_gap_and_damage() {
    let mut stream = Stream::at(0);
    let odd = (Kind::RHD_MATRIX, &[0][..], 2, Values::U16(&[1, 2]));
    stream.samples(2).frame(&[odd]).samples(2);
    let summary = Saved::capture(&stream).summary(&all()).unwrap();
    assert_eq!(
        (
            summary.segments[0].samples,
            summary.verdict.lost_frames,
            summary.verdict.damaged
        ),
        (5, 1, true)
    );
}

#[test]
fn damage_counts_only_inside_the_part() {
    let mut stream = Stream::at(0);
    stream.samples(30).bytes[10 * 136 + 60] ^= 1;
    stream.bytes.truncate(30 * 136 - 5);
    let saved = Saved::capture(&stream);
    let clean = |start, duration| saved.summary(&during(start, duration)).unwrap().is_clean();
    assert_eq!(
        [clean(0, 9), clean(5, 10), clean(12, 10), clean(12, 100)],
        [true, false, true, false]
    );
}

#[test]
fn frames_that_only_the_recorder_knew_to_be_lost_are_counted() {
    let mut saved = Saved::recording(Stream::at(0).samples(10), &Stream::at(0));
    let mut facts = saved.json("in/recording.json");
    let totals = |lost| json!({"bytes": 0, "lost_at_start": lost * 100, "lost_at_end": lost, "host_dropped_frames": 0, "device_overrun": false});
    facts["end"] = json!({"error": null, "samples": totals(7), "digital": totals(0)});
    std::fs::write(saved.path("in/recording.json"), facts.to_string()).unwrap();
    saved.input = Input::open(saved.path("in")).unwrap();
    let lost = |part| saved.summary(&part).unwrap().verdict.lost_frames;
    assert_eq!(
        [lost(all()), lost(during(1, 11)), lost(during(1, 5))],
        [707, 2, 0]
    );
    saved.export("out", &options(Format::Raw, all())).unwrap();
    let rows = "\n1,-700,700,-0.70000000,0.70000000,0\n1,10,7,0.01000000,0.00700000,0\n";
    assert!(saved.text("out.gaps.csv").ends_with(rows));
}

#[test]
fn a_part_that_starts_in_a_long_gap_lists_its_share() {
    let saved = Saved::capture(Stream::at(0).samples(2).lose(11_000).samples(5));
    let options = options(Format::OpenEphys, during(11_000, 5));
    assert_eq!(
        saved
            .export("out", &options)
            .unwrap()
            .summary
            .verdict
            .lost_frames,
        2
    );
    let row = "filled\n1,-2,2,11.00000000,0.00200000,0\n";
    assert!(saved.text("out/gaps.csv").ends_with(row));
}

#[test]
fn a_digital_capture_has_no_samples() {
    let refused = Saved::capture(Stream::at(0).levels(5, 1)).summary(&all());
    assert_refused(refused, "holds no amplifier samples");
}

#[test]
fn any_order_of_timestamps_keeps_every_frame_and_exports() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut streams = [Stream::at(0), Stream::at(0)];
        for _ in 0..12 {
            for stream in &mut streams {
                match random.u8(..6) {
                    0 => stream.jump_to(random.u64(..TIMESTAMP_MODULUS)),
                    1 => stream.jump_to(TIMESTAMP_MODULUS - random.u64(..5 * MS)),
                    2 => stream.jump_to(random.u64(..50 * MS)),
                    3 => stream.new_run(random.u64(..MS)),
                    4 => stream.cadence(
                        [1, 100_000, u32::MAX][random.usize(..3)],
                        [1, u16::MAX][random.usize(..2)],
                    ),
                    _ => stream.lose(random.u64(..9)),
                };
            }
            streams[0].samples(random.usize(1..3));
            streams[1].levels(random.usize(1..3), random.u16(..));
        }
        let saved = Saved::recording(&streams[0], &streams[1]);
        // Open Ephys has the most files to sync.
        let format = match seed % 10 {
            0 => Format::OpenEphys,
            1..5 if cfg!(feature = "hdf5") => Format::Nwb,
            _ => Format::Raw,
        };
        let options = options(format, choosing("0", all()));
        let segments = saved.export("out", &options).unwrap().summary.segments;
        let real: u64 = segments
            .iter()
            .map(|segment| segment.samples - segment.filled)
            .sum();
        assert_eq!(real as usize, streams[0].bytes.len() / 136, "seed {seed}");
        #[cfg(feature = "plot")]
        if seed % 10 == 0 {
            kdi::plot::to_path(
                &saved.input,
                saved.path("out.svg"),
                &options.part,
                &mut unwatched,
            )
            .unwrap();
        }
    }
}
