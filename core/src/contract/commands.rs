//! What a command takes and returns, and the checks on its arguments.

use core::fmt;

use super::list::{Item, List};
use crate::command::{Json, Text, Value, decimal, is_word};

/// A command, as the descriptor declares it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct CommandInfo<'a> {
    /// Its name on the wire.
    pub name: &'a str,
    /// The tier that it needs: `public`, `service` or `factory`.
    pub tier: &'a str,
    /// `ro` if it changes nothing; otherwise `attended`, `raw`, `bringup` or `unsafe`.
    pub safety: &'a str,
    /// The longest that the device takes, without the link.
    pub worst_ms: Option<u32>,
    /// Its arguments, in the order of the request line.
    pub args: List<'a, Arg<'a>>,
    /// The keys of a successful reply, beside `id` and `rc`.
    pub returns: List<'a, &'a str>,
}

impl<'a> CommandInfo<'a> {
    /// Whether it changes nothing on the device.
    pub fn is_read_only(&self) -> bool {
        self.safety == "ro"
    }

    /// How long to wait for the reply: twice `worst_ms`, and at least 4 s.
    pub fn deadline_ms(&self) -> u32 {
        self.worst_ms.unwrap_or(0).saturating_mul(2).max(4000)
    }

    /// Checks the number, types and ranges of positional arguments.
    pub fn check<'v>(
        &self,
        values: impl IntoIterator<Item = Value<'v>>,
    ) -> Result<(), ArgError<'a>> {
        let mut values = values.into_iter();
        for arg in self.args.iter() {
            match values.next() {
                Some(value) => arg.check(value).map(drop)?,
                None if arg.optional => {}
                None => return Err(ArgError::Missing(arg)),
            }
        }
        match values.next() {
            Some(_) => Err(ArgError::TooMany {
                most: self.args.len(),
            }),
            None => Ok(()),
        }
    }
}

/// One argument of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Arg<'a> {
    /// Its key on udp and tcp.
    pub name: &'a str,
    /// What it accepts.
    pub kind: ArgType<'a>,
    /// Whether it may be left out.
    pub optional: bool,
    /// The integer that the device uses when it is left out.
    pub default: Option<u64>,
}

/// The values that an argument accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum ArgType<'a> {
    /// An unsigned integer.
    Integer {
        /// The smallest value.
        min: u64,
        /// The largest value.
        max: u64,
    },
    /// One of these words.
    Enum(List<'a, &'a str>),
    /// Bytes, as pairs of hex digits.
    Hex {
        /// How many bytes, if that is fixed.
        bytes: Option<u32>,
    },
    /// A type that this library does not know, by name. Only the charset is checked.
    Other(&'a str),
}

impl<'a> Arg<'a> {
    /// Checks a value, and gives it in the argument's own type: digits become an integer.
    pub fn check<'v>(&self, value: Value<'v>) -> Result<Value<'v>, ArgError<'a>> {
        let value = match (self.kind, value) {
            (ArgType::Integer { .. }, Value::Text(text)) => {
                decimal(text).map_or(value, Value::Integer)
            }
            _ => value,
        };
        let is_valid = match (self.kind, value) {
            (ArgType::Integer { min, max }, Value::Integer(number)) => {
                min <= number && number <= max
            }
            (ArgType::Enum(words), Value::Text(text)) => words.iter().any(|word| word == text),
            (ArgType::Hex { bytes }, Value::Text(text)) => {
                !text.is_empty()
                    && text.len() % 2 == 0
                    && bytes.is_none_or(|bytes| text.len() / 2 == bytes as usize)
                    && text.bytes().all(|byte| byte.is_ascii_hexdigit())
            }
            (ArgType::Other(_), Value::Text(text)) => is_word(text),
            (ArgType::Other(_), Value::Integer(_)) => true,
            _ => false,
        };
        if is_valid {
            Ok(value)
        } else {
            Err(ArgError::Invalid(*self))
        }
    }
}

/// Read without serde, because checking a request must not be able to panic.
impl<'a> Item<'a> for Arg<'a> {
    fn read(_key: Option<Text<'a>>, json: Json<'a>) -> Option<Self> {
        let word = |key| json.get(key)?.as_text()?.as_word();
        let number_or = |key, absent| json.get(key).map_or(Some(absent), Json::as_u64);
        let integer = |widest: u64| {
            let (min, max) = (number_or("min", 0)?, number_or("max", widest)?.min(widest));
            (min <= max).then_some(ArgType::Integer { min, max })
        };
        let kind = match json.get("type")?.as_text()?.as_raw() {
            "u8" => integer(u8::MAX.into())?,
            "u16" => integer(u16::MAX.into())?,
            "u32" => integer(u32::MAX.into())?,
            "u64" => integer(u64::MAX)?,
            "enum" => ArgType::Enum(List::read(Some(json.get("of")?))?),
            "hex" => ArgType::Hex {
                bytes: match json.get("bytes") {
                    Some(bytes) => Some(bytes.as_u64()?.try_into().ok()?),
                    None => None,
                },
            },
            other => ArgType::Other(other),
        };
        Some(Self {
            name: word("name")?,
            kind,
            optional: json.get("optional").map_or(Some(false), Json::as_bool)?,
            default: json.get("default").and_then(Json::as_u64),
        })
    }
}

impl fmt::Display for ArgType<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer { min, max } => write!(f, "an integer from {min} to {max}"),
            Self::Enum(words) => words.iter().enumerate().try_for_each(|(index, word)| {
                write!(f, "{}{word}", if index == 0 { "one of " } else { ", " })
            }),
            Self::Hex { bytes: Some(bytes) } => write!(f, "{} hex digits", u64::from(*bytes) * 2),
            Self::Hex { bytes: None } => f.write_str("pairs of hex digits"),
            Self::Other(_) => f.write_str("letters, digits, `_`, `.` and `-`"),
        }
    }
}

/// Why arguments do not suit their command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum ArgError<'a> {
    /// A required argument was left out.
    Missing(Arg<'a>),
    /// A value has the wrong type or is out of range.
    Invalid(Arg<'a>),
    /// There are more values than arguments.
    TooMany {
        /// How many the command takes.
        most: usize,
    },
}

impl fmt::Display for ArgError<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(arg) => write!(f, "`{}` is missing: give {}", arg.name, arg.kind),
            Self::Invalid(arg) => write!(f, "`{}` must be {}", arg.name, arg.kind),
            Self::TooMany { most } => write!(f, "too many arguments: it takes at most {most}"),
        }
    }
}

impl core::error::Error for ArgError<'_> {}
