//! Compressing and decompressing recordings and captures.

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use kdi::recording::{Input, Sizes, compress, compress_in_place, decompress};
use kdi::{ErrorKind, unwatched};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::support::{Capture, edited_recording, message, report_on, version_1};

pub fn input(path: &Path) -> Input {
    Input::open(path).unwrap()
}

pub fn signal(frame: usize, channel: usize) -> i16 {
    ((frame * frame / 7 + channel * 31) % 201) as i16 - 100
}

/// A recording of these samples, with files of a user's own.
pub fn recording_of(samples: &[u8]) -> TempDir {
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
pub fn long_recording() -> TempDir {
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

pub fn compressed(plain: &Path) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("small");
    compress(&input(plain), &path, &mut unwatched).unwrap();
    (folder, path)
}

pub fn decompressed(packed: &Path) -> (Sizes, BTreeMap<PathBuf, Vec<u8>>) {
    let folder = tempfile::tempdir().unwrap();
    let sizes = decompress(&input(packed), folder.path().join("again"), &mut unwatched);
    (sizes.unwrap(), contents(&folder.path().join("again")))
}

/// The report, without the one fact that compression changes.
pub fn findings(path: &Path) -> Value {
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
