//! `kdi inspect` as a script sees it.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::support::{Capture, FRAME, saved, version_1};

pub fn kdi(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kdi"));
    command.args(arguments);
    command
}

pub fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into()
}

/// The exit code and the object of `kdi inspect --json`.
pub fn inspect_json(path: &Path) -> (i32, Value) {
    let output = kdi(&["inspect", "--json"]).arg(path).output().unwrap();
    let json =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", text(&output)));
    (output.status.code().unwrap(), json)
}

#[test]
fn json_has_the_published_keys_and_damage_exits_3() {
    let mut capture = Capture::new();
    let (_folder, clean) = saved(&capture.frames(10).bytes);
    assert_eq!(inspect_json(&clean).0, 0);

    capture.bytes[3 * FRAME + 70] ^= 1;
    let (_folder, damaged) = saved(&capture.bytes[..10 * FRAME - 36]);
    let (code, report) = inspect_json(&damaged);
    assert_eq!(code, 3);
    let expected = json!({
        "frames": 8, "lost_frames": 1, "rejected": {"crc_err": 1}, "resync_bytes": 136,
        "unknown_kind": 0, "format_skipped": 0, "tail_bytes": 100,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&report[key], value, "{key}");
    }

    let piped = kdi(&["inspect", "-"])
        .stdin(File::open(damaged).unwrap())
        .output()
        .unwrap();
    assert_eq!(piped.status.code(), Some(3));
    assert!(text(&piped).contains("at 0.003000 s, byte 408: crc_err, 136 bytes"));
}

#[test]
fn no_valid_frame_exits_3_with_a_report_and_no_anchor_exits_1() {
    let mut capture = Capture::new();
    capture.frames(1).bytes[70] ^= 1;
    let (_folder, ruined) = saved(&capture.bytes);
    let (code, report) = inspect_json(&ruined);
    assert_eq!((code, &report["frames"]), (3, &json!(0)));

    let (_folder, other) = saved(b"time,volts\n");
    let output = kdi(&["inspect", "--json"]).arg(other).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(output.stdout.is_empty() && text(&output).contains("not KDI"));
}

#[test]
fn a_recording_gives_each_files_object() {
    let (code, report) = inspect_json(&version_1());
    assert_eq!(code, 0);
    let mut alone = Vec::from_iter(["samples", "digital"].map(|stream| {
        let mut alone = inspect_json(&version_1().join(format!("{stream}.kdi"))).1;
        alone.as_object_mut().unwrap().remove("verdict");
        alone
    }));
    // In a recording, the digital stream is on the clock of the samples, which began later.
    let first = |stream: &Value| stream["segments"][0]["first_timestamp"].as_i64().unwrap();
    let lead = (first(&alone[1]) - first(&alone[0])) as f64 / 1e8;
    assert!(lead < 0.0);
    alone[1]["segments"][0]["start_seconds"] = json!(lead);
    alone[1]["duration_seconds"] = report["digital"]["duration_seconds"].clone();
    assert_eq!(
        [&report["samples"], &report["digital"]],
        [&alone[0], &alone[1]]
    );
}

#[test]
fn channels_are_listed_with_their_flags() {
    let signal = |frame: usize, channel| if channel == 7 { i16::MAX } else { frame as i16 };
    let (_folder, path) = saved(&Capture::new().signal(&[0], 100, signal).bytes);
    let output = kdi(&["inspect", "--channels"]).arg(path).output().unwrap();
    assert!(output.status.success());
    assert!(text(&output).contains("32 channels: 1 flat, 1 saturated"));
}
