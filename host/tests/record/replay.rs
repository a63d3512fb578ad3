//! Recordings and captures, played back as devices.

use std::fs;
use std::time::Duration;

use kdi::recording::RecordOptions;
use kdi::{Device, Settings, Stream};

use crate::recorder::{new_folder, options, record, simulated};
use crate::support::{Capture, FRAME, PATIENCE, message, saved, version_1, wait_until};

#[test]
fn a_replay_records_again_to_the_same_bytes_damage_included() {
    let (root, first) = new_folder();
    let (_, device) = simulated("speed=max,corrupt=50+1,drop=99+3,drop_digital=7+1");
    record(&device, &first, &options()).unwrap();
    let replay = Device::open(&format!("replay:{}", first.display())).unwrap();
    assert_eq!(replay.gateware_sha(), device.gateware_sha());
    for name in ["second", "third"] {
        let again = root.path().join(name);
        let report = record(&replay, &again, &RecordOptions::default()).unwrap();
        assert_eq!(report.samples().lost_frames, 4);
        for file in ["samples.kdi", "digital.kdi"] {
            assert!(fs::read(first.join(file)).unwrap() == fs::read(again.join(file)).unwrap());
        }
    }
}

#[test]
fn a_replay_waits_for_a_slow_caller_and_ends_cleanly() {
    let frames = (12 << 20) / FRAME;
    let (_root, path) = saved(&Capture::new().frames(frames).bytes);
    let device = Device::open(&format!("replay:{}", path.display())).unwrap();
    let mut reader = device.start(Stream::Samples, &Settings::default()).unwrap();
    wait_until(|| reader.handle().buffer_fill() > 0.5);
    device.wait(Duration::from_millis(50)).unwrap();
    while reader
        .read_frames(1000, PATIENCE, |_| {})
        .unwrap()
        .is_some()
    {}
    assert!(reader.totals().is_clean());
    assert_eq!(reader.totals().frames, frames as u64);
}

#[test]
fn a_bare_capture_replays_on_its_own_stream_and_other_files_are_refused() {
    for (file, stream) in [
        ("samples.kdi", Stream::Samples),
        ("digital.kdi", Stream::Digital),
    ] {
        let device = Device::open(&format!("replay:{}", version_1().join(file).display())).unwrap();
        for started in Stream::ALL {
            let mut reader = device.start(started, &Settings::default()).unwrap();
            while reader
                .read_frames(1000, PATIENCE, |_| {})
                .unwrap()
                .is_some()
            {}
            assert_eq!(reader.totals().frames > 0, started == stream);
        }
    }
    let (_root, path) = saved(b"plain text");
    let refusal = Device::open(&format!("replay:{}", path.display())).unwrap_err();
    assert!(message(&refusal).contains("not KDI"));
}

#[test]
fn a_capture_is_searched_for_an_absent_stream_only_once() {
    let read = |name| fs::read(version_1().join(name)).unwrap();
    let (_root, path) = saved(&read("digital.kdi"));
    let device = Device::open(&format!("replay:{}", path.display())).unwrap();
    // Another search would find these samples.
    fs::write(&path, [read("digital.kdi"), read("samples.kdi")].concat()).unwrap();
    let reader = device.start(Stream::Samples, &Settings::default()).unwrap();
    assert_eq!(reader.layout().channels, 0);
}
