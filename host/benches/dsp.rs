//! Our side of `tests/readers/dsp_bench.py`, which makes the data and runs this on it.
//!
//! `SAMPLES CHANNELS` takes interleaved `i16` at 30 kS/s, and writes them as a capture beside it.
//! It prints one JSON object, in which times are the best of several runs, in CPU seconds.

mod timing;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{env, iter};

use kdi::dsp::{Filtered, Filters, Reference};
use kdi::frame::{self, Cadence, Header, Kind, RhdMatrix, SectionSpec, Values};
use kdi::recording::{Input, Part};
use kdi::signal::{Samples, Signal, Source};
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

/// Samples in memory, as the peer has them.
struct InMemory<'a> {
    signal: Arc<Signal>,
    codes: &'a [i16],
    next: usize,
}

impl Source for InMemory<'_> {
    fn read(&mut self, samples: &mut Samples, _: Duration) -> Result<bool, kdi::Error> {
        let width = self.signal.channels.len();
        samples.begin(&self.signal, self.next as u64);
        let rows = self.next..(self.next + samples.room()).min(self.codes.len() / width);
        let ticks = rows.clone().map(|row| row as i64 * 10_000 / 3);
        let codes = &self.codes[rows.start * width..rows.end * width];
        samples.push(ticks, false).copy_from_slice(codes);
        self.next = rows.end;
        Ok(!rows.is_empty())
    }
}

fn time_filter(input: &Input, codes: &[i16], choose: impl Fn(&mut Filters)) -> f64 {
    let (mut samples, mut filters) = (Samples::default(), Filters::default());
    let mut reader = input.read(&Part::default(), kdi::unwatched).unwrap();
    reader.read(&mut samples, Duration::MAX).unwrap();
    let signal = samples.signal().clone();
    choose(&mut filters);
    best_of(|| {
        let (signal, next) = (signal.clone(), 0);
        let mut source = Filtered::new(
            InMemory {
                signal,
                codes,
                next,
            },
            filters,
        );
        let mut given = 0;
        while source.read(&mut samples, Duration::MAX).unwrap() {
            given += samples.codes().len();
        }
        assert_eq!(given, codes.len() / filters.factor());
    })
}

fn measure(path: &Path, channels: usize) -> Value {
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
    let input = Input::open(&capture).unwrap();
    let from_file = || Detection::run(&input, &settings, false, &mut kdi::unwatched).unwrap();
    assert_eq!(from_file().runs[0].spikes.len(), live(1));
    let filter = |choose: fn(&mut Filters)| time_filter(&input, &samples, choose);
    json!({
        "band": filter(|it| it.band = "300-6000".parse().ok()),
        "median": filter(|it| it.reference = Some(Reference::Median)),
        "decimation": filter(|it| it.decimate = Some(30)),
        "notch": filter(|it| it.notch_hz = Some(60.0)),
        "detection in chunks of 1 ms": best_of(|| live(30)),
        "detection in single frames": best_of(|| live(1)),
        "detection from a file": best_of(from_file),
    })
}

fn main() {
    let arguments = Vec::from_iter(env::args().skip(1).filter(|word| word != "--bench"));
    match &arguments[..] {
        [path, channels] => println!("{}", measure(path.as_ref(), channels.parse().unwrap())),
        _ => eprintln!("Run this through tests/readers/dsp_bench.py."),
    }
}
