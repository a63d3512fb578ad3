//! Our side of `tests/readers/spikes_bench.py`, which makes the data and runs this on it.
//!
//! `detect SAMPLES CHANNELS` takes interleaved `i16` at 30 kS/s. It
//! prints one JSON object, in which times are the best of several runs, in CPU seconds.

mod timing;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::{env, iter};

use kdi::frame::{self, Cadence, Header, Kind, RhdMatrix, SectionSpec, Values};
use kdi::recording::Input;
use kdi::spikes::{Detection, Detector, Settings};
use serde_json::{Value, json};
use timing::best_of;

fn write_capture(path: &Path, samples: &[i16], timestamps: &[u64]) {
    let channels = samples.len() / timestamps.len();
    let lanes = channels / RhdMatrix::CHANNELS_PER_LANE;
    let lane_ids = Vec::from_iter(0..lanes as u16);
    let mut matrix = vec![0; RhdMatrix::ROWS * lanes];
    let mut bytes = vec![0; RhdMatrix::frame_bytes(lanes as u16)];
    let mut out = BufWriter::new(File::create(path).unwrap());
    for (row, &timestamp) in samples.chunks(channels).zip(timestamps) {
        for (channel, &sample) in row.iter().enumerate() {
            matrix[(1 + channel % 32) * lanes + channel / 32] = sample as u16 ^ RhdMatrix::MIDPOINT;
        }
        let section = SectionSpec {
            kind: Kind::RHD_MATRIX,
            lane_ids: &lane_ids,
            rows: RhdMatrix::ROWS as u16,
            cadence: Cadence::new(10_000, 3).unwrap(),
            values: Values::U16(&matrix),
        };
        let header = Header {
            timestamp,
            ..Header::default()
        };
        frame::encode(&header, [section], &mut bytes).unwrap();
        out.write_all(&bytes).unwrap();
    }
    out.flush().unwrap();
}

fn detect(path: &Path, channels: usize) -> Value {
    let bytes = fs::read(path).unwrap();
    let samples: Vec<_> = (bytes.as_chunks().0.iter())
        .map(|&pair| i16::from_le_bytes(pair))
        .collect();
    let frames = (samples.len() / channels) as u64;
    let timestamps: Vec<_> = (0..frames).map(|frame| frame * 10_000 / 3).collect();
    let (ids, settings) = (Vec::from_iter(0..channels as u64), Settings::default());
    let live = |chunk: usize| {
        let mut detector = Detector::new(&ids, 30_000.0, &settings).unwrap();
        for (samples, timestamps) in samples
            .chunks(chunk * channels)
            .zip(timestamps.chunks(chunk))
        {
            detector.push(samples, timestamps).unwrap();
        }
        detector.finish();
        iter::from_fn(|| detector.pop()).count()
    };

    let capture = path.with_extension("kdi");
    write_capture(&capture, &samples, &timestamps);
    let from_file = || {
        let input = Input::open(&capture).unwrap();
        Detection::run(&input, &settings, false, &mut |_| ControlFlow::Continue(())).unwrap()
    };
    let spikes = from_file().runs.remove(0).spikes;
    assert_eq!(spikes.len(), live(1));
    json!({
        "chunks of 1 ms": best_of(|| live(30)),
        "single frames": best_of(|| live(1)),
        "from a capture file": best_of(from_file),
        "frames": Vec::from_iter(spikes.iter().map(|spike| (spike.time * 30.0).round() as u64)),
        "channels": Vec::from_iter(spikes.iter().map(|spike| spike.node_id)),
    })
}

fn main() {
    let arguments: Vec<_> = env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["detect", path, channels] => {
            println!("{}", detect(path.as_ref(), channels.parse().unwrap()))
        }
        _ => eprintln!("Run this through tests/readers/spikes_bench.py."),
    }
}
