//! What is to be done to a signal, and the stages that do it.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::band::{self, Causal, ZeroPhase};
use super::butterworth::Butterworth;
use super::decimate::{self, Decimator};
use super::notch::{self, Notch};
use super::reference::Referencer;
use super::spread::spread;
use super::stage::{Run, Stage};
use super::stretch::Mirror;
use crate::error::Error;
use crate::frame::LaneId;
use crate::simd::GROUP;
use crate::threads::cores;

const MAX_CHANNELS: usize = 1 << 15;
const MAX_DECIMATION: u32 = 1000;
/// The most that a band of zero phase may hold in memory.
const MAX_HELD_BYTES: f64 = (4u64 << 30) as f64;
/// Below this share of the rate, even `f64` does not hold a filter's poles well enough.
const LEAST_EDGE: f64 = 1e-6;
/// A band from here up stops hum and slow waves, and forgets a spike within a few milliseconds.
const SPIKE_BAND_HZ: f64 = 150.0;

/// The frequencies that a Butterworth filter of order 5 passes, written `300-6000`, `300-` or
/// `-300`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Band {
    /// The lower edge, if there is one.
    pub low_hz: Option<f64>,
    /// The upper edge, if there is one.
    pub high_hz: Option<f64>,
}

impl FromStr for Band {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let edge = |edge: &str| match edge.trim() {
            "" => Some(None),
            hz => hz.parse().ok().map(Some),
        };
        let edges = text
            .split_once('-')
            .and_then(|(low, high)| edge(low).zip(edge(high)));
        let (low_hz, high_hz) = edges.ok_or_else(|| {
            Error::argument(format_args!(
                "{text:?} is not a band in Hz, such as 300-6000, 300- or -300"
            ))
        })?;
        Self { low_hz, high_hz }.checked()
    }
}

impl Band {
    fn edges(self) -> impl Iterator<Item = f64> {
        self.low_hz.into_iter().chain(self.high_hz)
    }

    fn checked(self) -> Result<Self, Error> {
        let rises = self.edges().is_sorted_by(|low, high| low < high);
        match self.edges().count() > 0 && rises && self.edges().all(|hz| hz > 0.0 && hz.is_finite())
        {
            true => Ok(self),
            false => Err(Error::argument(
                "a band needs one or two edges above 0 Hz, the lower first: 300-6000, 300- or -300",
            )),
        }
    }
}

impl fmt::Display for Band {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.low_hz, self.high_hz) {
            (Some(low), Some(high)) => write!(f, "band-pass {low}-{high} Hz"),
            (Some(low), None) => write!(f, "high-pass {low} Hz"),
            (None, high) => write!(f, "low-pass {} Hz", high.unwrap_or(f64::INFINITY)),
        }
    }
}

/// What is subtracted from each channel, frame by frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reference {
    /// The channels' mean.
    Mean,
    /// Their median, which a large spike or a bad channel hardly moves.
    Median,
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name.to_ascii_lowercase().as_str() {
            "mean" => Ok(Self::Mean),
            "median" => Ok(Self::Median),
            _ => Err(Error::argument(format_args!(
                "the reference is mean or median, not {name:?}"
            ))),
        }
    }
}

/// What is done to amplifier channels, in the order of the fields. The default does nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Filters {
    /// Keeps one row in so many, after an anti-alias filter that shifts no time.
    pub decimate: Option<u32>,
    /// Removes hum at this frequency, and at its harmonics below 1 kHz.
    pub notch_hz: Option<f64>,
    /// Passes these frequencies.
    pub band: Option<Band>,
    /// Subtracts what the channels have in common. Flat channels take no part.
    pub reference: Option<Reference>,
    /// Gives each lane a reference of its own. It is refused without a `reference`.
    pub per_lane: bool,
    /// Makes the notch and the band look only at the past, so that live rows come out at once.
    /// Otherwise they have zero phase. [`Filtered`](super::Filtered) sets it for a live source.
    pub causal: bool,
}

impl Filters {
    /// Whether they do nothing.
    pub fn is_empty(&self) -> bool {
        self.factor() == 1
            && self.notch_hz.is_none()
            && self.band.is_none()
            && self.reference.is_none()
            && !self.per_lane
    }

