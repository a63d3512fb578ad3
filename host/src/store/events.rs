//! Pumps a file or a pipe through the stream decoder, in constant memory.

use std::io::{self, Read};
use std::sync::Arc;

use super::compressed::Unpacking;
use super::read_ahead::{ReadAhead, ReadBuffer};
use super::{ANCHOR, StreamFile};
use crate::contract::Stream;
use crate::error::{Error, ErrorKind};
use crate::frame::{self, Flags, Frame, Header};
use crate::signal::Layout;
use crate::stream::{Counters, Decoder, Event, HOST_CARRY_BYTES, MIN_CARRY_BYTES};

/// A read this size is still in the L2 cache when it is verified and its samples are copied out.
const READ_BYTES: usize = 128 << 10;
/// Reads start this small and grow, so that reading a few frames is cheap.
const FIRST_READ_BYTES: usize = 8 << 10;
/// A second thread pays only on a long read, so it starts after this many in a row.
const READS_BEFORE_HELP: u64 = 64;

/// A decoder that owns a carry of the size that hosts use.
pub(crate) fn host_decoder() -> Decoder<Box<[u8]>> {
    Decoder::new(vec![0; HOST_CARRY_BYTES].into()).expect("the host's carry holds a frame")
}

enum Bytes {
    File(Arc<StreamFile>),
    Pipe(Box<dyn Read + Send>),
}

#[derive(Clone, Copy)]
struct Plan {
    end: u64,
    threads: usize,
}

/// One stream of recorded bytes, as the decoder's events.
pub struct EventReader {
    name: String,
    bytes: Bytes,
    decoder: Decoder<Box<[u8]>>,
    buffer: ReadBuffer,
    ahead: Option<ReadAhead>,
    reads_in_a_row: u64,
    next_read_bytes: usize,
    plan: Option<Plan>,
    position: u64,
    is_exhausted: bool,
    needs_anchor: bool,
}

impl EventReader {
    /// Reads from any source of bytes, plain or compressed. `name` stands for it in error messages.
    pub fn new(name: impl Into<String>, source: impl Read + Send + 'static) -> Self {
        Self::over(
            name.into(),
            Bytes::Pipe(Box::new(Unpacking::new(source))),
            true,
        )
    }

    /// With `is_kdi`, a file without any frame anchor is no error. A recording's stream may be empty.
    pub(crate) fn of_file(file: Arc<StreamFile>, is_kdi: bool) -> Self {
        Self::over(
            file.path().display().to_string(),
            Bytes::File(file),
            !is_kdi,
        )
    }

    fn over(name: String, bytes: Bytes, needs_anchor: bool) -> Self {
        Self {
            name,
            bytes,
            decoder: host_decoder(),
            buffer: ReadBuffer::default(),
            ahead: None,
            reads_in_a_row: 0,
            next_read_bytes: FIRST_READ_BYTES,
            plan: None,
            position: 0,
            is_exhausted: false,
            needs_anchor,
        }
    }

    /// The name of the file, for messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The offset up to which the file has been read. The events run a little behind.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The decoder's totals.
    pub fn counters(&self) -> Counters {
        *self.decoder.counters()
    }

