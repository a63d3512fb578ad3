//! The inner loop of channel statistics: exact sums over a short window, in 16-bit arithmetic only,
//! which vectorises well on every processor.

use std::array::from_fn;

use crate::simd::GROUP;

/// The most frames in a window.
pub(super) const WINDOW_FRAMES: usize = 64;

/// Some adjacent channels over one window.
pub(super) struct Sums {
    pub(super) min: [i16; GROUP],
    pub(super) max: [i16; GROUP],
    pub(super) at_rail: [u16; GROUP],
    pub(super) sum: [i32; GROUP],
    pub(super) squares: [u64; GROUP],
}

impl Sums {
    /// Sums every `stride`th row, of which there are at most [`WINDOW_FRAMES`].
    #[inline(always)]
    pub(super) fn of(rows: &[[i16; GROUP]], stride: usize) -> Self {
        let rows = || rows.iter().step_by(stride);
        let (mut min, mut max, mut codes) = ([i16::MAX; GROUP], [i16::MIN; GROUP], Tally::ZERO);
        for row in rows() {
            min = from_fn(|at| min[at].min(row[at]));
            max = from_fn(|at| max[at].max(row[at]));
            codes.add(from_fn(|at| row[at].cast_unsigned() ^ 0x8000));
        }
        let (mut low, mut high) = (Tally::ZERO, Tally::ZERO);
        for row in rows() {
            low.add(from_fn(|at| row[at].wrapping_mul(row[at]).cast_unsigned()));
            high.add(from_fn(|at| {
                ((i32::from(row[at]) * i32::from(row[at])) >> 16) as u16
            }));
        }
        let mut at_rail = [0; GROUP];
        if (0..GROUP).fold(false, |any, at| any | is_rail(min[at]) | is_rail(max[at])) {
            for row in rows() {
                at_rail = from_fn(|at| at_rail[at] + u16::from(is_rail(row[at])));
            }
        }
        let offset = rows().len() as i32 * 0x8000;
        Self {
            min,
            max,
            at_rail,
            sum: from_fn(|at| codes.total(at).cast_signed() - offset),
            squares: from_fn(|at| (u64::from(high.total(at)) << 16) + u64::from(low.total(at))),
        }
    }
}

#[inline(always)]
fn is_rail(sample: i16) -> bool {
    (sample == i16::MIN) | (sample == i16::MAX)
}

/// A sum too large for 16 bits, kept in two parts that fit: a coarse one, and the exact one modulo
/// 2^16, which supplies what the coarse one rounded away.
struct Tally {
    coarse: [u16; GROUP],
    wrapped: [u16; GROUP],
}

impl Tally {
    const ZERO: Self = Self {
        coarse: [0; GROUP],
        wrapped: [0; GROUP],
    };

    #[inline(always)]
    fn add(&mut self, values: [u16; GROUP]) {
        self.coarse = from_fn(|at| self.coarse[at] + values[at] / WINDOW_FRAMES as u16);
        self.wrapped = from_fn(|at| self.wrapped[at].wrapping_add(values[at]));
    }

    #[inline(always)]
    fn total(&self, at: usize) -> u32 {
        let coarse = u32::from(self.coarse[at]) * WINDOW_FRAMES as u32;
        coarse + u32::from(self.wrapped[at].wrapping_sub(coarse as u16))
    }
}
