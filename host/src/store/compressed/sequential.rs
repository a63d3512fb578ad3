//! Reads a compressed stream from front to back, as a pipe must be read.

use std::io::{self, Read};
use std::mem;

use super::super::Packing;
use super::codec::{BlockDecoder, room_for};
use super::header::{HEADER_BYTES, Header, check_version};
use super::scan::{ByteWindow, Placed, Scanner, Tail};
use super::sniff::sniff;

/// Missing bytes are given in pieces no longer than this.
const MAX_ZEROS: u64 = 1 << 20;

/// The plain bytes of a capture, whichever way its first bytes show it to be packed.
pub(crate) struct Unpacking {
    source: Box<dyn Read + Send>,
    /// `None` once they have shown it.
    first_bytes: Option<Vec<u8>>,
}

impl Unpacking {
    /// It reads nothing yet, since that may wait.
    pub(crate) fn new(source: impl Read + Send + 'static) -> Self {
        Self {
            source: Box::new(source),
            first_bytes: Some(Vec::new()),
        }
    }
}

impl Read for Unpacking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(first_bytes) = &mut self.first_bytes {
            let packing = sniff(&mut self.source, first_bytes)?;
            let rest = mem::replace(&mut self.source, Box::new(io::empty()));
            let whole = io::Cursor::new(mem::take(first_bytes)).chain(rest);
            self.first_bytes = None;
            self.source = match packing {
                Packing::Plain => Box::new(whole),
                Packing::Compressed => Box::new(SequentialReader::new(whole, Tail::Marked)?),
            };
        }
        self.source.read(buffer)
    }
}

struct PipeWindow<R> {
    source: R,
    bytes: Vec<u8>,
    /// The position of the first of `bytes`.
    start: u64,
}

impl<R: Read> ByteWindow for PipeWindow<R> {
    fn at(&mut self, position: u64, len: usize) -> io::Result<&[u8]> {
        let from = (position - self.start) as usize;
        let lacking = (from + len).saturating_sub(self.bytes.len());
        self.source
            .by_ref()
            .take(lacking as u64)
            .read_to_end(&mut self.bytes)?;
        let rest = self.bytes.get(from..).unwrap_or_default();
        Ok(&rest[..len.min(rest.len())])
    }

    fn release(&mut self, position: u64) {
        let count = (position - self.start) as usize;
        // Moving what is left only once it is the smaller part keeps the work linear.
        if count >= self.bytes.len() / 2 {
            self.bytes.drain(..count);
            self.start = position;
        }
    }
}

/// The next plain bytes of a stream, on their way to being decoded.
#[derive(Default)]
pub(super) struct Piece {
    /// `None` for bytes that no block holds.
    header: Option<Header>,
    len: usize,
    body: Vec<u8>,
    plain: Vec<u8>,
    decoder: BlockDecoder,
    is_lost: bool,
}

impl Piece {
    pub fn decode(&mut self) {
        let plain = room_for(&mut self.plain, self.len);
        match self.header {
            Some(header) => self.is_lost = self.decoder.decode(header, &self.body, plain).is_none(),
            None => {
                plain.fill(0);
                self.is_lost = true;
            }
        }
    }

    pub fn lost_bytes(&self) -> u64 {
        if self.is_lost { self.len as u64 } else { 0 }
    }

    pub fn plain(&self) -> &[u8] {
        &self.plain[..self.len]
    }
}

/// Cuts a compressed stream into pieces.
pub(super) struct Pieces<R> {
    window: PipeWindow<R>,
    scanner: Scanner,
    tail: Tail,
    /// Where the pieces so far end.
    offset: u64,
    /// The block after those, which waits while the missing bytes before it are given.
    waiting: Option<Placed>,
}

impl<R: Read> Pieces<R> {
    pub fn new(source: R, tail: Tail) -> io::Result<Self> {
        let mut window = PipeWindow {
            source,
            bytes: Vec::new(),
            start: 0,
        };
        check_version(window.at(0, HEADER_BYTES)?)?;
        Ok(Self {
            window,
            scanner: Scanner::default(),
            tail,
            offset: 0,
            waiting: None,
        })
    }

    /// The compressed bytes that have been read.
    pub fn bytes_read(&self) -> u64 {
        self.window.start + self.window.bytes.len() as u64
    }

    /// Gives `false` at the end.
    pub fn next(&mut self, piece: &mut Piece) -> io::Result<bool> {
        while self.waiting.is_none_or(|block| block.end() == self.offset) {
            self.waiting = self.scanner.next(&mut self.window)?;
            if self.waiting.is_none() {
                break;
            }
        }
        let resumes = self
            .waiting
            .map_or(self.scanner.plain_bytes(self.tail), |block| block.offset);
        (piece.header, piece.len) = (None, (resumes - self.offset).min(MAX_ZEROS) as usize);
        if let Some(block) = self.waiting.filter(|_| piece.len == 0) {
            let body = self
                .window
                .at(block.body_position(), block.header.body_bytes as usize)?;
            body.clone_into(&mut piece.body);
            (piece.header, piece.len) = (Some(block.header), block.header.plain_bytes as usize);
        }
        self.offset += piece.len as u64;
        Ok(piece.len > 0)
    }
}

/// The plain bytes of a compressed stream.
pub(crate) struct SequentialReader<R> {
    pieces: Pieces<R>,
    piece: Piece,
    given: usize,
    lost_bytes: u64,
}

impl<R: Read> SequentialReader<R> {
    pub(crate) fn new(source: R, tail: Tail) -> io::Result<Self> {
        Ok(Self {
            pieces: Pieces::new(source, tail)?,
            piece: Piece::default(),
            given: 0,
            lost_bytes: 0,
        })
    }

    /// The zeros so far that stand for damaged or missing blocks.
    pub(crate) fn lost_bytes(&self) -> u64 {
        self.lost_bytes
    }
}

impl<R: Read> Read for SequentialReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.given == self.piece.len {
            self.pieces.next(&mut self.piece)?;
            self.piece.decode();
            self.given = 0;
            self.lost_bytes += self.piece.lost_bytes();
        }
        let count = (&self.piece.plain()[self.given..]).read(buffer)?;
        self.given += count;
        Ok(count)
    }
}
