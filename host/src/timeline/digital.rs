//! Finds each segment's digital edges by their own timestamps.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::cutter::{Cutter, Mark, tick_near, ticks_in};
use super::source::Source;
use super::{MAX_GAP_TICKS, Progress, Segment, Summary, TimelineError, report};
use crate::extract::{self, Edges};
use crate::frame::{AdioDig, Cadence, Flags, LaneId, ShapeError};
use crate::recording::Input;
use crate::stream::{Block, Event};

const BLOCK_FRAMES: usize = 1024;

/// What happened on the digital lines. Ticks are on the segment's timebase, and never go back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineEvent {
    /// A line changed. Each line starts low, alternates, and ends low.
    Edge {
        /// The timestamp of the first frame that shows the new level.
        tick: i64,
        /// The line's position in the digital section, from 0.
        line: u8,
        /// Its id, which does not depend on the other lines.
        lane: LaneId,
        /// Whether it went from 0 to 1.
        rising: bool,
        /// Whether it was not seen, but stands for a line that is high at the start or the end.
        implied: bool,
    },
    /// Digital frames were lost, or their stream starts after the samples or ends before them.
    /// They may hide a pulse, and an edge among them is placed late.
    Gap {
        /// The time of the first.
        tick: i64,
        /// Their length.
        ticks: i64,
        /// Their number.
        frames: u64,
    },
}

/// Where one run lies in the digital stream.
#[derive(Clone)]
struct Run {
    bytes: Range<u64>,
    first_timestamp: u64,
}

/// The digital stream of a recording, matched to the segments of a walk.
///
/// A segment gets the edges up to the next segment of its run, or to the run's end, and a run's
/// first segment also those before it. A part gets only its own.
pub struct DigitalLines {
    source: Option<Source>,
    /// For each segment, its run if the stream has it, and the ticks that belong to it.
    windows: Vec<Option<(Run, Range<i64>)>>,
}

impl DigitalLines {
    /// Finds the runs of a walk in the digital stream. A bare capture has no edges, unless its own
    /// frames carry digital sections.
    pub fn open(input: &Input, summary: &Summary) -> Result<Self, TimelineError> {
        let open = || match input.digital() {
            Ok(None) if summary.carries_digital => input.samples().map(Some),
            other => other,
        };
        let prober = open()?;
        let mut source = open()?.map(|reader| Source::new(reader, prober));
        let runs = match &mut source {
            Some(source) => find_runs(source, &summary.segments)?,
            None => BTreeMap::new(),
        };
        let windows = windows(&summary.segments, &runs);
        Ok(Self { source, windows })
    }

    /// Calls `visit` with the events of the segment at `index`, and adds any loss to `summary`,
    /// which must be the one that this was opened with. `progress` can stop it, but hears only 0.
    pub fn events<E: From<TimelineError>>(
        &mut self,
        summary: &mut Summary,
        index: usize,
        progress: Progress<'_>,
        mut visit: impl FnMut(LineEvent) -> Result<(), E>,
    ) -> Result<(), E> {
        let (Some(source), Some(Some((run, window)))) = (&mut self.source, self.windows.get(index))
        else {
            return Ok(());
        };
        let segment = &summary.segments[index];
        let clock = segment.clock;
        let mut tracer = Tracer {
            window: window.clone(),
            // A lone frame may have a wild timestamp, where no digital frame is due.
            span: (segment.samples > 1).then(|| Span {
                first: segment.first_tick,
                last: segment.tick_of(segment.samples - 1),
                end: segment.tick_of(segment.samples),
            }),
            visit: &mut visit,
            summary,
            lanes: [LaneId(0); AdioDig::MAX_LINES],
            near: tick_near(clock.first_tick, run.first_timestamp),
            last: None,
            unproven: None,
            levels: None,
        };
        let mut mark = Mark::default();
        source
            .rewind(run.bytes.start)
            .map_err(TimelineError::from)?;
        while tracer.last.is_none_or(|last| last.tick < window.end) {
            report(progress, 0)?;
            let block = match source
                .reader
                .next_event(BLOCK_FRAMES)
                .map_err(TimelineError::from)?
            {
                Some(Event::Frames(block)) if block.offset() >= run.bytes.end => break,
                Some(Event::Frames(block)) if block.first().header().run_id == clock.run_id => {
                    block
                }
                Some(Event::Frames(_) | Event::UnknownFormat { .. }) => continue,
                Some(Event::Reject(_) | Event::Skipped { .. }) => {
                    tracer.note_damage(true);
                    continue;
                }
                None => {
                    tracer.note_damage(source.reader.counters().tail_bytes > 0);
                    break;
                }
            };
            tracer.take(&block)?;
            mark.set(&block, tracer.near);
            if let Some(mark) = source
                .skip(&mark, window.start)
                .map_err(TimelineError::from)?
            {
                tracer.take(&mark.frame().into())?;
            }
        }
        tracer.finish()
    }
}

