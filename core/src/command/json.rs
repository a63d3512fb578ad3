//! A borrowed view of JSON, for callers that have no allocator and must not panic.

use core::fmt::{self, Write};

use super::syntax::{Cursor, JsonError, escape};
use super::{decimal, is_word};

/// One well-formed JSON value, read in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    pub(crate) const NULL: Self = Self("null");

    /// Checks that `bytes` are exactly one value.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, JsonError> {
        let text = str::from_utf8(bytes).map_err(|error| JsonError::Malformed {
            offset: error.valid_up_to(),
        })?;
        let mut cursor = Cursor::new(text);
        let value = cursor.value()?;
        cursor.end().map(|()| Self(value))
    }

    /// The value as it was written.
    pub fn as_raw(self) -> &'a str {
        self.0
    }

    /// Whether it is an object.
    pub fn is_object(self) -> bool {
        self.0.as_bytes().first() == Some(&b'{')
    }

    /// Whether it is an array.
    pub fn is_array(self) -> bool {
        self.0.as_bytes().first() == Some(&b'[')
    }

    /// The value, if it is `true` or `false`.
    pub fn as_bool(self) -> Option<bool> {
        match self.0 {
            "true" => Some(true),
            "false" => Some(false),
            _ => None,
        }
    }

    /// The value, if it is an integer that fits. All 64 bits are kept.
    pub fn as_u64(self) -> Option<u64> {
        decimal(self.0)
    }

    /// The value, if it is an integer that fits.
    pub fn as_i64(self) -> Option<i64> {
        match self.0.as_bytes().first()? {
            b'-' => 0i64.checked_sub_unsigned(decimal(self.0.get(1..)?)?),
            _ => decimal(self.0)?.try_into().ok(),
        }
    }

    /// The value, if it is a string.
    pub fn as_text(self) -> Option<Text<'a>> {
        match self.0.as_bytes() {
            [b'"', contents @ .., b'"'] => self.0.get(1..1 + contents.len()).map(Text),
            _ => None,
        }
    }

    /// An object's value for `key`: the last, if the key is repeated.
    pub fn get(self, key: &str) -> Option<Self> {
        self.members()
            .filter(|(name, _)| *name == key)
            .last()
            .map(|(_, value)| value)
    }

    /// An object's keys and values. Any other value has none.
    pub fn members(self) -> impl Iterator<Item = (Text<'a>, Self)> + Clone {
        self.children()
            .filter_map(|(key, value)| Some((key?, value)))
    }

    /// An array's elements. Any other value has none.
    pub fn elements(self) -> impl Iterator<Item = Self> + Clone {
        self.children()
            .filter_map(|(key, value)| key.is_none().then_some(value))
    }

    /// An object's members, or an array's elements without keys.
    pub(crate) fn children(self) -> impl Iterator<Item = (Option<Text<'a>>, Self)> + Clone {
        let mut cursor = Cursor::new(self.0);
        let is_object = cursor.punctuation(b'{');
        let mut has_more = is_object || cursor.punctuation(b'[');
        core::iter::from_fn(move || {
            if !core::mem::take(&mut has_more) {
                return None;
            }
            let key = if is_object {
                Some(Text(cursor.key().ok()?))
            } else {
                None
            };
            let value = Self(cursor.value().ok()?);
            has_more = cursor.punctuation(b',');
            Some((key, value))
        })
    }
}

/// A JSON string. It compares with a `&str`, and displays, with its escapes resolved.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Text<'a>(&'a str);

impl<'a> Text<'a> {
    /// What is between the quotes, with escapes as they were written.
    pub fn as_raw(self) -> &'a str {
        self.0
    }

    /// The string, if it is written in the request line's charset.
    pub(crate) fn as_word(self) -> Option<&'a str> {
        is_word(self.0).then_some(self.0)
    }

    /// Its characters, with escapes resolved.
    pub fn chars(self) -> impl Iterator<Item = char> + Clone {
        let mut rest = self.0;
        core::iter::from_fn(move || {
            let plain = || rest.chars().next().map(|plain| (plain, plain.len_utf8()));
            let (character, length) = escape(rest.as_bytes()).or_else(plain)?;
            rest = rest.get(length..)?;
            Some(character)
        })
    }
}

impl PartialEq<&str> for Text<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.chars().eq(other.chars())
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.chars()
            .try_for_each(|character| f.write_char(character))
    }
}
