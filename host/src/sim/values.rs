//! The forms that the values of the simulator's options take.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use super::faults::Picks;
use crate::signal::parse_duration;

pub fn number<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let value = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    value.ok()?.try_into().ok()
}

pub fn duration(text: &str) -> Option<Duration> {
    match text {
        "never" => Some(Duration::MAX),
        _ => parse_duration(text),
    }
}

pub fn span(text: &str) -> Option<Range<Duration>> {
    let (start, length) = pair(text, duration, duration)?;
    Some(start..start.saturating_add(length))
}

pub fn serial(text: &str) -> Option<String> {
    let fits = (1..=10).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric());
    fits.then(|| text.into())
}

pub fn switch(text: &str) -> Option<bool> {
    match text {
        "" | "on" => Some(true),
        "off" => Some(false),
        _ => None,
    }
}

pub fn real(text: &str, range: RangeInclusive<f64>) -> Option<f64> {
    text.parse().ok().filter(|value| range.contains(value))
}

pub fn microvolts(text: &str) -> Option<f64> {
    let digits = text.strip_suffix("uV").or(text.strip_suffix("µV"));
    real(digits.unwrap_or(text), 0.0..=6000.0)
}

/// A time as ticks, which may be negative.
pub fn signed_ticks(text: &str) -> Option<i64> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    Some(sign * i64::try_from(duration(text)?.as_nanos() / 10).ok()?)
}

/// A time of at most a second, as ticks.
pub fn short_ticks(text: &str) -> Option<u64> {
    let ticks = signed_ticks(text)?.try_into().ok();
    ticks.filter(|&ticks| ticks <= crate::frame::TICKS_PER_SECOND)
}

/// `A+B`.
pub fn pair<'a, A, B>(
    text: &'a str,
    first: impl FnOnce(&'a str) -> Option<A>,
    second: impl FnOnce(&'a str) -> Option<B>,
) -> Option<(A, B)> {
    let (a, b) = text.rsplit_once('+')?;
    first(a).zip(second(b))
}

pub fn within<T: TryFrom<u64> + PartialOrd>(text: &str, range: RangeInclusive<T>) -> Option<T> {
    number(text).filter(|value| range.contains(value))
}

/// Adds `FIRST+COUNT`, or sets the share.
pub fn pick(picks: &mut Picks, text: &str) -> Option<()> {
    match pair(text, number::<u64>, number) {
        Some((first, count)) => picks.ranges.push(first..first.checked_add(count)?),
        None => picks.share = real(text, 0.0..=1.0).filter(|&share| share < 1.0)?,
    }
    Some(())
}
