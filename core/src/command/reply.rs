//! Replies: a sentinel, three hex digits of length and a JSON object, amid other console output.

use super::{Json, Text, WriteError, hex_digit, hexadecimal, put};
use crate::contract::ErrorToken;

/// The longest body that a device of contract 0.7 sends.
pub const MAX_BODY_BYTES: usize = 480;
/// The longest reply that the framing can express, and so the most that a scan leaves unconsumed.
pub const MAX_REPLY_BYTES: usize = 4 + 0xfff;

const SENTINEL: u8 = 0x1e;
pub(super) const TOO_LARGE: &[u8] = br#"{"rc":-7,"err":"response_too_large"}"#;

/// A reply's body: a JSON object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Reply<'a>(Json<'a>);

impl<'a> Reply<'a> {
    /// Reads a body without its framing.
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        Json::parse(body)
            .ok()
            .filter(|json| json.is_object())
            .map(Self)
    }

    /// The body's text.
    pub fn body(&self) -> &'a str {
        self.0.as_raw()
    }

    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<Json<'a>> {
        self.0.get(key)
    }

    /// The id of the request that it answers.
    pub fn id(&self) -> Option<Text<'a>> {
        self.get("id")?.as_text()
    }

    /// The return code: 0 on success. A reply without one is malformed, not successful.
    pub fn rc(&self) -> Option<i32> {
        self.get("rc")?.as_i64()?.try_into().ok()
    }

    /// The error token of a refusal.
    pub fn err(&self) -> Option<Text<'a>> {
        self.get("err")?.as_text()
    }

    fn is_anonymous_overflow(&self) -> bool {
        let token = const { ErrorToken::ResponseTooLarge.name() };
        self.get("id").is_none() && self.err().is_some_and(|err| err == token)
    }
}

/// What [`find_reply`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Scan<'a> {
    /// The answer, if it has arrived.
    pub reply: Option<Reply<'a>>,
    /// The bytes that can be dropped. Keep the rest, append the next read and scan again.
    pub consumed: usize,
}

/// Looks for the answer to request `id` in console text.
///
/// Banners, replies to other requests and bodies that are cut short or malformed are passed over.
/// A `response_too_large` without an id is the answer unless a reply with the id is there too.
pub fn find_reply<'a>(console: &'a [u8], id: &str) -> Scan<'a> {
    let is_sentinel = |byte: &u8| *byte == SENTINEL;
    let mut overflow = None;
    let mut consumed = console.len();
    let mut next = console.iter().position(is_sentinel);
    while let Some(start) = next {
        // JSON cannot hold the sentinel, so a reply that meets the next one was cut short.
        let rest = console.get(start + 1..).unwrap_or_default();
        let length = rest.iter().position(is_sentinel);
        next = length.map(|length| start + 1 + length);
        match unframe(rest.get(..length.unwrap_or(rest.len())).unwrap_or_default()) {
            Framing::Whole(body) => {
                let reply = Reply::parse(body);
                let scan = Scan {
                    reply,
                    consumed: start + 4 + body.len(),
                };
                match reply {
                    Some(reply) if reply.id().is_some_and(|echo| echo == id) => return scan,
                    Some(reply) if reply.is_anonymous_overflow() => overflow = Some(scan),
                    _ => {}
                }
            }
            Framing::Partial if next.is_none() => consumed = start,
            Framing::Partial | Framing::Noise => {}
        }
    }
    overflow.unwrap_or(Scan {
        reply: None,
        consumed,
    })
}

enum Framing<'a> {
    Whole(&'a [u8]),
    Partial,
    Noise,
}

fn unframe(after_sentinel: &[u8]) -> Framing<'_> {
    let Some((digits, rest)) = after_sentinel.split_first_chunk::<3>() else {
        return Framing::Partial;
    };
    match hexadecimal(digits) {
        Some(length) if !digits.iter().any(u8::is_ascii_uppercase) => rest
            .get(..length as usize)
            .map_or(Framing::Partial, Framing::Whole),
        _ => Framing::Noise,
    }
}

/// Frames a reply's body into `out` and returns the length. On an error nothing is written.
///
/// A body over [`MAX_BODY_BYTES`] is replaced by `response_too_large`, as the contract requires.
pub fn write_reply(body: &[u8], out: &mut [u8]) -> Result<usize, WriteError> {
    if Reply::parse(body).is_none() {
        return Err(WriteError::NotAnObject);
    }
    match body.len() > MAX_BODY_BYTES {
        true => frame_body(TOO_LARGE, out),
        false => frame_body(body, out),
    }
}

pub(super) fn frame_body(body: &[u8], mut out: &mut [u8]) -> Result<usize, WriteError> {
    let needed = 4 + body.len();
    if needed > out.len() {
        return Err(WriteError::BufferTooSmall { needed });
    }
    let digit = |shift: u32| hex_digit((body.len() >> shift) as u8);
    put(&mut out, &[SENTINEL, digit(8), digit(4), digit(0)]);
    put(&mut out, body);
    Ok(needed)
}
