//! A recorder that compresses.

use std::fs;
use std::ops::Range;
use std::path::Path;

use kdi::recording::{RecordOptions, Recorder, Recording, Slice, compress_in_place};
use kdi::{Device, ErrorKind, unwatched};

use crate::compress::{decompressed, input, recording_of, signal};
use crate::support::{Capture, PATIENCE, report_on, wait_until};

fn start(device: &Device, folder: &Path) -> Recorder {
    let options = RecordOptions {
        compress: true,
        ..RecordOptions::default()
    };
    Recorder::start(device, folder, &options).unwrap()
}

#[test]
fn it_keeps_every_byte_and_reports_what_a_reader_finds() {
    let mut samples = Capture::new();
    samples
        .signal(&[0, 2], 5000, signal)
        .lose(7)
        .bytes
        .extend(b"noise");
    let plain = recording_of(&samples.signal(&[0, 2], 300, signal).bytes);
    let device = Device::open(&format!("replay:{}", plain.path().display())).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let recorder = start(&device, folder.path());
    assert!(recorder.wait(PATIENCE));
    let size = |name| fs::metadata(folder.path().join(name)).unwrap().len();
    assert_eq!(
        recorder.status().bytes,
        size("samples.kdz") + size("digital.kdz")
    );
    assert!(size("samples.kdz") * 2 < samples.bytes.len() as u64);
    let report = serde_json::to_value(recorder.finish().unwrap()).unwrap();
    assert_eq!(
        report,
        serde_json::to_value(report_on(folder.path())).unwrap()
    );
    assert_eq!(report["recording"]["format_version"], 2);

    let (sizes, again) = decompressed(folder.path());
    for name in ["samples.kdi", "digital.kdi"].map(Path::new) {
        assert!(again[name] == fs::read(plain.path().join(name)).unwrap());
    }
    assert_eq!(sizes.lost_bytes, 0);
    // Without the mark of its end, a stream alone would count as cut short.
    assert!(!report_on(&folder.path().join("digital.kdz")).is_damaged());
}

#[test]
fn a_growing_recording_can_be_followed_but_not_converted() {
    let (device, folder) = (
        Device::open("sim:dead=0xfffffffa").unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let recorder = start(&device, folder.path());
    let mut follower = Recording::open(folder.path()).unwrap();
    let length = |of: &Recording| of.segments().first().map_or(0, |first| first.samples);
    let read = |from: &Recording, rows: Range<u64>| {
        let mut codes = vec![0i16; (rows.end - rows.start) as usize * 64];
        from.read(&Slice::of(rows), &mut codes).unwrap();
        codes
    };
    let (mut seen, mut codes) = (0, Vec::new());
    for _ in 0..3 {
        wait_until(|| follower.refresh().unwrap() && length(&follower) > seen);
        codes.extend(read(&follower, seen..length(&follower)));
        seen = length(&follower);
    }
    let refusal = compress_in_place(&input(folder.path()), &mut unwatched);
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Busy);
    let report = recorder.finish().unwrap();
    assert!(!follower.refresh().unwrap());
    // What a stop could not fetch in time is lost after the segment's end.
    let lost_after = follower.segments()[0].lost_after;
    assert_eq!(
        length(&follower) + lost_after,
        report.samples().frames + report.samples().lost_frames
    );
    assert!(codes == read(&Recording::open(folder.path()).unwrap(), 0..seen));
}
