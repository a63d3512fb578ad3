//! Pumps a file or a pipe through the stream decoder, in constant memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use polonius_the_crab::prelude::*;

use super::InputError;
use crate::acquire::host_decoder;
use crate::stream::{Counters, Decoder, Event};

/// A read this size is still in the L2 cache when it is verified and its samples are copied out.
const READ_BYTES: usize = 128 << 10;
/// Reads start this small and double, so that probing a file for one frame is cheap.
const FIRST_READ_BYTES: usize = 8 << 10;
/// The kernel's copy is several times slower on some processors unless it is page aligned.
const PAGE_BYTES: usize = 4096;
const ANCHOR_BYTES: u64 = 4;

enum Source {
    File { file: File, size: u64 },
    Pipe(Box<dyn Read + Send>),
}

/// One stream of recorded bytes, decoded as it is read.
pub struct Reader {
    name: String,
    source: Source,
    decoder: Decoder<Box<[u8]>>,
    buffer: Box<[u8]>,
    undecoded: Range<usize>,
    next_read_bytes: usize,
    position: u64,
    exhausted: bool,
    needs_anchor: bool,
    progress: Box<dyn FnMut(u64) + Send>,
}

impl Reader {
    /// Reads from any source of bytes. `name` stands for it in error messages.
    pub fn new(name: impl Into<String>, source: impl Read + Send + 'static) -> Self {
        Self {
            name: name.into(),
            source: Source::Pipe(Box::new(source)),
            decoder: host_decoder(),
            buffer: vec![0; READ_BYTES + PAGE_BYTES].into(),
            undecoded: 0..0,
            next_read_bytes: FIRST_READ_BYTES,
            position: 0,
            exhausted: false,
            needs_anchor: true,
            progress: Box::new(|_| {}),
        }
    }

    pub(super) fn open(path: &Path) -> Result<Self, InputError> {
        let file = File::open(path).map_err(InputError::io(path))?;
        let found = file.metadata().map_err(InputError::io(path))?;
        let mut reader = Self::new(path.display().to_string(), io::empty());
        reader.source = match (found.is_file(), found.len()) {
            (true, size) => Source::File { file, size },
            (false, _) => Source::Pipe(Box::new(file)),
        };
        Ok(reader)
    }

    /// A stream of a recording may be empty, or ruined, and is KDI data all the same.
    pub(super) fn known_to_be_kdi(mut self) -> Self {
        self.needs_anchor = false;
        self
    }

    /// The name of the file, for messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size of the file when it was opened, or `None` for a pipe.
    pub fn size(&self) -> Option<u64> {
        match self.source {
            Source::File { size, .. } => Some(size),
            Source::Pipe(_) => None,
        }
    }

    /// The offset up to which the file has been read. The events run a little behind.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The decoder's totals since the start or the last [`Self::seek`].
    pub fn counters(&self) -> Counters {
        *self.decoder.counters()
    }

    /// Calls `progress` with [`Self::position`] after each read.
    pub fn on_progress(&mut self, progress: impl FnMut(u64) + Send + 'static) {
        self.progress = Box::new(progress);
    }

    /// Starts decoding afresh at a byte offset. If it is inside a frame, the rest of that frame
    /// is reported as skipped. Offsets in events still count from the start of the file.
    pub fn seek(&mut self, offset: u64) -> Result<(), InputError> {
        let Source::File { file, .. } = &mut self.source else {
            return Err(InputError::NotSeekable(self.name.clone()));
        };
        file.seek(SeekFrom::Start(offset))
            .map_err(InputError::io(self.name.as_ref()))?;
        self.decoder = host_decoder().starting_at(offset);
        self.undecoded = 0..0;
        self.next_read_bytes = FIRST_READ_BYTES;
        self.position = offset;
        self.exhausted = false;
        self.needs_anchor &= offset == 0;
        Ok(())
    }

    /// The next event, or `None` after the last. A block holds at most `max_frames` frames.
    ///
    /// A bare capture that held no frame anchor ends in [`InputError::NotKdi`].
    pub fn next_event(&mut self, max_frames: usize) -> Result<Option<Event<'_>>, InputError> {
        // The borrow checker cannot yet see that an event which is not returned borrows nothing.
        let mut this = self;
        loop {
            polonius!(|this| -> Result<Option<Event<'polonius>>, InputError> {
                if let Some(event) = this.decode(max_frames) {
                    polonius_return!(Ok(Some(event)));
                }
            });
            if this.exhausted {
                return this.check_anchor().map(|()| None);
            }
            this.refill()?;
        }
    }

    fn decode(&mut self, max_frames: usize) -> Option<Event<'_>> {
        if self.exhausted {
            return self.decoder.finish();
        }
        let mut input = &self.buffer[self.undecoded.clone()];
        let event = self.decoder.decode(&mut input, max_frames);
        self.undecoded.start = self.undecoded.end - input.len();
        event
    }

    fn refill(&mut self) -> Result<(), InputError> {
        let start = self.buffer.as_ptr().addr().wrapping_neg() % PAGE_BYTES;
        let space = &mut self.buffer[start..][..self.next_read_bytes];
        let read = match &mut self.source {
            Source::File { file, .. } => file.read(space),
            Source::Pipe(pipe) => pipe.read(space),
        };
        let count = match read {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            read => read.map_err(InputError::io(self.name.as_ref()))?,
        };
        self.undecoded = start..start + count;
        self.next_read_bytes = READ_BYTES.min(self.next_read_bytes * 2);
        self.position += count as u64;
        self.exhausted = count == 0;
        (self.progress)(self.position);
        Ok(())
    }

    fn check_anchor(&self) -> Result<(), InputError> {
        let counters = self.counters();
        let rejects: u64 = counters.rejected.iter().sum();
        let anchors = counters.frames + rejects + counters.format_skipped;
        if self.needs_anchor && anchors == 0 && counters.tail_bytes < ANCHOR_BYTES {
            return Err(InputError::NotKdi(self.name.clone()));
        }
        Ok(())
    }
}
