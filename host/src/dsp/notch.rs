//! Removes mains hum by measuring it and subtracting it.
//!
//! At the start of each mains cycle, every harmonic's sine and cosine are measured over the two
//! cycles around. The hum there is a weighted mean of the measurements nearby, and it changes
//! linearly from one cycle to the next. A gap only leaves out some measurements. So, unlike a
//! resonator, this notch does not ring at a gap and need not settle after one.
//!
//! It is the difference between neighbouring frames that is measured, and then converted. That
//! weakens slow waves, which would pass for hum where the measurements lie on one side only.

use std::collections::VecDeque;
use std::f64::consts::{PI, TAU};

use super::stage::{Run, Stage, split};
use super::stretch::{Stretch, padded, store};
use super::vector::{Floats, floats, ints, nearest, vectorised, weighted_sum, widen};
use crate::simd::{GROUP, Group};

/// Harmonics are removed below this frequency, and below this share of the rate.
const HIGHEST_HZ: f64 = 1000.0;
const HIGHEST_SHARE: f64 = 0.45;
/// The mean reaches this far each way, which makes each notch 2.5 Hz wide at half amplitude.
const MEAN_SECONDS: f64 = 0.4;

/// How many multiples of `hz` are removed, `hz` itself included.
pub(super) fn harmonics(hz: f64, rate_hz: f64) -> usize {
    ((HIGHEST_HZ.min(HIGHEST_SHARE * rate_hz) / hz).ceil() as usize).saturating_sub(1)
}

/// For each group in turn, the amplitude of each harmonic's cosine and sine.
type Amplitudes = Vec<Group<f32>>;

pub(super) struct Notch {
    channels: usize,
    cycles: Cycles,
    /// How many cycles the mean reaches back, and how many ahead. A causal one stops short.
    back: i64,
    ahead: i64,
    stretch: Stretch,
    /// The next cycle to be measured.
    next_cycle: i64,
    /// The last cycle's half of the measurement at the start of the next.
    first_half: Option<Amplitudes>,
    /// Each with the cycle at whose start it was made.
    measurements: VecDeque<(i64, Amplitudes)>,
    /// The input, in runs that stay within a cycle.
    waiting: VecDeque<Run>,
    finished: bool,
    /// The cycle last cleaned: its waves, frame by frame, and the hum at its start and end.
    cleaning: Option<(i64, Vec<f32>, Amplitudes)>,
}

#[derive(Clone, Copy)]
struct Cycles {
    /// Frames a cycle, which is no whole number.
    period: f64,
    /// A cosine and a sine for each harmonic.
    waves: usize,
}

impl Cycles {
    fn start(self, cycle: i64) -> i64 {
        (cycle as f64 * self.period).ceil() as i64
    }

    fn of(self, position: i64) -> i64 {
        let guess = (position as f64 / self.period) as i64 - 1;
        (guess..)
            .find(|&cycle| self.start(cycle + 1) > position)
            .unwrap_or(guess)
    }

    /// For each frame of a cycle: every wave fading out, then every wave fading in.
    fn table(self, cycle: i64) -> Vec<f32> {
        let frames = self.start(cycle)..self.start(cycle + 1);
        let mut table = vec![0.0; (frames.end - frames.start) as usize * 2 * self.waves];
        let (turn_sin, turn_cos) = (TAU / self.period).sin_cos();
        let phase = |position: i64| position as f64 / self.period - cycle as f64;
        let (mut sin, mut cos) = (TAU * phase(frames.start)).sin_cos();
        for (row, position) in table.chunks_exact_mut(2 * self.waves).zip(frames) {
            let (out, into) = row.split_at_mut(self.waves);
            let (fade, mut last, mut wave) = (phase(position) as f32, [1.0, 0.0], [cos, sin]);
            for (out, into) in out.chunks_exact_mut(2).zip(into.chunks_exact_mut(2)) {
                for part in 0..2 {
                    into[part] = fade * wave[part] as f32;
                    out[part] = wave[part] as f32 - into[part];
                    // Each harmonic follows from the two below it.
                    (last[part], wave[part]) = (wave[part], 2.0 * cos * wave[part] - last[part]);
                }
            }
            (sin, cos) = (
                sin * turn_cos + cos * turn_sin,
                cos * turn_cos - sin * turn_sin,
            );
        }
        table
    }
}

impl Notch {
    pub(super) fn new(hz: f64, rate_hz: f64, channels: usize, causal: bool) -> Self {
        let (period, back) = (rate_hz / hz, (MEAN_SECONDS * hz).round() as i64);
        let waves = 2 * harmonics(hz, rate_hz);
        Self {
            channels,
            cycles: Cycles { period, waves },
            back,
            ahead: if causal { -2 } else { back },
            stretch: Stretch::new(channels, (period / 8.0) as usize),
            next_cycle: 0,
            first_half: None,
            measurements: VecDeque::new(),
            waiting: VecDeque::new(),
            finished: false,
            cleaning: None,
        }
    }

