//! What the benchmarks share: seeded captures, and a way to time rivals fairly.

pub mod standin;

use std::time::{Duration, Instant};

use fastrand::Rng;
use kdi_core::frame::{Cadence, Header, Kind, SectionSpec, Values, encode};

/// What each frame of a capture holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    /// An `rhd_matrix` of this many lanes.
    Lanes(u16),
    /// An `adio_dig` of 16 lines.
    Digital,
    /// Both, with this many lanes.
    Mixed(u16),
}

/// Consecutive frames of random values, as many as fit in `bytes`, and their number. Timestamps
/// jitter as a cadence of 10000/3 makes them.
pub fn capture(content: Content, bytes: usize) -> (Vec<u8>, usize) {
    let (lanes, chosen) = match content {
        Content::Lanes(lanes) => (lanes, 0..1),
        Content::Digital => (0, 1..2),
        Content::Mixed(lanes) => (lanes, 0..2),
    };
    let lane_ids: Vec<u16> = (0..lanes).map(|lane| lane / 4 * 16 + lane % 4).collect();
    let line_ids: Vec<u16> = (0..16)
        .map(|line| 0x1000 + line / 2 * 16 + line % 2)
        .collect();
    let cadence = Cadence::new(10_000, 3).expect("neither is 0");
    let mut rng = Rng::with_seed(u64::from(lanes));
    let mut codes = vec![0; lane_ids.len() * 35];
    let mut out = vec![0; bytes];
    let (mut used, mut frames) = (0, 0);
    loop {
        codes.fill_with(|| rng.u16(..));
        let levels = [(); 16].map(|()| rng.u8(..2));
        let section = |kind, lane_ids, rows, values| SectionSpec {
            kind,
            lane_ids,
            rows,
            cadence,
            values,
        };
        let sections = [
            section(Kind::RHD_MATRIX, &lane_ids, 35, Values::U16(&codes)),
            section(Kind::ADIO_DIG, &line_ids, 1, Values::Bits(&levels)),
        ];
        let header = Header {
            timestamp: frames as u64 * 10_000 / 3,
            ..Header::default()
        };
        match encode(
            &header,
            sections[chosen.clone()].iter().copied(),
            &mut out[used..],
        ) {
            Ok(len) => (used, frames) = (used + len, frames + 1),
            Err(_) => break,
        }
    }
    out.truncate(used);
    (out, frames)
}

/// The best time of each job, in seconds. The jobs take turns for about `budget`, so that a change
/// in the machine's load or clock meets them all.
pub fn best_times<const N: usize>(budget: Duration, mut jobs: [&mut dyn FnMut(); N]) -> [f64; N] {
    const MIN_TURNS: u32 = 3;
    let turn = (budget / MIN_TURNS / N as u32).min(Duration::from_millis(5));
    let mut best = [f64::INFINITY; N];
    let started = Instant::now();
    let mut turns = 0;
    while turns < MIN_TURNS || started.elapsed() < budget {
        for (job, best) in jobs.iter_mut().zip(&mut best) {
            let turn_started = Instant::now();
            while turn_started.elapsed() < turn {
                let run_started = Instant::now();
                job();
                *best = best.min(run_started.elapsed().as_secs_f64());
            }
        }
        turns += 1;
    }
    best
}

/// The frames that the vendor's decoder verifies in `bytes`. It copies no samples.
pub fn vendor_walk(bytes: &[u8]) -> usize {
    vendor::codec::Walk::new(bytes)
        .filter(|frame| std::hint::black_box(frame).is_ok())
        .count()
}
