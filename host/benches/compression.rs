//! `compression RECORDING` times opening and reading it, and prints median seconds as JSON.
//! `tests/readers/compression_bench.py` runs it.

use std::env;
use std::time::Instant;

use kdi::recording::{Recording, Slice};

const TURNS: usize = 101;

fn median_seconds(mut work: impl FnMut()) -> f64 {
    let turn = |_| {
        let started = Instant::now();
        work();
        started.elapsed().as_secs_f64()
    };
    let mut seconds = Vec::from_iter((0..TURNS).map(turn));
    seconds.sort_by(f64::total_cmp);
    seconds[TURNS / 2]
}

/// Of 3,000 frames.
fn random_read(recording: &Recording, channels: Option<&[usize]>) -> f64 {
    let (mut rng, mut out) = (fastrand::Rng::with_seed(1), vec![0i16; 3000 * 1024]);
    median_seconds(|| {
        let first = rng.u64(..recording.segments()[0].samples - 3000);
        let slice = Slice {
            channels,
            ..Slice::of(first..first + 3000)
        };
        recording.read(&slice, &mut out).unwrap();
    })
}

fn main() {
    let Some(folder) = &env::args().nth(1).filter(|first| first != "--bench") else {
        return eprintln!("run this through tests/readers/compression_bench.py");
    };
    let recording = Recording::open(folder).unwrap();
    let seconds = serde_json::json!({
        "open": median_seconds(|| drop(Recording::open(folder).unwrap())),
        "read": random_read(&recording, None),
        "read_lane": random_read(&recording, Some(&Vec::from_iter(0..32))),
    });
    println!("{seconds}");
}
