//! The transposition's operations on aarch64, where every CPU has NEON. A vector holds one run.

use core::arch::aarch64::*;

use super::{Kernel, transpose};
use crate::extract::samples::Samples;

pub(super) type Vector = int16x8_t;
pub(super) const HEIGHT: usize = 8;

pub(super) fn kernel() -> Kernel {
    Kernel::Neon
}

pub(crate) fn extract<T: Store>(samples: &mut Samples<T>) -> bool {
    // SAFETY: this file is built only for targets that have NEON.
    unsafe { transpose::extract(samples) };
    true
}

#[inline]
#[target_feature(enable = "neon")]
pub(super) unsafe fn load(from: *const u8) -> Vector {
    // SAFETY: the caller vouches for 16 bytes, and a byte load needs no alignment.
    vreinterpretq_s16_u8(unsafe { vld1q_u8(from) })
}

#[inline]
#[target_feature(enable = "neon")]
pub(super) unsafe fn load_runs(at: impl Fn(usize) -> *const u8, run: usize) -> Vector {
    // SAFETY: the caller vouches for 8 runs, and `run` is below 8.
    unsafe { load(at(run)) }
}

#[inline]
#[target_feature(enable = "neon")]
pub(super) fn zip16(a: Vector, b: Vector) -> (Vector, Vector) {
    (vzip1q_s16(a, b), vzip2q_s16(a, b))
}

#[inline]
#[target_feature(enable = "neon")]
pub(super) fn zip32(a: Vector, b: Vector) -> (Vector, Vector) {
    let (a, b) = (vreinterpretq_s32_s16(a), vreinterpretq_s32_s16(b));
    (
        vreinterpretq_s16_s32(vzip1q_s32(a, b)),
        vreinterpretq_s16_s32(vzip2q_s32(a, b)),
    )
}

#[inline]
#[target_feature(enable = "neon")]
pub(super) fn zip64(a: Vector, b: Vector) -> (Vector, Vector) {
    let (a, b) = (vreinterpretq_s64_s16(a), vreinterpretq_s64_s16(b));
    (
        vreinterpretq_s16_s64(vzip1q_s64(a, b)),
        vreinterpretq_s16_s64(vzip2q_s64(a, b)),
    )
}

#[inline]
#[target_feature(enable = "neon")]
fn signed(codes: Vector) -> Vector {
    veorq_s16(codes, vdupq_n_s16(i16::MIN))
}

pub(crate) trait Store: Sized {
    /// Writes a vector of offset binary codes as `HEIGHT` samples.
    unsafe fn store(codes: Vector, scale: f32, to: *mut Self);
}

impl Store for i16 {
    #[inline(always)]
    unsafe fn store(codes: Vector, _scale: f32, to: *mut i16) {
        // SAFETY: the caller vouches for 8 samples.
        unsafe { vst1q_s16(to, signed(codes)) }
    }
}

impl Store for f32 {
    #[inline(always)]
    unsafe fn store(codes: Vector, scale: f32, to: *mut f32) {
        // SAFETY: the caller vouches for 8 samples.
        unsafe {
            let codes = signed(codes);
            vst1q_f32(
                to,
                vmulq_n_f32(vcvtq_f32_s32(vmovl_s16(vget_low_s16(codes))), scale),
            );
            vst1q_f32(
                to.add(4),
                vmulq_n_f32(vcvtq_f32_s32(vmovl_high_s16(codes)), scale),
            );
        }
    }
}
