//! The least and greatest sample of each channel over time, in constant memory.
//!
//! Segments are laid end to end. The length is not known beforehand, so bins start at one sample
//! and are merged in pairs whenever they run out.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};

use super::{COLUMNS, MAX_CHANNELS};
use crate::error::Error;
use crate::signal::{Extremes, Samples, Signal};

/// Once merged, they are still about two to a column.
const BINS: usize = 4096;

#[derive(Default)]
struct Bin {
    rows: Extremes,
    lost: bool,
}

#[derive(Default)]
pub(super) struct Envelope {
    /// The name of each row's channel.
    pub names: Vec<String>,
    /// The seconds from the left edge to the start of each segment.
    pub starts: Vec<f64>,
    /// The length of all the segments so far.
    seconds: f64,
    bins: Vec<Bin>,
    bin_seconds: f64,
    rows_by_name: HashMap<String, usize>,
    /// The current segment's columns, as runs, each with the row of its first.
    chosen: Vec<(Range<usize>, usize)>,
}

impl Envelope {
    pub(super) fn take(&mut self, samples: &Samples) -> Result<(), Error> {
        let period = samples.signal().segment.rate_hz().recip();
        if samples.first() == 0 {
            self.begin(samples.signal(), period)?;
        }
        let start = self.starts.last().copied().unwrap_or(0.0);
        // The middle of a period is safely inside one bin, however the arithmetic rounds.
        let time = |row: usize| start + ((samples.first() + row as u64) as f64 + 0.5) * period;
        self.reach(time(samples.rows() - 1));
        self.seconds = start + (samples.first() + samples.rows() as u64) as f64 * period;
        for gap in samples.gaps() {
            let bins = self.bin_at(time(gap.start))..=self.bin_at(time(gap.end - 1));
            self.bins[bins].iter_mut().for_each(|bin| bin.lost = true);
        }
        let width = samples.signal().channels.len();
        for index in samples.intact().flatten() {
            let (codes, bin) = (&samples.codes()[index * width..], self.bin_at(time(index)));
            for (run, row) in &self.chosen {
                let codes = &codes[run.clone()];
                self.bins[bin].rows.widen(*row, codes, codes);
            }
        }
        Ok(())
    }

    fn begin(&mut self, signal: &Signal, period: f64) -> Result<(), Error> {
        if self.starts.is_empty() {
            self.bin_seconds = period;
        }
        self.starts.push(self.seconds);
        self.chosen.clear();
        for (channel, name) in signal.channels.iter().map(|one| one.name()).enumerate() {
            let row = *self.rows_by_name.entry(name).or_insert_with_key(|name| {
                self.names.push(name.clone());
                self.names.len() - 1
            });
            match self.chosen.last_mut() {
                Some((run, first)) if run.end == channel && *first + run.len() == row => {
                    run.end += 1
                }
                _ => self.chosen.push((channel..channel + 1, row)),
            }
        }
        if self.names.len() > MAX_CHANNELS {
            return Err(Error::argument(format_args!(
                "a picture holds at most {MAX_CHANNELS} channels: choose fewer"
            )));
        }
        Ok(())
    }

    fn bin_at(&self, seconds: f64) -> usize {
        (seconds / self.bin_seconds) as usize
    }

    /// Makes the last bin the one that holds `seconds`.
    fn reach(&mut self, seconds: f64) {
        while self.bin_at(seconds) >= BINS {
            let mut old = std::mem::take(&mut self.bins).into_iter();
            while let Some(mut first) = old.next() {
                let second = old.next().unwrap_or_default();
                first.lost |= second.lost;
                first.rows.merge(&second.rows);
                self.bins.push(first);
            }
            self.bin_seconds *= 2.0;
        }
        self.bins
            .resize_with(self.bin_at(seconds) + 1, Bin::default);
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

    /// For each column, whether no line may be drawn through it: a loss or a segment's end.
    pub(super) fn breaks(&self) -> Vec<bool> {
        let mut breaks = self.losses();
        for &start in &self.starts {
            breaks[self.column(start).saturating_sub(1)] = true;
        }
        breaks
    }

    /// For each column, the extremes of each row.
    pub(super) fn extremes(&self) -> Vec<Extremes> {
        let mut columns = vec![Extremes::default(); COLUMNS];
        for (index, bin) in self.bins.iter().enumerate() {
            columns[self.column(index as f64 * self.bin_seconds)].merge(&bin.rows);
        }
        columns
    }
}
