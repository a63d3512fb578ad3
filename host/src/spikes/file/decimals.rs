//! Numbers in a table, with a decimal point or a decimal comma.

use super::fields;

/// Which mark a table has used so far. Only the whole table can say what `1,250` is.
#[derive(Default)]
pub(super) struct Decimals {
    has_point: bool,
    has_comma: bool,
    /// A comma was seen that cannot be a mark of thousands.
    comma_is_decimal: bool,
    /// The line and the text of the first time whose comma could be either.
    doubtful: Option<(u64, String)>,
    with_point: Vec<u8>,
}

impl Decimals {
    /// Semicolons between the fields are there because the comma is decimal.
    pub(super) fn new(separator: u8) -> Self {
        Self {
            comma_is_decimal: separator == b';',
            ..Self::default()
        }
    }

    #[inline]
    pub(super) fn id(&mut self, text: &[u8]) -> Result<u64, String> {
        self.note_marks(text)?;
        fields::id_from_text(text)
    }

    #[inline]
    pub(super) fn time(&mut self, text: &[u8], line: u64) -> Result<f64, String> {
        if !self.note_marks(text)? {
            return fields::time_from_text(text);
        }
        if !could_be_thousands(text) {
            self.comma_is_decimal = true;
        } else if self.doubtful.is_none() {
            self.doubtful = Some((line, fields::quoted(text)));
        }
        self.with_point.clear();
        let to_point = |&byte: &u8| if byte == b',' { b'.' } else { byte };
        self.with_point.extend(text.iter().map(to_point));
        fields::time_from_text(&self.with_point).map_err(|_| fields::bad_time(fields::quoted(text)))
    }

    /// Whether `text` has a comma.
    #[inline]
    fn note_marks(&mut self, text: &[u8]) -> Result<bool, String> {
        let mut comma = false;
        for &byte in text {
            comma |= byte == b',';
            self.has_point |= byte == b'.';
        }
        self.has_comma |= comma;
        if self.has_comma && self.has_point {
            return Err(format!(
                "with {}, the numbers have both points and commas: save them with one decimal \
                 mark, and none for thousands",
                fields::quoted(text)
            ));
        }
        Ok(comma)
    }

    /// At the end of the table: the line and the problem, if its commas are still in doubt.
    pub(super) fn doubt(self) -> Option<(u64, String)> {
        let (line, time) = self.doubtful.filter(|_| !self.comma_is_decimal)?;
        let problem = format!(
            "the comma in the time {time} could mark decimals or thousands: save the table with \
             decimal points, or with `;` between its fields"
        );
        Some((line, problem))
    }
}

fn could_be_thousands(text: &[u8]) -> bool {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    matches!(digits, [b'1'..=b'9', .., b',', _, _, _] if digits.len() <= 7)
}
