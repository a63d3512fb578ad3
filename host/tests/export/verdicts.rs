//! Every command comes to the same verdict, whatever its input and its output are attached to.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use kdi::frame::{Kind, Values};
use serde_json::json;

use crate::support::*;

fn kdi(saved: &Saved, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kdi"));
    command.args(line.split(' ')).current_dir(saved.path(""));
    command
}

/// 300 samples at the instrument's rate, and digital frames from just before them.
fn recording(digital_frames: usize, edit: impl FnOnce(&Saved, &mut serde_json::Value)) -> Saved {
    let (mut samples, mut digital) = (Stream::at(5_000), Stream::at(0));
    samples.cadence(3375, 1).samples(300);
    digital.cadence(10_000, 3).levels(digital_frames, 1);
    let saved = Saved::plain_recording(&samples, &digital);
    let mut facts = saved.json("in/recording.json");
    edit(&saved, &mut facts);
    fs::write(saved.path("in/recording.json"), facts.to_string()).unwrap();
    saved.compressed_if_asked()
}

#[test]
fn every_command_gives_the_same_exit_code_even_into_a_closed_pipe() {
    let zero =
        |saved: &Saved, _: &mut _| fs::write(saved.path("in/digital.kdi"), [0; 88 * 310]).unwrap();
    let cases = [
        ("whole", 0, recording(310, |_, _| {})),
        ("no digital stream", 0, recording(0, |_, _| {})),
        ("short digital stream", 3, recording(200, |_, _| {})),
        ("ruined digital stream", 3, recording(310, zero)),
        (
            "killed",
            3,
            recording(310, |_, facts| facts["end"] = json!(null)),
        ),
        (
            "failed",
            3,
            recording(310, |_, facts| facts["end"]["error"] = json!("unplugged")),
        ),
        (
            "overrun",
            3,
            recording(310, |_, facts| {
                facts["end"]["samples"]["device_overrun"] = json!(true)
            }),
        ),
    ];
    for (name, expected, saved) in cases {
        for line in [
            "inspect in",
            "inspect --json in",
            "dump in",
            "export in out",
            "export --format raw in -",
            "export --format csv in -",
            "plot in out.svg",
            "spikes detect in out.csv",
            "record again --device replay:in",
        ] {
            let (reader, writer) = std::io::pipe().unwrap();
            drop(reader);
            let output = kdi(&saved, line).stdout(writer).output().unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            assert_eq!(
                output.status.code(),
                Some(expected),
                "{name}: {line}: {said}"
            );
            assert!(!said.contains("link"), "{name}: {line}: {said}");
        }
    }
}

#[test]
fn a_pipe_gives_what_the_file_gives_when_frames_carry_both_kinds() {
    let mut stream = Stream::at(0);
    for frame in 0..50 {
        let matrix = (Kind::RHD_MATRIX, &[0][..], 35, Values::U16(&[frame; 35]));
        let level = [(frame / 10 % 2) as u8];
        stream.frame(&[matrix, (Kind::ADIO_DIG, &[0x1000], 1, Values::Bits(&level))]);
    }
    let saved = Saved::capture(&stream);
    assert!(
        kdi(&saved, "export --start 5ms in file")
            .output()
            .unwrap()
            .status
            .success()
    );
    let mut piped = kdi(&saved, "export --start 5ms - pipe");
    let piped = piped
        .stdin(File::open(saved.path("in")).unwrap())
        .stderr(Stdio::null());
    assert!(piped.status().unwrap().success());
    let files = |name: &str| {
        let (mut folders, mut files) = (vec![saved.path(name)], Vec::new());
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder)
                .unwrap()
                .map(|entry| entry.unwrap().path())
            {
                match fs::read(&path) {
                    Ok(bytes) => files.push((path.file_name().unwrap().to_owned(), bytes)),
                    Err(_) => folders.push(path),
                }
            }
        }
        // These hold the capture's date, which is that of its file. A pipe has none.
        files.retain(|(name, _)| name != "settings.xml" && name != "sync_messages.txt");
        files.sort();
        files
    };
    assert!(files("file") == files("pipe"));
    let states = files("pipe")
        .into_iter()
        .find(|(name, _)| name == "states.npy");
    assert_eq!(
        elements(&states.unwrap().1[128..], i16::from_le_bytes),
        [1, -1, 1, -1]
    );
}

#[cfg(unix)]
#[test]
fn a_limit_on_the_size_of_files_is_an_error_that_leaves_nothing() {
    let saved = Saved::capture(Stream::at(0).samples(3_000));
    let script = r#"ulimit -f 100; exec "$0" export --format raw in out"#;
    let mut command = Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_kdi")]);
    let output = command.current_dir(saved.path("")).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1) && said.contains("largest size"),
        "{said}"
    );
    assert!(saved.outputs().is_empty());
}
