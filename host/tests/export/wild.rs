//! Which jumps in time are believed.

use kdi::frame::{Flags, TIMESTAMP_MODULUS};
use kdi::recording::{Recording, Slice};
use kdi::signal::Break;

use crate::support::*;

const HOUR: u64 = 3_600_000 * MS;

/// Each segment's cause and samples, then the lost frames and the bad timestamps.
fn judged(stream: &Stream) -> (Vec<(Option<Break>, u64)>, u64, u64) {
    let summary = Saved::capture(stream).summary(&all()).unwrap();
    let segments = summary.segments.iter().map(|one| (one.cause, one.samples));
    let verdict = summary.verdict;
    (
        segments.collect(),
        verdict.lost_frames,
        verdict.bad_timestamps,
    )
}

/// Adds frames that are each stamped `shift` ticks late.
fn late(stream: &mut Stream, frames: usize, shift: u64) -> &mut Stream {
    for _ in 0..frames {
        stream.wild(stream.tick().wrapping_add(shift), |stream| {
            stream.samples(1)
        });
    }
    stream
}

#[test]
fn sixteen_wild_frames_keep_their_places_and_seventeen_are_believed() {
    let stream = |wild| judged(late(Stream::at(0).samples(30), wild, HOUR).samples(30));
    assert_eq!(stream(MAX_WILD_FRAMES), (vec![(None, 76)], 0, 16));
    let segments = vec![
        (None, 30),
        (Some(Break::LongGap), 17),
        (Some(Break::Disorder), 30),
    ];
    assert_eq!(stream(MAX_WILD_FRAMES + 1), (segments, 3_600_000, 0));
}

#[test]
fn a_wild_frame_beside_a_real_gap_hides_neither() {
    let before = judged(
        late(Stream::at(0).samples(30), 1, 5_000 * MS)
            .lose(5)
            .samples(30),
    );
    assert_eq!(before, (vec![(None, 66)], 5, 1));
    // The wild frame's time lies inside the gap, so it too would fit the old timeline.
    let mut stream = Stream::at(0);
    stream.samples(30).lose(1_000).samples(3);
    stream
        .wild(500 * MS, |stream| stream.samples(1))
        .samples(30);
    assert_eq!(judged(&stream), (vec![(None, 1_064)], 1_000, 1));
}

#[test]
fn wild_frames_before_a_long_gap_do_not_lengthen_it() {
    for lost in [1_000, 20_000] {
        let mut stream = Stream::at(2 * HOUR);
        late(stream.samples(30), 3, TIMESTAMP_MODULUS - HOUR);
        let (_, found, bad) = judged(stream.lose(lost).samples(30));
        assert_eq!((found, bad), (lost, 3));
    }
}

#[test]
fn up_to_sixteen_wild_first_frames_do_not_set_the_clock() {
    for shift in [50 * MS, 5_000 * MS, HOUR, TIMESTAMP_MODULUS - HOUR] {
        for wild in [1, 2, 3, MAX_WILD_FRAMES as u64] {
            let mut stream = Stream::at(2 * HOUR);
            late(&mut stream, wild as usize, shift).samples(30);
            assert_eq!(judged(&stream), (vec![(None, wild + 30)], 0, wild));
            let summary = Saved::capture(&stream).summary(&all()).unwrap();
            assert_eq!(summary.segments[0].first_tick as u64, 2 * HOUR);
        }
    }
    let mut stream = Stream::at(0);
    late(&mut stream, MAX_WILD_FRAMES + 1, HOUR).samples(30);
    let believed = vec![(None, 17), (Some(Break::Disorder), 30)];
    assert_eq!(judged(&stream), (believed, 0, 0));
}

#[test]
fn real_gaps_among_the_first_frames_do_not_discredit_them() {
    let mut stream = Stream::at(0);
    stream.samples(3).lose(6_000).samples(3).lose(6_000);
    let filled = vec![(None, 12_046)];
    assert_eq!(judged(stream.samples(40)), (filled, 12_000, 0));

    let mut stream = Stream::at(0);
    stream.samples(3).lose(20_000).flags = Flags::WORDS_DROPPED;
    let flagged = vec![(None, 3), (Some(Break::LongGap), 40)];
    assert_eq!(judged(stream.samples(40)), (flagged, 20_000, 0));

    let mut stream = Stream::at(0);
    stream.samples(30).lanes([0, 1]).samples(3).lose(20_000);
    let (_, lost, bad) = judged(stream.samples(40));
    assert_eq!((lost, bad), (20_000, 0));
}

#[test]
fn a_last_frame_is_believed_only_after_a_short_or_a_flagged_gap() {
    let last = |lost, flags| {
        let mut stream = Stream::at(0);
        stream.samples(30).lose(lost).flags = flags;
        judged(stream.samples(1))
    };
    assert_eq!(last(5_000, Flags::NONE), (vec![(None, 31)], 0, 1));
    assert_eq!(last(100, Flags::NONE), (vec![(None, 131)], 100, 0));
    assert_eq!(
        last(5_000, Flags::WORDS_DROPPED),
        (vec![(None, 5_031)], 5_000, 0)
    );
}

#[test]
fn a_stuck_clock_is_bad_timestamps_and_not_a_segment_a_frame() {
    let mut stream = Stream::at(0);
    stream.samples(30);
    for _ in 0..500 {
        stream.wild(29 * MS, |stream| stream.samples(1));
    }
    assert_eq!(judged(stream.samples(30)), (vec![(None, 560)], 0, 500));
}

#[test]
fn a_rate_flag_without_a_new_cadence_is_no_break_and_hides_no_loss() {
    let mut stream = Stream::at(0);
    stream.samples(100).lose(50).flags = Flags::RATE_EVENT;
    assert_eq!(judged(stream.samples(100)), (vec![(None, 250)], 50, 0));
}

#[test]
fn bursts_that_outnumber_the_true_first_frames_are_still_false() {
    let early = (2_000 * MS).wrapping_neg();
    let mut stream = Stream::at(HOUR);
    late(late(stream.samples(1), 9, early).samples(2), 9, early).samples(30);
    assert_eq!(judged(&stream), (vec![(None, 51)], 0, 18));
    let mut stream = Stream::at(HOUR);
    late(stream.samples(1), 8, early).samples(12);
    assert_eq!(judged(&stream), (vec![(None, 21)], 0, 8));
}

#[test]
fn sixteen_wild_frames_do_not_discredit_the_first() {
    for first in [1, 2, 16] {
        let mut stream = Stream::at(0);
        late(stream.samples(first), MAX_WILD_FRAMES, HOUR).samples(30);
        assert_eq!(judged(&stream), (vec![(None, first as u64 + 46)], 0, 16));
    }
}

#[test]
fn a_seek_into_a_joined_capture_agrees_after_a_wild_wrap() {
    let mut stream = Stream::at(0);
    stream
        .samples(100)
        .wild(TIMESTAMP_MODULUS - MS, |stream| stream.samples(1))
        .samples(99);
    let joined = Stream::at(0).samples(50).bytes.clone();
    stream.bytes.extend(joined);
    let saved = Saved::recording(&stream, &Stream::at(0));
    let recording = Recording::open(saved.path("in")).unwrap();
    assert_eq!(recording.segments()[1].samples, 50);
    let (slice, mut codes) = (
        Slice {
            segment: 1,
            ..Slice::of(0..1)
        },
        [0; 32],
    );
    assert_eq!(recording.read(&slice, &mut codes).unwrap(), []);
    assert_eq!(codes[..], rows([0], 32));
}
