//! The header that each block begins with, and the links between headers.

use super::codec::{Fields, MAX_FRAMES};

/// How every header begins. The last byte is the version of the format.
pub const SYNC: [u8; 8] = *b"\x89KDZ\r\n\x1a\x02";
pub const HEADER_BYTES: usize = 56;
/// The most plain bytes in a block.
pub const MAX_PLAIN_BYTES: usize = 16 << 20;
/// No block stands for more plain bytes than this for each of its own: a set has at most as many
/// frames, and holds one of them in full.
pub const MAX_EXPANSION: u64 = MAX_FRAMES as u64;

#[derive(Clone, Copy, Debug, Default)]
pub struct Header {
    /// Where the block's bytes begin in the plain stream.
    pub offset: u64,
    /// Where this header was written in the file.
    pub position: u64,
    /// How far back an earlier header lies, as [`Chain`] chooses it. Both are 0 in the first.
    pub far_back: u64,
    pub previous_back: u32,
    /// 0 in the block that marks the end.
    pub plain_bytes: u32,
    pub body_bytes: u32,
    /// The part of the body that comes before the lanes.
    pub head_bytes: u32,
    pub head_crc: u32,
}

impl Header {
    pub fn to_bytes(self) -> [u8; HEADER_BYTES] {
        let long = [self.offset, self.position, self.far_back].map(u64::to_le_bytes);
        let short = [
            self.previous_back,
            self.plain_bytes,
            self.body_bytes,
            self.head_bytes,
            self.head_crc,
        ];
        let mut bytes = [
            &SYNC,
            long.as_flattened(),
            short.map(u32::to_le_bytes).as_flattened(),
        ]
        .concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes.as_chunks().0[0]
    }

    /// The header at the start of `bytes`, if it is whole and within the format's limits.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields(checked(bytes)?.strip_prefix(&SYNC)?);
        let header = Self {
            offset: fields.u64()?,
            position: fields.u64()?,
            far_back: fields.u64()?,
            previous_back: fields.u32()?,
            plain_bytes: fields.u32()?,
            body_bytes: fields.u32()?,
            head_bytes: fields.u32()?,
            head_crc: fields.u32()?,
        };
        let is_sound = header.plain_bytes as usize <= MAX_PLAIN_BYTES
            && header.body_bytes <= header.plain_bytes + 1
            && header.head_bytes <= header.body_bytes
            && u64::from(header.plain_bytes) <= header.block_bytes() * MAX_EXPANSION
            && (header.offset | header.position) < 1 << 62;
        is_sound.then_some(header)
    }

    pub fn block_bytes(self) -> u64 {
        HEADER_BYTES as u64 + u64::from(self.body_bytes)
    }
}

/// A header of any version without its CRC, if that holds.
fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (covered, crc) = bytes.get(..HEADER_BYTES)?.split_last_chunk()?;
    (covered.starts_with(&SYNC[..7]) && crc32fast::hash(covered).to_le_bytes() == *crc)
        .then_some(covered)
}

/// Fails if a file begins with a header of a version that we do not know.
pub fn check_version(first_bytes: &[u8]) -> std::io::Result<()> {
    match checked(first_bytes) {
        Some(header) if !header.starts_with(&SYNC) => Err(std::io::Error::new(
            std::io::ErrorKind::Unsupported,
            format!(
                "it is compressed in format version {}: use a newer libkdi",
                header[7]
            ),
        )),
        _ => Ok(()),
    }
}

/// Whether a file that begins so is compressed. One damaged byte does not hide that.
pub fn begins_compressed(first_bytes: &[u8]) -> bool {
    first_bytes
        .iter()
        .zip(SYNC)
        .filter(|(a, b)| *a == b)
        .count()
        >= SYNC.len() - 2
}

/// Each valid header that begins in `bytes`, and where.
pub fn headers_in(bytes: &[u8]) -> impl Iterator<Item = (usize, Header)> {
    memchr::memmem::find_iter(bytes, &SYNC)
        .filter_map(|at| Some((at, Header::parse(&bytes[at..])?)))
}

/// Gives each new block its place, and links it to earlier ones.
///
/// The far links span 1, 1, 3, 1, 1, 3, 7, 1, ... blocks (Myers's skew-binary lists), so a reader
/// gets from the last block to any other in about `2 log2(blocks)` steps, without an index.
#[derive(Clone, Default)]
pub struct Chain {
    pub offset: u64,
    pub position: u64,
    /// The number and position of the last block, and before it those that its far links lead to.
    path: Vec<(u64, u64)>,
}

impl Chain {
    pub fn link(&mut self, sizes: Header) -> Header {
        let (offset, position) = (self.offset, self.position);
        let previous = self.path.last().copied();
        if let [.., (a, _), (b, _), (c, _)] = self.path[..]
            && c - b == b - a
        {
            self.path.truncate(self.path.len() - 2);
        }
        let far_back = self.path.last().map_or(0, |far| position - far.1);
        self.path
            .push((previous.map_or(0, |previous| previous.0 + 1), position));
        self.offset += u64::from(sizes.plain_bytes);
        self.position += sizes.block_bytes();
        let previous_back = previous.map_or(0, |previous| (position - previous.1) as u32);
        Header {
            offset,
            position,
            far_back,
            previous_back,
            ..sizes
        }
    }
}
