//! Measures the hum at 50 and at 60 Hz.
//!
//! Each 0.2 s gives an amplitude and a phase. Hum keeps its phase from one such span to the next
//! and the brain's own waves do not, so the mean product of neighbouring spans leaves only the hum.

use std::f64::consts::{PI, TAU};

const MAINS_HZ: [f64; 2] = [50.0, 60.0];
/// Under a Hann window this long, each of the two frequencies is blind to the other.
const SPAN_SECONDS: f64 = 0.2;
/// A span counts if this share of its frames came.
const LEAST_SHARE: f64 = 0.8;

/// A real and an imaginary part.
type Complex = [f64; 2];

/// One channel's hum so far, at each frequency.
#[derive(Clone, Copy, Default)]
pub(super) struct Hum {
    products: [Complex; 2],
    pairs: u64,
    /// The amplitudes in the latest span.
    latest: Option<[Complex; 2]>,
}

impl Hum {
    /// The amplitudes in codes, once a span has been measured.
    pub(super) fn amplitudes(&self) -> Option<[f64; 2]> {
        let size = |[re, im]: Complex| re.hypot(im);
        match self.pairs {
            0 => self.latest.map(|latest| latest.map(size)),
            pairs => Some(self.products.map(|sum| (size(sum) / pairs as f64).sqrt())),
        }
    }
}

pub(super) struct HumMeter {
    rate_hz: f64,
    /// When the open span began, in seconds, and whether the one before it counted.
    start: f64,
    follows: bool,
    frames: usize,
    /// The weighted sums of 1 and of each wave: alone, and times each channel.
    weights: [f64; 5],
    sums: [Vec<f64>; 5],
}

impl HumMeter {
    pub(super) fn new(channels: usize, rate_hz: f64) -> Self {
        Self {
            rate_hz,
            start: f64::NEG_INFINITY,
            follows: false,
            frames: 0,
            weights: [0.0; 5],
            sums: [(); 5].map(|()| vec![0.0; channels]),
        }
    }

    /// Takes each channel's sum over a few frames, whose middle is at `seconds`.
    pub(super) fn add(&mut self, sums: &[i32], frames: usize, seconds: f64, hums: &mut [Hum]) {
        if !(0.0..SPAN_SECONDS).contains(&(seconds - self.start)) {
            self.close(hums);
            self.start += SPAN_SECONDS;
            if !(0.0..SPAN_SECONDS).contains(&(seconds - self.start)) {
                (self.start, self.follows) = (seconds, false);
            }
        }
        let hann = 1.0 - (TAU * (seconds - self.start) / SPAN_SECONDS).cos();
        let [[a, b], [c, d]] = MAINS_HZ.map(|hz| {
            // The sum over the frames has weakened the wave by this factor.
            let half_turn = PI * hz / self.rate_hz;
            let kept = (half_turn * frames as f64).sin() / (frames as f64 * half_turn.sin());
            let (sin, cos) = (TAU * hz * seconds).sin_cos();
            [cos / kept, sin / kept]
        });
        for ((wave, weight), totals) in [1.0, a, b, c, d]
            .iter()
            .zip(&mut self.weights)
            .zip(&mut self.sums)
        {
            *weight += hann * wave * frames as f64;
            for (total, &sum) in totals.iter_mut().zip(sums) {
                *total += hann * wave * f64::from(sum);
            }
        }
        self.frames += frames;
    }

    /// Ends the open span. The last of a recording counts only if it is whole.
    pub(super) fn finish(&mut self, hums: &mut [Hum]) {
        if self.frames as f64 >= 0.97 * SPAN_SECONDS * self.rate_hz {
            self.close(hums);
        }
    }

    fn close(&mut self, hums: &mut [Hum]) {
        let counts =
            self.frames as f64 >= LEAST_SHARE * SPAN_SECONDS * self.rate_hz && self.rate_hz > 200.0;
        for (channel, hum) in hums.iter_mut().enumerate().filter(|_| counts) {
            // Where frames are missing, an offset would otherwise pass for hum.
            let mean = self.sums[0][channel] / self.weights[0];
            let part = |wave: usize| {
                2.0 * (self.sums[wave][channel] - mean * self.weights[wave]) / self.weights[0]
            };
            let now = [[part(1), part(2)], [part(3), part(4)]];
            if let Some(before) = hum.latest.replace(now).filter(|_| self.follows) {
                for ((sum, [a, b]), [c, d]) in hum.products.iter_mut().zip(now).zip(before) {
                    *sum = [sum[0] + a * c + b * d, sum[1] + b * c - a * d];
                }
                hum.pairs += 1;
            }
        }
        (self.follows, self.frames, self.weights) = (counts, 0, [0.0; 5]);
        self.sums.iter_mut().for_each(|sums| sums.fill(0.0));
    }
}
