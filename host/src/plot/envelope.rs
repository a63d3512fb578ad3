//! The least and greatest sample of each channel over time, in constant memory.
//!
//! Segments are laid end to end. The length is not known beforehand, so bins start at one sample
//! and are merged in pairs whenever they run out.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::{COLUMNS, MAX_CHANNELS, PlotError};
use crate::extract::{self, Order};
use crate::frame::RhdMatrix;
use crate::stream::Block;
use crate::timeline::{Segment, Step, channel_name};

const BINS: usize = 4096;

/// The least and the greatest code.
pub(super) type Reach = (i16, i16);
/// The reach of no sample at all.
const NOTHING: Reach = (i16::MAX, i16::MIN);

fn widen(reach: &mut Reach, other: Reach) {
    *reach = (reach.0.min(other.0), reach.1.max(other.1));
}

#[derive(Default)]
struct Bin {
    /// By row. It may stop short of the rows that it has nothing of.
    reaches: Vec<Reach>,
    lost: bool,
}

impl Bin {
    fn widen(&mut self, row: usize, reach: Reach) {
        if row >= self.reaches.len() {
            self.reaches.resize(row + 1, NOTHING);
        }
        widen(&mut self.reaches[row], reach);
    }
}

#[derive(Default)]
pub(super) struct Envelope {
    /// The name of each row's channel.
    pub names: Vec<String>,
    /// The seconds from the left edge to the start of each segment.
    pub starts: Vec<f64>,
    /// The length of the segments that have ended.
    seconds: f64,
    bins: Vec<Bin>,
    bin_seconds: f64,
    rows_by_name: HashMap<String, usize>,
    /// The current segment's chosen channels, each with its row.
    chosen: Vec<(usize, usize)>,
    samples: Vec<i16>,
    /// Every channel's extremes since the last [`Self::file`], apart so that they vectorise.
    least: Vec<i16>,
    greatest: Vec<i16>,
    /// The bin that those extremes belong to.
    filling: Option<usize>,
}

impl Envelope {
    pub(super) fn take(&mut self, segment: &Segment, step: Step) -> Result<(), PlotError> {
        let period = segment.cadence.rate_hz().recip();
        // The middle of a period is safely inside one bin, however the arithmetic rounds.
        let start = self.seconds;
        let time = |sample: u64| start + (sample as f64 + 0.5) * period;
        match step {
            Step::Begin { channels } => self.begin(segment, channels, period)?,
            Step::Frames { sample, block, .. } => {
                self.reach(time(segment.samples - 1));
                self.frames(&block, (sample..).map(time));
            }
            Step::Gap { sample, .. } => {
                self.reach(time(segment.samples - 1));
                let first = self.bin_at(time(sample));
                self.bins[first..]
                    .iter_mut()
                    .for_each(|bin| bin.lost = true);
            }
            Step::End { .. } => {
                self.file();
                self.seconds += segment.samples as f64 * period;
            }
        }
        Ok(())
    }

    fn begin(
        &mut self,
        segment: &Segment,
        channels: &[usize],
        period: f64,
    ) -> Result<(), PlotError> {
        if self.starts.is_empty() {
            self.bin_seconds = period;
        }
        self.starts.push(self.seconds);
        self.chosen.clear();
        for &channel in channels {
            let name = channel_name(&segment.lanes, channel);
            let row = self.rows_by_name.entry(name).or_insert_with_key(|name| {
                self.names.push(name.clone());
                self.names.len() - 1
            });
            self.chosen.push((channel, *row));
        }
        if self.names.len() > MAX_CHANNELS {
            return Err(PlotError::TooManyChannels);
        }
        let all = segment.lanes.len() * RhdMatrix::CHANNELS_PER_LANE;
        (self.least, self.greatest) = (vec![NOTHING.0; all], vec![NOTHING.1; all]);
        Ok(())
    }

    fn bin_at(&self, seconds: f64) -> usize {
        (seconds / self.bin_seconds) as usize
    }

