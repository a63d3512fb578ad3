//! Vectors for x86-64 with AVX2.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{HALF, Half, Job, Values, Vector, WIDTH};

/// Gives the job back if this CPU cannot run it.
pub fn run<J: Job>(job: J) -> Result<J::Output, J> {
    // The scalar features speed up the pair codes. Every CPU with AVX2 is likely to have them.
    let is_able = is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt");
    if is_able {
        Ok(job.run::<Avx2>())
    } else {
        Err(job)
    }
}

/// Evaluates code whose only requirement is those features.
macro_rules! avx2 {
    ($intrinsics:expr) => {
        // SAFETY: `Avx2` is private, and only `run` hands it out, once it has seen them.
        unsafe { $intrinsics }
    };
}

#[derive(Clone, Copy)]
struct Avx2(__m256i);

impl Vector for Avx2 {
    type Dot = __m256i;

    #[inline(always)]
    fn kernel<R>(work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        avx2!(with_avx2(work))
    }

    #[inline(always)]
    fn splat(value: i16) -> Self {
        Self(avx2!(_mm256_set1_epi16(value)))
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
        Self(avx2!(_mm256_add_epi16(self.0, other.0)))
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(avx2!(_mm256_sub_epi16(self.0, other.0)))
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Self(avx2!(_mm256_and_si256(self.0, other.0)))
    }

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        Self(avx2!(_mm256_or_si256(self.0, other.0)))
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        Self(avx2!(_mm256_xor_si256(self.0, other.0)))
    }

    #[inline(always)]
    fn min_unsigned(self, other: Self) -> Self {
        Self(avx2!(_mm256_min_epu16(self.0, other.0)))
    }

    #[inline(always)]
    fn clamp(self, limit: i16) -> Self {
        let (low, high) = (Self::splat(-limit).0, Self::splat(limit).0);
        Self(avx2!(_mm256_max_epi16(_mm256_min_epi16(self.0, high), low)))
    }

    #[inline(always)]
    fn sign(self) -> Self {
        Self(avx2!(_mm256_srai_epi16::<15>(self.0)))
    }

    #[inline(always)]
    fn shift_left(self, bits: u32) -> Self {
        let bits = avx2!(_mm_cvtsi32_si128(bits as i32));
        Self(avx2!(_mm256_sll_epi16(self.0, bits)))
    }

    #[inline(always)]
    fn shift_right(self, bits: u32) -> Self {
        let bits = avx2!(_mm_cvtsi32_si128(bits as i32));
        Self(avx2!(_mm256_srl_epi16(self.0, bits)))
    }

    #[inline(always)]
    fn weigh(self, weights: Self) -> Self {
        Self(avx2!(_mm256_mulhrs_epi16(self.0, weights.0)))
    }

    #[inline(always)]
    fn negatives(self) -> u16 {
        let [low, high]: [__m128i; 2] = cast(self.0);
        avx2!(_mm_movemask_epi8(_mm_packs_epi16(low, high))) as u16
    }

    #[inline(always)]
    fn dot_zero() -> Self::Dot {
        Self::splat(0).0
    }

    #[inline(always)]
    fn dot(self, other: Self, so_far: Self::Dot) -> Self::Dot {
        avx2!(_mm256_add_epi32(so_far, _mm256_madd_epi16(self.0, other.0)))
    }

    #[inline(always)]
    fn dot_total(parts: Self::Dot) -> i64 {
        let [low, high]: [__m128i; 2] = cast(parts);
        let (low, high) = avx2!((_mm256_cvtepi32_epi64(low), _mm256_cvtepi32_epi64(high)));
        let [a, b, c, d]: [i64; 4] = cast(avx2!(_mm256_add_epi64(low, high)));
        a + b + c + d
    }

    #[inline(always)]
    fn columns(row: impl Fn(usize) -> Half) -> [Self; HALF] {
        let [mut ones, mut twos, mut fours] = [[Self::splat(0).0; HALF]; 3];
        for (at, both) in ones.iter_mut().enumerate() {
            let (low, high) = (cast(row(at)), cast(row(at + HALF)));
            *both = avx2!(_mm256_set_m128i(high, low));
        }
        for at in 0..4 {
            let (a, b) = (ones[at * 2], ones[at * 2 + 1]);
            twos[at] = avx2!(_mm256_unpacklo_epi16(a, b));
            twos[at + 4] = avx2!(_mm256_unpackhi_epi16(a, b));
        }
        for at in 0..4 {
            let (a, b, to) = (twos[at * 2], twos[at * 2 + 1], at / 2 * 4 + at % 2);
            fours[to] = avx2!(_mm256_unpacklo_epi32(a, b));
            fours[to + 2] = avx2!(_mm256_unpackhi_epi32(a, b));
        }
        let mut columns = [Self::splat(0); HALF];
        for at in 0..4 {
            let (a, b) = (fours[at * 2], fours[at * 2 + 1]);
            columns[at * 2] = Self(avx2!(_mm256_unpacklo_epi64(a, b)));
            columns[at * 2 + 1] = Self(avx2!(_mm256_unpackhi_epi64(a, b)));
        }
        columns
    }
}
