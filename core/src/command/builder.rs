//! Builds replies that are valid whatever the caller does.

use super::reply::{TOO_LARGE, frame_body};
use super::syntax::Cursor;
use super::{MAX_BODY_BYTES, MAX_LINE_BYTES, Value, WriteError, hex_digit, is_word, put};
use crate::contract::{Command, ErrorToken};

/// The reply itself, and three levels within it.
const MAX_DEPTH: usize = 4;

/// One value of a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum ReplyValue<'a> {
    /// A number.
    Integer(u64),
    /// `true` or `false`.
    Bool(bool),
    /// A string, which is escaped as it needs.
    Text(&'a str),
    /// The start of an array, which takes the values up to [`ReplyBuilder::leave`].
    Array,
    /// The start of an object, likewise.
    Object,
}

/// Builds one reply: a JSON object with the request's `id` and an `rc`.
///
/// One that grows too long becomes `response_too_large`, which has no `id`. After a mistake it
/// becomes the refusal `internal`, whose `why` names the first: `bad_key`, `repeated_key`,
/// `bad_nesting`, or `missing_key` if it lacks a key that the command declares.
///
/// ```
/// use kdi_core::command::{ReplyBuilder, ReplyValue};
///
/// let mut reply = ReplyBuilder::new();
/// reply.begin("7", "adio.fb")?;
/// reply.add(Some("slot"), ReplyValue::Integer(2));
/// reply.add(Some("fb"), ReplyValue::Integer(1));
/// let mut out = [0; 64];
/// let length = reply.finish(&mut out)?;
/// assert_eq!(&out[..length], b"\x1e021{\"id\":\"7\",\"rc\":0,\"slot\":2,\"fb\":1}");
/// # Ok::<(), kdi_core::command::WriteError>(())
/// ```
#[derive(Clone, Debug)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct ReplyBuilder {
    body: [u8; MAX_BODY_BYTES],
    /// Exceeds the length of `body` if the reply is too long.
    len: usize,
    /// Where each open array or object begins, the reply's own first.
    open: [u16; MAX_DEPTH],
    depth: usize,
    id_end: usize,
    /// The command whose declared keys the reply must have.
    command: Option<Command>,
    /// Whether the body is the `internal` refusal, which further calls leave alone.
    has_failed: bool,
}

impl ReplyBuilder {
    /// A builder with no reply yet. Replies are begun in place, because firmware's stack is small.
    pub const fn new() -> Self {
        Self {
            body: [0; _],
            len: 0,
            open: [0; _],
            depth: 0,
            id_end: 0,
            command: None,
            has_failed: false,
        }
    }

