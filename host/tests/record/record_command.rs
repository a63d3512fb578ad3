//! `kdi record` as a person sees it.

use std::fs;

use serde_json::json;

use crate::inspect_command::{inspect_json, kdi, text};

fn record(arguments: &str) -> (i32, String) {
    let root = tempfile::tempdir().unwrap();
    let mut command = kdi(&["record", "out"]);
    let output = command
        .args(arguments.split(' '))
        .current_dir(&root)
        .output()
        .unwrap();
    (output.status.code().unwrap(), text(&output))
}

#[test]
fn without_a_folder_it_makes_one_by_date_and_says_what_it_took() {
    let root = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        let mut command = kdi(&["record", "--seconds", "0.1", "--rate", "10000"]);
        command.args(["--device", "sim:speed=max,dead=0xfffffffa"]);
        let output = command.current_dir(&root).output().unwrap();
        let text = text(&output);
        assert!(output.status.success(), "{text}");
        for said in [
            "64 channels",
            "--lanes 0x5",
            "9876.54 Hz",
            "No digital line moved",
            "--ttl",
        ] {
            assert!(text.contains(said), "{said}: {text}");
        }
    }
    let folders: Vec<_> = fs::read_dir(&root)
        .unwrap()
        .map(|one| one.unwrap())
        .collect();
    assert_eq!(folders.len(), 2);
    assert!(
        folders[0]
            .file_name()
            .to_str()
            .unwrap()
            .starts_with("kdi-2")
    );
    let (code, report) = inspect_json(&folders[0].path());
    assert_eq!((code, &report["samples"]["frames"]), (0, &json!(988)));
}

#[test]
fn ttl_makes_inputs_and_the_summary_names_the_lines_that_moved() {
    let (code, text) = record("--device sim:speed=max --lanes 1 --seconds 0.2 --ttl 0,6-7");
    assert_eq!(code, 0, "{text}");
    assert_eq!(text.matches(" edges").count(), 6, "{text}");
    assert!(
        text.contains("slot 6") && !text.contains("No digital line"),
        "{text}"
    );
}

#[test]
fn loss_exits_3_and_says_what_the_link_sustained() {
    let (code, text) = record("--device sim:speed=max,drop=0.5 --lanes 0xff --seconds 0.2");
    assert_eq!(code, 3, "{text}");
    assert!(
        text.contains("has sustained") && text.contains("fewer --lanes"),
        "{text}"
    );
}

#[test]
fn a_stalled_device_is_not_blamed_on_the_lanes() {
    let (code, text) = record("--device sim:speed=max,stall=100ms+600s --lanes 1 --seconds 1");
    assert!(code == 3 && text.contains("check the device"), "{text}");
}

#[test]
fn the_start_names_the_lanes_and_says_what_is_missing_or_wrong() {
    let (code, text) =
        record("--device sim:speed=max,dead=0xffffffe0,half_scale=0x10 --seconds 0.2");
    assert_eq!(code, 0, "{text}");
    for said in [
        "Lanes: s0u0-s0u3, s1u0 ",
        "no headstage: s1u1-s1u3, s2u0-s7u3",
        "No line is an input",
        "warning: the samples of s1u0 are at half scale",
    ] {
        assert!(text.contains(said), "{said}: {text}");
    }
    let (code, text) =
        record("--device sim:speed=max --lanes s0u2-s0u3,s7u0 --ttl 1 --seconds 0.01");
    assert!(code == 0 && text.contains("--lanes 0x1000000c"), "{text}");
    assert!(
        !text.contains("No line is an input") && !text.contains("warning"),
        "{text}"
    );
}

#[test]
fn a_trigger_metadata_and_a_probe_reach_the_recording() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("probe.json"), crate::notes::PROBE).unwrap();
    let arguments = "record out -d sim:speed=max --lanes s0u0 --trigger 3 --pre 50ms --seconds 0.2 \
        --meta subject.id=m17 --meta rig=a=b --probe probe.json";
    let output = kdi(&Vec::from_iter(arguments.split(' ')))
        .current_dir(&root)
        .output()
        .unwrap();
    let said = text(&output);
    assert!(
        output.status.success() && said.contains("Triggered") && said.contains("s1u1c01"),
        "{said}"
    );
    let report = inspect_json(&root.path().join("out")).1;
    assert_eq!(report["meta"], json!({"subject.id": "m17", "rig": "a=b"}));
    assert_eq!(report["samples"]["frames"], 5926);
    assert!((0.05..0.050_034).contains(&report["recording"]["trigger_seconds"].as_f64().unwrap()));
    assert!(root.path().join("out/probe.json").exists());
}

#[test]
fn a_dash_and_a_length_that_cannot_fit_are_refused_and_leave_nothing() {
    let root = tempfile::tempdir().unwrap();
    for (folder, seconds, cause) in [
        ("-", "1", "standard output"),
        ("out", "1000000h", "GB free"),
        ("out", "1000000h", "with compression"),
    ] {
        let mut command = kdi(&["record", folder, "-d", "sim", "--seconds", seconds]);
        let output = command.current_dir(&root).output().unwrap();
        assert!(
            !output.status.success() && text(&output).contains(cause),
            "{}",
            text(&output)
        );
    }
    assert_eq!(fs::read_dir(&root).unwrap().count(), 0);
}

#[test]
fn bad_options_are_usage_errors() {
    for bad in [
        "--seconds 0",
        "--seconds -1",
        "--lanes 0",
        "--ttl 8",
        "--ttl 3-1",
        "--cable 1,2",
        "--trigger 0",
        "--trigger 17",
        "--pre 1s",
        "--meta id",
        "--lanes s8u0",
    ] {
        assert_eq!(record(&format!("--device sim {bad}")).0, 2, "{bad}");
    }
    let (code, text) = record("--device sim --rate 44100");
    assert!(code == 1 && text.contains("30000"), "{text}");
}
