//! Cuts a stream into blocks and writes them.

use std::io::{self, Write};

use memchr::memmem;

use super::super::ANCHOR;
use super::codec::{BlockEncoder, MAX_FRAMES};
use super::header::{Chain, HEADER_BYTES, Header, MAX_PLAIN_BYTES};
use crate::frame::Frame;

/// The length of a block is chosen from this many bytes at its start. No block is shorter, unless
/// it was flushed or is the last.
pub(super) const PREVIEW_BYTES: usize = 64 << 10;
/// Checking a false anchor is slow, so only so many are tried.
const TRIED_ANCHORS: usize = 16;
/// The length of a block in whose preview there is no frame.
const FRAMELESS_BYTES: usize = 1 << 20;

/// The bytes that must be in hand to end a block with this preview: a full set of frames like its
/// first, and the anchor of the next.
pub(super) fn bytes_wanted(preview: &[u8]) -> usize {
    let mut anchors = memmem::find_iter(preview, ANCHOR).take(TRIED_ANCHORS);
    let first = anchors.find_map(|at| Some((at, Frame::parse(&preview[at..]).ok()?.bytes().len())));
    let len = first.map_or(FRAMELESS_BYTES, |(at, size)| {
        at + size * MAX_FRAMES.min((MAX_PLAIN_BYTES - at) / size)
    });
    len + ANCHOR.len()
}

/// Where to end a block, given the bytes wanted for it: between frames, if there are any.
pub(super) fn block_end(bytes: &[u8]) -> usize {
    let nearby = bytes.len() - PREVIEW_BYTES;
    memmem::rfind(&bytes[nearby..], ANCHOR).map_or(bytes.len() - ANCHOR.len(), |at| nearby + at)
}

/// Writes the block that `encoder` has made. If that fails, `chain` stays as it was.
pub(super) fn write_block(
    out: &mut dyn Write,
    chain: &mut Chain,
    encoder: &mut BlockEncoder,
    sizes: Header,
) -> io::Result<()> {
    let mut longer = chain.clone();
    encoder.block[..HEADER_BYTES].copy_from_slice(&longer.link(sizes).to_bytes());
    out.write_all(&encoder.block)?;
    *chain = longer;
    Ok(())
}

pub(super) fn write_end_mark(out: &mut dyn Write, chain: &mut Chain) -> io::Result<()> {
    let mut longer = chain.clone();
    out.write_all(&longer.link(Header::default()).to_bytes())?;
    *chain = longer;
    Ok(())
}

/// Compresses a stream that comes in pieces of any size, on the caller's thread.
///
/// Each call shows `written` the plain bytes of the blocks that it has written. After an error the
/// bytes that were waiting are gone, and `out` may end in part of a block.
pub(crate) struct BlockWriter<W> {
    out: W,
    chain: Chain,
    encoder: BlockEncoder,
    waiting: Vec<u8>,
    /// What [`bytes_wanted`] said of those.
    wanted: Option<usize>,
}

impl<W: Write> BlockWriter<W> {
    pub(crate) fn new(out: W) -> Self {
        Self {
            out,
            chain: Chain::default(),
            encoder: BlockEncoder::default(),
            waiting: Vec::new(),
            wanted: None,
        }
    }

    /// The bytes of the whole blocks that have been written.
    pub(crate) fn compressed_bytes(&self) -> u64 {
        self.chain.position
    }

    pub(crate) fn is_flushed(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(crate) fn write(
        &mut self,
        mut bytes: &[u8],
        written: &mut dyn FnMut(&[u8]),
    ) -> io::Result<()> {
        while !bytes.is_empty() {
            let lacking = self.wanted.unwrap_or(PREVIEW_BYTES) - self.waiting.len();
            let (now, later) = bytes.split_at(lacking.min(bytes.len()));
            self.waiting.extend(now);
            bytes = later;
            match self.wanted {
                _ if now.len() < lacking => {}
                None => self.wanted = Some(bytes_wanted(&self.waiting)),
                Some(_) => self.write_block(block_end(&self.waiting), written)?,
            }
        }
        Ok(())
    }

    /// Writes all that is waiting, as a short block.
    pub(crate) fn flush(&mut self, written: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        // A set's worth of the longest frames and an anchor can be just too long for one block.
        while !self.is_flushed() {
            self.write_block(self.waiting.len().min(MAX_PLAIN_BYTES), written)?;
        }
        Ok(())
    }

    pub(crate) fn finish(&mut self, written: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        self.flush(written)?;
        write_end_mark(&mut self.out, &mut self.chain)
    }

    fn write_block(&mut self, len: usize, written: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        self.wanted = None;
        let sizes = self.encoder.encode(&self.waiting[..len]);
        write_block(&mut self.out, &mut self.chain, &mut self.encoder, sizes)
            .inspect_err(|_| self.waiting.clear())?;
        written(&self.waiting[..len]);
        self.waiting.drain(..len);
        Ok(())
    }
}
