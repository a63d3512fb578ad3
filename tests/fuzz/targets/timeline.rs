//! The timeline, and everything that reads through it. No frame is lost or placed twice, and a
//! sequential read, a part, an inspection and random access all agree.
#![no_main]

use std::time::Duration;

use kdi::recording::{Input, Part, Recording, Slice};
use kdi::signal::{Samples, Source};
use kdi::unwatched;
use kdi_fuzz::{Stream, scratch};
use libfuzzer_sys::arbitrary::{Result, Unstructured};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    let _ = check(&mut Unstructured::new(bytes));
});

fn check(choices: &mut Unstructured) -> Result<()> {
    let (rows, start, length): (u8, u16, u8) = choices.arbitrary()?;
    let path = scratch().join("capture.kdi");
    std::fs::write(&path, Stream::choose(choices)?.bytes).unwrap();
    let input = Input::open(&path).unwrap();
    let first_channel = Part {
        channels: Some("0".parse().unwrap()),
        ..Part::default()
    };
    let mut reader = input.read(&first_channel, unwatched).unwrap();
    let mut samples = Samples::with_rows(usize::from(rows) * 64);
    let mut segments: Vec<Vec<i16>> = Vec::new();
    while let Ok(true) = reader.read(&mut samples, Duration::ZERO) {
        segments.resize(samples.signal().segment.index + 1, Vec::new());
        let codes = segments.last_mut().unwrap();
        assert_eq!(codes.len() as u64, samples.first());
        codes.extend_from_slice(samples.codes());
    }
    let Ok(summary) = reader.finish() else {
        return Ok(());
    };
    let report = kdi::inspect::inspect(&input, false, &mut unwatched).unwrap();
    assert_eq!(report.verdict, summary.verdict);
    let recording = Recording::open(&path).unwrap();
    assert_eq!(recording.summary().unwrap(), &summary);
    assert_eq!(segments.len(), summary.segments.len());
    for (segment, codes) in segments.iter().enumerate() {
        assert_eq!(codes.len() as u64, recording.segments()[segment].samples);
        let start = usize::from(start) % codes.len();
        let end = codes.len().min(start + usize::from(length));
        let slice = Slice {
            segment,
            channels: Some(&[0]),
            ..Slice::of(start as u64..end as u64)
        };
        let mut read = vec![0_i16; end - start];
        recording.read(&slice, &mut read).unwrap();
        assert_eq!(read, codes[start..end]);
    }
    let part = Part {
        start: Duration::from_micros(u64::from(start) * 10),
        duration: Some(Duration::from_micros(u64::from(length) * 100)),
        ..Part::default()
    };
    if let Ok(part) = input.read(&part, unwatched).unwrap().finish() {
        assert!(part.verdict.lost_frames <= summary.verdict.lost_frames);
    }
    Ok(())
}
