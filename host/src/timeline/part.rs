//! Which channels and which stretch of a recording to take.

use std::ops::{Range, RangeInclusive};
use std::str::FromStr;
use std::time::Duration;

use super::TimelineError;
use crate::frame::{LaneId, RhdMatrix, TICKS_PER_SECOND};

const PER_LANE: usize = RhdMatrix::CHANNELS_PER_LANE;

/// A part of a recording. The default is all of it.
#[derive(Clone, Debug, Default)]
pub struct Part {
    /// The channels, or `None` for all.
    pub channels: Option<Channels>,
    /// The time from the recording's first sample. Gaps count, and runs follow each other at once.
    pub start: Duration,
    /// The length, or `None` to go on to the end.
    pub duration: Option<Duration>,
}

impl Part {
    /// The part in ticks from the recording's first sample. An open end is `i64::MAX`.
    pub(super) fn ticks(&self) -> Range<i64> {
        let ticks = |time: Duration| {
            let ticks =
                (time.as_nanos() * u128::from(TICKS_PER_SECOND) + 500_000_000) / 1_000_000_000;
            i64::try_from(ticks).unwrap_or(i64::MAX)
        };
        let start = ticks(self.start);
        start..start.saturating_add(self.duration.map_or(i64::MAX, ticks))
    }

    /// The chosen channels' indices in a segment of these lanes, which begins at `seconds`.
    pub(crate) fn resolve(
        &self,
        lanes: &[LaneId],
        seconds: f64,
    ) -> Result<Vec<usize>, TimelineError> {
        let count = lanes.len() * PER_LANE;
        let Some(Channels(choices)) = &self.channels else {
            return Ok((0..count).collect());
        };
        let missing = |channel| TimelineError::NoSuchChannel {
            channel,
            seconds,
            count,
            first: channel_name(lanes, 0),
            last: channel_name(lanes, count - 1),
        };
        let mut taken = vec![false; count];
        let mut chosen = Vec::new();
        for choice in choices {
            let indices = match choice {
                Choice::Indices(range) if *range.end() < count => range.clone(),
                Choice::Indices(range) => return Err(missing(format!("channel {}", range.end()))),
                Choice::Named(lane, range) => {
                    let position = lanes.iter().position(|found| found == lane);
                    let first = position.ok_or_else(|| missing(lane_name(*lane)))? * PER_LANE;
                    first + range.start()..=first + range.end()
                }
            };
            chosen.extend(indices.filter(|&index| !std::mem::replace(&mut taken[index], true)));
        }
        Ok(chosen)
    }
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

/// A list of channels holds something that names none.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not an index (5), a rising range (0-15), a lane (s0u1) or a channel's name (s0u1c05)"
)]
pub struct ChannelsError(String);

impl FromStr for Channels {
    type Err = ChannelsError;

    fn from_str(list: &str) -> Result<Self, ChannelsError> {
        let choices = list.split(',').map(str::trim).map(|item| {
            parse_choice(&item.to_ascii_lowercase()).ok_or_else(|| ChannelsError(item.to_owned()))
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

/// The name of the channel at `index` in frames of these lanes: `s2u1c07` is slot 2, unit 1,
/// channel 7. It stays the same whichever other lanes were recorded.
///
/// # Panics
///
/// If the lanes have no such channel.
pub fn channel_name(lanes: &[LaneId], index: usize) -> String {
    format!(
        "{}c{:02}",
        lane_name(lanes[index / PER_LANE]),
        index % PER_LANE
    )
}

pub(crate) fn lane_name(lane: LaneId) -> String {
    // Not `LaneId::slot`, so that ids outside the RHD block get names of their own too.
    format!("s{}u{}", lane.0 / 16, lane.unit())
}
