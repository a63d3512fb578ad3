//! The rules for single values, which every format shares. An error is the problem in words.

use std::fmt::Display;
use std::time::Duration;

use crate::spikes::Units;

pub(super) const MAGIC: u32 = 2682;
pub(super) const VERSION: [u32; 2] = [0, 1];

/// The attribute of `timestamps` that holds the length of a step. KNP passes over it.
pub(super) const STEP_ATTRIBUTE: &str = "step_ms";

/// Text from a file, quoted and cut short for a message.
pub(super) fn quoted(text: &[u8]) -> String {
    let shown = String::from_utf8_lossy(&text[..text.len().min(60)]);
    format!("{shown:?}")
}

pub(super) fn check_magic(magic: Option<f64>) -> Result<(), String> {
    match magic {
        Some(magic) if magic == f64::from(MAGIC) => Ok(()),
        Some(magic) => Err(format!("{magic} is not a spike file's magic, {MAGIC}")),
        None => Err(format!("expected the number {MAGIC}")),
    }
}

pub(super) fn check_major_version(major: Option<f64>) -> Result<(), String> {
    match major {
        Some(major) if major == f64::from(VERSION[0]) => Ok(()),
        Some(major) => Err(format!(
            "major version {major} is unknown; only {} can be read",
            VERSION[0]
        )),
        None => Err(format!("expected two numbers, such as {VERSION:?}")),
    }
}

pub(super) fn check_lengths(node_ids: usize, timestamps: usize) -> Result<(), String> {
    if node_ids == timestamps {
        return Ok(());
    }
    Err(format!(
        "there are {node_ids} node_ids but {timestamps} timestamps, and each spike needs both"
    ))
}

pub(super) fn units(name: Option<&str>) -> Result<Units, String> {
    let name = name.ok_or("expected step, ms, s or us, as text")?;
    Units::from_name(name).ok_or_else(|| {
        let name = quoted(name.as_bytes());
        format!("the units {name} are none of step, ms, s and us")
    })
}

pub(super) fn steps_of(milliseconds: Option<f64>) -> Result<Units, String> {
    let nanoseconds = milliseconds.map(|length| (length * 1e6).round());
    match nanoseconds.filter(|length| (1.0..u64::MAX as f64).contains(length)) {
        Some(length) => Ok(Units::Steps(Some(Duration::from_nanos(length as u64)))),
        None => Err("expected the length of a step in milliseconds, 1 ns or more".into()),
    }
}

pub(super) fn bad_id(id: impl Display) -> String {
    format!("the node id {id} is not a whole number from 0 to 2^64 - 1")
}

/// An id that was stored as a float, if it is certain which one is meant.
pub(super) fn id_from_float(id: f64) -> Option<u64> {
    const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    ((0.0..EXACT_BELOW).contains(&id) && id.fract() == 0.0).then_some(id as u64)
}

/// Reads `7`, and also `7.0` and `7e0`, which is how numpy and pandas write a float column.
pub(super) fn id_from_text(text: &[u8]) -> Result<u64, String> {
    let exact = |text: &str| match text.split_once('.') {
        _ if text.contains(['e', 'E']) => id_from_float(text.parse().ok()?),
        Some((whole, zeros)) if zeros.bytes().all(|digit| digit == b'0') => whole.parse().ok(),
        _ => None,
    };
    let id = str::from_utf8(text).ok();
    id.and_then(|id| id.parse().ok().or_else(|| exact(id)))
        .ok_or_else(|| bad_id(quoted(text)))
}

pub(super) fn bad_time(time: impl Display) -> String {
    format!("the time {time} is not a finite number")
}

pub(super) fn time_from_text(text: &[u8]) -> Result<f64, String> {
    let time = fast_float2::parse::<f64, _>(text).ok();
    time.filter(|time| time.is_finite())
        .ok_or_else(|| bad_time(quoted(text)))
}
