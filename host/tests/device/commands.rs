//! Commands: what is sent, which reply is taken, and how long it is waited for.

use std::time::Duration;

use kdi::Device;
use kdi::contract::Stream;
use kdi::device::{Error, ErrorKind, I2cSegment, Tier};
use kdi::link::Reply;
use kdi::sim::sign_grant;
use serde_json::{Value, json};

use crate::rig::{digital, message, read_to_end, samples};
use crate::spy::{Spy, Step};

fn object(value: Value) -> Reply {
    serde_json::from_value(value).unwrap()
}

fn answering(bend: impl FnMut(Reply) -> Vec<Reply> + Send + 'static) -> Device {
    let mut spy = Spy::new("");
    spy.on_reply = Box::new(bend);
    spy.open().0
}

#[test]
fn a_bad_argument_is_refused_before_anything_is_sent() {
    let (device, log) = Spy::new("").open();
    log.take();
    for (refused, words) in [
        (
            device.adio_fb(8, true).map(drop),
            "`slot` must be an integer from 0 to 7",
        ),
        (device.adio_dout(0, 4).map(drop), "`mask`"),
        (device.adio_adc(0, 0, 17).map(drop), "from 1 to 16"),
        (device.adio_adc(0, 2, 1).map(drop), "`ch`"),
        (device.boards(I2cSegment::Slot(8)).map(drop), "`seg`"),
        (
            device.call("adio.mode", &["0", "in"]).map(drop),
            "`ch2` is missing",
        ),
        (device.call("sys.hello", &["1"]).map(drop), "too many"),
        (
            device.call("adio.fb", &["0", "1", "slot=2"]).map(drop),
            "too many",
        ),
        (
            device.call("adio.fb", &["0", "1", "of=2"]).map(drop),
            "`of` is unknown",
        ),
    ] {
        let error = refused.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Argument);
        assert!(message(&error).contains(words), "{error}");
    }
    assert_eq!(log.take(), []);
}

#[test]
fn a_word_outside_the_charset_never_reaches_the_wire() {
    let (device, log) = Spy::new("").open();
    log.take();
    let long = "x".repeat(300);
    for word in [
        "a\rkv erase",
        "a b",
        "\u{1e}",
        "",
        "a;b",
        "n=1\n",
        "é",
        &long,
    ] {
        for refused in [
            device.call("new.command", &[word]),
            device.call(word, &[]),
            device.call("id.boards", &[word]),
        ] {
            assert_eq!(
                refused.unwrap_err().token(),
                Some("host_unsafe_arg"),
                "{word:?}"
            );
        }
    }
    assert_eq!(log.take(), []);
}

#[test]
fn arguments_go_by_name_in_declared_order_with_their_types() {
    let (device, log) = Spy::new("").open();
    log.take();
    device.call("adio.adc", &["n=3", "2", "ch=1"]).unwrap();
    device.call("adio.adc", &["2", "1"]).unwrap();
    device.call("new.command", &["7", "key=007"]).unwrap_err();
    let sent: Vec<_> = log
        .take_requests()
        .into_iter()
        .map(|request| json!(request.args))
        .collect();
    assert_eq!(sent[0], json!([["slot", 2], ["ch", 1], ["n", 3]]));
    assert_eq!(sent[1], json!([["slot", 2], ["ch", 1]]));
    assert_eq!(sent[2], json!([["arg0", 7], ["key", "007"]]));
}

#[test]
fn a_deadline_is_twice_the_worst_time_and_at_least_four_seconds() {
    let waited = |error| match error {
        Error::NoReply {
            waited,
            console_dropped: false,
            ..
        } => waited.as_secs(),
        other => panic!("{other}"),
    };
    let device = answering(|_| vec![]);
    assert_eq!(waited(device.power_status().unwrap_err()), 4);
    assert_eq!(waited(device.call("new.command", &[]).unwrap_err()), 4);

    let unlock = |options| {
        Spy::new(options)
            .open()
            .0
            .unlock(Tier::Service, |grant| Ok(sign_grant(grant)))
    };
    unlock("unlock=19900ms").unwrap();
    assert_eq!(waited(unlock("unlock=20100ms").unwrap_err()), 20);
}

