//! The console, both ways. No noise hides a reply or passes for one, JSON reads as serde_json reads
//! it, and words and request lines survive a round trip.
#![no_main]

use kdi::command::*;
use kdi_fuzz::reads;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    check_scan(bytes);
    check_json(bytes);
    check_words(bytes);
    if let Some(request) = Request::parse(bytes) {
        let mut line = [0; MAX_LINE_BYTES];
        let args = request.args().map(Value::Text);
        let length = write_request(request.id, request.name, args, &mut line).unwrap();
        let original = bytes
            .split(u8::is_ascii_whitespace)
            .filter(|word| !word.is_empty());
        assert!(line[..length - 1].split(|&byte| byte == b' ').eq(original));
    }
});

fn check_scan(noise: &[u8]) {
    let scan = find_reply(noise, "7");
    if let Some(reply) = scan.reply {
        let is_ours = |id| id == "7";
        assert!(
            reply
                .id()
                .map_or_else(|| reply.err().unwrap() == "response_too_large", is_ours)
        );
        return assert!(noise[..scan.consumed].trim_ascii_end().ends_with(b"}"));
    }
    assert!(noise.len() - scan.consumed < MAX_REPLY_BYTES);

    let body = r#"{"id":"7","rc":0}"#;
    let console = [noise, b"\x1e011", body.as_bytes()].concat();
    let (mut pending, mut found) = (Vec::new(), Vec::new());
    for read in reads(&console, &[noise.len() as u16 % 31, noise.len() as u16 / 4]) {
        pending.extend(read);
        let scan = find_reply(&pending, "7");
        found.extend(scan.reply.map(|reply| reply.body().to_owned()));
        pending.drain(..scan.consumed);
    }
    assert_eq!(found, [body]);
}

fn check_json(bytes: &[u8]) {
    match (Json::parse(bytes), serde_json::from_slice(bytes)) {
        (Ok(ours), Ok(theirs)) => same(ours, &theirs),
        (Ok(_), Err(error)) => assert!(error.to_string().contains("out of range"), "{error}"),
        (Err(error), Ok(_)) => assert!(matches!(error, JsonError::TooDeep { .. }), "{error}"),
        (Err(_), Err(_)) => {}
    }
}

fn same(ours: Json, theirs: &serde_json::Value) {
    assert_eq!(
        (ours.as_u64(), ours.as_bool()),
        (theirs.as_u64(), theirs.as_bool())
    );
    assert_eq!(
        ours.as_text().map(|text| text.to_string()).as_deref(),
        theirs.as_str()
    );
    assert_eq!(
        ours.elements().count(),
        theirs.as_array().map_or(0, Vec::len)
    );
    for (index, element) in ours.elements().enumerate() {
        same(element, &theirs[index]);
    }
    for (key, value) in theirs.as_object().into_iter().flatten() {
        same(ours.get(key).unwrap(), value);
    }
}

fn check_words(bytes: &[u8]) {
    assert!(
        rx_words(bytes)
            .flat_map(RxWord::bytes)
            .eq(bytes.iter().copied())
    );
    let (mut words, mut text) = (vec![0; bytes.len().div_ceil(3) * 4], vec![0; bytes.len()]);
    assert_eq!(pack_tx(bytes, &mut words).written, words.len());
    assert_eq!(unpack_tx(&words, &mut text).written, bytes.len());
    assert_eq!(text, bytes);
    let whole_words = bytes.len() / 4;
    assert_eq!(
        unpack_tx(bytes, &mut text[..3 * whole_words]).consumed,
        4 * whole_words
    );
}
