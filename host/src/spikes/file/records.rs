//! The records of a table: lines, joined where a quoted field holds a line break.
//!
//! The `csv` crate knows no runs of spaces, needs the separator before it has seen the header, and
//! lets one open quote swallow all later rows.

use std::io::BufRead;

use super::{FileError, invalid};

const MAX_RECORD_BYTES: usize = 1 << 16;

/// What may part the fields. A space stands for any run of spaces and tabs.
pub(super) const SEPARATORS: [u8; 5] = *b",;\t| ";

pub(super) struct Records<'a> {
    text: &'a mut dyn BufRead,
    /// The present record, without its ending.
    pub record: Vec<u8>,
    /// The line on which it starts, as an editor counts.
    pub line: u64,
    lines_read: u64,
    after_return: bool,
}

impl<'a> Records<'a> {
    pub(super) fn new(text: &'a mut dyn BufRead) -> Self {
        Self {
            text,
            record: Vec::new(),
            line: 0,
            lines_read: 0,
            after_return: false,
        }
    }

    /// Moves to the next record, if there is one. A quote counts only where a field starts.
    pub(super) fn advance(&mut self, separators: &[u8]) -> Result<bool, FileError> {
        self.record.clear();
        self.line = self.lines_read + 1;
        if !self.append_line()? {
            return Ok(false);
        }
        let mut from = 0;
        while !is_comment(&self.record)
            && let Some(quote) = memchr::memchr(b'"', &self.record[from..])
        {
            let mut before = self.record[..from + quote].iter().rev();
            let previous = before.find(|byte| **byte != b' ' || separators.contains(byte));
            from += quote + 1;
            if previous.is_none_or(|byte| separators.contains(byte)) {
                from = self.close_quote(from, separators)?;
            }
        }
        Ok(true)
    }

    /// Takes in lines until the quote before `from` is closed, and returns the index after that.
    fn close_quote(&mut self, mut from: usize, separators: &[u8]) -> Result<usize, FileError> {
        let first_line = self.lines_read;
        loop {
            if let Some(end) = past_closing_quote(&self.record, from) {
                let next = self.record[end..].iter().find(|byte| **byte != b' ');
                let ends_field = next.is_none_or(|byte| separators.contains(byte));
                if self.lines_read == first_line || ends_field || separators == b" " {
                    return Ok(end);
                }
                break;
            }
            from = self.record.len();
            self.record.push(b'\n');
            if !self.append_line()? {
                break;
            }
        }
        let problem = "a field opens with a quote that is not closed at its end";
        Err(invalid(format!("line {first_line}"), problem))
    }

    /// Appends the next line, if there is one. Lines end in LF, CRLF or CR.
    fn append_line(&mut self) -> Result<bool, FileError> {
        let length_before = self.record.len();
        self.lines_read += 1;
        loop {
            let bytes = self.text.fill_buf()?;
            let Some(&first) = bytes.first() else {
                return Ok(self.record.len() > length_before);
            };
            let start = usize::from(self.after_return && first == b'\n');
            let rest = &bytes[start..];
            let end = memchr::memchr2(b'\n', b'\r', rest);
            (self.record).extend_from_slice(&rest[..end.unwrap_or(rest.len())]);
            self.after_return = end.is_some_and(|end| rest[end] == b'\r');
            let used = end.map_or(bytes.len(), |end| start + end + 1);
            self.text.consume(used);
            if self.record.len() > MAX_RECORD_BYTES {
                let cause = match length_before {
                    0 => "it is",
                    _ => "a quote is not closed, or the row is",
                };
                let problem = format!("{cause} longer than {MAX_RECORD_BYTES} bytes");
                return Err(invalid(format!("line {}", self.line), problem));
            } else if end.is_some() {
                return Ok(true);
            }
        }
    }
}

/// A spreadsheet's `#N/A` or `#REF!` is a bad value, and no comment.
pub(super) fn is_comment(record: &[u8]) -> bool {
    const ERRORS: [&str; 7] = ["N/A", "REF!", "VALUE!", "NAME?", "DIV/0!", "NUM!", "NULL!"];
    match record.trim_ascii_start() {
        [b'#' | b'%', rest @ ..] => !ERRORS.iter().any(|name| rest.starts_with(name.as_bytes())),
        _ => false,
    }
}

/// The index after the first quote from `from` on that is not doubled.
fn past_closing_quote(text: &[u8], mut from: usize) -> Option<usize> {
    loop {
        from += memchr::memchr(b'"', &text[from..])? + 1;
        if text.get(from) != Some(&b'"') {
            return Some(from);
        }
        from += 1;
    }
}

/// The fields of a record, without the space and the quotes around them.
#[inline]
pub(super) fn split(record: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let other_separator = if separator == b' ' { b'\t' } else { separator };
    let mut rest = Some(record);
    std::iter::from_fn(move || {
        let mut text = rest?;
        while let [blank @ (b' ' | b'\t'), after @ ..] = text
            && (*blank, separator) != (b'\t', b'\t')
        {
            text = after;
        }
        let quoted = match text {
            [] if separator == b' ' => return None,
            [b'"', ..] => past_closing_quote(text, 1).unwrap_or(0),
            _ => 0,
        };
        let is_end = |&byte: &u8| byte == separator || byte == other_separator;
        let end = (text[quoted..].iter().position(is_end)).map(|end| quoted + end);
        rest = end.map(|end| &text[end + 1..]);
        Some(match text[..end.unwrap_or(text.len())].trim_ascii_end() {
            [b'"', inner @ .., b'"'] => inner.trim_ascii(),
            plain => plain,
        })
    })
}
