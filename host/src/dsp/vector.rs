//! Arithmetic on a whole group of channels at once.
//!
//! All of it must be inlined into a [`vectorised!`] block to get the CPU's widest vectors. So the
//! kernels are `#[inline(always)]`, and use loops and not closures.

use std::ops::{Add, Mul, Sub};

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, f64x8, i16x32, i32x16};

use super::stretch::Row;
use crate::simd::{GROUP, Group};

/// Runs an expression with a token for AVX-512 or AVX2, or else for the SSE2 that every x86-64 CPU
/// has. Further levels would each be another copy of every kernel.
#[cfg(target_arch = "x86_64")]
macro_rules! vectorised {
    ($simd:ident => $work:expr) => {{
        let level = fearless_simd::Level::new();
        if let Some($simd) = level.as_avx512() {
            fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $work,
            )
        } else if let Some($simd) = level.as_avx2() {
            fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $work,
            )
        } else {
            let $simd = level.as_sse2().expect("x86-64 includes SSE2");
            $work
        }
    }};
}
/// Runs an expression with a token for NEON, or for plain loops.
#[cfg(not(target_arch = "x86_64"))]
macro_rules! vectorised {
    ($simd:ident => $work:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => $work)
    };
}
pub(super) use vectorised;

/// Two vectors that act as one.
#[derive(Clone, Copy)]
pub(super) struct Pair<V>(pub V, pub V);

pub(super) type Codes<S> = i16x32<S>;
pub(super) type Ints<S> = Pair<i32x16<S>>;
pub(super) type Floats<S> = Pair<f32x16<S>>;

macro_rules! operator {
    ($trait:ident, $method:ident) => {
        impl<V: $trait<Output = V>> $trait for Pair<V> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0), self.1.$method(other.1))
            }
        }
    };
}
operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);

impl<S: Simd, V: SimdBase<S> + ExtractToken<S = S>> Pair<V> {
    #[inline(always)]
    pub(super) fn splat(simd: S, value: V::Element) -> Self {
        Self(V::splat(simd, value), V::splat(simd, value))
    }

    /// Takes the first of `values`.
    #[inline(always)]
    pub(super) fn load(simd: S, values: &[V::Element]) -> Self {
        let (low, high) = values[..2 * V::LEN].split_at(V::LEN);
        Self(V::from_slice(simd, low), V::from_slice(simd, high))
    }

    #[inline(always)]
    pub(super) fn store(self, values: &mut [V::Element]) {
        let (low, high) = values[..2 * V::LEN].split_at_mut(V::LEN);
        self.0.store_slice(low);
        self.1.store_slice(high);
    }

    /// `self * factor + term`, in one step where the CPU can. So the last bit depends on the CPU.
    #[inline(always)]
    pub(super) fn mul_add(self, factor: Self, term: Self) -> Self
    where
        V: SimdFloat<S>,
    {
        Self(
            self.0.mul_add(factor.0, term.0),
            self.1.mul_add(factor.1, term.1),
        )
    }
}

#[inline(always)]
pub(super) fn codes<S: Simd>(simd: S, row: &Row) -> Codes<S> {
    Codes::load_array_ref(simd, &row.0)
}

#[inline(always)]
pub(super) fn ints<S: Simd>(simd: S, row: &Row) -> Ints<S> {
    let (low, high) = codes(simd, row).widen();
    Pair(low, high)
}

#[inline(always)]
pub(super) fn floats<S: Simd>(ints: Ints<S>) -> Floats<S> {
    Pair(ints.0.to_float(), ints.1.to_float())
}

/// The nearest codes, or the end of their range. The values must be below 4 million.
#[inline(always)]
pub(super) fn nearest<S: Simd>(values: Floats<S>) -> Row {
    /// Adding 1.5 * 2^23 rounds to a whole number, which is left in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let low = (values.0 + ROUNDER).bitcast::<i32x16<S>>() - ROUNDER.to_bits() as i32;
    let high = (values.1 + ROUNDER).bitcast::<i32x16<S>>() - ROUNDER.to_bits() as i32;
    Group(low.saturating_narrow(high).to_array())
}

/// `f32` or `f64`.
pub(super) trait Float: SimdFloatElement + Default + Into<f64> + Send + Sync {
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;

    fn of(value: f64) -> Self;
    fn put<S: Simd>(values: Floats<S>, group: &mut Group<Self>);
    fn scaled<S: Simd>(simd: S, group: &Group<Self>, gain: Self) -> Floats<S>;
}

impl Float for f32 {
    type Vector<S: Simd> = f32x16<S>;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as Self
    }

    #[inline(always)]
    fn put<S: Simd>(values: Floats<S>, group: &mut Group<Self>) {
        values.store(&mut group.0);
    }

    #[inline(always)]
    fn scaled<S: Simd>(simd: S, group: &Group<Self>, gain: Self) -> Floats<S> {
        Floats::load(simd, &group.0) * Floats::splat(simd, gain)
    }
}

impl Float for f64 {
    type Vector<S: Simd> = f64x8<S>;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn put<S: Simd>(values: Floats<S>, group: &mut Group<Self>) {
        let ((a, b), (c, d)) = (values.0.widen(), values.1.widen());
        Pair(a, b).store(&mut group.0);
        Pair(c, d).store(&mut group.0[GROUP / 2..]);
    }

    #[inline(always)]
    fn scaled<S: Simd>(simd: S, group: &Group<Self>, gain: Self) -> Floats<S> {
        let gain = Pair::<f64x8<S>>::splat(simd, gain);
        let low = Pair::load(simd, &group.0) * gain;
        let high = Pair::load(simd, &group.0[GROUP / 2..]) * gain;
        Pair(low.0.narrow(low.1), high.0.narrow(high.1))
    }
}

/// Writes `rows` over the first of `values`, and gives those.
#[inline(always)]
pub(super) fn widen<'a, S: Simd, T: Float>(
    simd: S,
    rows: &[Row],
    values: &'a mut [Group<T>],
) -> &'a mut [Group<T>] {
    let values = &mut values[..rows.len()];
    for (values, row) in values.iter_mut().zip(rows) {
        T::put(floats(ints(simd, row)), values);
    }
    values
}

/// The sum of `rows`, each times its weight. There must be an even number of them.
#[inline(always)]
pub(super) fn weighted_sum<S: Simd>(simd: S, weights: &[f32], rows: &[Group<f32>]) -> Floats<S> {
    // Two sums, so that neither waits for its own last step.
    let [mut even, mut odd] = [Floats::splat(simd, 0.0); 2];
    for (weights, rows) in (weights.as_chunks::<2>().0.iter()).zip(rows.as_chunks::<2>().0) {
        even = Pair::load(simd, &rows[0].0).mul_add(Pair::splat(simd, weights[0]), even);
        odd = Pair::load(simd, &rows[1].0).mul_add(Pair::splat(simd, weights[1]), odd);
    }
    even + odd
}