#[test]
fn console_tx_drop_explains_a_missing_reply() {
    let (device, _) = Spy::new("console_drop=1").open();
    let error = device.hello().unwrap_err();
    assert_eq!(error.token(), Some("host_timeout"));
    assert!(error.to_string().contains("console_tx_drop"));
    device.hello().unwrap();
}

#[test]
fn a_late_reply_is_never_taken_for_a_later_command() {
    // The first reply comes late, and again before every other, for more than a round of ids.
    let mut late: Option<Reply> = None;
    let mut repeats = 0..1;
    let device = answering(move |reply| match &late {
        None => {
            late = Some(reply);
            vec![]
        }
        Some(late) if repeats.next().is_some() => vec![late.clone(), late.clone(), reply],
        Some(_) => vec![reply.clone(), reply],
    });
    assert_eq!(
        device.adio_adc(0, 0, 1).unwrap_err().kind(),
        ErrorKind::Timeout
    );
    for round in 0..120 {
        let slot = 1 + round % 7;
        assert_eq!(
            device.adio_adc(slot, 0, 1).unwrap().codes,
            [1000 + 200 * u16::from(slot)]
        );
    }
}

#[test]
fn response_too_large_is_a_refusal_and_not_a_timeout() {
    let device = answering(|_| vec![object(json!({"rc": -7, "err": "response_too_large"}))]);
    assert_eq!(
        device.hello().unwrap_err().token(),
        Some("response_too_large")
    );
}

#[test]
fn a_token_says_whether_a_retry_can_help_even_if_it_is_new() {
    for (token, retryable) in [
        ("i2c_nak", true),
        ("i2c_timeout", false),
        ("brand_new", false),
    ] {
        let device = answering(move |reply| {
            vec![object(
                json!({"id": reply["id"], "rc": -5, "err": token, "addr": 119}),
            )]
        });
        let error = device.boards(I2cSegment::Main).unwrap_err();
        assert_eq!(
            (error.token(), error.is_retryable()),
            (Some(token), retryable)
        );
        assert!(error.to_string().contains("addr 119"));
    }
}

#[test]
fn a_missing_or_mistyped_key_is_an_error_and_never_a_default() {
    for (key, value) in [
        ("tiers", None),
        ("rc", None),
        ("rc", Some(json!(-1))),
        ("proto", Some(json!(256))),
        ("fw", Some(json!(7))),
    ] {
        let device = answering(move |mut reply| {
            match &value {
                Some(value) => reply.insert(key.into(), value.clone()),
                None => reply.remove(key),
            };
            vec![reply]
        });
        assert_eq!(
            device.hello().unwrap_err().kind(),
            ErrorKind::Protocol,
            "{key}"
        );
    }
}

#[test]
fn the_signer_gets_the_canonical_grant_and_its_failure_sends_nothing() {
    let (device, log) = Spy::new("dna=18446744073709551615").open();
    let error = device
        .unlock(Tier::Service, |grant| {
            Err(String::from_utf8_lossy(grant).into())
        })
        .unwrap_err();
    let text = message(&error);
    assert!(
        text.contains(r#": {"dna":18446744073709551615,"nonce":"#)
            && text.ends_with(r#","tier":"service"}"#)
    );
    assert_eq!(log.take_requests().pop().unwrap().name, "sys.challenge");
}

#[test]
fn a_ten_second_unlock_on_the_reading_thread_loses_nothing() {
    let (device, log) = Spy::new("unlock=10s,buffer=shallow").open();
    let mut readers = [samples(&device, 1, None), digital(&device, None)];
    log.take();
    device
        .unlock(Tier::Service, |grant| Ok(sign_grant(grant)))
        .unwrap();
    assert!(
        log.take()
            .iter()
            .filter(|step| **step == Step::Data(Stream::Samples))
            .count()
            > 10_000
    );
    for reader in &mut readers {
        reader.handle().stop();
        read_to_end(reader).unwrap();
        let seconds = reader.totals().frames as f64 / reader.layout().cadence.rate_hz();
        assert!(Duration::from_secs_f64(seconds).as_secs() == 10 && reader.totals().is_clean());
    }
}
