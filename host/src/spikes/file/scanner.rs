//! JSON tokens from a stream, in constant memory.
//!
//! `serde_json` is less than half as fast on long arrays, even with the whole file in memory, and
//! cannot read the invalid example in KNP's manual. `benches/spike_files.rs` times both.

use std::fmt::Display;
use std::io::Read;

use super::fields::quoted;
use super::{BUFFER_BYTES, FileError, invalid};

/// The longest string or number.
const MAX_TOKEN_BYTES: usize = 1 << 16;

/// A value that is neither a string, an array nor an object.
pub(super) enum Bare<'a> {
    /// Plain digits, as nearly all of a spike file is.
    Whole(u64),
    /// Whatever else stands there, unchecked.
    Other(&'a [u8]),
}

pub(super) struct Scanner<'a> {
    reader: &'a mut dyn Read,
    buffer: Vec<u8>,
    at: usize,
    /// Below this index, any token of legal length ends within the buffer.
    refill_at: usize,
    ended: bool,
    /// The line and the column of the buffer's first byte, from 0.
    origin: (usize, usize),
}

impl<'a> Scanner<'a> {
    pub(super) fn new(reader: &'a mut dyn Read) -> Self {
        Self {
            reader,
            buffer: Vec::new(),
            at: 0,
            refill_at: 0,
            ended: false,
            origin: (0, 0),
        }
    }

    fn line_and_column(&self) -> (usize, usize) {
        let passed = &self.buffer[..self.at];
        let line = self.origin.0 + memchr::memchr_iter(b'\n', passed).count();
        match memchr::memrchr(b'\n', passed) {
            Some(newline) => (line, self.at - newline - 1),
            None => (line, self.origin.1 + self.at),
        }
    }

    /// An error at the present position.
    pub(super) fn error(&self, problem: impl Display) -> FileError {
        let (line, column) = self.line_and_column();
        invalid(format!("line {}, column {}", line + 1, column + 1), problem)
    }

    /// An error for finding something other than `wanted` here.
    #[cold]
    pub(super) fn expected(&self, wanted: &str) -> FileError {
        let rest = &self.buffer[self.at..];
        match rest.split(|byte| b"\r\n".contains(byte)).next() {
            Some(line) if !rest.is_empty() => {
                let found = quoted(&line[..line.len().min(20)]);
                self.error(format!("not valid JSON: expected {wanted}, found {found}"))
            }
            _ => self.error(format!("the file ends where JSON needs {wanted}")),
        }
    }

    #[cold]
    fn refill(&mut self) -> Result<(), FileError> {
        self.origin = self.line_and_column();
        self.buffer.drain(..self.at);
        self.at = 0;
        let wanted = MAX_TOKEN_BYTES + 4 * BUFFER_BYTES;
        let mut next = (&mut self.reader).take(wanted as u64);
        self.ended = next.read_to_end(&mut self.buffer)? < wanted;
        self.refill_at = self.buffer.len() - if self.ended { 0 } else { MAX_TOKEN_BYTES };
        Ok(())
    }

    /// Passes white space and returns the byte after it, or `None` at the end.
    #[inline(always)]
    pub(super) fn peek(&mut self) -> Result<Option<u8>, FileError> {
        loop {
            if self.at < self.refill_at {
                match self.buffer[self.at] {
                    b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                    byte => return Ok(Some(byte)),
                }
            } else if self.ended {
                return Ok(None);
            } else {
                self.refill()?;
            }
        }
    }

    /// Passes `byte` if it comes next.
    #[inline(always)]
    pub(super) fn take(&mut self, byte: u8) -> Result<bool, FileError> {
        let found = self.peek()? == Some(byte);
        self.at += usize::from(found);
        Ok(found)
    }

    /// After an element: whether a comma follows, rather than `close`.
    #[inline(always)]
    pub(super) fn has_more(&mut self, close: u8) -> Result<bool, FileError> {
        if self.take(b',')? {
            Ok(true)
        } else if self.take(close)? {
            Ok(false)
        } else {
            Err(self.expected(&format!("`,` or `{}`", char::from(close))))
        }
    }

