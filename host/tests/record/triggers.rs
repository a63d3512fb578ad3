//! Recordings that begin in mid-stream: at a trigger, or in the past of a running stream.

use std::path::Path;
use std::time::Duration;

use kdi::frame::{Kind, TIMESTAMP_MODULUS, Values};
use kdi::recording::{RecordOptions, Recorder, Recording, Report};
use kdi::sim::Simulator;
use kdi::{Device, ErrorKind, Lanes, Settings, Stream};
use serde_json::json;

use crate::recorder::{FRAMES, new_folder, options, record, record_with, samples_in, simulated};
use crate::support::{Capture, PATIENCE, edited_recording, message, report_on};

/// The ticks from one sample to the next.
const PERIOD: u64 = 3375;
const TICKS_PER_MS: u64 = 100_000;

fn triggered(line: u8, pre_roll_ms: u64) -> RecordOptions {
    RecordOptions {
        trigger: Some(line),
        ttl_slots: vec![(line - 1) / 2],
        pre_roll: Duration::from_millis(pre_roll_ms),
        ..options()
    }
}

/// The number in its run of the recording's first frame, and that frame's tick.
fn first_frame(simulator: &Simulator, report: &Report) -> (u64, u64) {
    let run = *simulator.runs(Stream::Samples).last().unwrap();
    let timestamp = report.samples().segments[0].first_timestamp;
    let ticks = timestamp.wrapping_sub(run.first_tick) % TIMESTAMP_MODULUS;
    assert_eq!(ticks % PERIOD, 0);
    (ticks / PERIOD, run.first_tick + ticks)
}

fn trigger_seconds(report: &Report) -> f64 {
    report.recording.as_ref().unwrap().trigger_seconds.unwrap()
}

#[test]
fn it_starts_on_the_last_frame_that_is_the_pre_roll_before_an_edge() {
    let cases = [
        ("", 1, 0),
        ("", 2, 30),
        ("", 16, 150),
        ("", 7, 1234),
        ("start=0xffffff000000", 1, 170),
    ];
    for (faults, line, pre_roll_ms) in cases {
        let (_root, folder) = new_folder();
        let (simulator, device) = simulated(&format!("speed=max,{faults}"));
        let report = record(&device, &folder, &triggered(line, pre_roll_ms)).unwrap();
        assert!(!report.is_damaged(), "{report}");
        assert_eq!(json!(report), json!(report_on(&folder)));
        let (frame, tick) = first_frame(&simulator, &report);
        assert!(samples_in(&folder) == simulator.truth().amplifiers(1, frame..frame + FRAMES));

        let due = tick + pre_roll_ms * TICKS_PER_MS;
        let edges = simulator.truth().ttl_edges(due..due + PERIOD);
        let edge = edges
            .iter()
            .find(|edge| edge.rising && edge.line == line - 1);
        let seconds = (edge.expect("an edge at the end of the pre-roll").tick - tick) as f64 / 1e8;
        assert!((trigger_seconds(&report) - seconds).abs() < 1e-9);
        assert!(report.to_string().contains(&format!("line {line}, at")));
    }
}

#[test]
fn loss_counts_only_from_the_first_sample_on() {
    // Line 1 rises at 305 ms, so the recording runs from about frame 1,630 to frame 7,555.
    let cases = [
        ("drop=100+7,corrupt=200+1,drop_digital=300+5", 0),
        ("drop=100+7,drop=3000+5", 5),
        ("corrupt=2000+2", 2),
        ("wild=100+1", 0),
        ("drop=7700+50", 0),
    ];
    for (faults, lost) in cases {
        let (_root, folder) = new_folder();
        let (_, device) = simulated(&format!("speed=max,{faults}"));
        let report = record(&device, &folder, &triggered(1, 250)).unwrap();
        let samples = report.samples();
        assert_eq!(
            (samples.frames, samples.lost_frames),
            (FRAMES - lost, lost),
            "{faults}"
        );
        assert_eq!(report.is_damaged(), lost > 0, "{faults}: {report}");
        assert_eq!(json!(report), json!(report_on(&folder)), "{faults}");
    }
}

#[test]
fn a_gap_across_the_start_is_counted_as_far_as_it_lies_inside() {
    let (_root, folder) = new_folder();
    let (simulator, device) = simulated("speed=max");
    let whole = record(&device, &folder, &triggered(1, 250)).unwrap();
    let (first, _) = first_frame(&simulator, &whole);

    let (_root, folder) = new_folder();
    let (_, device) = simulated(&format!("speed=max,drop={}+30", first - 10));
    let report = record(&device, &folder, &triggered(1, 250)).unwrap();
    assert_eq!(
        (report.samples().frames, report.samples().lost_frames),
        (FRAMES - 20, 20)
    );
    let earlier = trigger_seconds(&whole) - trigger_seconds(&report);
    assert!(
        (earlier * 1e8 - 20.0 * PERIOD as f64).abs() < 1.0,
        "{earlier}"
    );
}

