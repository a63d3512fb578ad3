//! The transposition's operations on x86-64. A vector holds two runs, 8 apart, one in each half.

use core::arch::x86_64::*;

use super::{Kernel, transpose};
use crate::extract::samples::Samples;

pub(super) type Vector = __m256i;
pub(super) const HEIGHT: usize = 16;

pub(super) fn kernel() -> Kernel {
    if std::is_x86_feature_detected!("avx2") {
        Kernel::Avx2
    } else {
        Kernel::Portable
    }
}

pub(crate) fn extract<T: Store>(samples: &mut Samples<T>) -> bool {
    #[target_feature(enable = "avx2")]
    fn with_avx2<T: Store>(samples: &mut Samples<T>) {
        // SAFETY: this function runs only with AVX2.
        unsafe { transpose::extract(samples) }
    }
    let is_available = kernel() == Kernel::Avx2;
    if is_available {
        // SAFETY: AVX2 was just detected.
        unsafe { with_avx2(samples) }
    }
    is_available
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) unsafe fn load(from: *const u8) -> Vector {
    // SAFETY: the caller vouches for 32 bytes.
    unsafe { _mm256_loadu_si256(from.cast()) }
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) unsafe fn load_runs(at: impl Fn(usize) -> *const u8, run: usize) -> Vector {
    // SAFETY: the caller vouches for 16 runs, and `run` is below 8.
    unsafe { _mm256_loadu2_m128i(at(run + 8).cast(), at(run).cast()) }
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn zip16(a: Vector, b: Vector) -> (Vector, Vector) {
    (_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b))
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn zip32(a: Vector, b: Vector) -> (Vector, Vector) {
    (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b))
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn zip64(a: Vector, b: Vector) -> (Vector, Vector) {
    (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b))
}

#[inline]
#[target_feature(enable = "avx2")]
fn signed(codes: Vector) -> Vector {
    _mm256_xor_si256(codes, _mm256_set1_epi16(i16::MIN))
}

pub(crate) trait Store: Sized {
    /// Writes a vector of offset binary codes as `HEIGHT` samples.
    unsafe fn store(codes: Vector, scale: f32, to: *mut Self);
}

impl Store for i16 {
    #[inline(always)]
    unsafe fn store(codes: Vector, _scale: f32, to: *mut i16) {
        // SAFETY: the caller vouches for AVX2 and for 16 samples.
        unsafe { _mm256_storeu_si256(to.cast(), signed(codes)) }
    }
}

impl Store for f32 {
    #[inline(always)]
    unsafe fn store(codes: Vector, scale: f32, to: *mut f32) {
        // SAFETY: the caller vouches for AVX2 and for 16 samples.
        unsafe {
            let codes = signed(codes);
            let low = _mm256_cvtepi16_epi32(_mm256_castsi256_si128(codes));
            let high = _mm256_cvtepi16_epi32(_mm256_extracti128_si256::<1>(codes));
            let scale = _mm256_set1_ps(scale);
            _mm256_storeu_ps(to, _mm256_mul_ps(_mm256_cvtepi32_ps(low), scale));
            _mm256_storeu_ps(to.add(8), _mm256_mul_ps(_mm256_cvtepi32_ps(high), scale));
        }
    }
}
