//! Each digital edge goes to the samples of its own time, once, whatever happens to either stream.

use std::time::Duration;

use kdi::Device;
use kdi::recording::{Part, RecordOptions, Recorder, Recording, Report};
use kdi::timeline::{LineEvent, Summary};

use crate::support::*;

const HOUR: u64 = 3_600_000 * MS;

/// Adds 100 ms with a pulse from 40 to 60 ms.
fn pulse(stream: &mut Stream) -> &mut Stream {
    stream.levels(40, 0).levels(20, 1).levels(40, 0)
}

/// For each segment, the times of the rises in ms.
fn rises(summary: &Summary) -> Vec<Vec<i64>> {
    let rise = |event: &LineEvent| match *event {
        LineEvent::Edge {
            tick, rising: true, ..
        } => Some(tick / MS as i64),
        _ => None,
    };
    let of_segment = |events: &Vec<_>| events.iter().filter_map(rise).collect();
    summary.lines.iter().map(of_segment).collect()
}

fn judged(samples: &Stream, digital: &Stream) -> (Vec<Vec<i64>>, u64) {
    let summary = Saved::recording(samples, digital).summary(&all()).unwrap();
    (rises(&summary), summary.verdict.lost_digital_frames)
}

fn replayed(saved: &Saved) -> (Report, Summary) {
    let device = Device::open(&format!("replay:{}", saved.path("in").display())).unwrap();
    let recorder = Recorder::start(&device, saved.path("copy"), &RecordOptions::default()).unwrap();
    assert!(recorder.wait(Duration::from_secs(60)));
    let report = recorder.finish().unwrap();
    let copy = Recording::open(saved.path("copy")).unwrap();
    (report, copy.summary().unwrap().clone())
}

#[test]
fn a_step_back_in_the_samples_repeats_no_edge_and_no_loss() {
    let (mut samples, mut digital) = (Stream::at(0), Stream::at(0));
    samples.samples(100).jump_to(80 * MS).samples(220);
    pulse(pulse(&mut digital)).lose(10).levels(90, 0);
    assert_eq!(judged(&samples, &digital), (vec![vec![40], vec![140]], 10));
}

#[test]
fn a_step_back_in_the_digital_stream_removes_no_edge() {
    let mut samples = Stream::at(2 * HOUR);
    samples.samples(300);
    let at = |ms: i64| 2 * HOUR as i64 / MS as i64 + ms;
    let expected = vec![vec![at(40), at(140), at(240)]];

    let mut digital = Stream::at(2 * HOUR);
    pulse(&mut digital)
        .jump_to(2 * HOUR + 70 * MS)
        .levels(30, 0);
    pulse(pulse(&mut digital));
    assert_eq!(judged(&samples, &digital), (expected.clone(), 0));

    // Too many false times in a row to be taken for such, wherever they point.
    for wild in [HOUR, 2 * HOUR + 30 * MS, 2 * HOUR + 230 * MS, 3 * HOUR] {
        let mut digital = Stream::at(2 * HOUR);
        pulse(&mut digital).jump_to(wild).levels(20, 1);
        digital.jump_to(2 * HOUR + 120 * MS).levels(20, 0);
        pulse(digital.levels(20, 1).levels(40, 0));
        assert_eq!(judged(&samples, &digital), (expected.clone(), 20), "{wild}");
    }
}

#[test]
fn joined_captures_keep_their_own_edges() {
    let (mut samples, mut digital) = (Stream::at(0), Stream::at(0));
    samples.samples(200).jump_to(0).samples(100);
    pulse(digital.levels(100, 0)).jump_to(0);
    pulse(&mut digital);
    assert_eq!(judged(&samples, &digital), (vec![vec![140], vec![40]], 0));
}

#[test]
fn a_capture_of_two_files_has_its_edges_in_a_part_and_in_a_replay() {
    let (mut samples, mut digital) = (Stream::at(0), Stream::at(1));
    pulse(pulse(&mut digital));
    samples.samples(200).bytes.extend(&digital.bytes);
    let saved = Saved::capture(&samples);
    assert_eq!(rises(&saved.summary(&during(0, 100)).unwrap()), [[40]]);
    assert_eq!(rises(&replayed(&saved).1), [[40, 140]]);
}

#[test]
fn a_replay_counts_uncovered_samples_once() {
    let mut digital = Stream::at(30 * MS);
    digital.levels(20, 0).lose(5).levels(25, 0);
    let saved = Saved::recording(Stream::at(0).samples(100), &digital);
    let (report, copy) = replayed(&saved);
    assert_eq!(
        saved.summary(&all()).unwrap().verdict.lost_digital_frames,
        55
    );
    assert_eq!(report.verdict.lost_digital_frames, 55);
    assert_eq!(copy.verdict.lost_digital_frames, 55);
}

#[test]
fn a_duration_that_covers_all_hides_nothing() {
    let saved = Saved::recording(Stream::at(0).samples(100), Stream::at(0).levels(100, 0));
    let mut facts = saved.json("in/recording.json");
    facts["end"]["samples"]["device_overrun"] = true.into();
    std::fs::write(saved.path("in/recording.json"), facts.to_string()).unwrap();
    let recording = Recording::open(saved.path("in")).unwrap();
    let is_clean = |part: Part| {
        let reader = recording.read_part(&part, kdi::unwatched).unwrap();
        reader.finish().unwrap().is_clean()
    };
    assert!(!is_clean(all()) && !is_clean(during(0, 100_000)));
}