    fn measure(&mut self, cycle: i64) {
        let Cycles { period, waves } = self.cycles;
        let frames = self.cycles.start(cycle)..self.cycles.start(cycle + 1);
        let table = self.cycles.table(cycle);
        let mut values = vec![Group::default(); table.len() / (2 * waves) + 1];
        // Taking differences multiplied each harmonic by 1 - exp(-iw). This divides by it.
        let scale = (1.0 / period) as f32;
        let turn = |harmonic| (1.0 / period / (PI * harmonic as f64 / period).tan()) as f32;
        let turns = Vec::from_iter((1..=waves / 2).map(turn));
        let mut halves = [(); 2].map(|()| vec![Group::default(); waves * self.stretch.groups()]);
        vectorised!(simd => {
            for group in 0..self.stretch.groups() {
                widen(simd, self.stretch.rows(group, frames.start - 1..frames.end), &mut values);
                for at in 1..values.len() {
                    let before = Floats::load(simd, &values[at - 1].0);
                    (Floats::load(simd, &values[at].0) - before).store(&mut values[at - 1].0);
                }
                for wave in (0..2 * waves).step_by(2) {
                    // A cosine and its sine share each load of the signal.
                    let [mut cos, mut sin] = [Floats::splat(simd, 0.0); 2];
                    for (row, weights) in values.iter().zip(table.chunks_exact(2 * waves)) {
                        let row = Floats::load(simd, &row.0);
                        cos = row.mul_add(Floats::splat(simd, weights[wave]), cos);
                        sin = row.mul_add(Floats::splat(simd, weights[wave + 1]), sin);
                    }
                    let half = &mut halves[wave / waves][group * waves + wave % waves..];
                    let scale = Floats::splat(simd, scale);
                    let turn = Floats::splat(simd, turns[wave % waves / 2]);
                    (cos * scale - sin * turn).store(&mut half[0].0);
                    (sin * scale + cos * turn).store(&mut half[1].0);
                }
            }
        });
        let [second_half, next] = halves;
        if let Some(mut sums) = self.first_half.replace(next) {
            add(&mut sums, &second_half, 1.0);
            self.measurements.push_back((cycle, sums));
        }
        self.stretch.forget_now(frames.end - 1);
    }

    /// For each group in turn, the hum at the start of `cycle` and then at its end.
    fn hum(&self, cycle: i64) -> Amplitudes {
        let waves = self.cycles.waves;
        let mut hum = vec![Group::default(); 2 * waves * self.stretch.groups()];
        for side in 0..2 {
            let nearby = self.measurements.iter().filter_map(|(made, amplitudes)| {
                let apart = made - (cycle + side as i64);
                let weight = 1.0 + (PI * apart as f64 / (self.back + 1) as f64).cos();
                (-self.back..=self.ahead)
                    .contains(&apart)
                    .then_some((weight, amplitudes))
            });
            let total: f64 = nearby.clone().map(|(weight, _)| weight).sum();
            for (weight, amplitudes) in nearby {
                let sums = hum.chunks_exact_mut(waves).skip(side).step_by(2);
                for (sums, amplitudes) in sums.zip(amplitudes.chunks_exact(waves)) {
                    add(sums, amplitudes, (weight / total) as f32);
                }
            }
        }
        hum
    }
}

impl Stage for Notch {
    fn push(&mut self, first: i64, codes: &[i16]) {
        let cycles = self.cycles;
        if self.stretch.is_empty() || self.stretch.is_broken_by(first) {
            self.stretch.clear();
            self.first_half = None;
            self.next_cycle = cycles.of(first) + 1;
        }
        self.stretch.append(first, codes);
        while cycles.start(self.next_cycle + 1) <= self.stretch.frames().end {
            self.measure(self.next_cycle);
            self.next_cycle += 1;
        }
        let runs = split(first, codes, self.channels, |at| {
            cycles.start(cycles.of(at) + 1)
        });
        self.waiting.extend(runs.map(|(first, codes)| Run {
            first,
            codes: codes.to_vec(),
        }));
    }

    fn finish(&mut self) {
        self.finished = true;
    }

    fn pull(&mut self) -> Option<Run> {
        let cycle = self.cycles.of(self.waiting.front()?.first);
        if !self.finished && self.next_cycle <= cycle + 1 + self.ahead {
            return None;
        }
        if self.cleaning.as_ref().is_none_or(|last| last.0 != cycle) {
            (self.measurements).retain(|(made, _)| *made >= cycle - self.back);
            self.cleaning = Some((cycle, self.cycles.table(cycle), self.hum(cycle)));
        }
        let (mut run, (_, table, hum)) = (self.waiting.pop_front()?, self.cleaning.as_ref()?);
        let width = 2 * self.cycles.waves;
        let table = &table[(run.first - self.cycles.start(cycle)) as usize * width..];
        vectorised!(simd => {
            for (hum, at) in hum.chunks_exact(width).zip((0..).step_by(GROUP)) {
                let frames = run.codes.chunks_exact_mut(self.channels);
                for (frame, waves) in frames.zip(table.chunks_exact(width)) {
                    let row = floats(ints(simd, &padded(&frame[at..])));
                    store(&nearest(row - weighted_sum(simd, waves, hum)), &mut frame[at..]);
                }
            }
        });
        Some(run)
    }

    fn reach(&self) -> usize {
        self.cycles.start(self.back + 4) as usize
    }
}

fn add(sums: &mut [Group<f32>], terms: &[Group<f32>], weight: f32) {
    vectorised!(simd => {
        for (sum, term) in sums.iter_mut().zip(terms) {
            let (term, weight) = (Floats::load(simd, &term.0), Floats::splat(simd, weight));
            term.mul_add(weight, Floats::load(simd, &sum.0)).store(&mut sum.0);
        }
    });
}
