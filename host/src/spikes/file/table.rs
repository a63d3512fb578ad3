//! Spikes as a table: any titles and comments, a header such as `node_id,time_ms`, and a spike a row.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Write};

use super::decimals::Decimals;
use super::records::{Records, SEPARATORS, is_comment, split};
use super::{Columns, FileError, ReadOptions, Sink, SpikeFile, invalid};
use crate::spikes::{Spike, SpikeTrain, Units};

/// The header must be among the first lines, which leaves room for titles and comments.
const MAX_HEADER_LINE: u64 = 1000;
/// The line that stands for the header in Blue Brain's `out.dat`.
const SCATTER: &[u8] = b"/scatter";

struct Header {
    columns: Columns,
    separator: u8,
    /// As written, since it comes again where tables were joined.
    text: Vec<u8>,
}

fn unclear_columns(line: u64, problem: impl Into<String>) -> FileError {
    let problem = problem.into();
    FileError::Columns { line, problem }
}

/// Finds the header, and stops at the first row. The record is empty if there is none.
///
/// Titles and comments can name an id and a time too, so the header is the last line that does.
/// Columns that are `given` take its place, and `usual` ones stand in if there is none.
fn find_header(
    records: &mut Records,
    given: Option<&Columns>,
    usual: Option<&Columns>,
) -> Result<Header, FileError> {
    let mut last: Option<Result<Header, FileError>> = None;
    let headless = |columns: &Columns, separator| Header {
        columns: columns.clone(),
        separator,
        text: Vec::new(),
    };
    while records.advance(match &last {
        Some(Ok(header)) => std::slice::from_ref(&header.separator),
        // A title may quote a word, so here a space does not start a field.
        _ => &SEPARATORS[..4],
    })? {
        let (record, line) = (&records.record[..], records.line);
        let named = Header::parse(record, line, given);
        let is_remark = is_comment(record) || record.trim_ascii().is_empty();
        match (&mut last, given.or(usual)) {
            (Some(Ok(header)), _) => {
                if header.takes_row(record) || (named.is_none() && !is_remark) {
                    break;
                } else if let Some(Ok(later)) = named {
                    *header = later;
                }
                continue;
            }
            (Some(Err(_)), _) if count_of_numbers(record) > Some(1) => break,
            (None, Some(columns)) if !is_remark => {
                if let Some(separator) = separator_of_row(record, columns) {
                    return Ok(headless(columns, separator));
                } else if let Some(count) = count_of_numbers(record) {
                    let problem = format!("{count} fields for {} column names", columns.count);
                    return Err(unclear_columns(line, problem));
                }
            }
            _ => {}
        }
        last = named.or(last);
        if line >= MAX_HEADER_LINE && !matches!(last, Some(Ok(_))) {
            break;
        }
    }
    last.unwrap_or_else(|| match given.or(usual) {
        // NEST leaves an empty file where no neuron fired.
        Some(columns) if records.line == 1 => Ok(headless(columns, b' ')),
        Some(_) => Err(unclear_columns(1, "no row fits the columns")),
        None => Err(unclear_columns(
            1,
            "there is no header, such as node_id,time_ms",
        )),
    })
}

fn is_number(field: &[u8]) -> bool {
    let text = String::from_utf8_lossy(field).replace(',', ".");
    text.parse::<f64>().is_ok()
}

/// The fields up to the last that holds anything.
fn filled_fields(record: &[u8], separator: u8) -> Vec<&[u8]> {
    let mut fields = Vec::from_iter(split(record, separator));
    while fields.pop_if(|last| last.is_empty()).is_some() {}
    fields
}

/// Whether `record` has numbers for an id and a time, and no fields too many.
fn is_row(record: &[u8], columns: &Columns, separator: u8) -> bool {
    let fields = filled_fields(record, separator);
    let has_number = |column: usize| fields.get(column).is_some_and(|field| is_number(field));
    fields.len() <= columns.count && has_number(columns.id) && has_number(columns.time)
}

fn separator_of_row(record: &[u8], columns: &Columns) -> Option<u8> {
    (SEPARATORS.into_iter()).find(|&separator| is_row(record, columns, separator))
}

/// How many fields `record` has, if they are mostly numbers, which those of a title are not.
fn count_of_numbers(record: &[u8]) -> Option<usize> {
    SEPARATORS.into_iter().find_map(|separator| {
        let fields = filled_fields(record, separator);
        let numbers = fields.iter().filter(|field| is_number(field)).count();
        (2 * numbers > fields.len()).then_some(fields.len())
    })
}

