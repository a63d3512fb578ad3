//! A recording's marks, clock pairs, metadata and probe.

use std::fs;
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use kdi::frame::{LaneId, TIMESTAMP_MODULUS};
use kdi::recording::{Input, Meta, Recording, set_probe, update_meta};
use kdi::signal::{Channel, Probe, Scale};
use serde_json::{Value, json};

use crate::support::{Capture, edited_recording, message, report_on};

/// Contacts a, c and d are wired to s0u0c03, s1u1c01 and s0u0c00.
pub const PROBE: &str = include_str!("probe.json");

fn edited(edit: impl FnOnce(&mut Value)) -> Result<Probe, kdi::Error> {
    let mut document: Value = serde_json::from_str(PROBE).unwrap();
    edit(&mut document["probes"][0]);
    Probe::parse(document.to_string().as_bytes())
}

#[test]
fn wiring_names_a_slot_a_unit_and_a_channel_whatever_is_recorded() {
    let probe = Probe::parse(format!("\u{feff}{PROBE}\r\n").as_bytes()).unwrap();
    let sites = probe.sites().iter();
    let sites =
        Vec::from_iter(sites.map(|site| (site.channel_name(), &*site.contact_id, site.position)));
    let expected = [
        ("s0u0c00".to_owned(), "d", [25.0, 25.5, 0.0]),
        ("s0u0c03".to_owned(), "a", [0.0; 3]),
        ("s1u1c01".to_owned(), "c", [0.0, 25.0, 0.0]),
    ];
    assert_eq!(sites, expected);
    assert_eq!(probe.site(LaneId(0x11), 1).unwrap().shank, "1");
    assert_eq!(probe.unrecorded(&[LaneId(0), LaneId(0x11)]), None);
    assert!(probe.unrecorded(&[LaneId(0)]).unwrap().contains("s1u1c01"));

    let in_mm = edited(|probe| probe["si_units"] = json!("mm")).unwrap();
    assert_eq!(in_mm.sites()[0].position, [25_000.0, 25_500.0, 0.0]);
}

#[test]
fn an_export_gets_the_contacts_of_its_columns() {
    let probe = Probe::parse(PROBE.as_bytes()).unwrap();
    let columns = Channel::amplifiers(&[LaneId(0)], Scale::RHD2000);
    let written: Value = serde_json::from_str(&probe.to_json_for(&columns[2..])).unwrap();
    let written = &written["probes"][0];
    assert_eq!(written["device_channel_indices"], json!([1]));
    assert_eq!(written["contact_ids"], json!(["a"]));
    assert_eq!(written["contact_annotations"], json!({"impedance": [1]}));
    assert_eq!(
        written["contact_plane_axes"],
        json!([[[1.0, 0.0], [0.0, 1.0]]])
    );
}

#[test]
fn a_probe_that_could_misplace_a_channel_is_refused() {
    let cases = [
        ("device_channel_indices", json!(null), "no wiring"),
        (
            "device_channel_indices",
            json!([-1, -1, -1, -1]),
            "no contact is wired",
        ),
        (
            "device_channel_indices",
            json!([0, 1, 2]),
            "3 entries for 4",
        ),
        (
            "device_channel_indices",
            json!([0, 1, 2, 1]),
            "both wired to s0u0c01",
        ),
        ("device_channel_indices", json!([0, 1, 2, 1.5]), "contact 3"),
        ("device_channel_indices", json!([0, 1, 2, 1e9]), "contact 3"),
        ("shank_ids", json!([]), "0 entries"),
        ("si_units", json!("inch"), "si_units"),
        ("ndim", json!(3), "3 numbers"),
    ];
    for (key, value, cause) in cases {
        let refusal = message(&edited(|probe| probe[key] = value).unwrap_err());
        assert!(refusal.contains(cause), "{refusal}");
    }
    let oversized = vec![b' '; Probe::MAX_BYTES + 1];
    for (bytes, cause) in [
        (&b"[".repeat(9999)[..], "JSON"),
        (b"\xff\xfe{", "UTF-8"),
        (&oversized, "limit"),
    ] {
        assert!(message(&Probe::parse(bytes).unwrap_err()).contains(cause));
    }
}

#[test]
fn metadata_and_a_probe_can_be_added_to_any_recording() {
    let folder = edited_recording(|_| {});
    let input = Input::open(folder.path()).unwrap();
    assert!(input.meta().unwrap().is_empty() && input.probe().unwrap().is_none());

    update_meta(
        &folder,
        &[("Subject.ID", "m\n\"1\""), ("rig", "B"), ("typo", "x")],
    )
    .unwrap();
    let meta = update_meta(&folder, &[("typo", "")]).unwrap();
    assert_eq!(json!(meta), json!({"subject.id": "m\n\"1\"", "rig": "B"}));
    assert!(update_meta(&folder, &[("rig", "C"), ("", "x")]).is_err());
    assert!(update_meta(&folder, &[("rig", "C".repeat(1 << 20))]).is_err());
    assert_eq!(input.meta().unwrap(), meta);

    let probe = Probe::parse(PROBE.as_bytes()).unwrap();
    assert!(
        set_probe(&folder, &probe)
            .unwrap()
            .unwrap()
            .contains("s1u1c01")
    );
    assert_eq!(input.probe().unwrap(), Some(probe));

    let empty = tempfile::tempdir().unwrap();
    assert!(message(&update_meta(&empty, &[("a", "b")]).unwrap_err()).contains("not a recording"));
    assert_eq!(fs::read_dir(&empty).unwrap().count(), 0);
}

