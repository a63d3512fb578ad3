//! Threshold crossings from amplifier samples.
//!
//! `search` drives the work. `filter` filters the frames as `design` says, and `finder` finds their
//! peaks. `shape` tells a peak from the filter's ringing, and `peaks` holds it until `noise` has
//! measured the time around it.

mod burst;
mod design;
mod filter;
mod finder;
mod history;
mod noise;
mod peaks;
mod ring;
mod search;
mod shape;
mod sharded;
mod tracker;

use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use design::Design;
pub(super) use design::LEAST_RATE_HZ;
use search::Search;
pub(crate) use search::bridged_frames;
pub(crate) use sharded::Detectors;

use crate::error::{Error, ErrorKind};
use crate::frame::{LaneId, RhdMatrix, TICKS_PER_SECOND, TIMESTAMP_MODULUS};
use crate::signal::{Origin, Samples, Signal};

const MAX_CHANNELS: usize = 1 << 16;

/// The node id of a lane's channel: `lane id * 32 + channel`. A digital line is its lane's channel 0.
pub fn node_id(lane: LaneId, channel: usize) -> u64 {
    u64::from(lane.0) * RhdMatrix::CHANNELS_PER_LANE as u64 + channel as u64
}

/// The node id of each amplifier channel of `lanes`, in the order of a frame's samples.
pub fn node_ids(lanes: &[LaneId]) -> Vec<u64> {
    let channels = |&lane| (0..RhdMatrix::CHANNELS_PER_LANE).map(move |at| node_id(lane, at));
    lanes.iter().flat_map(channels).collect()
}

/// The node id of each of a source's channels, which must all be amplifiers.
pub fn amplifier_ids(signal: &Signal) -> Result<Vec<u64>, Error> {
    let ids = signal.channels.iter().map(|channel| match channel.origin {
        Origin::Amplifier(number) => Ok(node_id(channel.lane, number.into())),
        _ => Err(Error::argument(format_args!(
            "{} is no amplifier, and has no spikes: leave it out",
            channel.name()
        ))),
    });
    ids.collect()
}

/// Which way a spike points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sign {
    /// Troughs, as most extracellular spikes are. Its name is `neg`.
    #[default]
    Negative,
    /// Crests. Its name is `pos`.
    Positive,
    /// Either. A spike is then one event, at its larger peak. Its name is `both`.
    Both,
}

impl FromStr for Sign {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name.to_ascii_lowercase().as_str() {
            "neg" => Ok(Self::Negative),
            "pos" => Ok(Self::Positive),
            "both" => Ok(Self::Both),
            _ => Err(Error::argument(format_args!(
                "the sign is neg, pos or both, not {name:?}"
            ))),
        }
    }
}

/// What counts as a spike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// The lower edge of the pass band, where the amplitude is halved. 300 Hz by default.
    pub low_hz: f64,
    /// The upper edge, which is met as nearly as the rate allows. 6,000 Hz by default.
    pub high_hz: f64,
    /// How far from zero a peak must reach, in standard deviations of the noise. 5 by default.
    pub threshold: f64,
    /// Of a channel's peaks this close together, only the largest counts. 1 ms by default.
    pub dead_time: Duration,
    /// Which way a spike points. Down by default.
    pub sign: Sign,
    /// Gives each spike at most 1 ms after its peak, instead of 20 ms. The filter then sees less of
    /// what follows, so amplitudes are smaller, and the first peak in a dead time counts.
    pub live: bool,
    /// Keeps each spike's [waveform](Detector::waveform).
    pub waveforms: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            low_hz: 300.0,
            high_hz: 6000.0,
            threshold: 5.0,
            dead_time: Duration::from_millis(1),
            sign: Sign::Negative,
            live: false,
            waveforms: false,
        }
    }
}

impl Settings {
    /// How many frames before a spike, and how many after it, can affect it.
    pub(crate) fn reach(&self, rate_hz: f64) -> [u64; 2] {
        Design::new(rate_hz, self).map_or([0; 2], |design| search::reach(&design))
    }
}

