//! Times as people type them.

use std::time::Duration;

/// Parses a time of 0 or more, such as `1.5`, `250ms` or `2min`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Option<Duration> {
    const UNITS: [(&str, f64); 7] = [
        ("ns", 1e-9),
        ("us", 1e-6),
        ("µs", 1e-6),
        ("ms", 1e-3),
        ("s", 1.0),
        ("min", 60.0),
        ("h", 3600.0),
    ];
    let with_unit = |(unit, seconds)| Some((text.trim().strip_suffix(unit)?, seconds));
    let (number, unit) = UNITS.into_iter().find_map(with_unit).unwrap_or((text, 1.0));
    let number = number.trim().parse::<f64>().ok()?;
    Duration::try_from_secs_f64(number * unit).ok()
}
