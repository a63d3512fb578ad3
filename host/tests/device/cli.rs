//! `kdi list`, `info`, `cmd`, `doctor` and `flash`.

use std::fs;
use std::net::UdpSocket;
use std::path::Path;
use std::process::Command;

use kdi::sim::{Server, Simulator};
use serde_json::{Value, json};

use crate::rig::{StandIn, Via};
use crate::usb::write_release;

struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Ran {
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

/// Runs `kdi` in `dir`, which is also where it looks for the driver and for announcements.
fn kdi(dir: &Path, boards: &str, args: &[&str]) -> Ran {
    let output = Command::new(env!("CARGO_BIN_EXE_kdi"))
        .args(args)
        .current_dir(dir)
        .envs([("KDI_DRIVER_DIR", dir), ("KDI_DISCOVERY_DIR", dir)])
        .env("KDI_STANDIN", boards)
        .output()
        .unwrap();
    Ran {
        code: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

#[test]
fn list_finds_boards_and_announced_devices_and_passes_over_stale_files() {
    let standin = StandIn::new(Via::Usb6, "");
    let dir = standin.dir();
    let simulator = Simulator::new("serial=SOFT".parse().unwrap());
    let loopback = "127.0.0.1:0".parse().unwrap();
    let mut servers = [
        Server::tcp(&simulator, loopback).unwrap(),
        Server::udp(&simulator, loopback).unwrap(),
    ];
    servers[0].announce(dir).unwrap();
    let announce = |name, port: u16| {
        let text = json!({"port": port, "host": "127.0.0.1", "transport": "udp"});
        fs::write(dir.join(name), format!("\u{feff}{text}\r\n")).unwrap();
    };
    announce("by-hand.JSON", servers[1].address().port());
    announce("again.json", servers[1].address().port());
    // A socket that is connected to itself refuses everyone else, as a closed port does.
    let stale = UdpSocket::bind(loopback).unwrap();
    stale.connect(stale.local_addr().unwrap()).unwrap();
    announce("stale.json", stale.local_addr().unwrap().port());
    fs::write(dir.join("torn.json"), "{\"transport\":").unwrap();

    let listed = kdi(dir, "boards=2", &["list", "--json"]).json();
    let links = listed["devices"]
        .as_array()
        .unwrap()
        .iter()
        .map(|found| &found["link"]);
    let expected = [
        "usb3:SIM0000001",
        "usb3:SIM0000002",
        &servers[0].link_name(),
        &servers[1].link_name(),
    ];
    assert_eq!(Vec::from_iter(links), expected);
    assert_eq!(
        (
            &listed["devices"][2]["serial"],
            &listed["devices"][2]["contract"]
        ),
        (&json!("SOFT"), &json!("0.7"))
    );
    assert!(
        matches!(&listed["errors"].as_array().unwrap()[..], [error] if error.to_string().contains("torn.json"))
    );
    assert!(!simulator.is_claimed());

    let one = kdi(dir, "", &["list", "--device", &servers[1].link_name()]);
    assert!(one.out.lines().count() == 1 && one.out.contains("SOFT"));
}

#[test]
fn list_says_why_it_could_not_look_and_bounds_the_files_that_it_reads() {
    let dir = tempfile::tempdir().unwrap();
    let ran = kdi(dir.path(), "", &["list"]);
    assert!(ran.code == 0 && ran.out.is_empty() && ran.err.contains("driver is missing"));
    for index in 0..=1024 {
        fs::write(dir.path().join(format!("{index}.json")), "").unwrap();
    }
    assert!(
        kdi(dir.path(), "", &["list"])
            .err
            .contains("more than 1024 files")
    );
}

#[test]
fn info_and_cmd_print_text_or_json_and_fail_with_the_cause() {
    let standin = StandIn::new(Via::Usb6, "");
    let run = |args: &[&str]| kdi(standin.dir(), "slots=0x81,sha=00c0ffee", args);
    let info = run(&["info", "--json"]).json();
    assert_eq!(
        [&info["link"], &info["gateware_sha"], &info["hello"]["kdi"]],
        ["usb3:SIM0000001", "00c0ffee", "0.7"]
    );
    assert!(run(&["info"]).out.contains("slots         0 7\n"));
    assert!(
        run(&["info", "--device", "sim:without=command_protocol"])
            .out
            .contains("contract      0.7\n")
    );

    assert_eq!(
        run(&["cmd", "--json", "adio.adc", "1", "0", "n=2"]).json()["codes"],
        json!([1200, 1201])
    );
    assert_eq!(
        run(&["cmd", "power.status"]).out,
        "present    129\nreverify   true\n"
    );
    let refused = run(&["cmd", "adio.fb", "3", "1", "--json"]);
    assert!(
        refused.code == 1
            && refused.json()["err"] == "not_present"
            && refused.err.contains("slot is empty")
    );
    let unsent = run(&["cmd", "adio.fb", "9", "1"]);
    assert!(unsent.code == 1 && unsent.err.contains("from 0 to 7"));
    let unread = run(&["info", "--descriptor", "absent.json"]);
    assert!(unread.code == 1 && unread.err.contains("absent.json"));
    assert_eq!(run(&["cmd"]).code, 2);
}

#[test]
fn doctor_exits_with_an_error_only_if_a_check_fails() {
    let standin = StandIn::new(Via::Usb5, "");
    let healthy = kdi(standin.dir(), "", &["doctor"]);
    assert!(
        healthy.code == 0 && healthy.out.contains("FrontPanel 5"),
        "{}",
        healthy.out
    );
    let blank = kdi(standin.dir(), "blank", &["doctor", "--json"]);
    assert!(blank.code == 1 && blank.json()["findings"][2]["verdict"] == "failed");
}

#[test]
fn flash_takes_a_bare_image() {
    let standin = StandIn::new(Via::Usb6, "");
    let flash = |name| {
        kdi(
            standin.dir(),
            "blank,flashed_sha=0123abcd",
            &["flash", name],
        )
    };
    fs::write(standin.dir().join("own.BIT"), [0xaa, 0x99, 0x55, 0x66]).unwrap();
    fs::write(standin.dir().join("empty.bit"), []).unwrap();
    let flashed = flash("own.BIT");
    assert!(flashed.code == 0 && flashed.out.contains("own.BIT: gateware 0123abcd"));
    for (name, words) in [
        ("empty.bit", "is empty"),
        ("absent.bit", "cannot read absent.bit"),
    ] {
        let refused = flash(name);
        assert!(
            refused.code == 1 && refused.err.contains(words),
            "{}",
            refused.err
        );
    }
}

#[test]
fn the_log_goes_to_stderr_and_only_when_asked_for() {
    let dir = tempfile::tempdir().unwrap();
    let run = |args: &str| kdi(dir.path(), "", &Vec::from_iter(args.split(' ')));
    assert_eq!(run("info -d sim").err, "");
    let once = run("-v info -d sim --json");
    assert!(once.err.contains("sim: bound to contract 0.7") && !once.err.contains("sys.hello"));
    assert_eq!(once.json()["link"], "sim");
    assert!(run("info -d sim -vv").err.contains("sending `sys.hello`"));
}

#[test]
fn flash_checks_loads_and_compares() {
    let standin = StandIn::new(Via::Usb6, "");
    write_release(standin.dir());
    let flash = |boards| kdi(standin.dir(), boards, &["flash", "manifest.json"]);
    let flashed = flash("blank,flashed_sha=7467bbf3");
    assert!(flashed.code == 0 && flashed.out.contains("gateware 7467bbf3"));
    let other = flash("blank,flashed_sha=00000001");
    assert!(other.code == 1 && other.err.contains("00000001"));
}

#[test]
fn the_log_tells_of_starts_loss_stalls_stops_and_failures() {
    let dir = tempfile::tempdir().unwrap();
    let log_of = |out: &str, link: &str| {
        let setup = match link.starts_with("sim") {
            true => " --lanes 1 --rate 1000 --seconds 4",
            false => "",
        };
        let line = format!("-v record {out} --device {link}{setup}");
        let log = kdi(dir.path(), "", &Vec::from_iter(line.split(' '))).err;
        let of_samples = log.lines().filter_map(|line| {
            let (head, message) = line.split_once(": the samples stream ")?;
            Some((head.contains("WARN"), message.to_owned()))
        });
        Vec::from_iter(of_samples)
    };
    let count = |log: &[(bool, String)], warns: bool, start: &str| {
        let is_it = |line: &&(bool, String)| line.0 == warns && line.1.starts_with(start);
        log.iter().filter(is_it).count()
    };

    let log = log_of("clean", "sim:speed=max");
    assert_eq!(log, [(false, "started".into()), (false, "stopped".into())]);

    let log = log_of("stalled", "sim:speed=max,drop=100+5,stall=300ms+2500ms");
    for warning in ["has stalled", "flows again", "lost 5 frames: 5 never"] {
        assert_eq!(count(&log, true, warning), 1, "{warning}: {log:?}");
    }

    let log = log_of("replayed", "replay:stalled");
    assert_eq!(count(&log, true, "lost 5 frames"), 1, "{log:?}");

    let log = log_of("unplugged", "sim:speed=max,unplug=500ms");
    let failure = "failed: the device was disconnected";
    assert_eq!(count(&log, true, failure), 1, "{log:?}");
}
