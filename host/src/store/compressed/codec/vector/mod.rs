//! The few vector operations that the codec is written in, with one file for each CPU. The portable
//! one is both the fallback and the oracle: all give the same bits.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
mod neon;
mod portable;

/// The values in a vector.
pub const WIDTH: usize = 16;

/// A vector in memory.
pub type Values = [i16; WIDTH];

pub const HALF: usize = WIDTH / 2;
pub type Half = [i16; HALF];

/// Sixteen 16-bit values. All arithmetic wraps.
///
/// Use vectors only inside [`Self::kernel`].
pub trait Vector: Copy {
    /// The parts of one dot product.
    type Dot: Copy;

    /// Runs `work` with this CPU's instructions. That reaches only what is inlined into it, so the
    /// closure and all that it calls on vectors must be `#[inline(always)]`.
    fn kernel<R>(work: impl FnOnce() -> R) -> R;

    fn splat(value: i16) -> Self;
    fn load(from: &Values) -> Self;
    fn store(self, to: &mut Values);
    fn load_le(from: &[u8; WIDTH * 2]) -> Self;
    fn store_le(self, to: &mut [u8; WIDTH * 2]);

    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// Limits each value to `-limit..=limit`.
    fn clamp(self, limit: i16) -> Self;
    fn min_unsigned(self, other: Self) -> Self;
    /// -1 where the value is negative, and 0 elsewhere.
    fn sign(self) -> Self;
    /// Shifts zeros in. `bits` is at most 16.
    fn shift_left(self, bits: u32) -> Self;
    /// Shifts zeros in. `bits` is at most 16.
    fn shift_right(self, bits: u32) -> Self;

    /// `(value * weight + 16384) >> 15`. CPUs differ on a weight of -32768, so none may be that.
    fn weigh(self, weights: Self) -> Self;
    /// Bit `n` says that value `n` is negative.
    fn negatives(self) -> u16;

    fn dot_zero() -> Self::Dot;
    /// Each part takes two of the products, and must stay within 32 bits.
    fn dot(self, other: Self, so_far: Self::Dot) -> Self::Dot;
    fn dot_total(parts: Self::Dot) -> i64;

    /// The eight columns of rows 0 to 15. Eight vectors fit the registers, where 16 would not.
    fn columns(row: impl Fn(usize) -> Half) -> [Self; HALF];
}

/// Work that is written once for every kind of vector.
pub trait Job {
    type Output;

    fn run<V: Vector>(self) -> Self::Output;
}

/// Which vectors do the work.
#[derive(Clone, Copy, Debug, Default)]
pub enum Vectors {
    /// The fastest that this CPU has.
    #[default]
    Fastest,
    #[cfg(test)]
    Portable,
}

impl Vectors {
    pub fn run<J: Job>(self, job: J) -> J::Output {
        match self {
            Self::Fastest => core::cfg_select! {
                target_arch = "x86_64" => avx2::run(job).unwrap_or_else(portable::run),
                all(target_arch = "aarch64", target_endian = "little") => neon::run(job).unwrap_or_else(portable::run),
                _ => portable::run(job),
            },
            #[cfg(test)]
            Self::Portable => portable::run(job),
        }
    }
}

/// The vector that begins at any index of `values`.
#[inline(always)]
pub fn load_at<V: Vector>(values: &[i16], at: usize) -> V {
    V::load(&values[at..at + WIDTH].as_chunks().0[0])
}

/// The first or the second half of a vector.
#[inline(always)]
pub fn half_of(values: &Values, half: usize) -> Half {
    values.as_chunks().0[half]
}

/// Repeats a block with `index` as each number below 8 or 16, for loops that must be written out.
macro_rules! unrolled {
    ($index:ident in ..8, $body:block) => {
        unrolled!($index, $body, 0 1 2 3 4 5 6 7)
    };
    ($index:ident in ..16, $body:block) => {
        unrolled!($index, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($index:ident, $body:block, $($each:literal)*) => {
        $({
            let $index: usize = $each;
            $body
        })*
    };
}
pub(super) use unrolled;

/// Runs a block of code on vectors of type `V`, as a [`Vector::kernel`].
macro_rules! kernel {
    ($V:ty, $body:block) => {
        <$V>::kernel(
            #[inline(always)]
            move || $body,
        )
    };
}
pub(super) use kernel;
