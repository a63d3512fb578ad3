//! Vectors in plain Rust, for any CPU.

use std::array::from_fn;

use super::{HALF, Half, Job, Values, Vector, WIDTH};

pub fn run<J: Job>(job: J) -> J::Output {
    job.run::<Portable>()
}

#[derive(Clone, Copy)]
struct Portable(Values);

impl Portable {
    #[inline]
    fn map(self, each: impl Fn(i16) -> i16) -> Self {
        Self(self.0.map(each))
    }

    #[inline]
    fn zip(self, other: Self, each: impl Fn(i16, i16) -> i16) -> Self {
        Self(from_fn(|at| each(self.0[at], other.0[at])))
    }

    #[inline]
    fn product(self, other: Self, at: usize) -> i32 {
        i32::from(self.0[at]) * i32::from(other.0[at])
    }
}

impl Vector for Portable {
    type Dot = i64;

    #[inline]
    fn kernel<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline]
    fn splat(value: i16) -> Self {
        Self([value; WIDTH])
    }

    #[inline]
    fn load(from: &Values) -> Self {
        Self(*from)
    }

    #[inline]
    fn store(self, to: &mut Values) {
        *to = self.0;
    }

    #[inline]
    fn load_le(from: &[u8; WIDTH * 2]) -> Self {
        Self(bytemuck::cast(*from)).map(i16::from_le)
    }

    #[inline]
    fn store_le(self, to: &mut [u8; WIDTH * 2]) {
        *to = bytemuck::cast(self.map(i16::to_le).0);
    }

    #[inline]
    fn add(self, other: Self) -> Self {
        self.zip(other, i16::wrapping_add)
    }

    #[inline]
    fn sub(self, other: Self) -> Self {
        self.zip(other, i16::wrapping_sub)
    }

    #[inline]
    fn and(self, other: Self) -> Self {
        self.zip(other, |a, b| a & b)
    }

    #[inline]
    fn or(self, other: Self) -> Self {
        self.zip(other, |a, b| a | b)
    }

    #[inline]
    fn xor(self, other: Self) -> Self {
        self.zip(other, |a, b| a ^ b)
    }

    #[inline]
    fn clamp(self, limit: i16) -> Self {
        self.map(|value| value.min(limit).max(-limit))
    }

    #[inline]
    fn min_unsigned(self, other: Self) -> Self {
        self.zip(other, |a, b| (a as u16).min(b as u16) as i16)
    }

    #[inline]
    fn sign(self) -> Self {
        self.map(|value| value >> 15)
    }

    #[inline]
    fn shift_left(self, bits: u32) -> Self {
        self.map(|value| value.unbounded_shl(bits))
    }

    #[inline]
    fn shift_right(self, bits: u32) -> Self {
        self.map(|value| (value as u16).unbounded_shr(bits) as i16)
    }

    #[inline]
    fn weigh(self, weights: Self) -> Self {
        Self(from_fn(|at| {
            ((self.product(weights, at) + (1 << 14)) >> 15) as i16
        }))
    }

    #[inline]
    fn negatives(self) -> u16 {
        (0..WIDTH).map(|at| u16::from(self.0[at] < 0) << at).sum()
    }

    #[inline]
    fn dot_zero() -> i64 {
        0
    }

    #[inline]
    fn dot(self, other: Self, so_far: i64) -> i64 {
        (0..WIDTH).fold(so_far, |sum, at| sum + i64::from(self.product(other, at)))
    }

    #[inline]
    fn dot_total(parts: i64) -> i64 {
        parts
    }

    #[inline]
    fn columns(row: impl Fn(usize) -> Half) -> [Self; HALF] {
        let rows: [Half; WIDTH] = from_fn(row);
        from_fn(|column| Self(rows.map(|row| row[column])))
    }
}