/// The runs that the segments may need, by `run_id` and lap.
fn find_runs(
    source: &mut Source,
    segments: &[Segment],
) -> Result<BTreeMap<(u16, usize), Run>, TimelineError> {
    let clocks = segments.iter().map(|segment| segment.clock);
    let last_laps: HashMap<_, _> = clocks.map(|clock| (clock.run_id, clock.lap)).collect();
    let mut runs: BTreeMap<_, Run> = BTreeMap::new();
    let mut current = None;
    let mut cutter = Cutter::default();
    source.rewind(0)?;
    while let Some(event) = source.reader.next_event(usize::MAX)? {
        let Event::Frames(block) = event else {
            continue;
        };
        let Ok(section) = block.first().adio_dig() else {
            continue;
        };
        let cut = cutter.join(&block.first(), &section).cut.is_some();
        let stretch = cutter.stretch_for(&block, &section, cut);
        stretch.extend(0, &block);
        let key = (stretch.clock.run_id, stretch.clock.lap);
        if stretch.proven_tick.is_some() && current != Some(key) {
            if let Some(ended) = current.replace(key).and_then(|key| runs.get_mut(&key)) {
                ended.bytes.end = stretch.first_offset;
            }
            if last_laps.get(&key.0).is_some_and(|&last| key.1 <= last) {
                let run = Run {
                    bytes: stretch.first_offset..u64::MAX,
                    first_timestamp: stretch.first_tick as u64,
                };
                runs.insert(key, run);
            }
        }
        if let Some(mark) = source.skip(&stretch.last, i64::MAX)? {
            stretch.resume(mark);
        }
    }
    Ok(runs)
}

fn windows(
    segments: &[Segment],
    runs: &BTreeMap<(u16, usize), Run>,
) -> Vec<Option<(Run, Range<i64>)>> {
    // Time may have gone back in the samples alone, so a lap that is missing means the one before.
    let run_of = |segment: &Segment| {
        let (run_id, lap) = (segment.run_id, segment.clock.lap);
        let found = runs.range((run_id, 0)..=(run_id, lap)).next_back();
        found.map(|(_, run)| run)
    };
    let own = |segment: &Segment| segment.first_tick..segment.tick_of(segment.samples);
    let mut windows: Vec<_> = (segments.iter())
        .map(|segment| Some((run_of(segment)?.clone(), own(segment))))
        .collect();

    // A lone frame may have a wild timestamp, so it neither gets nor limits the time around it.
    let mut begun = HashSet::new();
    let mut next_start = HashMap::new();
    let mut solid: Vec<_> = (segments.iter().zip(&mut windows))
        .filter(|(segment, _)| segment.samples > 1)
        .filter_map(|(segment, window)| Some((segment, window.as_mut()?)))
        .collect();
    for (segment, (run, window)) in solid.iter_mut().rev() {
        let next = next_start.insert(run.bytes.start, segment.first_tick);
        window.end = window
            .end
            .max(next.unwrap_or(i64::MAX).min(segment.bounds.end));
    }
    for (segment, (run, window)) in solid {
        if begun.insert(run.bytes.start) {
            window.start = segment.bounds.start;
        }
    }
    windows
}

/// One digital frame.
#[derive(Clone, Copy)]
struct Reading {
    tick: i64,
    word: u16,
    cadence: Cadence,
    restarts: bool,
    follows_a_drop: bool,
}

impl Reading {
    /// When the next frame is due.
    fn end(self) -> i64 {
        self.tick.saturating_add(ticks_in(self.cadence, 1))
    }
}

/// The ticks of a segment's samples, which the digital stream should cover.
#[derive(Clone, Copy)]
struct Span {
    first: i64,
    last: i64,
    end: i64,
}

/// Turns readings into the events of one window.
struct Tracer<'a, V> {
    window: Range<i64>,
    span: Option<Span>,
    visit: &'a mut V,
    summary: &'a mut Summary,
    lanes: [LaneId; AdioDig::MAX_LINES],
    /// A trusted tick, by which timestamps are unwrapped.
    near: i64,
    last: Option<Reading>,
    /// The newest reading. It counts once a later one follows, so a wild timestamp is dropped.
    unproven: Option<Reading>,
    /// The levels that the events so far have given, once the window has begun.
    levels: Option<u16>,
}

