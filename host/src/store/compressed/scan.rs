//! Finds a file's blocks from front to back, whatever has been damaged, cut out or joined on.
//!
//! A header says where it was written, and so where its file would begin: its origin. Headers with
//! one origin are a chain. One that leaves the chain is a stray if the chain comes back, and
//! otherwise follows a cut, an insertion or a join. Bytes that are passed over always show as zeros.

use std::collections::HashMap;
use std::io;

use super::header::{HEADER_BYTES, Header, MAX_EXPANSION, headers_in};

const HEADER: u64 = HEADER_BYTES as u64;
/// The search for a header goes on by this much at a time.
const SEARCH_BYTES: usize = 16 << 10;
/// A missing stretch can put a block this much further on than the file's size could explain.
/// Beyond that the gap is shortened, so that a forged offset cannot make a stream endless.
const MAX_UNEXPLAINED_BYTES: u64 = 256 << 20;
/// How far on a chain may come back. A pipe must keep so much in memory.
const LOOK_AHEAD_BYTES: u64 = 64 << 20;

/// What it means when a file does not end with the block that marks the end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tail {
    /// Nothing: a recording may be growing, and its description tells if it is too short.
    Open,
    /// The file was cut short, so the stream ends in zeros for what is known to be missing.
    Marked,
}

/// A file or a pipe that is looked at here and there.
pub(super) trait ByteWindow {
    /// Fewer than `len` bytes only at the end.
    fn at(&mut self, position: u64, len: usize) -> io::Result<&[u8]>;

    /// Nothing before `position` will be asked for again.
    fn release(&mut self, _position: u64) {}
}

/// A block, and where it really is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Placed {
    pub header: Header,
    pub position: u64,
    pub offset: u64,
}

impl Placed {
    /// A block that lies where it was written.
    pub fn as_written(header: Header) -> Self {
        Self {
            header,
            position: header.position,
            offset: header.offset,
        }
    }

    pub fn end(&self) -> u64 {
        self.offset + u64::from(self.header.plain_bytes)
    }

    pub fn body_position(&self) -> u64 {
        self.position + HEADER
    }
}

#[derive(Debug, Default)]
pub(super) struct Scanner {
    /// Where the search for the next header begins.
    position: u64,
    /// Where the bytes of the file that are accounted for end, and where their plain bytes end.
    accounted: u64,
    end: u64,
    /// The origin of the chain, and what is added to the offsets in its headers.
    origin: i64,
    shift: i64,
    /// The end of the last block that was begun, even if it is not all there.
    begun_end: u64,
    /// Zeros for bytes that were passed over where no block is missing. They wait for the end of
    /// their file, so that its blocks keep their offsets.
    owed: u64,
    /// The bytes that were passed over at the end of the file.
    trailing: u64,
    has_end_mark: bool,
    ahead: LookAhead,
}

impl Scanner {
    /// Begins at a block that lies where it was written, if its offset is believable.
    pub fn starting_at(header: Header) -> Option<Self> {
        let (position, end) = (header.position, header.offset);
        (end <= farthest_offset(position)).then(|| Self {
            position,
            accounted: position,
            end,
            ..Self::default()
        })
    }

    /// The length of the stream, once [`Self::next`] has given `None`.
    pub fn plain_bytes(&self, tail: Tail) -> u64 {
        match tail == Tail::Marked && !self.has_end_mark {
            true => self.end_if_cut(self.trailing),
            false => self.end + self.trailing + self.owed,
        }
    }

    /// Where the plain bytes of a file end that has lost its end mark and so many bytes before it.
    fn end_if_cut(&self, skipped: u64) -> u64 {
        self.begun_end.max(self.end + skipped.max(HEADER)) + self.owed
    }

    /// The next block that is all there. After `None` it can be asked again, if the file grows.
    pub fn next(&mut self, file: &mut impl ByteWindow) -> io::Result<Option<Placed>> {
        while let Some(header) = self.find_header(file)? {
            let (position, after) = (self.position, self.position + header.block_bytes());
            let following = file.at(after - 1, 1 + HEADER_BYTES)?;
            let (is_whole, is_last) = (!following.is_empty(), following.len() <= HEADER_BYTES);
            let next = following.get(1..).and_then(Header::parse);
            if origin_of(position, header) != self.origin || self.offset_of(header) < self.end {
                let fits = next.is_some() || is_whole && is_last;
                if !fits || self.ahead.has_later(file, position, self.origin)? {
                    self.position += 1;
                    continue;
                }
            }
            let block = self.place(header);
            if next.is_none_or(|next| origin_of(after, next) != self.origin) {
                // A header inside the body shows that a stretch is missing.
                if let Some(inner) = search(file, block.body_position(), after)? {
                    self.position = inner;
                    continue;
                } else if !is_whole {
                    return Ok(None);
                }
            }
            (self.position, self.accounted, self.end) = (after, after, block.end());
            self.has_end_mark = header.plain_bytes == 0;
            if self.has_end_mark {
                // Another file may be joined on here.
                (self.origin, self.shift) = (after.cast_signed(), self.end.cast_signed());
            }
            return Ok(Some(block));
        }
        Ok(None)
    }

