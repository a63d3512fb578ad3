//! Tells whether a capture is compressed, even if its start is ruined.

use std::fs::File;
use std::io::{self, Read, Seek};

use super::super::Packing;
use super::super::events::host_decoder;
use super::super::positioned::read_at;
use super::codec::MIN_FRAMES;
use super::header::{HEADER_BYTES, Header, MAX_PLAIN_BYTES, begins_compressed, headers_in};
use crate::stream::Event;

/// This reaches past the longest first block.
const SEARCHED_BYTES: usize = MAX_PLAIN_BYTES + (1 << 20);
const READ_BYTES: usize = 8 << 10;

/// How a stream is packed. `first_bytes` gets those that show it, and keeps them if a read fails.
///
/// A block or a frame at the start decides. Otherwise it is whichever comes first: a header, or more
/// frames than a block keeps as they are. So a live pipe of plain frames is not held up.
pub(crate) fn sniff(source: &mut dyn Read, first_bytes: &mut Vec<u8>) -> io::Result<Packing> {
    let (mut decoder, mut frames, mut seen) = (host_decoder(), 0, 0usize);
    let mut buffer = [0; READ_BYTES];
    while !begins_compressed(first_bytes) {
        let from = seen.saturating_sub(HEADER_BYTES - 1);
        let header = headers_in(&first_bytes[from..]).next();
        let end = header.map_or(first_bytes.len(), |(at, _)| seen.max(from + at));
        let mut unread = &first_bytes[seen..end];
        while let Some(event) = decoder.decode(&mut unread, usize::MAX) {
            if let Event::Frames(block) = event {
                frames += block.len();
                if block.offset() == 0 || frames >= MIN_FRAMES {
                    return Ok(Packing::Plain);
                }
            }
        }
        if header.is_some() {
            break;
        }
        seen = end;
        let count = match READ_BYTES.min(SEARCHED_BYTES - seen) {
            0 => 0,
            room => source.read(&mut buffer[..room])?,
        };
        if count == 0 {
            return Ok(Packing::Plain);
        }
        first_bytes.extend(&buffer[..count]);
    }
    Ok(Packing::Compressed)
}

/// Like [`sniff`], but a file also shows it by an end mark that lies where it was written.
pub(crate) fn sniff_file(mut file: &File) -> io::Result<Packing> {
    let mut bytes = [0; HEADER_BYTES];
    let last = file.metadata()?.len().saturating_sub(HEADER_BYTES as u64);
    let count = read_at(file, last, &mut bytes)?;
    if Header::parse(&bytes[..count]).is_some_and(|header| header.position == last) {
        return Ok(Packing::Compressed);
    }
    file.rewind()?;
    sniff(&mut file, &mut Vec::new())
}
