//! Reads any samples of a recording, from any number of threads.

use std::ops::{ControlFlow, Range};
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::{fs, thread};

use super::cursor::{Cursor, Piece, Stop};
use super::findings::{self, Findings};
use super::scan::Scan;
use super::{Ending, Input, Part, PartReader};
use crate::contract::Stream;
use crate::error::{Error, ErrorKind};
use crate::extract::Order;
use crate::frame::RhdMatrix;
use crate::progress::{Progress, unwatched};
use crate::signal::{Channel, Picker, Sample, Segment};
use crate::simd::cores;
use crate::store::compressed::SampleRequest;
use crate::store::{Packing, StreamFile, index_path};
use crate::timeline::{Index, Summary, Window};

/// A further thread pays only if it has at least this much to read.
const LEAST_SHARE_BYTES: usize = 3 << 20;
/// Two threads would each decode a compressed block that their shares meet in, so those are long.
const LEAST_COMPRESSED_SHARE_ROWS: usize = 8192;
const MAX_SHARES: usize = 8;

/// A recording or a capture, open for random access.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../vectors/capture.kdi");
/// use kdi::recording::{Recording, Slice};
///
/// let recording = Recording::open(path)?;
/// let slice = Slice { channels: Some(&[5, 0]), ..Slice::of(100..400) };
/// let mut microvolts = vec![0f32; 300 * 2];
/// let gaps = recording.read(&slice, &mut microvolts)?;
/// assert!(gaps.is_empty());
/// # Ok::<(), kdi::Error>(())
/// ```
#[derive(Debug)]
pub struct Recording {
    input: Input,
    file: Arc<StreamFile>,
    samples: Index,
    /// The digital stream's index, if it is known yet. That of a long recording can be large.
    digital: Option<Index>,
    segments: Vec<Segment>,
    /// Each segment's position in the index.
    positions: Vec<usize>,
    summary: OnceLock<Summary>,
}

/// Some samples of one segment of a [`Recording`].
#[derive(Clone, Debug)]
pub struct Slice<'a> {
    /// The index of the segment.
    pub segment: usize,
    /// The numbers of the samples in it.
    pub samples: Range<u64>,
    /// The indices of the channels, in the order wanted, or `None` for all.
    pub channels: Option<&'a [usize]>,
    /// How the samples lie in the caller's array.
    pub order: Order,
}

impl Slice<'_> {
    /// These samples of every channel of the first segment, interleaved.
    pub fn of(samples: Range<u64>) -> Self {
        Self {
            segment: 0,
            samples,
            channels: None,
            order: Order::Interleaved,
        }
    }
}

