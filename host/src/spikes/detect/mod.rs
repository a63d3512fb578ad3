//! Threshold crossings from amplifier samples.
//!
//! Each frame passes the `filter`, and `descents` finds its troughs. They wait in `troughs` until
//! `noise` has measured the time just after them too, and are then judged. All state advances frame
//! by frame, so the way that frames are grouped in chunks cannot matter.

mod descents;
mod filter;
mod noise;
mod troughs;

use std::collections::VecDeque;
use std::time::Duration;

use descents::Descents;
use filter::Filter;
use noise::Noise;
use troughs::{Trough, Troughs};

use crate::frame::{LaneId, RhdMatrix, TICKS_PER_SECOND, TIMESTAMP_MODULUS};
use crate::simd::{self, GROUP, Group};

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

/// What counts as a spike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// Where the pass band starts, at half amplitude. 300 Hz by default.
    pub low_hz: f64,
    /// Where it ends, as nearly as the rate allows. 6,000 Hz by default.
    pub high_hz: f64,
    /// How far below zero a trough must reach, in standard deviations of the noise. 5 by default.
    pub threshold: f64,
    /// Of a channel's troughs this close together, only the deepest counts. 1 ms by default.
    pub dead_time: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            low_hz: 300.0,
            high_hz: 6000.0,
            threshold: 5.0,
            dead_time: Duration::from_millis(1),
        }
    }
}

/// A trough that passed the threshold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Crossing {
    /// The timestamp of the frame that holds the trough.
    pub timestamp: u64,
    /// The id that was given for its channel.
    pub node_id: u64,
    /// The filtered signal there, in amplifier codes. It is negative.
    pub amplitude: f32,
}

/// Why a [`Detector`] refused a call.
#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum DetectError {
    /// There are no channels, or too many.
    #[error("a detector takes 1 to {MAX_CHANNELS} channels, not {0}")]
    Channels(usize),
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

/// Finds spikes in a stream of frames, in constant memory apart from those not yet popped.
pub struct Detector {
    node_ids: Vec<u64>,
    period_ticks: f64,
    latest_timestamp: Option<u64>,
    filter: Filter,
    descents: Descents,
    noise: Noise,
    troughs: Troughs,
    found: VecDeque<Crossing>,
}

impl Detector {
    /// A detector for frames of one channel for each of `node_ids`, at the cadence's true rate.
    pub fn new(node_ids: &[u64], rate_hz: f64, settings: &Settings) -> Result<Self, DetectError> {
        let channels = node_ids.len();
        if !(1..=MAX_CHANNELS).contains(&channels) {
            return Err(DetectError::Channels(channels));
        } else if !(settings.threshold > 0.0 && settings.threshold.is_finite()) {
            return Err(DetectError::Threshold(settings.threshold));
        }
        let ticks = |seconds: f64| (seconds * TICKS_PER_SECOND as f64).round() as u64;
        let (dead, echo) = (settings.dead_time.as_secs_f64(), 1.0 / settings.low_hz);
        Ok(Self {
            node_ids: node_ids.to_vec(),
            period_ticks: TICKS_PER_SECOND as f64 / rate_hz,
            latest_timestamp: None,
            filter: Filter::new(channels, rate_hz, settings)?,
            descents: Descents::new(channels),
            noise: Noise::new(channels, rate_hz, settings.threshold as f32),
            troughs: Troughs::new(channels, ticks(dead), ticks(echo)),
            found: VecDeque::new(),
        })
    }

    /// Takes any number of frames: interleaved samples, and each frame's timestamp in device ticks.
    ///
    /// The timestamps show where frames are missing, and nothing is filtered across such a gap.
    /// They may wrap at 48 bits.
    pub fn push(&mut self, samples: &[i16], timestamps: &[u64]) -> Result<(), DetectError> {
        let (frames, channels) = (timestamps.len(), self.node_ids.len());
        if frames.checked_mul(channels) != Some(samples.len()) {
            return Err(DetectError::Chunk {
                samples: samples.len(),
                frames,
                channels,
            });
        }
        simd::widest(
            #[inline(always)]
            || {
                for (frame, &timestamp) in samples.chunks_exact(channels).zip(timestamps) {
                    self.take_frame(frame, timestamp);
                }
            },
        );
        Ok(())
    }

    /// Judges the troughs that still wait for later frames. Call it at the end of the stream.
    ///
    /// Frames may still follow, and are treated as after a gap.
    pub fn finish(&mut self) {
        self.end_stretch();
        self.noise.close_window();
        self.judge(u64::MAX);
    }

    /// The earliest spike not yet taken. Spikes come in order of time, and then of channel.
    pub fn pop(&mut self) -> Option<Crossing> {
        self.found.pop_front()
    }

    #[inline(always)]
    fn take_frame(&mut self, frame: &[i16], timestamp: u64) {
        if let Some(before) = self.latest_timestamp.replace(timestamp) {
            let elapsed = ticks_since(before, timestamp) as f64;
            if (elapsed - self.period_ticks).abs() > self.period_ticks / 2.0 {
                self.end_stretch();
            }
        }
        self.filter.take(frame, timestamp);
        self.filter_frames(false);
    }

    fn end_stretch(&mut self) {
        simd::widest(
            #[inline(always)]
            || self.filter_frames(true),
        );
        self.filter.restart();
        self.descents.restart();
    }

    #[inline(always)]
    fn filter_frames(&mut self, stretch_ended: bool) {
        while self.filter.is_ready(stretch_ended) {
            self.filter
                .advance(&mut self.noise, &mut self.descents, &mut self.troughs);
            if self.noise.is_window_full() {
                let window = self.noise.open_window();
                self.noise.close_window();
                if self.noise.is_settled() {
                    self.judge(window);
                }
            }
        }
    }

    /// Judges the troughs of the noise windows before `window`.
    fn judge(&mut self, window: u64) {
        let deep_enough = |trough: &Trough| {
            trough.amplitude < -self.noise.threshold(trough.channel, trough.window)
        };
        while let Some(trough) = self.troughs.pop_spike(window, deep_enough) {
            self.found.push_back(Crossing {
                timestamp: trough.timestamp,
                node_id: self.node_ids[trough.channel],
                amplitude: trough.amplitude,
            });
        }
    }
}

/// Counts only forwards, so that a clock that starts again is never within a dead time.
fn ticks_since(earlier: u64, later: u64) -> u64 {
    later.wrapping_sub(earlier) % TIMESTAMP_MODULUS
}

/// A row of zeros with a place for each channel.
fn row<T: Copy + Default>(channels: usize) -> Vec<Group<T>> {
    vec![Group([T::default(); GROUP]); channels.div_ceil(GROUP)]
}
