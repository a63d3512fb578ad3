//! `replay:` waits for its caller.

use std::time::Duration;
use std::{fs, thread};

use kdi::acquire::Loss;
use kdi::device::ErrorKind;
use kdi::{Device, Settings, Stream};

use crate::rig::{PATIENCE, digital};
use crate::spy::{FRAME_BYTES, frames};

fn replay(bytes: &[u8]) -> (Device, tempfile::NamedTempFile) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    (
        Device::open(&format!("replay:{}", file.path().display())).unwrap(),
        file,
    )
}

#[test]
fn a_slow_caller_gets_every_frame_and_then_a_clean_end() {
    // Twice what the buffer holds, from the middle of a run.
    let bytes = frames(7..60_000);
    let (device, _file) = replay(&bytes);
    for _ in 0..2 {
        let mut reader = device.start(Stream::Samples, &Settings::default()).unwrap();
        while reader.handle().buffer_fill() < 1.0 {
            thread::sleep(Duration::from_millis(1));
        }
        thread::sleep(Duration::from_millis(30));
        let mut written = Vec::new();
        while reader
            .read_bytes(&mut written, usize::MAX, Duration::ZERO)
            .unwrap()
            .is_some()
        {}
        assert!(written == bytes && reader.totals().is_clean());
    }
    assert_eq!(device.hello().unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn a_stream_that_was_not_recorded_ends_at_once() {
    let (device, _file) = replay(&frames(0..3));
    let mut reader = digital(&device, None);
    assert_eq!(reader.layout().channels, 0);
    assert_eq!(reader.read_digital(&mut [0; 8], PATIENCE).unwrap(), None);
    assert!(reader.totals().is_clean());
}

#[test]
fn a_recordings_gaps_show_and_its_end_cuts_a_capture_short_without_loss() {
    let mut bytes = [frames(0..10), frames(13..21)].concat();
    bytes.truncate(bytes.len() - FRAME_BYTES / 2);
    let (device, _file) = replay(&bytes);
    let settings = Settings {
        frames: Some(1000),
        ..Settings::default()
    };
    let mut reader = device.start(Stream::Samples, &settings).unwrap();
    let mut read = || {
        reader
            .read_i16(&mut [0; 999], PATIENCE)
            .unwrap()
            .map(|chunk| (chunk.lost.total(), chunk.frames))
    };
    assert_eq!(
        [read(), read(), read()],
        [Some((0, 10)), Some((3, 7)), None]
    );
    assert_eq!(
        reader.totals().lost,
        Loss {
            device: 3,
            ..Loss::default()
        }
    );
}
