//! Finds the lanes whose codes are shifted right by one bit, as a wrong MISO delay does.

use std::fmt;
use std::time::Duration;

use super::Settings;
use crate::contract::Stream;
use crate::device::{Device, Error};
use crate::extract::{self, Order};
use crate::frame::LaneId;
use crate::signal::{Layout, lane_names};
use crate::stream::Block;

/// Whole cycles of both 50 and 60 Hz, so that hum averages out.
const WINDOW_SECONDS: f64 = 0.1;
const READ_TIMEOUT: Duration = Duration::from_secs(1);
const CHANNELS_PER_LANE: usize = 32;
/// Offset binary 0x4000, as a signed code, and how far from it a mean may lie.
const HALF_SCALE_MEAN: i64 = -0x4000;
const TOLERANCE: i64 = 0x1000;

/// The lanes that read at half scale. It prints as a warning with the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HalfScale {
    /// There is at least one.
    pub lanes: Vec<LaneId>,
}

impl Device {
    /// Finds the lanes that read at half scale, which is the sign of a wrong MISO delay.
    ///
    /// It reads 0.1 s of samples, and looks for lanes where most channels have a mean near 0x4000
    /// instead of 0x8000, in offset binary. If the samples are running, it joins them.
    pub fn half_scale(&self) -> Result<Option<HalfScale>, Error> {
        let mut reader = self.start(Stream::Samples, &Settings::default())?;
        let mut check = ScaleCheck::new(reader.layout());
        reader.limit(check.frames_wanted);
        let mut read = || reader.read_frames(128, READ_TIMEOUT, |block| check.add(block));
        while read()?.is_some_and(|chunk| chunk.frames > 0) {}
        Ok(check.half_scale())
    }
}

/// Sums each channel's codes over the first frames of a stream.
pub(crate) struct ScaleCheck {
    lanes: Vec<LaneId>,
    sums: Vec<i64>,
    frames: u64,
    frames_wanted: u64,
}

impl ScaleCheck {
    pub(crate) fn new(layout: &Layout) -> Self {
        Self {
            lanes: layout.lane_ids.clone(),
            sums: vec![0; layout.channels],
            frames: 0,
            frames_wanted: (layout.cadence.rate_hz() * WINDOW_SECONDS) as u64 + 1,
        }
    }

    pub(crate) fn add(&mut self, block: &Block) {
        let channels = self.sums.len();
        let matrix = block.first().rhd_matrix();
        if channels == 0 || !matrix.is_ok_and(|matrix| matrix.channels() == channels) {
            return;
        }
        let mut codes = vec![0; block.len() * channels];
        if extract::amplifier_i16(block, Order::Interleaved, &mut codes).is_ok() {
            for row in codes.chunks(channels) {
                (self.sums.iter_mut().zip(row)).for_each(|(sum, &code)| *sum += i64::from(code));
            }
            self.frames += block.len() as u64;
        }
    }

    pub(crate) fn has_enough(&self) -> bool {
        self.frames >= self.frames_wanted
    }

    pub(crate) fn half_scale(&self) -> Option<HalfScale> {
        let frames = self.frames as i64;
        let is_near = |sum: &&i64| (*sum - HALF_SCALE_MEAN * frames).abs() < TOLERANCE * frames;
        let lanes = (self.lanes.iter().zip(self.sums.chunks(CHANNELS_PER_LANE)))
            .filter(|(_, sums)| 2 * sums.iter().filter(is_near).count() > sums.len())
            .map(|(&lane, _)| lane);
        let lanes = Vec::from_iter(lanes);
        (!lanes.is_empty()).then_some(HalfScale { lanes })
    }
}

impl fmt::Display for HalfScale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the samples of {} are at half scale, so their microvolts are wrong; the MISO delay is \
             probably too short: give the cable's true length, or a higher tap",
            lane_names(&self.lanes)
        )
    }
}
