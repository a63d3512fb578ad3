//! The messages of the udp and tcp bindings, shared by client and server.
//!
//! A request is one [`Operation`] as JSON. Its answer is one [`Answer`] as JSON, except that a
//! stream read that succeeds is [`STREAM_DATA`] followed by the stream's bytes. On udp each is one
//! datagram; on tcp each follows its length.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::LinkError;
use crate::command::{Value as Word, write_request};
use crate::contract::ErrorToken;

/// The first byte of the answer to a stream read that succeeded.
pub const STREAM_DATA: u8 = 0x01;

/// The most that one udp datagram carries over IPv4.
pub const MAX_DATAGRAM_BYTES: usize = 65_507;

/// The longest JSON message that either side accepts.
pub const MAX_JSON_BYTES: usize = 65_535;

/// What a host asks of a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Operation<Name = String> {
    /// Asks for the device's [`Announcement`].
    Discover,
    /// Reads a register.
    RegRead {
        /// The register's name in the contract.
        name: Name,
    },
    /// Writes a register.
    RegWrite {
        /// The register's name in the contract.
        name: Name,
        /// The value, shifted to bit 0.
        value: u32,
    },
    /// Takes bytes that are waiting on a stream.
    StreamRead {
        /// The stream's name in the contract.
        name: Name,
        /// The most to return.
        max_bytes: u64,
    },
    /// Runs a command.
    Message {
        /// The command.
        req: Request,
    },
}

/// A device's JSON answer to an [`Operation`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Answer {
    /// Any operation was refused.
    Error {
        /// The contract's error token.
        err: String,
    },
    /// A register was read.
    Value {
        /// The value, shifted to bit 0.
        value: u32,
    },
    /// A command ran, or was refused by the command layer.
    Message {
        /// The command's reply.
        resp: Reply,
    },
    /// The device says who it is.
    Discovered(Announcement),
    /// A register was written.
    Written {
        /// Always true.
        ok: bool,
    },
}

/// One command, as every link takes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// Comes back in the reply.
    pub id: String,
    /// The command, such as `sys.hello`.
    pub name: String,
    /// The arguments by name: integers as numbers, everything else as strings. A host lists them
    /// in their declared order; those parsed from JSON are in no particular order.
    #[serde(default, with = "object")]
    pub args: Vec<(String, Value)>,
    /// Names the holder of the lease.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

impl Request {
    /// Writes the request as the console's line, which takes arguments by position, and gives its
    /// length.
    pub fn write_line(&self, line: &mut [u8]) -> Result<usize, LinkError> {
        let args = self.args.iter().map(|(_, value)| match value {
            Value::String(text) => Word::Text(text),
            // An empty word is refused.
            other => other.as_u64().map_or(Word::Text(""), Word::Integer),
        });
        write_request(&self.id, &self.name, args, line)
            .map_err(|error| LinkError::Protocol(error.to_string()))
    }

    /// Whether `reply` is this request's. A reply that was too large to send has no id.
    pub(crate) fn is_answered_by(&self, reply: &Reply) -> bool {
        let is = |key, text: &str| reply.get(key).is_some_and(|value| value == text);
        is("id", &self.id)
            || !reply.contains_key("id") && is("err", ErrorToken::ResponseTooLarge.name())
    }
}

/// A command's reply: `id`, `rc`, and either `err` or the keys that the command returns.
pub type Reply = Map<String, Value>;

/// The answer to `discover`, and the content of a discovery file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Announcement {
    /// The device's serial number.
    pub serial: String,
    /// Its maker.
    pub vendor: String,
    /// The family of devices that it behaves like.
    pub compatible: String,
    /// Its board type.
    pub board_id: u32,
    /// Its contract version, such as "0.7".
    pub kdi: String,
    /// "udp" or "tcp".
    pub transport: String,
    /// The address that it listens on.
    pub host: String,
    /// The port that it listens on.
    pub port: u16,
}

/// The folder where software devices announce themselves, with one `*.json` file each.
pub fn discovery_dir() -> PathBuf {
    match std::env::var_os("KDI_DISCOVERY_DIR") {
        Some(dir) if !dir.is_empty() => dir.into(),
        _ => std::env::temp_dir().join("kdi-discovery"),
    }
}

/// Writes one tcp message. Give it a buffered writer, or a socket with `TCP_NODELAY`.
pub fn write_message(writer: &mut impl Write, message: &[u8]) -> io::Result<()> {
    let length = u32::try_from(message.len()).map_err(io::Error::other)?;
    writer.write_all(&length.to_be_bytes())?;
    writer.write_all(message)
}

/// Reads one tcp message into `message`, and refuses one longer than `limit` without reading it.
pub fn read_message(reader: &mut impl Read, message: &mut Vec<u8>, limit: usize) -> io::Result<()> {
    let mut prefix = [0; 4];
    reader.read_exact(&mut prefix)?;
    message.resize(message_length(prefix, limit)?, 0);
    reader.read_exact(message)
}

pub(super) fn message_length(prefix: [u8; 4], limit: usize) -> io::Result<usize> {
    let length = u32::from_be_bytes(prefix) as usize;
    if length > limit {
        let why = format!("a message of {length} bytes is over the limit of {limit}");
        return Err(io::Error::new(io::ErrorKind::InvalidData, why));
    }
    Ok(length)
}

/// Ordered pairs as a JSON object.
mod object {
    use serde::{Deserialize, Deserializer, Serializer};
    use serde_json::{Map, Value};

    type Pairs = Vec<(String, Value)>;

    pub fn serialize<S: Serializer>(pairs: &Pairs, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Pairs, D::Error> {
        let object = Option::<Map<String, Value>>::deserialize(deserializer)?;
        Ok(object.into_iter().flatten().collect())
    }
}
