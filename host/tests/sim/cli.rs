//! `kdi sim`.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::board;

fn kdi_sim() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kdi"));
    command.arg("sim").stderr(Stdio::null());
    command
}

#[cfg(unix)]
#[test]
fn it_prints_and_announces_its_addresses_and_withdraws_them_on_exit() {
    use std::io::{BufRead, BufReader};

    use crate::servers::{ask, udp_client};

    let folder = tempfile::tempdir().unwrap();
    let mut command = kdi_sim();
    command
        .arg("serial=BENCH7")
        .env("KDI_DISCOVERY_DIR", folder.path());
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let stdout = BufReader::new(child.stdout.take().unwrap());
    let names: Vec<String> = stdout.lines().take(2).map(Result::unwrap).collect();
    let announced = || -> Vec<Value> {
        let paths = folder
            .path()
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let paths = paths.inspect(|path| assert_eq!(path.extension().unwrap(), "json"));
        paths
            .map(|path| serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap())
            .collect()
    };
    let socket = udp_client(names[0].strip_prefix("udp://").unwrap().parse().unwrap());
    let (identity, files) = (ask(&socket, json!({"op": "discover"})), announced());
    Command::new("kill")
        .arg(child.id().to_string())
        .status()
        .unwrap();

    assert!(child.wait().unwrap().success());
    assert!(names[1].starts_with("tcp://127.0.0.1:"));
    assert_eq!(identity["serial"], "BENCH7");
    assert!(files.len() == 2 && files.contains(&identity));
    assert!(announced().is_empty());
}

#[test]
fn the_truth_files_say_what_the_library_says() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = kdi_sim();
    command.args("seed=4,drop=7+2 --truth truth --frames 500 --lanes 0x11".split(' '));
    assert!(command.current_dir(&folder).status().unwrap().success());
    let read = |name| std::fs::read(folder.path().join("truth").join(name)).unwrap();

    let simulator = board("seed=4");
    let samples = simulator.truth().amplifiers(0x11, 0..500);
    assert!(
        samples
            .iter()
            .flat_map(|code| code.to_le_bytes())
            .eq(read("amplifier.i16"))
    );
    let truth: Value = serde_json::from_slice(&read("truth.json")).unwrap();
    assert_eq!(truth["lane_ids"], json!([0, 16]));
    assert_eq!(truth["lost_frames"], json!([7, 8]));
    assert_eq!(
        truth["spikes"],
        json!(simulator.truth().spikes(0x11, 0..500))
    );
    assert_eq!(
        truth["ttl_edges"][0],
        json!({"tick": 500_000, "line": 0, "rising": true})
    );
    assert_eq!(
        command.status().unwrap().code(),
        Some(1),
        "it never overwrites"
    );
}

#[test]
fn a_bad_option_is_a_usage_error() {
    assert_eq!(kdi_sim().arg("drop=x").status().unwrap().code(), Some(2));
}
