//! The pulses at the TTL jacks. A `line` here is its bit in the digital word, from 0.

use std::ops::Range;

pub const LINES: u8 = 16;
pub const TICKS_PER_MS: u64 = 100_000;
const HIGH_MS: u64 = 10;

/// When a line first rises, and its period, in milliseconds.
fn schedule(line: u8) -> (u64, u64) {
    (5 * (u64::from(line) + 1), 100 + 10 * u64::from(line))
}

/// The levels at `tick` on the timebase.
pub fn levels(tick: u64) -> u16 {
    let ms = tick / TICKS_PER_MS;
    (0..LINES).fold(0, |levels, line| {
        let (first, period) = schedule(line);
        levels | u16::from((ms + period - first) % period < HIGH_MS) << line
    })
}

/// The ticks within `ticks` at which a line rises.
pub fn rises(line: u8, ticks: Range<u64>) -> impl Iterator<Item = u64> {
    let (first, period) = schedule(line);
    let (first, period) = (first * TICKS_PER_MS, period * TICKS_PER_MS);
    let pulses_before = |tick: u64| tick.saturating_sub(first).div_ceil(period);
    (pulses_before(ticks.start)..pulses_before(ticks.end)).map(move |pulse| first + pulse * period)
}
