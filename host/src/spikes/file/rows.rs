//! The lines of a table, numbered as an editor numbers them.
//!
//! The `csv` crate miscounts lines after CRLF, and lets one open quote swallow all later rows.

use std::fmt::Display;
use std::io::BufRead;

use super::{FileError, invalid};

const MAX_LINE_BYTES: usize = 1 << 16;

pub(super) struct Lines<'a> {
    text: &'a mut dyn BufRead,
    /// The present line, without its ending.
    pub line: Vec<u8>,
    number: u64,
    after_return: bool,
}

impl<'a> Lines<'a> {
    pub(super) fn new(text: &'a mut dyn BufRead) -> Self {
        Self {
            text,
            line: Vec::new(),
            number: 0,
            after_return: false,
        }
    }

    /// An error on the present line.
    pub(super) fn error(&self, problem: impl Display) -> FileError {
        invalid(format!("line {}", self.number), problem)
    }

    /// Moves to the next line, if there is one. Lines end in LF, CRLF or CR.
    pub(super) fn advance(&mut self) -> Result<bool, FileError> {
        self.line.clear();
        self.number += 1;
        loop {
            let bytes = self.text.fill_buf()?;
            let Some(&first) = bytes.first() else {
                return Ok(!self.line.is_empty());
            };
            let start = usize::from(self.after_return && first == b'\n');
            let rest = &bytes[start..];
            let end = memchr::memchr2(b'\n', b'\r', rest);
            self.line
                .extend_from_slice(&rest[..end.unwrap_or(rest.len())]);
            self.after_return = end.is_some_and(|end| rest[end] == b'\r');
            let used = end.map_or(bytes.len(), |end| start + end + 1);
            self.text.consume(used);
            if self.line.len() > MAX_LINE_BYTES {
                return Err(self.error(format!("it is longer than {MAX_LINE_BYTES} bytes")));
            } else if end.is_some() {
                return Ok(true);
            }
        }
    }
}

/// The fields of a line, without the space and the quotes around them.
pub(super) fn split(line: &[u8], delimiter: u8) -> impl Iterator<Item = &[u8]> {
    let mut quoted = false;
    let ends_field = move |&byte: &u8| {
        quoted ^= byte == b'"';
        byte == delimiter && !quoted
    };
    line.split(ends_field)
        .filter(move |field| delimiter != b' ' || !field.is_empty())
        .map(|field| match field.trim_ascii() {
            [b'"', inner @ .., b'"'] => inner.trim_ascii(),
            plain => plain,
        })
}
