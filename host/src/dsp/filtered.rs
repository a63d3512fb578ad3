//! A source around a source, which filters its amplifier channels.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::filters::{Chain, Filters};
use super::stage::{RUN_SAMPLES, Run, next_multiple};
use super::{amplifiers, intact_runs, origin, position};
use crate::error::{Error, ErrorKind};
use crate::frame::{Cadence, LaneId};
use crate::signal::{Samples, Segment, Signal, Source};

/// For so many frames, a gap that was not bridged repeats the row before it. Then it is 0, since a
/// part that begins deep in the gap cannot know that row.
const HELD_FRAMES: usize = 1024;

/// The rows of a source after [`Filters`]. Each segment is filtered by itself.
///
/// Lost frames stay listed as gaps. After decimation, a row is one if any of the frames that it
/// stands for was lost. Auxiliary channels are not filtered, and only keep the same rows.
pub struct Filtered<S> {
    source: S,
    pipeline: Pipeline,
}

impl<S: Source> Filtered<S> {
    /// On a live source the filters are [causal](Filters::causal). Those that do not suit a segment
    /// are refused by the read that reaches it.
    pub fn new(source: S, mut filters: Filters) -> Self {
        filters.causal |= source.is_live();
        let pipeline = Pipeline::new(filters);
        Self { source, pipeline }
    }

    /// The source that it reads.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.source
    }

    /// Gives the source back. Rows that were read from it and not yet given are dropped.
    pub fn into_inner(self) -> S {
        self.source
    }
}

impl<S: Source> Source for Filtered<S> {
    fn read(&mut self, samples: &mut Samples, timeout: Duration) -> Result<bool, Error> {
        if self.pipeline.filters.is_empty() {
            return self.source.read(samples, timeout);
        }
        let began = Instant::now();
        self.pipeline.read(samples, &mut |samples| {
            let goes_on = self
                .source
                .read(samples, timeout.saturating_sub(began.elapsed()))?;
            Ok(goes_on.then_some(0..u64::MAX))
        })
    }

    fn is_live(&self) -> bool {
        self.source.is_live()
    }
}

/// Reads the next input as a source does. Until the end, it tells which rows of their segment are
/// to be given: the others are only a margin.
type Feed<'a> = &'a mut dyn FnMut(&mut Samples) -> Result<Option<Range<u64>>, Error>;

/// All that [`Filtered`] is, apart from its source.
pub(crate) struct Pipeline {
    filters: Filters,
    /// The segment whose rows are being given, and any that have begun since.
    segments: VecDeque<Filtering>,
    /// How many segments have given a row.
    pub given: usize,
    /// How the input ended, which is passed on after the last row.
    ending: Option<Result<bool, Error>>,
}

impl Pipeline {
    pub(crate) fn new(filters: Filters) -> Self {
        Self {
            filters,
            segments: VecDeque::new(),
            given: 0,
            ending: None,
        }
    }

    fn take(&mut self, samples: &Samples, kept: Range<u64>) -> Result<(), Error> {
        let open = self.segments.back_mut().filter(|last| !last.has_ended);
        if !open.is_some_and(|last| last.goes_on_with(samples)) {
            self.end_segment();
            let segment = Filtering::new(samples, &self.filters, kept)?;
            self.segments.push_back(segment);
        }
        self.segments
            .back_mut()
            .into_iter()
            .for_each(|last| last.take(samples));
        Ok(())
    }

    fn end_segment(&mut self) {
        if let Some(last) = self.segments.back_mut().filter(|last| !last.has_ended) {
            last.finish();
        }
    }

    pub(crate) fn read(&mut self, samples: &mut Samples, feed: Feed) -> Result<bool, Error> {
        loop {
            samples.clear();
            while let Some(segment) = self.segments.front_mut() {
                segment.give(samples, &mut self.given);
                if samples.rows() > 0 {
                    return Ok(true);
                } else if !segment.has_ended {
                    break;
                }
                self.segments.pop_front();
            }
            if let Some(ending) = self.ending.take() {
                return ending;
            }
            // The caller's chunk carries the input too, so its size still sets a live latency.
            match feed(samples) {
                Ok(Some(_)) if samples.rows() == 0 => return Ok(true),
                Ok(Some(kept)) => self.take(samples, kept).inspect_err(|_| samples.clear())?,
                Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
                ending => {
                    self.ending = Some(ending.map(|_| false));
                    self.end_segment();
                }
            }
        }
    }
}