impl Recording {
    /// Opens a recording's folder or a capture.
    ///
    /// That takes no time if the folder has a valid index. Otherwise the samples are read once, and
    /// the index is saved if the folder can be written to. A capture is read at each opening.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with(path, &mut unwatched)
    }

    /// Like [`open`](Self::open), for a caller that watches or may cancel.
    pub fn open_with(path: impl AsRef<Path>, progress: Progress) -> Result<Self, Error> {
        Self::load(Input::open(path)?, [None, None], progress)
    }

    fn load(input: Input, known: [Option<Index>; 2], progress: Progress) -> Result<Self, Error> {
        let [samples, digital] = known;
        let (mut samples, digital) = match (input.metadata(), input.ending()) {
            (None, _) => input.capture_indexes(progress)?,
            (_, Ending::Growing) => {
                let digital = input.index(Stream::Digital, digital, &mut |_| progress(0))?;
                (
                    input.index(Stream::Samples, samples, progress)?,
                    Some(digital),
                )
            }
            _ => (input.index(Stream::Samples, samples, progress)?, None),
        };
        let window = findings::window(Window::WHOLE, input.ending(), digital.as_ref());
        findings::add_recorded(&mut samples, input.totals(Stream::Samples));
        let (mut segments, mut positions) = (Vec::new(), Vec::new());
        for (position, segment) in samples.segments.iter().enumerate() {
            let reach = segment.samples.min(window.wanted(segment).end);
            if reach > 0 && samples.is_readable(position) {
                let extents = samples.extents_of(position..position + 1).iter().rev();
                let beyond = extents.take_while(|extent| extent.sample > reach);
                let cut: u64 = beyond.map(|one| one.lost.min(one.sample - reach)).sum();
                positions.push(position);
                segments.push(Segment {
                    index: segments.len(),
                    samples: reach,
                    filled: segment.filled.saturating_sub(cut),
                    ..segment.clone()
                });
            }
        }
        Ok(Self {
            file: input.file(Stream::Samples)?,
            input,
            samples,
            digital,
            segments,
            positions,
            summary: OnceLock::new(),
        })
    }

    /// Takes in what a growing recording has gained, and says whether it is still growing. Only the
    /// new bytes are read.
    pub fn refresh(&mut self) -> Result<bool, Error> {
        if self.input.ending() == Ending::Growing {
            let known = [Some(self.samples.clone()), self.digital.clone()];
            *self = Self::load(Input::open(self.input.path())?, known, &mut unwatched)?;
        }
        Ok(self.input.ending() == Ending::Growing)
    }

    /// Its metadata, its scale and how it ended.
    pub fn input(&self) -> &Input {
        &self.input
    }

    /// Its segments, each with its rate and its length. Most recordings have one.
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// The amplifier channels of a segment.
    pub fn channels(&self, segment: usize) -> Result<Vec<Channel>, Error> {
        let lanes = &self.segment(segment)?.lanes;
        Ok(Channel::amplifiers(lanes, self.input.scale()))
    }

    /// Its gaps, its digital edges and its verdict. The first call may read the digital stream.
    pub fn summary(&self) -> Result<&Summary, Error> {
        self.summary_with(&mut unwatched)
    }

    /// Like [`summary`](Self::summary), for a caller that watches or may cancel.
    pub fn summary_with(&self, progress: Progress) -> Result<&Summary, Error> {
        if let Some(summary) = self.summary.get() {
            return Ok(summary);
        }
        let digital = match (&self.digital, self.input.metadata()) {
            (None, Some(_)) => Some(self.input.index(Stream::Digital, None, progress)?),
            (digital, _) => digital.clone(),
        };
        let findings = Findings::of(&self.input, self.samples.clone(), digital);
        Ok(self.summary.get_or_init(|| findings.summary(Window::WHOLE)))
    }

    /// Reads a part from start to end, as [`Input::read`] does.
    pub fn read_part<P>(&self, part: &Part, progress: P) -> Result<PartReader<P>, Error>
    where
        P: FnMut(u64) -> ControlFlow<()>,
    {
        PartReader::new(
            &self.input,
            part,
            Box::new(|_| [0; 2]),
            Some(&self.samples),
            progress,
        )
    }

    /// Fills the start of `out` with codes (`i16`) or microvolts (`f32`). Every frame is verified.
    ///
    /// Lost frames repeat the last good one, as in an export. It gives their numbers.
    pub fn read<T: Sample>(&self, slice: &Slice, out: &mut [T]) -> Result<Vec<Range<u64>>, Error> {
        let gaps = self.read_on_all_cores(slice, out)?;
        match (self.file.revised_size(), self.samples.size) {
            (Some(found), Some(indexed)) if found != indexed => Err(self.changed()),
            _ => Ok(gaps),
        }
    }

    fn read_on_all_cores<T: Sample>(
        &self,
        slice: &Slice,
        out: &mut [T],
    ) -> Result<Vec<Range<u64>>, Error> {
        let (lanes, Range { start, end }) = (self.segment_of(slice)?.lanes.len(), &slice.samples);
        let least_rows = match self.file.packing() {
            Packing::Plain => LEAST_SHARE_BYTES / RhdMatrix::frame_bytes(lanes as u16),
            Packing::Compressed => LEAST_COMPRESSED_SHARE_ROWS,
        };
        let rows = usize::try_from(end - start).unwrap_or(usize::MAX);
        let width = (slice.channels).map_or(lanes * RhdMatrix::CHANNELS_PER_LANE, <[_]>::len);
        let shares = (rows / least_rows.max(1)).min(cores()).min(MAX_SHARES);
        let can_split = shares > 1 && width > 0 && slice.order == Order::Interleaved;
        let all_rows = out.get_mut(..rows.saturating_mul(width));
        let Some(all_rows) = all_rows.filter(|_| can_split) else {
            return self.read_by_index(slice, out);
        };

        let share_rows = rows.div_ceil(shares);
        let firsts = (*start..).step_by(share_rows);
        let waiting = Mutex::new(all_rows.chunks_mut(share_rows * width).zip(firsts));
        let next = || waiting.lock().ok()?.next();
        let read_shares = || -> Result<Vec<_>, Error> {
            let mut gaps = Vec::new();
            while let Some((out, first)) = next() {
                let samples = first..first + (out.len() / width) as u64;
                gaps.extend(self.read_by_index(&Slice { samples, ..*slice }, out)?);
            }
            Ok(gaps)
        };
        let mut gaps = thread::scope(|scope| {
            // Threads that cannot be started only make it slower.
            let named = |_| thread::Builder::new().name("kdi-slice".into());
            let helpers = (1..shares).map(named);
            let helpers =
                Vec::from_iter(helpers.flat_map(|one| one.spawn_scoped(scope, read_shares)));
            let mut gaps = read_shares()?;
            for helper in helpers {
                gaps.extend(helper.join().unwrap_or_else(|bug| resume_unwind(bug))?);
            }
            Ok::<_, Error>(gaps)
        })?;
        gaps.sort_by_key(|gap| gap.start);
        gaps.dedup_by(|later, earlier| {
            let is_one_gap = earlier.end == later.start;
            earlier.end = if is_one_gap { later.end } else { earlier.end };
            is_one_gap
        });
        Ok(gaps)
    }

    fn read_by_index<T: Sample>(
        &self,
        slice: &Slice,
        out: &mut [T],
    ) -> Result<Vec<Range<u64>>, Error> {
        let (segment, Range { start, end }) = (self.segment_of(slice)?, slice.samples.clone());
        let mut picker = Picker::by_index(&segment.lanes, slice.channels, self.input.scale())?;
        picker.check_room(slice.order, end - start, out.len())?;
        let mut gaps: Vec<Range<u64>> = Vec::new();
        if start == end || slice.channels.is_some_and(<[_]>::is_empty) {
            return Ok(gaps);
        }

        let position = self.positions[slice.segment];
        if self.read_compressed(position, slice, out)? {
            return Ok(gaps);
        }
        let scan = Scan::of_file(self.file.clone(), Stream::Samples, self.input.ending());
        let mut cursor = Cursor::new(scan);
        cursor.seek(&self.samples, (position, start), position)?;
        let mut row = 0;
        let mut stop = Stop::SegmentEnd;
        while stop != Stop::Reached {
            match (stop, cursor.newest_segment()) {
                (Stop::Starved, _) | (Stop::SegmentEnd, None) => {}
                (Stop::SegmentEnd, Some(met)) if met.index < position => cursor.enter(u64::MAX - 1),
                (Stop::SegmentEnd, Some(met))
                    if (met.index, met.first_tick) == (position, segment.first_tick) =>
                {
                    cursor.enter(start);
                }
                _ => return Err(self.changed()),
            }
            let is_there = cursor
                .newest_segment()
                .is_some_and(|met| met.index == position);
            let until = if is_there { end } else { u64::MAX };
            stop = cursor.deliver(until, &mut unwatched, |piece| match piece {
                Piece::Frames(block, _) => {
                    picker.pick(block, slice.order, out, row);
                    row += block.len();
                }
                Piece::Lost(lost, last_good) => {
                    let rows = row..row + (lost.end - lost.start) as usize;
                    picker.pick(&last_good.into(), slice.order, out, row);
                    row = rows.end;
                    picker.repeat(slice.order, out, rows);
                    gaps.push(lost);
                }
            })?;
        }
        Ok(gaps)
    }

    /// Takes samples straight from compressed blocks, if their frames lie side by side.
    fn read_compressed<T: Sample>(
        &self,
        position: usize,
        slice: &Slice,
        out: &mut [T],
    ) -> Result<bool, Error> {
        let Range { start, end } = slice.samples;
        let extents = self.samples.extents_of(position..position + 1);
        let begun = &extents[..extents.partition_point(|extent| extent.sample <= start)];
        let whole = begun.last().filter(|extent| end <= extent.samples().end);
        let Some(extent) = whole.filter(|_| self.file.packing() == Packing::Compressed) else {
            return Ok(false);
        };
        let all = Vec::from_iter(
            0..self.segments[slice.segment].lanes.len() * RhdMatrix::CHANNELS_PER_LANE,
        );
        let request = SampleRequest {
            offset: extent.offset_of(start - extent.sample),
            frame_bytes: extent.frame_bytes as usize,
            frames: (end - start) as usize,
            channels: slice.channels.unwrap_or(&all),
            order: slice.order,
        };
        let scale = self.input.scale().amplifier_microvolts as f32;
        let is_on_time = &|frame: usize, timestamp| {
            extent.is_on_time(start - extent.sample + frame as u64, timestamp)
        };
        self.file.read_samples(request, is_on_time, scale, out)
    }

    /// The segment with this index.
    pub fn segment(&self, index: usize) -> Result<&Segment, Error> {
        self.segments.get(index).ok_or_else(|| {
            let count = self.segments.len();
            Error::argument(format_args!(
                "there is no segment {index}: the recording has {count}, numbered from 0"
            ))
        })
    }

    /// The segment of a slice, which must lie within it.
    pub(super) fn segment_of(&self, slice: &Slice) -> Result<&Segment, Error> {
        let (segment, Range { start, end }) = (self.segment(slice.segment)?, slice.samples.clone());
        if start > end || end > segment.samples {
            return Err(Error::argument(format_args!(
                "samples {start}..{end} are not in segment {}, which has {}",
                slice.segment, segment.samples
            )));
        }
        Ok(segment)
    }

    /// The file no longer has the frames that the index lists.
    fn changed(&self) -> Error {
        if self.input.metadata().is_some() {
            let _ = fs::remove_file(index_path(self.file.path()));
        }
        let name = self.file.path().display();
        let why = format!("{name} has changed or gone bad since it was indexed: open it again");
        Error::new(ErrorKind::Io, why)
    }
}
