//! What a connection sends to the viewer: an HTTP head, a zero byte, and then one request a line.
//! Nothing is served without the secret, and every request gets a well-formed reply.
#![no_main]

use std::sync::{Arc, LazyLock};

use kdi::recording::Recording;
use kdi::view::{Port, ViewOptions, Viewer};
use kdi::{Device, Lanes};
use libfuzzer_sys::fuzz_target;
use serde_json::Value;

const CAPTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../vectors/capture.kdi");

static VIEWERS: LazyLock<[Viewer; 2]> = LazyLock::new(|| {
    let device = Arc::new(Device::open("sim:drop=0.001").unwrap());
    let options = ViewOptions {
        lanes: Lanes::Mask(1),
        ..ViewOptions::default()
    };
    let stored = Viewer::of_recording(
        Recording::open(CAPTURE).unwrap(),
        Port::bind(0).unwrap(),
        &mut kdi::unwatched,
    );
    [
        stored,
        Viewer::of_device(&device, Port::bind(0).unwrap(), options),
    ]
    .map(Result::unwrap)
});

fuzz_target!(|bytes: &[u8]| {
    let end = bytes.iter().position(|&byte| byte == 0);
    let (head, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
    let lines = rest
        .get(1..)
        .unwrap_or_default()
        .split(|&byte| byte == b'\n');
    let requests = Vec::from_iter(lines.take(8));
    for viewer in &*VIEWERS {
        let (response, replies) = viewer.rehearse(head, &requests);
        assert!(response.is_none_or(|text| text.starts_with("HTTP/1.1 4")));
        for reply in replies {
            let (length, rest) = reply.split_first_chunk().unwrap();
            let (json, codes) = rest.split_at(u32::from_le_bytes(*length) as usize);
            let json: Value = serde_json::from_slice(json).unwrap();
            assert!(json.get("answer").is_some() != json["refusal"].is_string());
            assert!(codes.len() % 2 == 0 && reply.len() < 4 << 20);
        }
        let address = viewer.address();
        let secret = address.split('/').nth(3).unwrap();
        let known = String::from_utf8_lossy(head).replace("SECRET", secret);
        viewer.rehearse(known.as_bytes(), &[]);
    }
});
