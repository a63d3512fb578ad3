//! Checks the CRC of repeated frames on x86-64, without a library's set-up cost for each frame.
//!
//! Read a frame as a polynomial over GF(2), with its first bit as the constant term. Its CRC holds
//! exactly when, with the first and last 32 bits inverted, it is a multiple of the reflected
//! generator. That is a sum of independent terms, each 64-bit word times its place's weight, and
//! the terms of a repeated header are added up only once.

use core::arch::asm;
use core::arch::x86_64::*;
use std::is_x86_feature_detected as detected;

use super::avx2::load;
use super::fold;
use crate::frame::wire::{self, header};
use crate::stream::repeat::Repeats;

pub(super) const GENERATOR: u64 = 0x1_db71_0641;
pub(super) const CHUNK: usize = size_of::<__m256i>();
const LONGEST_FRAME: usize = 8192;
/// With AVX-512 the CRC library is twice as wide as this kernel, which pays on longer frames.
const LONGEST_FRAME_WITH_AVX512: usize = 768;
/// A longer read is in no cache, and main memory is quickest when it is read in order.
const LONGEST_FOLDED_READ: usize = 8 << 20;
const PREFETCH_BYTES: usize = 3072;

/// Word `n` of a frame weighs `x^(64 * (n - 1))`, so that the timestamp's weight is 1.
static WEIGHTS: Aligned = {
    let mut weights = [1; LONGEST_FRAME / 8];
    let (mut ahead, mut bit) = (1, 0);
    while bit < LONGEST_FRAME * 8 - 64 {
        if bit < 64 {
            weights[0] = (weights[0] ^ ((weights[0] & 1) * GENERATOR)) >> 1;
        }
        if bit % 64 == 0 {
            weights[1 + bit / 64] = ahead;
        }
        ahead = (ahead << 1) ^ ((ahead >> 31) * GENERATOR);
        bit += 1;
    }
    Aligned(weights)
};

#[repr(align(64))]
struct Aligned([u64; LONGEST_FRAME / 8]);

/// The generator's inverse modulo `x^64`.
const INVERSE: u64 = {
    let (mut inverse, mut error, mut bit) = (0, 1, 0);
    while bit < 64 {
        if error >> bit & 1 == 1 {
            inverse |= 1 << bit;
            error ^= GENERATOR << bit;
        }
        bit += 1;
    }
    inverse
};

#[inline]
pub(super) fn count_repeats(repeats: &Repeats) -> Option<usize> {
    let wide = detected!("vpclmulqdq");
    let longest = if wide && detected!("avx512f") {
        LONGEST_FRAME_WITH_AVX512
    } else {
        LONGEST_FRAME
    };
    if wide {
        count::<true>(repeats, longest)
    } else {
        count::<false>(repeats, longest)
    }
}

/// `WIDE` multiplies 256 bits at once. `None` if the CPU or the frames do not suit the kernel.
#[inline]
pub(super) fn count<const WIDE: bool>(repeats: &Repeats, longest: usize) -> Option<usize> {
    #[target_feature(enable = "avx2,pclmulqdq,vpclmulqdq")]
    unsafe fn wide<const FOLD: bool>(repeats: &Repeats, start: usize) -> usize {
        // SAFETY: the caller vouches for the frame's size.
        repeats.count_with(unsafe { matcher::<true, FOLD>(repeats, start) })
    }
    #[target_feature(enable = "avx2,pclmulqdq")]
    unsafe fn narrow(repeats: &Repeats, start: usize) -> usize {
        // SAFETY: the caller vouches for the frame's size.
        repeats.count_with(unsafe { matcher::<false, false>(repeats, start) })
    }

    let (length, header_bytes) = (repeats.first.bytes().len(), repeats.first.header_bytes());
    let suits = length <= longest.min(LONGEST_FRAME)
        && header_bytes >= Repeats::LAYOUT_AT + CHUNK
        && detected!("avx2")
        && detected!("pclmulqdq")
        && (!WIDE || detected!("vpclmulqdq"));
    suits.then(|| {
        // Chunks count back from the end. The earliest may take in up to 24 bytes of the header,
        // and never reaches the timestamp.
        let start = length - (length - header_bytes).next_multiple_of(CHUNK);
        let has_stretch = start >= CHUNK && start + fold::BYTES + CHUNK <= length;
        let folds = has_stretch && repeats.following.len() <= LONGEST_FOLDED_READ;
        // SAFETY: the CPU and the sizes were just checked.
        unsafe {
            match (WIDE, folds) {
                (true, true) => wide::<true>(repeats, start),
                (true, false) => wide::<false>(repeats, start),
                (false, _) => narrow(repeats, start),
            }
        }
    })
}

/// Needs what `count` checks. The result takes frames as long as the first.
#[inline(always)]
unsafe fn matcher<const WIDE: bool, const FOLD: bool>(
    repeats: &Repeats,
    start: usize,
) -> impl FnMut(&[u8]) -> bool {
    let (first, header_bytes) = (repeats.first.bytes(), repeats.first.header_bytes());
    // SAFETY: the caller vouches for the CPU.
    let shared = unsafe { shared_sum(first, start) };
    #[inline(always)]
    move |frame| {
        // SAFETY: the caller vouches for the CPU and that the weights cover the first frame, and
        // `count_with` gives only frames of that length.
        unsafe {
            same_layout(first, frame, header_bytes)
                && is_multiple(_mm_xor_si128(own_sum::<WIDE, FOLD>(frame, start), shared))
        }
    }
}

