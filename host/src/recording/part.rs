//! Reads a part of a recording from start to end, as a source.

use std::mem;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::Duration;

use super::cursor::{Cursor, Piece, Stop};
use super::findings::{self, Findings};
use super::scan::{Scan, Step};
use super::{Ending, Input};
use crate::contract::Stream;
use crate::dsp::{Filters, Pipeline};
use crate::error::Error;
use crate::frame::TICKS_PER_SECOND;
use crate::progress::{self, Progress, unwatched};
use crate::signal::{Channel, Channels, Picker, Samples, Segment, Signal, Source};
use crate::store::load_index;
use crate::timeline::{Index, Indexer, Summary, Window};

/// The most segments in one part.
pub const MAX_SEGMENTS: usize = 10_000;
/// After so many bytes without a frame, a chunk is given as it is.
const MAX_UNWATCHED_BYTES: u64 = 1 << 20;

/// Some channels and a stretch of time of a recording. The default is all of it.
#[derive(Clone, Debug, Default)]
pub struct Part {
    /// The channels, or `None` for all.
    pub channels: Option<Channels>,
    /// The time from the recording's first sample. Gaps count, and runs follow each other at once.
    pub start: Duration,
    /// Counts `start` back from the recording's end instead. A pipe cannot be read that way.
    pub from_end: bool,
    /// The length, or `None` to go on to the end.
    pub duration: Option<Duration>,
    /// What is done to the amplifier channels. The samples around the part are read too, so its
    /// rows are just those of the whole recording after the same filters.
    pub filters: Filters,
}

impl Part {
    /// In ticks from the first sample of a recording that ends at `end`.
    fn ticks(&self, end: i64) -> Range<i64> {
        let ticks = |time: Duration| {
            let scaled = time.as_nanos() * u128::from(TICKS_PER_SECOND);
            i64::try_from((scaled + 500_000_000) / 1_000_000_000).unwrap_or(i64::MAX)
        };
        let start = match self.from_end {
            true => end.saturating_sub(ticks(self.start)).max(0),
            false => ticks(self.start),
        };
        start..start.saturating_add(self.duration.map_or(i64::MAX, ticks))
    }
}

/// For a rate, how many samples to give before a part and how many after it.
pub(crate) type Surroundings = Box<dyn Fn(f64) -> [u64; 2] + Send + Sync>;

/// The samples of a [`Part`], from [`Input::read`]. Every frame is verified as it is read.
pub struct PartReader<P> {
    input: Input,
    choice: Option<Channels>,
    has_auxiliaries: bool,
    progress: P,
    /// The last position that was reported between chunks.
    reported: u64,
    window: Window,
    /// The digital stream's index, if it was needed at the start.
    digital: Option<Index>,
    cursor: Cursor,
    /// The current segment as in the whole recording, and its samples that are in the part.
    whole: Option<Segment>,
    wanted: Range<u64>,
    /// Those of them that are not only the filters' margin.
    kept: Range<u64>,
    filters: Filters,
    pipeline: Option<Pipeline>,
    surroundings: Surroundings,
    /// What its rows are, once it has given one.
    signal: Option<Arc<Signal>>,
    picker: Picker,
    segments: usize,
    has_ended: bool,
}

impl Input {
    /// Starts to read a part, in constant memory apart from the lists of gaps and edges. In a file,
    /// a late start is found by seeking.
    ///
    /// `progress` is told the bytes read so far, and can cancel, like a [`Progress`]. A cancelled
    /// read loses nothing, and the next one goes on.
    pub fn read<P>(&self, part: &Part, progress: P) -> Result<PartReader<P>, Error>
    where
        P: FnMut(u64) -> ControlFlow<()>,
    {
        self.read_around(part, Box::new(|_| [0; 2]), progress)
    }

