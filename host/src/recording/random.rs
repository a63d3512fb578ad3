//! Reads any samples of a recording, from any number of threads.

mod slices;

use std::fs;
use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::findings::{self, Findings};
use super::{Ending, HostClock, Input, Part, PartReader};
use crate::contract::Stream;
use crate::error::{Error, ErrorKind};
use crate::extract::Order;
use crate::progress::{Progress, unwatched};
use crate::signal::{Channel, Sample, Segment};
use crate::store::{StreamFile, index_path};
use crate::timeline::{Index, Summary, Window};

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
    pub(super) host_clock: OnceLock<Option<HostClock>>,
    idle_readers: slices::IdleReaders,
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
            host_clock: OnceLock::new(),
            idle_readers: Default::default(),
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
        let gaps = self.read_slice(slice, out)?;
        match (self.file.revised_size(), self.samples.size) {
            (Some(found), Some(indexed)) if found != indexed => Err(self.changed()),
            _ => Ok(gaps),
        }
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