/// The terms that repeated frames share: the words before `start` but the timestamp, and the CRC's
/// inversion of the first and the last 32 bits.
#[inline]
#[target_feature(enable = "pclmulqdq")]
fn shared_sum(first: &[u8], start: usize) -> __m128i {
    let term = |word: u64, at: usize| {
        let weight = WEIGHTS.0.get(at / 8).copied().unwrap_or(0);
        let [word, weight] = [word, weight].map(|value| _mm_cvtsi64_si128(value.cast_signed()));
        _mm_clmulepi64_si128::<0x00>(word, weight)
    };
    let inverted = u64::from(u32::MAX);
    let ends = _mm_xor_si128(
        term(wire::u64_at(first, 0) ^ inverted, 0),
        term(inverted << 32, first.len() - 8),
    );
    let layout = (Repeats::LAYOUT_AT..start).step_by(8);
    layout.fold(ends, |sum, at| {
        _mm_xor_si128(sum, term(wire::u64_at(first, at), at))
    })
}

#[inline(always)]
unsafe fn same_layout(first: &[u8], frame: &[u8], header_bytes: usize) -> bool {
    let last = header_bytes - CHUNK;
    // SAFETY: both frames hold `header_bytes`, and every chunk begins at `last` or before.
    unsafe {
        let (first, frame) = (first.as_ptr(), frame.as_ptr());
        let mut changed = _mm256_xor_si256(load(first.add(last)), load(frame.add(last)));
        let mut at = Repeats::LAYOUT_AT;
        while at < last {
            let chunk = _mm256_xor_si256(load(first.add(at)), load(frame.add(at)));
            changed = _mm256_or_si256(changed, chunk);
            at += CHUNK;
        }
        _mm256_testz_si256(changed, changed) == 1
    }
}

/// The timestamp plus the weighted words from `start` on, in 96 bits.
#[inline(always)]
unsafe fn own_sum<const WIDE: bool, const FOLD: bool>(frame: &[u8], start: usize) -> __m128i {
    // SAFETY: whole chunks, at least one, lie between `start` and the frame's end, and the weights are as long.
    // With `FOLD`, the caller vouches for what `fold::sum` needs.
    unsafe {
        let (words, weights) = (frame.as_ptr(), WEIGHTS.0.as_ptr().cast::<u8>());
        let (mut sum, mut at) = (_mm256_setzero_si256(), start);
        if FOLD {
            // The CPU does not follow a fold's scattered reads, so no line may be left to it.
            prefetch(words);
            prefetch(words.add(start / 2));
            sum = fold::sum(words.add(start), weights.add(start));
            at += fold::BYTES;
        }
        (sum, at) = align_next_loop(sum, at);
        loop {
            prefetch(words.add(at));
            sum = _mm256_xor_si256(
                sum,
                products::<WIDE>(load(words.add(at)), load(weights.add(at))),
            );
            at += CHUNK;
            if at >= frame.len() {
                break;
            }
        }
        let timestamp = _mm_cvtsi64_si128(wire::u64_at(frame, header::TIMESTAMP).cast_signed());
        let halves = _mm_xor_si128(
            _mm256_castsi256_si128(sum),
            _mm256_extracti128_si256::<1>(sum),
        );
        _mm_xor_si128(halves, timestamp)
    }
}

/// The loop that follows is 15% slower if the linker happens to lay it across two cache lines. Its
/// variables pass through, so that they are set up before the boundary.
#[inline]
#[target_feature(enable = "avx2")]
fn align_next_loop(mut sum: __m256i, mut at: usize) -> (__m256i, usize) {
    // SAFETY: the only instructions are padding.
    unsafe {
        asm!(
            ".p2align 6 /* {} {} */",
            inout(ymm_reg) sum,
            inout(reg) at,
            options(nostack, preserves_flags),
        );
    }
    (sum, at)
}

/// Asks for the bytes that the check will reach a little after `bytes`.
#[inline(always)]
pub(super) fn prefetch(bytes: *const u8) {
    // SAFETY: every x86-64 CPU has the instruction, and it may name any address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(bytes.wrapping_add(PREFETCH_BYTES).cast()) }
}

/// Two halves whose sum is that of the four words times their weights.
#[inline(always)]
pub(super) unsafe fn products<const WIDE: bool>(words: __m256i, weights: __m256i) -> __m256i {
    // SAFETY: the caller vouches for the CPU.
    unsafe {
        if WIDE {
            let even = _mm256_clmulepi64_epi128::<0x00>(words, weights);
            return _mm256_xor_si256(even, _mm256_clmulepi64_epi128::<0x11>(words, weights));
        }
        let (a, b) = (
            _mm256_castsi256_si128(words),
            _mm256_castsi256_si128(weights),
        );
        let (c, d) = (
            _mm256_extracti128_si256::<1>(words),
            _mm256_extracti128_si256::<1>(weights),
        );
        let low = _mm_xor_si128(
            _mm_clmulepi64_si128::<0x00>(a, b),
            _mm_clmulepi64_si128::<0x11>(a, b),
        );
        let high = _mm_xor_si128(
            _mm_clmulepi64_si128::<0x00>(c, d),
            _mm_clmulepi64_si128::<0x11>(c, d),
        );
        _mm256_zextsi128_si256(_mm_xor_si128(low, high))
    }
}

/// A quotient would have under 64 bits, so the inverse finds it, and multiplying back tests it.
#[inline(always)]
unsafe fn is_multiple(sum: __m128i) -> bool {
    // SAFETY: the caller vouches for the CPU.
    unsafe {
        let constants = _mm_set_epi64x(GENERATOR.cast_signed(), INVERSE.cast_signed());
        let quotient = _mm_clmulepi64_si128::<0x00>(sum, constants);
        let rest = _mm_xor_si128(sum, _mm_clmulepi64_si128::<0x10>(quotient, constants));
        _mm_testz_si128(rest, rest) == 1
    }
}