    /// Begins the reply to a command that succeeded, which need not be a published one. Any earlier
    /// reply is dropped, even on an error.
    pub fn begin(&mut self, id: &str, name: &str) -> Result<(), WriteError> {
        self.restart(id, Command::from_name(name))?;
        self.write(br#","rc":0"#);
        Ok(())
    }

    /// Begins a refusal, likewise.
    pub fn begin_refusal(&mut self, id: &str, token: ErrorToken) -> Result<(), WriteError> {
        self.restart(id, None)?;
        self.write_refusal(token);
        Ok(())
    }

    /// Adds a value to the array or object that is open. In an object it needs a `key` in the
    /// request line's charset, and in an array none.
    pub fn add(&mut self, key: Option<&str>, value: ReplyValue) {
        let Some(siblings) = self.open_text() else {
            return;
        };
        let (is_first, in_object) = (siblings.len() == 1, siblings.first() == Some(&b'{'));
        match key {
            _ if key.is_some() != in_object => return self.fail("bad_key"),
            Some(key) if !is_word(key) || self.depth == 1 && key == "err" => {
                return self.fail("bad_key");
            }
            Some(key) if has_key(siblings, key) => return self.fail("repeated_key"),
            _ => {}
        }
        if !is_first {
            self.write(b",");
        }
        if let Some(key) = key {
            self.write_string(key);
            self.write(b":");
        }
        match value {
            ReplyValue::Integer(number) => self.write(Value::Integer(number).spell(&mut [0; _])),
            ReplyValue::Bool(true) => self.write(b"true"),
            ReplyValue::Bool(false) => self.write(b"false"),
            ReplyValue::Text(text) => self.write_string(text),
            ReplyValue::Array => self.enter(b"["),
            ReplyValue::Object => self.enter(b"{"),
        }
    }

    /// Ends the innermost array or object.
    pub fn leave(&mut self) {
        match self.open_text() {
            Some(_) if self.depth == 1 => self.fail("bad_nesting"),
            Some(_) => self.close(),
            None => {}
        }
    }

    /// Makes the reply the refusal `internal`, for a mistake that the caller has found itself. An
    /// earlier mistake stands.
    pub fn note_mistake(&mut self, why: &str) {
        if self.open_text().is_some() {
            self.fail(why);
        }
    }

    /// Ends whatever is open, frames the reply into `out` and returns its length. After a buffer
    /// that was too small, it can be called again. With no reply begun, the error is `UnsafeId`.
    pub fn finish(&mut self, out: &mut [u8]) -> Result<usize, WriteError> {
        if self.len == 0 {
            return Err(WriteError::UnsafeId);
        }
        while self.depth > 1 {
            self.close();
        }
        if let (Some(members), Some(command)) = (self.open_text(), self.command)
            && !command
                .info()
                .returns
                .table()
                .iter()
                .all(|key| has_key(members, key))
        {
            self.fail("missing_key");
        }
        if self.depth == 1 {
            self.close();
        }
        frame_body(self.body.get(..self.len).unwrap_or(TOO_LARGE), out)
    }

    fn restart(&mut self, id: &str, command: Option<Command>) -> Result<(), WriteError> {
        (self.len, self.depth, self.command, self.has_failed) = (0, 0, command, false);
        // A longer one cannot have come in a request, and would leave no room for a refusal.
        if !is_word(id) || id.len() > MAX_LINE_BYTES {
            return Err(WriteError::UnsafeId);
        }
        self.enter(b"{");
        self.write(br#""id":"#);
        self.write_string(id);
        self.id_end = self.len;
        Ok(())
    }

    /// The innermost open array or object so far, unless the reply can no longer change.
    fn open_text(&self) -> Option<&[u8]> {
        let start = *self.open.get(self.depth.checked_sub(1)?)?;
        let text = self.body.get(start.into()..self.len);
        text.filter(|_| !self.has_failed)
    }

    fn enter(&mut self, bracket: &[u8]) {
        let Some(start) = self.open.get_mut(self.depth) else {
            return self.fail("bad_nesting");
        };
        (*start, self.depth) = (self.len as u16, self.depth + 1);
        self.write(bracket);
    }

    fn close(&mut self) {
        self.depth -= 1;
        let start = self.open.get(self.depth).copied().unwrap_or(0);
        match self.body.get(usize::from(start)) {
            Some(b'[') => self.write(b"]"),
            _ => self.write(b"}"),
        }
    }

    fn fail(&mut self, why: &str) {
        (self.len, self.depth, self.has_failed) = (self.id_end, 1, true);
        self.write_refusal(ErrorToken::Internal);
        self.write(br#","why":"#);
        self.write_string(why);
    }

    fn write_refusal(&mut self, token: ErrorToken) {
        self.write(br#","rc":-1,"err":"#);
        self.write_string(token.name());
    }

    fn write_string(&mut self, text: &str) {
        self.write(b"\"");
        for byte in text.bytes() {
            match byte {
                b'"' | b'\\' => self.write(&[b'\\', byte]),
                ..b' ' => self.write(&[
                    b'\\',
                    b'u',
                    b'0',
                    b'0',
                    hex_digit(byte >> 4),
                    hex_digit(byte),
                ]),
                _ => self.write(&[byte]),
            }
        }
        self.write(b"\"");
    }

    #[inline(never)]
    fn write(&mut self, bytes: &[u8]) {
        put(
            &mut self.body.get_mut(self.len..).unwrap_or_default(),
            bytes,
        );
        self.len = self.len.saturating_add(bytes.len());
    }
}

impl Default for ReplyBuilder {
    fn default() -> Self {
        Self::new()
    }
}

/// `object` has whole members, and has not been closed.
fn has_key(object: &[u8], key: &str) -> bool {
    let mut cursor = Cursor::new(str::from_utf8(object).unwrap_or_default());
    while (cursor.punctuation(b'{') || cursor.punctuation(b','))
        && let Ok(found) = cursor.key()
    {
        if found == key {
            return true;
        }
        let _ = cursor.value();
    }
    false
}
