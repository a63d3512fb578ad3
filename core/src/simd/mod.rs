//! The safe entry points of the SIMD kernels, which choose one at run time. Each has a portable
//! twin, which is both the fallback and the oracle in tests.
#![allow(unsafe_code)]

#[cfg(all(feature = "std", target_arch = "x86_64"))]
mod clmul;
#[cfg(all(feature = "std", target_arch = "x86_64"))]
mod fold;
#[cfg(test)]
mod tests;

core::cfg_select! {
    all(feature = "std", target_arch = "x86_64") => {
        mod avx2;
        mod transpose;
        use avx2 as cpu;
    }
    all(feature = "std", target_arch = "aarch64", target_feature = "neon", target_endian = "little") => {
        mod neon;
        mod transpose;
        use neon as cpu;
    }
    _ => {
        mod none;
        use none as cpu;
    }
}

pub(crate) use cpu::{Store, extract};

use crate::stream::repeat::Repeats;

/// The code that extracts samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
#[non_exhaustive]
pub enum Kernel {
    /// Plain Rust, for any CPU and for builds without the `std` feature.
    Portable,
    /// x86-64 with AVX2.
    Avx2,
    /// aarch64.
    Neon,
}

impl Kernel {
    /// The kernel that this build uses on this CPU.
    pub fn in_use() -> Self {
        cpu::kernel()
    }

    /// `portable`, `avx2` or `neon`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Neon => "neon",
        }
    }
}

/// `None` where the portable count, with the CRC library, is the better one.
#[inline]
pub(crate) fn count_repeats(repeats: &Repeats) -> Option<usize> {
    core::cfg_select! {
        all(feature = "std", target_arch = "x86_64") => clmul::count_repeats(repeats),
        _ => {
            let _ = repeats;
            None
        }
    }
}