    /// As [`Self::read`], with further samples of the part's first and last segment.
    pub(crate) fn read_around<P>(
        &self,
        part: &Part,
        surroundings: Surroundings,
        mut progress: P,
    ) -> Result<PartReader<P>, Error>
    where
        P: FnMut(u64) -> ControlFlow<()>,
    {
        let is_recording = self.metadata().is_some();
        let index = match (part.from_end, is_recording) {
            (true, true) => Some(self.index(Stream::Samples, None, &mut progress)?),
            (true, false) => Some(self.capture_indexes(&mut progress)?.0),
            (false, true) if !part.start.is_zero() => load_index(&*self.file(Stream::Samples)?),
            (false, _) => None,
        };
        PartReader::new(self, part, surroundings, index.as_ref(), progress)
    }

    /// Whether this is a capture file whose last frames are digital, as when the two files of a
    /// recording were put end to end.
    fn ends_with_lines(&self) -> Result<bool, Error> {
        const LOOKED_AT_BYTES: u64 = 4096;
        let Some(size) = self.size().filter(|_| self.metadata().is_none()) else {
            return Ok(false);
        };
        let mut reader = self.samples()?;
        reader.seek(size.saturating_sub(LOOKED_AT_BYTES), 0, None);
        Ok(reader.find_layout(Stream::Digital)?.is_some())
    }

    /// Reads all of a capture that is a file, for its index and that of its digital lines.
    pub(super) fn capture_indexes(
        &self,
        progress: Progress,
    ) -> Result<(Index, Option<Index>), Error> {
        self.file(Stream::Samples)?;
        let mut scan = Scan::new(self, Stream::Samples)?;
        scan.run(progress, &mut |_| Ok(()))?;
        let (samples, lines, _) = scan.into_indexes();
        Ok((samples, lines))
    }
}

impl<P: FnMut(u64) -> ControlFlow<()>> PartReader<P> {
    /// `index` covers all of the samples or a prefix.
    pub(super) fn new(
        input: &Input,
        part: &Part,
        surroundings: Surroundings,
        index: Option<&Index>,
        mut progress: P,
    ) -> Result<Self, Error> {
        // A missing file must not come to light only after all the work.
        input.digital()?;
        let digital = (input.ending() == Ending::Growing)
            .then(|| input.index(Stream::Digital, None, &mut |_| progress(0)))
            .transpose()?;
        let whole = findings::window(Window::WHOLE, input.ending(), digital.as_ref());
        let ticks = part.ticks(index.map_or(0, |index| whole.end_of(index)));
        let window = Window { ticks, ..whole };
        let mut cursor = Cursor::new(Scan::new(input, Stream::Samples)?);
        // A capture's digital lines are among its samples, so it is read from its start.
        if let Some(index) = index.filter(|_| input.metadata().is_some()) {
            let begun =
                (index.segments).partition_point(|one| one.start_ticks <= window.ticks.start);
            if let Some(position) = begun.checked_sub(1) {
                let segment = &index.segments[position];
                let sample = spans(&window, segment, &part.filters, &surroundings)[0].start;
                cursor.seek(index, (position, sample), 0)?;
            }
        }
        Ok(Self {
            input: input.clone(),
            choice: part.channels.clone(),
            has_auxiliaries: false,
            progress,
            reported: 0,
            window,
            digital,
            cursor,
            whole: None,
            wanted: 0..0,
            kept: 0..0,
            filters: part.filters,
            pipeline: (!part.filters.is_empty()).then(|| Pipeline::new(part.filters)),
            surroundings,
            signal: None,
            picker: Picker::default(),
            segments: 0,
            has_ended: false,
        })
    }

    /// Adds the three auxiliary channels of each lane that has a chosen channel, after the
    /// amplifiers. The ADC's result comes a frame late, and is moved to the row that it belongs to.
    pub fn with_auxiliaries(mut self, wanted: bool) -> Self {
        self.has_auxiliaries = wanted;
        self
    }

