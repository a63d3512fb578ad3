//! What a timeline found in one stream, in a form that is small and can be searched.

use std::ops::Range;

use super::filler::Allowance;
use super::{Damage, Fault, Place, Timeline};
use crate::contract::Stream;
use crate::extract;
use crate::frame::{Flags, Frame, ticks_between};
use crate::signal::{Layout, Segment, tick_near, ticks_in};
use crate::stream::{Block, Event};

/// A stream's segments and where their frames lie. It grows with gaps and edges, not with length.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Index {
    pub segments: Vec<Segment>,
    /// The positions of the segments whose frames have a shape that cannot be read.
    pub misshapen: Vec<usize>,
    pub extents: Vec<Extent>,
    /// Only the digital stream has any.
    pub changes: Vec<Change>,
    /// The damage after the last frame.
    pub tail: Vec<Damage>,
    /// The size of the stream, once it has been read to its end.
    pub size: Option<u64>,
    /// The recorder knew of a loss that has no place in the stream.
    pub has_unplaced_loss: bool,
}

/// Frames that lie side by side in the stream and in time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Extent {
    /// The position of their segment in the index.
    pub segment: usize,
    pub offset: u64,
    pub frame_bytes: u64,
    pub sample: u64,
    pub frames: u64,
    pub tick: i64,
    pub last_tick: i64,
    pub bad_timestamps: bool,
    /// The frames lost, the flag and the damage just before the first frame.
    pub lost: u64,
    pub words_dropped: bool,
    pub damage: Option<Damage>,
    /// The timeline's allowance after the first frame, for a read that begins here.
    pub allowance: Allowance,
    /// The timestamp of the run's `first_of_run` frame, by which the decoder rejects a repeat.
    pub announced: Option<u64>,
}

/// The digital levels from this frame on. Each segment's first frame has one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Change {
    pub segment: usize,
    pub tick: i64,
    pub levels: u16,
}

impl Extent {
    pub(crate) fn samples(&self) -> Range<u64> {
        self.sample..self.sample + self.frames
    }

    pub(crate) fn offset_of(&self, frame: u64) -> u64 {
        (self.offset).saturating_add(frame.saturating_mul(self.frame_bytes))
    }

    /// Whether frame number `frame` can have this timestamp, to within half a period.
    pub(crate) fn is_on_time(&self, frame: u64, timestamp: u64) -> bool {
        let span = i128::from(self.last_tick) - i128::from(self.tick);
        let steps = i128::from(self.frames.max(2) - 1);
        let due = i128::from(self.tick) + span * i128::from(frame) / steps;
        i128::from(ticks_between(due as u64, timestamp).abs()) <= span / steps / 2
    }

    /// Whether damaged bytes come before it, or a drop that the timestamps do not show.
    pub(super) fn follows_damage(&self) -> bool {
        self.damage.is_some() || self.words_dropped && self.lost == 0
    }
}

impl Index {
    /// The extents of the segments at these positions.
    pub(crate) fn extents_of(&self, segments: Range<usize>) -> &[Extent] {
        let before = |position| self.extents.partition_point(|one| one.segment < position);
        &self.extents[before(segments.start)..before(segments.end)]
    }

    pub(crate) fn is_readable(&self, segment: usize) -> bool {
        self.misshapen.binary_search(&segment).is_err()
    }

    pub(crate) fn lost_frames(&self) -> u64 {
        let counts =
            (self.segments.iter()).flat_map(|one| [one.lost_before, one.filled, one.lost_after]);
        counts.fold(0, u64::saturating_add)
    }
}

/// A timeline that keeps an index of all that it places.
pub(crate) struct Indexer {
    pub timeline: Timeline,
    pub index: Index,
    stream: Stream,
    levels: LevelTracker,
}

impl Indexer {
    pub(crate) fn new(stream: Stream) -> Self {
        Self {
            timeline: Timeline::new(stream),
            index: Index::default(),
            stream,
            levels: LevelTracker {
                is_wanted: stream == Stream::Digital,
                newest: None,
                words: Vec::new(),
            },
        }
    }

    /// Takes any event, for a caller that wants only the index.
    pub(crate) fn add(&mut self, mut event: Event) {
        loop {
            let mut rest = None;
            if let Event::Frames(block) = event
                && self.timeline.would_hold(&block.first())
                && let (Some(first), later) = block.split_at(1)
            {
                (event, rest) = (Event::Frames(first), later);
            }
            self.push(event, |_, _| {});
            while self.pop(|_, _| {}) {}
            match rest {
                Some(block) => event = Event::Frames(block),
                None => return,
            }
        }
    }

    /// As [`Timeline::push`]. `visit` gets the block if it is placed at once.
    pub(crate) fn push(&mut self, event: Event, visit: impl FnOnce(&Place, &Block)) {
        if let Some((place, block)) = self.timeline.push(event) {
            visit(&place, &block);
            self.index
                .add_frames(&place, &block, self.timeline.allowance());
            self.levels.add(&place, &block, &mut self.index);
        }
    }

    /// As [`Timeline::pop`]. It says whether `visit` got a frame.
    pub(crate) fn pop(&mut self, visit: impl FnOnce(&Place, &Block)) -> bool {
        let Some(place) = self.timeline.peek() else {
            return false;
        };
        if let Some(segment) = self.timeline.segment().filter(|_| place.begins_segment) {
            let is_readable = self.timeline.layout().misshapen.is_none();
            self.index
                .begin_segment(segment.clone(), &place, is_readable);
        }
        let allowance = self.timeline.allowance();
        if let Some((place, block)) = self.timeline.pop() {
            visit(&place, &block);
            self.index.add_frames(&place, &block, allowance);
            self.levels.add(&place, &block, &mut self.index);
        }
        true
    }

