//! The chunk that a source fills: samples, their times and their channels.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{Channel, Picker, Sample, Segment};
use crate::extract::Order;
use crate::frame::{Frame, ticks_between};
use crate::pages::PageAligned;
use crate::stream::Block;

/// Enough to make a write cheap, and little enough to stay in the L2 cache beside a read.
const DEFAULT_SAMPLES: usize = 64 << 10;

/// What the rows of one segment are.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Signal {
    /// Their rate and their start. Its counts of samples are 0: they are known only at its end.
    pub segment: Segment,
    /// Their columns.
    pub channels: Vec<Channel>,
}

/// Consecutive rows of one segment, in a buffer that is used again by each read.
///
/// Lost frames keep their places: their rows repeat the last good frame, and are listed in
/// [`gaps`](Self::gaps).
#[derive(Default)]
pub struct Samples {
    signal: Option<Arc<Signal>>,
    first: u64,
    max_rows: Option<usize>,
    capacity: usize,
    width: usize,
    buffer: PageAligned<i16>,
    ticks: Vec<i64>,
    gaps: Vec<Range<usize>>,
}

impl Samples {
    /// A chunk of at most so many rows. A live source returns once it is full, so this sets the
    /// latency. The default chunk takes 128 KiB of samples.
    pub fn with_rows(max_rows: usize) -> Self {
        Self {
            max_rows: Some(max_rows.max(1)),
            ..Self::default()
        }
    }

    /// The segment and the channels.
    ///
    /// # Panics
    ///
    /// If no read has given this chunk a row yet.
    pub fn signal(&self) -> &Arc<Signal> {
        self.signal.as_ref().expect("the chunk has had no rows yet")
    }

    /// The number of the first row in its segment. It is 0 where a segment begins.
    pub fn first(&self) -> u64 {
        self.first
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.ticks.len()
    }

    /// The signed codes, as `codes[row * channels + channel]`.
    pub fn codes(&self) -> &[i16] {
        &self.buffer[..self.rows() * self.width]
    }

    /// Fills the start of `out` with the codes (`i16`), or with the codes times their channels'
    /// scales (`f32`), which for amplifiers are microvolts.
    ///
    /// # Panics
    ///
    /// If `out` is shorter than [`codes`](Self::codes).
    pub fn copy_to<T: Sample>(&self, out: &mut [T]) {
        let channels = self.signal.iter().flat_map(|signal| &signal.channels);
        let scales = Vec::from_iter(channels.map(|one| one.microvolts_per_code as f32));
        let (codes, width) = (self.codes(), self.width.max(1));
        for (out, codes) in out[..codes.len()]
            .chunks_mut(width)
            .zip(codes.chunks(width))
        {
            for ((out, &code), &scale) in out.iter_mut().zip(codes).zip(&scales) {
                *out = T::from_code(code, scale);
            }
        }
    }

    /// The codes, for a source that changes them in place.
    pub fn codes_mut(&mut self) -> &mut [i16] {
        let length = self.rows() * self.width;
        &mut self.buffer[..length]
    }

    /// Each row's time on the device's clock. Where a frame was lost or its timestamp was false,
    /// it is the time at which that frame was due.
    pub fn ticks(&self) -> &[i64] {
        &self.ticks
    }

    /// The rows that stand for lost frames.
    pub fn gaps(&self) -> &[Range<usize>] {
        &self.gaps
    }

    /// Each stretch of rows without a gap.
    pub fn intact(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = [0].into_iter().chain(self.gaps.iter().map(|gap| gap.end));
        let ends = self.gaps.iter().map(|gap| gap.start).chain([self.rows()]);
        let stretches = starts.zip(ends).map(|(start, end)| start..end);
        stretches.filter(|rows| !rows.is_empty())
    }

    /// For a source: empties the chunk, keeping what it says of the signal.
    pub fn clear(&mut self) {
        self.ticks.clear();
        self.gaps.clear();
    }

    /// For a source: empties the chunk for rows of `signal` from number `first` on.
    pub fn begin(&mut self, signal: &Arc<Signal>, first: u64) {
        self.clear();
        self.first = first;
        if (self.signal.as_ref()).is_some_and(|own| Arc::ptr_eq(own, signal)) {
            return;
        }
        self.signal = Some(signal.clone());
        self.width = signal.channels.len();
        let default_rows = (DEFAULT_SAMPLES / self.width.max(1)).max(1);
        self.capacity = self.max_rows.unwrap_or(default_rows);
        (self.buffer).grow(self.capacity.min(default_rows) * self.width, 0);
    }

    /// For a source: how many more rows the caller asked for.
    pub fn room(&self) -> usize {
        self.capacity.saturating_sub(self.rows())
    }

    /// For a source: appends a row for each of `ticks`, and lends their codes to be written.
    pub fn push(&mut self, ticks: impl IntoIterator<Item = i64>, is_gap: bool) -> &mut [i16] {
        let from = self.rows();
        self.ticks.extend(ticks);
        let to = self.rows();
        match self.gaps.last_mut() {
            _ if !is_gap || from == to => {}
            Some(gap) if gap.end == from => gap.end = to,
            _ => self.gaps.push(from..to),
        }
        self.buffer.grow(to * self.width, from * self.width);
        &mut self.buffer[from * self.width..to * self.width]
    }

    /// Appends the frames of `block`, the first of which is at `tick`.
    pub(crate) fn push_frames(&mut self, picker: &mut Picker, block: &Block, tick: i64) {
        self.complete_last_row(picker, &block.first());
        let first = block.first().timestamp();
        let tick_of = |frame: Frame| tick.wrapping_add(ticks_between(first, frame.timestamp()));
        let rows = self.push(block.frames().map(tick_of), false);
        picker.pick(block, Order::Interleaved, rows, 0);
        picker.pick_auxiliaries(block, rows);
    }

    /// Appends a copy of the last good frame for each of `ticks`, of which there is at least one.
    pub(crate) fn push_filler(
        &mut self,
        picker: &mut Picker,
        last_good: Frame,
        ticks: impl ExactSizeIterator<Item = i64>,
    ) {
        let (count, width) = (ticks.len(), self.width);
        let rows = self.push(ticks, true);
        picker.pick(&last_good.into(), Order::Interleaved, rows, 0);
        picker.pick_auxiliaries(&last_good.into(), &mut rows[..width]);
        picker.repeat(Order::Interleaved, rows, 0..count);
    }

    /// Gives the last row, if there is one, the auxiliary results that came in the frame after it.
    pub(crate) fn complete_last_row(&mut self, picker: &Picker, next: &Frame) {
        if let Some(last) = self.rows().checked_sub(1) {
            let from = last * self.width;
            picker.complete(next, &mut self.codes_mut()[from..]);
        }
    }
}

impl fmt::Debug for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Samples")
            .field("first", &self.first)
            .field("rows", &self.rows())
            .field("channels", &self.width)
            .field("gaps", &self.gaps)
            .finish_non_exhaustive()
    }
}
