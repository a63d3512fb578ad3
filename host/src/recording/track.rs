//! One stream on its way from the device to its file.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::backlog::{Backlog, HeldChunk};
use super::folder::Folder;
use super::scale_watch::ScaleWatch;
use super::status::Counts;
use super::stream_writer::{StreamWriter, Written};
use crate::acquire::{Chunk, Reader};
use crate::contract::Stream;
use crate::device;
use crate::error::Error;
use crate::frame::TIMESTAMP_MODULUS;
use crate::signal::ticks_in;
use crate::store::{Packing, StreamTotals};

/// Samples are written at least this often, which bounds what a killed process loses.
const WRITE_EVERY: Duration = Duration::from_millis(50);

pub(super) struct Track {
    pub(super) reader: Reader,
    path: PathBuf,
    pub(super) writer: StreamWriter,
    /// The bytes that a frame is expected to take in the file, before any are written.
    expected_bytes: usize,
    pub(super) scale_watch: ScaleWatch,
    pub(super) counts: Counts,
    totals: StreamTotals,
    /// When the frame after the newest one in the file is due.
    pub(super) next_tick: Option<u64>,
    pub(super) has_ended: bool,
    /// It ended because its device was dropped.
    pub(super) was_closed: bool,
    pub(super) error: Option<Error>,
}

impl Track {
    pub(super) fn new(mut reader: Reader, stream: Stream, folder: &Folder) -> Result<Self, Error> {
        let (path, file) = folder.file(stream)?;
        reader.relax();
        let expected_bytes = match (folder.packing(), stream) {
            (Packing::Plain, _) => reader.layout().frame_bytes,
            (Packing::Compressed, Stream::Samples) => reader.layout().channels,
            (Packing::Compressed, Stream::Digital) => 0,
        };
        Ok(Self {
            reader,
            writer: StreamWriter::new(stream, &path, file, folder.packing()),
            expected_bytes,
            path,
            scale_watch: ScaleWatch::default(),
            counts: Counts::default(),
            totals: StreamTotals::default(),
            next_tick: None,
            has_ended: false,
            was_closed: false,
            error: None,
        })
    }

    pub(super) fn rate_hz(&self) -> f64 {
        self.reader.layout().cadence.rate_hz()
    }

    /// How fast its file grows.
    pub(super) fn bytes_per_second(&self) -> f64 {
        let plain = self.reader.layout().frame_bytes as f64;
        let seen = self.writer.share().map(|share| plain * share);
        seen.unwrap_or(self.expected_bytes as f64) * self.rate_hz()
    }

    /// The number of frames that begin within so many seconds, and at least one.
    pub(super) fn frames_in(&self, seconds: f64) -> u64 {
        // The margin keeps a product such as 0.07 * 1000 from rounding up to an extra frame.
        ((seconds * self.rate_hz() - 1e-6).ceil() as u64).max(1)
    }

    /// The frames in the file, and those that were lost.
    pub(super) fn periods(&self) -> u64 {
        self.counts.frames.saturating_add(self.counts.lost.total())
    }

    fn frames_in_a_write(&self) -> usize {
        self.frames_in(WRITE_EVERY.as_secs_f64()) as usize
    }

    /// Waits for the next chunk and writes it.
    pub(super) fn copy_next(&mut self) {
        self.copy(self.frames_in_a_write(), WRITE_EVERY);
    }

    /// Writes the next chunk. `None` means that the stream has ended, cleanly or not.
    pub(super) fn copy(&mut self, max_frames: usize, timeout: Duration) -> Option<Chunk> {
        if self.has_ended {
            return None;
        }
        let read = self.reader.read_bytes(
            &mut self.scale_watch.before(&mut self.writer),
            max_frames,
            timeout,
        );
        self.check(read).inspect(|chunk| self.count(chunk))
    }

    /// Writes the frames that have waited too long for a compressed block to fill.
    pub(super) fn flush_if_due(&mut self) {
        let flushed = self.writer.flush_if_due(Instant::now());
        self.end_if_failed(flushed);
    }

    /// Writes all that is still waiting. Nothing may be written afterwards.
    pub(super) fn finish(&mut self) {
        let finished = self.writer.finish();
        self.end_if_failed(finished);
    }

    fn end_if_failed(&mut self, written: io::Result<()>) {
        if let Err(source) = written {
            self.has_ended = true;
            self.error.get_or_insert(Error::writing(&self.path)(source));
        }
    }

    /// Waits for the next chunk, and does not write it.
    pub(super) fn take_next(&mut self) -> Option<HeldChunk> {
        if self.has_ended {
            return None;
        }
        let frames = self.frames_in_a_write();
        let mut bytes = Vec::with_capacity(frames * self.reader.layout().frame_bytes);
        let read = (self.reader).read_bytes(
            &mut self.scale_watch.before(&mut bytes),
            frames,
            WRITE_EVERY,
        );
        self.check(read).map(|chunk| HeldChunk { bytes, chunk })
    }

    /// Begins the file with `backlog`, and ends it after so many periods.
    pub(super) fn begin_with(&mut self, backlog: Backlog, periods: Option<u64>) {
        self.counts.earlier = Some(self.reader.totals());
        if let Some(periods) = periods {
            self.reader.limit(backlog.skipped.saturating_add(periods));
        }
        for piece in backlog.into_pieces(periods.unwrap_or(u64::MAX)) {
            let written = self.writer.write_all(&piece.bytes);
            match self.check(
                written
                    .map(|()| Some(piece.chunk))
                    .map_err(device::Error::Write),
            ) {
                Some(chunk) => self.count(&chunk),
                None => return,
            }
        }
    }

    fn check(&mut self, read: Result<Option<Chunk>, device::Error>) -> Option<Chunk> {
        let chunk = read.unwrap_or_else(|error| {
            self.was_closed = matches!(error, device::Error::Closed);
            self.error = match error {
                device::Error::Closed => None,
                device::Error::Write(source) => Some(Error::writing(&self.path)(source)),
                other => Some(other.into()),
            };
            None
        });
        if chunk.is_none() {
            self.has_ended = true;
            self.scale_watch.conclude();
        }
        chunk
    }

    fn count(&mut self, chunk: &Chunk) {
        self.totals.lost_at_end += chunk.lost.total();
        if chunk.frames > 0 {
            let ticks = ticks_in(chunk.cadence, chunk.frames as u64) as u64;
            self.next_tick = Some(chunk.timestamp.wrapping_add(ticks) % TIMESTAMP_MODULUS);
            let lost = std::mem::take(&mut self.totals.lost_at_end);
            if self.counts.frames == 0 {
                self.totals.lost_at_start = lost;
            }
        }
        self.counts.frames += chunk.frames as u64;
        self.counts.lost += chunk.lost;
        self.counts.bad_timestamps += chunk.bad_timestamps as u64;
    }

    /// Whether the reader has found nothing wrong with what was recorded.
    pub(super) fn is_whole(&self) -> bool {
        self.counts.is_clean(&self.reader.totals())
    }

    /// What `recording.json` must keep of the stream, and what is in its file.
    pub(super) fn close(self) -> (StreamTotals, Written) {
        let written = self.writer.close();
        let totals = StreamTotals {
            bytes: written.bytes,
            host_dropped_frames: self.counts.lost.host,
            device_overrun: self.counts.has_overrun(&self.reader.totals()),
            ..self.totals
        };
        (totals, written)
    }
}
