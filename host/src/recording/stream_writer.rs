//! Writes one stream's file and its index.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::contract::Stream;
use crate::store::{IndexLog, host_decoder};
use crate::stream::{Counters, Decoder};
use crate::timeline::{Change, Index, Indexer};

/// A reader of a growing or killed recording reads at most this much that is not indexed.
const INDEX_EVERY: Duration = Duration::from_secs(2);

/// Decodes the bytes that reach the file, so that the index is about them and no others.
pub(super) struct StreamWriter {
    file: File,
    bytes: u64,
    has_failed: bool,
    decoder: Decoder<Box<[u8]>>,
    indexer: Indexer,
    log: IndexLog,
    logged: Instant,
    last_change: Option<Change>,
    edges: u64,
}

/// What a reader will find in a stream's file.
pub(super) struct Written {
    pub bytes: u64,
    pub index: Index,
    pub counters: Counters,
}

impl StreamWriter {
    pub(super) fn new(stream: Stream, path: &Path, file: File) -> Self {
        Self {
            file,
            bytes: 0,
            has_failed: false,
            decoder: host_decoder(),
            indexer: Indexer::new(stream),
            log: IndexLog::create(path),
            logged: Instant::now(),
            last_change: None,
            edges: 0,
        }
    }

    /// The size of the file.
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The rising and falling edges of all digital lines.
    pub(super) fn edges(&self) -> u64 {
        self.edges
    }

    pub(super) fn close(mut self) -> Written {
        while let Some(event) = self.decoder.finish() {
            self.indexer.add(event);
        }
        // Half a frame that a failed write left would pass for damage on the link.
        let mut counters = *self.decoder.counters();
        if self.has_failed && self.file.set_len(self.bytes - counters.tail_bytes).is_ok() {
            self.bytes -= std::mem::take(&mut counters.tail_bytes);
        }
        self.indexer.end(self.bytes, counters.tail_bytes);
        let modified = self.file.metadata().and_then(|found| found.modified());
        Written {
            bytes: self.bytes,
            index: self.log.finish(self.indexer.into_index(), modified.ok()),
            counters,
        }
    }

    fn index(&mut self, mut written: &[u8]) {
        let known = self.indexer.index.changes.len();
        while let Some(event) = self.decoder.decode(&mut written, usize::MAX) {
            self.indexer.add(event);
        }
        for &change in &self.indexer.index.changes[known..] {
            let before = self
                .last_change
                .replace(change)
                .filter(|last| last.segment == change.segment);
            self.edges += before.map_or(0, |last| {
                u64::from((last.levels ^ change.levels).count_ones())
            });
        }
        if self.logged.elapsed() >= INDEX_EVERY {
            self.log.append(&mut self.indexer.index);
            self.logged = Instant::now();
        }
    }
}

impl Write for StreamWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes).inspect_err(|error| {
            self.has_failed |= error.kind() != io::ErrorKind::Interrupted;
        })?;
        self.bytes += count as u64;
        self.index(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
