//! Compressing and decompressing recordings and captures, and reading the results.

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use kdi::extract::Order;
use kdi::recording::{Input, Recording, Sizes, Slice, compress, compress_in_place, decompress};
use kdi::{Device, ErrorKind, Stream, unwatched};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::support::{Capture, FRAME, PATIENCE, edited_recording, message, report_on, version_1};

fn input(path: &Path) -> Input {
    Input::open(path).unwrap()
}

fn signal(frame: usize, channel: usize) -> i16 {
    ((frame * frame / 7 + channel * 31) % 201) as i16 - 100
}

/// A recording of these samples, with files of a user's own.
fn recording_of(samples: &[u8]) -> TempDir {
    let folder = edited_recording(|json| {
        json["end"]["samples"]["bytes"] = json!(samples.len());
        json["a key of mine"] = json!({"format_version": 1});
    });
    let path = |name| folder.path().join(name);
    fs::write(path("samples.kdi"), samples).unwrap();
    fs::create_dir_all(path("notes/empty")).unwrap();
    for name in [
        "notes/samples.kdi",
        "my.index",
        "other.kdi",
        "x.partial",
        ".hidden",
    ] {
        fs::write(path(name), name).unwrap();
    }
    folder
}

/// 10,000 frames of one lane, which are three blocks.
fn long_recording() -> TempDir {
    recording_of(&Capture::new().signal(&[0], 10_000, signal).bytes)
}

/// Every file under a folder but the indexes, which are caches.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            found.extend(
                contents(&entry.path())
                    .into_iter()
                    .map(|(inner, bytes)| (name.join(inner), bytes)),
            );
            found.insert(name, Vec::new());
        } else if !name.ends_with("samples.index") && !name.ends_with("digital.index") {
            found.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    found
}

fn compressed(plain: &Path) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("small");
    compress(&input(plain), &path, &mut unwatched).unwrap();
    (folder, path)
}

fn decompressed(packed: &Path) -> (Sizes, BTreeMap<PathBuf, Vec<u8>>) {
    let folder = tempfile::tempdir().unwrap();
    let sizes = decompress(&input(packed), folder.path().join("again"), &mut unwatched);
    (sizes.unwrap(), contents(&folder.path().join("again")))
}

/// The report, without the one fact that compression changes.
fn findings(path: &Path) -> Value {
    let mut report = serde_json::to_value(report_on(path)).unwrap();
    report["recording"]["format_version"].take();
    report
}

/// The first compressed files that were written. They must never be changed. `unruly.kdz` is a
/// capture with several shapes of frame, damage, jitter and noise of every size.
#[test]
fn version_2_opens_for_ever() {
    let folder = version_1().with_file_name("version-2");
    let digests = [
        ("samples.kdz", "feed7ae53c8cebdf"),
        ("digital.kdz", "a9672817ae7ba0c8"),
        ("unruly.kdz", "e46685564f1d3d7d"),
    ];
    for (name, digest) in digests {
        let (packed, mut plain) = (input(&folder.join(name)), Vec::new());
        kdi::recording::decompress_to_writer(&packed, &mut plain, &mut unwatched).unwrap();
        assert_eq!(hex::encode(&Sha256::digest(plain)[..8]), digest, "{name}");
    }
    let report = report_on(&folder);
    assert!(!report.is_damaged());
    assert_eq!(report.samples().frames, 297);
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
fn a_recording_comes_back_with_all_that_lay_in_its_folder() {
    let mut samples = Capture::new();
    samples
        .signal(&[0, 5], 5000, signal)
        .lose(7)
        .frames(300)
        .bytes
        .extend(b"noise");
    let plain = recording_of(&samples.bytes);
    let (_keep, small) = compressed(plain.path());
    assert!(input(&small).metadata().unwrap().is_compressed());
    assert!(!small.join("samples.kdi").exists());
    assert!(
        fs::metadata(small.join("samples.kdz")).unwrap().len() < samples.bytes.len() as u64 / 2
    );
    assert_eq!(findings(&small), findings(plain.path()));
    let (sizes, again) = decompressed(&small);
    assert!(again == contents(plain.path()));
    assert_eq!(sizes.lost_bytes, 0);
}

#[cfg(unix)]
#[test]
fn a_copy_is_as_private_as_its_original_and_keeps_its_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let plain = long_recording();
    symlink("nowhere", plain.path().join("dangling")).unwrap();
    symlink(".", plain.path().join("loop")).unwrap();
    for (name, mode) in [("", 0o700), ("samples.kdi", 0o600), ("my.index", 0o640)] {
        fs::set_permissions(plain.path().join(name), PermissionsExt::from_mode(mode)).unwrap();
    }
    let (_keep, small) = compressed(plain.path());
    let mode = |name| fs::metadata(small.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(
        ["", "samples.kdz", "my.index"].map(mode),
        [0o700, 0o600, 0o640]
    );
    assert_eq!(
        fs::read_link(small.join("dangling")).unwrap(),
        Path::new("nowhere")
    );
    assert_eq!(fs::read_link(small.join("loop")).unwrap(), Path::new("."));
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
    let headers =
        Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"\x89KDZ")));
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

