//! The option string that chooses a simulated board and its faults.

use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use crate::contract::{Capability, Version};

const SHALLOW_BYTES: u64 = 4096;

/// A simulated board and its faults, parsed from a string such as `seed=3,drop=100+5`.
///
/// The default is a healthy board. `docs/simulator.md` lists the options.
#[derive(Clone, Debug)]
pub struct Options {
    pub(super) text: String,
    pub(super) seed: u64,
    pub(super) speed: Speed,
    pub(super) serial: String,
    pub(super) sha: u32,
    pub(super) dna: u64,
    pub(super) version: Version,
    pub(super) without: Vec<Capability>,
    pub(super) dead_lanes: u32,
    pub(super) slots: u8,
    /// Bytes that each stream's buffer holds; `None` never overruns.
    pub(super) buffer: Option<u64>,
    pub(super) samples: Faults,
    pub(super) digital: Faults,
    pub(super) stalls: Vec<Range<Duration>>,
    pub(super) unplug: Option<Duration>,
    pub(super) ready: Duration,
    pub(super) rate_failures: u32,
    pub(super) console_drops: u32,
    pub(super) inherited: bool,
    pub(super) lease: bool,
    pub(super) unlock: Duration,
    pub(super) start_tick: u64,
}

/// How device time follows the wall clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Speed {
    Times(f64),
    /// Time moves whenever the host has caught up.
    Max,
}

/// What goes wrong with the frames of one stream.
#[derive(Clone, Debug, Default)]
pub(super) struct Faults {
    pub drop: Frames,
    pub corrupt: Frames,
}

/// A set of frames: some by number, and a seeded share of the rest.
#[derive(Clone, Debug, Default)]
pub(super) struct Frames {
    pub ranges: Vec<Range<u64>>,
    pub share: f64,
}

/// An option that the simulator does not know, or a value that it cannot use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad simulator option {option:?}: expected {expected}")]
pub struct OptionsError {
    option: String,
    expected: String,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            text: String::new(),
            seed: 0,
            speed: Speed::Times(1.0),
            serial: "SIM0000001".into(),
            sha: 0x51b0_a2d0,
            // Too long for an f64, so a host that rounds it fails to unlock.
            dna: 0x01de_51b0_a2d0_0001,
            version: Version::CURRENT,
            without: Vec::new(),
            dead_lanes: 0,
            slots: 0xff,
            buffer: None,
            samples: Faults::default(),
            digital: Faults::default(),
            stalls: Vec::new(),
            unplug: None,
            ready: Duration::ZERO,
            rate_failures: 0,
            console_drops: 0,
            inherited: false,
            lease: true,
            unlock: Duration::ZERO,
            start_tick: 0,
        }
    }
}

type Setter = fn(&mut Options, &str) -> Option<()>;

const FRAMES: &str = "FRAME+COUNT, or a share such as 0.001";

/// Each option's name, the form of its value, and how it is applied.
#[rustfmt::skip]
const OPTIONS: [(&str, &str, Setter); 23] = [
    ("seed", "NUMBER", |o, v| set(&mut o.seed, number(v))),
    ("speed", "max, or a factor from 0 to 1000", |o, v| set(&mut o.speed, speed(v))),
    ("serial", "1 to 10 letters or digits", |o, v| set(&mut o.serial, serial(v))),
    ("sha", "8 hex digits", |o, v| set(&mut o.sha, u32::from_str_radix(v, 16).ok())),
    ("dna", "a 64-bit number", |o, v| set(&mut o.dna, number(v))),
    ("gateware", "MAJOR.MINOR", |o, v| set(&mut o.version, Version::parse(v))),
    ("without", "a capability, such as clean_frame", |o, v| add(&mut o.without, Capability::from_name(v))),
    ("dead", "a 32-bit lane mask", |o, v| set(&mut o.dead_lanes, number(v))),
    ("slots", "an 8-bit slot mask", |o, v| set(&mut o.slots, number(v))),
    ("buffer", "endless, deep, shallow, or at least 64 bytes", |o, v| set(&mut o.buffer, buffer(v))),
    ("drop", FRAMES, |o, v| o.samples.drop.add(v)),
    ("corrupt", FRAMES, |o, v| o.samples.corrupt.add(v)),
    ("drop_digital", FRAMES, |o, v| o.digital.drop.add(v)),
    ("corrupt_digital", FRAMES, |o, v| o.digital.corrupt.add(v)),
    ("stall", "TIME+LENGTH, such as 1s+200ms", |o, v| add(&mut o.stalls, span(v))),
    ("unplug", "a time such as 500ms", |o, v| set(&mut o.unplug, duration(v).map(Some))),
    ("ready", "never, or a time such as 2s", |o, v| set(&mut o.ready, duration(v))),
    ("rate_fail", "COUNT", |o, v| set(&mut o.rate_failures, number(v))),
    ("console_drop", "COUNT", |o, v| set(&mut o.console_drops, number(v))),
    ("inherited", "on or off", |o, v| set(&mut o.inherited, switch(v))),
    ("lease", "on or off", |o, v| set(&mut o.lease, switch(v))),
    ("unlock", "a time such as 6560ms", |o, v| set(&mut o.unlock, duration(v))),
    ("start", "a 48-bit tick count", |o, v| set(&mut o.start_tick, number(v).filter(|t| t >> 48 == 0_u64))),
];

