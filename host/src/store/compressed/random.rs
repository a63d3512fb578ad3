//! Reads a compressed file at any plain offset, from any number of threads, also while it grows.

use std::fs::File;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::{fmt, io};

use super::super::positioned::read_at;
use super::codec::{BlockDecoder, MAX_FRAMES, SampleRequest, room_for};
use super::scan::{Placed, Tail};
use super::table::{Found, Table};
use crate::extract::Order;
use crate::frame::RhdMatrix;
use crate::threads::lock;

/// A thread keeps this many blocks decoded, so that it can look back over a boundary.
const KEPT_BY_A_THREAD: usize = 2;
const KEPT_IN_ALL: usize = 16;
/// A read of fewer frames than this is short: most of its work is in getting to them.
const SHORT_FRAMES: usize = MAX_FRAMES / 4;

pub(crate) struct RandomReader {
    file: File,
    table: Mutex<Table>,
    /// The most recently used is last.
    kept: Mutex<Vec<Kept>>,
    idle: Mutex<Vec<Scratch>>,
    /// The block of the latest short reads of samples, and how many samples they have decoded.
    short_reads: Mutex<(u64, usize)>,
}

struct Kept {
    position: u64,
    user: ThreadId,
    plain: Arc<Vec<u8>>,
}

#[derive(Default)]
struct Scratch {
    decoder: BlockDecoder,
    body: Vec<u8>,
}

