//! CRC-32/ISO-HDLC, from the library that suits the build.

/// The CRC of any frame that includes its own correct trailer.
const RESIDUE: u32 = 0x2144_df1c;

/// Whether `parts`, joined, end in their own CRC.
pub(crate) fn holds(parts: &[&[u8]]) -> bool {
    checksum(parts) == RESIDUE
}

#[cfg(feature = "std")]
pub(crate) fn checksum(parts: &[&[u8]]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize()
}

/// One 1 KiB table, which a microcontroller can afford.
#[cfg(not(feature = "std"))]
#[inline(never)]
pub(crate) fn checksum(parts: &[&[u8]]) -> u32 {
    static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
    let mut digest = CRC.digest();
    parts.iter().for_each(|part| digest.update(part));
    digest.finalize()
}
