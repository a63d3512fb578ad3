//! A running `kdi record`, and what signals, other processes and a full disk do to it.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::inspect_command::{inspect_json, kdi, text};
use crate::support::{FRAME, wait_until};

/// A real-time recording that has written some frames.
fn under_way(folder: &Path) -> Child {
    started(kdi(&["record", "--device", "sim", "--lanes", "1"]), folder)
}

fn started(mut command: Command, folder: &Path) -> Child {
    // A test that fails leaves its recording running.
    let child = command
        .args(["--seconds", "300"])
        .arg(folder)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    grow(folder);
    child
}

/// Waits until 3,000 more frames of one lane are written.
fn grow(folder: &Path) {
    let size = |name| fs::metadata(folder.join(name)).map_or(0, |file| file.len());
    let wanted = size("samples.kdi") + 3000 * FRAME as u64;
    wait_until(|| size("samples.kdi") > wanted && size("digital.kdi") > 0);
}

fn send(child: &Child, signal: &str) {
    let kill = format!("kill -s {signal} {}", child.id());
    assert!(
        Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn ctrl_c_sigterm_and_a_closed_terminal_end_cleanly() {
    for signal in ["INT", "TERM", "HUP"] {
        let folder = tempfile::tempdir().unwrap();
        // The tests may themselves run under nohup.
        let mut command = kdi(&["record", "--device", "sim", "--lanes", "1"]);
        if cfg!(target_os = "linux") {
            let plain = command;
            command = Command::new("env");
            command
                .arg("--default-signal")
                .arg(plain.get_program())
                .args(plain.get_args());
        }
        let child = started(command, folder.path());
        send(&child, signal);
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", text(&output));
        assert_eq!(text(&output).contains("nohup"), signal == "HUP");
        let (code, report) = inspect_json(folder.path());
        assert_eq!(code, 0);
        assert_eq!(
            report["recording"]["end"]["samples"]["bytes"],
            report["samples"]["bytes"]
        );
    }
}

/// Runs a command that finds only the recordings which were given `offers`.
fn beside(offers: &Path, arguments: &[&str]) -> (bool, String) {
    let output = kdi(arguments)
        .env("KDI_DISCOVERY_DIR", offers)
        .output()
        .unwrap();
    (output.status.success(), text(&output))
}

fn offered(offers: &Path, folder: &Path) -> Child {
    let mut command = kdi(&["record", "-d", "sim", "--lanes", "1"]);
    command.env("KDI_DISCOVERY_DIR", offers);
    let (child, link) = (
        started(command, folder),
        format!("attach:{}", folder.display()),
    );
    wait_until(|| beside(offers, &["info", "-d", &link]).0);
    child
}

#[test]
fn marks_survive_kill_9_and_a_driven_pin_is_one() {
    let root = tempfile::tempdir().unwrap();
    let (offers, folder) = (root.path(), root.path().join("out"));
    let mut child = offered(offers, &folder);
    for command in [
        &["cmd", "-d", "attach", "adio.dout", "2", "1"][..],
        &["mark", "5 µg", "-1"],
    ] {
        assert!(beside(offers, command).0, "{command:?}");
    }
    child.kill().unwrap();
    child.wait().unwrap();
    let marks = inspect_json(&folder).1["marks"].take();
    let mut texts = Vec::from_iter(
        marks
            .as_array()
            .unwrap()
            .iter()
            .map(|mark| mark["text"].as_str().unwrap()),
    );
    texts.sort_unstable();
    assert_eq!(texts, ["5 µg -1", "adio.dout: line 5 high, line 6 low"]);
    assert!(marks[0]["seconds"].as_f64().unwrap() > 0.0);
    assert!(!beside(offers, &["mark", "late"]).0 && !beside(offers, &["stop"]).0);
}

#[test]
fn stop_closes_the_recording_that_it_names_even_after_a_rename() {
    let root = tempfile::tempdir().unwrap();
    let offers = root.path();
    let [first, second, renamed] = ["first", "second", "renamed"].map(|name| offers.join(name));
    let children = [&first, &second].map(|folder| offered(offers, folder));
    let (is_stopped, said) = beside(offers, &["stop"]);
    assert!(
        !is_stopped && said.contains("first") && said.contains("second"),
        "{said}"
    );

    fs::rename(&first, &renamed).unwrap();
    wait_until(|| beside(offers, &["stop", renamed.to_str().unwrap()]).0);
    assert_eq!(inspect_json(&renamed).1["ending"], "closed");
    assert_eq!(inspect_json(&second).1["ending"], "growing");
    wait_until(|| beside(offers, &["stop"]).0);
    for (child, name) in children.into_iter().zip(["renamed", "second"]) {
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.success() && text(&output).contains(name),
            "{}",
            text(&output)
        );
    }
}

#[test]
fn a_second_recording_can_attach_to_the_first_and_gets_its_marks() {
    let root = tempfile::tempdir().unwrap();
    let offers = root.path();
    let [first, second] = ["first", "second"].map(|name| offers.join(name));
    let owner = offered(offers, &first);
    let mut command = kdi(&["record", "-d", "attach"]);
    command.env("KDI_DISCOVERY_DIR", offers);
    let guest = started(command, &second);
    assert!(beside(offers, &["mark", "both"]).0);
    let (is_stopped, said) = beside(offers, &["stop"]);
    assert!(!is_stopped && said.contains("several recordings"), "{said}");
    wait_until(|| beside(offers, &["stop", second.to_str().unwrap()]).0);
    assert_eq!(inspect_json(&first).1["ending"], "growing");
    assert!(beside(offers, &["stop", first.to_str().unwrap()]).0);
    for (child, folder) in [(guest, second), (owner, first)] {
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", text(&output));
        assert!(!text(&output).contains("no headstage"));
        assert_eq!(inspect_json(&folder).1["marks"][0]["text"], "both");
    }
}

#[test]
fn a_recording_is_reached_past_a_suspended_one() {
    let root = tempfile::tempdir().unwrap();
    let offers = root.path();
    let [first, second] = ["first", "second"].map(|name| offers.join(name));
    let mut children = [&first, &second].map(|folder| offered(offers, folder));
    send(&children[0], "STOP");
    // Waiting for the first would take 10 s each time. A busy machine slows only some tries.
    let is_prompt = |link: String| {
        (0..5).any(|_| {
            let called = std::time::Instant::now();
            beside(offers, &["mark", "x", "-d", &link]).0 && called.elapsed().as_secs() < 9
        })
    };
    let names = [second.display().to_string(), children[1].id().to_string()];
    let outcomes = names.map(|name| is_prompt(format!("attach:{name}")));
    for child in &mut children {
        child.kill().unwrap();
        child.wait().unwrap();
    }
    assert_eq!(outcomes, [true, true]);
}

#[test]
fn under_nohup_it_outlives_its_terminal() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new("nohup");
    command.args([
        env!("CARGO_BIN_EXE_kdi"),
        "record",
        "-d",
        "sim",
        "--lanes",
        "1",
    ]);
    let child = started(command, folder.path());
    send(&child, "HUP");
    (0..3).for_each(|_| grow(folder.path()));
    send(&child, "TERM");
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && !text(&output).contains("terminal"));
}

