//! Butterworth filters of order 5, as a cascade of second-order sections.

use std::f64::consts::PI;

use fearless_simd::prelude::*;

use super::vector::{Float, Pair};
use crate::simd::{GROUP, Group};

const ORDER: usize = 5;
/// A band-pass has one section for each order. One side alone needs three.
const MOST_SECTIONS: usize = ORDER;
/// The zeros of every section of a band-pass, which take no multiplication.
const BAND_ZEROS: [f64; 2] = [0.0, -1.0];

/// `(1 + zeros[0] / z + zeros[1] / z²) / (1 + poles[0] / z + poles[1] / z²)`
#[derive(Clone, Copy)]
struct Section {
    zeros: [f64; 2],
    poles: [f64; 2],
}

pub(super) struct Butterworth {
    sections: Vec<Section>,
    /// What the output of one pass must be multiplied by.
    pub gain: f64,
}

/// What each section remembers of one group of channels.
pub(super) type State<T> = [[Group<T>; 2]; MOST_SECTIONS];

impl Butterworth {
    /// The edges are in cycles a frame, and at least one is given.
    pub(super) fn new(low: Option<f64>, high: Option<f64>) -> Self {
        let mut filter = Self {
            sections: Vec::new(),
            gain: 1.0,
        };
        // The analogue prototype has a pole at -1, and two pairs at these angles from it.
        let angles = [1.0, 2.0].map(|pair| pair * PI / ORDER as f64);
        let warp = |edge: f64| (PI * edge).tan();
        match (low.map(warp), high.map(warp)) {
            (Some(low), Some(high)) => {
                let (width, centre_squared) = (high - low, low * high);
                for angle in angles {
                    // Each pole p becomes the roots of s² - p width s + centre².
                    let (re, im) = (-angle.cos() * width / 2.0, angle.sin() * width / 2.0);
                    let (x, y) = (re * re - im * im - centre_squared, 2.0 * re * im);
                    let (size, turn) = (x.hypot(y).sqrt(), y.atan2(x) / 2.0);
                    let (re, im) = (re - size * turn.cos(), im - size * turn.sin());
                    // The upper root comes first: it takes out slow waves without magnifying them.
                    let upper = re * re + im * im;
                    for scale in [1.0, centre_squared / upper] {
                        filter.add(-2.0 * re * scale, upper * scale * scale, BAND_ZEROS, width);
                    }
                }
                filter.add(width, centre_squared, BAND_ZEROS, width);
            }
            (low, high) => {
                let edge = low.or(high).expect("a band has an edge");
                let (sign, gain) = if low.is_some() {
                    (-1.0, 1.0)
                } else {
                    (1.0, edge)
                };
                filter.gain = gain / (1.0 + edge);
                filter.sections.push(Section {
                    zeros: [sign, 0.0],
                    poles: [(edge - 1.0) / (1.0 + edge), 0.0],
                });
                for angle in angles {
                    let damping = 2.0 * angle.cos() * edge;
                    filter.add(damping, edge * edge, [2.0 * sign, 1.0], gain * gain);
                }
            }
        }
        filter
    }

    /// Adds the bilinear transform of a section whose denominator is `s² + linear s + constant`.
    fn add(&mut self, linear: f64, constant: f64, zeros: [f64; 2], gain: f64) {
        let lead = 1.0 + linear + constant;
        let poles = [2.0 * (constant - 1.0), 1.0 - linear + constant].map(|term| term / lead);
        self.sections.push(Section { zeros, poles });
        self.gain *= gain / lead;
    }

    /// The frames in which the slowest pole's response falls by a factor of e.
    pub(super) fn time_constant(&self) -> f64 {
        let radius = |&Section { poles: [a, b], .. }: &Section| match a * a - 4.0 * b {
            real if real >= 0.0 => (a.abs() + real.sqrt()) / 2.0,
            _ => b.sqrt(),
        };
        -1.0 / self
            .sections
            .iter()
            .map(radius)
            .fold(0.0, f64::max)
            .ln()
            .min(-1e-15)
    }

    /// Whether `f32` keeps a full-scale signal's rounding errors far below a code.
    pub(super) fn suits_f32(&self) -> bool {
        let Section { zeros, poles } = self.sections[0];
        zeros == BAND_ZEROS && 1.0 + poles[0] + poles[1] > 0.2 && self.time_constant() < 100.0
    }

    /// How many frames SciPy's `sosfiltfilt` mirrors at each end.
    pub(super) fn scipy_padding(&self) -> usize {
        let poles = |section: &Section| if section.zeros[1] == 0.0 { 1 } else { 2 };
        3 * (self.sections.iter().map(poles).sum::<usize>() + 1)
    }

