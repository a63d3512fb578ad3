//! A device's sweep, pause and recordings.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kdi::recording::{RecordOptions, Recorder, Recording};
use kdi::sim::Simulator;
use kdi::view::{Port, RecordControl, ViewOptions, Viewer};
use kdi::{Device, ErrorKind, Lanes};
use serde_json::{Value, json};
use tungstenite::Message;

use crate::client::{Client, Column, LOST, columns, extremes, filter, open};

fn show(device: &Arc<Device>, parent: Option<&Path>) -> Viewer {
    let record = parent.map(|parent| RecordControl {
        parent: parent.into(),
        options: RecordOptions::default(),
        max_pre_roll: Duration::from_secs(1),
    });
    let options = ViewOptions {
        lanes: Lanes::Mask(0b11),
        record,
        ..ViewOptions::default()
    };
    Viewer::of_device(device, Port::bind(0).unwrap(), options).unwrap()
}

fn sweep(channels: &[usize], seconds: f64, columns: usize) -> Value {
    json!({
        "call": "sweep", "channels": channels, "filter": filter("wide", "off"),
        "seconds": seconds, "columns": columns, "restart": false,
    })
}

/// Follows the sweep until it has come to `seconds`.
fn follow(client: &mut Client, channels: &[usize], seconds: f64) -> Vec<Column> {
    let mut all: Vec<Column> = Vec::new();
    while all.last().is_none_or(|last| last.to < seconds) {
        let reply = client.until(sweep(channels, 40.0, 4000), |answer| answer["count"] != 0);
        all.extend(columns(&reply, channels.len()));
    }
    all
}

fn status() -> Value {
    json!({"call": "status"})
}

#[test]
fn a_sweep_and_a_pause_show_the_true_samples_and_shade_the_loss() {
    let simulator = Simulator::new("drop=6000+700".parse().unwrap());
    let device =
        Arc::new(Device::from_link(Box::new(simulator.link()), &Default::default()).unwrap());
    let viewer = show(&device, None);
    let mut client = Client::new(&viewer);
    let rate = client.ask(json!({"call": "describe"}))["rate_hz"]
        .as_f64()
        .unwrap();
    let check = |column: &Column| {
        let [first, end] = [column.from, column.to].map(|time| (time * rate - 1e-4).ceil() as u64);
        let codes = simulator.truth().amplifiers(0b11, first..end);
        let good = (first..end)
            .zip(codes.chunks(64))
            .filter(|(row, _)| !(6000..6700).contains(row));
        let truth = [33, 2].map(|channel| extremes(good.clone().map(|(_, row)| row[channel])));
        assert_eq!(column.rows, truth, "{column:?}");
        assert_eq!(
            column.flags & LOST != 0,
            column.to * rate > 6000.0 && column.from * rate < 6700.0
        );
    };
    let swept = follow(&mut client, &[33, 2], 0.5);
    assert_eq!(swept[0].from, 0.0);
    assert!(swept.windows(2).all(|pair| pair[0].to == pair[1].from));
    swept.iter().for_each(check);
    assert_eq!(client.ask(status())["lost_frames"], 700);

    let end = client.ask(json!({"call": "pause"}))["to"].as_f64().unwrap();
    follow(&mut Client::new(&viewer), &[0], end + 0.2);
    let mut request = sweep(&[33, 2], 0.1, 70);
    (request["call"], request["from"]) = ("picture".into(), 0.1803.into());
    columns(&client.try_ask(&request).unwrap(), 2)
        .iter()
        .for_each(check);
    request["from"] = (end + 0.01).into();
    assert!(
        columns(&client.try_ask(&request).unwrap(), 2)
            .iter()
            .all(|column| column.rows == [None; 2])
    );
}

#[test]
fn faulty_channels_are_flagged() {
    let device = open("sim:flat=3,noisy=9,saturated=40");
    let viewer = show(&device, None);
    let (health, _) = Client::new(&viewer).until(json!({"call": "health", "at": null}), |_| true);
    let flags = health["flags"].as_array().unwrap();
    for wanted in [
        json!([3, "flat"]),
        json!([9, "noisy"]),
        json!([40, "saturated"]),
    ] {
        assert!(flags.contains(&wanted), "{wanted} is not in {flags:?}");
    }
    assert!(
        flags
            .iter()
            .all(|flag| [3, 9, 40].contains(&flag[0].as_u64().unwrap()))
    );
}

#[test]
fn a_recording_has_its_pre_roll_and_its_mark_and_outlives_its_page() {
    let parent = tempfile::tempdir().unwrap();
    let device = open("sim");
    let mut viewer = show(&device, Some(parent.path()));
    let mut page = Client::new(&viewer);
    follow(&mut page, &[0], 0.6);
    let record = |folder: &str| json!({"call": "record", "folder": folder, "pre_roll": 0.5});
    page.ask(record("séance 1"));
    page.ask(json!({"call": "mark", "text": "<b>\u{0}drug"}));
    assert!(page.refusal(record("other")).contains("running already"));
    drop(page);

    let mut page = Client::new(&viewer);
    let (now, _) = page.until(status(), |status| {
        status["recording"]["seconds"].as_f64() > Some(0.7)
    });
    assert_eq!(
        (&now["recording"]["folder"], &now["can_start"]),
        (&json!("séance 1"), &json!(false))
    );
    assert!(
        page.refusal(json!({"call": "stop", "folder": "other"}))
            .contains("not being recorded")
    );
    page.ask(json!({"call": "stop", "folder": "séance 1"}));
    let (now, _) = page.until(status(), |status| !status["ended"].is_null());
    assert!(
        now["recording"].is_null() && now["ended"]["is_clean"] == true,
        "{now}"
    );
    let marks = Recording::open(parent.path().join("séance 1"))
        .unwrap()
        .marks()
        .unwrap();
    assert_eq!(
        Vec::from_iter(marks.iter().map(|one| &one.mark.text)),
        ["<b>\u{0}drug"]
    );
    assert!(marks[0].seconds > 0.49);

    // Ending the viewer closes a recording properly.
    page.ask(record(""));
    viewer.close().unwrap();
    let finished = viewer.finished();
    assert_eq!(finished.len(), 2);
    assert!(
        finished[1]
            .folder
            .file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .starts_with("kdi-2")
    );
    assert!(
        finished
            .into_iter()
            .all(|one| one.report.unwrap().verdict.is_clean())
    );
}

