//! Reads a file in order on other cores, so that copying or decompressing its bytes overlaps with
//! decoding them.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::{Packing, StreamFile};
use crate::error::Error;
use crate::pages::{PAGE_BYTES, PageAligned};
use crate::threads::{Crew, cores};

/// Large enough that waking a thread for each costs little.
const READ_BYTES: usize = 512 << 10;
/// With more threads than these, the caller's decoding sets the pace.
const COPYING_THREADS: usize = 3;
/// Each holds a block and its compressed bytes, which is 15 MB at 1,024 channels.
const DECOMPRESSING_THREADS: usize = 6;

/// The bytes of one read.
#[derive(Default)]
pub(super) struct ReadBuffer {
    memory: PageAligned<u8>,
    /// Where those lie that have not been used yet.
    unused: Range<usize>,
}

impl ReadBuffer {
    /// Lets `read` fill about `bytes` of it from `offset` of a file, and counts what came.
    pub(super) fn fill(
        &mut self,
        offset: u64,
        bytes: usize,
        read: impl FnOnce(&mut [u8]) -> Result<usize, Error>,
    ) -> Result<usize, Error> {
        self.fill_exactly(up_to_a_page(offset, bytes), read)
    }

    fn fill_exactly(
        &mut self,
        bytes: usize,
        read: impl FnOnce(&mut [u8]) -> Result<usize, Error>,
    ) -> Result<usize, Error> {
        self.clear();
        self.memory.grow(bytes, 0);
        self.unused.end = read(&mut self.memory[..bytes])?;
        Ok(self.unused.end)
    }

    /// Gives `take` the unused bytes, and keeps those that it leaves.
    pub(super) fn take<'a, T>(&'a mut self, take: impl FnOnce(&mut &'a [u8]) -> T) -> T {
        let mut input = &self.memory[self.unused.clone()];
        let taken = take(&mut input);
        self.unused.start = self.unused.end - input.len();
        taken
    }

    fn clear(&mut self) {
        self.unused = 0..0;
    }

    /// Empties it, and frees its memory if that is far more than a read of `bytes` needs.
    pub(super) fn reset(&mut self, bytes: usize) {
        self.clear();
        if self.memory.len() > 2 * bytes {
            self.memory = PageAligned::default();
        }
    }
}

/// Shortens a read to end on a page of the file, so that the next one begins on one.
fn up_to_a_page(offset: u64, bytes: usize) -> usize {
    bytes - offset as usize % PAGE_BYTES
}

pub(super) struct ReadAhead {
    file: Arc<StreamFile>,
    /// The bytes for which no read is planned yet.
    unplanned: Range<u64>,
    /// `None` once a read has failed or met the end.
    crew: Option<Crew<Read>>,
}

struct Read {
    file: Arc<StreamFile>,
    offset: u64,
    bytes: usize,
    buffer: ReadBuffer,
}

impl Read {
    /// If it fails, the buffer is empty.
    fn run(&mut self) {
        let read = |room: &mut [u8]| self.file.read_at(self.offset, room);
        let _ = self.buffer.fill_exactly(self.bytes, read);
    }
}

impl ReadAhead {
    /// Starts to read `bytes` on at most `max_threads`, the caller's included, if that leaves it any.
    pub(super) fn start(
        file: Arc<StreamFile>,
        bytes: Range<u64>,
        max_threads: usize,
    ) -> Option<Self> {
        let threads = match file.packing() {
            Packing::Plain => COPYING_THREADS,
            Packing::Compressed => DECOMPRESSING_THREADS,
        };
        let threads = threads.min(max_threads).min(cores());
        (threads > 1).then(|| Self {
            file,
            unplanned: bytes,
            crew: Some(Crew::new("kdi-read-ahead", threads, Read::run)),
        })
    }

    /// Swaps `buffer` for the next bytes, and counts them. After `None` the caller reads on by
    /// itself, and so meets the file's end or its error.
    pub(super) fn next(&mut self, buffer: &mut ReadBuffer) -> Option<usize> {
        let crew = self.crew.as_mut().filter(|crew| !crew.is_inherited())?;
        while !crew.is_full() && !self.unplanned.is_empty() {
            let (file, offset) = (self.file.clone(), self.unplanned.start);
            let bytes =
                (file.whole_blocks(offset, READ_BYTES)).unwrap_or(up_to_a_page(offset, READ_BYTES));
            self.unplanned.start += bytes as u64;
            crew.push(Read {
                file,
                offset,
                bytes,
                buffer: mem::take(buffer),
            });
        }
        let read = crew.pop()?;
        *buffer = read.buffer;
        // If the file has grown since, the later reads would leave a hole after a short one.
        if buffer.unused.len() < read.bytes {
            self.crew = None;
        }
        Some(buffer.unused.len()).filter(|&count| count > 0)
    }
}
