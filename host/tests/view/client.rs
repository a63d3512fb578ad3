//! Asks a viewer as its page does.

use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kdi::recording::{RecordOptions, Recorder, Recording};
use kdi::view::{Port, Viewer};
use kdi::{Device, Lanes};
use serde_json::{Value, json};
use tungstenite::client::IntoClientRequest;
use tungstenite::{Message, WebSocket};

pub const PATIENCE: Duration = Duration::from_secs(120);
pub const LOST: i16 = 1;

pub struct Client(pub WebSocket<TcpStream>);

/// The host and the secret of a viewer's address.
pub fn parts(viewer: &Viewer) -> (String, String) {
    let address = viewer.address();
    let parts = Vec::from_iter(address.split('/'));
    (parts[2].into(), parts[3].into())
}

impl Client {
    pub fn new(viewer: &Viewer) -> Self {
        Self::connect(viewer).unwrap()
    }

    pub fn connect(viewer: &Viewer) -> Result<Self, String> {
        let (host, secret) = parts(viewer);
        let mut request = format!("ws://{host}/{secret}/socket")
            .into_client_request()
            .unwrap();
        (request.headers_mut()).insert("origin", format!("http://{host}").parse().unwrap());
        let stream = TcpStream::connect(&host).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let (socket, _) =
            tungstenite::client(request, stream).map_err(|error| error.to_string())?;
        Ok(Self(socket))
    }

    pub fn try_ask(&mut self, request: &Value) -> Result<(Value, Vec<i16>), String> {
        self.0.send(Message::text(request.to_string())).unwrap();
        let reply = self.0.read().unwrap().into_data();
        let (length, rest) = reply.split_first_chunk().unwrap();
        let (head, codes) = rest.split_at(u32::from_le_bytes(*length) as usize);
        let mut head: Value = serde_json::from_slice(head).unwrap();
        let codes = codes
            .as_chunks()
            .0
            .iter()
            .map(|&code| i16::from_le_bytes(code));
        match head["refusal"].as_str() {
            Some(why) => Err(why.into()),
            None => Ok((head["answer"].take(), codes.collect())),
        }
    }

    pub fn ask(&mut self, request: Value) -> Value {
        self.try_ask(&request).unwrap().0
    }

    pub fn refusal(&mut self, request: Value) -> String {
        self.try_ask(&request).unwrap_err()
    }

    /// Asks until the answer is as wanted.
    pub fn until(
        &mut self,
        request: Value,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> (Value, Vec<i16>) {
        let began = Instant::now();
        loop {
            match self.try_ask(&request) {
                Ok(reply) if is_wanted(&reply.0) => return reply,
                other => assert!(began.elapsed() < PATIENCE, "{request}: {other:?}"),
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

pub fn filter(band: &str, reference: &str) -> Value {
    json!({"band": band, "notch": "off", "reference": reference})
}

/// One column of a reply.
#[derive(Debug)]
pub struct Column {
    pub from: f64,
    pub to: f64,
    pub flags: i16,
    pub high: u16,
    pub low: u16,
    /// Each row's least and greatest code, if it has any.
    pub rows: Vec<Option<(i16, i16)>>,
}

pub fn columns((answer, codes): &(Value, Vec<i16>), rows: usize) -> Vec<Column> {
    let number = |key: &str| answer[key].as_f64().unwrap();
    assert_eq!(codes.len(), number("count") as usize * (3 + 2 * rows));
    let time = |index: usize| number("origin") + (number("first") + index as f64) * number("step");
    let all = codes
        .chunks(3 + 2 * rows)
        .enumerate()
        .map(|(index, codes)| Column {
            from: time(index),
            to: time(index + 1),
            flags: codes[0],
            high: codes[1] as u16,
            low: codes[2] as u16,
            rows: (3..3 + rows)
                .map(|at| Some((codes[at], codes[at + rows])).filter(|(a, b)| a <= b))
                .collect(),
        });
    all.collect()
}

pub fn extremes(codes: impl Iterator<Item = i16> + Clone) -> Option<(i16, i16)> {
    codes.clone().min().zip(codes.max())
}

pub fn open(link: &str) -> Arc<Device> {
    Arc::new(Device::open(link).unwrap())
}

pub fn record(folder: &Path, link: &str, lanes: u32, seconds: f64) {
    let options = RecordOptions {
        seconds: Some(seconds),
        lanes: Lanes::Mask(lanes),
        ttl_slots: vec![0],
        ..RecordOptions::default()
    };
    let device = open(link);
    let recorder = Recorder::start(&device, folder, &options).unwrap();
    assert!(recorder.wait(PATIENCE));
    recorder.finish().unwrap();
}

pub fn show(path: &Path) -> Viewer {
    Viewer::of_recording(
        Recording::open(path).unwrap(),
        Port::bind(0).unwrap(),
        &mut kdi::unwatched,
    )
    .unwrap()
}

pub fn show_capture() -> Viewer {
    show(concat!(env!("CARGO_MANIFEST_DIR"), "/../vectors/capture.kdi").as_ref())
}