#[test]
fn in_place_finishes_from_wherever_it_was_stopped() {
    let original = long_recording();
    let (before, expected) = (contents(original.path()), findings(original.path()));
    let (_keep, small) = compressed(original.path());
    let after = contents(&small);
    let (samples, digital, described) = ("samples.kdz", "digital.kdz", "recording.json");
    // What a run has written by each moment, and what it has removed.
    let moments: [(&[&str], &[&str]); 6] = [
        (&[], &[]),
        (&[samples], &[]),
        (&[samples, digital], &[]),
        (&[samples, digital, described], &[]),
        (&[samples, digital, described], &["samples.kdi"]),
        (
            &[samples, digital, described],
            &["samples.kdi", "digital.kdi"],
        ),
    ];
    for (written, removed) in moments {
        let folder = long_recording();
        let path = |name: &str| folder.path().join(name);
        written
            .iter()
            .for_each(|name| fs::write(path(name), &after[Path::new(name)]).unwrap());
        removed
            .iter()
            .for_each(|name| fs::remove_file(path(name)).unwrap());
        fs::write(path("samples.kdz.a1B2c3.partial"), "half").unwrap();
        assert_eq!(findings(folder.path()), expected);
        compress_in_place(&input(folder.path()), &mut unwatched).unwrap();
        assert!(contents(folder.path()) == after, "{written:?} {removed:?}");
    }

    let cancelled = compress_in_place(&input(original.path()), &mut |_| ControlFlow::Break(()));
    assert_eq!(cancelled.unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(contents(original.path()) == before);
}

#[test]
fn in_place_removes_nothing_that_the_compressed_stream_does_not_hold() {
    let (_keep, other) = compressed(&version_1());
    let plain = long_recording();
    fs::copy(other.join("samples.kdz"), plain.path().join("samples.kdz")).unwrap();
    fs::copy(plain.path().join("samples.kdi"), other.join("samples.kdi")).unwrap();
    for folder in [plain.path(), &other] {
        let before = contents(folder);
        let refusal = compress_in_place(&input(folder), &mut unwatched).unwrap_err();
        assert!(message(&refusal).contains("move it away"));
        assert!(contents(folder) == before);
    }
}

#[test]
fn what_cannot_be_done_is_refused_and_leaves_nothing() {
    let (plain, out) = (long_recording(), tempfile::tempdir().unwrap());
    let (whole, new) = (input(plain.path()), out.path().join("new"));
    let capture = input(&plain.path().join("samples.kdi"));
    let refusals = [
        (
            decompress(&whole, &new, &mut unwatched),
            "is not compressed",
        ),
        (
            decompress(&capture, &new, &mut unwatched),
            "is not compressed",
        ),
        (
            compress(&whole, out.path(), &mut unwatched),
            "never overwritten",
        ),
        (compress_in_place(&capture, &mut unwatched), "is a capture"),
        (
            kdi::recording::compress_to_writer(&whole, Vec::new(), &mut unwatched),
            "several files",
        ),
    ];
    for (result, words) in refusals {
        let refusal = message(&result.unwrap_err());
        assert!(refusal.contains(words), "{refusal}");
    }
    assert!(contents(out.path()).is_empty());
}

#[cfg(feature = "cli")]
#[test]
fn a_compressed_capture_reads_the_same_through_a_pipe() {
    use std::process::Command;
    let plain = long_recording();
    let plain = plain.path().join("samples.kdi");
    let (_keep, small) = compressed(&plain);
    let run = |arguments: &[&str], stdin: &Path| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kdi"));
        let output = command
            .args(arguments)
            .stdin(fs::File::open(stdin).unwrap())
            .output()
            .unwrap();
        (output.status.code().unwrap(), output.stdout)
    };
    let mut packed = fs::read(&small).unwrap();
    assert!(run(&["compress", "-", "-"], &plain) == (0, packed.clone()));
    assert!(run(&["decompress", "-", "-"], &small) == (0, fs::read(&plain).unwrap()));
    for arguments in [&["inspect", "--json", "-"][..], &["dump", "-"]] {
        assert!(run(arguments, &small) == run(arguments, &plain));
    }
    packed[2] ^= 1;
    fs::write(&small, packed).unwrap();
    assert_eq!(run(&["decompress", "-", "-"], &small).0, 3);
    let by_name = run(&["inspect", "--json", small.to_str().unwrap()], &small);
    assert_eq!(
        (by_name.0, &by_name),
        (3, &run(&["inspect", "--json", "-"], &small))
    );
}

#[cfg(feature = "sim")]
mod recorder {
    use std::ops::Range;

    use kdi::recording::{RecordOptions, Recorder};

    use super::*;
    use crate::support::wait_until;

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
}
