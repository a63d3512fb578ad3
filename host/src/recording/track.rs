//! One stream on its way from the device to its file.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use super::folder::Folder;
use crate::acquire::{Chunk, Reader};
use crate::contract::Stream;
use crate::device;
use crate::error::Error;
use crate::store::{IndexLog, StreamTotals, host_decoder};
use crate::stream::{Counters, Decoder};
use crate::timeline::{Index, Indexer};

/// A reader of a growing or killed recording reads at most this much that is not indexed.
const INDEX_EVERY: Duration = Duration::from_secs(2);

pub(super) struct Track<'a> {
    pub(super) reader: Reader,
    path: &'a Path,
    file: IndexedFile<'a>,
    totals: StreamTotals,
    has_frames: bool,
    pub(super) has_ended: bool,
    pub(super) error: Option<Error>,
}

impl<'a> Track<'a> {
    pub(super) fn new(mut reader: Reader, stream: Stream, folder: &'a Folder) -> Self {
        let (path, file) = folder.file(stream);
        reader.relax();
        Self {
            reader,
            path,
            file: IndexedFile {
                file,
                bytes: 0,
                has_failed: false,
                decoder: host_decoder(),
                indexer: Indexer::new(stream),
                log: IndexLog::create(path),
                logged: Instant::now(),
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
            if matches!(error, device::Error::Closed) {
                return None;
            }
            self.error = Some(match error {
                device::Error::Write(source) => {
                    self.file.has_failed = true;
                    Error::writing(self.path)(source)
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

    pub(super) fn close(self) -> Closed {
        let mut out = self.file;
        while let Some(event) = out.decoder.finish() {
            out.indexer.add(event);
        }
        // Half a frame that a failed write left would pass for damage on the link.
        let mut counters = *out.decoder.counters();
        if out.has_failed && out.file.set_len(out.bytes - counters.tail_bytes).is_ok() {
            out.bytes -= std::mem::take(&mut counters.tail_bytes);
        }
        out.indexer.end(out.bytes, counters.tail_bytes);
        let modified = out.file.metadata().and_then(|found| found.modified());
        let counted = self.reader.totals();
        let totals = StreamTotals {
            bytes: out.bytes,
            host_dropped_frames: counted.lost.host,
            device_overrun: counted.overrun,
            ..self.totals
        };
        Closed {
            totals,
            index: out.log.finish(out.indexer.into_index(), modified.ok()),
            counters,
        }
    }
}

/// What `recording.json` must keep of a stream, and what a reader will find in its file.
pub(super) struct Closed {
    pub totals: StreamTotals,
    pub index: Index,
    pub counters: Counters,
}

/// Decodes the bytes that reach the file, so that the index is about them and no others.
struct IndexedFile<'a> {
    file: &'a File,
    bytes: u64,
    has_failed: bool,
    decoder: Decoder<Box<[u8]>>,
    indexer: Indexer,
    log: IndexLog,
    logged: Instant,
}

impl Write for IndexedFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.bytes += count as u64;
        let mut written = &bytes[..count];
        while let Some(event) = self.decoder.decode(&mut written, usize::MAX) {
            self.indexer.add(event);
        }
        if self.logged.elapsed() >= INDEX_EVERY {
            self.log.append(&mut self.indexer.index);
            self.logged = Instant::now();
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
