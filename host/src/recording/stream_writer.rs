//! Writes one stream's file and its index.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::contract::Stream;
use crate::store::compressed::BlockWriter;
use crate::store::{IndexLog, Packing, host_decoder};
use crate::stream::{Counters, Decoder};
use crate::timeline::{Change, Index, Indexer};

/// A reader of a growing or killed recording reads at most this much that is not indexed.
const INDEX_EVERY: Duration = Duration::from_secs(2);
/// Frames wait this long for their block to fill. With a write's worth of time before and after,
/// a killed process loses under 0.3 s. A block at 30 kS/s fills sooner.
const LONGEST_WAIT: Duration = Duration::from_millis(160);

pub(super) struct StreamWriter {
    file: Arc<File>,
    /// `None` for plain frames.
    blocks: Option<BlockWriter<Arc<File>>>,
    /// When the oldest bytes came that are not yet in a block.
    waiting_since: Option<Instant>,
    has_failed: bool,
    contents: Contents,
}

/// Decodes the bytes that reach the file, so that the index is about them and no others.
struct Contents {
    /// Before any compression.
    bytes: u64,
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
    pub(super) fn new(stream: Stream, path: &Path, file: File, packing: Packing) -> Self {
        let file = Arc::new(file);
        Self {
            blocks: (packing == Packing::Compressed).then(|| BlockWriter::new(file.clone())),
            file,
            waiting_since: None,
            has_failed: false,
            contents: Contents {
                bytes: 0,
                decoder: host_decoder(),
                indexer: Indexer::new(stream),
                log: IndexLog::create(path),
                logged: Instant::now(),
                last_change: None,
                edges: 0,
            },
        }
    }

    /// The size of the file.
    pub(super) fn bytes(&self) -> u64 {
        let blocks = self.blocks.as_ref();
        blocks.map_or(self.contents.bytes, BlockWriter::compressed_bytes)
    }

    /// The file's size as a share of the plain stream's, once that is not 0.
    pub(super) fn share(&self) -> Option<f64> {
        (self.contents.bytes > 0).then(|| self.bytes() as f64 / self.contents.bytes as f64)
    }

    /// The rising and falling edges of all digital lines.
    pub(super) fn edges(&self) -> u64 {
        self.contents.edges
    }

    /// Writes a short block if frames have waited too long by `now`.
    pub(super) fn flush_if_due(&mut self, now: Instant) -> io::Result<()> {
        match self.waiting_since {
            Some(since) if now - since >= LONGEST_WAIT => self.flush(),
            _ => Ok(()),
        }
    }

    /// Writes what is waiting, and marks the end of a compressed file.
    pub(super) fn finish(&mut self) -> io::Result<()> {
        self.with_blocks(|blocks, written| blocks.finish(written))
    }

    pub(super) fn close(mut self) -> Written {
        let (size, contents) = (self.bytes(), &mut self.contents);
        while let Some(event) = contents.decoder.finish() {
            contents.indexer.add(event);
        }
        // Half a frame or block that a failed write left would pass for damage.
        let mut counters = *contents.decoder.counters();
        if self.has_failed && self.blocks.is_some() {
            let _ = self.file.set_len(size);
        } else if self.has_failed && self.file.set_len(size - counters.tail_bytes).is_ok() {
            contents.bytes -= std::mem::take(&mut counters.tail_bytes);
        }
        contents.indexer.end(contents.bytes, counters.tail_bytes);
        let modified = self.file.metadata().and_then(|found| found.modified());
        let Contents {
            bytes,
            indexer,
            log,
            ..
        } = self.contents;
        Written {
            bytes,
            index: log.finish(indexer.into_index(), modified.ok()),
            counters,
        }
    }

    /// Does nothing for plain frames, or once a write has failed and said so.
    fn with_blocks(
        &mut self,
        work: impl FnOnce(&mut BlockWriter<Arc<File>>, &mut dyn FnMut(&[u8])) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(blocks) = self.blocks.as_mut().filter(|_| !self.has_failed) else {
            return Ok(());
        };
        let now = Instant::now();
        let result = work(blocks, &mut |written| {
            self.contents.add(written);
            self.waiting_since = None;
        });
        self.has_failed = result.is_err();
        self.waiting_since = (!blocks.is_flushed()).then(|| self.waiting_since.unwrap_or(now));
        result
    }
}

impl Contents {
    fn add(&mut self, mut written: &[u8]) {
        self.bytes += written.len() as u64;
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
        if self.blocks.is_some() {
            self.with_blocks(|blocks, written| blocks.write(bytes, written))?;
            return Ok(bytes.len());
        }
        let count = self.file.write(bytes).inspect_err(|error| {
            self.has_failed |= error.kind() != io::ErrorKind::Interrupted;
        })?;
        self.contents.add(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.with_blocks(|blocks, written| blocks.flush(written))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::StreamFile;

    #[test]
    fn frames_of_a_slow_stream_reach_a_compressed_file_without_a_full_block() {
        let frames = &include_bytes!("../../tests/record/version-1/samples.kdi")[..];
        let folder = tempfile::tempdir().unwrap();
        let (path, packing) = (folder.path().join("samples.kdz"), Packing::Compressed);
        let file = File::create(&path).unwrap();
        let mut writer = StreamWriter::new(Stream::Samples, &path, file, packing);
        let readable = || {
            StreamFile::open(&path, Some(packing))
                .unwrap()
                .size()
                .unwrap()
        };

        let before = Instant::now();
        writer.write_all(&frames[..1360]).unwrap();
        let after = Instant::now();
        writer.write_all(&frames[1360..]).unwrap();
        writer
            .flush_if_due(before + Duration::from_millis(150))
            .unwrap();
        assert_eq!(readable(), 0);
        writer
            .flush_if_due(after + Duration::from_millis(200))
            .unwrap();
        assert_eq!(readable(), frames.len() as u64);
    }
}
