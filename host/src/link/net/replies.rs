//! Parses what a udp or tcp device answers.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::link::wire::{MAX_JSON_BYTES, STREAM_DATA};
use crate::link::{LinkError, Reply};

// One shape for each operation, because a newer device may add any key, even another shape's.
#[derive(Deserialize)]
pub(super) struct ReadReply {
    pub(super) value: u32,
}

#[derive(Deserialize)]
pub(super) struct WriteReply {
    pub(super) ok: bool,
}

#[derive(Deserialize)]
pub(super) struct CommandReply {
    pub(super) resp: Reply,
}

/// Reads a JSON reply of one shape, or the refusal that any operation may get instead.
pub(super) fn parse<T: DeserializeOwned>(reply: &[u8]) -> Result<T, LinkError> {
    #[derive(Deserialize)]
    struct MaybeRefusal {
        err: Option<String>,
    }

    if reply.len() > MAX_JSON_BYTES {
        let why = format!("a reply is longer than {MAX_JSON_BYTES} bytes");
        return Err(LinkError::Protocol(why));
    }
    match serde_json::from_slice::<MaybeRefusal>(reply)
        .map_err(malformed)?
        .err
    {
        Some(token) => Err(LinkError::Refused(token)),
        None => serde_json::from_slice(reply).map_err(malformed),
    }
}

pub(super) fn malformed(error: serde_json::Error) -> LinkError {
    LinkError::Protocol(format!("a reply is malformed: {error}"))
}

/// The bytes in the reply to a stream read that asked for `most`.
pub(super) fn stream_data(reply: &[u8], most: usize) -> Result<&[u8], LinkError> {
    let why = match reply {
        [STREAM_DATA, data @ ..] if data.len() <= most => return Ok(data),
        [STREAM_DATA, ..] => "a stream read got more than it asked for",
        other => parse::<Reply>(other).map(|_| "a stream read got another kind of reply")?,
    };
    Err(LinkError::Protocol(why.into()))
}