/// A peak that passed the threshold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Crossing {
    /// The timestamp of the frame that holds the peak. From a source, it is that row's tick.
    pub timestamp: u64,
    /// The id that was given for its channel.
    pub node_id: u64,
    /// Its channel's place in a frame.
    pub channel: usize,
    /// The filtered signal there, in whole amplifier codes. It is negative for a trough.
    pub amplitude: f32,
}

/// Why a [`Detector`] refused a call.
#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum DetectError {
    /// There are no channels, or too many.
    #[error("a detector takes 1 to {MAX_CHANNELS} channels, not {0}")]
    Channels(usize),
    /// The rate is too low for spikes.
    #[error(
        "spikes cannot be found at {0:.0} S/s: the rate must be from {LEAST_RATE_HZ} S/s to 1 MS/s"
    )]
    Rate(f64),
    /// The band is empty, or does not suit the rate.
    #[error(
        "cannot filter {low_hz} to {high_hz} Hz at {rate_hz:.0} S/s: the band must span an octave \
         or more, and start between 1/500 and 1/3 of the rate"
    )]
    Band {
        /// Where the band was to start.
        low_hz: f64,
        /// Where it was to end.
        high_hz: f64,
        /// Frames a second.
        rate_hz: f64,
    },
    /// The threshold is not a positive number.
    #[error("the threshold must be a positive multiple of the noise, not {0}")]
    Threshold(f64),
    /// The samples and the timestamps are not of the same frames.
    #[error("{samples} samples are not {frames} frames of {channels} channels")]
    Chunk {
        /// How many samples were given.
        samples: usize,
        /// How many timestamps were given.
        frames: usize,
        /// How many channels the detector has.
        channels: usize,
    },
}

impl From<DetectError> for Error {
    fn from(error: DetectError) -> Self {
        Self::wrap(ErrorKind::Argument, error)
    }
}

/// Finds spikes in a stream of frames, in constant memory apart from those not yet popped.
pub struct Detector {
    node_ids: Vec<u64>,
    period_ticks: f64,
    /// The ticks from one frame to the next, when none is lost.
    steady_ticks: Range<u64>,
    latest_timestamp: Option<u64>,
    search: Search,
    waveform: Vec<f32>,
}

impl Detector {
    /// A detector for frames with one sample for each of `node_ids`.
    ///
    /// `rate_hz` is the true rate, such as 29,629.6 and not 30,000.
    pub fn new(node_ids: &[u64], rate_hz: f64, settings: &Settings) -> Result<Self, DetectError> {
        let channels = node_ids.len();
        if !(1..=MAX_CHANNELS).contains(&channels) {
            return Err(DetectError::Channels(channels));
        } else if !(settings.threshold > 0.0 && settings.threshold.is_finite()) {
            return Err(DetectError::Threshold(settings.threshold));
        }
        let period_ticks = TICKS_PER_SECOND as f64 / rate_hz;
        Ok(Self {
            node_ids: node_ids.to_vec(),
            period_ticks,
            steady_ticks: (0.5 * period_ticks).ceil() as u64..(1.5 * period_ticks).ceil() as u64,
            latest_timestamp: None,
            search: Search::new(Design::new(rate_hz, settings)?, channels, rate_hz, settings),
            waveform: Vec::new(),
        })
    }

    /// A detector for one segment of a source, whose channels must all be amplifiers.
    pub fn of(signal: &Signal, settings: &Settings) -> Result<Self, Error> {
        let ids = amplifier_ids(signal)?;
        Ok(Self::new(&ids, signal.segment.rate_hz(), settings)?)
    }

