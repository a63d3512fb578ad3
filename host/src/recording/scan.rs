//! Passes one file or pipe through the timeline, from its start or from a frame that is known.

use super::{Ending, Input};
use crate::contract::Stream;
use crate::error::Error;
use crate::frame::{Frame, ticks_between};
use crate::progress::{self, Progress};
use crate::signal::ticks_in;
use crate::store::{ANCHOR, EventReader, load_index, save_index};
use crate::stream::{Block, Counters, Event};
use crate::timeline::{Index, Indexer, Place};

/// Reading on is cheaper than seeking by less than this.
const LEAST_LEAP_BYTES: u64 = 256 << 10;
/// A shorter stream is indexed in about the time that loading its index would take.
const LEAST_SAVED_BYTES: u64 = 1 << 20;

/// What a step of a scan came to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    Went,
    /// The next step will read, which on a pipe may wait.
    Starved,
    Ended,
}

pub(super) struct Scan {
    pub reader: EventReader,
    pub own: Indexer,
    /// For a bare capture, whose frames may carry the digital lines too.
    pub lines: Option<Indexer>,
    /// The file's end is not the stream's, so nothing is judged by it.
    is_growing: bool,
    state: Step,
    /// Whatever stopped the last leap lies before this offset.
    next_leap: u64,
}

impl Scan {
    pub(super) fn new(input: &Input, stream: Stream) -> Result<Self, Error> {
        let mut scan = Self::over(input.events(stream)?, stream, input.ending());
        scan.lines = (input.metadata().is_none()).then(|| Indexer::new(Stream::Digital));
        Ok(scan)
    }

    pub(super) fn over(reader: EventReader, stream: Stream, ending: Ending) -> Self {
        Self {
            reader,
            own: Indexer::new(stream),
            lines: None,
            is_growing: ending == Ending::Growing,
            state: Step::Starved,
            next_leap: 0,
        }
    }

    /// Does one thing: places at most `max_frames` frames and shows them to `visit`, or takes in
    /// another event, or reads. With a `max_frames` of 0, the next frame is held and not placed.
    pub(super) fn step(
        &mut self,
        max_frames: usize,
        progress: Progress,
        visit: impl FnOnce(&Place, &Block),
    ) -> Result<Step, Error> {
        let own = &mut self.own;
        if own.timeline.peek().is_some() {
            own.pop(visit);
            return Ok(Step::Went);
        } else if self.state != Step::Went {
            return self.refill(progress);
        }
        let room = |frame: &Frame| match own.timeline.would_hold(frame) {
            true => 1,
            false => max_frames.max(1),
        };
        let Some(event) = self.reader.decode(room) else {
            self.state = Step::Starved;
            return Ok(Step::Starved);
        };
        self.lines.iter_mut().for_each(|lines| lines.add(event));
        match max_frames {
            0 => own.timeline.hold(event),
            _ => own.push(event, visit),
        }
        Ok(Step::Went)
    }

    /// Reads to the end, and shows `visit` every valid frame, whatever it holds.
    pub(super) fn run(
        &mut self,
        progress: Progress,
        visit: &mut dyn FnMut(&Block) -> Result<(), Error>,
    ) -> Result<(), Error> {
        while self.refill(progress)? != Step::Ended {
            while let Some(event) = self.reader.decode(|_| usize::MAX) {
                self.own.add(event);
                self.lines.iter_mut().for_each(|lines| lines.add(event));
                if let Event::Frames(block) = event {
                    visit(&block)?;
                }
            }
        }
        Ok(())
    }

    fn refill(&mut self, progress: Progress) -> Result<Step, Error> {
        if self.state == Step::Ended {
            return Ok(Step::Ended);
        } else if self.reader.refill()? {
            self.state = Step::Went;
            progress::report(progress, self.reader.position())?;
            return Ok(Step::Went);
        }
        self.state = Step::Ended;
        let (size, tail_bytes) = (self.reader.position(), self.reader.counters().tail_bytes);
        for indexer in [&mut self.own].into_iter().chain(&mut self.lines) {
            if !self.is_growing {
                indexer.end(size, tail_bytes);
            }
        }
        // The frames that were held may now be placed.
        Ok(Step::Went)
    }

    /// The index, that of a capture's digital lines if it has any, and the decoder's totals.
    pub(super) fn into_indexes(self) -> (Index, Option<Index>, Counters) {
        let lines = self.lines.map(Indexer::into_index);
        let lines = lines.filter(|lines| !lines.segments.is_empty());
        (self.own.into_index(), lines, self.reader.counters())
    }

