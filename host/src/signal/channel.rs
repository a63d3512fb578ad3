//! What each column of samples is: its name, where it comes from and its scale.

use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::frame::{LaneId, RhdMatrix};

const PER_LANE: usize = RhdMatrix::CHANNELS_PER_LANE;

/// Microvolts a code, for each kind of row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scale {
    /// The amplifier channels, around code 32768.
    pub amplifier_microvolts: f64,
    /// The auxiliary ADC.
    pub aux_microvolts: f64,
    /// The supply voltage sensor.
    pub supply_microvolts: f64,
}

impl Scale {
    /// The scales of Intan's RHD2000 chips.
    pub const RHD2000: Self = Self {
        amplifier_microvolts: RhdMatrix::AMPLIFIER_MICROVOLTS,
        aux_microvolts: RhdMatrix::ADC_MICROVOLTS,
        supply_microvolts: RhdMatrix::SUPPLY_MICROVOLTS,
    };
}

/// What a channel measures on its chip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// One of its 32 amplifiers, from 0.
    Amplifier(u8),
    /// Its auxiliary ADC.
    Aux,
    /// Its temperature sensor.
    Temperature,
    /// Its supply voltage.
    Supply,
}

/// One column of samples. Its microvolts are `(code + zero_offset()) * microvolts_per_code`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Channel {
    /// The lane that it comes from.
    pub lane: LaneId,
    /// What it measures there.
    pub origin: Origin,
    /// The microvolts in one step of its code.
    pub microvolts_per_code: f64,
}

impl Channel {
    /// The amplifier channels of these lanes, in the order of a frame's samples.
    pub fn amplifiers(lanes: &[LaneId], scale: Scale) -> Vec<Self> {
        let origins = (0..PER_LANE as u8).map(Origin::Amplifier);
        let of_lane = |&lane| origins.clone().map(move |one| Self::new(lane, one, scale));
        lanes.iter().flat_map(of_lane).collect()
    }

    /// The three auxiliary channels of each lane that one of `channels` comes from.
    pub(crate) fn auxiliaries(channels: &[Self], scale: Scale) -> Vec<Self> {
        let mut lanes = Vec::from_iter(channels.iter().map(|channel| channel.lane));
        lanes.sort_unstable();
        lanes.dedup();
        let origins = [Origin::Aux, Origin::Temperature, Origin::Supply];
        let of_lane = |lane| origins.map(|origin| Self::new(lane, origin, scale));
        lanes.into_iter().flat_map(of_lane).collect()
    }

    /// One channel of a lane.
    pub fn new(lane: LaneId, origin: Origin, scale: Scale) -> Self {
        let microvolts_per_code = match origin {
            Origin::Amplifier(_) => scale.amplifier_microvolts,
            Origin::Aux | Origin::Temperature => scale.aux_microvolts,
            Origin::Supply => scale.supply_microvolts,
        };
        Self {
            lane,
            origin,
            microvolts_per_code,
        }
    }

    /// `s2u1c07` is slot 2, unit 1, amplifier 7, whichever other lanes were recorded. That lane's
    /// auxiliary channels are `s2u1aux`, `s2u1temp` and `s2u1supply`.
    pub fn name(&self) -> String {
        let lane = lane_name(self.lane);
        match self.origin {
            Origin::Amplifier(number) => format!("{lane}c{number:02}"),
            Origin::Aux => lane + "aux",
            Origin::Temperature => lane + "temp",
            Origin::Supply => lane + "supply",
        }
    }

    /// What to add to a code before scaling it: 0 for an amplifier, and 32,768 for an auxiliary
    /// channel, whose unsigned codes are shifted down to fit an `i16`.
    pub(crate) fn zero_offset(&self) -> u16 {
        match self.origin {
            Origin::Amplifier(_) => 0,
            _ => RhdMatrix::MIDPOINT,
        }
    }
}

/// `s2u1` is slot 2, unit 1.
pub fn lane_name(lane: LaneId) -> String {
    // Not `LaneId::slot`, so that ids outside the RHD block get names of their own too.
    format!("s{}u{}", lane.0 / 16, lane.unit())
}

