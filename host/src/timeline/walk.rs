//! One pass over the samples of a part.

use std::ops::Range;

use super::cutter::{Cutter, Stretch, tick_near, ticks_in};
use super::source::Source;
use super::{
    Break, MAX_SEGMENTS, Part, Progress, Segment, Step, Summary, TimelineError, report, seconds,
};
use crate::frame::{Flags, Frame, ShapeError};
use crate::recording::Input;
use crate::stream::{Block, Event};

/// Filler is paid for from an allowance, so that wild timestamps cannot fill a disk. It starts
/// at this many frames of up to 16 lanes, which is more than the longest gap at 32 lanes.
const FILLER_ALLOWANCE: u64 = 1 << 20;
/// Each real frame earns this many more. The worst known link delivers one frame in 20.
const FILLER_FOR_A_FRAME: u64 = 32;

/// Calls `visit` with each step through a part of the samples, and the segment that it is in.
///
/// It needs constant memory, and finds a late start by seeking if the input is a file.
pub fn walk<E: From<TimelineError>>(
    input: &Input,
    part: &Part,
    progress: Progress<'_>,
    mut visit: impl FnMut(&Segment, Step<'_>) -> Result<(), E>,
) -> Result<Summary, E> {
    let open = || input.samples().map_err(TimelineError::from);
    let prober = (input.is_seekable() && !part.start.is_zero()).then(open);
    let mut source = Source::new(open()?, prober.transpose()?);
    let ticks = part.ticks();
    let mut cutter = Cutter::default();
    let mut walk = Walk {
        part,
        visit: &mut visit,
        summary: Summary::default(),
        open: None,
        wanted: 0..0,
        cause: None,
        lost_before: 0,
        allowance: FILLER_ALLOWANCE,
    };
    let mut inside = ticks.start == 0;
    let end = input.metadata().and_then(|facts| facts.end.as_ref());
    let totals = end.map(|end| end.samples).unwrap_or_default();
    walk.lose(if inside { totals.lost_at_start } else { 0 });
    loop {
        let event = source.reader.next_event(usize::MAX);
        match event.map_err(TimelineError::from)? {
            Some(Event::Frames(block)) => walk.take(&mut cutter, block, inside)?,
            Some(Event::Reject(_) | Event::Skipped { .. }) => walk.summary.damaged |= inside,
            Some(Event::UnknownFormat { .. }) => {}
            None => {
                if let (Some(_), Some(stretch)) = (&walk.open, &cutter.stretch) {
                    let lost = walk.clip(stretch.frames, totals.lost_at_end);
                    walk.lose(lost.end - lost.start);
                    walk.summary.damaged |= source.reader.counters().tail_bytes > 0;
                    // The recorder's totals do not say where, so they speak only of the whole.
                    let unexplained = ticks.start == 0 && walk.summary.is_clean();
                    walk.summary.damaged |= unexplained && input.has_recorded_loss();
                }
                break;
            }
        }
        report(progress, source.reader.position())?;
        let Some(stretch) = &mut cutter.stretch else {
            continue;
        };
        inside = walk.open.is_some();
        let proven = stretch.proven_tick.map(|tick| stretch.clock.elapsed(tick));
        if !inside && proven.is_some_and(|elapsed| elapsed >= ticks.end) {
            break;
        }
        if stretch.frames < walk.wanted.start {
            let before = stretch.clock.tick(ticks.start) - ticks_in(stretch.cadence, 1);
            if let Some(mark) = source
                .skip(&stretch.last, before)
                .map_err(TimelineError::from)?
            {
                stretch.resume(mark);
            }
        }
    }
    walk.close(None)?;
    match &cutter.stretch {
        None => Err(TimelineError::NoSamples(source.reader.name().to_owned()).into()),
        Some(last) if walk.summary.segments.is_empty() => {
            Err(TimelineError::EmptyPart(seconds(last.clock.elapsed(last.last.tick))).into())
        }
        Some(_) => Ok(walk.summary),
    }
}

struct Walk<'a, V> {
    part: &'a Part,
    visit: &'a mut V,
    summary: Summary,
    open: Option<Segment>,
    /// The frames of the current stretch that are in the part.
    wanted: Range<u64>,
    /// Why the current stretch began.
    cause: Option<Break>,
    /// The frames that were lost while no segment was open.
    lost_before: u64,
    allowance: u64,
}