    /// Takes any number of frames: interleaved samples, and each frame's timestamp in device ticks.
    ///
    /// The timestamps show where frames are missing. They may wrap at 48 bits.
    pub fn push(&mut self, samples: &[i16], timestamps: &[u64]) -> Result<(), DetectError> {
        let channels = self.check(samples, timestamps.len())?;
        let (steady, mut samples) = (self.steady_ticks.clone(), samples);
        for run in timestamps.chunk_by(|&from, &to| steady.contains(&ticks_since(from, to))) {
            let before = self.latest_timestamp.replace(run[run.len() - 1]);
            let lost = match before.map_or(steady.start, |before| ticks_since(before, run[0])) {
                ticks if steady.contains(&ticks) => 0,
                ticks if (steady.end..TIMESTAMP_MODULUS / 2).contains(&ticks) => {
                    (ticks as f64 / self.period_ticks - 0.5) as i64
                }
                // The clock stood still or went back.
                _ => {
                    self.search.end_stretch();
                    0
                }
            };
            let codes = samples
                .split_off(..run.len() * channels)
                .unwrap_or_default();
            self.search
                .push(self.search.next_position + lost, codes, run);
        }
        Ok(())
    }

    /// Takes the next chunk of the segment that it was made [for](Self::of).
    pub fn push_samples(&mut self, samples: &Samples) -> Result<(), DetectError> {
        self.check(samples.codes(), samples.rows())?;
        for (position, codes, ticks) in super::intact_runs(samples) {
            self.search.push(position, codes, ticks);
        }
        Ok(())
    }

    /// Judges the peaks that still wait for later frames. Call it at the end of the stream.
    ///
    /// Frames may still follow, and are treated as after a gap.
    pub fn finish(&mut self) {
        self.search.finish();
    }

    /// The earliest spike not yet taken. Spikes come in order of time, and then of channel.
    pub fn pop(&mut self) -> Option<Crossing> {
        let peak = self.search.peaks.spikes.pop_front()?;
        if let Some(waveform) = self.search.peaks.waveforms.pop_front() {
            self.waveform.clear();
            self.waveform.extend(waveform.into_iter().map(f32::from));
        }
        Some(Crossing {
            timestamp: peak.timestamp,
            node_id: self.node_ids[usize::from(peak.channel)],
            channel: peak.channel.into(),
            amplitude: peak.amplitude.into(),
        })
    }

    /// The filtered signal around the spike last popped, in codes, if the settings ask for it.
    ///
    /// It runs from 1 ms before the peak to 2 ms after it, or, if live, as far as is known.
    pub fn waveform(&self) -> &[f32] {
        &self.waveform
    }

    /// The id of each channel.
    pub fn node_ids(&self) -> &[u64] {
        &self.node_ids
    }

    /// The place of the peak in every waveform.
    pub fn waveform_peak(&self) -> usize {
        self.search.waveform[0]
    }

    /// A channel's noise over the last second, as a standard deviation in codes, once it is known.
    pub fn noise(&self, channel: usize) -> Option<f32> {
        self.search.noise(channel)
    }

    /// How far from zero a peak on `channel` must reach just now, in codes, once that is known.
    pub fn threshold(&self, channel: usize) -> Option<f32> {
        self.search.threshold(channel)
    }

    /// How many frames could not be searched: those of gaps too long to bridge, and those in which
    /// a live detector was starting.
    pub fn unsearched_frames(&self) -> u64 {
        self.search.unsearched
    }

    /// Checks that `samples` are so many `frames`, and gives the number of channels.
    fn check(&self, samples: &[i16], frames: usize) -> Result<usize, DetectError> {
        let (samples, channels) = (samples.len(), self.node_ids.len());
        match frames.checked_mul(channels) == Some(samples) {
            true => Ok(channels),
            false => Err(DetectError::Chunk {
                samples,
                frames,
                channels,
            }),
        }
    }
}

/// A step back counts as a very long time, so a clock that starts again ends any dead time.
fn ticks_since(earlier: u64, later: u64) -> u64 {
    later.wrapping_sub(earlier) % TIMESTAMP_MODULUS
}