    fn offset_of(&self, header: Header) -> u64 {
        header.offset.saturating_add_signed(self.shift)
    }

    /// Makes the chain go on with the header at hand, and accounts for all that lies before it.
    fn place(&mut self, header: Header) -> Placed {
        let (position, origin) = (self.position, origin_of(self.position, header));
        let (mut offset, skipped) = (self.offset_of(header), position - self.accounted);
        if offset < self.end {
            // It belongs to another file, whose start may be missing too.
            offset = self.end_if_cut(skipped) + header.offset;
            self.owed = 0;
        } else if offset == self.end && (skipped > 0 || origin != self.origin) {
            self.owed += skipped.max(HEADER);
        }
        if header.offset == 0 || header.plain_bytes == 0 {
            offset += std::mem::take(&mut self.owed);
        }
        let offset = offset.min(farthest_offset(position)).max(self.end);
        let block = Placed {
            header,
            position,
            offset,
        };
        (self.origin, self.shift) = (origin, offset.cast_signed() - header.offset.cast_signed());
        (self.accounted, self.end, self.begun_end) = (position, offset, block.end());
        (self.trailing, self.has_end_mark) = (0, false);
        block
    }

    /// Moves to the next header.
    fn find_header(&mut self, file: &mut impl ByteWindow) -> io::Result<Option<Header>> {
        let mut len = HEADER_BYTES;
        loop {
            file.release(self.position);
            let bytes = file.at(self.position, len)?;
            if let Some((at, header)) = headers_in(bytes).next() {
                self.position += at as u64;
                return Ok(Some(header));
            } else if bytes.len() < len {
                let rest = self.position + bytes.len() as u64 - self.accounted;
                let may_be_growing = rest < HEADER && !self.has_end_mark;
                self.trailing = if may_be_growing { 0 } else { rest };
                return Ok(None);
            }
            self.position += (len - (HEADER_BYTES - 1)) as u64;
            len = SEARCH_BYTES;
        }
    }
}

/// The headers that lie ahead. Each byte is searched once, however often it is asked.
#[derive(Debug, Default)]
struct LookAhead {
    /// The position of the last header of each origin.
    last: HashMap<i64, u64>,
    searched_to: u64,
}

impl LookAhead {
    /// Whether a header with this origin comes soon after the one at `position`.
    fn has_later(
        &mut self,
        file: &mut impl ByteWindow,
        position: u64,
        origin: i64,
    ) -> io::Result<bool> {
        if self.last.len() as u64 > 2 * LOOK_AHEAD_BYTES / HEADER {
            self.last.retain(|_, last| *last > position);
        }
        let limit = position + LOOK_AHEAD_BYTES;
        while self.last.get(&origin).is_none_or(|&last| last <= position) {
            let from = self.searched_to.max(position + 1);
            let len = SEARCH_BYTES.min((limit - from) as usize) + HEADER_BYTES - 1;
            let bytes = file.at(from, len)?;
            if bytes.len() < HEADER_BYTES {
                return Ok(false);
            }
            let found = headers_in(bytes).map(|(at, header)| (from + at as u64, header));
            (self.last).extend(found.map(|(at, header)| (origin_of(at, header), at)));
            self.searched_to = from + (bytes.len() - (HEADER_BYTES - 1)) as u64;
        }
        Ok(true)
    }
}

/// Where the file of a header that lies at `position` would begin.
fn origin_of(position: u64, header: Header) -> i64 {
    position.cast_signed() - header.position.cast_signed()
}

fn farthest_offset(position: u64) -> u64 {
    position
        .saturating_mul(MAX_EXPANSION)
        .saturating_add(MAX_UNEXPLAINED_BYTES)
}

/// Where the first header begins in `from..to`.
fn search(file: &mut impl ByteWindow, from: u64, to: u64) -> io::Result<Option<u64>> {
    for start in (from..to).step_by(SEARCH_BYTES) {
        let len = SEARCH_BYTES.min((to - start) as usize) + HEADER_BYTES - 1;
        let bytes = file.at(start, len)?;
        if let Some((at, _)) = headers_in(bytes).next() {
            return Ok(Some(start + at as u64));
        } else if bytes.len() < len {
            break;
        }
    }
    Ok(None)
}