    /// The state after an input that has always been `level`.
    pub(super) fn settled<T: Float>(&self, level: &Group<T>) -> State<T> {
        let (mut state, mut gain) = (State::default(), 1.0);
        for (state, Section { zeros, poles }) in state.iter_mut().zip(&self.sections) {
            gain /= 1.0 + poles[0] + poles[1];
            *state = [Group::from_fn(|at| T::of(level.0[at].into() * gain)); 2];
            gain *= 1.0 + zeros[0] + zeros[1];
        }
        state
    }

    /// Filters a few rows in place, without the gain. They should fit the fastest cache.
    #[inline(always)]
    pub(super) fn run<S: Simd, T: Float, const BACKWARDS: bool>(
        &self,
        simd: S,
        state: &mut State<T>,
        rows: &mut [Group<T>],
    ) {
        let (mut sections, mut states) = (&self.sections[..], &mut state[..]);
        while !sections.is_empty() {
            // Each step of a section waits for its last. Where a group is only two vectors, the CPU
            // needs other sections to work on meanwhile, and has the registers for them.
            let done = match (S::f32s::LEN >= GROUP / 2, sections.len()) {
                (true, 3..) => together::<S, T, BACKWARDS, 3>(simd, sections, states, rows),
                (true, 2) => together::<S, T, BACKWARDS, 2>(simd, sections, states, rows),
                _ => together::<S, T, BACKWARDS, 1>(simd, sections, states, rows),
            };
            (sections, states) = (&sections[done..], &mut states[done..]);
        }
    }
}

/// Passes `rows` through the first `N` sections, and gives `N`.
#[inline(always)]
fn together<S: Simd, T: Float, const BACKWARDS: bool, const N: usize>(
    simd: S,
    sections: &[Section],
    states: &mut [[Group<T>; 2]],
    rows: &mut [Group<T>],
) -> usize {
    if let (Some(sections), Some(states)) = (sections.first_chunk(), states.first_chunk_mut()) {
        // As many channels at a time as there are registers for.
        for at in (0..GROUP).step_by(2 * T::Vector::<S>::LEN) {
            match sections[0].zeros == BAND_ZEROS {
                true => pass::<S, T, BACKWARDS, true, N>(simd, sections, states, rows, at),
                false => pass::<S, T, BACKWARDS, false, N>(simd, sections, states, rows, at),
            }
        }
    }
    N
}

/// Filters two vectors of channels, from channel `at` on.
#[inline(always)]
fn pass<S: Simd, T: Float, const BACKWARDS: bool, const BAND: bool, const N: usize>(
    simd: S,
    sections: &[Section; N],
    states: &mut [[Group<T>; 2]; N],
    rows: &mut [Group<T>],
    at: usize,
) {
    let zeros = sections.map(|section| section.zeros.map(T::of));
    let feedback = sections.map(|section| section.poles.map(|pole| T::of(-pole)));
    let mut past = [[Pair::<T::Vector<S>>::splat(simd, T::of(0.0)); 2]; N];
    for (past, [old, older]) in past.iter_mut().zip(&*states) {
        *past = [
            Pair::load(simd, &old.0[at..]),
            Pair::load(simd, &older.0[at..]),
        ];
    }
    let mut rows = rows.iter_mut();
    while let Some(row) = if BACKWARDS {
        rows.next_back()
    } else {
        rows.next()
    } {
        let row = &mut row.0[at..];
        let mut value = Pair::load(simd, row);
        for section in 0..N {
            let ([old, older], zeros, feedback) =
                (past[section], zeros[section], feedback[section]);
            let new = older.mul_add(Pair::splat(simd, feedback[1]), value);
            let new = old.mul_add(Pair::splat(simd, feedback[0]), new);
            value = if BAND {
                new - older
            } else {
                let sum = old.mul_add(Pair::splat(simd, zeros[0]), new);
                older.mul_add(Pair::splat(simd, zeros[1]), sum)
            };
            past[section] = [new, old];
        }
        value.store(row);
    }
    // On a flat channel the state would die away into subnormal numbers, which slow some CPUs.
    // This rounds such values to zero, and changes no other.
    let tiny = Pair::splat(simd, T::of(1e-18));
    for (past, state) in past.iter().zip(states) {
        (past[0] + tiny - tiny).store(&mut state[0].0[at..]);
        (past[1] + tiny - tiny).store(&mut state[1].0[at..]);
    }
}
