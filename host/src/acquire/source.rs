//! A live reader as a [`Source`].

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Reader;
use super::sink::Sink;
use crate::contract::Stream;
use crate::device;
use crate::error::Error;
use crate::extract::ExtractError;
use crate::frame::Frame;
use crate::signal::{Channels, Layout, Picker, Samples, Segment, Signal, Source, ticks_in};
use crate::stream::Block;
use crate::timeline::Place;

/// A [`Reader`] of samples as a [`Source`], for code that works on live streams and files alike.
///
/// Lost frames keep their places, as they do in a file: see [`Samples::gaps`].
///
/// ```
/// # #[cfg(feature = "sim")] {
/// use std::time::Duration;
/// use kdi::signal::{Samples, Source};
/// use kdi::{Device, Settings, Stream};
///
/// let device = Device::open("sim")?;
/// let settings = Settings { frames: Some(600), ..Settings::default() };
/// let reader = device.start(Stream::Samples, &settings)?;
/// let mut source = reader.into_source(Some(&"0-3,s1u0c07".parse()?))?;
/// let mut samples = Samples::with_rows(100);
/// while source.read(&mut samples, Duration::from_secs(1))? {
///     assert_eq!(samples.codes().len(), samples.rows() * 5);
/// }
/// assert!(source.reader().totals().is_clean());
/// # }
/// # Ok::<(), kdi::Error>(())
/// ```
pub struct LiveSource {
    reader: Reader,
    choice: Option<Channels>,
    /// `None` for a replay that has no samples.
    state: Option<SegmentState>,
}

/// How far the rows of one segment have come.
struct SegmentState {
    signal: Arc<Signal>,
    picker: Picker,
    /// The number of the next row.
    next: u64,
    /// The newest frame, with the number and the tick of its row.
    last_good: Vec<u8>,
    last_row: (u64, i64),
}

impl Reader {
    /// Makes a [`Source`] of the chosen amplifier channels, or of all, from the next frame on.
    pub fn into_source(self, channels: Option<&Channels>) -> Result<LiveSource, Error> {
        if self.layout().stream != Stream::Samples {
            return Err(Error::argument("only the samples stream is a source"));
        }
        let mut source = LiveSource {
            reader: self,
            choice: channels.cloned(),
            state: None,
        };
        source.follow_segment()?;
        Ok(source)
    }
}

impl LiveSource {
    /// The reader, for its totals and its handle.
    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// The segment and the channels of the next rows. A replay without samples has none.
    pub fn signal(&self) -> Option<&Arc<Signal>> {
        self.state.as_ref().map(|state| &state.signal)
    }

    /// Gives the place of the next frame, if it has arrived, and switches to that frame's segment.
    fn follow_segment(&mut self) -> Result<Option<Place>, Error> {
        let scale = self.reader.scale();
        let timeline = &mut self.reader.assembler.timeline;
        let upcoming = timeline.peek();
        let known = self.state.as_ref().map(|state| state.signal.segment.index);
        if let Some(segment) = timeline.segment().filter(|new| Some(new.index) != known) {
            let channels = Channels::of(self.choice.as_ref(), &segment.lanes, scale)?;
            self.state = Some(SegmentState {
                picker: Picker::new(&segment.lanes, &channels)?,
                next: upcoming.map_or(segment.samples, |place| place.sample),
                last_good: Vec::with_capacity(timeline.layout().frame_bytes),
                last_row: (0, 0),
                signal: Arc::new(Signal {
                    segment: Segment {
                        samples: 0,
                        filled: 0,
                        ..segment.clone()
                    },
                    channels,
                }),
            });
        }
        Ok(upcoming)
    }
}

impl Source for LiveSource {
    fn is_live(&self) -> bool {
        true
    }

    fn read(&mut self, samples: &mut Samples, timeout: Duration) -> Result<bool, Error> {
        let began = Instant::now();
        samples.clear();
        loop {
            let remaining = self.reader.assembler.counter.remaining();
            let upcoming = match remaining {
                0 => None,
                _ => self.follow_segment()?,
            };
            let Some(state) = &mut self.state else {
                while self.reader.read_frames(1, timeout, |_| {})?.is_some() {}
                return Ok(false);
            };
            samples.begin(&state.signal, state.next);
            if let Some(place) = upcoming
                && state.fill_gap(samples, &place, remaining)
            {
                return Ok(true);
            }
            let mut rows = RowSink {
                state,
                samples,
                upcoming,
            };
            let left = timeout.saturating_sub(began.elapsed());
            if self.reader.pull(&mut rows, left)?.is_none() {
                return Ok(false);
            }
            if samples.rows() > 0 || self.reader.assembler.timeline.peek().is_none() {
                return Ok(true);
            }
        }
    }
}

impl fmt::Debug for LiveSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LiveSource").field(&self.reader).finish()
    }
}

impl SegmentState {
    /// Adds rows for the frames that are missing before `place`, and says whether there were any.
    /// The gap may take `remaining` frames of a capture.
    fn fill_gap(&mut self, samples: &mut Samples, place: &Place, remaining: u64) -> bool {
        if place.sample <= self.next {
            return false;
        }
        let Ok(last_good) = Frame::parse(&self.last_good) else {
            // The source was made just before this gap, so it starts after it.
            self.next = place.sample;
            samples.begin(&self.signal, self.next);
            return false;
        };
        let (row, tick) = self.last_row;
        let until = place.sample.min((row + 1).saturating_add(remaining));
        let count = until.saturating_sub(self.next).min(samples.room() as u64) as usize;
        if count > 0 {
            let (cadence, periods) = (self.signal.segment.cadence, self.next - row);
            let due = |index| tick.saturating_add(ticks_in(cadence, periods + index as u64));
            samples.push_filler(&mut self.picker, last_good, (0..count).map(due));
            self.next += count as u64;
        }
        count > 0
    }
}

/// Takes frames up to the next gap or segment.
struct RowSink<'a> {
    state: &'a mut SegmentState,
    samples: &'a mut Samples,
    /// The frame whose gap or new segment has been dealt with, so that it may go in.
    upcoming: Option<Place>,
}

impl Sink for RowSink<'_> {
    fn room(&self, layout: &Layout) -> Result<usize, device::Error> {
        match layout.misshapen {
            Some(error) => Err(ExtractError::Shape(error).into()),
            None => Ok(self.samples.room()),
        }
    }

    fn takes(&self, place: &Place) -> bool {
        self.upcoming == Some(*place) || (!place.begins_segment && place.sample == self.state.next)
    }

    fn frames(
        &mut self,
        block: &Block,
        place: &Place,
        _at: usize,
        _layout: &Layout,
    ) -> Result<(), ExtractError> {
        let state = &mut *self.state;
        (self.samples).push_frames(&mut state.picker, block, place.tick);
        state.next = place.sample + block.len() as u64;
        block.last().bytes().clone_into(&mut state.last_good);
        let tick = self.samples.ticks().last().copied();
        state.last_row = (state.next - 1, tick.unwrap_or(place.tick));
        Ok(())
    }
}