    /// Ends a stream of `size` bytes, the last `tail_bytes` of which are an unfinished frame. The
    /// frames that are still held must then be popped.
    pub(crate) fn end(&mut self, size: u64, tail_bytes: u64) {
        let offset = size - tail_bytes;
        self.index.tail.extend(self.timeline.finish(offset));
        self.index.tail.extend((tail_bytes > 0).then_some(Damage {
            offset,
            bytes: tail_bytes,
            fault: Fault::CutFrame,
        }));
        self.index.size = Some(size);
    }

    /// The index of all that can be judged by now.
    pub(crate) fn into_index(mut self) -> Index {
        while self.pop(|_, _| {}) {}
        self.index
    }

    /// Goes on after `frame`, which is number `number` of the index's last extent, without seeing
    /// the frames before it. It refuses a frame of another run or layout. The caller checks its time.
    pub(crate) fn resume(&mut self, number: u64, frame: &Frame) -> Option<()> {
        let (extent, segment) = (
            self.index.extents.last_mut()?,
            self.index.segments.last_mut()?,
        );
        let layout = Layout::of(frame, self.stream)?;
        let due = (extent.tick).saturating_add(ticks_in(segment.cadence, number));
        let tick = tick_near(due, frame.timestamp());
        let is_that_one = !extent.bad_timestamps
            && layout.frame_bytes as u64 == extent.frame_bytes
            && (frame.header().run_id, layout.cadence) == (segment.run_id, segment.cadence)
            && layout.lane_ids == segment.lanes
            && (number == 0 || !frame.header().flags.contains(Flags::FIRST_OF_RUN));
        is_that_one.then_some(())?;
        (extent.frames, extent.last_tick) = (number + 1, tick);
        (segment.samples, segment.lost_after) = (extent.samples().end, 0);
        let mut allowance = extent.allowance;
        allowance.earn(segment, number);
        let end = extent.offset_of(extent.frames);
        self.timeline = Timeline::after(layout, segment.clone(), tick, end, allowance);
        self.levels.newest = frame.adio_dig().ok().map(|lines| lines.word());
        Some(())
    }
}

impl Index {
    fn begin_segment(&mut self, segment: Segment, place: &Place, is_readable: bool) {
        if let Some(before) = self.segments.last_mut() {
            before.lost_after = place.continuity.lost;
        }
        self.misshapen
            .extend((!is_readable).then_some(self.segments.len()));
        self.segments.push(segment);
    }

    /// `allowance` is the timeline's after the whole block.
    fn add_frames(&mut self, place: &Place, block: &Block, mut allowance: Allowance) {
        let position = self.segments.len().saturating_sub(1);
        let Some(segment) = self.segments.last_mut() else {
            return;
        };
        let (first, frames, before) = (block.first(), block.len() as u64, place.continuity);
        segment.samples = place.sample + frames;
        segment.filled += if place.begins_segment { 0 } else { before.lost };
        let span = ticks_between(first.timestamp(), block.last().timestamp());
        let last_tick = place.tick.saturating_add(span);
        let frame_bytes = first.bytes().len() as u64;
        let last = self.extents.last_mut();
        let announced = match last.as_ref().and_then(|last| last.announced) {
            _ if first.header().flags.contains(Flags::FIRST_OF_RUN) => Some(first.timestamp()),
            _ if before.new_run || before.wrapped || place.timestamp_wrapped => None,
            announced => announced,
        };
        if let Some(last) = last
            && !place.begins_segment
            && before == Default::default()
            && (last.offset_of(last.frames), last.frame_bytes) == (place.offset, frame_bytes)
            && (last.bad_timestamps, last.announced) == (place.bad_timestamp, announced)
        {
            last.frames += frames;
            last.last_tick = last_tick;
            return;
        }
        allowance.take_back(segment, frames - 1);
        self.extents.push(Extent {
            segment: position,
            offset: place.offset,
            frame_bytes,
            sample: place.sample,
            frames,
            tick: place.tick,
            last_tick,
            bad_timestamps: place.bad_timestamp,
            lost: before.lost,
            words_dropped: before.words_dropped,
            damage: place.damage,
            allowance,
            announced,
        });
    }
}

/// Notes where the digital levels change.
struct LevelTracker {
    is_wanted: bool,
    newest: Option<u16>,
    words: Vec<u16>,
}

impl LevelTracker {
    fn add(&mut self, place: &Place, block: &Block, index: &mut Index) {
        if !self.is_wanted {
            return;
        }
        self.newest.take_if(|_| place.begins_segment);
        self.words.resize(block.len(), 0);
        if extract::digital(block, &mut self.words).is_err() {
            return;
        }
        let moved = |old| self.words.iter().fold(0, |moved, word| moved | word ^ old);
        if self.newest.map(moved) == Some(0) {
            return;
        }
        let first = block.first().timestamp();
        for (frame, &levels) in block.frames().zip(&self.words) {
            if self.newest.replace(levels) != Some(levels) {
                index.changes.push(Change {
                    segment: index.segments.len() - 1,
                    tick: (place.tick).saturating_add(ticks_between(first, frame.timestamp())),
                    levels,
                });
            }
        }
    }
}
