//! Where a report puts gaps, damage and segments.

use std::fs::{self, File};

use kdi::frame::{Flags, Kind, TIMESTAMP_MODULUS, Values};
use kdi::recording::{Ending, Input, MAX_LISTED};
use serde_json::json;

use crate::support::{
    Capture, FRAME, edited_recording, is_damaged, report_on, report_on_bytes, saved,
};

#[test]
fn a_clean_capture_has_its_rate_lanes_and_duration_even_across_the_wrap() {
    let mut capture = Capture::new();
    capture.period = 3375;
    capture.timestamp = TIMESTAMP_MODULUS - 100_000;
    let report = report_on_bytes(&capture.signal(&[1, 2, 35], 800, |_, _| 0).bytes);
    assert!(!is_damaged(&capture.bytes));
    assert_eq!((report.frames, report.segment_count), (800, 1));
    assert_eq!(report.rate_hz, Some(1e8 / 3375.0));
    assert!((report.duration_seconds - 0.027).abs() < 1e-12);
    assert_eq!(report.segments[0].lane_ids, [1, 2, 35]);
}

#[test]
fn gaps_and_damage_are_located() {
    let mut capture = Capture::new();
    capture.frames(100).lose(25).frames(100);
    capture.bytes[150 * FRAME + 70] ^= 1;
    capture.bytes.extend([0x55; 11]);
    capture.frames(2).bytes.truncate(201 * FRAME + 11 + 50);
    let report = report_on_bytes(&capture.bytes);

    let gaps = report.gaps.iter();
    let gaps: Vec<_> = gaps
        .map(|gap| (gap.offset as usize, gap.start_seconds, gap.lost_frames))
        .collect();
    assert_eq!(gaps, [(100 * FRAME, 0.1, 25), (151 * FRAME, 0.175, 1)]);
    let damage = report.damage.iter();
    let damage: Vec<_> = damage
        .map(|one| (one.offset as usize, one.bytes, one.reason))
        .collect();
    let expected = [
        (150 * FRAME, 136, "crc_err"),
        (200 * FRAME, 11, "noise"),
        (201 * FRAME + 11, 50, "cut_frame"),
    ];
    assert_eq!(damage, expected);
    assert_eq!(
        (report.frames, report.lost_frames, report.tail_bytes),
        (200, 26, 50)
    );
    assert_eq!(report.duration_seconds, 0.226);
}

#[test]
fn a_cut_that_the_next_magic_mends_is_no_damage() {
    let mut bytes = Capture::new().frames(2000).bytes.clone();
    let mended = bytes.chunks(FRAME).position(|frame| frame.ends_with(b"K"));
    bytes.remove((mended.unwrap() + 1) * FRAME - 1);
    let report = report_on_bytes(&bytes);
    assert!(report.frames == 2000 && !is_damaged(&bytes));
}

#[test]
fn breaks_in_time_or_lanes_start_segments_and_are_no_loss() {
    let mut capture = Capture::new();
    capture.frames(10).lose(500).run_id = 2;
    capture.frames(10).period = 50_000;
    capture.frames(10).timestamp = 0;
    capture.frames(10).signal(&[4], 10, |_, _| 0);
    let report = report_on_bytes(&capture.bytes);
    let causes: Vec<_> = report.segments.iter().map(|one| one.cause).collect();
    assert_eq!(
        causes,
        [
            "start",
            "new_run",
            "rate_change",
            "time_went_back",
            "lane_change"
        ]
    );
    assert!(report.segments.iter().all(|one| one.frames == 10));
    assert!((report.duration_seconds - 0.035).abs() < 1e-12);
    assert!(!is_damaged(&capture.bytes));
}

#[test]
fn words_dropped_is_loss_even_without_a_gap_in_time() {
    let mut capture = Capture::new();
    capture.frames(5).flags = Flags::WORDS_DROPPED;
    let report = report_on_bytes(&capture.frames(5).bytes);
    assert!(is_damaged(&capture.bytes) && report.gaps[0].words_dropped);
}

#[test]
fn lists_are_bounded_and_totals_exact() {
    let mut capture = Capture::new();
    for _ in 0..2500 {
        capture.frames(1).lose(2).bytes.push(0);
        capture.frames(1).run_id += 1;
    }
    let report = report_on_bytes(&capture.bytes);
    assert_eq!(
        [
            report.gaps.len(),
            report.damage.len(),
            report.segments.len()
        ],
        [MAX_LISTED; 3]
    );
    assert_eq!(
        [report.gap_count, report.damage_count, report.segment_count],
        [2500; 3]
    );
    assert_eq!(report.lost_frames, 5000);
}

