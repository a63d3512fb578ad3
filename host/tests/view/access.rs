//! Who gets in, and the limits.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use kdi::view::Viewer;
use serde_json::json;
use tungstenite::Message;
use tungstenite::protocol::frame::coding::CloseCode;

use crate::client::{Client, PATIENCE, filter, parts, show_capture};

fn get(viewer: &Viewer, head: &str) -> String {
    let mut stream = TcpStream::connect(parts(viewer).0).unwrap();
    stream
        .write_all(head.replace('\n', "\r\n").as_bytes())
        .unwrap();
    let mut reply = Vec::new();
    // A refusal that leaves bytes unread ends with a reset.
    let _ = stream.read_to_end(&mut reply);
    String::from_utf8(reply).unwrap()
}

#[test]
fn a_request_needs_the_secret_a_local_host_and_its_own_origin() {
    let viewer = show_capture();
    let (host, secret) = parts(&viewer);
    assert!(host.starts_with("127.0.0.1:") && secret.len() == 32);
    assert_ne!(secret, parts(&show_capture()).1);
    assert!(!format!("{viewer:?}").contains(&secret));
    let (own, key) = (format!("Host: {host}\n"), "Sec-WebSocket-Key: a2V5\n");
    let cases = [
        (format!("GET /{secret}/"), own.clone(), 200),
        (
            format!("GET /{secret}/main.js?x"),
            "Host: localhost:9000\n".into(),
            200,
        ),
        (format!("GET /{secret}"), own.clone(), 303),
        ("GET /".into(), own.clone(), 403),
        ("GET /main.js".into(), own.clone(), 403),
        (format!("GET /{}/", &secret[1..]), own.clone(), 403),
        (format!("GET /{secret}0/"), own.clone(), 403),
        (format!("GET /{secret}/../Cargo.toml"), own.clone(), 404),
        (format!("POST /{secret}/"), own.clone(), 405),
        (format!("GET /{secret}/"), String::new(), 403),
        (format!("GET /{secret}/"), "Host: lab.example\n".into(), 403),
        (
            format!("GET /{secret}/"),
            "Host: localhost.example:80\n".into(),
            403,
        ),
        (
            format!("GET /{secret}/"),
            format!("{own}Host: lab.example\n"),
            403,
        ),
        (
            format!("GET /{secret}/"),
            format!("{own}Origin: null\n"),
            403,
        ),
        (format!("GET /{secret}/socket"), format!("{own}{key}"), 400),
        (
            format!("GET /{secret}/socket"),
            format!("{own}{key}Origin: http://127.0.0.1:1\n"),
            403,
        ),
        (
            "GET /x/socket".into(),
            format!("{own}{key}Origin: http://{host}\n"),
            403,
        ),
        (
            format!("GET /{secret}/"),
            own.clone() + &"A: b\n".repeat(64),
            431,
        ),
    ];
    for (line, headers, status) in cases {
        let reply = get(&viewer, &format!("{line} HTTP/1.1\n{headers}\n"));
        assert!(
            reply.starts_with(&format!("HTTP/1.1 {status} ")),
            "{line}\n{headers}\n{reply}"
        );
        assert_eq!(reply.contains(&secret), status == 303);
        assert!(reply.contains("default-src 'none'"));
    }
    let endless = format!("GET /{}", "a".repeat((32 << 10) - 5));
    assert!(get(&viewer, &endless).starts_with("HTTP/1.1 431 "));
}

#[test]
fn every_file_of_the_page_is_served_and_names_no_other_site() {
    let viewer = show_capture();
    let (host, secret) = parts(&viewer);
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/view/page")).unwrap();
    for path in files.map(|file| file.unwrap().path()) {
        let name = path.file_name().unwrap().to_str().unwrap();
        let reply = get(
            &viewer,
            &format!("GET /{secret}/{name} HTTP/1.1\nHost: {host}\n\n"),
        );
        let text = std::fs::read_to_string(&path).unwrap();
        assert_eq!(reply.ends_with(&text), !name.ends_with(".d.ts"), "{name}");
        assert!(
            !text
                .replace("http://www.w3.org/2000/svg", "")
                .contains("://"),
            "{name}"
        );
    }
}

#[test]
fn silent_connections_cannot_keep_a_page_out() {
    let viewer = show_capture();
    let mut early = Client::new(&viewer);
    let silent = Vec::from_iter((0..100).map(|_| TcpStream::connect(parts(&viewer).0).unwrap()));
    for client in [&mut early, &mut Client::new(&viewer)] {
        assert_eq!(client.ask(json!({"call": "describe"}))["kind"], "recording");
    }
    silent[0].set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!((&silent[0]).read(&mut [0]).unwrap(), 0);
}

#[test]
fn sockets_are_limited_and_a_closed_one_frees_its_place() {
    let viewer = show_capture();
    let mut clients = Vec::from_iter((0..96).map(|_| Client::new(&viewer)));
    assert!(Client::connect(&viewer).err().unwrap().contains("503"));
    clients.pop();
    let began = Instant::now();
    while Client::connect(&viewer).is_err() {
        assert!(began.elapsed() < PATIENCE);
    }
}

#[test]
fn a_bad_request_is_refused_and_a_huge_one_ends_its_connection() {
    let viewer = show_capture();
    let mut client = Client::new(&viewer);
    let good = json!({
        "call": "picture", "channels": [0], "filter": filter("wide", "off"), "from": 0, "seconds": 1, "columns": 10,
    });
    let cases = [
        ("call", json!("erase"), "not understood"),
        ("channels", json!([9999]), "no channel 9999"),
        ("channels", json!(vec![0; 129]), "up to 128 channels"),
        ("columns", json!(0), "1 to 4096 columns"),
        ("columns", json!(4097), "1 to 4096 columns"),
        ("seconds", json!(0), "at least 1 µs"),
        ("from", json!(1e300), "out of range"),
    ];
    for (key, value, why) in cases {
        let mut request = good.clone();
        request[key] = value;
        assert!(client.refusal(request).contains(why), "{key}");
    }
    assert!(
        client
            .refusal(json!({"call": "record", "folder": "a", "pre_roll": 0}))
            .contains("device")
    );
    assert_eq!(client.ask(good)["count"], 10);
    let _ = client.0.send(Message::text(" ".repeat(17 << 10)));
    assert!(client.0.read().is_err());
}

#[test]
fn a_page_hears_that_the_viewer_has_ended() {
    let mut viewer = show_capture();
    let mut client = Client::new(&viewer);
    let ending = std::thread::spawn(move || viewer.close());
    let Message::Close(Some(frame)) = client.0.read().unwrap() else {
        panic!("no close frame");
    };
    assert_eq!(frame.code, CloseCode::Away);
    ending.join().unwrap().unwrap();
}
