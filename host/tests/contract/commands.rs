use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{manifests, vectors, vectors_folder};

fn kdi(subcommand: &str, path: impl AsRef<Path>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kdi"));
    command.arg(subcommand).arg(path.as_ref());
    command
}

/// The exit code, standard output and standard error.
fn run(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

fn closed_pipe() -> Stdio {
    std::io::pipe().unwrap().1.into()
}

fn frames(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn verify_prints_each_file_and_fails_if_one_does() {
    let good = manifests::folder(&manifests::release());
    let (code, out, _) = run(kdi("verify", "manifest.json").current_dir(&good));
    assert_eq!((code, &*out), (0, "ok    image.bit (3 bytes)\n"));

    let bad = manifests::folder(&manifests::bundle(&["image.bit", "gone\n\x1b[2J"]));
    let (code, out, _) = run(&mut kdi("verify", &bad));
    assert_eq!((code, out.lines().count()), (1, 2));
    assert!(!out.contains('\x1b'));
    // Windows forbids such a name, and so gives another cause.
    assert!(cfg!(windows) || out.contains("is missing"));
    assert_eq!(run(kdi("verify", &bad).stdout(closed_pipe())).0, 1);
}

#[test]
fn conform_prints_each_case_and_fails_if_one_does() {
    let (code, out, _) = run(&mut kdi("conform", vectors_folder()));
    assert_eq!(
        (code, out.lines().last()),
        (0, Some("passed 13 frames, 10 streams, 23 negatives"))
    );

    let bad = vectors::bundle_with("/stream/frames", json!(99));
    let (code, out, _) = run(&mut kdi("conform", &bad));
    assert_eq!(code, 1);
    assert!(out.contains("FAIL  stream   stream_mixed.bin: frames is 3, but the index says 99"));
    assert_eq!(run(kdi("conform", &bad).stdout(closed_pipe())).0, 1);
}

#[test]
fn dump_prints_each_frame_as_the_index_has_it() {
    let index = vectors::index();
    let cases = index["vectors"].as_array().unwrap();
    let read =
        |case: &Value| fs::read(vectors_folder().join(case["file"].as_str().unwrap())).unwrap();
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("all.kdi");
    fs::write(&path, cases.iter().flat_map(read).collect::<Vec<_>>()).unwrap();
    let (_, out, _) = run(kdi("dump", "-").stdin(File::open(path).unwrap()));
    assert!(
        frames(&out)
            .iter()
            .eq(cases.iter().map(|case| &case["frame"]))
    );
}

#[test]
fn dump_tells_clean_damaged_and_foreign_input_apart() {
    let dump = |name| {
        let (code, out, said) = run(&mut kdi("dump", vectors_folder().join(name)));
        (code, out.lines().count(), said.is_empty())
    };
    assert_eq!(dump("capture.kdi"), (0, 1482, true));
    assert_eq!(dump("stream_cut.bin"), (3, 7, false));
    assert_eq!(dump(".gitattributes"), (1, 0, false));
    let (code, _, said) =
        run(kdi("dump", vectors_folder().join("capture.kdi")).stdout(closed_pipe()));
    assert_eq!((code, &*said), (0, ""));
}

#[test]
#[cfg(feature = "sim")]
fn dump_gives_a_recordings_samples_and_then_its_digital_stream() {
    let parent = TempDir::new().unwrap();
    let folder = parent.path().join("recording");
    let settings = "--device sim:speed=max --seconds 0.01 --lanes 1";
    assert_eq!(run(kdi("record", &folder).args(settings.split(' '))).0, 0);

    let (code, both, _) = run(&mut kdi("dump", &folder));
    let [samples, digital] =
        ["samples.kdi", "digital.kdi"].map(|file| run(&mut kdi("dump", folder.join(file))).1);
    assert_eq!(frames(&samples)[0]["sections"][0]["kind"], 0x20);
    assert_eq!(frames(&digital)[0]["sections"][0]["kind"], 0x10);
    assert!(code == 0 && both == samples + &digital);
}