impl Filters {
    /// How many frames before a row, and how many after it, can affect that row.
    ///
    /// Filtering a part with this margin on each side gives just what filtering the whole gives.
    pub fn margin(&self, rate_hz: f64) -> Result<u64, Error> {
        let reach = Chain::new(self, &[LaneId(0); 2], rate_hz)?.reach;
        let held = if self.is_empty() { 0 } else { HELD_FRAMES };
        Ok((reach + held) as u64)
    }

    /// The positions, at the output's rate, of the rows that stand for these samples of `segment`.
    pub(crate) fn rows(&self, segment: &Segment, samples: Range<u64>) -> Range<i64> {
        let row_from = |sample: u64| {
            let position = origin(segment) + sample.min(u64::MAX >> 2) as i64;
            next_multiple(position - 1, self.factor()) / self.factor() as i64
        };
        row_from(samples.start)..row_from(samples.end)
    }

    /// What `segment` becomes from its output row at `position` on.
    pub(crate) fn cut(
        &self,
        segment: &Segment,
        position: i64,
        index: usize,
    ) -> Result<Segment, Error> {
        let first_tick =
            segment.tick_of((position * self.factor() as i64 - origin(segment)) as u64);
        let ticks = segment.cadence.tick_num().checked_mul(self.factor() as u32);
        let cadence = ticks.and_then(|ticks| Cadence::new(ticks, segment.cadence.tick_den()));
        Ok(Segment {
            index,
            cause: segment.cause.filter(|_| index > 0),
            cadence: cadence.ok_or_else(|| Error::argument("the rate is too low to decimate"))?,
            first_tick,
            start_ticks: segment.elapsed_at(first_tick),
            ..segment.clone()
        })
    }
}

/// One segment on its way through the filters. Positions are the output's, unless said otherwise.
struct Filtering {
    input: Arc<Signal>,
    /// The input's position that the next chunk must start at.
    expected: i64,
    ends_in_gap: bool,
    has_ended: bool,
    factor: usize,
    chain: Chain,
    output: Arc<Signal>,
    /// The rows to be given, however long the segment turns out to be.
    wanted: Range<i64>,
    /// From the position `next` on: each row's tick, whether it is a gap, and its auxiliary codes.
    next: i64,
    rows: VecDeque<(i64, bool)>,
    auxiliaries: VecDeque<i16>,
    /// The chain's output that is being given.
    run: Option<Run>,
    /// The last row of the run before, and the position up to which it fills a gap.
    last_good: Vec<i16>,
    held_until: i64,
}

impl Filtering {
    fn new(samples: &Samples, filters: &Filters, kept: Range<u64>) -> Result<Self, Error> {
        let (input, factor) = (samples.signal().clone(), filters.factor());
        let lanes = Vec::from_iter(amplifiers(&input).iter().map(|channel| channel.lane));
        let chain = Chain::new(filters, &lanes, input.segment.rate_hz())?;
        let wanted = filters.rows(&input.segment, kept.start.max(samples.first())..kept.end);
        Ok(Self {
            expected: position(samples),
            ends_in_gap: false,
            has_ended: false,
            factor,
            output: Arc::new(Signal {
                segment: filters.cut(&input.segment, wanted.start, input.segment.index)?,
                channels: input.channels.clone(),
            }),
            input,
            next: wanted.start,
            wanted,
            rows: VecDeque::new(),
            auxiliaries: VecDeque::new(),
            run: None,
            last_good: vec![0; chain.channels],
            held_until: 0,
            chain,
        })
    }

    fn goes_on_with(&self, samples: &Samples) -> bool {
        let is_same = Arc::ptr_eq(&self.input, samples.signal()) || self.input == *samples.signal();
        is_same && position(samples) == self.expected
    }

