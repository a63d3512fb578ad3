//! The console's 32-bit words. TX and RX are named from the device's side, as in the contract.

use super::put;

/// The value of the console's status register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct ConsoleStatus {
    /// The 32-bit words waiting on `tx_pipe`.
    pub tx_words: u16,
    /// The bytes that the device can take. It drops what is pushed beyond them.
    pub rx_free: u16,
}

impl ConsoleStatus {
    /// Reads the register.
    pub const fn from_register(word: u32) -> Self {
        Self {
            tx_words: word as u16,
            rx_free: (word >> 16) as u16,
        }
    }

    /// The register's value.
    pub const fn to_register(self) -> u32 {
        (self.rx_free as u32) << 16 | self.tx_words as u32
    }
}

/// One push of up to four bytes to the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct RxWord {
    /// The value for `rx_data`: the bytes, little-endian.
    pub data: u32,
    /// The value for `rx_count`.
    pub count: u32,
}

impl RxWord {
    /// The bytes that the device receives.
    pub fn bytes(self) -> impl Iterator<Item = u8> {
        (0..self.count.min(4)).map(move |index| (self.data >> (8 * index)) as u8)
    }
}

/// Divides a request line into pushes.
pub fn rx_words(mut line: &[u8]) -> impl Iterator<Item = RxWord> + Clone {
    core::iter::from_fn(move || {
        let (bytes, rest) = line.split_at_checked(4).unwrap_or((line, &[]));
        line = rest;
        let data = bytes
            .iter()
            .rfold(0, |data, &byte| data << 8 | u32::from(byte));
        (!bytes.is_empty()).then_some(RxWord {
            data,
            count: bytes.len() as u32,
        })
    })
}

/// How far a conversion got. Call again with the rest if the output filled up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Transfer {
    /// Bytes taken from the input.
    pub consumed: usize,
    /// Bytes put in the output.
    pub written: usize,
}

/// Packs console text into `tx_pipe` words, three bytes to a word, as far as `out` has room.
pub fn pack_tx(text: &[u8], mut out: &mut [u8]) -> Transfer {
    let (mut rest, room) = (text, out.len());
    while out.len() >= 4 {
        let (word, after) = match *rest {
            [a] => ([1, a, 0, 0], None),
            [a, b] => ([2, a, b, 0], None),
            [a, b, c, ref after @ ..] => ([3, a, b, c], Some(after)),
            [] => break,
        };
        put(&mut out, &word);
        rest = after.unwrap_or_default();
    }
    Transfer {
        consumed: text.len() - rest.len(),
        written: room - out.len(),
    }
}

/// Unpacks whole `tx_pipe` words into console text, as far as `out` has room: three quarters of
/// the input is always enough. A word whose count is not 1 to 3 carries nothing.
pub fn unpack_tx(words: &[u8], mut out: &mut [u8]) -> Transfer {
    let (mut rest, room) = (words, out.len());
    while let Some(([count, payload @ ..], after)) = rest.split_first_chunk::<4>() {
        let text = payload.get(..usize::from(*count)).unwrap_or_default();
        if text.len() > out.len() {
            break;
        }
        put(&mut out, text);
        rest = after;
    }
    Transfer {
        consumed: words.len() - rest.len(),
        written: room - out.len(),
    }
}