impl<V: FnMut(LineEvent) -> Result<(), E>, E> Tracer<'_, V> {
    fn note_damage(&mut self, damaged: bool) {
        self.summary.damaged |= damaged && self.levels.is_some();
    }

    fn take(&mut self, block: &Block) -> Result<(), E> {
        let section = match block.first().adio_dig() {
            Ok(section) => section,
            Err(error) => {
                self.note_damage(error != ShapeError::Missing);
                return Ok(());
            }
        };
        for (slot, lane) in self.lanes.iter_mut().zip(section.lane_ids()) {
            *slot = lane;
        }
        let mut words = [0; BLOCK_FRAMES];
        extract::digital(block, &mut words).expect("the shape and the length are checked");
        let flags = block.first().header().flags;
        for (index, (frame, word)) in block.frames().zip(words).enumerate() {
            let reading = Reading {
                tick: tick_near(self.near, frame.timestamp()),
                word,
                cadence: section.cadence(),
                restarts: index == 0 && flags.contains(Flags::FIRST_OF_RUN),
                follows_a_drop: index == 0 && flags.contains(Flags::WORDS_DROPPED),
            };
            if self.last.is_some_and(|last| reading.tick <= last.tick) {
                self.note_damage(true);
                continue;
            }
            match self.unproven.replace(reading) {
                Some(before) if before.tick < reading.tick => self.accept(before)?,
                wild => self.note_damage(wild.is_some()),
            }
        }
        Ok(())
    }

    fn accept(&mut self, reading: Reading) -> Result<(), E> {
        self.near = reading.tick;
        let before = self.last.replace(reading);
        let Range { start, end } = self.window;
        if reading.tick < start || before.is_some_and(|before| before.tick >= end) {
            return Ok(());
        }
        if let (None, Some(span)) = (before, self.span)
            && reading.tick.saturating_sub(span.first) > ticks_in(reading.cadence, 1)
        {
            self.lose(span.first..span.end.min(reading.tick), reading.cadence)?;
        }
        if self.levels.is_none() {
            match before {
                // A line that falls just as the window opens was never high in it.
                Some(before) if reading.tick == start => {
                    self.set(start, before.word & reading.word, true)?
                }
                Some(before) => self.set(start, before.word, true)?,
                None if reading.tick < end => self.set(reading.tick, reading.word, true)?,
                None => {}
            }
        }
        if let Some(before) = before.filter(|before| before.cadence == reading.cadence)
            && !reading.restarts
            && reading
                .cadence
                .frames_lost(reading.tick.abs_diff(before.tick))
                > 0
        {
            self.lose(
                start.max(before.end())..end.min(reading.tick),
                reading.cadence,
            )?;
        } else {
            // A drop that the timestamps show is counted as loss instead.
            self.note_damage(reading.follows_a_drop);
        }
        if reading.tick < end && self.levels != Some(reading.word) {
            self.set(reading.tick, reading.word, false)?;
        }
        Ok(())
    }

    fn lose(&mut self, Range { start, end }: Range<i64>, cadence: Cadence) -> Result<(), E> {
        let ticks = end.saturating_sub(start).max(0);
        let frames = cadence.periods(ticks.unsigned_abs());
        if frames == 0 {
            return Ok(());
        }
        let total = &mut self.summary.lost_digital_frames;
        *total = total.saturating_add(frames);
        (self.visit)(LineEvent::Gap {
            tick: start,
            ticks,
            frames,
        })
    }

    fn set(&mut self, tick: i64, word: u16, implied: bool) -> Result<(), E> {
        let before = self.levels.replace(word).unwrap_or(0);
        Edges::new(before, &[word], &[0]).try_for_each(|edge| {
            (self.visit)(LineEvent::Edge {
                tick,
                line: edge.line,
                lane: self.lanes[usize::from(edge.line)],
                rising: edge.rising,
                implied,
            })
        })
    }

    fn finish(mut self) -> Result<(), E> {
        // Nothing can bear out the stream's last frame, so it counts unless it is far away.
        match self.unproven.take() {
            Some(last) if last.tick.saturating_sub(self.near) <= MAX_GAP_TICKS => {
                self.accept(last)?
            }
            wild => self.note_damage(wild.is_some() && self.near < self.window.end),
        }
        let Some(last) = self.last else {
            return Ok(());
        };
        self.set(last.end().min(self.window.end), 0, true)?;
        match self.span.filter(|span| last.end() < span.last) {
            Some(span) => self.lose(span.first.max(last.end())..span.end, last.cadence),
            None => Ok(()),
        }
    }
}
