use kdi_core::frame::{Cadence, Flags, Header, RejectReason, SectionSpec, TIMESTAMP_MODULUS};
use kdi_core::stream::Continuity;

use crate::support::*;

fn decode_headers(headers: &[Header]) -> Report {
    decode(
        &headers
            .iter()
            .flat_map(|&header| rhd_frame(header, 1))
            .collect::<Vec<_>>(),
    )
}

/// What is reported at `header`, after two steady frames of which the second is at `previous`.
fn after(previous: u64, header: Header) -> Continuity {
    let report = decode_headers(&[at(previous - PERIOD), at(previous), header]);
    assert_eq!(report.counters.lost_frames, report.continuity[2].lost);
    report.continuity[2]
}

fn flagged(flags: Flags, timestamp: u64) -> Header {
    Header {
        flags,
        ..at(timestamp)
    }
}

#[test]
fn loss_is_counted_and_located_by_timestamps() {
    let report = decode_headers(&[0, 1, 2, 6, 7, 9].map(|index| at(index * PERIOD + index % 3)));
    let lost: Vec<u64> = report
        .continuity
        .iter()
        .map(|continuity| continuity.lost)
        .collect();
    assert_eq!(
        (lost, report.counters.lost_frames),
        (vec![0, 0, 0, 3, 0, 1], 4)
    );
}

#[test]
fn breaks_in_time_are_told_and_are_not_loss() {
    let quiet = Continuity::default();
    let (now, later) = (50 * PERIOD, 900 * PERIOD);
    assert_eq!(after(now, at(now + PERIOD)), quiet);
    assert_eq!(
        after(now, at(0)),
        Continuity {
            backwards: true,
            ..quiet
        }
    );
    assert_eq!(
        after(now, at(now)),
        Continuity {
            backwards: true,
            ..quiet
        }
    );
    assert_eq!(
        after(now, at(now + 9)),
        Continuity {
            early: true,
            ..quiet
        }
    );
    let new_run = Continuity {
        new_run: true,
        ..quiet
    };
    assert_eq!(after(now, flagged(Flags::FIRST_OF_RUN, later)), new_run);
    assert_eq!(
        after(
            now,
            Header {
                run_id: 1,
                ..at(later)
            }
        ),
        new_run
    );
    assert_eq!(after(now, Header { run_id: 1, ..at(0) }), new_run);
    let changed = Continuity {
        cadence_changed: true,
        ..quiet
    };
    assert_eq!(after(now, flagged(Flags::RATE_EVENT, later)), changed);
}

#[test]
fn the_wrap_is_no_loss_and_hides_none() {
    let wrapped = Continuity {
        wrapped: true,
        ..Continuity::default()
    };
    assert_eq!(after(TIMESTAMP_MODULUS - 5, at(PERIOD - 5)), wrapped);
    assert_eq!(
        after(TIMESTAMP_MODULUS - 5, at(3 * PERIOD - 5)),
        Continuity { lost: 2, ..wrapped }
    );
}

#[test]
fn an_unflagged_cadence_change_is_told_but_a_respelling_is_not() {
    let frame = |timestamp, num, den| {
        let cadence = Cadence::new(num, den).unwrap();
        encoded(
            at(timestamp),
            &[SectionSpec {
                cadence,
                ..digital_section(&[1], &[0])
            }],
        )
    };
    let report = decode(&[frame(0, 10, 1), frame(10, 20, 2), frame(500, 7, 1)].concat());
    let changed = Continuity {
        cadence_changed: true,
        ..Continuity::default()
    };
    assert_eq!(report.continuity[1..], [Continuity::default(), changed]);
}

#[test]
fn words_dropped_reaches_the_caller() {
    let report = decode_headers(&[at(0), flagged(Flags::WORDS_DROPPED, PERIOD), at(2 * PERIOD)]);
    let told: Vec<bool> = report
        .continuity
        .iter()
        .map(|continuity| continuity.words_dropped)
        .collect();
    assert_eq!(
        (told, report.counters.words_dropped),
        (vec![false, true, false], 1)
    );
    assert!(report.counters.any_damage());
}

#[test]
fn announcements_must_advance_within_one_run_id() {
    let announce = |run_id, timestamp| Header {
        run_id,
        ..flagged(Flags::FIRST_OF_RUN, timestamp)
    };
    let headers = [
        announce(1, 9),
        announce(1, 9),
        announce(1, 8),
        announce(1, 10),
        announce(2, 0),
    ];
    let report = decode_headers(&headers);
    let rejects: Vec<_> = report
        .rejects
        .iter()
        .map(|reject| (reject.reason, reject.frame_offset))
        .collect();
    assert_eq!(
        rejects,
        [
            (RejectReason::FirstOfRunDup, 136),
            (RejectReason::FirstOfRunDup, 272)
        ]
    );
    assert_eq!(report.offsets, [0, 408, 544]);
}

#[test]
fn a_stream_may_announce_again_after_the_wrap() {
    let announce = |timestamp| flagged(Flags::FIRST_OF_RUN, timestamp);
    let report = decode_headers(&[
        announce(1 << 30),
        at(TIMESTAMP_MODULUS - (1 << 41)),
        at(TIMESTAMP_MODULUS - 5),
        at(PERIOD),
        announce(9999),
    ]);
    assert_eq!(report.counters.frames, 5);
}

#[test]
fn a_frame_without_sections_does_not_hide_a_loss() {
    let frames = [
        rhd_frame(at(0), 1),
        encoded(at(PERIOD), &[]),
        rhd_frame(at(2 * PERIOD), 1),
    ];
    assert_eq!(decode(&frames.concat()).continuity[2].lost, 1);
}
