//! Cuts a part out of the indexes of both streams, and judges it.

use std::collections::BTreeSet;
use std::ops::Range;

use super::lines::{self, LineEvent};
use super::{Extent, Index};
use crate::frame::LaneId;
use crate::signal::{Segment, Verdict, tick_near, ticks_in};

/// A stretch of a recording's time.
#[derive(Clone, Debug)]
pub(crate) struct Window {
    /// In ticks from the recording's first sample.
    pub ticks: Range<i64>,
    /// Where the digital stream ends so far, if the recording is still being written.
    pub horizon: Option<Horizon>,
}

/// The end of a growing digital stream. Later samples are left out until it covers them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Horizon {
    run_id: u16,
    tick: i64,
    /// The ticks since the stream's first frame, which tell how often the timestamps have wrapped.
    elapsed: i64,
}

impl Horizon {
    pub(crate) fn of(digital: &Index) -> Option<Self> {
        let (segment, extent) = (digital.segments.last()?, digital.extents.last()?);
        let tick = (extent.last_tick).saturating_add(ticks_in(segment.cadence, 1));
        Some(Self {
            run_id: segment.run_id,
            tick,
            elapsed: segment.elapsed_at(tick),
        })
    }
}

impl Window {
    pub(crate) const WHOLE: Range<i64> = 0..i64::MAX;

    /// The numbers of the samples that lie inside, however long `segment` turns out to be.
    pub(crate) fn wanted(&self, segment: &Segment) -> Range<u64> {
        let horizon = self.horizon.filter(|end| end.run_id == segment.run_id);
        let horizon = horizon.map_or(i64::MAX, |end| {
            tick_near(segment.tick_at(end.elapsed), end.tick as u64)
        });
        let end = segment.sample_from(segment.tick_at(self.ticks.end).min(horizon));
        segment
            .sample_from(segment.tick_at(self.ticks.start))
            .min(end)..end
    }

    /// The ticks from the first of these samples to the end of the last one that lies inside.
    pub(crate) fn end_of(&self, samples: &Index) -> i64 {
        samples.segments.last().map_or(0, |last| {
            last.elapsed_at(last.tick_of(last.samples.min(self.wanted(last).end)))
        })
    }

    /// The segment that begins at sample `first` of `whole`, and is the part's `index`th.
    pub(crate) fn cut(whole: &Segment, first: u64, index: usize) -> Segment {
        let first_tick = whole.tick_of(first);
        Segment {
            index,
            cause: whole.cause.filter(|_| index > 0),
            first_tick,
            start_ticks: whole.elapsed_at(first_tick),
            samples: 0,
            filled: 0,
            lost_before: 0,
            lost_after: 0,
            ..whole.clone()
        }
    }
}

/// Frames in a row that were lost. Each keeps its place in the segment, and is filled with the last
/// good frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// The index of their segment.
    pub segment: usize,
    /// The number of the first lost sample in that segment.
    pub sample: u64,
    /// The number of lost frames.
    pub frames: u64,
}

/// What a recording, or a part of one, holds.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// Every segment.
    pub segments: Vec<Segment>,
    /// Every gap that is filled, in order.
    pub gaps: Vec<Gap>,
    /// For each segment, what happened on the digital lines from its first sample until the next
    /// segment of its run, or the end of the part. After decimation, that can be before its first
    /// row.
    pub lines: Vec<Vec<LineEvent>>,
    /// The id of every digital line, whether it changed or not.
    pub(crate) line_lanes: BTreeSet<LaneId>,
    /// What is missing or wrong.
    pub verdict: Verdict,
}

impl Summary {
    /// Whether nothing is missing or wrong.
    pub fn is_clean(&self) -> bool {
        self.verdict.is_clean()
    }

    /// The filled gaps of the segment with this index.
    pub fn gaps_of(&self, segment: usize) -> &[Gap] {
        let before = |index| self.gaps.partition_point(|gap| gap.segment < index);
        &self.gaps[before(segment)..before(segment + 1)]
    }

    /// `digital` is `None` if the source had no digital stream.
    pub(crate) fn of(samples: &Index, digital: Option<&Index>, window: &Window) -> Self {
        let mut summary = Self::default();
        let is_whole = window.ticks == Window::WHOLE;
        // For each of the part's segments, its position in the index and whether its end is cut off.
        let mut origins = Vec::new();
        let first = samples.segments.first().filter(|_| window.ticks.start == 0);
        let mut unfilled = first.map_or(0, |first| first.lost_before);
        summary.lose(unfilled);
        let mut reaches_the_end = is_whole;
        for (position, whole) in samples.segments.iter().enumerate() {
            let wanted = window.wanted(whole);
            let inside = overlap(&wanted, 0..whole.samples);
            let after = whole.samples..whole.samples.saturating_add(whole.lost_after);
            let lost_after = length(overlap(&wanted, after));
            reaches_the_end = wanted.end > whole.samples;
            summary.lose(lost_after);
            let mut segment = Window::cut(whole, inside.start, summary.segments.len());
            for extent in samples.extents_of(position..position + 1) {
                summary.add(extent, &wanted, &mut segment);
            }
            if inside.is_empty() || !samples.is_readable(position) {
                summary.verdict.damaged |= !inside.is_empty();
                unfilled = unfilled.saturating_add(lost_after);
                continue;
            }
            origins.push((position, inside.end < whole.samples));
            summary.segments.push(Segment {
                samples: length(inside),
                lost_before: std::mem::take(&mut unfilled),
                lost_after,
                ..segment
            });
        }
        summary.verdict.damaged |= reaches_the_end && !samples.tail.is_empty();
        summary.verdict.damaged |= is_whole && samples.has_unplaced_loss;
        if let Some(digital) = digital {
            let readable = (0..digital.segments.len()).filter(|&at| digital.is_readable(at));
            let lanes = readable.flat_map(|at| digital.segments[at].lanes.iter().copied());
            summary.line_lanes = lanes.collect();
        }
        summary.lines = match digital {
            Some(digital) => lines::find(&mut summary, &origins, samples, digital, window),
            None => vec![Vec::new(); origins.len()],
        };
        summary
    }

    fn lose(&mut self, frames: u64) {
        self.verdict.lost_frames = self.verdict.lost_frames.saturating_add(frames);
    }

    /// Counts what is wrong in and before `extent`, as far as that is among the `wanted` samples.
    fn add(&mut self, extent: &Extent, wanted: &Range<u64>, segment: &mut Segment) {
        let lost = extent.sample.saturating_sub(extent.lost)..extent.sample;
        let follows_inside = wanted.start < extent.sample.max(1) && lost.start < wanted.end;
        self.verdict.damaged |= follows_inside && extent.follows_damage();
        if extent.bad_timestamps {
            self.verdict.bad_timestamps += length(overlap(wanted, extent.samples()));
        }
        let lost = overlap(wanted, lost);
        if !lost.is_empty() {
            let (sample, frames) = (lost.start - wanted.start, length(lost));
            segment.filled += frames;
            self.lose(frames);
            self.gaps.push(Gap {
                segment: segment.index,
                sample,
                frames,
            });
        }
    }
}

/// The part of `range` that is inside `bounds`.
pub(super) fn overlap<T: Ord + Copy>(bounds: &Range<T>, range: Range<T>) -> Range<T> {
    let start = range.start.max(bounds.start);
    start..range.end.min(bounds.end).max(start)
}

fn length(range: Range<u64>) -> u64 {
    range.end - range.start
}
