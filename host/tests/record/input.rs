//! Opening and reading.

use std::fs;
use std::io::{self, Cursor, Read};
use std::path::Path;

use kdi::recording::{EventReader, Input};
use kdi::stream::Event;
use serde_json::json;

use crate::support::{Capture, FRAME, edited_recording, message, report_on, saved, version_1};

fn frame_offsets(reader: &mut EventReader) -> Result<Vec<usize>, kdi::Error> {
    let mut offsets = Vec::new();
    while let Some(event) = reader.next_event(1)? {
        if let Event::Frames(block) = event {
            offsets.push(block.offset() as usize);
        }
    }
    Ok(offsets)
}

fn refusal(path: &Path) -> String {
    message(&Input::open(path).unwrap_err())
}

#[test]
fn a_version_1_recording_opens() {
    for path in [version_1(), version_1().join("recording.json")] {
        let input = Input::open(path).unwrap();
        let facts = input.metadata().unwrap();
        assert_eq!(facts.format_version, 1);
        assert!(!report_on(input.path()).is_damaged());
        assert_eq!(facts.settings.nominal_rate, Some(30000));
        assert_eq!(facts.settings.lane_mask, Some(1));
        assert_eq!(facts.end.as_ref().unwrap().samples.bytes, 30 * FRAME as u64);
        assert_eq!(input.scale().amplifier_microvolts, 0.195);
        assert_eq!(
            frame_offsets(&mut input.samples().unwrap()).unwrap().len(),
            30
        );
        let mut digital = input.digital().unwrap().unwrap();
        assert!(frame_offsets(&mut digital).unwrap().len() >= 30);
    }
}

#[test]
fn the_scale_is_the_recordings_own() {
    let folder = edited_recording(|json| json["scale"]["amplifier_microvolts"] = json!(0.5));
    assert_eq!(
        Input::open(folder.path())
            .unwrap()
            .scale()
            .amplifier_microvolts,
        0.5
    );
}

#[test]
fn a_newer_format_is_refused_whatever_else_it_changes() {
    let folder = edited_recording(|json| *json = json!({"format_version": 3, "scale": "gone"}));
    let refusal = refusal(folder.path());
    assert!(
        refusal.contains("format version 3") && refusal.contains("newer libkdi"),
        "{refusal}"
    );
}

#[test]
fn unknown_keys_a_byte_order_mark_and_crlf_change_nothing() {
    let folder = edited_recording(|json| json["notes"] = json!({"mouse": 7}));
    let path = folder.path().join("recording.json");
    let text = fs::read_to_string(&path).unwrap().replace(",\"", ",\r\n\"");
    fs::write(&path, format!("\u{feff}{text}\r\n")).unwrap();
    let (edited, clean) = (Input::open(folder.path()), Input::open(version_1()));
    assert_eq!(edited.unwrap().metadata(), clean.unwrap().metadata());
}

#[test]
fn a_bad_description_is_refused_with_its_cause() {
    let cases = [
        (
            "/scale/amplifier_microvolts",
            json!(0),
            "`amplifier_microvolts` must be",
        ),
        ("/format_version", json!(0), "`format_version` must be"),
        ("/start_time", json!("yesterday"), "`start_time`"),
        ("/end", json!({"error": null}), "missing field `samples`"),
        (
            "/software",
            json!("x".repeat(1 << 20)),
            "larger than the limit",
        ),
    ];
    for (key, value, cause) in cases {
        let folder = edited_recording(|json| *json.pointer_mut(key).unwrap() = value);
        let refusal = refusal(folder.path());
        assert!(refusal.contains(cause), "{refusal}");
    }
    let folder = edited_recording(|json| drop(json.as_object_mut().unwrap().remove("end")));
    assert!(refusal(folder.path()).contains("missing field `end`"));
    fs::write(folder.path().join("recording.json"), "[".repeat(500_000)).unwrap();
    assert!(refusal(folder.path()).contains("recording.json"));
}

#[test]
fn a_folder_that_is_no_recording_is_named_as_such() {
    let folder = tempfile::tempdir().unwrap();
    assert!(refusal(folder.path()).contains("is not a recording"));
    assert!(refusal(&folder.path().join("absent")).contains("cannot read"));
}

#[test]
fn only_a_capture_without_any_anchor_is_not_kdi() {
    let frame = Capture::new().frames(1).bytes.clone();
    let read =
        |bytes: &[u8]| frame_offsets(&mut EventReader::new("x", Cursor::new(bytes.to_vec())));
    for bytes in [&b""[..], b"plain text", &frame[..3]] {
        assert!(message(&read(bytes).unwrap_err()).contains("is not KDI data"));
    }
    for bytes in [&frame[..4], &frame[..100]] {
        assert_eq!(read(bytes).unwrap(), [0; 0]);
    }
}

/// A pipe that gives a few bytes at a time, and is often interrupted.
struct Trickle(Cursor<Vec<u8>>, fastrand::Rng);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.1.usize(..400) {
            0..40 => Err(io::ErrorKind::Interrupted.into()),
            most => self.0.by_ref().take(most as u64 - 39).read(buffer),
        }
    }
}

#[test]
fn a_pipe_and_a_file_give_every_frame_even_behind_a_false_length_at_the_end() {
    let mut bytes = Capture::new().frames(3000).bytes.clone();
    bytes[2990 * FRAME + 17] ^= 0x40;
    let intact = (0..3000).filter(|&frame| frame != 2990);
    let expected: Vec<_> = intact.map(|frame| frame * FRAME).collect();
    let (_folder, path) = saved(&bytes);
    let file = Input::open(path).unwrap().samples().unwrap();
    let pipe = EventReader::new(
        "pipe",
        Trickle(Cursor::new(bytes), fastrand::Rng::with_seed(1)),
    );
    for mut reader in [file, pipe] {
        assert_eq!(frame_offsets(&mut reader).unwrap(), expected);
    }
}
