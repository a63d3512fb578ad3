//! Playing the device: lines, checked requests and built replies.

use fastrand::Rng;
use kdi_core::command::ReplyValue::{Array, Bool, Integer, Object, Text};
use kdi_core::command::*;
use kdi_core::contract::{Command, ErrorToken, check_request};
use serde_json::json;

fn lines(input: &[u8]) -> Vec<Result<Vec<u8>, LineTooLong>> {
    let mut assembler = LineAssembler::new();
    let push = |&byte| Some(assembler.push(byte)?.map(<[u8]>::to_vec));
    input.iter().filter_map(push).collect()
}

fn success(name: &str) -> ReplyBuilder {
    let mut reply = ReplyBuilder::new();
    reply.begin("7", name).unwrap();
    reply
}

fn body(mut reply: ReplyBuilder) -> serde_json::Value {
    let mut out = [0; 4 + MAX_BODY_BYTES];
    let length = reply.finish(&mut out).unwrap();
    let found = find_reply(&out[..length], "7").reply.unwrap();
    serde_json::from_str(found.body()).unwrap()
}

#[test]
fn a_line_ends_at_cr_or_lf_and_an_overlong_one_is_dropped_whole() {
    let longest = vec![b'x'; MAX_LINE_BYTES - 1];
    let input = [b"a\r\nb\n\r\r", &longest[..], b"\r", &longest, b"y\rc\rd"].concat();
    let (a, b, c) = (b"a".to_vec(), b"b".to_vec(), b"c".to_vec());
    assert_eq!(
        lines(&input),
        [Ok(a), Ok(b), Ok(longest), Err(LineTooLong), Ok(c)]
    );
}

#[test]
fn a_checked_request_has_its_numbers_and_defaults() {
    let check = |line: &str| {
        let request = Request::parse(line.as_bytes()).unwrap();
        check_request(request.name, request.args()).map(|found| (found.command, found.numbers))
    };
    assert_eq!(
        check("kdi 1 adio.adc 7 1"),
        Ok((Command::AdioAdc, [7, 1, 1, 0]))
    );
    assert_eq!(
        check("kdi 1 adio.mode 2 dac in"),
        Ok((Command::AdioMode, [2, 4, 1, 0]))
    );
    let unlock = format!(
        "kdi 1 sys.unlock factory 5 {} {}",
        u64::MAX,
        "aB".repeat(64)
    );
    assert_eq!(
        check(&unlock),
        Ok((Command::SysUnlock, [1, 5, u64::MAX, 0]))
    );
    assert_eq!(check("kdi 1 adio.dac 0"), Err(ErrorToken::UnknownCmd));
    for bad in [
        "adio.adc 7",
        "adio.adc 8 1",
        "adio.adc 7 1 1 1",
        "adio.mode 2 up in",
        "sys.hello 1",
    ] {
        assert_eq!(
            check(&format!("kdi 1 {bad}")),
            Err(ErrorToken::BadArgs),
            "{bad}"
        );
    }
    assert_eq!(check(&format!("{unlock} 1")), Err(ErrorToken::BadArgs));
}

#[test]
fn a_built_reply_holds_what_was_added() {
    let awkward = "a\"b\\c\x1e\r\n\0µ";
    let mut reply = success("id.boards");
    reply.add(Some("boards"), Array);
    for addr in [0, u64::MAX] {
        reply.add(None, Object);
        reply.add(Some("addr"), Integer(addr));
        reply.add(Some("id"), Text(awkward));
        reply.leave();
    }
    reply.add(None, Bool(false));
    let boards = json!([{"addr": 0, "id": awkward}, {"addr": u64::MAX, "id": awkward}, false]);
    assert_eq!(body(reply), json!({"id": "7", "rc": 0, "boards": boards}));

    let mut refusal = success("adio.fb");
    refusal.begin_refusal("7", ErrorToken::I2cNak).unwrap();
    refusal.add(Some("addr"), Integer(80));
    let needed = WriteError::BufferTooSmall { needed: 48 };
    assert_eq!(refusal.finish(&mut [0; 47]), Err(needed));
    assert_eq!(
        body(refusal),
        json!({"id": "7", "rc": -1, "err": "i2c_nak", "addr": 80})
    );

    let mut stale = success("own");
    assert_eq!(stale.begin("7\"", "own"), Err(WriteError::UnsafeId));
    assert_eq!(stale.finish(&mut [0; 99]), Err(WriteError::UnsafeId));
}

#[test]
fn each_mistake_becomes_an_internal_refusal_that_names_it() {
    let why = |name: &str, build: fn(&mut ReplyBuilder)| {
        let mut reply = success(name);
        build(&mut reply);
        reply.add(Some("later"), Bool(true));
        let body = body(reply);
        assert_eq!(
            (&body["rc"], &body["err"]),
            (&json!(-1), &json!("internal"))
        );
        body["why"].clone()
    };
    assert_eq!(why("own", |reply| reply.add(None, Bool(true))), "bad_key");
    assert_eq!(why("own", |reply| reply.add(Some("a"), Array)), "bad_key");
    assert_eq!(
        why("own", |reply| reply.add(Some("a\""), Bool(true))),
        "bad_key"
    );
    assert_eq!(
        why("own", |reply| reply.add(Some("err"), Text("busy"))),
        "bad_key"
    );
    assert_eq!(
        why("own", |reply| reply.add(Some("rc"), Integer(1))),
        "repeated_key"
    );
    assert_eq!(
        why("own", |reply| reply.add(Some("later"), Integer(1))),
        "repeated_key"
    );
    assert_eq!(why("own", ReplyBuilder::leave), "bad_nesting");
    let too_deep = |reply: &mut ReplyBuilder| (0..4).for_each(|_| reply.add(Some("a"), Object));
    assert_eq!(why("own", too_deep), "bad_nesting");
    assert_eq!(
        why("adio.fb", |reply| reply.add(Some("slot"), Integer(1))),
        "missing_key"
    );
}

#[test]
fn a_reply_one_byte_too_long_becomes_response_too_large() {
    let with_text = |length| {
        let mut reply = success("own");
        reply.add(Some("a"), Text(&"x".repeat(length)));
        body(reply)
    };
    let room = MAX_BODY_BYTES - r#"{"id":"7","rc":0,"a":""}"#.len();
    assert_eq!(with_text(room)["rc"], 0);
    assert_eq!(
        with_text(room + 1),
        json!({"rc": -7, "err": "response_too_large"})
    );
}

#[test]
fn no_sequence_of_calls_makes_an_invalid_reply() {
    let mut rng = Rng::with_seed(8);
    let mut outcomes = std::collections::BTreeSet::new();
    for _ in 0..3000 {
        let mut reply = success("own");
        for _ in 0..rng.usize(..12) {
            let text: String = (0..rng.usize(..120))
                .map(|_| rng.char('\0'..'\u{200}'))
                .collect();
            let key = format!("k{}", rng.u8(..20));
            let key = (rng.u8(..8) > 0).then_some(&*key);
            match rng.u8(..8) {
                0 => reply.leave(),
                1 => reply.add(key, Array),
                2 => reply.add(key, Object),
                3 => reply.add(key, Integer(rng.u64(..))),
                _ => reply.add(key, Text(&text)),
            }
        }
        let body = body(reply);
        assert_eq!(body["rc"] == 0, body["err"].is_null());
        outcomes.insert(body["rc"].as_i64().unwrap());
    }
    assert_eq!(Vec::from_iter(outcomes), [-7, -1, 0]);
}
