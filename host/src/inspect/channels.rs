//! Measures each amplifier channel: valid frames of dead data look clean to every other check.

use std::collections::BTreeMap;

use super::sums::{Sums, WINDOW_FRAMES};
use crate::error::Error;
use crate::extract::{self, Order};
use crate::frame::{LaneId, RhdMatrix};
use crate::recording::ChannelReport;
use crate::signal::{Channel, Origin, Scale};
use crate::simd;
use crate::stream::Block;

/// The most different lanes that are measured. An instrument has 32.
const MAX_LANES: usize = 1024;
/// A live electrode never holds one code this long.
const FLAT_SECONDS: f64 = 1.0;
/// A channel is saturated if at least one sample in this many is at a rail.
const SATURATED_ONE_IN: u64 = 1000;
const LANE: usize = RhdMatrix::CHANNELS_PER_LANE;

pub(super) struct ChannelMeter {
    microvolts: f64,
    totals: BTreeMap<LaneId, [Totals; LANE]>,
    /// The lanes of the frames in `window`.
    lanes: Vec<LaneId>,
    /// Gathers frames so that the results cannot depend on how the input was divided into reads.
    window: Vec<i16>,
    window_frames: usize,
    period_seconds: f64,
}

impl ChannelMeter {
    pub(super) fn new(scale: Scale) -> Self {
        Self {
            microvolts: scale.amplifier_microvolts,
            totals: BTreeMap::new(),
            lanes: Vec::new(),
            window: Vec::new(),
            window_frames: 0,
            period_seconds: 0.0,
        }
    }

    /// Passes over frames that do not have exactly one amplifier section.
    pub(super) fn add(&mut self, block: Block) -> Result<(), Error> {
        let Ok(matrix) = block.first().rhd_matrix() else {
            return Ok(());
        };
        let period_seconds = matrix.cadence().rate_hz().recip();
        let same_lanes = matrix.lane_ids().eq(self.lanes.iter().copied());
        if !same_lanes || period_seconds != self.period_seconds {
            self.empty_window();
            self.period_seconds = period_seconds;
            self.change_lanes(matrix)?;
        }
        let mut rest = Some(block);
        while let Some((Some(head), tail)) =
            rest.map(|rest| rest.split_at(WINDOW_FRAMES - self.window_frames))
        {
            let free = &mut self.window[self.window_frames * matrix.channels()..];
            extract::amplifier_i16(&head, Order::Interleaved, free)
                .expect("the shape and the room were checked");
            self.window_frames += head.len();
            if self.window_frames == WINDOW_FRAMES {
                self.empty_window();
            }
            rest = tail;
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Vec<ChannelReport> {
        self.empty_window();
        let mut channels = Vec::new();
        for (&lane, totals) in &self.totals {
            let numbered = totals.iter().zip(0..);
            channels
                .extend(numbered.map(|(one, number)| one.report(lane, number, self.microvolts)));
        }
        channels
    }

    fn change_lanes(&mut self, matrix: RhdMatrix) -> Result<(), Error> {
        self.lanes = matrix.lane_ids().collect();
        for &lane in &self.lanes {
            self.totals.entry(lane).or_insert([Totals::NONE; LANE]);
        }
        if self.totals.len() > MAX_LANES {
            return Err(Error::argument(format_args!(
                "cannot measure the channels of more than {MAX_LANES} different lanes"
            )));
        }
        let needed = WINDOW_FRAMES * matrix.channels();
        self.window.resize(needed.max(self.window.len()), 0);
        Ok(())
    }

    fn empty_window(&mut self) {
        let frames = std::mem::take(&mut self.window_frames);
        if frames == 0 {
            return;
        }
        let rows = &self.window.as_chunks().0[..frames * self.lanes.len()];
        simd::widest(
            #[inline(always)]
            || {
                for (position, lane) in self.lanes.iter().enumerate() {
                    let sums = Sums::of(&rows[position..], self.lanes.len());
                    let totals = self.totals.get_mut(lane).expect("change_lanes added it");
                    for (channel, totals) in totals.iter_mut().enumerate() {
                        totals.add(&sums, channel, frames, self.period_seconds);
                    }
                }
            },
        );
    }
}

/// One channel so far, in exact integers.
#[derive(Clone, Copy)]
struct Totals {
    samples: u64,
    sum: i64,
    squares: u128,
    at_rail: u64,
    min: i16,
    max: i16,
    /// The value that the latest windows held throughout, and for how long.
    held: i16,
    held_seconds: f64,
    went_flat: bool,
}

impl Totals {
    const NONE: Self = Self {
        samples: 0,
        sum: 0,
        squares: 0,
        at_rail: 0,
        min: i16::MAX,
        max: i16::MIN,
        held: 0,
        held_seconds: 0.0,
        went_flat: false,
    };

    #[inline(always)]
    fn add(&mut self, sums: &Sums, channel: usize, frames: usize, period_seconds: f64) {
        let (min, max) = (sums.min[channel], sums.max[channel]);
        self.samples += frames as u64;
        self.sum += i64::from(sums.sum[channel]);
        self.squares += u128::from(sums.squares[channel]);
        self.at_rail += u64::from(sums.at_rail[channel]);
        self.min = self.min.min(min);
        self.max = self.max.max(max);
        if min != max || min != self.held {
            self.held_seconds = 0.0;
        }
        if min == max {
            self.held = min;
            self.held_seconds += frames as f64 * period_seconds;
            self.went_flat |= self.held_seconds >= FLAT_SECONDS;
        }
    }

    fn report(&self, lane: LaneId, channel: u8, microvolts: f64) -> ChannelReport {
        let spread =
            u128::from(self.samples) * self.squares - u128::from(self.sum.unsigned_abs()).pow(2);
        ChannelReport {
            name: Channel::new(lane, Origin::Amplifier(channel), Scale::RHD2000).name(),
            lane_id: lane.0,
            channel,
            samples: self.samples,
            rms_microvolts: (spread as f64).sqrt() / self.samples as f64 * microvolts,
            mean_microvolts: self.sum as f64 / self.samples as f64 * microvolts,
            min_microvolts: f64::from(self.min) * microvolts,
            max_microvolts: f64::from(self.max) * microvolts,
            saturated_samples: self.at_rail,
            flat: self.went_flat || self.min == self.max,
            saturated: self.at_rail >= self.samples.div_ceil(SATURATED_ONE_IN),
        }
    }
}
