//! What every format shares: reading the part, and the facts about it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};

use super::{Exported, Format, Options};
use crate::error::Error;
use crate::progress::Progress;
use crate::recording::Input;
use crate::signal::{Channel, Origin, PlacedMark, Probe, Samples, Signal, Source};
use crate::timeline::Summary;

/// What a format does with the samples.
pub(super) trait Writer {
    /// Called before the first rows of each segment.
    fn begin(&mut self, signal: &Signal) -> Result<(), Error>;

    /// Called with each chunk, whose codes are little-endian.
    fn rows(&mut self, samples: &Samples) -> Result<(), Error>;
}

pub(super) struct Job<'a> {
    pub input: &'a Input,
    pub options: &'a Options,
    pub probe: Option<Probe>,
    format: Format,
}

impl<'a> Job<'a> {
    pub(super) fn new(
        input: &'a Input,
        options: &'a Options,
        format: Format,
    ) -> Result<Self, Error> {
        // A damaged note must not come to light only after all the work.
        input.marks(&[])?;
        input.host_clock(&[])?;
        Ok(Self {
            input,
            options,
            probe: input.probe()?,
            format,
        })
    }

    /// Hands the part's samples to `writer`. The result has no paths yet.
    pub(super) fn run(
        &self,
        writer: &mut impl Writer,
        progress: Progress<'_>,
    ) -> Result<Exported, Error> {
        let source = self.input.read(&self.options.part, progress)?;
        let mut source = source.with_auxiliaries(self.options.aux);
        let mut samples = Samples::default();
        let mut columns: Vec<Arc<[Channel]>> = Vec::new();
        while source.read(&mut samples, Duration::MAX)? {
            if samples.first() == 0 {
                let channels = &samples.signal().channels[..];
                let same = columns.last().filter(|last| last[..] == *channels).cloned();
                columns.push(same.unwrap_or_else(|| channels.into()));
                writer.begin(samples.signal())?;
            }
            (samples.codes_mut().iter_mut()).for_each(|code| *code = code.to_le());
            writer.rows(&samples)?;
        }
        let summary = source.finish()?;
        Ok(Exported {
            format: self.format,
            marks: self.marks(&summary)?,
            summary,
            paths: Vec::new(),
            advice: Vec::new(),
            columns,
        })
    }

    /// A mark outside the samples is kept, unless the part cuts it off.
    fn marks(&self, summary: &Summary) -> Result<Vec<PlacedMark>, Error> {
        let part = &self.options.part;
        let start = match summary.segments.first() {
            Some(first) if part.from_end => first.start_seconds(),
            _ => part.start.as_secs_f64(),
        };
        let end = start + part.duration.map_or(f64::INFINITY, |it| it.as_secs_f64());
        let mut marks = self.input.marks(&summary.segments)?;
        marks.retain(|mark| (start == 0.0 || mark.seconds >= start) && mark.seconds < end);
        marks.sort_by_key(|mark| mark.segment);
        Ok(marks)
    }

    /// The local time of the recording's first sample. For a capture it is that of its file.
    pub(super) fn start_time(&self, summary: &Summary) -> Result<ZonedDateTime, Error> {
        let clock = self.input.host_clock(&summary.segments)?;
        let time = (clock.and_then(|clock| clock.seconds_to_time(0.0)))
            .or(self.input.metadata().map(|facts| facts.start_time))
            .or_else(|| self.input.path().metadata().ok()?.modified().ok())
            .unwrap_or_else(SystemTime::now);
        let time = Timestamp::try_from(time).unwrap_or_default();
        Ok(time.to_zoned_datetime(TimeZone::system()))
    }

    /// What was done to the samples, in words, if anything.
    pub(super) fn filtering(&self) -> Option<String> {
        let filters = self.options.part.filters;
        (!filters.is_empty()).then(|| filters.to_string())
    }

    #[cfg(feature = "hdf5")]
    pub(super) fn is_decimated(&self) -> bool {
        self.options.part.filters.factor() > 1
    }
}

/// The amplifier channels and the auxiliary ones, which follow them.
pub(super) fn split_columns(columns: &[Channel]) -> (&[Channel], &[Channel]) {
    columns.split_at(columns.partition_point(|one| matches!(one.origin, Origin::Amplifier(_))))
}
