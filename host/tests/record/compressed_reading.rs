//! Reading compressed recordings, whole and damaged.

use std::fs;
use std::path::{Path, PathBuf};

use kdi::extract::Order;
use kdi::recording::{Recording, Slice, compress, compress_in_place, decompress};
use kdi::{Device, Stream, unwatched};
use tempfile::TempDir;

use crate::compress::{
    compressed, decompressed, findings, input, long_recording, recording_of, signal,
};
use crate::support::{Capture, FRAME, PATIENCE, report_on, version_1};

/// Where each block of a compressed file begins.
fn headers_in(bytes: &[u8]) -> Vec<usize> {
    memchr::memmem::find_iter(bytes, b"\x89KDZ\r\n").collect()
}

#[test]
fn a_replay_gives_what_the_plain_recording_gives() {
    let mut samples = Capture::new();
    samples.signal(&[0], 5000, signal).lose(9);
    let plain = recording_of(&samples.signal(&[0], 50, signal).bytes);
    let (_keep, small) = compressed(plain.path());
    let device = Device::open(&format!("replay:{}", small.display())).unwrap();
    for (stream, name) in [
        (Stream::Samples, "samples.kdi"),
        (Stream::Digital, "digital.kdi"),
    ] {
        let mut reader = device.start(stream, &Default::default()).unwrap();
        let mut bytes = Vec::new();
        while let Some(_chunk) = reader.read_bytes(&mut bytes, 700, PATIENCE).unwrap() {}
        assert!(bytes == fs::read(plain.path().join(name)).unwrap());
    }
}

#[test]
fn random_reads_give_what_the_plain_recording_gives() {
    let mut samples = Capture::new();
    samples
        .signal(&[0, 1, 7], 9000, signal)
        .lose(40)
        .signal(&[0, 1, 7], 2000, signal);
    let plain = recording_of(&samples.bytes);
    let (_keep, small) = compressed(plain.path());
    let [plain, small] = [plain.path(), &small].map(|path| Recording::open(path).unwrap());
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..60 {
        let rows = rng.usize(1..6000) >> rng.u32(..6);
        let first = rng.u64(..11_040 - rows as u64);
        let chosen = Vec::from_iter((0..rng.usize(1..40)).map(|_| rng.usize(..96)));
        let slice = Slice {
            channels: rng.bool().then_some(&chosen),
            order: [Order::Interleaved, Order::ChannelMajor { stride: rows + 1 }][round % 2],
            ..Slice::of(first..first + rows as u64)
        };
        let read = |recording: &Recording| {
            let (mut codes, mut microvolts) =
                (vec![7i16; (rows + 1) * 96], vec![7f32; (rows + 1) * 96]);
            recording.read(&slice, &mut microvolts).unwrap();
            (
                recording.read(&slice, &mut codes).unwrap(),
                codes,
                microvolts,
            )
        };
        assert!(read(&small) == read(&plain), "{slice:?}");
    }
}

#[test]
fn a_flipped_bit_costs_one_block_which_is_counted_and_located() {
    let (_keep, small) = compressed(long_recording().path());
    let mut bytes = fs::read(small.join("samples.kdz")).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 4;
    fs::write(small.join("samples.kdz"), bytes).unwrap();

    let report = report_on(&small);
    let samples = report.samples();
    assert!(report.is_damaged());
    assert_eq!((samples.frames, samples.lost_frames), (10_000 - 4096, 4096));
    let block = 4096 * FRAME as u64;
    assert_eq!(
        (samples.damage[0].offset, samples.damage[0].bytes),
        (block, block)
    );
    assert_eq!(decompressed(&small).0.lost_bytes, block);
    let again = compress(
        &input(&small),
        small.with_file_name("again"),
        &mut unwatched,
    );
    assert_eq!(again.unwrap().lost_bytes, block);
    let in_place = compress_in_place(&input(&small), &mut unwatched);
    assert_eq!(in_place.unwrap().lost_bytes, block);
}

/// A compressed recording of three blocks with an index, whose samples then change unnoticed.
fn gone_bad(change: impl FnOnce(&mut Vec<u8>, &[usize])) -> (TempDir, PathBuf) {
    let (keep, small) = compressed(long_recording().path());
    Recording::open(&small).unwrap();
    assert!(small.join("samples.index").exists());
    let stream = small.join("samples.kdz");
    let modified = fs::metadata(&stream).unwrap().modified().unwrap();
    let mut bytes = fs::read(&stream).unwrap();
    let headers = headers_in(&bytes);
    change(&mut bytes, &headers);
    fs::write(&stream, bytes).unwrap();
    let file = fs::File::options().write(true).open(stream).unwrap();
    file.set_modified(modified).unwrap();
    (keep, small)
}

/// The first channel of 1,100 samples, and the count of their gaps.
fn first_channel(recording: &Recording, first: u64) -> Result<(Vec<i16>, usize), kdi::Error> {
    let (mut codes, slice) = (vec![0; 1100], Slice::of(first..first + 1100));
    let channels = Some(&[0][..]);
    let gaps = recording.read(&Slice { channels, ..slice }, &mut codes)?;
    Ok((codes, gaps.len()))
}

