//! A recording's index files, forged with a right checksum. Whatever they say, nothing panics.
#![no_main]

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use kdi::recording::{Part, RecordOptions, Recorder, Recording, Slice};
use kdi_fuzz::scratch;
use libfuzzer_sys::fuzz_target;

const NAMES: [&str; 2] = ["samples.index", "digital.index"];

/// A short recording with gaps, damage and edges, and its true indexes.
static RECORDED: LazyLock<(PathBuf, [Vec<u8>; 2])> = LazyLock::new(|| {
    let folder = scratch().join("recording");
    let link = "sim:speed=max,drop=100+7,corrupt=200+2,wild=300+3,wild_digital=400+2";
    let device = kdi::Device::open(link).unwrap();
    let options = RecordOptions {
        seconds: Some(0.03),
        lanes: kdi::Lanes::Mask(1),
        ttl_slots: vec![0, 1],
        ..RecordOptions::default()
    };
    let recorder = Recorder::start(&device, &folder, &options).unwrap();
    recorder.wait(Duration::MAX);
    recorder.finish().unwrap();
    let indexes = NAMES.map(|name| fs::read(folder.join(name)).unwrap());
    (folder, indexes)
});

fuzz_target!(|edits: Vec<(bool, u8, u64)>| {
    let (folder, mut indexes) = RECORDED.clone();
    for (is_digital, word, value) in edits {
        let words = indexes[usize::from(is_digital)].as_chunks_mut().0;
        words[usize::from(word) % words.len()] = value.to_le_bytes();
    }
    for (name, mut bytes) in NAMES.into_iter().zip(indexes) {
        let end = bytes.len() - 8;
        let crc = u64::from(crc32fast::hash(&bytes[8..end]));
        bytes[end..].copy_from_slice(&crc.to_le_bytes());
        fs::write(folder.join(name), bytes).unwrap();
    }
    let recording = Recording::open(&folder).unwrap();
    let _ = recording.summary();
    for segment in recording.segments() {
        let start = segment.samples / 2;
        let slice = Slice {
            segment: segment.index,
            ..Slice::of(start..segment.samples.min(start + 50))
        };
        let _ = recording.read(&slice, &mut [0_i16; 50 * 32]);
    }
    let part = Part {
        start: Duration::from_millis(12),
        ..Part::default()
    };
    let _ = recording
        .read_part(&part, kdi::unwatched)
        .and_then(|reader| reader.finish());
});
