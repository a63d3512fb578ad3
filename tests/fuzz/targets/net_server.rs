//! The simulator's side of udp and tcp, one request a line. Each gets an answer of its own kind
//! that fits a datagram, and the device is still there at the end.
#![no_main]

use kdi::link::wire::{self, Answer, Operation};
use kdi::sim::Simulator;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    let mut message = Vec::new();
    if wire::read_message(&mut &bytes[..], &mut message, wire::MAX_JSON_BYTES).is_ok() {
        let mut framed = Vec::new();
        wire::write_message(&mut framed, &message).unwrap();
        assert!(bytes.starts_with(&framed));
    }

    let simulator = Simulator::new("speed=max,buffer=shallow".parse().unwrap());
    for request in bytes.split(|&byte| byte == b'\n') {
        check(request, &simulator.answer(request).unwrap());
    }
    let version = simulator.answer(br#"{"op":"reg_read","name":"contract_version"}"#);
    assert_eq!(version.unwrap(), br#"{"value":7}"#);
});

fn check(request: &[u8], reply: &[u8]) {
    assert!(reply.len() <= wire::MAX_DATAGRAM_BYTES);
    let operation = serde_json::from_slice::<Operation>(request).ok();
    if let [wire::STREAM_DATA, data @ ..] = reply {
        let Some(Operation::StreamRead { max_bytes, .. }) = operation else {
            panic!("stream data answers {operation:?}");
        };
        return assert!(data.len() as u64 <= max_bytes);
    }
    match (operation, serde_json::from_slice(reply).unwrap()) {
        (_, Answer::Error { .. })
        | (Some(Operation::Discover), Answer::Discovered(_))
        | (Some(Operation::RegRead { .. }), Answer::Value { .. })
        | (Some(Operation::RegWrite { .. }), Answer::Written { ok: true }) => {}
        (Some(Operation::Message { req }), Answer::Message { resp }) => {
            assert_eq!(resp["id"], req.id);
            assert_eq!(resp["rc"] == 0, !resp.contains_key("err"));
        }
        (operation, answer) => panic!("{answer:?} answers {operation:?}"),
    }
}
