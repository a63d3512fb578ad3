//! `kdi export` and `kdi plot` as processes.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Command, Output, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::support::*;

fn kdi(saved: &Saved, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kdi"));
    command.args(line.split(' ')).current_dir(saved.path(""));
    command
}

fn ended(output: &Output) -> (i32, &str) {
    (
        output.status.code().unwrap(),
        str::from_utf8(&output.stderr).unwrap(),
    )
}

#[test]
fn raw_goes_from_stdin_to_stdout_and_a_loss_is_reported() {
    let saved = Saved::capture(Stream::at(0).samples(3).lose(2).samples(2));
    let mut command = kdi(&saved, "export --format raw --start 2ms - -");
    let output = command
        .stdin(File::open(saved.path("in")).unwrap())
        .output()
        .unwrap();
    assert_eq!(
        elements(&output.stdout, i16::from_le_bytes),
        rows([2, 2, 2, 5, 6].map(|ms| ms * MS), 32)
    );
    let (code, said) = ended(&output);
    assert!(
        code == 3 && said.contains("Gap at sample 1: 2 lost"),
        "{said}"
    );
}

#[test]
fn exit_codes_and_messages() {
    let saved = Saved::capture(Stream::at(0).samples(30));
    for (line, expected, words) in [
        ("export in out", 0, "recording1: 30 samples at 1000.00 Hz"),
        ("export in out", 1, "out already exists"),
        ("export in no/out", 1, "the folder no does not exist"),
        ("export in -", 1, "is a folder"),
        ("export --start 1min in late", 1, "holds no sample"),
        ("export --duration -1 in early", 2, "0 or more"),
        ("export --start -x in early", 2, "before the end"),
        ("export --duration nan in odd", 2, "0 or more"),
        ("export --channels 9-2 in odd", 2, "rising range"),
        ("plot --channels 0-3 --duration 0.01 in out.png", 0, ""),
        ("plot in out.png", 1, "out.png already exists"),
    ] {
        let output = kdi(&saved, line).output().unwrap();
        let (code, said) = ended(&output);
        assert!(
            code == expected && said.contains(words),
            "{line}: {code} {said}"
        );
    }
    assert_eq!(saved.outputs(), ["out", "out.png"]);
}

#[test]
fn a_closed_pipe_does_not_change_the_exit_code() {
    let saved = Saved::capture(
        Stream::at(0)
            .lanes(0..32)
            .samples(1)
            .samples(1)
            .lose(9_000)
            .samples(2),
    );
    let mut command = kdi(&saved, "export --format raw in -");
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdout
        .take()
        .unwrap()
        .read_exact(&mut [0; 10])
        .unwrap();
    let output = child.wait_with_output().unwrap();
    let (code, said) = ended(&output);
    assert!(code == 3 && !said.contains("pipe"), "{said}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    let saved = Saved::capture(Stream::at(0).samples(3));
    let full = File::options().write(true).open("/dev/full").unwrap();
    let output = kdi(&saved, "export --format raw in -")
        .stdout(full)
        .output()
        .unwrap();
    let (code, said) = ended(&output);
    assert!(code == 1 && said.contains("No space left"), "{said}");
}

#[test]
fn a_killed_export_leaves_nothing_that_looks_complete() {
    let mut stream = Stream::at(0);
    let saved = Saved::capture(stream.samples(20).new_run(0).samples(20));
    let mut child = kdi(&saved, "export - out")
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(&stream.bytes)
        .unwrap();
    let draft = |name| Some(saved.path(saved.outputs().first()?).join(name));
    let deadline = Instant::now() + Duration::from_secs(60);
    while !draft("Record Node 101/experiment1/recording2").is_some_and(|path| path.exists())
        && Instant::now() < deadline
    {
        sleep(Duration::from_millis(10));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(matches!(&saved.outputs()[..], [only] if only.ends_with(".partial")));
    assert!(
        draft("Record Node 101/experiment1/recording1/continuous")
            .unwrap()
            .exists()
    );
    assert!(
        !draft("Record Node 101/experiment1/recording1/structure.oebin")
            .unwrap()
            .exists()
    );
}