    /// Reads whatever is left, and gives the part's segments, gaps, digital edges and verdict.
    pub fn finish(mut self) -> Result<Summary, Error> {
        while self.advance(None)? {}
        self.read_lines_to_the_end()?;
        let position = self.cursor.scan.reader.position();
        let (samples, mut lines, _) = self.cursor.scan.into_indexes();
        if lines.is_none() && self.input.ends_with_lines()? {
            lines = self
                .input
                .capture_indexes(&mut |_| (self.progress)(position))?
                .1;
        }
        let digital = match (self.digital, self.input.metadata()) {
            (None, Some(_)) => {
                let mut progress = |read| (self.progress)(position + read);
                Some(self.input.index(Stream::Digital, None, &mut progress)?)
            }
            (digital, _) => digital.or(lines),
        };
        let summary = Findings::of(&self.input, samples, digital).summary(self.window.ticks);
        super::decimated::summary(summary, &self.filters)
    }

    /// The part's ticks, from the recording's first sample.
    pub(crate) fn ticks(&self) -> Range<i64> {
        self.window.ticks.clone()
    }

    /// Gives `samples` some rows, or passes over them. It gives `false` at the end of the part.
    fn advance(&mut self, mut samples: Option<&mut Samples>) -> Result<bool, Error> {
        while !self.has_ended {
            let position = self.cursor.scan.reader.position();
            if mem::replace(&mut self.reported, position) != position {
                progress::report(&mut self.progress, position)?;
            }
            let first = self.cursor.next;
            let stop = if self.wanted.contains(&first) {
                self.take_rows(samples.as_deref_mut())?
            } else {
                // Only a sample past the part shows that no later segment can be in it.
                let past = self.wanted.end.saturating_add(1);
                let stop = self.cursor.deliver(past, &mut self.progress, |_| {})?;
                self.has_ended = stop == Stop::Reached;
                stop
            };
            if self.wanted.contains(&first) && self.cursor.next > first {
                return Ok(true);
            }
            match stop {
                Stop::SegmentEnd => self.enter_segment(),
                Stop::StreamEnd => self.has_ended = true,
                Stop::Reached | Stop::Starved => {}
            }
        }
        self.check_not_empty().map(|()| false)
    }

    fn enter_segment(&mut self) {
        self.whole = self.cursor.newest_segment().cloned();
        let spans = |whole| spans(&self.window, whole, &self.filters, &self.surroundings);
        [self.wanted, self.kept] = self.whole.as_ref().map(spans).unwrap_or_default();
        if self.cursor.scan.own.timeline.layout().misshapen.is_some() {
            self.wanted.start = self.wanted.end;
        }
        self.cursor.enter(self.wanted.start);
        self.signal = None;
    }

    fn take_rows(&mut self, samples: Option<&mut Samples>) -> Result<Stop, Error> {
        if self.signal.is_none() {
            match self.cursor.reach(&mut self.progress)? {
                Stop::Reached => self.begin_signal()?,
                stop => return Ok(stop),
            }
        }
        let (cursor, picker) = (&mut self.cursor, &mut self.picker);
        let (Some(samples), Some(signal), Some(whole)) = (samples, &self.signal, &self.whole)
        else {
            return cursor.deliver(self.wanted.end, &mut self.progress, |_| {});
        };
        samples.begin(signal, cursor.next - self.wanted.start);
        let until = (cursor.next.saturating_add(samples.room() as u64)).min(self.wanted.end);
        // A cancel would drop the rows in hand, so the progress is told only between chunks.
        let mut last_row_at = cursor.scan.reader.position();
        let stop = loop {
            let rows = samples.rows();
            let stop = cursor.deliver(until, &mut unwatched, |piece| match piece {
                Piece::Frames(block, tick) => samples.push_frames(picker, block, tick),
                Piece::Lost(lost, last_good) => {
                    let rows = 0..(lost.end - lost.start) as usize;
                    let ticks = rows.map(|row| whole.tick_of(lost.start + row as u64));
                    samples.push_filler(picker, last_good, ticks);
                }
            })?;
            let position = cursor.scan.reader.position();
            if samples.rows() > rows {
                last_row_at = position;
            }
            let may_take_long = samples.rows() == 0
                || !self.input.is_seekable()
                || position - last_row_at > MAX_UNWATCHED_BYTES;
            if stop != Stop::Starved || may_take_long {
                break stop;
            }
        };
        if picker.needs_next_frame()
            && let Some(next) = cursor.peek(&mut unwatched)?
        {
            samples.complete_last_row(picker, &next);
        }
        Ok(stop)
    }

