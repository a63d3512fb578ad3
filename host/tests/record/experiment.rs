//! What a running recording takes besides its streams: marks, clock pairs, metadata and a probe.

use std::fs;
use std::time::{Duration, SystemTime};

use kdi::attach::Server;
use kdi::device::ChannelMode;
use kdi::recording::{RecordOptions, Recorder, Recording, update_meta};
use kdi::signal::Probe;
use kdi::{Device, Settings, Stream};
use serde_json::json;

use crate::notes::PROBE;
use crate::recorder::{FRAMES, new_folder, options, simulated};
use crate::support::{PATIENCE, message, report_on, wait_until};

const MILLISECOND: u64 = 100_000;

pub fn endless() -> RecordOptions {
    RecordOptions {
        seconds: None,
        ..options()
    }
}

#[test]
fn a_mark_of_any_text_is_in_the_folder_when_the_call_returns() {
    let (_root, folder) = new_folder();
    let (_, device) = simulated("");
    let recorder = Recorder::start(&device, &folder, &endless()).unwrap();
    wait_until(|| recorder.status().frames > 0);
    let texts = ["", "5 µg \"укол\" 🐁", "two\r\nlines\0\\"];
    for (count, text) in texts.into_iter().enumerate() {
        device.mark(text).unwrap();
        assert_eq!(report_on(&folder).marks.len(), count + 1);
    }
    assert_eq!(recorder.status().marks, 3);
    let report = recorder.finish().unwrap();
    assert_eq!(json!(report), json!(report_on(&folder)));
    let mut kept = Vec::from_iter(report.marks.iter().map(|placed| &*placed.mark.text));
    kept.sort_unstable();
    assert_eq!(kept, texts);
}

#[test]
fn a_mark_and_the_hosts_clock_come_within_a_millisecond_of_the_devices() {
    let (_root, folder) = new_folder();
    let (simulator, device) = simulated("");
    let recorder = Recorder::start(&device, &folder, &endless()).unwrap();
    // A pause of this machine spoils one try, but cannot make a wrong clock right.
    wait_until(|| {
        let (before, mark) = (simulator.timebase().unwrap(), device.mark("try").unwrap());
        let after = simulator.timebase().unwrap();
        recorder.status().frames > 0
            && [before, after]
                .iter()
                .all(|tick| tick.abs_diff(mark.tick) < MILLISECOND)
    });
    let report = recorder.finish().unwrap();
    let first = report.samples().segments[0].first_timestamp as f64;
    let opened = Recording::open(&folder).unwrap();
    let clock = opened.host_clock().unwrap().unwrap();
    for placed in &report.marks {
        assert!((placed.seconds - (placed.mark.tick as f64 - first) / 1e8).abs() < 1e-9);
    }
    let (seconds, time) = clock.pairs().last().unwrap();
    assert!((clock.time_to_seconds(time) - seconds).abs() < 1e-6);
    assert!((report.recording.unwrap().start_time..SystemTime::now()).contains(&time));
}

#[test]
fn a_pin_that_is_driven_is_marked() {
    let (_root, folder) = new_folder();
    let (_, device) = simulated("");
    device
        .adio_mode(2, ChannelMode::Out, ChannelMode::Out)
        .unwrap();
    device.adio_dout(2, 0b11).unwrap();
    let recorder = Recorder::start(&device, &folder, &endless()).unwrap();
    wait_until(|| recorder.status().frames > 0);
    device.adio_dout(2, 0b01).unwrap();
    for first in [ChannelMode::In, ChannelMode::Off] {
        device.adio_mode(0, first, ChannelMode::In).unwrap();
    }
    let marks = recorder.finish().unwrap().marks;
    let texts = Vec::from_iter(marks.iter().map(|placed| &*placed.mark.text));
    assert_eq!(
        texts,
        [
            "adio.dout: line 5 high, line 6 low",
            "adio.mode: line 1 off, line 2 in"
        ]
    );
}

#[test]
fn metadata_from_the_start_and_from_meanwhile_is_kept_and_stray_wiring_is_told_at_once() {
    let (_root, folder) = new_folder();
    let (_, device) = simulated("");
    let mut options = endless();
    options.probe = Some(Probe::parse(PROBE.as_bytes()).unwrap());
    options.meta.set("subject.id", "m17").unwrap();
    let recorder = Recorder::start(&device, &folder, &options).unwrap();
    assert!(recorder.warnings()[0].contains("s1u1c01"));
    update_meta(&folder, &[("rig", "B")]).unwrap();
    wait_until(|| recorder.status().frames > 0);
    assert_eq!(
        json!(recorder.finish().unwrap().meta),
        json!({"subject.id": "m17", "rig": "B"})
    );
    assert_eq!(
        Recording::open(&folder).unwrap().probe().unwrap(),
        options.probe
    );
}

