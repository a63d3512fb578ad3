//! Finds the digital frames that belong to each segment of the samples.
//!
//! Frames with one `run_id` share a clock, so their ticks say what belongs together, unless time
//! goes back. Where it does so alike in both streams, captures were joined, and the two parts are
//! matched apart. Where it does so in one stream alone, that stream is at fault:
//!
//! ```text
//! samples  0..90  0..50     digital  0..90  0..50     two pairs
//! samples  0..30  29..90    digital  0..90            both segments take their own time from it
//! samples  0..90            digital  0..30  29..90    the digital frames are put in order first
//! ```

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::summary::overlap;
use super::{Change, Extent, Index};
use crate::frame::TICKS_PER_SECOND;
use crate::signal::{Segment, tick_near, ticks_in};

/// The two streams of a recording start within this time of each other.
const START_SLACK_TICKS: u64 = TICKS_PER_SECOND;
/// A step back in the samples is looked for among so many of the digital stream's.
const MAX_STEPS_SEARCHED: usize = 64;

/// The digital segments for one segment of the samples.
#[derive(Clone, PartialEq)]
pub(crate) struct Partner {
    pub positions: Range<usize>,
    /// What to add to their ticks for those of the samples.
    pub shift: i64,
    /// Samples on another timebase have them too, so each takes only its own time.
    pub is_shared: bool,
}

/// The partner of each segment of the samples.
///
/// A `run_id` can come again after others, so stretches with one id are matched in order.
pub(crate) fn partners(samples: &[Segment], digital: &[Segment]) -> Vec<Option<Partner>> {
    let stretches: BTreeMap<_, _> = stretches_of(digital).collect();
    let mut partners = vec![None; samples.len()];
    let mut users = HashMap::new();
    for ((run_id, lap), own) in stretches_of(samples) {
        let Some((_, theirs)) = stretches.range((run_id, 0)..=(run_id, lap)).next_back() else {
            continue;
        };
        for (own, theirs) in split_at_joins((samples, own), (digital, theirs.clone())) {
            let tick = digital[theirs.start].first_tick;
            for position in own {
                let segment = &samples[position];
                let user = users.entry(theirs.start).or_insert(Some(segment.run));
                user.take_if(|run| *run != segment.run);
                partners[position] = Some(Partner {
                    positions: theirs.clone(),
                    shift: tick_near(segment.first_tick, tick as u64).saturating_sub(tick),
                    is_shared: false,
                });
            }
        }
    }
    for partner in partners.iter_mut().flatten() {
        partner.is_shared = users[&partner.positions.start].is_none();
    }
    partners
}

/// Each stretch with one `run_id`: that id, how many earlier stretches had it, and its positions.
fn stretches_of(segments: &[Segment]) -> impl Iterator<Item = ((u16, usize), Range<usize>)> {
    let (mut laps, mut end) = (HashMap::new(), 0);
    (segments.chunk_by(|a, b| a.run_id == b.run_id)).map(move |stretch| {
        let lap = laps.entry(stretch[0].run_id).or_insert(0);
        *lap += 1;
        end += stretch.len();
        ((stretch[0].run_id, *lap - 1), end - stretch.len()..end)
    })
}

/// Cuts a stretch of each stream wherever time goes back alike in both.
fn split_at_joins(
    (samples, mut own): (&[Segment], Range<usize>),
    (digital, mut theirs): (&[Segment], Range<usize>),
) -> Vec<(Range<usize>, Range<usize>)> {
    let near = samples[own.start].first_tick;
    let steps = Vec::from_iter(steps_back(digital, theirs.clone(), near));
    let (mut steps, mut pairs) = (&steps[..], Vec::new());
    for (position, repeated) in steps_back(samples, own.clone(), near) {
        let mut searched = steps.iter().take(MAX_STEPS_SEARCHED);
        if let Some(found) = searched.position(|(_, other)| are_alike(&repeated, other)) {
            pairs.push((own.start..position, theirs.start..steps[found].0));
            (own.start, theirs.start) = (position, steps[found].0);
            steps = &steps[found + 1..];
        }
    }
    pairs.push((own, theirs));
    pairs
}

/// The position of each segment at which time goes back, and the time that it goes back over.
fn steps_back(
    segments: &[Segment],
    positions: Range<usize>,
    near: i64,
) -> impl Iterator<Item = (usize, Range<i64>)> {
    positions.skip(1).filter_map(move |position| {
        let (before, after) = (&segments[position - 1], &segments[position]);
        let from = tick_near(near, after.first_tick as u64);
        let to = tick_near(from, before.tick_of(before.samples) as u64);
        (before.run != after.run).then_some((position, from..to))
    })
}

fn are_alike(a: &Range<i64>, b: &Range<i64>) -> bool {
    let length = |range: &Range<i64>| range.end.abs_diff(range.start);
    let common = length(&overlap(a, b.clone()));
    let start_together = a.start.abs_diff(b.start) <= START_SLACK_TICKS;
    common > 0 && (start_together || common >= length(a).max(length(b)) / 2)
}

/// The segments at `positions` of a digital stream as an index in which time never goes back, or
/// `None` if it does not anyway. Where frames claim the same time, the longer extent has it.
pub(super) fn straightened(digital: &Index, positions: Range<usize>) -> Option<Index> {
    let first = &digital.segments[positions.start];
    if first.run == digital.segments[positions.end - 1].run {
        return None;
    }
    let mut extents = Vec::from_iter(digital.extents_of(positions));
    extents.sort_by_key(|extent| std::cmp::Reverse(extent.frames));
    // By its first tick: the end of each piece, its extent, and what was added to that one's ticks.
    let mut pieces: BTreeMap<i64, (i64, &Extent, i64)> = BTreeMap::new();
    for extent in extents {
        let shift = tick_near(first.first_tick, extent.tick as u64).saturating_sub(extent.tick);
        let period = ticks_in(digital.segments[extent.segment].cadence, 1);
        let mut from = extent.tick.saturating_add(shift);
        let mut to = extent.last_tick.saturating_add(shift + period);
        // A longer extent cannot lie inside this one, so only its two ends can be taken.
        let before = pieces.range(..=from).next_back();
        from = before.map_or(from, |(_, &(end, ..))| from.max(end));
        let after = pieces.range(from..).next();
        to = after.map_or(to, |(&start, _)| to.min(start));
        if to.saturating_sub(from) > period / 2 {
            pieces.insert(from, (to, extent, shift));
        }
    }

    let mut index = Index::default();
    for (segment, (tick, (end, extent, shift))) in pieces.into_iter().enumerate() {
        let old = &digital.segments[extent.segment];
        index.segments.push(Segment {
            lost_before: 0,
            lost_after: 0,
            ..old.clone()
        });
        index.extents.push(Extent {
            segment,
            sample: 0,
            lost: 0,
            tick,
            last_tick: end.saturating_sub(ticks_in(old.cadence, 1)).max(tick),
            ..*extent
        });
        let until = |tick: i64| {
            let limit = (extent.segment, tick.saturating_sub(shift));
            (digital.changes).partition_point(|one| (one.segment, one.tick) < limit)
        };
        let inside = until(tick.saturating_add(1)).saturating_sub(1)..until(end);
        let changes = digital.changes.get(inside).unwrap_or_default();
        index.changes.extend(changes.iter().map(|change| Change {
            segment,
            tick: change.tick.saturating_add(shift).max(tick),
            levels: change.levels,
        }));
    }
    Some(index)
}
