//! The recorder, through the library.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kdi::acquire::Lanes;
use kdi::contract::Stream;
use kdi::device::{Device, Options};
use kdi::extract::{self, Order};
use kdi::recording::{Input, RecordOptions, Recorder, Recording, Report, StreamReport};
use kdi::sim::Simulator;
use kdi::stream::Event;
use serde_json::json;
use tempfile::TempDir;

use crate::support::{PATIENCE, message, report_on, wait_until};

/// The frames in [`options`]' 0.2 s.
pub const FRAMES: u64 = 5926;

pub fn options() -> RecordOptions {
    RecordOptions {
        seconds: Some(0.2),
        lanes: Lanes::Mask(1),
        ..RecordOptions::default()
    }
}

pub fn simulated(options: &str) -> (Simulator, Device) {
    let simulator = Simulator::new(options.parse().unwrap());
    let device = Device::from_link(Box::new(simulator.link()), &Options::default());
    (simulator, device.unwrap())
}

pub fn new_folder() -> (TempDir, PathBuf) {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("recording");
    (root, folder)
}

pub fn record(
    device: &Device,
    folder: &Path,
    options: &RecordOptions,
) -> Result<Report, kdi::Error> {
    let recorder = Recorder::start(device, folder, options)?;
    assert!(recorder.wait(PATIENCE));
    recorder.finish()
}

fn is_whole(stream: &StreamReport) -> bool {
    stream.gap_count == 0 && stream.damage_count == 0
}

/// Records with these faults, and checks that the summary is what a later inspection finds.
pub fn record_with(faults: &str, options: &RecordOptions) -> Report {
    let (_root, folder) = new_folder();
    let (_, device) = simulated(&format!("speed=max,{faults}"));
    let report = record(&device, &folder, options).unwrap();
    assert_eq!(json!(report), json!(report_on(&folder)), "{faults}");
    report
}

pub fn samples_in(folder: &Path) -> Vec<i16> {
    let mut reader = Input::open(folder).unwrap().samples().unwrap();
    let mut samples = Vec::new();
    while let Some(event) = reader.next_event(usize::MAX).unwrap() {
        if let Event::Frames(block) = event {
            let at = samples.len();
            samples.resize(
                at + block.len() * block.first().rhd_matrix().unwrap().channels(),
                0,
            );
            extract::amplifier_i16(&block, Order::Interleaved, &mut samples[at..]).unwrap();
        }
    }
    samples
}

/// The ticks at which a stream's first frame begins and its last ends.
fn span(stream: &StreamReport) -> (f64, f64) {
    let start = stream.segments[0].first_timestamp as f64;
    (start, start + stream.duration_seconds * 1e8)
}

#[test]
fn auto_records_exactly_the_live_lanes_for_exactly_the_device_time() {
    let (_root, folder) = new_folder();
    let (simulator, device) = simulated("speed=max,dead=0x7fffffde");
    let lanes = Lanes::Auto;
    let report = record(&device, &folder, &RecordOptions { lanes, ..options() }).unwrap();
    assert!(!report.is_damaged());
    assert!(samples_in(&folder) == simulator.truth().amplifiers(0x8000_0021, 0..FRAMES));

    let (samples, digital) = (span(report.samples()), span(report.digital().unwrap()));
    assert!(digital.0 <= samples.0 && (digital.1 - samples.1).abs() < 3400.0);
    let facts = json!(Input::open(&folder).unwrap().metadata());
    let settings = json!({
        "nominal_rate": 30000, "lane_mask": 0x8000_0021_u32, "miso_delay": [5, 5, 5, 5, 5, 5, 5, 5],
        "ttl_slots": [], "seconds": 0.2,
    });
    assert_eq!(facts["settings"], settings);
    assert_eq!(facts["device"]["serial"], json!(device.identity().serial));
    assert!(!folder.join("recording.lock").exists());
}

#[test]
fn every_lost_frame_is_counted_wherever_it_falls() {
    let cases = [
        ("drop=100+7", 7),
        ("corrupt=100+2", 2),
        ("drop=0+1", 1),
        ("corrupt=0+1", 1),
        ("drop=5900+500", 26),
        ("corrupt=5925+1", 1),
        ("drop=5000+999999999", 926),
        ("drop=5926+500", 0),
        ("corrupt=5926+1", 0),
    ];
    for (faults, lost) in cases {
        let report = record_with(faults, &options());
        let samples = report.samples();
        assert_eq!(
            (samples.frames, samples.lost_frames),
            (FRAMES - lost, lost),
            "{faults}"
        );
        assert_eq!(report.is_damaged(), lost > 0, "{faults}");
        assert_eq!(samples.gap_count, u64::from(lost > 0), "{faults}");
        assert!(is_whole(report.digital().unwrap()), "{faults}");
    }
    let report = record_with("drop_digital=100+7", &options());
    assert!(report.is_damaged() && is_whole(report.samples()));
    assert_eq!(report.digital().unwrap().lost_frames, 7);
}

