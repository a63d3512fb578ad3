//! The firmware: commands, the lease and the unlock.

use std::time::Duration;

use kdi::contract::{Command, Register};
use kdi::link::{Link, Reply, Request};
use kdi::sim::{Simulator, sign_grant};
use serde_json::{Value, json};

use crate::board;

fn request(token: &str, name: &str, args: Value) -> Request {
    serde_json::from_value(json!({"id": "7", "name": name, "args": args, "token": token})).unwrap()
}

fn call(simulator: &Simulator, token: &str, name: &str, args: Value) -> Reply {
    let mut link = simulator.link();
    link.send(&request(token, name, args)).unwrap();
    link.receive().unwrap().unwrap()
}

fn grant(simulator: &Simulator) -> Value {
    let challenge = call(simulator, "a", "sys.challenge", json!({}));
    let mut grant =
        json!({"dna": challenge["dna"], "nonce": challenge["nonce"], "tier": "service"});
    grant["sig"] = hex::encode(sign_grant(grant.to_string().as_bytes())).into();
    grant
}

#[test]
fn every_command_returns_its_declared_keys() {
    let simulator = board("");
    for command in Command::ALL {
        call(&simulator, "a", "sys.claim", json!({}));
        let args = match command {
            Command::SysUnlock => grant(&simulator),
            Command::IdBoards => json!({"seg": "slot3"}),
            Command::AdioMode => json!({"slot": 1, "ch1": "in", "ch2": "adc"}),
            Command::AdioFb => json!({"slot": 1, "on": 1}),
            Command::AdioDout => json!({"slot": 1, "mask": 3}),
            Command::AdioAdc => json!({"slot": 1, "ch": 1}),
            _ => json!({}),
        };
        let reply = call(&simulator, "a", command.name(), args);
        assert_eq!(
            (&reply["id"], &reply["rc"]),
            (&json!("7"), &json!(0)),
            "{reply:?}"
        );
        assert!(
            command
                .info()
                .returns
                .iter()
                .all(|key| reply.contains_key(key))
        );
        assert_eq!(reply.len(), 2 + command.info().returns.len());
    }
}

#[test]
fn refusals_carry_their_token() {
    let simulator = board("lease=off,slots=0x01");
    for (name, args, token) in [
        ("sys.claim", json!({}), "unknown_cmd"),
        ("sys.hello", json!({"x": 1}), "bad_args"),
        ("adio.fb", json!({"slot": 0}), "bad_args"),
        ("adio.fb", json!({"slot": 8, "on": 1}), "bad_args"),
        ("adio.fb", json!({"slot": "0", "on": 1}), "bad_args"),
        ("adio.adc", json!({"slot": 0, "ch": 0, "n": 0}), "bad_args"),
        ("adio.dout", json!({"slot": 1, "mask": 1}), "not_present"),
        ("sim.tier", json!({}), "tier_locked"),
    ] {
        assert_eq!(call(&simulator, "a", name, args)["err"], token, "{name}");
    }
    assert_eq!(
        call(&board("ready=never"), "a", "sys.hello", json!({}))["err"],
        "not_ready"
    );
}

#[test]
fn the_lease_has_one_holder_until_it_is_released_or_lapses() {
    let simulator = board("");
    let error = |token, name| call(&simulator, token, name, json!({})).remove("err");
    assert_eq!(error("a", "power.up").unwrap(), "not_claimed");
    assert_eq!(
        (error("a", "sys.claim"), error("a", "power.up")),
        (None, None)
    );
    assert_eq!(
        (error("b", "sys.release"), error("b", "sys.hello")),
        (None, None)
    );
    assert_eq!(error("b", "sys.claim").unwrap(), "busy");
    simulator.advance(Duration::from_secs(30));
    assert_eq!(
        (error("b", "sys.claim"), error("b", "sys.release")),
        (None, None)
    );
    assert!(!simulator.is_claimed());
}

#[test]
fn a_grant_works_once_and_the_tier_lapses() {
    let simulator = board("lease=off,dna=0xfffffffffffffffe");
    let why = |grant| call(&simulator, "a", "sys.unlock", grant).remove("why");
    for (key, value, expected) in [
        ("nonce", json!(1), "bad_nonce"),
        ("dna", json!(1), "bad_dna"),
        ("tier", json!("factory"), "bad_sig"),
    ] {
        let mut altered = grant(&simulator);
        altered[key] = value;
        assert_eq!(why(altered).unwrap(), expected);
    }
    let good = grant(&simulator);
    assert_eq!(why(good.clone()), None);
    assert_eq!(why(good).unwrap(), "no_challenge");
    assert_eq!(
        call(&simulator, "a", "sim.tier", json!({}))["tier"],
        "service"
    );
    simulator.advance(Duration::from_secs(300));
    assert_eq!(
        call(&simulator, "a", "sim.tier", json!({}))["err"],
        "tier_locked"
    );
}

#[test]
fn a_slow_unlock_and_a_dropped_reply_keep_the_host_waiting() {
    let simulator = board("lease=off,unlock=6s,console_drop=1");
    let mut link = simulator.link();
    link.send(&request("a", "sys.hello", json!({}))).unwrap();
    assert_eq!(link.receive().unwrap(), None);
    assert_eq!(simulator.register(Register::ConsoleTxDrop), Some(1));
    link.send(&request("a", "sys.unlock", grant(&simulator)))
        .unwrap();
    assert_eq!(link.receive().unwrap(), None);
    simulator.advance(Duration::from_secs(6));
    assert_eq!(link.receive().unwrap().unwrap()["tier"], "service");
}

#[test]
fn a_tie_carries_an_output_to_the_other_channel() {
    let simulator = board("lease=off");
    let pads = || call(&simulator, "a", "adio.dout", json!({"slot": 2, "mask": 1}))["din"].clone();
    assert_eq!(pads(), 0);
    call(
        &simulator,
        "a",
        "adio.mode",
        json!({"slot": 2, "ch1": "out", "ch2": "in"}),
    );
    assert_eq!(pads(), 1);
    call(&simulator, "a", "adio.fb", json!({"slot": 2, "on": 1}));
    assert_eq!(pads(), 3);
}
