//! The option string that chooses a simulated board and its faults.

use std::ops::{Range, RangeInclusive};
use std::str::FromStr;
use std::time::Duration;

use super::artifacts::{Artifacts, ChannelFault, LaneFaults};
use super::faults::{FrameFaults, ReplyFaults};
use super::playback::Playback;
use super::truth::lanes_in;
use super::ttl;
use super::values::{
    duration, microvolts, number, pair, pick, real, serial, short_ticks, signed_ticks, span,
    switch, within,
};
use crate::contract::{Capability, Version};
use crate::frame::TICKS_PER_SECOND;
use crate::link::SHALLOW_BYTES;

/// A simulated board and its faults, parsed from a string such as `seed=3,drop=100+5`.
///
/// The default is a healthy board. `docs/simulator.md` lists the options.
#[derive(Clone, Debug)]
pub struct SimOptions {
    pub(super) text: String,
    pub(super) seed: u64,
    pub(super) speed: Speed,
    pub(super) serial: String,
    pub(super) sha: u32,
    pub(super) dna: u64,
    pub(super) version: Version,
    pub(super) without: Vec<Capability>,
    pub(super) lane_faults: LaneFaults,
    pub(super) artifacts: Artifacts,
    /// As in [`Firing`](super::firing::Firing).
    pub(super) burst: (u64, u64),
    pub(super) evoked: Option<(u8, u64)>,
    /// The file to load into `playback`, and its number of channels.
    play: Option<(String, usize)>,
    pub(super) playback: Option<Playback>,
    pub(super) good_taps: RangeInclusive<u32>,
    /// When the headstages get their power.
    pub(super) power: Duration,
    pub(super) drift_ppm: f64,
    pub(super) wild_by: Option<i64>,
    pub(super) status_replies: ReplyFaults,
    pub(super) data_replies: ReplyFaults,
    pub(super) delay_by: Duration,
    pub(super) stale_lease: bool,
    pub(super) slots: u8,
    /// Bytes that each stream's buffer holds; `None` never overruns.
    pub(super) buffer: Option<u64>,
    pub(super) samples: FrameFaults,
    pub(super) digital: FrameFaults,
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

/// An option that the simulator does not know, or a value that it cannot use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad simulator option {option:?}: expected {expected}")]
pub struct SimOptionsError {
    option: String,
    expected: String,
}

impl Default for SimOptions {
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
            lane_faults: LaneFaults::default(),
            artifacts: Artifacts::default(),
            burst: (1, 0),
            evoked: None,
            play: None,
            playback: None,
            good_taps: 0..=15,
            power: Duration::ZERO,
            drift_ppm: 0.0,
            wild_by: Some(5 * TICKS_PER_SECOND as i64),
            status_replies: ReplyFaults::default(),
            data_replies: ReplyFaults::default(),
            delay_by: Duration::from_millis(100),
            stale_lease: false,
            slots: 0xff,
            buffer: None,
            samples: FrameFaults::default(),
            digital: FrameFaults::default(),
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

type Setter = fn(&mut SimOptions, &str) -> Option<()>;

const FRAMES: &str = "FRAME+COUNT, or a share such as 0.001";
const REPLIES: &str = "REPLY+COUNT, or a share such as 0.001";
const CHANNEL: &str = "a channel from 0 to 1023";

/// Each option's name, the form of its value, and how it is applied.
#[rustfmt::skip]
const OPTIONS: &[(&str, &str, Setter)] = &[
    ("seed", "NUMBER", |o, v| set(&mut o.seed, number(v))),
    ("speed", "max, or a factor from 0 to 1000", |o, v| set(&mut o.speed, speed(v))),
    ("serial", "1 to 10 letters or digits", |o, v| set(&mut o.serial, serial(v))),
    ("sha", "8 hex digits", |o, v| set(&mut o.sha, u32::from_str_radix(v, 16).ok())),
    ("dna", "a 64-bit number", |o, v| set(&mut o.dna, number(v))),
    ("gateware", "MAJOR.MINOR", |o, v| set(&mut o.version, Version::parse(v))),
    ("without", "a capability, such as clean_frame", |o, v| add(&mut o.without, Capability::from_name(v))),
    ("dead", "a 32-bit lane mask", |o, v| set(&mut o.lane_faults.dead, number(v))),
    ("slots", "an 8-bit slot mask", |o, v| set(&mut o.slots, number(v))),
    ("buffer", "endless, deep, shallow, or at least 64 bytes", |o, v| set(&mut o.buffer, buffer(v))),
    ("hum", "HERTZ+MICROVOLTS, such as 50+200uV", |o, v| set(&mut o.artifacts.hum, pair(v, |v| real(v, 1.0..=1000.0), microvolts).map(Some))),
    ("shared", "MICROVOLTS, such as 20uV", |o, v| set(&mut o.artifacts.shared_microvolts, microvolts(v))),
    ("noisy", CHANNEL, |o, v| bad_channel(o, v, ChannelFault::Noisy)),
    ("flat", CHANNEL, |o, v| bad_channel(o, v, ChannelFault::Flat)),
    ("saturated", CHANNEL, |o, v| bad_channel(o, v, ChannelFault::Saturated)),
    ("bursts", "COUNT+INTERVAL, up to 16 and 1s, such as 5+4ms", |o, v| set(&mut o.burst, pair(v, |v| within(v, 1..=16), short_ticks))),
    ("evoked", "LINE+LATENCY, a line from 1 to 16 and up to 1s, such as 1+8ms", |o, v| set(&mut o.evoked, pair(v, |v| within(v, 1..=ttl::LINES).map(|line| line - 1), short_ticks).map(Some))),
    ("play", "FILE+CHANNELS, up to 1024, such as signal.i16+64", |o, v| set(&mut o.play, pair(v, |v| Some(v.into()), |v| within(v, 1..=1024)).map(Some))),
    ("drop", FRAMES, |o, v| pick(&mut o.samples.drop, v)),
    ("corrupt", FRAMES, |o, v| pick(&mut o.samples.corrupt, v)),
    ("wild", FRAMES, |o, v| pick(&mut o.samples.wild, v)),
    ("drop_digital", FRAMES, |o, v| pick(&mut o.digital.drop, v)),
    ("corrupt_digital", FRAMES, |o, v| pick(&mut o.digital.corrupt, v)),
    ("wild_digital", FRAMES, |o, v| pick(&mut o.digital.wild, v)),
    ("wild_by", "random, or a time such as 1h or -50ms", |o, v| set(&mut o.wild_by, wild_by(v))),
    ("drift", "parts per million, from -100000 to 100000", |o, v| set(&mut o.drift_ppm, real(v, -1e5..=1e5))),
    ("power", "never, or a time such as 600ms", |o, v| set(&mut o.power, duration(v))),
    ("half_scale", "a 32-bit lane mask", |o, v| set(&mut o.lane_faults.half_scale, number(v))),
    ("taps", "LOW-HIGH, such as 4-7", |o, v| set(&mut o.good_taps, taps(v))),
    ("rhd2132", "an 8-bit slot mask", |o, v| set(&mut o.lane_faults.repeating, number(v).map(ddr_lanes))),
    ("lose_status", REPLIES, |o, v| pick(&mut o.status_replies.lose, v)),
    ("lose_data", REPLIES, |o, v| pick(&mut o.data_replies.lose, v)),
    ("delay_status", REPLIES, |o, v| pick(&mut o.status_replies.delay, v)),
    ("delay_data", REPLIES, |o, v| pick(&mut o.data_replies.delay, v)),
    ("delay_by", "a time such as 100ms", |o, v| set(&mut o.delay_by, duration(v))),
    ("stale_lease", "on or off", |o, v| set(&mut o.stale_lease, switch(v))),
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

impl FromStr for SimOptions {
    type Err = SimOptionsError;

    fn from_str(text: &str) -> Result<Self, SimOptionsError> {
        let mut options = Self {
            text: text.into(),
            ..Self::default()
        };
        for option in text.split(',').map(str::trim).filter(|o| !o.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let expected = match OPTIONS.iter().find(|known| known.0 == name) {
                Some((_, _, apply)) if apply(&mut options, value).is_some() => continue,
                Some((_, form, _)) => format!("{name}= with {form}"),
                None => format!(
                    "one of {}",
                    Vec::from_iter(OPTIONS.iter().map(|known| known.0)).join(", ")
                ),
            };
            let option = option.into();
            return Err(SimOptionsError { option, expected });
        }
        if let Some((path, channels)) = &options.play {
            let unusable = |error| SimOptionsError {
                option: format!("play={path}+{channels}"),
                expected: format!("a file of interleaved i16 codes ({error})"),
            };
            options.playback = Some(Playback::load(path, *channels).map_err(unusable)?);
        }
        Ok(options)
    }
}

impl SimOptions {
    /// One line for each option, with the form of its value.
    pub fn help() -> String {
        let lines = OPTIONS
            .iter()
            .map(|(name, form, _)| format!("  {name:<16} {form}"));
        Vec::from_iter(lines).join("\n")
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
            Capability::Ddr3 => self.buffer.is_none_or(|bytes| bytes > SHALLOW_BYTES as u64),
            _ => true,
        };
        is_built && !self.without.contains(&capability)
    }
}

fn set<T>(field: &mut T, value: Option<T>) -> Option<()> {
    value.map(|value| *field = value)
}

fn add<T>(list: &mut Vec<T>, value: Option<T>) -> Option<()> {
    value.map(|value| list.push(value))
}

fn speed(text: &str) -> Option<Speed> {
    if text == "max" {
        return Some(Speed::Max);
    }
    real(text, 0.0..=1000.0).map(Speed::Times)
}

fn buffer(text: &str) -> Option<Option<u64>> {
    match text {
        "endless" => Some(None),
        "deep" => Some(Some(64 << 20)),
        "shallow" => Some(Some(SHALLOW_BYTES as u64)),
        _ => number(text).filter(|&bytes| bytes >= 64).map(Some),
    }
}

fn bad_channel(options: &mut SimOptions, text: &str, fault: ChannelFault) -> Option<()> {
    let index = within(text, 0..=1023)?;
    add(&mut options.artifacts.bad_channels, Some((index, fault)))
}

/// The odd lanes of the slots in a mask.
fn ddr_lanes(slots: u8) -> u32 {
    lanes_in(slots.into()).fold(0, |lanes, slot| lanes | 0b1010 << (4 * slot))
}

fn taps(text: &str) -> Option<RangeInclusive<u32>> {
    let (low, high) = text.split_once('-')?;
    let low = within(low, 0..=15)?;
    Some(low..=within(high, low..=15)?)
}

fn wild_by(text: &str) -> Option<Option<i64>> {
    match text {
        "random" => Some(None),
        _ => signed_ticks(text).map(Some),
    }
}