#[test]
fn old_gateware_a_failed_rate_and_the_wrap_record_cleanly() {
    for faults in [
        "gateware=0.4",
        "rate_fail=1",
        "inherited",
        "start=0xffffff000000",
    ] {
        let report = record_with(faults, &options());
        assert!(
            !report.is_damaged() && report.samples().frames >= FRAMES,
            "{faults}"
        );
        assert!(
            report.digital().unwrap().duration_seconds >= 0.2,
            "{faults}"
        );
    }
}

#[test]
fn a_wild_timestamp_does_not_end_a_recording_early() {
    for faults in [
        "wild=0+3,wild_by=-1h",
        "wild=0+16,wild_by=-11s",
        "wild=0+16",
        "wild_digital=0+16,wild_by=-1h",
        "wild=100+1",
        "wild=100+3,wild_by=-5s",
        "wild=0.01,wild_by=random",
        "wild_digital=100+1",
    ] {
        let report = record_with(faults, &options());
        assert_eq!(
            (report.samples().frames, report.samples().lost_frames),
            (FRAMES, 0),
            "{faults}"
        );
        assert!(
            report.digital().unwrap().duration_seconds >= 0.2,
            "{faults}"
        );
        assert!(report.verdict.bad_timestamps > 0, "{faults}");
    }
}

#[test]
fn it_leaves_an_index_that_is_used_and_agrees_with_a_scan() {
    let (_root, folder) = new_folder();
    let options = RecordOptions {
        ttl_slots: vec![0],
        ..options()
    };
    record(
        &simulated("speed=max,drop=99+3,corrupt=500+1").1,
        &folder,
        &options,
    )
    .unwrap();
    let open = || {
        let mut scanned = 0;
        let mut count = |bytes| {
            scanned = bytes;
            std::ops::ControlFlow::Continue(())
        };
        let recording = Recording::open_with(&folder, &mut count).unwrap();
        (recording.summary_with(&mut count).unwrap().clone(), scanned)
    };
    let (indexed, scanned) = open();
    assert_eq!(scanned, 0);
    for name in ["samples.index", "digital.index"] {
        fs::remove_file(folder.join(name)).unwrap();
    }
    let (again, scanned) = open();
    assert!(scanned > 0 && again == indexed);
}

#[test]
fn a_length_that_cannot_fit_on_the_disk_is_refused_and_a_status_tells_what_can() {
    let (_root, folder) = new_folder();
    let (_, device) = simulated("speed=max");
    let too_long = RecordOptions {
        seconds: Some(1e12),
        ..options()
    };
    let refusal = message(&record(&device, &folder, &too_long).unwrap_err());
    assert!(refusal.contains("GB free") && !folder.exists(), "{refusal}");

    let recorder = Recorder::start(
        &device,
        &folder,
        &RecordOptions {
            ttl_slots: vec![0],
            ..options()
        },
    )
    .unwrap();
    assert!(recorder.wait(PATIENCE));
    let status = recorder.status();
    assert!(
        status
            .disk_seconds_left
            .is_some_and(|left| (0.2..1e12).contains(&left))
    );
    let report = recorder.finish().unwrap();
    let edges = report
        .digital()
        .unwrap()
        .moved_lines
        .iter()
        .map(|line| line.edges);
    assert_eq!((status.ttl_edges, status.frames), (edges.sum(), FRAMES));
    assert!(status.ttl_edges >= 7);
}

#[test]
fn a_lane_at_half_scale_is_warned_of_even_while_waiting_for_a_trigger() {
    for (faults, trigger) in [
        ("half_scale=0x6", None),
        ("half_scale=0x6", Some(16)),
        ("half_scale=0x4", None),
    ] {
        let (_root, folder) = new_folder();
        let options = RecordOptions {
            lanes: Lanes::Mask(3),
            trigger,
            seconds: Some(0.25),
            ttl_slots: vec![7],
            pre_roll: Duration::from_millis(200 * u64::from(trigger.is_some())),
            ..options()
        };
        let (_, device) = simulated(&format!("speed=max,{faults}"));
        let recorder = Recorder::start(&device, &folder, &options).unwrap();
        assert!(recorder.wait(PATIENCE));
        let warnings = recorder.warnings();
        assert_eq!(
            warnings.len(),
            usize::from(faults.ends_with('6')),
            "{warnings:?}"
        );
        assert!(
            warnings
                .iter()
                .all(|text| text.contains("of s0u1 are at half scale"))
        );
    }
}

