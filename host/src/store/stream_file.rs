//! One stream's bytes in a file, plain or compressed, which any number of threads can read at any
//! offset. Sizes and offsets are always those of the plain bytes.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::compressed::{RandomReader, SampleRequest, Tail, sniff_file};
use super::{Packing, positioned};
use crate::error::Error;

#[derive(Debug)]
pub(crate) struct StreamFile {
    path: PathBuf,
    bytes: Bytes,
}

#[derive(Debug)]
enum Bytes {
    Plain(File),
    Compressed(Box<RandomReader>),
}

impl StreamFile {
    /// A recording says how its streams are packed. A bare capture, with `None`, must show it.
    pub(crate) fn open(path: &Path, packing: Option<Packing>) -> Result<Self, Error> {
        let open = || {
            let file = File::open(path)?;
            let tail = match packing {
                Some(Packing::Compressed) => Tail::Open,
                None if sniff_file(&file)? == Packing::Compressed => Tail::Marked,
                _ => return Ok(Bytes::Plain(file)),
            };
            Ok(Bytes::Compressed(RandomReader::open(file, tail)?.into()))
        };
        Ok(Self {
            bytes: open().map_err(Error::reading(path))?,
            path: path.to_owned(),
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn packing(&self) -> Packing {
        match self.bytes {
            Bytes::Plain(_) => Packing::Plain,
            Bytes::Compressed(_) => Packing::Compressed,
        }
    }

    /// The bytes in the stream now. It grows while it is being recorded.
    pub(crate) fn size(&self) -> Result<u64, Error> {
        let size = match &self.bytes {
            Bytes::Plain(file) => file.metadata().map(|found| found.len()),
            Bytes::Compressed(reader) => reader.size(),
        };
        size.map_err(Error::reading(&self.path))
    }

    /// The size of a compressed stream, if a read has found that it is not what it seemed.
    pub(crate) fn revised_size(&self) -> Option<u64> {
        match &self.bytes {
            Bytes::Plain(_) => None,
            Bytes::Compressed(reader) => reader.revised_size(),
        }
    }

    /// When it was last written to.
    pub(crate) fn modified(&self) -> Option<SystemTime> {
        let file = match &self.bytes {
            Bytes::Plain(file) => file,
            Bytes::Compressed(reader) => reader.file(),
        };
        file.metadata().and_then(|found| found.modified()).ok()
    }

    /// Fills `buffer` from `offset` on, and counts the bytes. They are fewer only at the end.
    pub(crate) fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize, Error> {
        let count = match &self.bytes {
            Bytes::Plain(file) => positioned::read_at(file, offset, buffer),
            Bytes::Compressed(reader) => reader.read_at(offset, buffer),
        };
        count.map_err(Error::reading(&self.path))
    }

    /// In a compressed stream, how many bytes to read at `offset` so that no block is decoded
    /// twice. They are `least` or more, unless the blocks end sooner.
    pub(super) fn whole_blocks(&self, offset: u64, least: usize) -> Option<usize> {
        match &self.bytes {
            Bytes::Plain(_) => None,
            Bytes::Compressed(reader) => reader.whole_blocks(offset, least),
        }
    }

    /// Gives `take` samples without building their frames, which only a compressed stream can.
    /// After `false` the frames must be read instead.
    pub(crate) fn read_samples(
        &self,
        request: SampleRequest,
        is_on_time: &dyn Fn(usize, u64) -> bool,
        take: &mut dyn FnMut(usize, &[i16]),
    ) -> Result<bool, Error> {
        let Bytes::Compressed(reader) = &self.bytes else {
            return Ok(false);
        };
        (reader.read_samples(request, is_on_time, take)).map_err(Error::reading(&self.path))
    }
}