    /// Goes on after frame `number` of the last extent of `self.own.index`, and gives its bytes.
    /// Nothing changes if that frame is not where the index says.
    pub(super) fn resume(&mut self, number: u64) -> Result<Option<Vec<u8>>, Error> {
        let extent = self.own.index.extents.last().copied();
        self.land(number, |timestamp| {
            extent.is_some_and(|it| it.is_on_time(number, timestamp))
        })
    }

    /// Skips ahead towards `sample` of the current segment without an index, and gives the bytes of
    /// the frame that it lands after. It skips only frames whose count, bytes and time agree
    /// exactly, so a gap or another run stops it short: read on, and call it again.
    pub(super) fn leap(&mut self, sample: u64) -> Result<Option<Vec<u8>>, Error> {
        let has_lines = (self.lines.as_ref()).is_some_and(|lines| !lines.timeline.is_empty());
        let is_free = !has_lines && self.own.timeline.held_frame().is_none();
        let last = self.own.index.extents.last().copied();
        let Some(extent) =
            last.filter(|last| is_free && last.offset_of(last.frames) >= self.next_leap)
        else {
            return Ok(None);
        };
        let cadence = self.own.timeline.layout().cadence;
        let least = LEAST_LEAP_BYTES.div_ceil(extent.frame_bytes);
        let (mut reached, mut frame) = (extent.frames - 1, None);
        let (mut stride, mut is_widening) = (least, true);
        while stride >= least {
            let is_before = extent.sample.saturating_add(reached + stride) < sample;
            let landed = if is_before {
                let due = extent
                    .tick
                    .saturating_add(ticks_in(cadence, reached + stride));
                self.land(reached + stride, |timestamp| {
                    ticks_between(due as u64, timestamp).abs() <= 1
                })?
            } else {
                None
            };
            reached += if landed.is_some() { stride } else { 0 };
            is_widening &= landed.is_some();
            stride = if is_widening { stride * 2 } else { stride / 2 };
            frame = landed.or(frame);
        }
        self.next_leap = extent.offset_of(reached + 2 * least);
        Ok(frame)
    }

    fn land(
        &mut self,
        number: u64,
        is_on_time: impl Fn(u64) -> bool,
    ) -> Result<Option<Vec<u8>>, Error> {
        let (Some(file), Some(&extent)) = (self.reader.file(), self.own.index.extents.last())
        else {
            return Ok(None);
        };
        let length = extent.frame_bytes as usize;
        let mut bytes = vec![0; length + ANCHOR.len() - 1];
        let count = file.read_at(extent.offset_of(number), &mut bytes)?;
        // A frame that was cut inside its CRC can be completed by the next one's first bytes.
        // Going on after it would miss that one.
        let mut seam = bytes[length.saturating_sub(ANCHOR.len())..].windows(ANCHOR.len());
        let is_overlapped = seam.any(|window| window == ANCHOR);
        bytes.truncate(count.min(length));
        let frame = Frame::parse(&bytes)
            .ok()
            .filter(|frame| !is_overlapped && is_on_time(frame.timestamp()));
        let Some(frame) = frame.filter(|frame| self.own.resume(number, frame).is_some()) else {
            return Ok(None);
        };
        let offset = extent.offset_of(number + 1);
        (self.reader).seek(offset, frame.header().run_id, extent.announced);
        self.lines
            .iter_mut()
            .for_each(|lines| lines.timeline.skip_to(offset));
        self.state = Step::Starved;
        Ok(Some(bytes))
    }
}

impl Input {
    /// The whole index of a recording's stream. `known` is an index of all of it or of a prefix, if
    /// one is at hand, and otherwise the one on disk is tried. What is missing is read.
    pub(super) fn index(
        &self,
        stream: Stream,
        known: Option<Index>,
        progress: Progress,
    ) -> Result<Index, Error> {
        let file = self.file(stream)?;
        let modified = file.modified();
        let mut scan = Scan::over(
            EventReader::of_file(file.clone(), true),
            stream,
            self.ending(),
        );
        match known.or_else(|| load_index(&file)) {
            Some(index) if index.size.is_some() => return Ok(index),
            Some(index) => {
                let last = index.extents.last().map_or(0, |last| last.frames - 1);
                scan.own.index = index;
                if scan.resume(last)?.is_none() {
                    scan.own = Indexer::new(stream);
                }
            }
            None => {}
        }
        scan.run(progress, &mut |_| Ok(()))?;
        let index = scan.own.into_index();
        if index.size.is_some_and(|size| size >= LEAST_SAVED_BYTES) {
            save_index(file.path(), &index, modified);
        }
        Ok(index)
    }
}
