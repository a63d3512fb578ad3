//! Recordings that outlast the timestamps, which wrap after 32.6 days.

use std::fs::{self, File};
use std::time::{Duration, UNIX_EPOCH};

use kdi::frame::{Kind, TICKS_PER_SECOND, TIMESTAMP_MODULUS, Values};
use kdi::recording::{Ending, Recording};
use serde_json::json;
use tempfile::TempDir;

use crate::support::{Capture, edited_recording};

const FRAMES_A_DAY: usize = 2160;
const DAY_SECONDS: u64 = 86_400;

/// A stream with a frame every 40 s, so that weeks are small.
fn slow() -> Capture {
    let mut stream = Capture::new();
    (stream.timestamp, stream.period) = (0, 40 * TICKS_PER_SECOND as u32);
    stream
}

/// Adds days on each of which line 1 rises at noon.
fn add_levels(digital: &mut Capture, days: usize) -> &mut Capture {
    for frame in 0..days * FRAMES_A_DAY {
        let level = [u8::from(frame % FRAMES_A_DAY == FRAMES_A_DAY / 2)];
        digital.frame(Kind::ADIO_DIG, &[0x1000], 1, Values::Bits(&level));
    }
    digital
}

/// An unclosed recording that began in 1970.
fn recording(samples: &Capture, digital: &Capture) -> TempDir {
    let folder = edited_recording(|facts| {
        facts["start_time"] = json!("1970-01-01T00:00:00Z");
        facts["end"] = json!(null);
    });
    fs::write(folder.path().join("samples.kdi"), &samples.bytes).unwrap();
    fs::write(folder.path().join("digital.kdi"), &digital.bytes).unwrap();
    folder
}

/// The days of the pulses.
fn pulses(folder: &TempDir) -> Vec<u64> {
    let pulses = Recording::open(folder).unwrap().summary().unwrap().pulses();
    Vec::from_iter(
        pulses
            .iter()
            .map(|one| one.rise.seconds as u64 / DAY_SECONDS),
    )
}

#[test]
fn a_segment_that_begins_after_weeks_has_its_edges() {
    let mut samples = slow();
    samples.frames(20 * FRAMES_A_DAY - 1).lose(1);
    samples.frames(20 * FRAMES_A_DAY);
    let folder = recording(&samples, add_levels(&mut slow(), 40));
    assert_eq!(pulses(&folder), Vec::from_iter(0..40));
}

#[test]
fn a_step_back_in_the_digital_stream_after_weeks_removes_no_edge() {
    let mut digital = slow();
    add_levels(&mut digital, 20).timestamp -= DAY_SECONDS * TICKS_PER_SECOND;
    let folder = recording(
        slow().frames(22 * FRAMES_A_DAY),
        add_levels(&mut digital, 3),
    );
    assert_eq!(pulses(&folder), Vec::from_iter(0..22));
}

#[test]
fn a_recording_that_has_grown_for_weeks_reaches_as_far_as_its_digital_stream() {
    for days in [20, 40] {
        let folder = recording(
            slow().frames(41 * FRAMES_A_DAY),
            add_levels(&mut slow(), days),
        );
        let lock = File::create(folder.path().join("recording.lock")).unwrap();
        lock.lock().unwrap();
        let growing = Recording::open(&folder).unwrap();
        assert_eq!(growing.input().ending(), Ending::Growing);
        let lengths = Vec::from_iter(growing.segments().iter().map(|one| one.samples as usize));
        assert_eq!(lengths, [days * FRAMES_A_DAY]);
    }
}

#[test]
fn marks_and_clock_pairs_with_one_timestamp_are_told_apart_by_the_host_time() {
    let folder = recording(slow().frames(70 * FRAMES_A_DAY), &slow());
    let seconds = [1, 20, 34, 69].map(|day| day * DAY_SECONDS);
    // The host's clock gains 100 ppm.
    let host_time = |seconds: u64| UNIX_EPOCH + Duration::from_secs(seconds).mul_f64(1.0001);
    let lines = String::from_iter(seconds.map(|seconds| {
        let tick = seconds * TICKS_PER_SECOND % TIMESTAMP_MODULUS;
        let time = jiff::Timestamp::try_from(host_time(seconds)).unwrap();
        format!(
            "{}\n",
            json!({"run_id": 1, "tick": tick, "time": time.to_string()})
        )
    }));
    for name in ["marks.jsonl", "clock.jsonl"] {
        fs::write(folder.path().join(name), &lines).unwrap();
    }
    let recording = Recording::open(&folder).unwrap();
    let marks = recording.marks().unwrap();
    assert_eq!(
        Vec::from_iter(marks.iter().map(|one| one.seconds as u64)),
        seconds
    );
    let clock = recording.host_clock().unwrap().unwrap();
    let late = 50 * DAY_SECONDS;
    assert!((clock.time_to_seconds(host_time(late)) - late as f64).abs() < 1e-3);
}
