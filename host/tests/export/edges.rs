//! Digital edges, matched to segments by their own timestamps.

use kdi::frame::{Flags, Kind, TIMESTAMP_MODULUS, Values};
use kdi::recording::Part;
use kdi::spikes::{Detection, Settings};
use kdi::timeline::{LineEvent, Summary};

use crate::support::*;

/// Each segment's events as text: `+1@5` is line 1 rising at 5 ms, and brackets mean implied.
fn events_and_summary(saved: &Saved, part: &Part) -> (Vec<String>, Summary) {
    let summary = saved.summary(part).unwrap();
    let ms = |tick: i64| tick as f64 / MS as f64;
    let word = |event: &LineEvent| match *event {
        LineEvent::Gap { tick, frames, .. } => format!("lost{frames}@{}", ms(tick)),
        LineEvent::Edge {
            tick,
            bit: line,
            rising,
            implied,
            ..
        } => {
            let edge = format!(
                "{}{}@{}",
                if rising { '+' } else { '-' },
                line + 1,
                ms(tick)
            );
            if implied { format!("({edge})") } else { edge }
        }
    };
    let text = |events: &Vec<LineEvent>| Vec::from_iter(events.iter().map(word)).join(" ");
    let segments = summary.lines.iter().map(text).collect();
    (segments, summary)
}

fn events(samples: &Stream, digital: &Stream, part: &Part) -> Vec<String> {
    events_and_summary(&Saved::recording(samples, digital), part).0
}

#[test]
fn lines_start_and_end_low_and_an_edge_before_the_first_sample_is_only_the_starting_level() {
    let mut digital = Stream::at(0);
    digital
        .levels(1, 0b01)
        .levels(3, 0b11)
        .levels(10, 0b10)
        .levels(1, 0x8002);
    let expected = "(+1@1.5) (+2@1.5) -1@4 +16@14 (-2@15) (-16@15)";
    assert_eq!(
        events(Stream::at(MS * 3 / 2).samples(10), &digital, &all()),
        [expected]
    );
}

#[test]
fn edges_alternate_across_lost_digital_frames() {
    let mut digital = Stream::at(0);
    digital
        .levels(2, 0)
        .levels(2, 1)
        .lose(3)
        .levels(1, 0)
        .lose(1)
        .levels(1, 1)
        .levels(1, 0);
    let saved = Saved::recording(Stream::at(0).samples(11), &digital);
    let (events, summary) = events_and_summary(&saved, &all());
    assert_eq!(events, ["+1@2 lost3@4 -1@7 lost1@8 +1@9 -1@10"]);
    assert_eq!(
        (summary.verdict.lost_digital_frames, summary.is_clean()),
        (4, false)
    );
}

#[test]
fn a_part_gets_its_own_edges_and_the_levels_at_its_start() {
    let mut digital = Stream::at(0);
    digital
        .levels(30_000, 0)
        .levels(5, 0b101)
        .levels(3, 0b011)
        .levels(90, 0b010);
    let saved = Saved::recording(
        Stream::at(0).samples(5).lose(9_999).samples(20_100),
        &digital,
    );
    let events = |start, duration| events_and_summary(&saved, &during(start, duration)).0;
    assert_eq!(
        events(30_002, 6),
        ["(+1@30002) (+3@30002) +2@30005 -3@30005 (-1@30008) (-2@30008)"]
    );
    assert_eq!(
        events(30_005, 4),
        ["(+1@30005) +2@30005 -1@30008 (-2@30009)"]
    );
    assert_eq!(events(10, 20), [""]);
}

#[test]
fn each_run_gets_its_own_edges_and_one_without_digital_frames_has_unknown_levels() {
    let (mut samples, mut digital) = (Stream::at(0), Stream::at(0));
    samples
        .samples(9)
        .new_run(0)
        .samples(9)
        .new_run(0)
        .samples(9);
    digital
        .levels(2, 0)
        .levels(1, 1)
        .levels(6, 0)
        .new_run(0)
        .new_run(0);
    digital.levels(4, 0).levels(1, 2).levels(4, 0);
    assert_eq!(
        events(&samples, &digital, &all()),
        ["+1@2 -1@3", "lost9@0", "+2@4 -2@5"]
    );
    assert_eq!(events(&samples, &digital, &during(19, 8)), ["+2@4 -2@5"]);
}

#[test]
fn joined_recordings_with_one_run_id_keep_their_edges_apart() {
    let (mut samples, mut digital) = (Stream::at(0), Stream::at(0));
    samples.samples(9).jump_to(0).samples(9);
    digital.levels(2, 0).levels(1, 1).levels(6, 0).jump_to(0);
    digital.levels(4, 0).levels(1, 2).levels(4, 0);
    assert_eq!(
        events(&samples, &digital, &all()),
        ["+1@2 -1@3", "+2@4 -2@5"]
    );
    assert_eq!(events(&samples, &digital, &during(10, 8)), ["+2@4 -2@5"]);
}