impl RandomReader {
    pub(crate) fn open(file: File, tail: Tail) -> io::Result<Self> {
        Ok(Self {
            table: Table::new(&file, tail)?.into(),
            file,
            kept: Mutex::default(),
            idle: Mutex::default(),
            short_reads: Mutex::default(),
        })
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    /// The plain bytes in the stream now.
    pub(crate) fn size(&self) -> io::Result<u64> {
        lock(&self.table).plain_bytes(&self.file)
    }

    /// The stream's size, if damage that a read has met shows that it is not what it seemed.
    pub(crate) fn revised_size(&self) -> Option<u64> {
        lock(&self.table).revised_bytes
    }

    /// Fills `buffer` from `offset` on, and counts the bytes. They are fewer only at the end.
    pub(crate) fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            let (offset, rest) = (offset + filled as u64, &mut buffer[filled..]);
            filled += match self.find(offset)? {
                Found::End => break,
                Found::Missing(end) => {
                    let count = (end - offset).min(rest.len() as u64) as usize;
                    rest[..count].fill(0);
                    count
                }
                Found::Block(block)
                    if offset == block.offset
                        && let Some(whole) = rest.get_mut(..block.header.plain_bytes as usize) =>
                {
                    self.decode(block, whole)?;
                    whole.len()
                }
                Found::Block(block) => {
                    let plain = self.plain_bytes_of(block)?;
                    io::Read::read(&mut &plain[(offset - block.offset) as usize..], rest)?
                }
            };
        }
        Ok(filled)
    }

    /// The bytes from `offset` to the end of a block, over as many blocks as it takes to reach
    /// `least`. It is `None` if no block is at `offset`.
    pub(crate) fn whole_blocks(&self, offset: u64, least: usize) -> Option<usize> {
        let mut end = offset;
        while end - offset < least as u64
            && let Ok(Found::Block(block)) = self.find(end)
        {
            end = block.end();
        }
        (end > offset).then_some((end - offset) as usize)
    }

    /// Gives `take` samples and their indices in an array, without building their frames.
    ///
    /// `is_on_time` judges the first frame from each block, by its number in the request and its
    /// timestamp. `false` means that the frames must be read instead: a block is damaged, out of
    /// its time or keeps them as they are, or reading it once and keeping it has become cheaper.
    pub(crate) fn read_samples(
        &self,
        mut request: SampleRequest,
        is_on_time: &dyn Fn(usize, u64) -> bool,
        take: &mut dyn FnMut(usize, &[i16]),
    ) -> io::Result<bool> {
        let (is_short, mut done) = (request.frames < SHORT_FRAMES, 0);
        let row_step = if request.order == Order::Interleaved {
            request.channels.len()
        } else {
            1
        };
        while request.frames > 0 {
            let Found::Block(block) = self.find(request.offset)? else {
                return Ok(false);
            };
            let within = SampleRequest {
                offset: request.offset - block.offset,
                ..request
            };
            if is_short && done == 0 && self.is_worth_keeping(block, within) {
                return Ok(false);
            }
            let take = &mut |at, codes: &[i16]| take(done * row_step + at, codes);
            let is_on_time = &|timestamp| is_on_time(done, timestamp);
            let Some(count) = self.with_scratch(|scratch| {
                self.samples_of(block, within, is_on_time, scratch, take)
            })?
            else {
                return Ok(false);
            };
            done += count;
            request.frames -= count;
            request.offset += (count * request.frame_bytes) as u64;
        }
        Ok(true)
    }

    /// Whether a block is kept, or short reads of it have cost as much as decoding all of it.
    fn is_worth_keeping(&self, block: Placed, request: SampleRequest) -> bool {
        let mut short_reads = lock(&self.short_reads);
        let spent = if short_reads.0 == block.offset {
            short_reads.1
        } else {
            0
        };
        let frames = request.offset as usize / request.frame_bytes + request.frames;
        let channels = request
            .channels
            .len()
            .next_multiple_of(RhdMatrix::CHANNELS_PER_LANE);
        *short_reads = (
            block.offset,
            spent.saturating_add(frames.saturating_mul(channels)),
        );
        spent > block.header.plain_bytes as usize / 2
            || lock(&self.kept)
                .iter()
                .any(|kept| kept.position == block.position)
    }

    fn samples_of(
        &self,
        block: Placed,
        request: SampleRequest,
        is_on_time: &dyn Fn(u64) -> bool,
        scratch: &mut Scratch,
        take: &mut dyn FnMut(usize, &[i16]),
    ) -> io::Result<Option<usize>> {
        let head = room_for(&mut scratch.body, block.header.head_bytes as usize);
        let lanes_position = block.body_position() + head.len() as u64;
        let count = read_at(&self.file, block.body_position(), head)?;
        // A read that fails here fails again when the frames are read, and is reported then.
        let read = &|at: usize, bytes: &mut [u8]| {
            let count = read_at(&self.file, lanes_position + at as u64, bytes).ok()?;
            (count == bytes.len()).then_some(())
        };
        let (decoder, head) = (&mut scratch.decoder, (block.header, &head[..count]));
        let timestamp = decoder.first_timestamp(head, request);
        Ok((timestamp.filter(|&timestamp| is_on_time(timestamp)))
            .and_then(|_| decoder.decode_samples(head, request, read, take)))
    }

    fn find(&self, offset: u64) -> io::Result<Found> {
        lock(&self.table).find(&self.file, offset)
    }

    fn with_scratch<T>(&self, work: impl FnOnce(&mut Scratch) -> T) -> T {
        let mut scratch = lock(&self.idle).pop().unwrap_or_default();
        let result = work(&mut scratch);
        lock(&self.idle).push(scratch);
        result
    }

    fn decode(&self, block: Placed, plain: &mut [u8]) -> io::Result<()> {
        self.with_scratch(|scratch| {
            let body = room_for(&mut scratch.body, block.header.body_bytes as usize);
            let count = read_at(&self.file, block.body_position(), body)?;
            scratch.decoder.decode(block.header, &body[..count], plain);
            Ok(())
        })
    }

    fn plain_bytes_of(&self, block: Placed) -> io::Result<Arc<Vec<u8>>> {
        let (position, user, len) = (
            block.position,
            thread::current().id(),
            block.header.plain_bytes as usize,
        );
        let mut kept = lock(&self.kept);
        if let Some(at) = kept
            .iter()
            .position(|kept| (kept.position, kept.plain.len()) == (position, len))
        {
            let plain = kept.remove(at).plain;
            kept.push(Kept {
                position,
                user,
                plain: plain.clone(),
            });
            return Ok(plain);
        }
        let own = Vec::from_iter((0..kept.len()).filter(|&at| kept[at].user == user));
        let oldest = (own.len() >= KEPT_BY_A_THREAD).then(|| own[0]);
        let dropped = oldest
            .or((kept.len() >= KEPT_IN_ALL).then_some(0))
            .map(|at| kept.remove(at));
        drop(kept);

        let mut plain = dropped
            .and_then(|kept| Arc::into_inner(kept.plain))
            .unwrap_or_default();
        room_for(&mut plain, len);
        plain.truncate(len);
        self.decode(block, &mut plain)?;
        let plain = Arc::new(plain);
        lock(&self.kept).push(Kept {
            position,
            user,
            plain: plain.clone(),
        });
        Ok(plain)
    }
}

impl fmt::Debug for RandomReader {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("RandomReader")
            .field("file", &self.file)
            .finish_non_exhaustive()
    }
}
