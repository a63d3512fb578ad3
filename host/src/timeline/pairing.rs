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
/// A step back in the samples is compared with at most this many in the digital stream.
const MAX_STEPS_SEARCHED: usize = 64;

/// The digital segments for one segment of the samples.
#[derive(Clone)]
pub(crate) struct Partner {
    pub positions: Range<usize>,
    /// What to add to their ticks to put them on the timebase of the samples.
    pub shift: i64,
    /// Another segment, after a step back in time, has the same partner. Each then takes only the
    /// edges in its own time.
    pub is_shared: bool,
}

/// The partner of each segment of the samples.
///
/// A `run_id` can come again after others, so stretches with one id are matched in order.
pub(crate) fn partners(samples: &[Segment], digital: &[Segment]) -> Vec<Option<Partner>> {
    let stretches: BTreeMap<_, _> = stretches_of(digital).collect();
    let mut partners = vec![None; samples.len()];
    let mut users = HashMap::new();
    let steps = Vec::from_iter(steps_back(digital, 0..digital.len()));
    for ((run_id, lap), own) in stretches_of(samples) {
        let Some((_, theirs)) = stretches.range((run_id, 0)..=(run_id, lap)).next_back() else {
            continue;
        };
        for (own, theirs) in split_at_joins((samples, own), (digital, theirs.clone()), &steps) {
            let shifts = shifts(&samples[own.clone()], digital[theirs.start].first_tick);
            for (position, shift) in own.zip(shifts) {
                let segment = &samples[position];
                let user = users.entry(theirs.start).or_insert(Some(segment.run));
                user.take_if(|run| *run != segment.run);
                partners[position] = Some(Partner {
                    positions: theirs.clone(),
                    shift: shift.saturating_neg(),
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

/// What to add to each segment's ticks to put them all on one timebase, which begins near `start`.
///
/// Timestamps wrap every 32 days, so the lengths of the earlier segments say which lap is meant.
fn shifts(segments: &[Segment], start: i64) -> impl Iterator<Item = i64> {
    let (mut due, mut run, mut shift) = (start, None, 0);
    segments.iter().map(move |one| {
        if run.replace(one.run) != Some(one.run) {
            shift = tick_near(due, one.first_tick as u64).saturating_sub(one.first_tick);
        }
        due = due.saturating_add(ticks_in(one.cadence, one.samples));
        shift
    })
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

/// Cuts a stretch of each stream wherever time goes back alike in both. `steps` has the positions
/// at which it does so in all of `digital`.
fn split_at_joins(
    (samples, mut own): (&[Segment], Range<usize>),
    (digital, mut theirs): (&[Segment], Range<usize>),
    steps: &[usize],
) -> Vec<(Range<usize>, Range<usize>)> {
    let near = samples[own.start].first_tick;
    let before = |position| steps.partition_point(|&step| step < position);
    let mut steps = &steps[before(theirs.start + 1)..before(theirs.end)];
    let mut pairs = Vec::new();
    for position in steps_back(samples, own.clone()) {
        let repeated = repeated_ticks(samples, position, near);
        let is_alike = |&step: &usize| are_alike(&repeated, &repeated_ticks(digital, step, near));
        if let Some(found) = steps.iter().take(MAX_STEPS_SEARCHED).position(is_alike) {
            pairs.push((own.start..position, theirs.start..steps[found]));
            (own.start, theirs.start) = (position, steps[found]);
            steps = &steps[found + 1..];
        }
    }
    pairs.push((own, theirs));
    pairs
}

/// The positions of the segments that do not go on from the time of the one before.
fn steps_back(segments: &[Segment], positions: Range<usize>) -> impl Iterator<Item = usize> {
    (positions.skip(1)).filter(|&at| segments[at - 1].run != segments[at].run)
}

/// The time that the step back at `position` goes over again.
fn repeated_ticks(segments: &[Segment], position: usize, near: i64) -> Range<i64> {
    let from = tick_near(near, segments[position].first_tick as u64);
    from..tick_near(from, segments[position - 1].end_tick() as u64)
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
    let shifts = Vec::from_iter(shifts(
        &digital.segments[positions.clone()],
        first.first_tick,
    ));
    let mut extents = Vec::from_iter(digital.extents_of(positions.clone()));
    extents.sort_by_key(|extent| std::cmp::Reverse(extent.frames));
    // By its first tick: the end of each piece, its extent, and what was added to that one's ticks.
    let mut pieces: BTreeMap<i64, (i64, &Extent, i64)> = BTreeMap::new();
    for extent in extents {
        let shift = shifts[extent.segment - positions.start];
        let period = ticks_in(digital.segments[extent.segment].cadence, 1);
        let mut from = extent.tick.saturating_add(shift);
        let mut to = (extent.last_tick.saturating_add(shift)).saturating_add(period);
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
