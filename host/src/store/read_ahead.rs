//! Reads a file in order on a second thread, so that copying or decompressing its bytes overlaps
//! with decoding them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};
use std::{mem, process};

use super::StreamFile;
use crate::error::Error;
use crate::simd::cores;

/// The kernel's copy is several times slower on some processors unless it is page aligned.
const PAGE_BYTES: usize = 4096;
/// Large enough that waking a thread for each costs little.
const READ_BYTES: usize = 512 << 10;
const READS_AHEAD: usize = 3;

/// The bytes of one read.
#[derive(Default)]
pub(super) struct ReadBuffer {
    memory: Vec<u8>,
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
        if self.memory.len() < bytes + PAGE_BYTES {
            self.memory = vec![0; bytes + PAGE_BYTES];
        }
        let start = self.memory.as_ptr().addr().wrapping_neg() % PAGE_BYTES;
        // Ending on a page of the file makes the next read begin on one.
        let length = bytes - offset as usize % PAGE_BYTES;
        let count = read(&mut self.memory[start..][..length])?;
        self.unused = start..start + count;
        Ok(count)
    }

    /// Gives `take` the unused bytes, and keeps those that it leaves.
    pub(super) fn take<'a, T>(&'a mut self, take: impl FnOnce(&mut &'a [u8]) -> T) -> T {
        let mut input = &self.memory[self.unused.clone()];
        let taken = take(&mut input);
        self.unused.start = self.unused.end - input.len();
        taken
    }

    pub(super) fn clear(&mut self) {
        self.unused = 0..0;
    }
}

pub(super) struct ReadAhead {
    /// `None` only while it is dropped.
    helper: Option<Helper>,
    process: u32,
}

struct Helper {
    spent: Sender<ReadBuffer>,
    filled: Receiver<ReadBuffer>,
    thread: JoinHandle<()>,
}

impl ReadAhead {
    /// Starts to read at `offset`, unless there is no second core or thread to be had.
    pub(super) fn start(file: Arc<StreamFile>, mut offset: u64) -> Option<Self> {
        if cores() < 2 {
            return None;
        }
        let ((spent, to_fill), (done, filled)) = (channel(), channel());
        let read_all = move || {
            let fresh = (0..READS_AHEAD).map(|_| ReadBuffer::default());
            for mut buffer in fresh.chain(to_fill) {
                match buffer.fill(offset, READ_BYTES, |room| file.read_at(offset, room)) {
                    Ok(count @ 1..) if done.send(buffer).is_ok() => offset += count as u64,
                    _ => return,
                }
            }
        };
        let named = thread::Builder::new().name("kdi-read-ahead".into());
        let thread = named.spawn(read_all).ok()?;
        Some(Self {
            helper: Some(Helper {
                spent,
                filled,
                thread,
            }),
            process: process::id(),
        })
    }

    /// Swaps `buffer` for the next bytes, and counts them. After `None` the caller reads on by
    /// itself, and so meets the file's end or its error.
    pub(super) fn next(&mut self, buffer: &mut ReadBuffer) -> Option<usize> {
        let helper = self.helper.as_ref().filter(|_| !self.is_forked())?;
        let spent = mem::replace(buffer, helper.filled.recv().ok()?);
        let _ = helper.spent.send(spent);
        Some(buffer.unused.len())
    }

    /// A forked child has no helper thread.
    fn is_forked(&self) -> bool {
        self.process != process::id()
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        match self.helper.take() {
            Some(helper) if !self.is_forked() => {
                drop((helper.spent, helper.filled));
                let _ = helper.thread.join();
            }
            inherited => mem::forget(inherited),
        }
    }
}
