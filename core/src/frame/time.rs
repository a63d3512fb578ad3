//! The shared timebase, and cadence as an exact rational.

use core::num::{NonZeroU16, NonZeroU32};
use core::ops::RangeInclusive;

use super::compact::divide;

/// The rate of the timebase that every stream shares.
pub const TICKS_PER_SECOND: u64 = 100_000_000;

/// Timestamps have 48 bits, so they wrap to 0 here, after 32 days.
pub const TIMESTAMP_MODULUS: u64 = 1 << 48;

/// A step back counts as a wrap only if that makes it a step forward of under three hours.
const WRAP_WINDOW: u64 = 1 << 40;

/// The ticks from one timestamp to another, negative if `later` is in fact earlier. The wrap
/// between them, if there is one, makes no difference.
#[cfg_attr(target_os = "none", inline(never))]
#[cfg_attr(not(target_os = "none"), inline)]
pub const fn ticks_between(earlier: u64, later: u64) -> i64 {
    let step = (later % TIMESTAMP_MODULUS) as i64 - (earlier % TIMESTAMP_MODULUS) as i64;
    if step.unsigned_abs() <= TIMESTAMP_MODULUS - WRAP_WINDOW {
        step
    } else if step < 0 {
        step + TIMESTAMP_MODULUS as i64
    } else {
        step - TIMESTAMP_MODULUS as i64
    }
}

/// The time from one frame to the next: exactly `tick_num / tick_den` ticks.
///
/// Two cadences are equal when their values are, however they are written.
#[derive(Clone, Copy, Debug, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Cadence {
    num: NonZeroU32,
    den: NonZeroU16,
}

impl Cadence {
    /// A cadence of `tick_num / tick_den` ticks, unless either is 0.
    pub const fn new(tick_num: u32, tick_den: u16) -> Option<Self> {
        match (NonZeroU32::new(tick_num), NonZeroU16::new(tick_den)) {
            (Some(num), Some(den)) => Some(Self { num, den }),
            _ => None,
        }
    }

    /// The numerator, as on the wire.
    pub const fn tick_num(self) -> u32 {
        self.num.get()
    }

    /// The denominator, as on the wire.
    pub const fn tick_den(self) -> u16 {
        self.den.get()
    }

    /// Frames a second.
    pub fn rate_hz(self) -> f64 {
        (TICKS_PER_SECOND * u64::from(self.tick_den())) as f64 / f64::from(self.tick_num())
    }

    /// The whole number of periods nearest to `ticks`, with halves rounded to even. It is exact up
    /// to 2^48 ticks.
    pub fn periods(self, ticks: u64) -> u64 {
        let scaled = ticks.saturating_mul(self.tick_den().into());
        let (whole, rest) = divide(scaled, self.num);
        whole + u64::from(2 * rest + whole % 2 > self.tick_num().into())
    }

    /// The steps for which `periods` is 1, so that a hot loop need not divide.
    pub(crate) fn one_period(self) -> RangeInclusive<u64> {
        let (num, den) = (self.tick_num(), NonZeroU32::from(self.den));
        let (longest, _) = divide((3 * u64::from(num) - 1) / 2, den);
        u64::from(num / 2 / den + 1)..=longest
    }
}

impl PartialEq for Cadence {
    fn eq(&self, other: &Self) -> bool {
        let cross = |a: &Self, b: &Self| u64::from(a.tick_num()) * u64::from(b.tick_den());
        cross(self, other) == cross(other, self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_round_to_even() {
        let cadence = Cadence::new(10, 1).unwrap();
        let periods = [4, 5, 6, 14, 15, 25, 26, 35].map(|ticks| cadence.periods(ticks));
        assert_eq!(periods, [0, 0, 1, 1, 2, 2, 3, 4]);
    }

    #[test]
    fn one_period_is_exactly_the_steps_that_round_to_one() {
        for num in 1..60 {
            for den in 1..9 {
                let cadence = Cadence::new(num, den).unwrap();
                for ticks in 0..100 {
                    assert_eq!(
                        cadence.one_period().contains(&ticks),
                        cadence.periods(ticks) == 1
                    );
                }
            }
        }
    }

    #[test]
    fn only_a_short_step_crosses_the_wrap() {
        assert_eq!(ticks_between(TIMESTAMP_MODULUS - 5, 7), 12);
        assert_eq!(ticks_between(7, TIMESTAMP_MODULUS - 5), -12);
        assert_eq!(ticks_between(3 << 46, 0), -(3 << 46));
        assert_eq!(ticks_between(0, 3 << 46), 3 << 46);
    }
}