impl FromStr for Options {
    type Err = OptionsError;

    fn from_str(text: &str) -> Result<Self, OptionsError> {
        let mut options = Self {
            text: text.into(),
            ..Self::default()
        };
        for option in text.split(',').map(str::trim).filter(|o| !o.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let expected = match OPTIONS.iter().find(|known| known.0 == name) {
                Some((_, _, apply)) if apply(&mut options, value).is_some() => continue,
                Some((_, form, _)) => format!("{name}= with {form}"),
                None => format!("one of {}", OPTIONS.map(|known| known.0).join(", ")),
            };
            let option = option.into();
            return Err(OptionsError { option, expected });
        }
        Ok(options)
    }
}

impl Options {
    /// One line for each option, with the form of its value.
    pub fn help() -> String {
        OPTIONS
            .map(|(name, form, _)| format!("  {name:<16} {form}"))
            .join("\n")
    }

    /// Whether the gateware is 0.4 or older, and so lacks what later minors added.
    pub(super) fn is_early(&self) -> bool {
        self.version < Version { major: 0, minor: 5 }
    }

    /// Whether the gateware is newer than this library, and so adds a capability and reply keys.
    pub(super) fn is_newer(&self) -> bool {
        self.version > Version::CURRENT
    }

    pub(super) fn has(&self, capability: Capability) -> bool {
        let is_built = match capability {
            Capability::FieldUpdate => false,
            Capability::RateControl => !self.is_early(),
            Capability::Ddr3 => self.buffer.is_none_or(|bytes| bytes > SHALLOW_BYTES),
            _ => true,
        };
        is_built && !self.without.contains(&capability)
    }
}

impl Frames {
    fn add(&mut self, text: &str) -> Option<()> {
        let Some((first, count)) = text.split_once('+') else {
            let share = text.parse().ok().filter(|share| (0.0..1.0).contains(share));
            return set(&mut self.share, share);
        };
        let first: u64 = number(first)?;
        self.ranges.push(first..first.checked_add(number(count)?)?);
        Some(())
    }
}

fn set<T>(field: &mut T, value: Option<T>) -> Option<()> {
    value.map(|value| *field = value)
}

fn add<T>(list: &mut Vec<T>, value: Option<T>) -> Option<()> {
    value.map(|value| list.push(value))
}

fn number<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let value = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    value.ok()?.try_into().ok()
}

fn duration(text: &str) -> Option<Duration> {
    match text {
        "never" => Some(Duration::MAX),
        "0" => Some(Duration::ZERO),
        _ => text.parse::<jiff::SignedDuration>().ok()?.try_into().ok(),
    }
}

fn span(text: &str) -> Option<Range<Duration>> {
    let (start, length) = text.split_once('+')?;
    let start = duration(start)?;
    Some(start..start.saturating_add(duration(length)?))
}

fn speed(text: &str) -> Option<Speed> {
    if text == "max" {
        return Some(Speed::Max);
    }
    let factor = text.parse().ok()?;
    (0.0..=1000.0)
        .contains(&factor)
        .then_some(Speed::Times(factor))
}

fn serial(text: &str) -> Option<String> {
    let fits = (1..=10).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric());
    fits.then(|| text.into())
}

fn buffer(text: &str) -> Option<Option<u64>> {
    match text {
        "endless" => Some(None),
        "deep" => Some(Some(64 << 20)),
        "shallow" => Some(Some(SHALLOW_BYTES)),
        _ => number(text).filter(|&bytes| bytes >= 64).map(Some),
    }
}

fn switch(text: &str) -> Option<bool> {
    match text {
        "" | "on" => Some(true),
        "off" => Some(false),
        _ => None,
    }
}