    /// How many rows go in for each that comes out.
    pub fn factor(&self) -> usize {
        self.decimate.unwrap_or(1) as usize
    }

    /// Each filter in words, in their order.
    pub(crate) fn steps(&self) -> Vec<String> {
        let phase = if self.causal { "causal" } else { "zero phase" };
        let scope = if self.per_lane {
            "of each lane"
        } else {
            "of all channels"
        };
        let steps = [
            (self.factor() > 1).then(|| format!("decimated by {} (anti-alias FIR)", self.factor())),
            (self.notch_hz).map(|hz| format!("notch at {hz} Hz and its harmonics ({phase})")),
            (self.band).map(|band| format!("{band} (Butterworth, order 5, {phase})")),
            self.reference.map(|kind| match kind {
                Reference::Mean => format!("mean reference {scope}"),
                Reference::Median => format!("median reference {scope}"),
            }),
        ];
        steps.into_iter().flatten().collect()
    }
}

/// A sentence for an output's metadata.
impl fmt::Display for Filters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.steps() {
            steps if steps.is_empty() => f.write_str("none"),
            steps => f.write_str(&steps.join(", then ")),
        }
    }
}

/// The stages that filter one segment.
pub(super) struct Chain {
    pub channels: usize,
    stages: Vec<Box<dyn Stage>>,
    /// How many of them decimate.
    decimators: usize,
    /// How many of them have been told that their input has ended, if the chain's has.
    finished: Option<usize>,
    /// How many frames of input, before an output and after it, can affect it.
    pub reach: usize,
}

impl Chain {
    /// `lanes` has the lane of each channel.
    pub(super) fn new(filters: &Filters, lanes: &[LaneId], rate_hz: f64) -> Result<Self, Error> {
        let (channels, causal) = (lanes.len(), filters.causal);
        if !(1..=MAX_CHANNELS).contains(&channels) {
            return Err(Error::argument(format_args!(
                "a filter takes 1 to {MAX_CHANNELS} amplifier channels, not {channels}"
            )));
        } else if !(1..=MAX_DECIMATION).contains(&filters.decimate.unwrap_or(1)) {
            return Err(Error::argument(format_args!(
                "cannot decimate by {}: choose a factor from 1 to {MAX_DECIMATION}",
                filters.factor()
            )));
        } else if filters.per_lane && filters.reference.is_none() {
            return Err(Error::argument(
                "per_lane needs a reference: choose mean or median",
            ));
        }
        // The caller's thread is busy too. A causal row must not wait for a batch to fill.
        let threads = if causal { 0 } else { cores() - 1 };
        let (mut stages, mut reach, mut factor) = (Vec::<Box<dyn Stage>>::new(), 0, 1);
        for step in decimate::steps(filters.factor()) {
            let make = |channels| Ok(Box::new(Decimator::new(step, channels, causal)) as _);
            // The second step runs at a low rate, and is not worth threads.
            let stage = match factor {
                1 => spread(channels, threads, make)?,
                _ => make(channels)?,
            };
            reach += factor * stage.reach();
            factor *= step.factor;
            stages.push(stage);
        }
        let (decimators, rate_hz) = (stages.len(), rate_hz / factor as f64);
        if let Some(hz) = filters.notch_hz {
            let make = |channels| notch_stage(hz, rate_hz, channels, causal);
            // Beside the notch the caller has little to do, so its core is used too.
            stages.push(spread(channels, threads + threads.min(1), make)?);
        }
        if let Some(band) = filters.band {
            let make = |channels| band_stage(band.checked()?, rate_hz, channels, causal);
            stages.push(spread(channels, threads, make)?);
        }
        if let Some(kind) = filters.reference {
            let sets = lanes
                .iter()
                .map(|lane| if filters.per_lane { lane.0 } else { 0 });
            stages.push(Box::new(Referencer::new(kind, sets.collect(), causal)?));
        }
        reach += factor
            * stages[decimators..]
                .iter()
                .map(|stage| stage.reach())
                .sum::<usize>();
        Ok(Self {
            channels,
            stages,
            decimators,
            finished: None,
            reach,
        })
    }

