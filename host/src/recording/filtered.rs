//! Reads samples of a recording into an array after filters, as work that can be cancelled.

use std::ops::Range;
use std::time::Duration;

use super::{Part, Recording, Slice};
use crate::dsp::Filters;
use crate::error::{Error, ErrorKind};
use crate::extract::{ExtractError, Order};
use crate::frame::{RhdMatrix, TICKS_PER_SECOND};
use crate::progress::{self, Progress};
use crate::signal::{Channels, Sample, Samples, Source};

/// The rows that are read between two calls of the progress, if there is no filter.
const PIECE_ROWS: usize = 1 << 15;

/// What [`Recording::read_filtered`] put into an array.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Filled {
    /// The number of rows.
    pub rows: usize,
    /// Those of them that stand for lost frames.
    pub gaps: Vec<Range<usize>>,
}

impl Filled {
    /// Adds `rows` more rows, whose `gaps` count from the first of them.
    fn add(&mut self, rows: usize, gaps: impl IntoIterator<Item = Range<usize>>) {
        for gap in gaps {
            let gap = self.rows + gap.start..self.rows + gap.end;
            match self.gaps.last_mut() {
                Some(last) if last.end == gap.start => last.end = gap.end,
                _ => self.gaps.push(gap),
            }
        }
        self.rows += rows;
    }
}

impl Recording {
    /// The most rows that [`read_filtered`](Self::read_filtered) can give, and their width.
    pub fn shape_of(&self, slice: &Slice, filters: &Filters) -> Result<[usize; 2], Error> {
        let all = self.segment_of(slice)?.lanes.len() * RhdMatrix::CHANNELS_PER_LANE;
        let samples = usize::try_from(slice.samples.end - slice.samples.start);
        let rows = (samples.unwrap_or(usize::MAX)).div_ceil(filters.factor().max(1));
        Ok([rows, slice.channels.map_or(all, <[_]>::len)])
    }

    /// Like [`read`](Self::read), after `filters`, which may be empty. The order is interleaved.
    ///
    /// The filters see the samples around the slice too, as for a [`Part`]. `progress` can cancel.
    pub fn read_filtered<T: Sample>(
        &self,
        slice: &Slice,
        filters: &Filters,
        out: &mut [T],
        progress: Progress,
    ) -> Result<Filled, Error> {
        let [rows, width] = self.shape_of(slice, filters)?;
        let needed = rows.saturating_mul(width);
        let too_small =
            || Error::wrap(ErrorKind::Argument, ExtractError::BufferTooSmall { needed });
        let out = out.get_mut(..needed).ok_or_else(too_small)?;
        let mut filled = Filled::default();
        if slice.order != Order::Interleaved {
            return Err(Error::argument("filtered samples are always interleaved"));
        } else if out.is_empty() {
            filled.rows = rows;
        } else if filters.is_empty() {
            for piece in out.chunks_mut(PIECE_ROWS * width) {
                progress::report(progress, 0)?;
                let (first, rows) = (
                    slice.samples.start + filled.rows as u64,
                    piece.len() / width,
                );
                let samples = first..first + rows as u64;
                let gaps = self.read(&Slice { samples, ..*slice }, piece)?;
                let row = |sample| (sample - first) as usize;
                filled.add(rows, gaps.iter().map(|gap| row(gap.start)..row(gap.end)));
            }
        } else if self.keeps_a_row(slice, filters)? {
            let mut source = self.read_part(&self.part_of(slice, filters)?, progress)?;
            let mut samples = Samples::default();
            while source.read(&mut samples, Duration::MAX)? {
                samples.copy_to(&mut out[filled.rows * width..]);
                filled.add(samples.rows(), samples.gaps().iter().cloned());
            }
        }
        Ok(filled)
    }

    /// Whether decimation leaves any of the slice. Filters that cannot be are refused all the same.
    fn keeps_a_row(&self, slice: &Slice, filters: &Filters) -> Result<bool, Error> {
        let segment = self.segment_of(slice)?;
        filters.margin(segment.rate_hz())?;
        Ok(!filters.rows(segment, slice.samples.clone()).is_empty())
    }

    fn part_of(&self, slice: &Slice, filters: &Filters) -> Result<Part, Error> {
        let segment = self.segment_of(slice)?;
        let tick = Duration::from_secs(1) / TICKS_PER_SECOND as u32;
        let time_of = |sample| {
            let ticks = segment.elapsed_at(segment.tick_of(sample)).max(0) as u64;
            Duration::from_nanos(ticks.saturating_mul(tick.subsec_nanos().into()))
        };
        let channels = (slice.channels).map(|indices| Channels::at(indices, &segment.lanes));
        let start = time_of(slice.samples.start);
        Ok(Part {
            channels: channels.transpose()?,
            start,
            from_end: false,
            // It ends right after the last sample, since the next segment may follow sooner than a period.
            duration: Some(time_of(slice.samples.end - 1) + tick - start),
            filters: *filters,
        })
    }
}
