//! SIMD across channels. The kernels are plain loops over a [`Group`], which the compiler turns
//! into vector code, once for the baseline CPU and once for AVX2. Both give the same bits.

#![allow(unsafe_code)]

/// How many channels are worked on at once: one lane's.
pub(crate) const GROUP: usize = 32;

/// One value for each channel of a group, on cache lines of its own.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(crate) struct Group<T>(pub [T; GROUP]);

/// Runs `work` with this CPU's widest vectors. That reaches only code that is inlined into it.
#[inline(always)]
pub(crate) fn widest(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(work: impl FnOnce()) {
            work();
        }
        // SAFETY: the CPU has AVX2, as was just checked.
        return unsafe { with_avx2(work) };
    }
    work();
}

/// Hints that the memory at `address`, which need not be valid, will soon be read.
#[inline(always)]
pub(crate) fn prefetch(address: *const i16) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

impl<T: Copy + Default> Group<T> {
    /// Unlike `array::from_fn`, this is always inlined, and so gets the caller's vectors.
    #[inline(always)]
    pub(crate) fn from_fn(value: impl Fn(usize) -> T) -> Self {
        let mut group = Self::default();
        for at in 0..GROUP {
            group.0[at] = value(at);
        }
        group
    }
}