    pub(super) fn push(&mut self, first: i64, codes: &[i16]) {
        self.preview(0, first, codes);
        self.stages[0].push(first, codes);
    }

    pub(super) fn finish(&mut self) {
        self.finished.get_or_insert(0);
    }

    pub(super) fn pull(&mut self) -> Option<Run> {
        self.pull_from(self.stages.len() - 1)
    }

    /// Takes the input of `stage`, and shows it to the last stage if it has just been decimated.
    fn preview(&mut self, stage: usize, first: i64, codes: &[i16]) {
        if stage == self.decimators {
            let last = self.stages.len() - 1;
            self.stages[last].preview(first, codes);
        }
    }

    /// Moves one run at a time, so that it passes all stages while it is in cache.
    fn pull_from(&mut self, stage: usize) -> Option<Run> {
        loop {
            if let Some(run) = self.stages[stage].pull() {
                return Some(run);
            }
            match stage
                .checked_sub(1)
                .and_then(|before| self.pull_from(before))
            {
                Some(run) => {
                    self.preview(stage, run.first, &run.codes);
                    self.stages[stage].push_run(run);
                }
                None if self.finished == Some(stage) => {
                    self.stages[stage].finish();
                    self.finished = Some(stage + 1);
                }
                None => return None,
            }
        }
    }
}

fn notch_stage(
    hz: f64,
    rate_hz: f64,
    channels: usize,
    causal: bool,
) -> Result<Box<dyn Stage>, Error> {
    if !(40.0..=70.0).contains(&hz) {
        Err(Error::argument(format_args!(
            "a notch is for mains hum at 50 or 60 Hz, not {hz} Hz"
        )))
    } else if notch::harmonics(hz, rate_hz) == 0 || rate_hz > 1e6 {
        Err(Error::argument(format_args!(
            "{rate_hz:.1} S/s cannot hold a notch at {hz} Hz: decimate less, or leave the notch out"
        )))
    } else {
        Ok(Box::new(Notch::new(hz, rate_hz, channels, causal)))
    }
}

fn band_stage(
    band: Band,
    rate_hz: f64,
    channels: usize,
    causal: bool,
) -> Result<Box<dyn Stage>, Error> {
    let share = |hz: f64| hz / rate_hz;
    if !band
        .edges()
        .all(|hz| (LEAST_EDGE..0.5).contains(&share(hz)))
    {
        return Err(Error::argument(format_args!(
            "{rate_hz:.1} S/s cannot hold a {band}: its edges must lie from {:.2e} Hz to below \
             {:.1} Hz, which is half the rate",
            LEAST_EDGE * rate_hz,
            rate_hz / 2.0
        )));
    }
    let design = Butterworth::new(band.low_hz.map(share), band.high_hz.map(share));
    let frame_bytes = 2 * channels.next_multiple_of(GROUP) + 4 * GROUP;
    let bytes = band::held_frames(band::margin(&design)) as f64 * frame_bytes as f64;
    if !causal && bytes > MAX_HELD_BYTES {
        return Err(Error::argument(format_args!(
            "a {band} settles so slowly that {channels} channels at {rate_hz:.0} S/s would need \
             {:.0} GB of memory: decimate, or take fewer channels at a time",
            bytes / 1e9
        )));
    }
    // A straight line can stand for an eighth of the slowest wave that the filter cares about.
    let lowest = band.edges().next().unwrap_or(rate_hz);
    let bridge = ((rate_hz / lowest / 8.0).min(rate_hz) as usize).max(2);
    let mirror = match band.low_hz {
        Some(SPIKE_BAND_HZ..) => Mirror::UpsideDown,
        _ => Mirror::Tilted(((rate_hz / lowest / 2.0) as usize).max(3)),
    };
    Ok(match (causal, design.suits_f32()) {
        (true, true) => Box::new(Causal::<f32>::new(design, channels, bridge)),
        (true, false) => Box::new(Causal::<f64>::new(design, channels, bridge)),
        (false, true) => Box::new(ZeroPhase::<f32>::new(design, channels, bridge, mirror)),
        (false, false) => Box::new(ZeroPhase::<f64>::new(design, channels, bridge, mirror)),
    })
}