#[test]
fn edges_are_counted_by_line_and_a_line_that_stays_high_has_none() {
    let mut capture = Capture::new();
    for frame in 0..1000_u32 {
        let levels = [1, (frame / 100 % 2) as u8, 0];
        capture.frame(
            Kind::ADIO_DIG,
            &[0x1000, 0x1021, 0x1030],
            1,
            Values::Bits(&levels),
        );
    }
    let moved = report_on_bytes(&capture.bytes).moved_lines;
    assert_eq!(
        json!(moved),
        json!([{"line": 2, "line_id": 0x1021, "edges": 9}])
    );
}

#[test]
fn totals_agree_with_the_decoder_on_random_damage() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut capture = Capture::new();
        // A frame of an unknown kind is no sample, so its time must not be among theirs.
        capture.timestamp = 1 << 36;
        capture.frame(Kind(0x77), &[0], 1, Values::U16(&[0]));
        capture.timestamp = 0;
        capture.frames(20);
        let bytes = &mut capture.lose(random.u64(..3)).frames(20).bytes;
        for _ in 0..random.usize(..6) {
            let at = random.usize(FRAME..bytes.len());
            match random.u8(..3) {
                0 => bytes[at] ^= 1 << random.u8(..8),
                1 => bytes[at / FRAME * FRAME + 4..][..1].fill(3),
                _ => drop(bytes.drain(at..bytes.len().min(at + random.usize(..300)))),
            }
            bytes.resize(bytes.len().next_multiple_of(8), 0);
        }
        let (_folder, path) = saved(bytes);
        let mut reader = Input::open(&path).unwrap().samples().unwrap();
        while reader.next_event(1).unwrap().is_some() {}
        let (counters, report) = (reader.counters(), report_on(&path).samples().clone());
        assert_eq!(
            [
                report.frames,
                report.lost_frames,
                report.resync_bytes,
                report.unknown_kind,
                report.format_skipped
            ],
            [
                counters.frames,
                counters.lost_frames,
                counters.resync_bytes,
                counters.unknown_kind,
                counters.format_skipped
            ],
            "seed {seed}"
        );
        for (reason, count) in counters.rejects() {
            assert_eq!(report.rejected.get(reason.token()).unwrap_or(&0), &count);
        }
        // The step back from the unknown frame is the decoder's to count, and harms no sample.
        let mut of_samples = counters;
        of_samples.backward_timestamps -= 1;
        assert_eq!(is_damaged(bytes), of_samples.any_damage(), "seed {seed}");
    }
}

#[test]
fn loss_that_only_the_recorder_saw_is_reported() {
    let folder = edited_recording(|json| json["end"]["samples"]["lost_at_end"] = json!(9));
    let report = report_on(folder.path());
    assert!(report.is_damaged());
    assert_eq!(report.samples().lost_frames, 9);
    assert_eq!(report.samples().gaps[0].offset, 30 * FRAME as u64);

    for (key, value) in [
        ("host_dropped_frames", json!(4)),
        ("device_overrun", json!(true)),
    ] {
        let folder = edited_recording(|json| json["end"]["digital"][key] = value);
        let report = report_on(folder.path());
        assert!(report.is_damaged() && report.to_string().contains("overflowed"));
    }
}

#[test]
fn a_copy_cut_between_two_frames_is_noticed() {
    let folder = edited_recording(|_| {});
    let samples = File::options()
        .write(true)
        .open(folder.path().join("samples.kdi"));
    samples.unwrap().set_len(20 * FRAME as u64).unwrap();
    assert!(report_on(folder.path()).is_damaged());
    let damage = report_on(folder.path()).samples().damage[0];
    assert_eq!(
        (damage.reason, damage.bytes),
        ("missing", 10 * FRAME as u64)
    );
}

#[test]
fn a_killed_or_failed_recording_says_so() {
    let folder = edited_recording(|json| json["end"] = json!(null));
    fs::write(folder.path().join("digital.kdi"), "").unwrap();
    let report = report_on(folder.path());
    assert!(report.verdict.cut_short && report.to_string().contains("was killed"));
    assert_eq!(
        (report.ending, report.verdict.lost_digital_frames),
        (Ending::Killed, 0)
    );

    let report =
        report_on(edited_recording(|json| json["end"]["error"] = json!("unplugged")).path());
    assert!(report.is_damaged() && report.to_string().contains("early: unplugged"));
}

#[test]
fn samples_that_the_digital_stream_does_not_cover_are_a_gap_in_it() {
    let folder = edited_recording(|json| json["end"]["digital"]["bytes"] = json!(88));
    let digital = File::options()
        .write(true)
        .open(folder.path().join("digital.kdi"));
    digital.unwrap().set_len(88).unwrap();
    let report = report_on(folder.path());
    let digital = report.digital().unwrap();
    assert!(report.is_damaged() && digital.lost_frames >= 30);
    assert_eq!((digital.gap_count, digital.gaps[0].offset), (1, 88));
}