#[test]
fn a_reader_and_a_second_recorder_share_the_stream_and_the_marks() {
    let ((_root, first), (_other, second)) = (new_folder(), new_folder());
    let (_, device) = simulated("");
    let long = Recorder::start(&device, &first, &endless()).unwrap();
    let mut reader = device
        .start(
            Stream::Samples,
            &Settings {
                buffer: Duration::from_secs(60),
                ..Settings::default()
            },
        )
        .unwrap();
    let short = Recorder::start(&device, &second, &options()).unwrap();
    assert!(short.wait(PATIENCE));
    let report = short.finish().unwrap();
    assert!(
        !report.is_damaged() && report.samples().frames == FRAMES,
        "{report}"
    );

    device.mark("only the first").unwrap();
    let report = long.finish().unwrap();
    assert!(
        !report.is_damaged() && report.samples().frames > FRAMES,
        "{report}"
    );
    assert_eq!((report.marks.len(), report_on(&second).marks.len()), (1, 0));
    while reader.totals().frames < report.samples().frames {
        reader.read_frames(1000, PATIENCE, |_| {}).unwrap().unwrap();
    }
    assert!(reader.totals().is_clean());
}

#[test]
fn a_mark_follows_an_unended_line_and_spoilt_marks_are_told_at_the_end() {
    for (edit, is_sound) in [("", true), ("\nmy note", false)] {
        let (_root, folder) = new_folder();
        let (_, device) = simulated("");
        let recorder = Recorder::start(&device, &folder, &endless()).unwrap();
        wait_until(|| recorder.status().frames > 0);
        recorder.mark("first").unwrap();
        let path = folder.join("marks.jsonl");
        let text = fs::read_to_string(&path).unwrap();
        fs::write(&path, text.trim_end().to_owned() + edit).unwrap();
        recorder.mark("second").unwrap();
        recorder.stop();
        assert!(recorder.wait(PATIENCE));
        assert_eq!(
            recorder.warnings().concat().contains("line 2 of"),
            !is_sound
        );
        assert_eq!(recorder.finish().unwrap().marks.len() == 2, is_sound);
    }
}

#[test]
fn each_side_lists_marks_and_stops_the_others_recordings_one_by_one() {
    let root = tempfile::tempdir().unwrap();
    let (_, device) = simulated("");
    let settings = Settings {
        lanes: options().lanes,
        ..Settings::default()
    };
    let _running = Stream::ALL.map(|stream| device.start(stream, &settings).unwrap());
    let server = Server::start(&device, None).unwrap();
    let attached = Device::open(&server.link()).unwrap();
    let mark = |by: &Device| by.mark_recording_at("x", SystemTime::now());
    assert!(message(&mark(&attached).unwrap_err()).contains("nothing is being recorded"));

    let start = |by, name| Recorder::start(by, root.path().join(name), &endless()).unwrap();
    let guest = start(&attached, "guest");
    mark(&device).unwrap();
    let others = [
        start(&device, "a"),
        start(&device, "b"),
        start(&attached, "c"),
    ];
    let counts = || [&device, &attached].map(|side| side.recording_folders().unwrap().len());
    assert_eq!(counts(), [4, 4]);
    assert!(device.stop_recorder(guest.folder()).unwrap());
    assert!(!report_on(&guest.folder()).verdict.cut_short);
    assert_eq!(guest.finish().unwrap().marks.last().unwrap().mark.text, "x");
    assert!(attached.stop_recorder(others[1].folder()).unwrap());
    assert!(!attached.stop_recorder(root.path()).unwrap());
    assert!(counts() == [2, 2] && !others[0].wait(Duration::ZERO));
    assert_eq!(attached.stop_recorders().unwrap(), 2);
    assert!(counts() == [0, 0] && mark(&device).is_err());
}

#[test]
fn an_attached_recording_says_that_its_owner_ended_it_and_fails_short_of_its_length() {
    let root = tempfile::tempdir().unwrap();
    let (_, device) = simulated("");
    let owner = Recorder::start(&device, root.path().join("owner"), &endless()).unwrap();
    let server = Server::start(&device, None).unwrap();
    let attached = Device::open(&server.link()).unwrap();
    let [whole, stopped, short, open] =
        [Some(0.01), Some(200.0), Some(201.0), None].map(|seconds| {
            let folder = root.path().join(format!("{seconds:?}"));
            let recorder = Recorder::start(
                &attached,
                folder,
                &RecordOptions {
                    seconds,
                    ..options()
                },
            )
            .unwrap();
            wait_until(|| recorder.status().frames > 0);
            recorder
        });
    assert!(whole.wait(PATIENCE) && whole.warnings().is_empty());
    assert!(!whole.finish().unwrap().verdict.cut_short);
    assert!(!stopped.finish().unwrap().verdict.cut_short);
    owner.finish().unwrap();
    assert!(short.wait(PATIENCE) && open.wait(PATIENCE));
    assert!(open.warnings()[0].contains("stopped acquiring"));
    assert!(!open.finish().unwrap().verdict.cut_short);
    let folder = short.folder();
    assert!(message(&short.finish().unwrap_err()).contains("before the 201 s"));
    assert!(report_on(&folder).verdict.cut_short);
}
