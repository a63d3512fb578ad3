//! Finds the block that holds a plain offset, without reading a long file.
//!
//! The last header leads to any other through their links. Only if the file is no longer as it was
//! written are all its headers read.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use super::super::positioned::read_at;
use super::codec::room_for;
use super::header::{HEADER_BYTES, Header, MAX_PLAIN_BYTES, check_version, headers_in};
use super::scan::{ByteWindow, Placed, Scanner, Tail};

struct FileWindow<'a>(&'a File, Vec<u8>);

impl ByteWindow for FileWindow<'_> {
    fn at(&mut self, position: u64, len: usize) -> io::Result<&[u8]> {
        let room = room_for(&mut self.1, len);
        read_at(self.0, position, room).map(|count| &room[..count])
    }
}

/// What lies at a plain offset.
pub(super) enum Found {
    Block(Placed),
    /// Zeros, up to this offset.
    Missing(u64),
    End,
}

#[derive(Debug)]
pub(super) struct Table {
    tail: Tail,
    /// The blocks that have been met, by their plain offsets.
    blocks: BTreeMap<u64, Placed>,
    /// The block at which the scanner began, if those before it are known only as far as needed.
    anchor: Option<Placed>,
    scanner: Scanner,
    /// The file's size when the scanner last stopped.
    scanned_bytes: Option<u64>,
    /// The stream's length, if reading all headers has shown it not to be what the last one says.
    pub revised_bytes: Option<u64>,
}

impl Table {
    pub fn new(file: &File, tail: Tail) -> io::Result<Self> {
        let window = &mut FileWindow(file, Vec::new());
        check_version(window.at(0, HEADER_BYTES)?)?;
        let last = last_header(window, file.metadata()?.len())?;
        let unmoved = last.filter(|(position, header)| *position == header.position);
        let start = unmoved.and_then(|(_, header)| {
            Some((Placed::as_written(header), Scanner::starting_at(header)?))
        });
        let (anchor, scanner) = start.unzip();
        Ok(Self {
            tail,
            blocks: BTreeMap::new(),
            anchor,
            scanner: scanner.unwrap_or_default(),
            scanned_bytes: None,
            revised_bytes: None,
        })
    }

    /// The length of the stream, with what the file has gained.
    pub fn plain_bytes(&mut self, file: &File) -> io::Result<u64> {
        let size = Some(file.metadata()?.len());
        if size != self.scanned_bytes {
            let window = &mut FileWindow(file, Vec::new());
            while let Some(block) = self.scanner.next(window)? {
                self.remember(block);
            }
            self.scanned_bytes = size;
        }
        Ok(self.scanner.plain_bytes(self.tail))
    }

    pub fn find(&mut self, file: &File, offset: u64) -> io::Result<Found> {
        if let Some(block) = self.known(offset) {
            return Ok(Found::Block(block));
        }
        if let Some(anchor) = self.anchor.filter(|anchor| offset < anchor.offset) {
            let later = self.after(offset).unwrap_or(anchor);
            if let Some(block) = self.follow_links(file, later, offset)? {
                return Ok(Found::Block(block));
            }
            let believed = self.plain_bytes(file)?;
            self.blocks.clear();
            (self.anchor, self.scanner, self.scanned_bytes) = Default::default();
            self.revised_bytes = Some(self.plain_bytes(file)?).filter(|&found| found != believed);
        }
        let end = self.plain_bytes(file)?;
        Ok(match self.known(offset) {
            Some(block) => Found::Block(block),
            None if offset >= end => Found::End,
            None => Found::Missing(self.after(offset).map_or(end, |block| block.offset)),
        })
    }

    /// Goes back from a later block to the one that holds `offset`, unless a link is broken.
    fn follow_links(
        &mut self,
        file: &File,
        mut block: Placed,
        offset: u64,
    ) -> io::Result<Option<Placed>> {
        let window = &mut FileWindow(file, Vec::new());
        while block.offset > offset {
            let far = linked(window, block, block.header.far_back)?;
            block = match far.filter(|far| far.end() > offset) {
                Some(far) => far,
                None => match linked(window, block, block.header.previous_back.into())? {
                    Some(previous) if previous.end() == block.offset => previous,
                    _ => return Ok(None),
                },
            };
            self.remember(block);
        }
        Ok(Some(block))
    }

    #[cfg(test)]
    pub fn blocks_met(&self) -> usize {
        self.blocks.len()
    }

    fn remember(&mut self, block: Placed) {
        if block.header.plain_bytes > 0 {
            self.blocks.insert(block.offset, block);
        }
    }

    fn known(&self, offset: u64) -> Option<Placed> {
        let (_, block) = self.blocks.range(..=offset).next_back()?;
        (offset < block.end()).then_some(*block)
    }

    fn after(&self, offset: u64) -> Option<Placed> {
        self.blocks.range(offset..).next().map(|(_, block)| *block)
    }
}

/// The block that lies so far before `from`, if it is sound and where it was written.
fn linked(file: &mut FileWindow, from: Placed, back: u64) -> io::Result<Option<Placed>> {
    let Some(position) = from.position.checked_sub(back) else {
        return Ok(None);
    };
    let block = Header::parse(file.at(position, HEADER_BYTES)?).map(Placed::as_written);
    Ok(block.filter(|block| {
        block.position == position
            && block.header.block_bytes() <= back
            && block.end() <= from.offset
    }))
}

/// The last header and its position, if there is one within a block's length of the end.
fn last_header(file: &mut FileWindow, size: u64) -> io::Result<Option<(u64, Header)>> {
    let (mut end, mut len) = (size, HEADER_BYTES);
    while size - end <= MAX_PLAIN_BYTES as u64 {
        let start = end.saturating_sub(len as u64);
        if let Some((at, header)) = headers_in(file.at(start, (end - start) as usize)?).last() {
            return Ok(Some((start + at as u64, header)));
        } else if start == 0 {
            break;
        }
        (end, len) = (start + HEADER_BYTES as u64 - 1, 64 << 10);
    }
    Ok(None)
}
