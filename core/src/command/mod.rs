//! The command channel of the usb3 binding, in both directions.
//!
//! A host calls [`write_request`], pushes the line with [`rx_words`], unpacks what it reads with
//! [`unpack_tx`] and looks for its answer with [`find_reply`]. A device, or a rig that plays one,
//! gives [`RxWord::bytes`] to a [`LineAssembler`], reads each line with [`Request::parse`] and
//! [`check_request`](crate::contract::check_request), and answers with a [`ReplyBuilder`] and
//! [`pack_tx`].
//!
//! Nothing here can panic, so firmware links it without the formatting machinery.
//!
//! ```
//! use kdi_core::command::{Value, find_reply, write_request};
//!
//! let mut line = [0; 64];
//! let length = write_request("7", "adio.fb", [Value::Integer(2), Value::Integer(1)], &mut line)?;
//! assert_eq!(&line[..length], b"kdi 7 adio.fb 2 1\r");
//!
//! let console = b"uart:~$ \x1e018{\"id\":\"7\",\"rc\":0,\"fb\":1}\r\n";
//! let reply = find_reply(console, "7").reply.unwrap();
//! assert_eq!(reply.get("fb").and_then(|value| value.as_u64()), Some(1));
//! # Ok::<(), kdi_core::command::WriteError>(())
//! ```
#![deny(clippy::indexing_slicing, clippy::string_slice, clippy::unwrap_used)]

mod builder;
mod console;
mod json;
mod line;
mod reply;
mod request;
mod syntax;

use core::fmt;

pub use builder::{ReplyBuilder, ReplyValue};
pub use console::{ConsoleStatus, RxWord, Transfer, pack_tx, rx_words, unpack_tx};
pub use json::{Json, Text};
pub use line::{LineAssembler, LineTooLong};
pub use reply::{MAX_BODY_BYTES, MAX_REPLY_BYTES, Reply, Scan, find_reply, write_reply};
pub use request::{MAX_LINE_BYTES, Request, Value, is_word, write_request};
pub use syntax::{JsonError, MAX_JSON_DEPTH};

/// Why a request or a reply was not written. The buffer is untouched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum WriteError {
    /// The id is empty or outside the charset.
    UnsafeId,
    /// The command's name is empty or outside the charset.
    UnsafeName,
    /// An argument is empty or outside the charset.
    UnsafeArg {
        /// Which one, from 0.
        index: usize,
    },
    /// The line is longer than [`MAX_LINE_BYTES`], so the device would cut it short.
    LineTooLong,
    /// A reply's body is not a JSON object.
    NotAnObject,
    /// The buffer is too small.
    BufferTooSmall {
        /// The bytes that it must hold.
        needed: usize,
    },
}

impl fmt::Display for WriteError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const RULE: &str = "must be one or more letters, digits, `_`, `.` or `-`";
        match self {
            Self::UnsafeId => write!(f, "the request id {RULE}"),
            Self::UnsafeName => write!(f, "the command name {RULE}"),
            Self::UnsafeArg { index } => write!(f, "argument {} {RULE}", index + 1),
            Self::LineTooLong => write!(f, "a request may take at most {MAX_LINE_BYTES} bytes"),
            Self::NotAnObject => f.write_str("a reply's body must be a JSON object"),
            Self::BufferTooSmall { needed } => write!(f, "the buffer must hold {needed} bytes"),
        }
    }
}

impl core::error::Error for WriteError {}

/// Reads decimal digits and nothing else: no sign, no space.
pub(crate) fn decimal(text: &str) -> Option<u64> {
    if text.is_empty() {
        return None;
    }
    text.bytes().try_fold(0u64, |number, byte| {
        let digit = byte.is_ascii_digit().then_some(byte & 0xf)?;
        number.checked_mul(10)?.checked_add(digit.into())
    })
}

/// Reads a few hex digits of either case.
fn hexadecimal(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |number, &byte| {
        let digit = match byte {
            b'0'..=b'9' => byte & 0xf,
            b'a'..=b'f' | b'A'..=b'F' => (byte & 0xf) + 9,
            _ => return None,
        };
        Some(number << 4 | u32::from(digit))
    })
}

/// The lowercase digit for the low four bits.
fn hex_digit(bits: u8) -> u8 {
    match bits & 0xf {
        nibble @ 0..10 => b'0' + nibble,
        nibble => b'a' - 10 + nibble,
    }
}

/// Copies as much as fits to the front of `out`, and moves `out` past it.
fn put(out: &mut &mut [u8], bytes: &[u8]) {
    for &byte in bytes {
        if let Some(slot) = out.split_off_first_mut() {
            *slot = byte;
        }
    }
}
