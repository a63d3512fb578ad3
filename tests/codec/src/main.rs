//! `kdi-codec CAPTURE` times the codec alone on a plain capture's frames, and prints seconds as JSON.
//! `tests/readers/compression_bench.py` runs it.

use std::hint::black_box;
use std::time::Duration;
use std::{env, fs};

use kdi_codec::compressed::codec::{BlockDecoder, BlockEncoder, MAX_FRAMES, SampleRequest};
use kdi_codec::compressed::header::HEADER_BYTES;
use kdi_core::extract::Order;
use kdi_core::frame::Frame;
use rustix::time::{ClockId, clock_gettime};

const TURNS: usize = 25;

/// CPU time, as the rivals are measured.
fn now() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

fn best_seconds(mut work: impl FnMut()) -> f64 {
    let turn = |_| {
        let started = now();
        work();
        (now() - started).as_secs_f64()
    };
    (0..TURNS).map(turn).fold(f64::MAX, f64::min)
}

/// The best seconds for all the blocks: to encode them, and to decode their samples and frames.
fn codec(capture: &[u8]) -> [f64; 3] {
    let first = Frame::parse(capture).unwrap();
    let channels = &Vec::from_iter(0..first.rhd_matrix().unwrap().channels());
    let (frame_bytes, mut total) = (first.bytes().len(), [0.0; 3]);
    let (mut encoder, mut decoder) = (BlockEncoder::default(), BlockDecoder::default());
    for plain in capture.chunks(MAX_FRAMES * frame_bytes).take(4) {
        let sets = encoder.find_sets(plain);
        total[0] += best_seconds(|| _ = black_box(encoder.write(&sets, plain)));

        let (header, frames) = (encoder.encode(plain), plain.len() / frame_bytes);
        let body = &encoder.block[HEADER_BYTES..];
        let (head, lanes) = body.split_at(header.head_bytes as usize);
        let request = SampleRequest {
            offset: 0,
            frame_bytes,
            frames,
            channels,
            order: Order::Interleaved,
        };
        let mut samples = vec![0; frames * channels.len()];
        let read = &|at: usize, out: &mut [u8]| {
            lanes
                .get(at..at + out.len())
                .map(|bytes| out.copy_from_slice(bytes))
        };
        let take =
            &mut |at: usize, codes: &[i16]| samples[at..at + codes.len()].copy_from_slice(codes);
        total[1] += best_seconds(|| {
            _ = decoder
                .decode_samples((header, head), request, read, take)
                .unwrap()
        });

        let mut decoded = vec![0; plain.len()];
        total[2] += best_seconds(|| decoder.decode(header, body, &mut decoded).unwrap());
        assert!(decoded == plain);
    }
    total
}

fn main() {
    let capture = env::args().nth(1).expect("name a capture");
    let [encode, decode, frames] = codec(&fs::read(capture).unwrap());
    println!(r#"{{"encode": {encode}, "decode": {decode}, "decode_frames": {frames}}}"#);
}