impl Header {
    /// `None` if `record` does not name an id and a time.
    fn parse(record: &[u8], line: u64, given: Option<&Columns>) -> Option<Result<Self, FileError>> {
        let (columns, separator) = match record.trim_ascii() {
            SCATTER => (Ok(Columns::pair(0)), b' '),
            [_, names @ ..] if is_comment(record) => Columns::of_header(names)?,
            _ => Columns::of_header(record)?,
        };
        Some(match given.cloned().map_or(columns, Ok) {
            Ok(columns) => Ok(Self {
                columns,
                separator,
                text: record.to_vec(),
            }),
            Err(problem) => Err(unclear_columns(line, problem)),
        })
    }

    /// Whether `record` is a row. Under a header that is a comment, its separator counts, because
    /// `numpy.savetxt` writes the header as it was typed.
    fn takes_row(&mut self, record: &[u8]) -> bool {
        if is_row(record, &self.columns, self.separator) {
            return true;
        }
        let other = separator_of_row(record, &self.columns).filter(|_| is_comment(&self.text));
        other.inspect(|&other| self.separator = other).is_some()
    }

    /// The present record's spike and its population, unless the record is blank.
    #[inline]
    fn spike<'a>(
        &self,
        records: &'a Records,
        decimals: &mut Decimals,
    ) -> Result<Option<(Spike, &'a [u8])>, FileError> {
        let (columns, line) = (&self.columns, records.line);
        let [mut id, mut time, mut population]: [&[u8]; 3] = Default::default();
        let (mut count, mut filled) = (0, 0);
        for (column, field) in split(&records.record, self.separator).enumerate() {
            count = column + 1;
            match column {
                _ if field.is_empty() => continue,
                _ if column == columns.id => id = field,
                _ if column == columns.time => time = field,
                _ if Some(column) == columns.population => population = field,
                _ => {}
            }
            filled = count;
        }
        if filled == 0 {
            return Ok(None);
        }
        // Between spaces an empty field leaves no trace, so a short row may be short anywhere.
        if filled > columns.count || (self.separator == b' ' && count < columns.count) {
            let problem = format!("{filled} fields under {} column names", columns.count);
            return Err(unclear_columns(line, problem));
        }
        let on_line = |problem| invalid(format!("line {line}"), problem);
        let node_id = decimals.id(id).map_err(on_line)?;
        let time = decimals.time(time, line).map_err(on_line)?;
        Ok(Some((Spike { node_id, time }, population)))
    }
}

/// `usual` are the columns that the kind of file has, if it has no header.
pub(super) fn read(
    text: &mut dyn BufRead,
    options: &ReadOptions,
    usual: Option<&Columns>,
) -> Result<SpikeFile, FileError> {
    let mut records = Records::new(text);
    let header = find_header(&mut records, options.columns.as_ref(), usual)?;
    let chosen = options.population.as_deref();
    let mut decimals = Decimals::new(header.separator);
    let mut spikes = Vec::new();
    let mut populations = BTreeSet::new();
    loop {
        // A row's first field can start with `#` too, and that row is not a comment.
        let is_remark = is_comment(&records.record)
            && !is_row(&records.record, &header.columns, header.separator);
        if !is_remark
            && records.record != header.text
            && let Some((spike, population)) = header.spike(&records, &mut decimals)?
        {
            if header.columns.population.is_none() {
                spikes.push(spike);
            } else {
                let population = String::from_utf8_lossy(population);
                if chosen.is_none_or(|chosen| chosen == population) {
                    spikes.push(spike);
                }
                if !populations.contains(&*population) {
                    populations.insert(population.into_owned());
                }
            }
        }
        if !records.advance(&[header.separator])? {
            break;
        }
    }
    if let Some((line, problem)) = decimals.doubt() {
        return Err(invalid(format!("line {line}"), problem));
    }
    let units = header.columns.units.unwrap_or(Units::Milliseconds);
    Ok(SpikeFile {
        train: SpikeTrain { spikes, units },
        sorting: None,
        population: super::choose(Vec::from_iter(populations), chosen)?,
        units_assumed: header.columns.units.is_none(),
    })
}

pub(super) fn write(train: &SpikeTrain, out: &mut Sink) -> io::Result<()> {
    writeln!(out, "node_id,time_{}", train.units.name())?;
    let (mut whole, mut float) = (itoa::Buffer::new(), zmij::Buffer::new());
    for spike in &train.spikes {
        out.write_all(whole.format(spike.node_id).as_bytes())?;
        out.write_all(b",")?;
        let time = float.format_finite(spike.time);
        out.write_all(time.strip_suffix(".0").unwrap_or(time).as_bytes())?;
        out.write_all(b"\n")?;
    }
    Ok(())
}