#[test]
fn a_page_shows_an_attached_recording_and_stops_only_the_one_that_it_shows() {
    let parent = tempfile::tempdir().unwrap();
    let device = open("sim");
    let viewer = show(&device, None);
    let server = kdi::attach::Server::start(&device, None).unwrap();
    let attached = open(&server.link());
    let start = |by, name| {
        Recorder::start(by, parent.path().join(name), &RecordOptions::default()).unwrap()
    };
    let clip = start(&attached, "clip");
    let mut page = Client::new(&viewer);
    page.until(status(), |status| status["recording"]["folder"] == "clip");

    let main = start(&device, "main");
    let guest_viewer = show(&attached, None);
    Client::new(&guest_viewer).ask(json!({"call": "stop", "folder": "clip"}));
    assert!(clip.wait(Duration::ZERO) && !main.wait(Duration::ZERO));
    page.until(status(), |status| status["recording"]["folder"] == "main");
}

#[test]
fn a_page_writes_only_new_folders_right_inside_its_own() {
    let outer = tempfile::tempdir().unwrap();
    let parent = outer.path().join("parent");
    fs::create_dir_all(parent.join("empty")).unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(outer.path().join("nowhere"), parent.join("link")).unwrap();
    let device = open("sim");
    let viewer = show(&device, Some(&parent));
    let mut page = Client::new(&viewer);
    let (absolute, long) = (outer.path().join("x"), "x".repeat(201));
    let names = [
        "..", ".", "../x", "empty/x", "a\\b", "C:x", ".ssh", "a\nb", "nul.txt", "COM1", "x.",
        "empty",
    ];
    let others = [
        absolute.to_str().unwrap(),
        &long,
        if cfg!(unix) { "link" } else { ".." },
    ];
    for name in names.into_iter().chain(others) {
        let why = page.refusal(json!({"call": "record", "folder": name, "pre_roll": 0}));
        assert!(
            why.contains("cannot name a folder") || why.contains("exists already"),
            "{why}"
        );
    }
    for pre_roll in [-1.0, 1.5] {
        assert!(
            page.refusal(json!({"call": "record", "folder": "x", "pre_roll": pre_roll}))
                .contains("0 to 1 s")
        );
    }
    let count = |path: &Path| fs::read_dir(path).unwrap().count();
    assert_eq!(
        [outer.path(), &parent, &parent.join("empty")].map(count),
        [1, 1 + usize::from(cfg!(unix)), 0]
    );
}

#[test]
fn a_page_that_never_reads_costs_another_programs_recording_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let device = open("sim");
    let viewer = show(&device, None);
    let (mut frozen, mut page) = (Client::new(&viewer), Client::new(&viewer));
    follow(&mut page, &[0], 0.1);
    assert!(
        page.refusal(json!({"call": "record", "folder": "x", "pre_roll": 0}))
            .contains("cannot start")
    );
    let recorder = Recorder::start(&device, folder.path(), &RecordOptions::default()).unwrap();
    let mut request = sweep(&[1; 128], 0.1, 4096);
    request["restart"] = true.into();
    // 2 MB each, which is more in all than a socket holds.
    (0..30).for_each(|_| frozen.0.send(Message::text(request.to_string())).unwrap());
    page.until(status(), |status| {
        status["recording"]["seconds"].as_f64() > Some(1.0)
    });
    drop(viewer);
    assert!(!recorder.wait(Duration::from_millis(100)));
    assert!(recorder.finish().unwrap().verdict.is_clean());
}

#[test]
fn an_unplugged_device_is_said_to_be_gone_and_its_recording_to_have_ended() {
    let parent = tempfile::tempdir().unwrap();
    let simulator = Simulator::new("unplug=3s".parse().unwrap());
    let device =
        Arc::new(Device::from_link(Box::new(simulator.link()), &Default::default()).unwrap());
    let mut viewer = show(&device, Some(parent.path()));
    let mut page = Client::new(&viewer);
    page.ask(json!({"call": "record", "folder": "x", "pre_roll": 0}));
    simulator.advance(Duration::from_secs(3));
    let is_over = |status: &Value| {
        status["trouble"]
            .as_str()
            .is_some_and(|text| text.contains("has gone"))
            && !status["ended"].is_null()
    };
    let (now, _) = page.until(status(), is_over);
    assert!(
        now["recording"].is_null()
            && now["can_start"] == false
            && now["ended"]["is_clean"] == false
    );
    assert_eq!(viewer.close().unwrap_err().kind(), ErrorKind::Disconnected);
}
