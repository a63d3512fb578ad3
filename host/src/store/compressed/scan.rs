//! Finds a file's blocks from front to back, whatever has been damaged, cut out or joined on.

use std::io;

use super::header::{HEADER_BYTES, Header, MAX_EXPANSION, headers_in};

const HEADER: u64 = HEADER_BYTES as u64;
/// The search for a header goes on by this much at a time.
const SEARCH_BYTES: usize = 16 << 10;
/// A missing stretch can put a block this much further on than the file's size could explain.
/// Beyond that the gap is shortened, so that a forged offset cannot make a stream endless.
const MAX_UNEXPLAINED_BYTES: u64 = 256 << 20;

/// What it means when a file does not end with the block that marks the end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tail {
    /// Nothing: a recording may be growing, and its description tells if it is too short.
    Open,
    /// The file was cut short, so the stream ends in zeros for what is known to be missing.
    Marked,
}

/// A file or a pipe that is looked at here and there.
pub(super) trait Window {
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
    /// Where the plain bytes of the blocks so far end.
    end: u64,
    /// What is added to the offset in a header. Files that were joined each count from 0.
    shift: i64,
    /// The end of a block that has begun and is not all there.
    torn_end: u64,
    has_end_mark: bool,
}

impl Scanner {
    /// Begins at a block that lies where it was written, if its offset is believable.
    pub fn starting_at(header: Header) -> Option<Self> {
        let (position, end) = (header.position, header.offset);
        (end <= farthest_offset(position)).then(|| Self {
            position,
            end,
            ..Self::default()
        })
    }

    /// The length of the stream, once [`Self::next`] has given `None`.
    pub fn plain_bytes(&self, tail: Tail) -> u64 {
        match tail == Tail::Marked && !self.has_end_mark {
            true => self.torn_end.max(self.end + HEADER),
            false => self.end,
        }
    }

    /// The next block that is all there. After `None` it can be asked again, if the file grows.
    pub fn next(&mut self, file: &mut impl Window) -> io::Result<Option<Placed>> {
        while let Some(header) = self.find_header(file)? {
            let (position, after) = (self.position, self.position + header.block_bytes());
            let offset = header.offset.saturating_add_signed(self.shift);
            let offset = offset.min(farthest_offset(position)).max(self.end);
            let block = Placed {
                header,
                position,
                offset,
            };
            self.has_end_mark = false;

            let next = Header::parse(file.at(after, HEADER_BYTES)?);
            if next.is_none_or(|next| next.position != header.position + header.block_bytes()) {
                // A header inside the body shows that a stretch is missing.
                if let Some((inner, _)) = search(file, block.body_position(), after)? {
                    self.position = inner;
                    continue;
                } else if file.at(after - 1, 1)?.is_empty() {
                    self.torn_end = block.end();
                    return Ok(None);
                }
            }
            self.shift = offset
                .cast_signed()
                .wrapping_sub(header.offset.cast_signed());
            (self.position, self.end) = (after, block.end());
            self.has_end_mark = header.plain_bytes == 0;
            return Ok(Some(block));
        }
        Ok(None)
    }

    /// Moves to the next header.
    fn find_header(&mut self, file: &mut impl Window) -> io::Result<Option<Header>> {
        let mut len = HEADER_BYTES;
        loop {
            file.release(self.position);
            let bytes = file.at(self.position, len)?;
            if let Some((at, header)) = headers_in(bytes).next() {
                self.position += at as u64;
                return Ok(Some(header));
            }
            self.has_end_mark &= bytes.is_empty();
            if bytes.len() < len {
                return Ok(None);
            }
            self.position += (len - (HEADER_BYTES - 1)) as u64;
            len = SEARCH_BYTES;
        }
    }
}

fn farthest_offset(position: u64) -> u64 {
    position
        .saturating_mul(MAX_EXPANSION)
        .saturating_add(MAX_UNEXPLAINED_BYTES)
}

/// The first header that begins in `from..to`.
fn search(file: &mut impl Window, from: u64, to: u64) -> io::Result<Option<(u64, Header)>> {
    for start in (from..to).step_by(SEARCH_BYTES) {
        let len = SEARCH_BYTES.min((to - start) as usize) + HEADER_BYTES - 1;
        let bytes = file.at(start, len)?;
        if let Some((at, header)) = headers_in(bytes).next() {
            return Ok(Some((start + at as u64, header)));
        } else if bytes.len() < len {
            break;
        }
    }
    Ok(None)
}