    fn begin_signal(&mut self) -> Result<(), Error> {
        let Some(whole) = &self.whole else {
            return Ok(());
        };
        if self.segments == MAX_SEGMENTS {
            return Err(Error::argument(format_args!(
                "the samples fall into more than {MAX_SEGMENTS} segments: inspect their \
                 timestamps, or take a shorter part"
            )));
        }
        let segment = Window::cut(whole, self.wanted.start, self.segments);
        let scale = self.input.scale();
        let mut channels = Channels::of(self.choice.as_ref(), &segment.lanes, scale);
        if self.segments > 0 {
            let place = format!("in the segment at {:.3} s", segment.start_seconds());
            channels = channels.map_err(|error| error.context(place));
        }
        let mut channels = channels?;
        if self.has_auxiliaries {
            channels.extend(Channel::auxiliaries(&channels, scale));
        }
        self.picker = Picker::new(&segment.lanes, &channels)?;
        self.signal = Some(Arc::new(Signal { segment, channels }));
        self.segments += 1;
        Ok(())
    }

    fn check_not_empty(&self) -> Result<(), Error> {
        let index = &self.cursor.scan.own.index;
        let is_readable = index.misshapen.len() < index.segments.len();
        match self.cursor.newest_segment().filter(|_| is_readable) {
            _ if self.segments > 0 => Ok(()),
            Some(last) => Err(Error::argument(format_args!(
                "the chosen part holds no sample (the samples read span {:.6} s): choose another \
                 start or duration",
                last.seconds_of(last.samples)
            ))),
            None => Err(Error::argument(format_args!(
                "{} holds no amplifier samples: inspect it to see what it does hold",
                self.cursor.scan.reader.name()
            ))),
        }
    }

    /// A capture's digital frames may lag behind its samples.
    fn read_lines_to_the_end(&mut self) -> Result<(), Error> {
        let scan = &mut self.cursor.scan;
        let last_tick = |of: &Indexer| of.index.extents.last().map(|last| last.last_tick);
        let end = last_tick(&scan.own);
        while (scan.lines.as_ref().and_then(last_tick)).is_some_and(|tick| Some(tick) < end) {
            if scan.step(usize::MAX, &mut self.progress, |_, _| {})? == Step::Ended {
                break;
            }
        }
        Ok(())
    }
}

impl<P: FnMut(u64) -> ControlFlow<()>> Source for PartReader<P> {
    fn read(&mut self, samples: &mut Samples, _timeout: Duration) -> Result<bool, Error> {
        samples.clear();
        let Some(mut pipeline) = self.pipeline.take() else {
            return self.advance(Some(samples));
        };
        let goes_on = pipeline.read(samples, &mut |samples| {
            let (goes_on, first) = (self.advance(Some(samples))?, self.wanted.start);
            Ok(goes_on.then(|| self.kept.start.saturating_sub(first)..self.kept.end - first))
        });
        if self.pipeline.insert(pipeline).given == 0 && matches!(goes_on, Ok(false)) {
            self.segments = 0;
            self.check_not_empty()?;
        }
        goes_on
    }
}

/// The samples of `segment` that are read, and those of them that are given.
fn spans(
    window: &Window,
    segment: &Segment,
    filters: &Filters,
    surroundings: &Surroundings,
) -> [Range<u64>; 2] {
    let whole = Window {
        ticks: Window::WHOLE,
        ..*window
    };
    let (rate_hz, end) = (segment.rate_hz(), whole.wanted(segment).end);
    let widen = |span: Range<u64>, [before, after]: [u64; 2]| match span.end {
        0 => span,
        _ => span.start.saturating_sub(before)..span.end.saturating_add(after).min(end),
    };
    let given = widen(window.wanted(segment), surroundings(rate_hz));
    // Filters that do not suit the segment are refused when its first rows come.
    [
        widen(given.clone(), [filters.margin(rate_hz).unwrap_or(0); 2]),
        given,
    ]
}
