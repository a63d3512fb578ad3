//! Finds the lanes whose codes are shifted right by one bit, as a wrong MISO delay does.

use std::fmt;
use std::time::Duration;

use super::Settings;
use crate::contract::Stream;
use crate::device::{Device, Error};
use crate::frame::LaneId;
use crate::signal::lane_names;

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
    /// Reads 0.1 s of samples, and gives the lanes where most channels have a mean code near 0x4000
    /// instead of 0x8000. If the samples stream is running, this is one more reader of it.
    pub fn half_scale(&self) -> Result<Option<HalfScale>, Error> {
        let mut reader = self.start(Stream::Samples, &Settings::default())?;
        let layout = reader.layout().clone();
        reader.limit((layout.cadence.rate_hz() * WINDOW_SECONDS) as u64 + 1);
        let mut codes = vec![0; 128 * layout.channels];
        let (mut sums, mut frames) = (vec![0; layout.channels], 0);
        while let Some(chunk) = reader.read_i16(&mut codes, READ_TIMEOUT)? {
            if chunk.frames == 0 || chunk.channels != sums.len() {
                break;
            }
            for row in codes.chunks(sums.len().max(1)).take(chunk.frames) {
                (sums.iter_mut().zip(row)).for_each(|(sum, &code)| *sum += i64::from(code));
            }
            frames += chunk.frames as i64;
        }
        let is_near = |sum: &&i64| (*sum - HALF_SCALE_MEAN * frames).abs() < TOLERANCE * frames;
        let lanes = (layout.lane_ids.iter().zip(sums.chunks(CHANNELS_PER_LANE)))
            .filter(|(_, sums)| 2 * sums.iter().filter(is_near).count() > sums.len())
            .map(|(&lane, _)| lane);
        let lanes = Vec::from_iter(lanes);
        Ok((!lanes.is_empty()).then_some(HalfScale { lanes }))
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
