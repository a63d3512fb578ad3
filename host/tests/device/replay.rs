//! `replay:` waits for each reader, and tells what the recording knows.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use kdi::acquire::{Buffers, Loss};
use kdi::device::ErrorKind;
use kdi::recording::{Input, RecordOptions, Recorder};
use kdi::signal::Verdict;
use kdi::{Device, Settings, Stream};
use serde_json::Value;

use crate::rig::{PATIENCE, digital, read_to_end, wait_until};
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
fn each_reader_gets_every_frame_at_its_own_pace_and_then_a_clean_end() {
    // Twice what a buffer holds, from the middle of a run.
    let bytes = frames(7..60_000);
    let (device, _file) = replay(&bytes);
    let readers = [(); 3].map(|()| device.start(Stream::Samples, &Settings::default()).unwrap());
    for mut reader in readers {
        wait_until(|| reader.handle().buffer_fill() == 1.0);
        let mut written = Vec::new();
        while let Some(chunk) = reader.read_bytes(&mut written, 9999, PATIENCE).unwrap() {
            assert!(chunk.frames > 0);
        }
        assert!(written == bytes && reader.totals().is_clean());
    }
    assert_eq!(device.hello().unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn the_rate_and_the_delay_are_the_recordings() {
    let (device, _file) = replay(&frames(0..3));
    device.set_rate(30000).unwrap();
    for refused in [
        device.set_rate(1000),
        device.set_miso_delay(Default::default()),
    ] {
        assert!(refused.unwrap_err().to_string().ends_with("are fixed"));
    }
}

fn record(link: &str, folder: &Path, seconds: Option<f64>) {
    let options = RecordOptions {
        seconds,
        ..RecordOptions::default()
    };
    let device = Device::open(link).unwrap();
    let recorder = Recorder::start(&device, folder, &options).unwrap();
    assert!(recorder.wait(PATIENCE));
    recorder.finish().unwrap();
}

fn edit_metadata(folder: &Path, edit: impl FnOnce(&mut Value)) {
    let path = folder.join("recording.json");
    let mut metadata = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(&mut metadata);
    fs::write(path, metadata.to_string()).unwrap();
}

fn shorten(file: &Path, bytes: u64) {
    let file = fs::OpenOptions::new().write(true).open(file).unwrap();
    file.set_len(file.metadata().unwrap().len() - bytes)
        .unwrap();
}

fn replayed_verdict(folder: &Path) -> Verdict {
    let device = Device::open(&format!("replay:{}", folder.display())).unwrap();
    let [mut samples, digital] = Stream::ALL.map(|stream| {
        let mut reader = device.start(stream, &Settings::default()).unwrap();
        read_to_end(&mut reader).unwrap();
        reader.totals().verdict()
    });
    samples.lost_digital_frames = digital.lost_digital_frames;
    samples.bad_timestamps += digital.bad_timestamps;
    samples.damaged |= digital.damaged;
    samples
}

#[test]
fn a_replay_gives_the_verdict_of_its_recording() {
    type Harm = fn(&Path);
    let cases: [(&str, Harm); 9] = [
        ("", |_| {}),
        ("drop=100+5,drop_digital=2000+3", |_| {}),
        ("corrupt=300+2,corrupt_digital=2000+1", |_| {}),
        ("drop=0+3,drop=5900+99", |_| {}),
        ("", |folder| shorten(&folder.join("samples.kdi"), 200)),
        ("", |folder| shorten(&folder.join("digital.kdi"), 88_000)),
        ("", |folder| {
            edit_metadata(folder, |all| all["end"] = Value::Null)
        }),
        ("", |folder| {
            edit_metadata(folder, |all| all["end"]["error"] = "no room".into())
        }),
        ("", |folder| {
            edit_metadata(folder, |all| {
                all["end"]["samples"]["device_overrun"] = true.into()
            })
        }),
    ];
    for (case, (faults, spoil)) in cases.into_iter().enumerate() {
        let folder = tempfile::tempdir().unwrap();
        let link = format!("sim:speed=max,dead=0xfffffffe,{faults}");
        record(&link, folder.path(), Some(0.2));
        spoil(folder.path());
        let input = Input::open(folder.path()).unwrap();
        let report = input.survey(&mut |_| ControlFlow::Continue(()), &mut |_| Ok(()));
        let verdict = report.unwrap().verdict;
        assert_eq!(verdict.is_clean(), case == 0);
        assert_eq!(replayed_verdict(folder.path()), verdict, "case {case}");
    }
}

#[test]
fn a_recordings_scale_and_losses_survive_a_replay_and_a_second_recording() {
    let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let link = "sim:speed=max,dead=0xfffffffe,drop=0+1,drop=5900+99";
    record(link, first.path(), Some(0.2));
    edit_metadata(first.path(), |all| {
        all["scale"]["amplifier_microvolts"] = 0.5.into()
    });
    record(
        &format!("replay:{}", first.path().display()),
        second.path(),
        None,
    );
    for folder in [first.path(), second.path()] {
        let device = Device::open(&format!("replay:{}", folder.display())).unwrap();
        let mut reader = device.start(Stream::Samples, &Settings::default()).unwrap();
        let (mut codes, mut microvolts) = ([0; 320], [0.0; 320]);
        let buffers = Buffers {
            codes: Some(&mut codes),
            microvolts: Some(&mut microvolts),
            ..Buffers::default()
        };
        assert_eq!(
            reader
                .read(buffers, PATIENCE)
                .unwrap()
                .unwrap()
                .lost
                .total(),
            1
        );
        assert!(codes != [0; 320] && microvolts == codes.map(|code| f32::from(code) * 0.5));
        let source = reader.into_source(None).unwrap();
        assert_eq!(
            source.signal().unwrap().channels[0].microvolts_per_code,
            0.5
        );
        assert_eq!(replayed_verdict(folder).lost_frames, 1 + 26);
    }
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
