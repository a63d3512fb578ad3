//! Goes through the samples of a scan in order, with lost frames in their places.

use std::ops::Range;

use super::scan::{Scan, Step};
use crate::error::Error;
use crate::frame::Frame;
use crate::progress::Progress;
use crate::signal::Segment;
use crate::stream::Block;
use crate::timeline::{Extent, Index};

/// Consecutive samples.
pub(super) enum Piece<'a> {
    /// Frames, and the tick of the first.
    Frames(&'a Block<'a>, i64),
    /// The numbers of lost frames, and the last good one.
    Lost(Range<u64>, Frame<'a>),
}

/// Why a cursor stopped.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stop {
    Reached,
    /// Going on means a read, which on a pipe may wait.
    Starved,
    SegmentEnd,
    StreamEnd,
}

pub(super) struct Cursor {
    pub scan: Scan,
    /// The index of the segment that the cursor is in, and the next sample that it will give.
    segment: Option<usize>,
    pub next: u64,
    last_good: Vec<u8>,
}

impl Cursor {
    pub(super) fn new(scan: Scan) -> Self {
        Self {
            scan,
            segment: None,
            next: 0,
            last_good: Vec::new(),
        }
    }

    /// Moves a new cursor as close to `sample` of the segment at `position` as the index allows.
    /// The scan's own index then has the segments from position `keep_from` on.
    pub(super) fn seek(
        &mut self,
        index: &Index,
        (position, sample): (usize, u64),
        keep_from: usize,
    ) -> Result<(), Error> {
        // It lands after an earlier frame, which a gap at `sample` is filled from. If that frame
        // has gone bad since it was indexed, it tries ever further back.
        let earlier = |one: &Extent| (one.segment, one.sample) < (position, sample);
        let mut back = 0;
        for extent in index.extents[..index.extents.partition_point(earlier)]
            .iter()
            .rev()
        {
            let is_there = extent.segment == position;
            let frames = extent.frames.min(if is_there {
                sample - extent.sample
            } else {
                u64::MAX
            });
            let first = keep_from.min(extent.segment);
            let own = &mut self.scan.own.index;
            own.segments = index.segments[first..=extent.segment].to_vec();
            own.misshapen = Vec::from_iter(
                (first..=extent.segment)
                    .filter_map(|at| (!index.is_readable(at)).then_some(at - first)),
            );
            own.extents = vec![*extent];
            own.extents[0].segment -= first;
            while back < frames && !extent.bad_timestamps {
                if let Some(frame) = self.scan.resume(frames - 1 - back)? {
                    self.last_good = frame;
                    return Ok(());
                }
                back = 2 * back + 1;
            }
            back = back.saturating_sub(frames);
        }
        self.scan.own.index = Index::default();
        Ok(())
    }

    /// The newest segment that the scan has met. After [`Stop::SegmentEnd`] it is the next one.
    pub(super) fn newest_segment(&self) -> Option<&Segment> {
        self.scan.own.timeline.segment()
    }

    /// Goes into the newest segment, and passes over its samples before number `first`.
    pub(super) fn enter(&mut self, first: u64) {
        self.segment = self.newest_segment().map(|segment| segment.index);
        self.next = first;
    }

    /// Gives `visit` the samples from the next one up to number `until`.
    pub(super) fn deliver(
        &mut self,
        until: u64,
        progress: Progress,
        visit: impl FnMut(Piece),
    ) -> Result<Stop, Error> {
        self.go(Some(until), progress, visit)
    }

    /// Reads until the next sample is known to exist, and leaves it ungiven.
    pub(super) fn reach(&mut self, progress: Progress) -> Result<Stop, Error> {
        self.go(None, progress, |_| {})
    }

    fn go(
        &mut self,
        until: Option<u64>,
        progress: Progress,
        mut visit: impl FnMut(Piece),
    ) -> Result<Stop, Error> {
        let (is_reaching, until) = (until.is_none(), until.unwrap_or(self.next));
        while self.next < until || is_reaching {
            let timeline = &mut self.scan.own.timeline;
            let upcoming = timeline.peek();
            let placed = match timeline.segment() {
                Some(newest) if Some(newest.index) != self.segment => return Ok(Stop::SegmentEnd),
                newest => newest.map_or(0, |newest| newest.samples),
            };
            if is_reaching && placed > self.next {
                break;
            }
            if let Some(place) = upcoming.filter(|place| place.sample > self.next) {
                let lost = self.next..place.sample.min(until);
                self.next = lost.end;
                let last_good = Frame::parse(&self.last_good).expect("a gap follows a good frame");
                visit(Piece::Lost(lost, last_good));
                continue;
            }
            let is_skipping = placed < self.next;
            if is_skipping && let Some(frame) = self.scan.leap(self.next)? {
                self.last_good = frame;
                continue;
            }
            let most = if is_skipping {
                self.next - placed
            } else {
                until - self.next
            };
            let most = usize::try_from(most).unwrap_or(usize::MAX);
            let step = self.scan.step(most, progress, |place, block| {
                block.last().bytes().clone_into(&mut self.last_good);
                if place.sample >= self.next {
                    self.next += block.len() as u64;
                    visit(Piece::Frames(block, place.tick));
                }
            })?;
            match step {
                Step::Went => {}
                Step::Starved => return Ok(Stop::Starved),
                Step::Ended => return Ok(Stop::StreamEnd),
            }
        }
        Ok(Stop::Reached)
    }

    /// The frame of the next sample, if there is one, without moving on.
    pub(super) fn peek(&mut self, progress: Progress) -> Result<Option<Frame<'_>>, Error> {
        while self.reach(progress)? == Stop::Starved {}
        let timeline = &mut self.scan.own.timeline;
        let is_next =
            (timeline.peek()).is_some_and(|it| !it.begins_segment && it.sample == self.next);
        Ok(timeline.held_frame().filter(|_| is_next))
    }
}
