//! The request line: `kdi <id> <name> <arg>*` and a carriage return.

use core::fmt;

use super::{WriteError, put};

/// The longest request line, with its terminator: the size of the firmware's line buffer.
pub const MAX_LINE_BYTES: usize = 256;

const TAG: &str = "kdi";

/// Whether `text` may go on the wire as an id, a name or an argument: `[A-Za-z0-9_.-]+`.
///
/// The console is also a shell, so any other byte could run a second command or forge a reply.
pub fn is_word(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-');
    !text.is_empty() && text.bytes().all(is_allowed)
}

/// The value of an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum Value<'a> {
    /// Sent in decimal on usb3, and as a number on udp and tcp.
    Integer(u64),
    /// A word of an `enum`, or `hex` digits.
    Text(&'a str),
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl From<u64> for Value<'_> {
    fn from(number: u64) -> Self {
        Self::Integer(number)
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Value<'_> {
    pub(super) fn spell<'b>(&'b self, digits: &'b mut [u8; 20]) -> &'b [u8] {
        let mut rest = match *self {
            Self::Text(text) => return text.as_bytes(),
            Self::Integer(number) => number,
        };
        let mut start = 0;
        for (index, digit) in digits.iter_mut().enumerate().rev() {
            *digit = b'0' + (rest % 10) as u8;
            rest /= 10;
            if rest == 0 {
                start = index;
                break;
            }
        }
        digits.get(start..).unwrap_or_default()
    }
}

/// Writes a request line to `out` and returns its length. On an error nothing is written.
///
/// Types and ranges are for [`CommandInfo::check`](crate::contract::CommandInfo::check).
pub fn write_request<'a>(
    id: &str,
    name: &str,
    args: impl IntoIterator<Item = Value<'a>> + Clone,
    mut out: &mut [u8],
) -> Result<usize, WriteError> {
    if !is_word(id) {
        return Err(WriteError::UnsafeId);
    }
    if !is_word(name) {
        return Err(WriteError::UnsafeName);
    }
    let mut digits = [0; 20];
    let mut needed = (TAG.len() + 3 + id.len()).saturating_add(name.len());
    for (index, arg) in args.clone().into_iter().enumerate() {
        if matches!(arg, Value::Text(text) if !is_word(text)) {
            return Err(WriteError::UnsafeArg { index });
        }
        needed = needed.saturating_add(1 + arg.spell(&mut digits).len());
    }
    if needed > MAX_LINE_BYTES {
        return Err(WriteError::LineTooLong);
    }
    if needed > out.len() {
        return Err(WriteError::BufferTooSmall { needed });
    }
    for part in [TAG, " ", id, " ", name] {
        put(&mut out, part.as_bytes());
    }
    for arg in args {
        put(&mut out, b" ");
        put(&mut out, arg.spell(&mut digits));
    }
    put(&mut out, b"\r");
    Ok(needed)
}

/// A request line, as a device sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Request<'a> {
    /// What the reply must echo.
    pub id: &'a str,
    /// The command.
    pub name: &'a str,
    args: Words<'a>,
}

impl<'a> Request<'a> {
    /// Reads one line, with or without its terminator. `None` means that it is not a request.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let line = line.trim_ascii();
        if line.len() >= MAX_LINE_BYTES {
            return None;
        }
        let mut words = Words(str::from_utf8(line).ok()?);
        if !words.clone().all(is_word) || words.next()? != TAG {
            return None;
        }
        Some(Self {
            id: words.next()?,
            name: words.next()?,
            args: words,
        })
    }

    /// The arguments, as text. [`Arg::check`](crate::contract::Arg::check) gives each its type.
    pub fn args(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        self.args
    }
}

/// Text split at runs of spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
struct Words<'a>(&'a str);

impl<'a> Iterator for Words<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let text = self
            .0
            .get(self.0.bytes().position(|byte| byte != b' ')?..)?;
        let length = text.bytes().take_while(|&byte| byte != b' ').count();
        let (word, rest) = text.split_at_checked(length)?;
        self.0 = rest;
        Some(word)
    }
}
