//! A stretch of evenly spaced samples, and the conversions between its samples, ticks and seconds.

use std::fmt;

use crate::frame::{Cadence, LaneId, TICKS_PER_SECOND, TIMESTAMP_MODULUS};

/// Why a segment could not go on from the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Break {
    /// The stream was started again.
    NewRun,
    /// The cadence changed.
    Rate,
    /// The lanes changed.
    Lanes,
    /// Time went back, or did not advance by a period, and the frames after it went on from there.
    Disorder,
    /// More than 10 s are missing.
    LongGap,
    /// So many frames are lost that filling this gap too would pass the limit on filler.
    TooMuchFiller,
}

impl Break {
    /// Its name in JSON.
    pub fn token(self) -> &'static str {
        match self {
            Self::NewRun => "new_run",
            Self::Rate => "rate_change",
            Self::Lanes => "lane_change",
            Self::Disorder => "time_went_back",
            Self::LongGap => "long_gap",
            Self::TooMuchFiller => "too_much_loss",
        }
    }
}

impl fmt::Display for Break {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NewRun => "a new run",
            Self::Rate => "a change of rate",
            Self::Lanes => "a change of lanes",
            Self::Disorder => "a timestamp out of order",
            Self::LongGap => "a gap over 10 s",
            Self::TooMuchFiller => "more loss than can be filled",
        })
    }
}

/// Evenly spaced samples of one set of lanes. Lost frames keep their places, so sample `n` lies `n`
/// periods after the first.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Segment {
    /// Its place among the segments that were read, from 0.
    pub index: usize,
    /// Why it does not go on from the segment before. The first has none.
    pub cause: Option<Break>,
    /// Its timebase, from 0. The ticks of two segments can be compared only if this is the same.
    pub run: usize,
    /// The frames' `run_id`.
    pub run_id: u16,
    /// The time from one sample to the next.
    pub cadence: Cadence,
    /// All the lanes of its frames, including those of channels that were not chosen.
    pub lanes: Vec<LaneId>,
    /// The time of its first sample on the device's clock.
    pub first_tick: i64,
    /// The ticks from the recording's first sample to its own. Each run follows the last at once.
    pub start_ticks: i64,
    /// Its length, lost frames included.
    pub samples: u64,
    /// How many of those are lost frames.
    pub filled: u64,
    /// The frames lost right before it, if no earlier segment has them as its `lost_after`.
    pub lost_before: u64,
    /// The frames lost right after it, in a gap that is not filled.
    pub lost_after: u64,
}

impl Segment {
    /// Samples a second.
    pub fn rate_hz(&self) -> f64 {
        self.cadence.rate_hz()
    }

    /// The time of its first sample, from the recording's first.
    pub fn start_seconds(&self) -> f64 {
        seconds(self.start_ticks)
    }

    /// The time that it covers.
    pub fn duration_seconds(&self) -> f64 {
        self.samples as f64 / self.rate_hz()
    }

    /// The time of one of its samples, from the recording's first.
    pub fn seconds_of(&self, sample: u64) -> f64 {
        self.start_seconds() + sample as f64 / self.rate_hz()
    }

    /// The number of the sample nearest to a time from the recording's first sample, even if that
    /// lies outside the segment.
    pub fn sample_near(&self, seconds: f64) -> i64 {
        ((seconds - self.start_seconds()) * self.rate_hz()).round() as i64
    }

    /// The time of a tick of its run, from the recording's first sample.
    pub fn seconds_at(&self, tick: i64) -> f64 {
        seconds(self.elapsed_at(tick))
    }

    /// The time of one of its samples on the device's clock, rounded down.
    pub fn tick_of(&self, sample: u64) -> i64 {
        (self.first_tick).saturating_add(ticks_in(self.cadence, sample))
    }

    /// The number of its first sample at or after `tick`, even if that lies past its end.
    pub(crate) fn sample_from(&self, tick: i64) -> u64 {
        let ticks = u128::try_from(tick.saturating_sub(self.first_tick)).unwrap_or(0);
        let scaled = ticks * u128::from(self.cadence.tick_den());
        u64::try_from(scaled.div_ceil(self.cadence.tick_num().into())).unwrap_or(u64::MAX)
    }

    /// When the sample after its last was due, on the device's clock.
    pub(crate) fn end_tick(&self) -> i64 {
        self.tick_of(self.samples)
    }

    /// The ticks from the recording's first sample to a tick of its run.
    pub(crate) fn elapsed_at(&self, tick: i64) -> i64 {
        (self.start_ticks).saturating_add(tick.saturating_sub(self.first_tick))
    }

    /// The inverse of [`Self::elapsed_at`].
    pub(crate) fn tick_at(&self, elapsed: i64) -> i64 {
        (self.first_tick).saturating_add(elapsed.saturating_sub(self.start_ticks))
    }
}

/// The ticks in so many periods, rounded down.
pub(crate) fn ticks_in(cadence: Cadence, periods: u64) -> i64 {
    let ticks = u128::from(periods) * u128::from(cadence.tick_num());
    i64::try_from(ticks / u128::from(cadence.tick_den())).unwrap_or(i64::MAX)
}

/// The tick of `timestamp` that is closest to `near`, whichever side of a wrap it is on.
pub(crate) fn tick_near(near: i64, timestamp: u64) -> i64 {
    const SPARE_BITS: u32 = u64::BITS - TIMESTAMP_MODULUS.ilog2();
    near.saturating_add(timestamp.cast_signed().wrapping_sub(near) << SPARE_BITS >> SPARE_BITS)
}

pub(crate) fn seconds(ticks: i64) -> f64 {
    ticks as f64 / TICKS_PER_SECOND as f64
}