#[test]
fn edits_at_the_same_time_are_all_kept() {
    let folder = edited_recording(|_| {});
    thread::scope(|scope| {
        for key in ["a", "b", "c", "d", "e", "f"] {
            let folder = &folder;
            scope.spawn(move || update_meta(folder, &[(key, "1")]).unwrap());
        }
    });
    let meta = Input::open(folder.path()).unwrap().meta().unwrap();
    assert_eq!(meta.iter().count(), 6);
}

#[test]
fn values_that_nwb_would_not_take_get_advice() {
    let advice = |species, sex, age| {
        let mut meta = Meta::default();
        for (key, value) in [
            ("subject.species", species),
            ("subject.sex", sex),
            ("subject.age", age),
        ] {
            meta.set(key, value).unwrap();
        }
        meta.advice().len()
    };
    assert_eq!(advice("Mus musculus", "F", "P90D"), 0);
    assert_eq!(advice("", "U", "P12W/P1Y2M"), 0);
    assert_eq!(advice("mouse", "female", "90 days"), 3);
}

/// Two runs at 1 kHz: 20 s that cross the wrap after 1 s, and then 1 s from tick 0.
fn two_runs() -> tempfile::TempDir {
    let folder = edited_recording(|facts| facts["end"]["samples"]["bytes"] = json!(0));
    let mut capture = Capture::new();
    capture.timestamp = TIMESTAMP_MODULUS - SECOND;
    capture.frames(20_000);
    (capture.timestamp, capture.run_id) = (0, 2);
    fs::write(
        folder.path().join("samples.kdi"),
        &capture.frames(1000).bytes,
    )
    .unwrap();
    folder
}

const SECOND: u64 = 100_000_000;

fn entry(run_id: u16, tick: u64, host_seconds: &str, text: &str) -> String {
    let time = format!("1970-01-01T00:{host_seconds}Z");
    json!({"run_id": run_id, "tick": tick, "time": time, "text": text}).to_string() + "\n"
}

#[test]
fn marks_are_placed_by_run_and_across_the_wrap_and_a_torn_last_line_is_passed_over() {
    let folder = two_runs();
    let path = folder.path().join("marks.jsonl");
    let lines = [
        entry(2, SECOND / 2, "00:00", "second run"),
        entry(1, SECOND / 2, "00:00", "après\nthe <wrap> 鼠"),
        entry(
            1,
            TIMESTAMP_MODULUS - 3 * SECOND,
            "00:00",
            "before the first sample",
        ),
    ];
    let torn = &lines[0][..30];
    fs::write(&path, format!("\u{feff}{}\r\n{torn}", lines.concat())).unwrap();
    let marks = Recording::open(&folder).unwrap().marks().unwrap();
    let places = Vec::from_iter(marks.iter().map(|one| (one.seconds, one.segment)));
    assert_eq!(places, [(-2.0, 0), (1.5, 0), (20.5, 1)]);
    let report = json!(report_on(folder.path()));
    assert_eq!(report["marks"][1]["seconds"], 1.5);
    assert_eq!(report["marks"][1]["text"], "après\nthe <wrap> 鼠");

    #[cfg(feature = "plot")]
    {
        let (input, picture) = (
            Input::open(&folder).unwrap(),
            folder.path().join("marks.svg"),
        );
        let go_on = &mut |_| std::ops::ControlFlow::Continue(());
        kdi::plot::to_path(&input, &picture, &Default::default(), go_on).unwrap();
        let svg = fs::read_to_string(picture).unwrap();
        assert!(svg.contains(">après?the &lt;wrap&gt; 鼠<") && svg.contains(">second run<"));
    }

    fs::write(&path, format!("{torn}\n{}", lines[0])).unwrap();
    let refusal = Recording::open(&folder).unwrap().marks().unwrap_err();
    assert!(message(&refusal).contains("line 1 of"));
}

#[test]
fn the_host_clock_follows_drift_within_a_run_and_the_pause_between_runs() {
    let folder = two_runs();
    assert_eq!(
        Recording::open(&folder).unwrap().host_clock().unwrap(),
        None
    );
    // The host gains 100 ppm.
    let pairs = [
        entry(1, 0, "00:11", ""),
        entry(1, 10 * SECOND, "00:21.001", ""),
        entry(2, SECOND / 2, "05:00.5", ""),
    ];
    fs::write(folder.path().join("clock.jsonl"), pairs.concat()).unwrap();
    let opened = Recording::open(&folder).unwrap();
    let clock = opened.host_clock().unwrap().unwrap();
    assert_eq!(clock.pairs().count(), 3);
    for (seconds, host) in [
        (0.0, 9.9999),
        (6.0, 16.0005),
        (19.0, 29.0018),
        (20.25, 300.25),
    ] {
        let time = clock.seconds_to_time(seconds).unwrap();
        assert!((time.duration_since(UNIX_EPOCH).unwrap().as_secs_f64() - host).abs() < 1e-6);
        let back = clock.time_to_seconds(UNIX_EPOCH + Duration::from_secs_f64(host));
        assert!((back - seconds).abs() < 1e-6, "{back} for {seconds}");
    }
    assert_eq!(clock.seconds_to_time(f64::NAN), None);
}
