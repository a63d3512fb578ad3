//! Shortens a stretch of a frame to its middle, with XORs alone and no change to its CRC.
//!
//! Modulo the generator, 1 is a sum of four powers of `x^8`. So a byte can be replaced by four
//! copies at those distances, and the bytes at both ends can be moved onto the middle. This halves
//! the carry-less multiplies, which are what limits the check of a long frame.

use core::arch::asm;
use core::arch::x86_64::*;

use super::avx2::load;
use super::clmul::{CHUNK, GENERATOR, prefetch, products};

/// The length of a stretch, which fits the body of a full instrument's frame.
pub(super) const BYTES: usize = 70 * CHUNK;

/// Where the middle begins and ends.
const HEAD_END: usize = 17 * CHUNK;
const TAIL_START: usize = 52 * CHUNK;

/// How far forwards the head's copies go, and how far back the tail's. They come from a search over
/// pairs of distances, and the assertions below prove them.
const FORWARDS: [usize; 4] = [562, 570, 688, 1030];
const BACKWARDS: [usize; 4] = [595, 669, 835, 1063];

const _: () = {
    let ([a, b, c, d], [e, f, g, h]) = (FORWARDS, BACKWARDS);
    assert!(power(a) ^ power(b) ^ power(c) ^ power(d) == power(0));
    assert!(power(h - e) ^ power(h - f) ^ power(h - g) ^ power(0) == power(h));
    assert!(a >= HEAD_END && HEAD_END + d <= TAIL_START);
    assert!(BYTES - e <= TAIL_START && TAIL_START - h >= HEAD_END);
};

/// `x^(8 * bytes)` modulo the generator.
const fn power(bytes: usize) -> u64 {
    let (mut power, mut bit) = (1, 0);
    while bit < 8 * bytes {
        power = (power << 1) ^ ((power >> 31) * GENERATOR);
        bit += 1;
    }
    power
}

/// The stretch's words times their weights, as two halves to add.
///
/// Needs AVX2 and VPCLMULQDQ, and `BYTES` readable at `weights` and at `stretch`, which has one
/// more chunk on either side.
#[inline(always)]
pub(super) unsafe fn sum(stretch: *const u8, weights: *const u8) -> __m256i {
    /// The middle is summed in parts side by side, each from its end by Horner's rule. That loads
    /// few weights, and mixes the chunks that get many copies with those that get few.
    const PARTS: usize = 5;
    const PART_BYTES: usize = (TAIL_START - HEAD_END) / PARTS;
    const ONE_CHUNK_ON: [u64; 4] = {
        let (low, high) = (power(CHUNK), power(CHUNK + 8));
        [low, high, low, high]
    };
    // Written out, so that every offset and mask is a constant.
    macro_rules! sum_in_turns {
        ($($turn:literal)*) => {
            // SAFETY: the caller vouches for the CPU and the bytes, and `at` is in the middle.
            unsafe {
                const { assert!([$($turn),*].len() * CHUNK == PARTS * PART_BYTES) };
                let mut sums = [_mm256_setzero_si256(); PARTS];
                $(
                    let (part, at) = ($turn % PARTS, PART_BYTES - ($turn / PARTS + 1) * CHUNK);
                    prefetch(stretch.add($turn * 2 * CHUNK));
                    let (is_last, at) = (at == 0, HEAD_END + part * PART_BYTES + at);
                    let chunk = _mm256_xor_si256(sums[part], folded(stretch, at));
                    let factors = match is_last {
                        true => weights.add(at),
                        false => ONE_CHUNK_ON.as_ptr().cast(),
                    };
                    sums[part] = in_order(products::<true>(chunk, load(factors)));
                )*
                let [a, b, c, d, e] = sums;
                _mm256_xor_si256(_mm256_xor_si256(_mm256_xor_si256(a, b), _mm256_xor_si256(c, d)), e)
            }
        };
    }
    sum_in_turns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29
        30 31 32 33 34)
}

#[inline(always)]
unsafe fn folded(stretch: *const u8, at: usize) -> __m256i {
    // SAFETY: the caller vouches for the CPU, and for the stretch with a chunk on either side.
    unsafe {
        let (head, tail) = (stretch, stretch.add(TAIL_START));
        let mut sum = load(stretch.add(at));
        for copy in 0..FORWARDS.len() {
            let head = copied(head, HEAD_END, FORWARDS[copy], at);
            let tail = copied(tail, BYTES - TAIL_START, TAIL_START - BACKWARDS[copy], at);
            sum = _mm256_xor_si256(sum, _mm256_xor_si256(head, tail));
        }
        sum
    }
}

/// What the chunk at `at` gets from a copy at `copy_at` of the `len` bytes at `source`.
///
/// It reads less than a chunk beyond either side of them.
#[inline(always)]
unsafe fn copied(source: *const u8, len: usize, copy_at: usize, at: usize) -> __m256i {
    static MASKS: [[u8; CHUNK]; 3] = [[0; CHUNK], [0xff; CHUNK], [0; CHUNK]];
    let before = copy_at.saturating_sub(at);
    let past = (at + CHUNK).saturating_sub(copy_at + len);
    // SAFETY: the caller vouches for the CPU and the bytes, and a mask begins in the first two rows.
    unsafe {
        if before >= CHUNK || past >= CHUNK {
            return _mm256_setzero_si256();
        }
        let mask = load(MASKS.as_ptr().cast::<u8>().add(CHUNK - before + past));
        _mm256_and_si256(load(source.offset(at as isize - copy_at as isize)), mask)
    }
}

/// Keeps the compiler from gathering the loads of many chunks, while the multiplier stands idle.
#[inline]
#[target_feature(enable = "avx2")]
fn in_order(mut sum: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(ymm_reg) sum, options(nostack, preserves_flags)) };
    sum
}