#[test]
fn gaps_around_either_end_never_move_a_triggered_recording() {
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..6 {
        let options = triggered(random.u8(1..=16), random.u64(20..150));
        let (_root, folder) = new_folder();
        let (simulator, device) = simulated("speed=max");
        let (first, _) = first_frame(&simulator, &record(&device, &folder, &options).unwrap());
        for end in [first, first + FRAMES] {
            let from = (end + random.u64(..40)).saturating_sub(30).max(1);
            let gap = from..from + random.u64(1..40);
            let fault = ["drop", "corrupt"][random.usize(..2)];
            let faults = format!("speed=max,{fault}={from}+{}", gap.end - from);
            let (_root, folder) = new_folder();
            let (simulator, device) = simulated(&faults);
            let report = record(&device, &folder, &options).unwrap();
            let kept = Vec::from_iter((first..first + FRAMES).filter(|frame| !gap.contains(frame)));
            let truth = kept
                .iter()
                .flat_map(|&frame| simulator.truth().amplifiers(1, frame..frame + 1));
            assert!(
                samples_in(&folder).into_iter().eq(truth),
                "{faults} from {first}"
            );
            assert_eq!(
                report.samples().lost_frames,
                FRAMES - kept.len() as u64,
                "{faults} from {first}"
            );
            assert_eq!(
                report.is_damaged(),
                report.samples().lost_frames > 0,
                "{faults} from {first}"
            );
            assert_eq!(
                json!(report),
                json!(report_on(&folder)),
                "{faults} from {first}"
            );
        }
    }
}

#[test]
fn a_gap_longer_than_the_pre_roll_neither_moves_the_start_nor_costs_other_frames() {
    let options = RecordOptions {
        seconds: Some(1.5),
        ..triggered(1, 1000)
    };
    let frames = 44_445;
    for fault in ["corrupt", "drop", "drop_digital"] {
        let (_root, folder) = new_folder();
        let (simulator, device) = simulated(&format!("speed=max,{fault}=5000+100000"));
        let report = record(&device, &folder, &options).unwrap();
        let (first, _) = first_frame(&simulator, &report);
        assert!(first < 5000 && trigger_seconds(&report) >= 0.0, "{report}");
        let end = if fault == "drop_digital" {
            first + frames
        } else {
            5000
        };
        assert!(samples_in(&folder) == simulator.truth().amplifiers(1, first..end));
        assert_eq!(report.samples().lost_frames, first + frames - end);
        assert!(report.is_damaged(), "{report}");
    }
}

#[test]
fn a_recording_that_begins_in_a_long_gap_is_not_clean() {
    for length in [0.5, 4.0] {
        let options = RecordOptions {
            seconds: Some(length),
            ..triggered(1, 250)
        };
        let report = record_with("drop=100+100000", &options);
        assert!(report.is_damaged(), "{report}");
    }
}

#[test]
fn false_timestamps_on_the_first_frames_move_neither_the_trigger_nor_the_end() {
    for faults in [
        "wild=0+2",
        "wild=0+3,wild_by=1h",
        "wild=0+3,wild_by=-1h",
        "wild=0+100,wild_by=1h",
        "wild_digital=0+2",
        "wild_digital=0+2,wild_by=-1h",
    ] {
        let plain = record_with(faults, &options());
        let cued = record_with(faults, &triggered(1, 150));
        for report in [&plain, &cued] {
            assert_eq!(report.samples().frames, FRAMES, "{faults}: {report}");
            let frames = report.digital().unwrap().frames;
            assert!((FRAMES..5 * FRAMES).contains(&frames), "{faults}: {report}");
        }
        assert!(
            (0.15..0.1501).contains(&trigger_seconds(&cued)),
            "{faults}: {cued}"
        );
    }
}

#[test]
fn a_length_that_ends_before_the_trigger_is_warned_of() {
    for (pre_roll_ms, warnings) in [(199, 0), (200, 1)] {
        let (_root, folder) = new_folder();
        let (_, device) = simulated("speed=max");
        let recorder = Recorder::start(&device, &folder, &triggered(1, pre_roll_ms)).unwrap();
        let said = recorder.warnings().into_iter();
        assert_eq!(
            said.filter(|text| text.contains("before its trigger"))
                .count(),
            warnings
        );
    }
}

/// A replay of 4 s at 1 kHz whose sample `n` reads `n`, with line 1 high in these frames.
fn replay_with_pulses(high: &[std::ops::Range<u64>]) -> (tempfile::TempDir, Device) {
    let (mut samples, mut digital) = (Capture::new(), Capture::new());
    samples.frames(4000);
    let lines = Vec::from_iter((0..16).map(|line| 0x1000 | (line / 2) << 4 | (line % 2)));
    for frame in 0..4000 {
        let mut levels = [0; 16];
        levels[0] = high.iter().any(|frames| frames.contains(&frame)).into();
        digital.frame(Kind::ADIO_DIG, &lines, 1, Values::Bits(&levels));
    }
    let source = edited_recording(|facts| {
        facts["end"]["samples"]["bytes"] = json!(samples.bytes.len());
        facts["end"]["digital"]["bytes"] = json!(digital.bytes.len());
    });
    std::fs::write(source.path().join("samples.kdi"), samples.bytes).unwrap();
    std::fs::write(source.path().join("digital.kdi"), digital.bytes).unwrap();
    let device = Device::open(&format!("replay:{}", source.path().display())).unwrap();
    (source, device)
}

