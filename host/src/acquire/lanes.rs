//! Choosing lanes, and finding those that have a chip.

use std::str::FromStr;
use std::time::Duration;

use super::{Settings, Supplies};
use crate::contract::Stream;
use crate::device::{Device, Error, Setup};
use crate::frame::{Frame, Kind, LaneId};
use crate::link::Pace;
use crate::signal::mask_of_names;

/// A probe looks at this many frames. Even a shorted input's noise would show in fewer.
const PROBE_FRAMES: usize = 16;
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

/// The lanes to acquire, each of 32 amplifier channels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lanes {
    /// Those that are running, or else those that [`Device::live_lanes`] finds.
    #[default]
    Auto,
    /// All 32.
    All,
    /// Those whose bits are set.
    Mask(u32),
}

impl FromStr for Lanes {
    type Err = Error;

    /// Reads `auto`, `all`, or a mask in decimal, `0x` hexadecimal or `0b` binary, or names such as
    /// `s0u0-s0u3,s1u0,s2`.
    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.to_ascii_lowercase();
        let mask = match (lower.as_str(), lower.split_at_checked(2)) {
            ("auto", _) => return Ok(Self::Auto),
            ("all", _) => return Ok(Self::All),
            (_, Some(("0x", digits))) => u32::from_str_radix(digits, 16),
            (_, Some(("0b", digits))) => u32::from_str_radix(digits, 2),
            (digits, _) => digits.parse(),
        };
        mask.ok()
            .or_else(|| mask_of_names(text))
            .filter(|&mask| mask != 0)
            .map(Self::Mask)
            .ok_or_else(|| {
                Error::Argument("lanes are auto, all, names such as s0u0-s0u3,s1u0, or a mask from 0x1 to 0xffffffff".into())
            })
    }
}

impl Lanes {
    /// `None` for [`Auto`](Self::Auto).
    pub(crate) fn mask(self) -> Option<u32> {
        match self {
            Self::Auto => None,
            Self::All => Some(u32::MAX),
            Self::Mask(mask) => Some(mask),
        }
    }

    pub(crate) fn agree_with(self, running: u32) -> Result<(), Error> {
        match self.mask() {
            Some(asked) if asked != running => Err(Error::OtherLanes { running, asked }),
            _ => Ok(()),
        }
    }
}

impl Device {
    /// The mask of the lanes that have a chip, found by a short capture. A lane is left out only if
    /// every one of its rows reads a constant 0x0000 or 0xffff. Finding none is an error.
    pub fn live_lanes(&self) -> Result<u32, Error> {
        match Supplies::of(self) {
            Some(supplies) => Ok(supplies.lane_mask()?.unwrap_or(u32::MAX)),
            None => self.probe_lanes(&mut *self.prepare(Stream::Samples)?),
        }
    }

    /// The mask that the samples stream is running with, if it is.
    pub fn running_lanes(&self) -> Option<u32> {
        match Supplies::of(self) {
            Some(supplies) => supplies.lane_mask().ok()?,
            None => Some(self.running(Stream::Samples).ok()??.1.lane_mask),
        }
    }

    /// The mask that a start with these lanes would get, or `None` if the lanes are a recording's.
    pub fn lanes_for(&self, lanes: Lanes) -> Result<Option<u32>, Error> {
        match (self.running_lanes(), Supplies::of(self), lanes) {
            (Some(running), ..) => lanes.agree_with(running).map(|()| Some(running)),
            (_, Some(_), Lanes::Mask(_)) => Err(Error::Argument(
                "this link's lanes are fixed, so give no mask".into(),
            )),
            (_, Some(_), _) => Ok(None),
            _ => lanes.mask().map_or_else(|| self.live_lanes(), Ok).map(Some),
        }
    }

    pub(super) fn probe_lanes(&self, setup: &mut Setup) -> Result<u32, Error> {
        if self.worker().pace() == Pace::Recorded {
            return Ok(u32::MAX);
        }
        let everything = self.probe(setup, u32::MAX)?;
        let live: Vec<_> = everything
            .iter()
            .copied()
            .filter(|lane| lane.is_live)
            .collect();
        match live.len() {
            0 => return Err(Error::NoLanes),
            count if count == everything.len() => return Ok(u32::MAX),
            _ => {}
        }
        // Bits probably follow the order of the lane ids. The contract does not say so, and a
        // wrong guess would drop a headstage, so it is checked.
        let positions = everything.iter().zip(0..u32::BITS);
        let guess = positions.fold(0, |mask, (lane, bit)| mask | u32::from(lane.is_live) << bit);
        if guess != 0 && self.probe(setup, guess)? == live {
            return Ok(guess);
        }
        let mut mask = 0;
        for bit in 0..everything.len().min(32) {
            let is_live = self.probe(setup, 1 << bit)?.iter().any(|lane| lane.is_live);
            mask |= u32::from(is_live) << bit;
        }
        (mask != 0).then_some(mask).ok_or(Error::NoLanes)
    }

    fn probe(&self, setup: &mut Setup, mask: u32) -> Result<Vec<Probed>, Error> {
        let settings = Settings {
            buffer: Duration::ZERO,
            ..Settings::default()
        };
        let mut reader = self.start_verified(setup, Stream::Samples, mask, &settings)?;
        let ids = reader.layout().lane_ids.iter();
        let mut lanes: Vec<_> = ids.map(|&id| Probed { id, is_live: false }).collect();
        let mut first = Vec::new();
        let mut left = PROBE_FRAMES;
        while left > 0 {
            let chunk = reader.read_frames(left, PROBE_TIMEOUT, |block| {
                for frame in block.frames() {
                    mark_live(&frame, &mut first, &mut lanes);
                }
            })?;
            match chunk {
                Some(chunk) if chunk.frames > 0 => left -= chunk.frames,
                _ => break,
            }
        }
        Ok(lanes)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Probed {
    id: LaneId,
    is_live: bool,
}

/// Marks each lane with a code that is not 0x0000 or 0xffff, or differs from the `first` frame's.
fn mark_live(frame: &Frame, first: &mut Vec<u8>, lanes: &mut [Probed]) {
    let Ok(section) = frame.section(Kind::RHD_MATRIX) else {
        return;
    };
    if first.is_empty() {
        first.extend_from_slice(section.body());
    }
    let codes = section.body().chunks_exact(2).zip(first.chunks_exact(2));
    for ((code, before), lane) in codes.zip((0..lanes.len()).cycle()) {
        lanes[lane].is_live |= code != before || !matches!(code, [0, 0] | [0xff, 0xff]);
    }
}
