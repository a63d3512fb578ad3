//! Finds the digital edges and gaps in each segment of the samples.

use std::collections::HashMap;
use std::ops::Range;

use super::pairing::{partners, straightened};
use super::summary::overlap;
use super::{Change, Extent, Index, Summary, Window};
use crate::extract::Edges;
use crate::frame::{AdioDig, Cadence, LaneId};
use crate::signal::{Segment, Verdict, ticks_in};

/// What happened on the digital lines. Ticks are on the segment's timebase, and never go back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineEvent {
    /// A line changed. In each segment a line starts low, alternates, and ends low.
    Edge {
        /// The timestamp of the first frame that shows the new level.
        tick: i64,
        /// The line's position in the digital section, from 0. So line 1 is bit 0.
        bit: u8,
        /// Its id, which does not depend on the other lines.
        lane: LaneId,
        /// Whether it went from 0 to 1.
        rising: bool,
        /// Whether it was added because the line is high at the segment's start or end.
        implied: bool,
    },
    /// The levels are unknown, because digital frames were lost or do not cover the samples. That
    /// may hide a pulse, and an edge in this time is placed at its end.
    Gap {
        /// The time of the first missing frame.
        tick: i64,
        /// The length of the gap.
        ticks: i64,
        /// The missing frames.
        frames: u64,
    },
}

impl LineEvent {
    /// When it happened, or began.
    pub fn tick(&self) -> i64 {
        let (Self::Edge { tick, .. } | Self::Gap { tick, .. }) = self;
        *tick
    }
}

/// The events of each segment of `summary`, whose verdict gains what is wrong in the digital
/// stream. `origins` has each segment's position in `samples`, and whether its end is cut off.
pub(super) fn find(
    summary: &mut Summary,
    origins: &[(usize, bool)],
    samples: &Index,
    digital: &Index,
    window: &Window,
) -> Vec<Vec<LineEvent>> {
    let is_whole = window.ticks == Window::WHOLE;
    let partners = partners(&samples.segments, &digital.segments);
    let mut in_order = HashMap::new();
    let (segments, verdict) = (&summary.segments, &mut summary.verdict);
    let mut all = Vec::new();
    for (segment, &(position, is_cut)) in segments.iter().zip(origins) {
        let span = segment.first_tick..segment.end_tick();
        let partner = partners[position].as_ref();
        let partner = partner.filter(|one| digital.is_readable(one.positions.start));
        let straight = partner.and_then(|one| {
            let entry = in_order.entry(one.positions.start);
            (entry.or_insert_with(|| straightened(digital, one.positions.clone()))).as_ref()
        });
        // Once time has gone back, nothing outside the segment can be said to belong to it.
        let is_confined = straight.is_some() || partner.is_some_and(|one| one.is_shared);
        let same_run = |index| {
            segments
                .get(index)
                .filter(|one: &&Segment| one.run == segment.run)
        };
        let next = same_run(segment.index + 1).map_or(i64::MAX, |next| next.first_tick);
        let end = match is_cut || is_confined || window.horizon.is_some() {
            true => span.end,
            false => next.min(segment.tick_at(window.ticks.end)).max(span.end),
        };
        let is_first = same_run(segment.index.wrapping_sub(1)).is_none();
        let mut finder = Finder {
            digital: straight.unwrap_or(digital),
            shift: 0,
            last_sample: segment.tick_of(segment.samples - 1),
            // A whole recording counts the digital frames that it lost before its first sample.
            counted: if is_whole && is_first && !is_confined {
                i64::MIN
            } else {
                span.start
            }..end,
            span,
            events: Vec::new(),
            levels: 0,
            lanes: [LaneId(0); AdioDig::MAX_LINES],
        };
        match partner {
            Some(partner) => {
                finder.shift = partner.shift;
                let all_of = |index: &Index| 0..index.segments.len();
                let positions = &straight.map_or(partner.positions.clone(), all_of);
                let extents = finder.nearby(finder.digital.extents_of(positions.clone()));
                finder.find_edges(positions, extents);
                finder.find_gaps(positions, extents);
                let inside = |extent: &&Extent| {
                    let (first, last) = (finder.at(extent.tick), finder.at(extent.last_tick));
                    !is_whole && first < end && last >= finder.span.start
                };
                for extent in extents.iter().filter(inside) {
                    judge(verdict, extent, finder.at(extent.tick) > finder.span.start);
                }
            }
            None => {
                let cadence = digital.segments.first().unwrap_or(segment).cadence;
                finder.add_gap(finder.span.clone(), cadence);
            }
        }
        finder.events.sort_by_key(LineEvent::tick);
        for event in &finder.events {
            if let LineEvent::Gap { frames, .. } = event {
                verdict.lost_digital_frames = verdict.lost_digital_frames.saturating_add(*frames);
            }
        }
        all.push(finder.events);
    }
    if is_whole {
        (digital.extents.iter()).for_each(|extent| judge(verdict, extent, true));
        let is_uncounted = verdict.lost_digital_frames == 0 && digital.lost_frames() > 0;
        verdict.damaged |= !digital.tail.is_empty() || digital.has_unplaced_loss;
        verdict.damaged |= is_uncounted && window.horizon.is_none();
    }
    all
}