#[test]
fn loss_while_the_process_was_stopped_is_not_blamed_on_the_link() {
    let folder = tempfile::tempdir().unwrap();
    let command = kdi(&["record", "-d", "sim:buffer=4000000", "--lanes", "1"]);
    let child = started(command, folder.path());
    send(&child, "STOP");
    std::thread::sleep(std::time::Duration::from_millis(1300));
    send(&child, "CONT");
    wait_until(|| inspect_json(folder.path()).1["samples"]["lost_frames"] != 0);
    send(&child, "TERM");
    let output = child.wait_with_output().unwrap();
    let said = text(&output);
    assert_eq!(output.status.code(), Some(3), "{said}");
    assert!(
        said.contains("paused the recorder") && !said.contains("link has"),
        "{said}"
    );
}

#[test]
fn after_kill_9_the_recording_opens_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let mut child = under_way(folder.path());
    child.kill().unwrap();
    child.wait().unwrap();
    let report = inspect_json(folder.path()).1;
    assert!(report["recording"]["end"].is_null() && report["ending"] == "killed");
    assert!(text(&kdi(&["inspect"]).arg(folder.path()).output().unwrap()).contains("was killed"));
    assert!(report["samples"]["frames"].as_u64().unwrap() >= 3000);
    // The digital stream may end a write sooner, which leaves the last levels unknown.
    assert_eq!(report["samples"]["lost_frames"], 0);
    for stream in [&report["samples"], &report["digital"]] {
        assert_eq!(stream["resync_bytes"], 0);
    }
}

#[test]
fn after_kill_9_a_slow_compressed_recording_opens_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = kdi(&["record", "--compress", "-d", "sim", "--rate", "1000"]);
    command.args(["--lanes", "1"]).arg(folder.path());
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| fs::metadata(folder.path().join("samples.kdz")).is_ok_and(|it| it.len() > 9000));
    child.kill().unwrap();
    child.wait().unwrap();
    let report = inspect_json(folder.path()).1;
    assert!(report["ending"] == "killed" && report["samples"]["frames"].as_u64() > Some(0));
    assert_eq!(report["samples"]["damage_count"], 0);
    assert_eq!(report["samples"]["lost_frames"], 0);
}

#[test]
fn a_full_disk_ends_a_compressed_recording_at_a_whole_block() {
    // The second runs out only when its last frames are written.
    for (limit, more, frames) in [("2000", "--seconds=9", 4096), ("40", "--seconds=0.05", 0)] {
        let folder = tempfile::tempdir().unwrap();
        let script =
            r#"ulimit -f $2; exec "$0" record "$1" $3 -d sim:speed=max --lanes 0xf --compress"#;
        let mut command = Command::new("bash");
        command.args(["-c", script, env!("CARGO_BIN_EXE_kdi")]);
        let output = command
            .arg(folder.path())
            .args([limit, more])
            .output()
            .unwrap();
        let said = text(&output);
        assert!(
            output.status.code() == Some(1) && said.contains("samples.kdz"),
            "{said}"
        );
        let (code, report) = inspect_json(folder.path());
        assert_eq!((code, &report["samples"]["damage_count"]), (3, &json!(0)));
        assert!(report["samples"]["frames"].as_u64().unwrap() >= frames);
    }
}

#[test]
fn a_full_disk_ends_the_recording_at_a_whole_frame_and_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"ulimit -f 2000; exec "$0" record "$1" --device sim:speed=max --lanes 0xff"#;
    let mut command = Command::new("bash");
    command
        .args(["-c", script, env!("CARGO_BIN_EXE_kdi")])
        .arg(folder.path());
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}", text(&output));
    assert!(text(&output).contains("ended early") && text(&output).contains("cannot write"));
    let (code, report) = inspect_json(folder.path());
    assert_eq!(
        (code, &report["samples"]["frames"]),
        (3, &json!(2000 * 1024 / 632))
    );
    assert!(
        report["recording"]["end"]["error"]
            .as_str()
            .unwrap()
            .contains("samples.kdi")
    );
}