#[test]
fn an_edge_in_a_long_gap_goes_with_the_segment_before() {
    let mut digital = Stream::at(0);
    digital.levels(500, 0).levels(10_505, 1).levels(5, 0);
    let found = events(
        Stream::at(0).samples(2).lose(11_000).samples(8),
        &digital,
        &all(),
    );
    assert_eq!(found, ["+1@500 (-1@11002)", "(+1@11002) -1@11005"]);
}

#[test]
fn a_wild_timestamp_in_either_stream_costs_no_edge() {
    for wild in [0, 5_000 * MS, 1 << 46] {
        let mut digital = Stream::at(MS);
        digital
            .levels(5, 0)
            .wild(wild, |stream| stream.levels(1, 0b10));
        digital.levels(3, 0).levels(2, 1).levels(2, 0);
        let found = events(Stream::at(MS).samples(14), &digital, &all());
        assert_eq!(found, ["+2@6 -2@7 +1@10 -1@12"], "{wild}");

        let mut samples = Stream::at(MS);
        samples
            .samples(5)
            .wild(wild, |stream| stream.samples(1))
            .samples(8);
        let found = events(
            &samples,
            Stream::at(MS).levels(9, 0).levels(2, 1).levels(2, 0),
            &all(),
        );
        assert_eq!(found, ["+1@10 -1@12"], "{wild}");
    }
}

#[test]
fn edges_are_on_the_samples_timebase_when_the_wrap_comes_between_their_starts() {
    let mut digital = Stream::at(TIMESTAMP_MODULUS - 2 * MS);
    digital.levels(1, 0).levels(4, 1).levels(4, 0);
    assert_eq!(
        events(Stream::at(0).samples(6), &digital, &all()),
        ["(+1@0) -1@3"]
    );
}

#[test]
fn a_capture_whose_frames_carry_both_kinds_has_edges() {
    let mut stream = Stream::at(0);
    for level in [0, 0, 1, 0] {
        let matrix = (Kind::RHD_MATRIX, &[0][..], 35, Values::U16(&[0; 35]));
        stream.frame(&[
            matrix,
            (Kind::ADIO_DIG, &[0x1003], 1, Values::Bits(&[level])),
        ]);
    }
    assert_eq!(
        events_and_summary(&Saved::capture(&stream), &all()).0,
        ["+1@2 -1@3"]
    );
}

#[test]
fn samples_that_the_digital_stream_does_not_cover_are_a_gap_in_it() {
    let mut digital = Stream::at(5 * MS);
    digital.levels(2, 1).levels(3, 0).levels(2, 1);
    let saved = Saved::recording(Stream::at(0).samples(20), &digital);
    for (part, expected, lost) in [
        (all(), "lost5@0 (+1@5) -1@7 +1@10 (-1@12) lost8@12", 13),
        (during(1, 3), "lost3@1", 3),
        (during(6, 5), "(+1@6) -1@7 +1@10 (-1@11)", 0),
        (during(15, 3), "lost3@15", 3),
    ] {
        let (events, summary) = events_and_summary(&saved, &part);
        assert_eq!(events, [expected]);
        assert_eq!(summary.verdict.lost_digital_frames, lost);
    }
}

#[test]
fn a_digital_drop_is_damage_only_where_timestamps_do_not_count_it() {
    for (lost, part, expected) in [
        (3, all(), (3, false)),
        (0, all(), (0, true)),
        (0, during(0, 3), (0, false)),
    ] {
        let mut digital = Stream::at(0);
        digital.levels(4, 0).lose(lost).flags = Flags::WORDS_DROPPED;
        let saved = Saved::recording(Stream::at(0).samples(9), digital.levels(5, 0));
        let summary = events_and_summary(&saved, &part).1;
        assert_eq!(
            (summary.verdict.lost_digital_frames, summary.verdict.damaged),
            expected
        );
    }
}

#[test]
fn a_wild_timestamp_gives_spike_detection_no_second_edge_and_no_second_run() {
    for (before, wild) in [(5, 0), (5, 5_000 * MS), (5, 1 << 46), (0, 1 << 46)] {
        let (mut samples, mut digital) = (Stream::at(MS), Stream::at(MS));
        let flat = |_, _| 0;
        samples
            .cadence(MS as u32 / 10, 1)
            .signal(10 * before, flat)
            .wild(wild, |stream| stream.signal(1, flat))
            .signal(150, flat);
        digital.levels(9, 0).levels(2, 1).levels(20, 0);
        let saved = Saved::recording(&samples, &digital);
        let found =
            Detection::run(&saved.input, &Settings::default(), true, &mut unwatched).unwrap();
        let times: Vec<Vec<_>> = (found.runs.iter())
            .map(|run| run.spikes.iter().map(|spike| spike.time).collect())
            .collect();
        assert_eq!((times, found.edges), (vec![vec![9.0]], 1), "{wild}");
    }
}