fn judge(verdict: &mut Verdict, extent: &Extent, begins_inside: bool) {
    verdict.damaged |= begins_inside && extent.follows_damage();
    if extent.bad_timestamps {
        verdict.bad_timestamps += extent.frames;
    }
}

/// Finds the events of one segment. Its ticks are those of the samples.
struct Finder<'a> {
    digital: &'a Index,
    shift: i64,
    /// The time of the samples, which the digital stream should cover.
    span: Range<i64>,
    last_sample: i64,
    /// The time whose digital losses count for this segment. Its edges count from `span.start` on.
    counted: Range<i64>,
    events: Vec<LineEvent>,
    levels: u16,
    lanes: [LaneId; AdioDig::MAX_LINES],
}

impl<'a> Finder<'a> {
    fn at(&self, digital_tick: i64) -> i64 {
        digital_tick.saturating_add(self.shift)
    }

    fn cadence(&self, extent: &Extent) -> Cadence {
        self.digital.segments[extent.segment].cadence
    }

    /// When the frame after `extent` was due.
    fn end_of(&self, extent: &Extent) -> i64 {
        (self.at(extent.last_tick)).saturating_add(ticks_in(self.cadence(extent), 1))
    }

    /// The extents in the counted time, and one more on each side.
    fn nearby(&self, extents: &'a [Extent]) -> &'a [Extent] {
        let before = |tick| extents.partition_point(|one| self.at(one.tick) < tick);
        let end = extents.len().min(before(self.counted.end) + 1);
        &extents[before(self.counted.start).saturating_sub(1).min(end)..end]
    }

    fn find_edges(&mut self, positions: &Range<usize>, extents: &[Extent]) {
        let (start, end) = (self.span.start, self.counted.end);
        let stream_end = extents.last().map_or(start, |last| self.end_of(last));
        if stream_end <= start {
            return;
        }
        let changes = &self.digital.changes;
        let of_run = |position| changes.partition_point(|one| one.segment < position);
        let changes = &changes[of_run(positions.start)..of_run(positions.end)];
        let before = |tick| changes.partition_point(|one| self.at(one.tick) < tick);
        let (earlier, inside) = changes[..before(end)].split_at(before(start).min(before(end)));
        if let Some(&level) = earlier.last() {
            // A line that falls just as the segment begins was never high in it.
            let first = inside.first().filter(|first| self.at(first.tick) == start);
            let levels = level.levels & first.map_or(u16::MAX, |first| first.levels);
            self.set(start, Change { levels, ..level }, true);
        }
        for (index, &change) in inside.iter().enumerate() {
            let is_starting_level = index == 0 && earlier.is_empty();
            self.set(self.at(change.tick), change, is_starting_level);
        }
        if let Some(&last) = inside.last().or(earlier.last()) {
            self.set(stream_end.min(end), Change { levels: 0, ..last }, true);
        }
    }

    fn set(&mut self, tick: i64, change: Change, implied: bool) {
        let lanes = &self.digital.segments[change.segment].lanes;
        (self.lanes.iter_mut().zip(lanes)).for_each(|(slot, lane)| *slot = *lane);
        let before = std::mem::replace(&mut self.levels, change.levels);
        for edge in Edges::new(before, &[change.levels], &[0]) {
            self.events.push(LineEvent::Edge {
                tick,
                bit: edge.line,
                lane: self.lanes[usize::from(edge.line)],
                rising: edge.rising,
                implied,
            });
        }
    }

    fn find_gaps(&mut self, positions: &Range<usize>, extents: &[Extent]) {
        let (Some(first), Some(last)) = (extents.first(), extents.last()) else {
            return;
        };
        let segments = &self.digital.segments[positions.clone()];
        let (cadence, begins) = (self.cadence(first), self.at(first.tick));
        let mut missing_from = begins.saturating_sub(ticks_in(cadence, segments[0].lost_before));
        if begins.saturating_sub(self.span.start) > ticks_in(cadence, 1) {
            missing_from = missing_from.min(self.span.start);
        }
        if (first.segment, first.sample) == (positions.start, 0) {
            self.add_gap(missing_from..begins, cadence);
        }
        for pair in extents.windows(2) {
            let hole = self.end_of(&pair[0])..self.at(pair[1].tick);
            match (pair[1].lost, pair[1].sample) {
                (1.., _) => self.add_gap(hole, self.cadence(&pair[0])),
                // A stream that was stopped for a while lost nothing, unless samples went on.
                (0, 0) => self.add_gap(overlap(&self.span, hole), self.cadence(&pair[0])),
                _ => {}
            }
        }
        let (cadence, ends) = (self.cadence(last), self.end_of(last));
        let lost_after = segments.last().map_or(0, |segment| segment.lost_after);
        let mut missing_until = ends.saturating_add(ticks_in(cadence, lost_after));
        if ends < self.last_sample {
            missing_until = missing_until.max(self.span.end);
        }
        self.add_gap(ends..missing_until, cadence);
    }

    fn add_gap(&mut self, ticks: Range<i64>, cadence: Cadence) {
        let Range { start, end } = overlap(&self.counted, ticks);
        let ticks = end.saturating_sub(start);
        let frames = cadence.periods(ticks.unsigned_abs());
        self.events.extend((frames > 0).then_some(LineEvent::Gap {
            tick: start,
            ticks,
            frames,
        }));
    }
}