    /// The next event, or `None` after the last. A block holds at most `max_frames` frames.
    ///
    /// If a bare capture holds no frame anchor at all, the last call gives an error.
    pub fn next_event(&mut self, max_frames: usize) -> Result<Option<Event<'_>>, Error> {
        // The borrow checker forbids a loop that both returns a block and reads on. So the first
        // decode takes no frames, and only finds out whether there are any.
        loop {
            let mut has_frame = false;
            let event = self.decode(|_| {
                has_frame = true;
                0
            });
            if let Some(event) = event.and_then(without_frames) {
                return Ok(Some(event));
            } else if has_frame {
                return Ok(self.decode(|_| max_frames.max(1)));
            } else if !self.refill()? {
                return Ok(None);
            }
        }
    }

    /// Reads on to the next frame that holds anything of `stream`.
    pub(crate) fn find_layout(&mut self, stream: Stream) -> Result<Option<Layout>, Error> {
        while let Some(event) = self.next_event(usize::MAX)? {
            if let Event::Frames(block) = event
                && let Some(layout) = Layout::of(&block.first(), stream)
            {
                return Ok(Some(layout));
            }
        }
        Ok(None)
    }

    /// The file, unless this reads a pipe.
    pub(crate) fn file(&self) -> Option<&Arc<StreamFile>> {
        match &self.bytes {
            Bytes::File(file) => Some(file),
            Bytes::Pipe(_) => None,
        }
    }

    /// The next event in the bytes already read. `room` is shown a block's first frame, and says how
    /// many frames to take. Unless it says 0, `None` means that it is time to [`refill`](Self::refill).
    pub(crate) fn decode(&mut self, mut room: impl FnMut(&Frame) -> usize) -> Option<Event<'_>> {
        if self.is_exhausted {
            return self.decoder.finish_with(|frame, _| room(&frame));
        }
        let decoder = &mut self.decoder;
        (self.buffer).take(|input| decoder.decode_with(input, |frame, _| room(&frame)))
    }

    /// Reads on, and gives `false` once there is nothing left to decode.
    pub(crate) fn refill(&mut self) -> Result<bool, Error> {
        if self.is_exhausted {
            return self.check_anchor().map(|()| false);
        }
        self.reads_in_a_row += 1;
        if self.reads_in_a_row == READS_BEFORE_HELP {
            let (end, threads) = self
                .plan
                .map_or((u64::MAX, usize::MAX), |it| (it.end, it.threads));
            let start = |file| ReadAhead::start(file, self.position..end, threads);
            self.ahead = self.file().cloned().and_then(start);
        }
        let helped = (self.ahead.as_mut()).and_then(|ahead| ahead.next(&mut self.buffer));
        match helped {
            Some(count) => self.position += count as u64,
            None => self.read()?,
        }
        Ok(true)
    }

    fn read(&mut self) -> Result<(), Error> {
        let offset = self.position;
        let bytes = match self.plan.map_or(0, |plan| plan.end.saturating_sub(offset)) {
            0 => self.next_read_bytes,
            left => (left.min(READ_BYTES as u64) as usize + FIRST_READ_BYTES).min(READ_BYTES),
        };
        let mut was_interrupted = false;
        let count = self
            .buffer
            .fill(offset, bytes, |room| match &mut self.bytes {
                Bytes::File(file) => file.read_at(offset, room),
                Bytes::Pipe(pipe) => match pipe.read(room) {
                    // The caller gets a turn, since the signal may have been a Ctrl-C.
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {
                        was_interrupted = true;
                        Ok(0)
                    }
                    read => read.map_err(Error::reading(self.name.as_ref())),
                },
            })?;
        self.next_read_bytes = READ_BYTES.min(self.next_read_bytes * 4);
        self.position += count as u64;
        self.is_exhausted = count == 0 && !was_interrupted;
        Ok(())
    }

    /// Goes on at `offset` of a file, where a frame of the run `run_id` has just ended.
    ///
    /// The decoder refuses a repeat of the run's `first_of_run`, so it is told when that was
    /// `announced`, and then gives the events that it would have given on reading from the start.
    pub(crate) fn seek(&mut self, offset: u64, run_id: u16, announced: Option<u64>) {
        let header = Header {
            timestamp: announced.unwrap_or(0),
            flags: announced.map_or(Flags::NONE, |_| Flags::FIRST_OF_RUN),
            run_id,
            ..Header::default()
        };
        let mut empty_frame = [0; MIN_CARRY_BYTES];
        self.decoder.restart_at(offset);
        if let Ok(length) = frame::encode(&header, [], &mut empty_frame)
            && let Some(start) = offset.checked_sub(length as u64)
        {
            self.decoder.restart_at(start);
            self.decoder.decode(&mut &empty_frame[..length], 1);
            while self.decoder.finish().is_some() {}
        }
        self.buffer.reset(READ_BYTES);
        (self.ahead, self.reads_in_a_row) = (None, 0);
        self.next_read_bytes = FIRST_READ_BYTES;
        (self.position, self.plan) = (offset, None);
        (self.is_exhausted, self.needs_anchor) = (false, false);
    }

    /// Says that only about so many more bytes are wanted, and how many threads may read them.
    pub(crate) fn plan(&mut self, bytes: u64, threads: usize) {
        let end = self.position.saturating_add(bytes);
        self.plan = Some(Plan { end, threads });
    }

    fn check_anchor(&self) -> Result<(), Error> {
        let counters = self.counters();
        let rejects: u64 = counters.rejected.iter().sum();
        let anchors = counters.frames + rejects + counters.format_skipped;
        if self.needs_anchor && anchors == 0 && counters.tail_bytes < ANCHOR.len() as u64 {
            let why = format!("{} is not KDI data: it holds no frame anchor", self.name);
            return Err(Error::new(ErrorKind::Protocol, why));
        }
        Ok(())
    }
}

/// An event that borrows nothing.
fn without_frames(event: Event) -> Option<Event<'static>> {
    Some(match event {
        Event::Frames(_) => return None,
        Event::Reject(reject) => Event::Reject(reject),
        Event::Skipped { offset, bytes } => Event::Skipped { offset, bytes },
        Event::UnknownFormat {
            offset,
            bytes,
            format,
        } => Event::UnknownFormat {
            offset,
            bytes,
            format,
        },
    })
}
