//! What a running recording takes besides its streams: marks, clock pairs, metadata and a probe.

use std::time::{Duration, SystemTime};

use kdi::device::ChannelMode;
use kdi::recording::{RecordOptions, Recorder, Recording, update_meta};
use kdi::signal::Probe;
use kdi::{Settings, Stream};
use serde_json::json;

use crate::notes::PROBE;
use crate::recorder::{FRAMES, new_folder, options, simulated};
use crate::support::{PATIENCE, report_on, wait_until};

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
    let clock = Recording::open(&folder)
        .unwrap()
        .host_clock()
        .unwrap()
        .unwrap();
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
    let marks = recorder.finish().unwrap().marks;
    let texts = Vec::from_iter(marks.iter().map(|placed| &*placed.mark.text));
    assert_eq!(texts, ["adio.dout: line 5 high, line 6 low"]);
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