#[test]
fn while_one_thread_waits_others_can_watch_mark_wait_and_stop() {
    let (_root, folder) = new_folder();
    let (_, device) = simulated("");
    let recorder = Recorder::start(
        &device,
        &folder,
        &RecordOptions {
            seconds: None,
            ..options()
        },
    )
    .unwrap();
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| recorder.wait(PATIENCE));
        wait_until(|| recorder.status().frames > 3000);
        assert!(!recorder.wait(Duration::from_millis(1)));
        recorder.mark("meanwhile").unwrap();
        assert_eq!(device.stop_recorders().unwrap(), 1);
        assert!(waiter.join().unwrap());
    });
    assert!(message(&recorder.mark("late").unwrap_err()).contains("has ended"));
    assert_eq!(device.stop_recorders().unwrap(), 0);
    assert_eq!(recorder.finish().unwrap().marks.len(), 1);
}

#[test]
fn only_the_slots_asked_for_become_inputs() {
    let moved = |ttl_slots| {
        let report = record_with(
            "",
            &RecordOptions {
                ttl_slots,
                ..options()
            },
        );
        let lines = report.digital().unwrap().moved_lines.iter();
        lines.map(|line| line.line_id).collect::<Vec<_>>()
    };
    assert_eq!(moved(vec![]), [0; 0]);
    assert_eq!(moved(vec![2]), [0x1020, 0x1021]);
}

#[test]
fn a_recording_that_cannot_start_leaves_nothing() {
    let cases = [
        ("dead=0xffffffff", RecordOptions::default(), "no headstage"),
        (
            "slots=1",
            RecordOptions {
                ttl_slots: vec![3],
                ..options()
            },
            "slot 3",
        ),
        ("without=clean_frame", options(), "clean_frame"),
        (
            "",
            RecordOptions {
                seconds: Some(f64::NAN),
                ..options()
            },
            "more than 0",
        ),
        (
            "",
            RecordOptions {
                lanes: Lanes::Mask(0),
                ..options()
            },
            "mask of 0",
        ),
    ];
    for (faults, options, cause) in cases {
        let (_root, folder) = new_folder();
        let (_, device) = simulated(&format!("speed=max,{faults}"));
        let refusal = message(&record(&device, &folder, &options).unwrap_err());
        assert!(refusal.contains(cause) && !folder.exists(), "{refusal}");
    }
}

#[test]
fn an_empty_folder_is_used_and_nothing_is_ever_overwritten() {
    let root = tempfile::tempdir().unwrap();
    let (_, device) = simulated("speed=max");
    record(&device, root.path(), &options()).unwrap();
    let file = root.path().join("samples.kdi");
    let before = fs::read(&file).unwrap();
    for taken in [root.path(), &file] {
        let refusal = record(&device, taken, &options()).unwrap_err();
        assert!(refusal.to_string().contains("already exists"));
    }
    assert!(fs::read(&file).unwrap() == before);
}

#[test]
fn an_unplugged_device_leaves_all_that_it_sent_and_an_error() {
    let (_root, folder) = new_folder();
    let (simulator, device) = simulated("speed=max,unplug=100ms");
    let error = message(&record(&device, &folder, &options()).unwrap_err());
    assert!(
        error.contains("ended early") && error.contains("disconnected"),
        "{error}"
    );
    let report = report_on(&folder);
    let sent = simulator.runs(Stream::Samples).last().unwrap().sent;
    assert!(sent > 1000 && sent - report.samples().frames <= 1);
    assert!(is_whole(report.samples()) && report.verdict.cut_short);
    assert!(report.to_string().contains("disconnected"));
}

#[test]
fn a_stop_a_drop_and_a_dropped_device_all_end_cleanly() {
    let ends: [fn(Device, Recorder); 3] = [
        |_device, recorder| assert!(!recorder.finish().unwrap().is_damaged()),
        |_device, recorder| drop(recorder),
        |device, recorder| {
            drop(device);
            assert!(recorder.wait(PATIENCE));
        },
    ];
    for end in ends {
        let (_root, folder) = new_folder();
        let (_, device) = simulated("");
        let options = RecordOptions {
            seconds: None,
            ..options()
        };
        let recorder = Recorder::start(&device, &folder, &options).unwrap();
        wait_until(|| recorder.status().frames > 0);
        device.hello().unwrap();
        assert!(
            Input::open(&folder)
                .unwrap()
                .metadata()
                .unwrap()
                .end
                .is_none()
        );
        end(device, recorder);
        let report = report_on(&folder);
        assert!(!report.is_damaged() && !report.to_string().contains("not closed"));
    }
}

#[test]
fn an_empty_path_does_not_mean_the_current_folder() {
    let (_, device) = simulated("speed=max");
    let error = record(&device, Path::new(""), &options()).unwrap_err();
    assert!(message(&error).contains("needs a name"));
}

#[test]
fn a_missing_stream_file_is_named_with_a_remedy() {
    let (_root, folder) = new_folder();
    record(&simulated("speed=max").1, &folder, &options()).unwrap();
    fs::remove_file(folder.join("digital.kdi")).unwrap();
    let error = message(&Input::open(&folder).unwrap().digital().err().unwrap());
    assert!(error.contains("digital.kdi") && error.contains("bare capture"));
}