#[test]
fn a_misplaced_sector_is_a_gap_and_moves_no_sample() {
    let (_keep, small) = gone_bad(|bytes, at| bytes.copy_within(..512, at[1]));
    let recording = Recording::open(&small).unwrap();
    assert_eq!(first_channel(&recording, 5000).unwrap().1, 1);
    let expected = Vec::from_iter((8500..9600).map(|frame| signal(frame, 0)));
    assert!(first_channel(&recording, 8500).unwrap() == (expected, 0));
    let sizes = decompressed(&small).0;
    let digital = fs::metadata(version_1().join("digital.kdi")).unwrap().len();
    assert_eq!(sizes.plain_bytes - digital, 10_000 * FRAME as u64);
    assert_eq!(sizes.lost_bytes, 4096 * FRAME as u64);
}

#[test]
fn sound_blocks_from_another_time_are_not_taken_for_the_indexed_ones() {
    let mut later = Capture::new();
    later.signal(&[0], 14_096, signal);
    let (_other, other) = compressed(recording_of(&later.bytes[4096 * FRAME..]).path());
    let (_keep, small) = gone_bad(|bytes, _| *bytes = fs::read(other.join("samples.kdz")).unwrap());
    assert!(first_channel(&Recording::open(&small).unwrap(), 100).is_err());
    assert!(!small.join("samples.index").exists());
}

#[test]
fn an_index_goes_when_the_stream_proves_to_have_another_size() {
    let (_other, other) = compressed(&version_1());
    let short = fs::read(other.join("samples.kdz")).unwrap();
    let (_keep, small) = gone_bad(|bytes, at| {
        bytes[at[1]..][..8].fill(0);
        bytes[..short.len()].copy_from_slice(&short);
    });
    let recording = Recording::open(&small).unwrap();
    assert!(first_channel(&recording, 5000).is_err());
    assert!(first_channel(&recording, 8500).is_err());
    assert!(!small.join("samples.index").exists());
}

#[test]
fn a_copy_that_was_cut_short_is_damaged() {
    let (_keep, small) = compressed(long_recording().path());
    let stream = small.join("samples.kdz");
    let file = fs::File::options().write(true).open(&stream).unwrap();
    file.set_len(file.metadata().unwrap().len() - 500).unwrap();
    for path in [&small, &stream] {
        let report = report_on(path);
        assert!(report.is_damaged());
        assert_eq!(report.samples().frames, 8192);
        assert_eq!(report.samples().damage[0].bytes, 1808 * FRAME as u64);
    }
    assert_eq!(decompressed(&small).0.lost_bytes, 1808 * FRAME as u64);
}

/// Checks that a damaged recording of [`signal`] reads as its decompressed copy does, and that
/// each sample which is not lost is that of its tick.
fn assert_keeps_its_times(small: &Path) {
    let plain = small.with_file_name("plain");
    decompress(&input(small), &plain, &mut unwatched).unwrap();
    assert!(report_on(small).is_damaged());
    assert_eq!(findings(small), findings(&plain));
    let expected = Recording::open(plain).unwrap();
    // The second opening can use the index that the first one saved.
    for recording in [small; 2].map(|path| Recording::open(path).unwrap()) {
        assert_eq!(recording.segments(), expected.segments());
        for segment in recording.segments().iter().rev() {
            for first in (0..segment.samples as u32 - 9)
                .step_by(3000)
                .rev()
                .map(u64::from)
            {
                let slice = Slice {
                    segment: segment.index,
                    channels: Some(&[0]),
                    ..Slice::of(first..first + 9)
                };
                let read = |from: &Recording| {
                    let mut codes = [0_i16; 9];
                    (from.read(&slice, &mut codes).unwrap(), codes)
                };
                let (gaps, codes) = read(&recording);
                assert_eq!((gaps.clone(), codes), read(&expected));
                let frame = (segment.tick_of(first) / 100_000) as usize;
                assert!(
                    !gaps.is_empty() || codes[0] == signal(frame, 0),
                    "{slice:?}"
                );
            }
        }
    }
}

#[test]
fn an_inserted_copy_of_other_blocks_moves_no_sample_from_its_tick() {
    let plain = recording_of(&Capture::new().signal(&[0], 6 * 4096, signal).bytes);
    for (copied, before) in [
        (0..1, 3),
        (1..3, 4),
        (2..3, 3),
        (4..6, 1),
        (5..7, 2),
        (0..7, 3),
    ] {
        let (_keep, small) = compressed(plain.path());
        let mut bytes = fs::read(small.join("samples.kdz")).unwrap();
        let at = [headers_in(&bytes), vec![bytes.len()]].concat();
        let copy = bytes[at[copied.start]..at[copied.end]].to_vec();
        bytes.splice(at[before]..at[before], copy);
        fs::write(small.join("samples.kdz"), bytes).unwrap();
        println!("{copied:?} before {before}");
        assert_keeps_its_times(&small);
    }
}

#[test]
fn over_64_mib_of_misplaced_blocks_move_no_sample_from_its_tick() {
    // Noise in all the other channels keeps the blocks large.
    let random = std::cell::RefCell::new(fastrand::Rng::with_seed(1));
    let noisy = |frame, channel| match channel {
        0 => signal(frame, 0),
        _ => random.borrow_mut().i16(..),
    };
    let lanes = Vec::from_iter(0..32);
    let plain = recording_of(&Capture::new().signal(&lanes, 11 * 4096, noisy).bytes);
    let (_keep, small) = compressed(plain.path());
    let mut bytes = fs::read(small.join("samples.kdz")).unwrap();
    let third = headers_in(&bytes)[2];
    bytes.copy_within(..65 << 20, third);
    fs::write(small.join("samples.kdz"), bytes).unwrap();
    assert_keeps_its_times(&small);
}