    /// The bytes in which the next token must end.
    fn window(&self) -> &[u8] {
        let rest = &self.buffer[self.at..];
        &rest[..rest.len().min(MAX_TOKEN_BYTES)]
    }

    pub(super) fn string(&mut self) -> Result<String, FileError> {
        if self.peek()? != Some(b'"') {
            return Err(self.expected("a string in double quotes"));
        }
        let mut strings = serde_json::Deserializer::from_slice(self.window()).into_iter();
        let Some(Ok(string)) = strings.next() else {
            return Err(self.expected(&format!(
                "a well-formed UTF-8 string of at most {MAX_TOKEN_BYTES} bytes"
            )));
        };
        self.at += strings.byte_offset();
        Ok(string)
    }

    /// Passes a whole number of up to eight digits and its comma, if that is what comes next.
    ///
    /// Nearly all of a spike file is such numbers. Their lengths vary, so this does not branch on them.
    #[inline(always)]
    pub(super) fn short_whole_and_comma(&mut self) -> Option<u64> {
        const EACH: u64 = 0x0101_0101_0101_0101;
        let bytes: &[u8; 10] = self.buffer.get(self.at..)?.first_chunk()?;
        let digits = u64::from_le_bytes(*bytes.first_chunk()?) ^ (EACH * u64::from(b'0'));
        let above_nine = (digits.wrapping_add(EACH * 0x76) | digits) & (EACH * 0x80);
        let length = above_nine.trailing_zeros() as usize / 8;
        if (length == 0) | (bytes[length] != b',') | ((length > 1) & (bytes[0] == b'0')) {
            return None;
        }
        self.at += length + 1 + usize::from(bytes[length + 1] == b' ');
        // Digits join into pairs, pairs into fours, and fours into the number.
        let padded = digits << (64 - 8 * length);
        let pairs = (padded * 10 + (padded >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs.wrapping_mul(100) + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
        Some((fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff)
    }

    /// Hands the next bare value to `convert`, whose error is reported at the value's position.
    #[inline(always)]
    pub(super) fn bare<T>(
        &mut self,
        convert: impl FnOnce(Bare) -> Result<T, String>,
    ) -> Result<T, FileError> {
        self.peek()?;
        let ends = |byte: &u8| matches!(byte, b',' | b']' | b'}' | b' ' | b'\t' | b'\r' | b'\n');
        let window = self.window();
        let (mut whole, mut length) = (0u64, 0);
        while let Some(digit @ b'0'..=b'9') = window.get(length) {
            whole = whole.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            length += 1;
        }
        let plain = length == 1 || ((2..20).contains(&length) && window[0] != b'0');
        let bare = if plain && window.get(length).is_some_and(ends) {
            Bare::Whole(whole)
        } else {
            length = window.iter().position(ends).unwrap_or(window.len());
            if length == 0 || length == MAX_TOKEN_BYTES {
                return Err(self.expected("a value"));
            }
            Bare::Other(&window[..length])
        };
        let value = convert(bare).map_err(|problem| self.error(problem))?;
        self.at += length;
        Ok(value)
    }
}

/// Whether `text` is a number as JSON spells them, which is stricter than Rust's parsers.
pub(super) fn is_number(text: &[u8]) -> bool {
    fn past_digits(text: &[u8]) -> Option<&[u8]> {
        let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (digits > 0).then(|| &text[digits..])
    }
    let past_whole = match text.strip_prefix(b"-").unwrap_or(text) {
        [b'0', rest @ ..] => Some(rest),
        unsigned => past_digits(unsigned),
    };
    let past_fraction = past_whole.and_then(|rest| match rest {
        [b'.', fraction @ ..] => past_digits(fraction),
        _ => Some(rest),
    });
    let past_exponent = past_fraction.and_then(|rest| match rest {
        [b'e' | b'E', b'+' | b'-', power @ ..] | [b'e' | b'E', power @ ..] => past_digits(power),
        _ => Some(rest),
    });
    past_exponent.is_some_and(<[u8]>::is_empty)
}