/// A list of channels such as `0-15,40,s1u2,s3u0c07`: indices, ranges of indices with both ends,
/// lanes by name and channels by name. They keep that order, and a repeat is left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Channels(Vec<Choice>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Choice {
    Indices(RangeInclusive<usize>),
    Named(LaneId, RangeInclusive<usize>),
}

impl Channels {
    /// The channels at these indices among those of `lanes`. Each may be chosen only once.
    pub fn at(indices: &[usize], lanes: &[LaneId]) -> Result<Self, Error> {
        let named = |&index: &usize| {
            let missing = || no_such_channel(&format!("channel {index}"), lanes);
            let (lane, channel) = (lanes.get(index / PER_LANE), index % PER_LANE);
            Ok(Choice::Named(*lane.ok_or_else(missing)?, channel..=channel))
        };
        let channels = Self(indices.iter().map(named).collect::<Result<_, Error>>()?);
        match !indices.is_empty() && channels.resolve(lanes)?.len() == indices.len() {
            true => Ok(channels),
            false => Err(Error::argument(
                "choose at least one channel, and none twice",
            )),
        }
    }

    /// The chosen channels' indices among the amplifier channels of `lanes`.
    pub fn resolve(&self, lanes: &[LaneId]) -> Result<Vec<usize>, Error> {
        let count = lanes.len() * PER_LANE;
        let mut taken = vec![false; count];
        let mut chosen = Vec::new();
        for choice in &self.0 {
            let indices = match choice {
                Choice::Indices(range) if *range.end() < count => range.clone(),
                Choice::Indices(range) => {
                    return Err(no_such_channel(&format!("channel {}", range.end()), lanes));
                }
                Choice::Named(lane, range) => {
                    let position = lanes.iter().position(|found| found == lane);
                    let missing = || no_such_channel(&lane_name(*lane), lanes);
                    let first = position.ok_or_else(missing)? * PER_LANE;
                    first + range.start()..=first + range.end()
                }
            };
            chosen.extend(indices.filter(|&index| !std::mem::replace(&mut taken[index], true)));
        }
        Ok(chosen)
    }

    /// The chosen amplifier channels of `lanes`, or all of them if there is no `choice`.
    pub fn of(
        choice: Option<&Self>,
        lanes: &[LaneId],
        scale: Scale,
    ) -> Result<Vec<Channel>, Error> {
        let all = Channel::amplifiers(lanes, scale);
        let Some(choice) = choice else {
            return Ok(all);
        };
        Ok(Vec::from_iter(
            choice.resolve(lanes)?.into_iter().map(|index| all[index]),
        ))
    }
}

pub(super) fn no_such_channel(asked: &str, lanes: &[LaneId]) -> Error {
    let all = Channel::amplifiers(lanes, Scale::RHD2000);
    Error::argument(match (all.first(), all.last()) {
        (Some(first), Some(last)) => format!(
            "{asked} is not among the channels, which are 0-{} ({} to {})",
            all.len() - 1,
            first.name(),
            last.name()
        ),
        _ => format!("{asked} is not among the channels, as there are none"),
    })
}

impl FromStr for Channels {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self, Error> {
        let choices = list.split(',').map(str::trim).map(|item| {
            parse_choice(&item.to_ascii_lowercase()).ok_or_else(|| {
                Error::argument(format_args!(
                    "{item:?} is not an index (5), a rising range (0-15), a lane (s0u1) or a \
                     channel's name (s0u1c05)"
                ))
            })
        });
        choices.collect::<Result<_, _>>().map(Self)
    }
}

fn parse_choice(item: &str) -> Option<Choice> {
    let Some(name) = item.strip_prefix('s') else {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
        return (!range.is_empty()).then_some(Choice::Indices(range));
    };
    let (slot, rest) = name.split_once('u')?;
    let (unit, channels) = match rest.split_once('c') {
        Some((unit, channel)) => (unit, channel.parse().map(|one| one..=one).ok()?),
        None => (rest, 0..=PER_LANE - 1),
    };
    let unit = unit.parse().ok().filter(|&unit: &u16| unit < 16)?;
    let lane = LaneId(slot.parse::<u16>().ok()?.checked_mul(16)? + unit);
    (*channels.end() < PER_LANE).then_some(Choice::Named(lane, channels))
}
