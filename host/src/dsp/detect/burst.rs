//! Recognises a burst so dense and so long that no quiet moment shows the noise.
//!
//! Noise and hum reach about as far up as down, or take turns. In a burst, nearly every window
//! reaches much further to the same side.

use fearless_simd::prelude::*;

use super::history::{History, Magnitude};
use crate::dsp::vector::{Codes, codes};
use crate::simd::Group;

/// How many windows are looked at, and the fewest that can show a burst.
const WINDOWS: usize = 35;
const LEAST_WINDOWS: usize = 8;
/// One window in so many may lack a spike.
const EXCEPTIONS: usize = 10;
/// Magnitudes that are so far apart differ by a factor of about 1.25.
const LOPSIDED: Magnitude = 41;

/// Each array has the upper side and then the lower.
#[derive(Default)]
pub(super) struct Bursts {
    /// How far the open window has reached.
    extremes: [Group<Magnitude>; 2],
    /// By window: the same where it is far more than on the other side, and otherwise 0.
    peaks: [History<WINDOWS>; 2],
}

impl Bursts {
    /// Takes the [`upper_halves`](super::history::upper_halves) of a filtered frame.
    #[inline(always)]
    pub(super) fn sample<S: Simd>(&mut self, simd: S, signed: Codes<S>) {
        let [up, down] = &mut self.extremes;
        *up = Group(codes(simd, up).max(signed).to_array());
        *down = Group(codes(simd, down).max(signed ^ Magnitude::MIN).to_array());
    }

    #[inline(always)]
    pub(super) fn close_window<S: Simd>(&mut self, simd: S) {
        let extremes = std::mem::take(&mut self.extremes);
        for (side, peaks) in self.peaks.iter_mut().enumerate() {
            let (own, other) = (
                codes(simd, &extremes[side]),
                codes(simd, &extremes[1 - side]),
            );
            let is_lopsided = (own - other).simd_gt(LOPSIDED);
            peaks.push(Group(
                is_lopsided.select(own, Codes::splat(simd, 0)).to_array(),
            ));
        }
    }

    /// Whether there have been so many windows that noise cannot pass for a burst.
    #[inline(always)]
    pub(super) fn is_sure(&self) -> bool {
        self.peaks[0].rows().len() >= LEAST_WINDOWS
    }

    /// The height of the smaller spikes of each channel's burst, or 0 if it has none.
    #[inline(always)]
    pub(super) fn heights<S: Simd>(&self, simd: S) -> Group<Magnitude> {
        let windows = self.peaks[0].rows().len();
        let up = self.peaks[0].ranked(simd, windows / EXCEPTIONS);
        let down = self.peaks[1].ranked(simd, windows / EXCEPTIONS);
        Group(codes(simd, &up).max(codes(simd, &down)).to_array())
    }
}