    /// Makes the last bin the one that holds `seconds`.
    fn reach(&mut self, seconds: f64) {
        while self.bin_at(seconds) >= BINS {
            self.file();
            let mut old = std::mem::take(&mut self.bins).into_iter();
            while let Some(mut first) = old.next() {
                let second = old.next().unwrap_or_default();
                first.lost |= second.lost;
                for (row, reach) in second.reaches.into_iter().enumerate() {
                    first.widen(row, reach);
                }
                self.bins.push(first);
            }
            self.bin_seconds *= 2.0;
        }
        self.bins
            .resize_with(self.bin_at(seconds) + 1, Bin::default);
    }

    fn frames(&mut self, block: &Block, times: impl Iterator<Item = f64>) {
        let all = self.least.len();
        let mut samples = std::mem::take(&mut self.samples);
        samples.resize(samples.len().max(block.len() * all), 0);
        extract::amplifier_i16(block, Order::Interleaved, &mut samples)
            .expect("a walk checks shapes");
        for (frame, seconds) in samples.chunks_exact(all).take(block.len()).zip(times) {
            let bin = Some(self.bin_at(seconds));
            if bin != self.filling {
                self.file();
                self.filling = bin;
            }
            let extremes = self.least.iter_mut().zip(&mut self.greatest);
            for ((least, greatest), &sample) in extremes.zip(frame) {
                (*least, *greatest) = (sample.min(*least), sample.max(*greatest));
            }
        }
        self.samples = samples;
    }

    /// Moves the running extremes into their bin.
    fn file(&mut self) {
        if let Some(bin) = self.filling.take() {
            for &(channel, row) in &self.chosen {
                self.bins[bin].widen(row, (self.least[channel], self.greatest[channel]));
            }
            self.least.fill(NOTHING.0);
            self.greatest.fill(NOTHING.1);
        }
    }

    /// The distance in pixels from the left edge to a time.
    pub(super) fn x(&self, seconds: f64) -> f64 {
        seconds / self.seconds * COLUMNS as f64
    }

    fn column(&self, seconds: f64) -> usize {
        ((self.x(seconds) + 1e-6) as usize).min(COLUMNS - 1)
    }

    /// The columns that a stretch of time touches.
    pub(super) fn columns(&self, from: f64, to: f64) -> RangeInclusive<usize> {
        let first = self.column(from);
        first..=((self.x(to) - 1e-6) as usize).clamp(first, COLUMNS - 1)
    }

    /// For each column, whether a frame in it was lost.
    pub(super) fn losses(&self) -> Vec<bool> {
        let mut lost = vec![false; COLUMNS];
        for (index, _) in self.bins.iter().enumerate().filter(|(_, bin)| bin.lost) {
            let start = index as f64 * self.bin_seconds;
            lost[self.columns(start, start + self.bin_seconds)].fill(true);
        }
        lost
    }

    /// For each row and column, the reach of its samples, if it has any.
    pub(super) fn rows(&self) -> Vec<Vec<Option<Reach>>> {
        let mut rows = vec![vec![None; COLUMNS]; self.names.len()];
        for (index, bin) in self.bins.iter().enumerate() {
            let column = self.column(index as f64 * self.bin_seconds);
            for (row, &reach) in rows.iter_mut().zip(&bin.reaches) {
                if reach != NOTHING {
                    widen(row[column].get_or_insert(NOTHING), reach);
                }
            }
        }
        // With fewer samples than columns, neighbours are joined, but not across a break.
        let mut breaks = self.losses();
        for &start in &self.starts {
            breaks[self.column(start).saturating_sub(1)] = true;
        }
        rows.iter_mut().for_each(|row| join(row, &breaks));
        rows
    }
}

fn join(row: &mut [Option<Reach>], breaks: &[bool]) {
    let mut before = None;
    for column in 0..row.len() {
        let Some(right) = row[column] else {
            continue;
        };
        if let Some((from, left)) = before.replace((column, right))
            && !breaks[from + 1..column].contains(&true)
        {
            for (step, cell) in row[from..column].iter_mut().enumerate().skip(1) {
                let share = step as f32 / (column - from) as f32;
                let mix = |a: i16, b: i16| {
                    (f32::from(a) * (1.0 - share) + f32::from(b) * share).round() as i16
                };
                *cell = Some((mix(left.0, right.0), mix(left.1, right.1)));
            }
        }
    }
}
