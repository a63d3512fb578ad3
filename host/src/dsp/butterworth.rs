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
        for (state, section) in state.iter_mut().zip(&self.sections) {
            // As many channels at a time as there are registers for.
            for at in (0..GROUP).step_by(2 * T::Vector::<S>::LEN) {
                match section.zeros == BAND_ZEROS {
                    true => section.run::<S, T, BACKWARDS, true>(simd, state, rows, at),
                    false => section.run::<S, T, BACKWARDS, false>(simd, state, rows, at),
                }
            }
        }
    }
}

impl Section {
    #[inline(always)]
    fn run<S: Simd, T: Float, const BACKWARDS: bool, const BAND: bool>(
        &self,
        simd: S,
        state: &mut [Group<T>; 2],
        rows: &mut [Group<T>],
        at: usize,
    ) {
        let (zeros, feedback) = (self.zeros.map(T::of), self.poles.map(|pole| T::of(-pole)));
        let mut old = Pair::<T::Vector<S>>::load(simd, &state[0].0[at..]);
        let mut older = Pair::load(simd, &state[1].0[at..]);
        let mut rows = rows.iter_mut();
        while let Some(row) = if BACKWARDS {
            rows.next_back()
        } else {
            rows.next()
        } {
            let row = &mut row.0[at..];
            let new = older.mul_add(Pair::splat(simd, feedback[1]), Pair::load(simd, row));
            let new = old.mul_add(Pair::splat(simd, feedback[0]), new);
            if BAND {
                (new - older).store(row);
            } else {
                let sum = old.mul_add(Pair::splat(simd, zeros[0]), new);
                older.mul_add(Pair::splat(simd, zeros[1]), sum).store(row);
            }
            (older, old) = (old, new);
        }
        // On a flat channel the state would die away into subnormal numbers, which slow some CPUs.
        // This rounds such values to zero, and changes no other.
        let tiny = Pair::splat(simd, T::of(1e-18));
        (old + tiny - tiny).store(&mut state[0].0[at..]);
        (older + tiny - tiny).store(&mut state[1].0[at..]);
    }
}
