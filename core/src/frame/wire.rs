//! Where each field of format 2 lies. Reads past the end give 0 and writes past it do nothing, so
//! that no frame code can panic; the validator proves that an accepted frame needs neither.

pub(crate) const MAGIC: [u8; 4] = *b"KVDF";
pub(crate) const FORMAT: u16 = 2;

/// Magic, format and length end here in every format, present or future.
pub(crate) const PREFIX_BYTES: usize = 20;
pub(crate) const HEADER_BYTES: usize = 32;
pub(crate) const DESCRIPTOR_BYTES: usize = 16;
pub(crate) const TRAILER_BYTES: usize = 4;
pub(crate) const MIN_FRAME_BYTES: usize = 40;
/// Frames and headers are whole multiples of this.
pub(crate) const ALIGNMENT: usize = 8;
pub(crate) const MIN_DESC_WORDS: u16 = 8;

/// Offsets from the start of a frame.
pub(crate) mod header {
    pub const FORMAT: usize = 4;
    pub const FLAGS: usize = 6;
    pub const TIMESTAMP: usize = 8;
    pub const FRAME_WORDS: usize = 16;
    pub const LAYOUT: usize = 20;
    pub const HDR_WORDS: usize = 22;
    pub const N_SECTIONS: usize = 24;
    pub const RUN_ID: usize = 26;
    pub const CONTRACT_REV: usize = 28;
    pub const DESC_WORDS: usize = 30;
}

/// Offsets from the start of a section descriptor.
pub(crate) mod descriptor {
    pub const KIND: usize = 0;
    pub const DFLAGS: usize = 1;
    pub const N_LANES: usize = 2;
    pub const ROWS: usize = 4;
    pub const SECTION_WORDS: usize = 6;
    pub const TICK_NUM: usize = 8;
    pub const TICK_DEN: usize = 12;
    pub const PAD: usize = 14;

    /// The only bits of `dflags` that are not reserved.
    pub const WIDTH_MASK: u8 = 0b110;
    pub const WIDTH_16: u8 = 0;
}

#[inline]
pub(crate) fn element_bits(dflags: u8) -> u8 {
    // A table packed in one integer: an array would make firmware link a whole pool of constants.
    const WIDTHS: u32 = u32::from_le_bytes([16, 1, 32, 64]);
    let code = (dflags & descriptor::WIDTH_MASK) >> 1;
    (WIDTHS >> (8 * code)) as u8
}

#[inline]
pub(crate) fn row_words(lanes: u16, element_bits: u8) -> u32 {
    (u32::from(lanes) * u32::from(element_bits)).div_ceil(16)
}

/// The bytes from `at` on.
#[inline]
pub(crate) fn tail(bytes: &[u8], at: usize) -> &[u8] {
    bytes.get(at..).unwrap_or_default()
}

/// The `len` bytes at `at`, or none if they are not all there.
#[inline]
pub(crate) fn span(bytes: &[u8], at: usize, len: usize) -> &[u8] {
    tail(bytes, at).get(..len).unwrap_or_default()
}

#[inline]
pub(crate) fn array_at<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    tail(bytes, at).first_chunk().copied().unwrap_or([0; N])
}

#[inline]
pub(crate) fn u8_at(bytes: &[u8], at: usize) -> u8 {
    bytes.get(at).copied().unwrap_or(0)
}

#[inline]
pub(crate) fn u16_at(bytes: &[u8], at: usize) -> u16 {
    u16::from_le_bytes(array_at(bytes, at))
}

#[inline]
pub(crate) fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(array_at(bytes, at))
}

#[inline]
pub(crate) fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(array_at(bytes, at))
}

/// A 16-bit count of words, as bytes.
#[inline]
pub(crate) fn words_at(bytes: &[u8], at: usize) -> usize {
    usize::from(u16_at(bytes, at)) * 2
}

#[inline]
pub(crate) fn put<const N: usize>(bytes: &mut [u8], at: usize, value: [u8; N]) {
    if let Some(field) = bytes.get_mut(at..).and_then(<[u8]>::first_chunk_mut) {
        *field = value;
    }
}

/// Whether `bytes` begin with the magic, or with as much of it as they have room for.
#[inline]
pub(crate) fn begins_like_anchor(bytes: &[u8]) -> bool {
    match bytes.first_chunk() {
        Some(first) => *first == MAGIC,
        None => bytes.iter().zip(&MAGIC).all(|(byte, magic)| byte == magic),
    }
}

/// How many bytes of an unfinished magic `bytes` end in.
#[inline]
pub(crate) fn anchor_bytes_at_end(bytes: &[u8]) -> usize {
    let (end, magic) = (bytes.last_chunk().copied(), u32::from_le_bytes(MAGIC));
    let end = end.map_or(0, u32::from_le_bytes);
    let begins_magic = |&count: &usize| (end >> (32 - 8 * count) ^ magic) << (32 - 8 * count) == 0;
    (1..MAGIC.len()).find(begins_magic).unwrap_or(0)
}

/// Rounds a length up to the alignment of frames and headers.
pub(crate) const fn aligned(bytes: usize) -> usize {
    bytes.saturating_add(ALIGNMENT - 1) & !(ALIGNMENT - 1)
}