    fn take(&mut self, samples: &Samples) {
        let (first, factor) = (self.expected, self.factor as i64);
        let (width, amplifiers) = (self.input.channels.len(), self.chain.channels);
        self.expected += samples.rows() as i64;
        self.ends_in_gap = (samples.gaps().last()).is_some_and(|gap| gap.end == samples.rows());
        let due = self.next + self.rows.len() as i64;
        for row in (due..self.wanted.end).map(|row| (row * factor - first) as usize) {
            let Some(&tick) = samples.ticks().get(row) else {
                break;
            };
            self.rows.push_back((tick, false));
            self.auxiliaries
                .extend(&samples.codes()[row * width..][amplifiers..width]);
        }
        for gap in samples.gaps() {
            let [start, last] = [gap.start, gap.end - 1].map(|row| (first + row as i64) / factor);
            let held = |row: i64| (row - self.next).clamp(0, self.rows.len() as i64) as usize;
            self.rows
                .range_mut(held(start)..held(last + 1))
                .for_each(|row| row.1 = true);
        }
        for (first, codes, _) in intact_runs(samples) {
            if width == amplifiers {
                self.chain.push(first, codes);
            } else {
                let frames = codes.chunks_exact(width).map(|frame| &frame[..amplifiers]);
                self.chain.push(first, &Vec::from_iter(frames).concat());
            }
        }
    }

    fn finish(&mut self) {
        if self.ends_in_gap {
            // A far frame, which is never given, shows every stage that this is a gap and no end.
            let far = next_multiple(self.expected + self.chain.reach as i64, self.factor);
            self.chain.push(far, &vec![0; self.chain.channels]);
        }
        self.has_ended = true;
        self.chain.finish();
    }

    /// Fills `samples` with the rows that are ready. `given` counts the segments that gave any.
    fn give(&mut self, samples: &mut Samples, given: &mut usize) {
        let amplifiers = self.chain.channels;
        while samples.rows() == 0 || samples.room() > 0 {
            let end = |run: &Run| run.first + (run.codes.len() / amplifiers) as i64;
            while self
                .run
                .as_ref()
                .is_none_or(|run| end(run) <= self.next || self.next >= self.wanted.end)
            {
                if let Some(run) = &self.run {
                    self.last_good
                        .copy_from_slice(&run.codes[run.codes.len() - amplifiers..]);
                    self.held_until = end(run) + (HELD_FRAMES / self.factor) as i64;
                }
                self.run = self.chain.pull();
                if self.run.is_none() {
                    break;
                }
            }
            // The rows up to the next run are a gap, as are those that are left at the end.
            let (ready, is_filler) = match &self.run {
                Some(run) if run.first <= self.next => (end(run) - self.next, false),
                Some(run) => (run.first - self.next, true),
                None => (
                    if self.has_ended {
                        RUN_SAMPLES as i64
                    } else {
                        0
                    },
                    true,
                ),
            };
            let Some(&(_, is_gap)) = self.rows.front().filter(|_| ready > 0) else {
                return;
            };
            if samples.rows() == 0 {
                self.begin(samples, given);
            }
            let alike = self.rows.iter().take(samples.room().min(ready as usize));
            let count = alike.take_while(|row| row.1 == is_gap).count();
            let codes = samples.push(self.rows.drain(..count).map(|row| row.0), is_gap);
            let (width, run) = (
                codes.len() / count,
                self.run.as_ref().filter(|_| !is_filler),
            );
            let run = run.map(|run| &run.codes[(self.next - run.first) as usize * amplifiers..]);
            match run {
                Some(run) if width == amplifiers => codes.copy_from_slice(&run[..codes.len()]),
                _ => {
                    for (row, frame) in codes.chunks_exact_mut(width).enumerate() {
                        let (filtered, others) = frame.split_at_mut(amplifiers);
                        if run.is_none() && self.next + row as i64 >= self.held_until {
                            self.last_good.fill(0);
                        }
                        let from = run.map_or(&self.last_good[..], |run| &run[row * amplifiers..]);
                        filtered.copy_from_slice(&from[..amplifiers]);
                        others.fill_with(|| self.auxiliaries.pop_front().unwrap_or_default());
                    }
                }
            }
            self.next += count as i64;
        }
    }

    fn begin(&mut self, samples: &mut Samples, given: &mut usize) {
        if self.next == self.wanted.start {
            let segment = &mut Arc::make_mut(&mut self.output).segment;
            (segment.index, segment.cause) = (*given, segment.cause.filter(|_| *given > 0));
            *given += 1;
        }
        samples.begin(&self.output, (self.next - self.wanted.start) as u64);
    }
}
