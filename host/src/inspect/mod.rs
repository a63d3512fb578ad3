//! What a capture or a recording holds, and where its gaps and damage are.

mod channels;
mod report;
mod sums;
pub(crate) mod survey;
mod text;

use serde::Serialize;

pub use channels::Channel;
pub use report::{Damage, Gap, Line, MAX_LISTED, Segment, StreamReport};

use crate::recording::{Input, InputError, Metadata, Reader, StreamTotals};
use crate::stream::Event;
use channels::{ChannelMeter, MAX_LANES};
use survey::Survey;

/// What to measure beyond the frames' order and integrity.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Measure each amplifier channel.
    pub channels: bool,
}

/// Why an input could not be inspected.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InspectError {
    /// It could not be read.
    #[error(transparent)]
    Input(#[from] InputError),
    /// Channels were asked for, and the frames name more lanes than any instrument has.
    #[error("cannot measure the channels of more than {MAX_LANES} different lanes")]
    TooManyLanes,
}

/// What an input holds. It serializes as `kdi inspect --json` and displays as `kdi inspect`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Report {
    /// A bare capture.
    Capture(Box<StreamReport>),
    /// A recording folder.
    Recording {
        /// Its `recording.json`.
        recording: Box<Metadata>,
        /// Its samples stream.
        samples: Box<StreamReport>,
        /// Its digital stream.
        digital: Box<StreamReport>,
    },
}

impl Report {
    /// The report on a recording's samples stream, or on a bare capture.
    pub fn samples(&self) -> &StreamReport {
        match self {
            Self::Capture(samples) | Self::Recording { samples, .. } => samples,
        }
    }

    /// The report on a recording's digital stream.
    pub fn digital(&self) -> Option<&StreamReport> {
        match self {
            Self::Capture(_) => None,
            Self::Recording { digital, .. } => Some(digital),
        }
    }

    /// Whether data was lost or damaged, or there is no valid frame of samples at all.
    pub fn is_damaged(&self) -> bool {
        let mut streams = [self.samples()].into_iter().chain(self.digital());
        self.samples().frames == 0 || streams.any(StreamReport::is_damaged)
    }
}

/// Reads all of `input`. `progress` is called with the bytes read so far, of [`Input::size`].
pub fn inspect(
    input: &Input,
    options: Options,
    progress: impl Fn(u64) + Clone + Send + 'static,
) -> Result<Report, InspectError> {
    let (mut samples, digital) = (input.samples()?, input.digital()?);
    let end = input.metadata().and_then(|facts| facts.end.as_ref());

    samples.on_progress(progress.clone());
    let meter = options.channels.then(|| ChannelMeter::new(input.scale()));
    let samples = inspect_stream(samples, meter, end.map(|end| end.samples))?;

    let (Some(metadata), Some(mut digital)) = (input.metadata(), digital) else {
        return Ok(Report::Capture(samples.into()));
    };
    let before = samples.bytes;
    digital.on_progress(move |read| progress(before + read));
    Ok(Report::Recording {
        recording: metadata.clone().into(),
        samples: samples.into(),
        digital: inspect_stream(digital, None, end.map(|end| end.digital))?.into(),
    })
}

fn inspect_stream(
    mut reader: Reader,
    mut meter: Option<ChannelMeter>,
    recorded: Option<StreamTotals>,
) -> Result<StreamReport, InspectError> {
    let mut survey = Survey::default();
    while let Some(event) = reader.next_event(usize::MAX)? {
        survey.add(&event);
        if let (Some(meter), Event::Frames(block)) = (&mut meter, event) {
            meter.add(block)?;
        }
    }
    let mut report = survey.finish(reader.position(), reader.counters().tail_bytes, recorded);
    report.channels = meter.map(ChannelMeter::finish);
    Ok(report)
}
