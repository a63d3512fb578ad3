//! One stream on its way from the device to its file.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use super::{RecordError, StreamTotals};
use crate::acquire::{Chunk, Reader, host_decoder};
use crate::device;
use crate::inspect::StreamReport;
use crate::inspect::survey::Survey;
use crate::stream::Decoder;

pub(super) struct Track<'a> {
    pub(super) reader: Reader,
    path: &'a Path,
    file: SurveyedFile<'a>,
    totals: StreamTotals,
    has_frames: bool,
    pub(super) has_ended: bool,
    pub(super) error: Option<RecordError>,
}

impl<'a> Track<'a> {
    pub(super) fn new(mut reader: Reader, (path, file): (&'a Path, &'a File)) -> Self {
        reader.relax();
        Self {
            reader,
            path,
            file: SurveyedFile {
                file,
                bytes: 0,
                has_failed: false,
                decoder: host_decoder(),
                survey: Survey::default(),
            },
            totals: StreamTotals::default(),
            has_frames: false,
            has_ended: false,
            error: None,
        }
    }

    pub(super) fn rate_hz(&self) -> f64 {
        self.reader.layout().cadence.rate_hz()
    }

    /// The number of frames that begin within so many seconds, and at least one.
    pub(super) fn frames_in(&self, seconds: f64) -> u64 {
        // The margin keeps a product such as 0.07 * 1000 from rounding up to an extra frame.
        ((seconds * self.rate_hz() - 1e-6).ceil() as u64).max(1)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.file.bytes
    }

    /// Writes the next chunk. `None` means that the stream has ended, cleanly or not.
    pub(super) fn copy(&mut self, max_frames: usize, timeout: Duration) -> Option<Chunk> {
        if self.has_ended {
            return None;
        }
        let read = self.reader.read_bytes(&mut self.file, max_frames, timeout);
        let chunk = read.unwrap_or_else(|error| {
            self.error = Some(match error {
                device::Error::Write(source) => {
                    self.file.has_failed = true;
                    RecordError::writing(self.path)(source)
                }
                other => other.into(),
            });
            None
        });
        match chunk {
            None => self.has_ended = true,
            Some(chunk) if chunk.frames == 0 => self.totals.lost_at_end += chunk.lost.total(),
            Some(chunk) if !self.has_frames => {
                self.has_frames = true;
                self.totals.lost_at_start = chunk.lost.total();
            }
            Some(_) => {}
        }
        chunk
    }

    /// What `recording.json` must keep, and what `kdi inspect` will find.
    pub(super) fn close(self) -> (StreamTotals, StreamReport) {
        let mut out = self.file;
        while let Some(event) = out.decoder.finish() {
            out.survey.add(&event);
        }
        // Half a frame that a failed write left would pass for damage on the link.
        let mut tail = out.decoder.counters().tail_bytes;
        if out.has_failed && out.file.set_len(out.bytes - tail).is_ok() {
            out.bytes -= std::mem::take(&mut tail);
        }
        let counted = self.reader.totals();
        let totals = StreamTotals {
            bytes: out.bytes,
            host_dropped_frames: counted.lost.host,
            device_overrun: counted.overrun,
            ..self.totals
        };
        (totals, out.survey.finish(out.bytes, tail, Some(totals)))
    }
}

/// Decodes the bytes that reach the file, so that the summary is about them and no others.
struct SurveyedFile<'a> {
    file: &'a File,
    bytes: u64,
    has_failed: bool,
    decoder: Decoder<Box<[u8]>>,
    survey: Survey,
}

impl Write for SurveyedFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.bytes += count as u64;
        let mut written = &bytes[..count];
        while let Some(event) = self.decoder.decode(&mut written, usize::MAX) {
            self.survey.add(&event);
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
