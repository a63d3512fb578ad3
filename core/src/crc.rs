//! CRC-32/ISO-HDLC: the library's own, or that of a chip's CRC unit.

/// The CRC of any frame that includes its own correct trailer.
pub(crate) const RESIDUE: u32 = 0x2144_df1c;

/// Computes the CRC of frames. Any `FnMut(&[u8]) -> u32` is one, so a closure can drive a
/// microcontroller's CRC unit.
pub trait Crc {
    /// The CRC-32 of Ethernet and zlib, over all of `bytes`. The decoder and the encoder pass a
    /// multiple of 4 bytes, at any alignment.
    fn checksum(&mut self, bytes: &[u8]) -> u32;

    /// Whether it gets one known answer right, as a unit with a wrong setting does not.
    fn passes_self_test(&mut self) -> bool
    where
        Self: Sized,
    {
        self.checksum(b"12345678") == 0x9ae0_daaf
    }
}

impl<F: FnMut(&[u8]) -> u32> Crc for F {
    #[inline]
    fn checksum(&mut self, bytes: &[u8]) -> u32 {
        self(bytes)
    }
}

/// The library's own CRC.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct SoftwareCrc;

impl Crc for SoftwareCrc {
    #[inline]
    fn checksum(&mut self, bytes: &[u8]) -> u32 {
        core::cfg_select! {
            feature = "std" => crc32fast::hash(bytes),
            feature = "fast" => by_words(bytes),
            _ => {
                // One 1 KiB table, which any microcontroller can afford.
                static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
                CRC.checksum(bytes)
            }
        }
    }
}

/// Slice-by-4, over the first four of the `crc` crate's sixteen tables. The crate's own loop would
/// take all 16 KiB, be slower on a Cortex-M and link a panic.
#[cfg(any(test, all(feature = "fast", not(feature = "std"))))]
#[inline(never)]
fn by_words(bytes: &[u8]) -> u32 {
    static TABLES: [[u32; 256]; 4] = {
        let all = *crc::Crc::<u32, crc::Table<16>>::new(&crc::CRC_32_ISO_HDLC).table();
        [all[0], all[1], all[2], all[3]]
    };
    // Hidden from the optimiser, each table keeps a register and a look-up is one instruction.
    let [t0, t1, t2, t3] = &TABLES;
    let (t0, t1, t2, t3) = core::hint::black_box((t0, t1, t2, t3));
    let by_word = |crc: u32, word: u32| {
        let [a, b, c, d] = (crc ^ word).to_le_bytes();
        t3[usize::from(a)] ^ t2[usize::from(b)] ^ t1[usize::from(c)] ^ t0[usize::from(d)]
    };
    let (odd_bytes, pairs) = bytes.as_rchunks();
    let crc = odd_bytes.iter().fold(u32::MAX, |crc, byte| {
        t0[usize::from(crc as u8 ^ byte)] ^ crc >> 8
    });
    !pairs.iter().fold(crc, |crc, pair| {
        let pair = u64::from_le_bytes(*pair);
        by_word(by_word(crc, pair as u32), (pair >> 32) as u32)
    })
}

/// What flipping the bits `flipped` does to a message's CRC, when they begin `bytes` before its
/// end. A CRC is linear, so the rest of the message makes no difference.
pub(crate) fn effect_of_flip(flipped: u16, mut bytes: usize) -> u32 {
    // The effect is `flipped * x^(8 * bytes)`, and the power is found by repeated squaring.
    let (mut effect, mut power) = (flipped.into(), 1 << (31 - 8));
    while bytes > 0 {
        if bytes % 2 == 1 {
            effect = multiply(effect, power);
        }
        (power, bytes) = (multiply(power, power), bytes / 2);
    }
    effect
}

/// Multiplies modulo the generator. Bit 31 is the constant term.
#[inline(never)]
fn multiply(mut a: u32, mut b: u32) -> u32 {
    const GENERATOR: u32 = crc::CRC_32_ISO_HDLC.poly.reverse_bits();
    let mut product = 0;
    while a != 0 {
        product ^= (a >> 31) * b;
        (a, b) = (a << 1, (b >> 1) ^ ((b & 1) * GENERATOR));
    }
    product
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    #[test]
    fn the_fast_builds_crc_equals_the_usual_one_at_every_length() {
        let mut rng = fastrand::Rng::with_seed(6);
        let bytes: Vec<u8> = (0..300).map(|_| rng.u8(..)).collect();
        for start in 0..=bytes.len() {
            let bytes = &bytes[start..];
            assert_eq!(by_words(bytes), SoftwareCrc.checksum(bytes));
        }
    }

    #[test]
    fn the_effect_of_a_flip_is_that_of_making_it() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let mut bytes: Vec<u8> = (0..rng.usize(6..5000)).map(|_| rng.u8(..)).collect();
            let (before, flipped) = (SoftwareCrc.checksum(&bytes), rng.u16(..));
            bytes[4] ^= flipped as u8;
            bytes[5] ^= (flipped >> 8) as u8;
            let effect = effect_of_flip(flipped, bytes.len() - 4);
            assert_eq!(SoftwareCrc.checksum(&bytes), before ^ effect);
        }
    }

    #[test]
    fn the_self_test_catches_a_unit_that_leaves_out_the_final_inversion() {
        assert!(SoftwareCrc.passes_self_test());
        assert!(!(|bytes: &[u8]| !SoftwareCrc.checksum(bytes)).passes_self_test());
    }
}