impl<V, E> Walk<'_, V>
where
    V: FnMut(&Segment, Step<'_>) -> Result<(), E>,
    E: From<TimelineError>,
{
    fn take(&mut self, cutter: &mut Cutter, block: Block, inside: bool) -> Result<(), E> {
        let frame = block.first();
        self.summary.carries_digital |= frame.adio_dig().is_ok();
        let matrix = match frame.rhd_matrix() {
            Ok(matrix) if matrix.lanes() > 0 => matrix,
            other => {
                self.summary.damaged |= inside && !matches!(other, Err(ShapeError::Missing));
                return Ok(());
            }
        };
        let weight = matrix.lanes().div_ceil(16) as u64;

        let mut join = cutter.join(&frame, &matrix);
        let so_far = cutter.stretch.as_ref().map_or(0, |stretch| stretch.frames);
        let mut gap = self.clip(so_far, join.lost);
        let lost = gap.end - gap.start;
        if join.cut.is_none() {
            match self.allowance.checked_sub(lost * weight) {
                Some(left) => self.allowance = left,
                None => join.cut = Some(Break::TooMuchFiller),
            }
        }
        if join.cut.is_some() {
            self.lose(lost);
            self.close(None)?;
            (self.cause, join.lost, gap) = (join.cut, 0, 0..0);
        }
        let stretch = cutter.stretch_for(&block, &matrix, join.cut.is_some());
        if stretch.frames == 0 {
            let ticks = self.part.ticks();
            let frames = |elapsed| stretch.frames_before(stretch.clock.tick(elapsed));
            self.wanted = frames(ticks.start)..frames(ticks.end);
        }

        if !gap.is_empty() {
            self.fill(stretch, gap)?;
        }
        let first = stretch.frames.saturating_add(join.lost);
        let taken = self.clip(first, block.len() as u64);
        let from = |index: u64| block.split_at(index.checked_sub(first)? as usize).1;
        let head = |rest: Block<'_>| rest.len().min((taken.end - taken.start) as usize);
        if let Some(frames) = from(taken.start).and_then(|rest| rest.split_at(head(rest)).0) {
            self.allowance += frames.len() as u64 * weight * FILLER_FOR_A_FRAME;
            // A drop that the timestamps show is counted as loss instead.
            let flags = frames.first().header().flags;
            self.summary.damaged |= lost == 0 && flags.contains(Flags::WORDS_DROPPED);
            self.deliver(stretch, taken.start, frames)?;
        }
        stretch.extend(join.lost, &block);
        if stretch.frames > self.wanted.end {
            if let Some(segment) = &mut self.open {
                segment.bounds.end = segment.tick_of(segment.samples);
            }
            self.close(from(self.wanted.end).map(|rest| rest.first()))?;
        }
        Ok(())
    }

    /// Those of `count` frames from `first` that are in the part.
    fn clip(&self, first: u64, count: u64) -> Range<u64> {
        let clamp = |index: u64| index.clamp(self.wanted.start, self.wanted.end);
        clamp(first)..clamp(first.saturating_add(count))
    }

    fn fill(&mut self, stretch: &Stretch, gap: Range<u64>) -> Result<(), E> {
        let ticks = ticks_in(stretch.cadence, gap.start - stretch.frames + 1);
        let frames = gap.end - gap.start;
        let mut segment =
            self.segment(stretch, gap.start, stretch.last.tick.saturating_add(ticks))?;
        let step = Step::Gap {
            sample: segment.samples,
            frames,
            held: stretch.last.frame(),
        };
        segment.samples += frames;
        segment.filled += frames;
        self.summary.lost_frames = self.summary.lost_frames.saturating_add(frames);
        (self.visit)(self.open.insert(segment), step)
    }

    fn deliver(&mut self, stretch: &Stretch, index: u64, block: Block) -> Result<(), E> {
        let tick = tick_near(stretch.last.tick, block.first().timestamp());
        let mut segment = self.segment(stretch, index, tick)?;
        let sample = segment.samples;
        segment.samples += block.len() as u64;
        (self.visit)(
            self.open.insert(segment),
            Step::Frames {
                sample,
                tick,
                block,
            },
        )
    }

    /// Takes the open segment, or begins one at the frame with this index and tick.
    fn segment(&mut self, stretch: &Stretch, index: u64, tick: i64) -> Result<Segment, E> {
        if let Some(segment) = self.open.take() {
            return Ok(segment);
        }
        let earlier = self.summary.segments.len();
        if earlier == MAX_SEGMENTS {
            return Err(TimelineError::TooManySegments.into());
        }
        let (clock, ticks) = (stretch.clock, self.part.ticks());
        let starts_late = clock.tick(ticks.start) > clock.first_tick;
        let origin = stretch.cadence.periods(stretch.first_tick.unsigned_abs());
        let segment = Segment {
            index: earlier,
            cause: self.cause.filter(|_| earlier > 0),
            run: clock.index,
            run_id: clock.run_id,
            cadence: stretch.cadence,
            lanes: stretch.lanes.clone(),
            first_tick: tick,
            first_number: origin.saturating_add(index),
            start_seconds: seconds(clock.elapsed(tick)),
            samples: 0,
            filled: 0,
            lost_before: std::mem::take(&mut self.lost_before),
            lost_after: 0,
            clock,
            bounds: if starts_late { tick } else { i64::MIN }..clock.tick(ticks.end),
        };
        let channels = &self.part.resolve(&segment.lanes, segment.start_seconds)?;
        (self.visit)(&segment, Step::Begin { channels })?;
        Ok(segment)
    }

    /// Counts frames that are lost and not filled.
    fn lose(&mut self, frames: u64) {
        self.summary.lost_frames = self.summary.lost_frames.saturating_add(frames);
        match &mut self.open {
            Some(segment) => segment.lost_after = frames,
            None => self.lost_before = self.lost_before.saturating_add(frames),
        }
    }

    fn close(&mut self, next: Option<Frame>) -> Result<(), E> {
        if let Some(segment) = self.open.take() {
            (self.visit)(&segment, Step::End { next })?;
            self.summary.segments.push(segment);
        }
        Ok(())
    }
}
