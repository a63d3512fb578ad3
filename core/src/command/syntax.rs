//! JSON's grammar, checked strictly, in one pass and without recursion.

use core::fmt;

use super::hexadecimal;

/// The deepest nesting of arrays and objects in a reply or a descriptor.
pub const MAX_JSON_DEPTH: u32 = 32;

/// Why text was refused as JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum JsonError {
    /// It breaks the grammar, or is not UTF-8.
    Malformed {
        /// The byte at which that shows.
        offset: usize,
    },
    /// It nests deeper than [`MAX_JSON_DEPTH`].
    TooDeep {
        /// The byte at which that shows.
        offset: usize,
    },
}

impl fmt::Display for JsonError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Malformed { offset } => write!(f, "malformed JSON at byte {offset}"),
            Self::TooDeep { offset } => {
                write!(f, "JSON nested over {MAX_JSON_DEPTH} deep at byte {offset}")
            }
        }
    }
}

impl core::error::Error for JsonError {}

/// A position in JSON text.
#[derive(Clone)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    /// Steps over the next byte if it is wanted.
    fn eat(&mut self, is_wanted: impl Fn(u8) -> bool) -> bool {
        let found = self
            .text
            .as_bytes()
            .get(self.at)
            .is_some_and(|&byte| is_wanted(byte));
        self.at += usize::from(found);
        found
    }

    fn skip_space(&mut self) {
        while self.eat(|byte| matches!(byte, b' ' | b'\n' | b'\r' | b'\t')) {}
    }

    /// Steps over white space, and then over `mark` if that is next.
    pub fn punctuation(&mut self, mark: u8) -> bool {
        self.skip_space();
        self.eat(|byte| byte == mark)
    }

    fn require(&self, holds: bool) -> Result<(), JsonError> {
        if holds {
            Ok(())
        } else {
            Err(JsonError::Malformed { offset: self.at })
        }
    }

    /// Checks that only white space is left.
    pub fn end(&mut self) -> Result<(), JsonError> {
        self.skip_space();
        self.require(self.rest().is_empty())
    }

    /// Steps over one whole value and returns its text.
    pub fn value(&mut self) -> Result<&'a str, JsonError> {
        self.skip_space();
        let start = self.at;
        // One bit a level, innermost lowest: set for an object, clear for an array.
        let (mut objects, mut depth) = (0u32, 0);
        loop {
            if objects & 1 == 1 {
                self.key()?;
            }
            let opens_object = self.punctuation(b'{');
            let mut needs_value = false;
            if opens_object || self.punctuation(b'[') {
                if depth == MAX_JSON_DEPTH {
                    return Err(JsonError::TooDeep {
                        offset: self.at - 1,
                    });
                }
                if !self.punctuation(closer(opens_object)) {
                    (objects, depth) = (objects << 1 | u32::from(opens_object), depth + 1);
                    needs_value = true;
                }
            } else {
                self.scalar()?;
            }
            while !needs_value {
                if depth == 0 {
                    return Ok(self.text.get(start..self.at).unwrap_or_default());
                }
                needs_value = self.punctuation(b',');
                if !needs_value {
                    let closes = self.punctuation(closer(objects & 1 == 1));
                    self.require(closes)?;
                    (objects, depth) = (objects >> 1, depth - 1);
                }
            }
        }
    }

    /// Steps over a member's key and colon, and returns what is between the quotes.
    pub fn key(&mut self) -> Result<&'a str, JsonError> {
        let key = self.string()?;
        let has_colon = self.punctuation(b':');
        self.require(has_colon).map(|()| key)
    }

    fn string(&mut self) -> Result<&'a str, JsonError> {
        let opens = self.punctuation(b'"');
        self.require(opens)?;
        let start = self.at;
        loop {
            while self.eat(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {}
            let Some((_, length)) = escape(self.rest()) else {
                break;
            };
            self.at += length;
        }
        let contents = self.text.get(start..self.at).unwrap_or_default();
        let closes = self.eat(|byte| byte == b'"');
        self.require(closes).map(|()| contents)
    }

    fn scalar(&mut self) -> Result<(), JsonError> {
        self.at += match self.rest() {
            [b'"', ..] => return self.string().map(drop),
            [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => 4,
            [b'f', b'a', b'l', b's', b'e', ..] => 5,
            _ => return self.number(),
        };
        Ok(())
    }

    fn number(&mut self) -> Result<(), JsonError> {
        self.eat(|byte| byte == b'-');
        if !self.eat(|byte| byte == b'0') {
            self.digits()?;
        }
        if self.eat(|byte| byte == b'.') {
            self.digits()?;
        }
        if self.eat(|byte| matches!(byte, b'e' | b'E')) {
            self.eat(|byte| matches!(byte, b'+' | b'-'));
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Result<(), JsonError> {
        let start = self.at;
        while self.eat(|byte| byte.is_ascii_digit()) {}
        self.require(self.at > start)
    }
}

fn closer(is_object: bool) -> u8 {
    if is_object { b'}' } else { b']' }
}

/// The character and the length of the escape that `bytes` start with, if it is a valid one.
pub(super) fn escape(bytes: &[u8]) -> Option<(char, usize)> {
    let unit = |bytes: &[u8]| match *bytes {
        [b'\\', b'u', a, b, c, d, ..] => hexadecimal(&[a, b, c, d]),
        _ => None,
    };
    let short = match bytes {
        [b'\\', same @ (b'"' | b'\\' | b'/'), ..] => char::from(*same),
        [b'\\', b'b', ..] => '\x08',
        [b'\\', b'f', ..] => '\x0c',
        [b'\\', b'n', ..] => '\n',
        [b'\\', b'r', ..] => '\r',
        [b'\\', b't', ..] => '\t',
        _ => {
            let high = unit(bytes)?;
            if !(0xd800..0xdc00).contains(&high) {
                return Some((char::from_u32(high)?, 6));
            }
            let low = unit(bytes.get(6..)?).filter(|low| (0xdc00..0xe000).contains(low))?;
            return Some((
                char::from_u32(0x10000 + ((high & 0x3ff) << 10 | low & 0x3ff))?,
                12,
            ));
        }
    };
    Some((short, 2))
}