fn record_replay(device: &Device, folder: &Path) -> Recorder {
    let options = RecordOptions {
        trigger: Some(1),
        pre_roll: Duration::from_secs(1),
        ..RecordOptions::default()
    };
    let recorder = Recorder::start(device, folder, &options).unwrap();
    assert!(recorder.wait(PATIENCE));
    recorder
}

#[test]
fn an_edge_before_the_pre_roll_has_filled_is_used_only_if_no_other_comes_soon() {
    let cases = [
        (vec![0..900, 2500..2510], 1500, false),
        (vec![300..310, 1200..1210], 200, false),
        (vec![300..310, 3000..3010], 1, true),
        (vec![0..1, 300..310], 1, true),
    ];
    for (high, first, is_short) in cases {
        let (_root, folder) = new_folder();
        let (_source, device) = replay_with_pulses(&high);
        let recorder = record_replay(&device, &folder);
        let warnings = recorder.warnings();
        assert_eq!(
            warnings
                .iter()
                .any(|text| text.contains("pre-roll is 0.299 s")),
            is_short,
            "{warnings:?}"
        );
        assert_eq!(
            recorder.finish().unwrap().samples().frames,
            4000 - first,
            "{high:?}"
        );
        assert_eq!(samples_in(&folder)[0], first as i16);
    }
}

#[test]
fn without_an_edge_it_fails_and_leaves_nothing() {
    let (_root, folder) = new_folder();
    let (_source, device) = replay_with_pulses(&[0..50, 50..100]);
    let ended = record_replay(&device, &folder).finish().unwrap_err();
    assert!(message(&ended).contains("no rising edge") && !folder.exists());

    let (_, device) = simulated("");
    let no_input = RecordOptions {
        ttl_slots: Vec::new(),
        ..triggered(3, 10)
    };
    let recorder = Recorder::start(&device, &folder, &no_input).unwrap();
    assert!(recorder.status().is_waiting && recorder.warnings()[0].contains("slot 1"));
    assert_eq!(recorder.finish().unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(!folder.exists());
}

#[test]
fn a_line_or_a_pre_roll_out_of_range_is_refused() {
    let (_root, folder) = new_folder();
    let (_, device) = simulated("speed=max");
    let line = |line| RecordOptions {
        trigger: Some(line),
        ..options()
    };
    for (options, cause) in [
        (line(0), "1 to 16"),
        (line(17), "1 to 16"),
        (triggered(1, 60_001), "60 s"),
    ] {
        assert!(message(&record(&device, &folder, &options).unwrap_err()).contains(cause));
    }
}

#[test]
fn a_recorder_joins_a_running_stream_in_its_past_and_leaves_it_running() {
    for (history_ms, pre_roll_ms) in [(2000, 300), (2000, 0), (0, 0), (0, 300)] {
        let (_root, folder) = new_folder();
        let (simulator, device) = simulated("speed=max");
        let settings = Settings {
            lanes: Lanes::Mask(1),
            history: Duration::from_millis(history_ms),
            ..Settings::default()
        };
        let _digital = device.start(Stream::Digital, &settings).unwrap();
        let mut reader = device.start(Stream::Samples, &settings).unwrap();
        device.mark("long before").unwrap();
        device.wait(Duration::from_secs(1)).unwrap();
        let called = device.mark("just before").unwrap().tick;

        let pre_roll = Duration::from_millis(pre_roll_ms);
        let options = RecordOptions {
            pre_roll,
            lanes: Lanes::Auto,
            ..options()
        };
        let recorder = Recorder::start(&device, &folder, &options).unwrap();
        assert!(recorder.wait(PATIENCE));
        let is_short = history_ms < pre_roll_ms;
        assert_eq!(recorder.warnings().len(), usize::from(is_short));
        let report = recorder.finish().unwrap();
        assert!(!report.is_damaged(), "{report}");
        let (frame, tick) = first_frame(&simulator, &report);
        assert!(samples_in(&folder) == simulator.truth().amplifiers(1, frame..frame + FRAMES));
        if history_ms > 0 {
            assert!((tick..tick + PERIOD).contains(&(called - pre_roll_ms * TICKS_PER_MS)));
        }
        let marks = Recording::open(&folder).unwrap().marks().unwrap();
        let texts = Vec::from_iter(marks.iter().map(|placed| &*placed.mark.text));
        assert!(!texts.contains(&"long before"), "{texts:?}");
        assert!(texts.contains(&"just before") || is_short || pre_roll.is_zero());

        let wanted = simulator.runs(Stream::Samples).last().unwrap().made + 1000;
        while reader.totals().frames < wanted {
            reader.read_frames(1000, PATIENCE, |_| {}).unwrap().unwrap();
        }
        assert!(reader.totals().is_clean());
    }
}
