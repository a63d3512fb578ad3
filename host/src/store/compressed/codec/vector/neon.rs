//! Vectors for aarch64, each in two NEON registers.
#![allow(unsafe_code)]

use std::arch::aarch64::*;

use bytemuck::cast;

use super::{HALF, Half, Job, Values, Vector, WIDTH};

/// Gives the job back if this build cannot run it.
pub fn run<J: Job>(job: J) -> Result<J::Output, J> {
    match cfg!(target_feature = "neon") {
        true => Ok(job.run::<Neon>()),
        false => Err(job),
    }
}

/// Evaluates intrinsics that touch no memory.
macro_rules! neon {
    ($intrinsics:expr) => {
        // SAFETY: `Neon` is private, and only `run` hands it out, in a build for NEON.
        unsafe { $intrinsics }
    };
}

macro_rules! both_halves {
    ($intrinsic:ident, $a:expr, $b:expr) => {{
        let (a, b) = ($a.0, $b.0);
        let low = neon!($intrinsic(cast(a[0]), cast(b[0])));
        let high = neon!($intrinsic(cast(a[1]), cast(b[1])));
        Neon(cast([low, high]))
    }};
}

#[derive(Clone, Copy)]
struct Neon([int16x8_t; 2]);

impl Vector for Neon {
    type Dot = [int32x4_t; 2];

    #[inline(always)]
    fn kernel<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    fn splat(value: i16) -> Self {
        Self([neon!(vdupq_n_s16(value)); 2])
    }

    #[inline(always)]
    fn load(from: &Values) -> Self {
        Self(cast(*from))
    }

    #[inline(always)]
    fn store(self, to: &mut Values) {
        *to = cast(self.0);
    }

    #[inline(always)]
    fn load_le(from: &[u8; WIDTH * 2]) -> Self {
        Self(cast(*from))
    }

    #[inline(always)]
    fn store_le(self, to: &mut [u8; WIDTH * 2]) {
        *to = cast(self.0);
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        both_halves!(vaddq_s16, self, other)
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        both_halves!(vsubq_s16, self, other)
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        both_halves!(vandq_s16, self, other)
    }

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        both_halves!(vorrq_s16, self, other)
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        both_halves!(veorq_s16, self, other)
    }

    #[inline(always)]
    fn min_unsigned(self, other: Self) -> Self {
        both_halves!(vminq_u16, self, other)
    }

    #[inline(always)]
    fn clamp(self, limit: i16) -> Self {
        let capped = both_halves!(vminq_s16, self, Self::splat(limit));
        both_halves!(vmaxq_s16, capped, Self::splat(-limit))
    }

    #[inline(always)]
    fn sign(self) -> Self {
        both_halves!(vshlq_s16, self, Self::splat(-15))
    }

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        both_halves!(vshlq_u16, self, Self::splat(bits as i16))
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        both_halves!(vshlq_u16, self, Self::splat(-(bits as i16)))
    }

    #[inline(always)]
    fn weigh(self, weights: Self) -> Self {
        both_halves!(vqrdmulhq_s16, self, weights)
    }

    #[inline(always)]
    fn negatives(self) -> u16 {
        let bits = Self::load(&std::array::from_fn(|at| 1 << at));
        let [low, high] = self.sign().and(bits).0;
        neon!(vaddvq_s16(vorrq_s16(low, high))) as u16
    }

    #[inline(always)]
    fn dot_zero() -> Self::Dot {
        [neon!(vdupq_n_s32(0)); 2]
    }

    #[inline(always)]
    fn dot(self, other: Self, so_far: Self::Dot) -> Self::Dot {
        let so_far = add_products(so_far, self.0[0], other.0[0]);
        add_products(so_far, self.0[1], other.0[1])
    }

    #[inline(always)]
    fn dot_total([low, high]: Self::Dot) -> i64 {
        neon!(vaddlvq_s32(low) + vaddlvq_s32(high))
    }

    #[inline(always)]
    fn columns(row: impl Fn(usize) -> Half) -> [Self; HALF] {
        let [top, bottom] = [0, HALF].map(|first| {
            let rows = std::array::from_fn(|at| cast(row(first + at)));
            interleave(interleave(interleave(rows)))
        });
        std::array::from_fn(|at| Self([top[at], bottom[at]]))
    }
}

#[inline(always)]
fn add_products([low, high]: [int32x4_t; 2], a: int16x8_t, b: int16x8_t) -> [int32x4_t; 2] {
    neon!([
        vmlal_s16(low, vget_low_s16(a), vget_low_s16(b)),
        vmlal_high_s16(high, a, b)
    ])
}

/// Doing this three times transposes 8 by 8 values.
#[inline(always)]
fn interleave(rows: [int16x8_t; 8]) -> [int16x8_t; 8] {
    let mut mixed = rows;
    for at in 0..4 {
        mixed[at * 2] = neon!(vzip1q_s16(rows[at], rows[at + 4]));
        mixed[at * 2 + 1] = neon!(vzip2q_s16(rows[at], rows[at + 4]));
    }
    mixed
}
