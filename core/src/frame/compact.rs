//! Copying, comparing and division for firmware. The compiler's own routines for these take 3 KB of
//! a microcontroller's flash, as much as the decoder itself. Hosted builds use those routines.
//!
//! Elsewhere in the decoder, a function that is `inline(never)` only on bare metal was measured to
//! take less flash that way.

use core::cell::Cell;
use core::hint::black_box;
use core::num::{NonZeroU32, NonZeroU64};

/// Whether flash counts for more than speed.
pub(crate) const FIRMWARE: bool = cfg!(target_os = "none");

/// Whether the decoder joins repeated frames into blocks, which costs firmware 1 KB of flash.
pub(crate) const JOINS_BLOCKS: bool = !FIRMWARE || cfg!(feature = "fast");

/// Copies `from` to the start of `to`, if it fits.
#[inline]
pub(crate) fn copy(from: &[u8], to: &mut [u8]) -> Option<()> {
    let to = to.get_mut(..from.len())?;
    match FIRMWARE {
        true => copy_by_words(from, to),
        false => to.copy_from_slice(from),
    }
    Some(())
}

/// Moves the bytes from `start` on to the front.
#[inline]
pub(crate) fn move_to_front(bytes: &mut [u8], start: usize) {
    if FIRMWARE {
        let cells = Cell::from_mut(bytes).as_slice_of_cells();
        let moved = cells.get(start..).unwrap_or_default();
        copy_each(moved.iter().map(Cell::get), cells);
    } else if start <= bytes.len() {
        bytes.copy_within(start.., 0);
    }
}

/// Whether `bytes` start with `start`, which is no longer and is whole 64-bit words.
#[inline]
pub(crate) fn starts_with_words(bytes: &[u8], start: &[u8]) -> bool {
    let words = |bytes| {
        <[u8]>::as_chunks(bytes)
            .0
            .iter()
            .map(|word| u64::from_ne_bytes(*word))
    };
    match FIRMWARE {
        true => words(bytes).zip(words(start)).all(|(a, b)| a == b),
        false => bytes.starts_with(start),
    }
}

/// Adds to a total. On a 32-bit CPU a call takes half the flash of the addition.
#[cfg_attr(target_os = "none", inline(never))]
#[cfg_attr(not(target_os = "none"), inline)]
pub(crate) fn add(total: &mut u64, count: usize) {
    *total += count as u64;
}

/// The quotient and the remainder.
#[inline]
pub(crate) fn divide(dividend: u64, divisor: NonZeroU32) -> (u64, u64) {
    let wide = NonZeroU64::from(divisor);
    match FIRMWARE {
        true => long_division(dividend, divisor),
        false => (dividend / wide, dividend % wide),
    }
}

/// `to` is as long as `from`.
fn copy_by_words(from: &[u8], to: &mut [u8]) {
    let ((chunks, rest), (slots, rest_slots)) = (from.as_chunks::<16>(), to.as_chunks_mut());
    for (chunk, slot) in chunks.iter().zip(slots) {
        *slot = u128::from_ne_bytes(*chunk).to_ne_bytes();
        black_box(());
    }
    let rest_slots = Cell::from_mut(rest_slots).as_slice_of_cells();
    copy_each(rest.iter().copied(), rest_slots);
}

fn copy_each(from: impl Iterator<Item = u8>, to: &[Cell<u8>]) {
    for (byte, slot) in from.zip(to) {
        slot.set(byte);
        // Keeps the optimiser from turning the loop back into a call.
        black_box(());
    }
}

#[inline(never)]
fn long_division(dividend: u64, divisor: NonZeroU32) -> (u64, u64) {
    // Only a long gap between frames passes 32 bits.
    if let Ok(short) = u32::try_from(dividend) {
        return ((short / divisor).into(), (short % divisor).into());
    }
    // The dividend's bits leave at the top as the quotient's enter at the bottom.
    let (mut bits, mut rest) = (dividend, 0u64);
    for _ in 0..u64::BITS {
        (bits, rest) = (bits << 1, rest << 1 | bits >> 63);
        if let Some(less) = rest.checked_sub(divisor.get().into()) {
            (bits, rest) = (bits | 1, less);
        }
    }
    (bits, rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copying_by_words_copies_every_length() {
        let from: [u8; 40] = core::array::from_fn(|index| index as u8 + 1);
        for length in 0..=from.len() {
            let mut to = std::vec![0; length];
            copy_by_words(&from[..length], &mut to);
            assert_eq!(to, from[..length]);
        }
    }

    #[test]
    fn long_division_agrees_with_the_operators() {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut numbers = std::vec![0, 1, 2, 1 << 31, (1 << 32) - 1, 1 << 32, u64::MAX];
        numbers.extend((0..256).map(|index| rng.u64(..) >> (index % 64)));
        for &dividend in &numbers {
            for divisor in numbers.iter().filter_map(|&n| NonZeroU32::new(n as u32)) {
                let wide = u64::from(divisor.get());
                let expected = (dividend / wide, dividend % wide);
                assert_eq!(long_division(dividend, divisor), expected);
            }
        }
    }
}
