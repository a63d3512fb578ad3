//! Microvolts as text, with a time column. The cells of a lost frame stay empty.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::ops::Range;

use super::rows::Column;
use super::{Destination, ExportError, Job, Report, Sink};
use crate::timeline::{self, Progress, Segment, Step};

/// The most samples in one CSV file: a spreadsheet's rows, less the header.
pub const MAX_CSV_ROWS: u64 = (1 << 20) - 1;

/// Room for a comma, any `f64` in its debug form, and a length.
const CELL_BYTES: usize = 32;

pub(super) fn write(
    job: Job,
    destination: Destination,
    progress: Progress,
) -> Result<Report, ExportError> {
    if job.input.is_seekable() {
        // Counting is far quicker than writing, so too long a part is refused at once.
        timeline::walk(job.input, &job.options.part, progress, |segment, _| {
            check_length(segment)
        })?;
    }
    let mut csv = Csv {
        job,
        destination,
        spellings: Vec::new(),
        columns: Vec::new(),
        start_seconds: 0.0,
        rate_hz: 0.0,
        sample: 0,
        gaps: VecDeque::new(),
        text: Vec::new(),
    };
    let report = job.run(&mut csv, progress)?;
    csv.destination.commit(report)
}

fn check_length(segment: &Segment) -> Result<(), ExportError> {
    if segment.samples > MAX_CSV_ROWS {
        let most = MAX_CSV_ROWS as f64 / segment.cadence.rate_hz();
        return Err(ExportError::TooLongForCsv((most * 10.0).floor() / 10.0));
    }
    Ok(())
}

/// The cell for each value of one scale. Signals use few values, so each is formatted only once.
struct Spelling {
    scale: (f64, u16),
    /// The text, with its length in the last byte. Copying a fixed size is the fastest way.
    cells: Vec<[u8; CELL_BYTES]>,
}

impl Spelling {
    fn append(&mut self, value: i16, text: &mut Vec<u8>) {
        let index = usize::from(value.cast_unsigned());
        if self.cells[index][0] == 0 {
            self.cells[index] = self.spell(value);
        }
        let cell = &self.cells[index];
        let end = text.len() + usize::from(cell[CELL_BYTES - 1]);
        text.extend_from_slice(cell);
        text.truncate(end);
    }

    #[cold]
    fn spell(&self, value: i16) -> [u8; CELL_BYTES] {
        let (microvolts_per_code, zero_offset) = self.scale;
        let microvolts = (f64::from(value) + f64::from(zero_offset)) * microvolts_per_code;
        // Rounded to picovolts, so that 0.585 is not written 0.5850000000000001.
        let text = format!(",{:?}", (microvolts * 1e6).round() / 1e6);
        let text = text.trim_end_matches(".0").as_bytes();
        let mut cell = [text.len() as u8; CELL_BYTES];
        cell[..text.len()].copy_from_slice(text);
        cell
    }
}

struct Csv<'a, 'b> {
    job: Job<'a>,
    destination: Destination<'b>,
    spellings: Vec<Spelling>,
    /// Each column's index in `spellings`.
    columns: Vec<usize>,
    start_seconds: f64,
    rate_hz: f64,
    /// The next sample to write.
    sample: u64,
    /// The gaps whose rows are still to come.
    gaps: VecDeque<Range<u64>>,
    text: Vec<u8>,
}

impl Csv<'_, '_> {
    fn spelling(&mut self, column: &Column) -> usize {
        let scale = (column.microvolts_per_code, column.zero_offset);
        let known = self.spellings.iter().position(|known| known.scale == scale);
        known.unwrap_or_else(|| {
            let cells = vec![[0; CELL_BYTES]; 1 << 16];
            self.spellings.push(Spelling { scale, cells });
            self.spellings.len() - 1
        })
    }
}

impl Sink for Csv<'_, '_> {
    fn step(&mut self, segment: &Segment, step: Step) -> Result<(), ExportError> {
        match step {
            Step::Begin { .. } => {
                self.destination.begin(segment)?;
                let columns = self.job.columns(segment)?;
                self.columns = columns.iter().map(|column| self.spelling(column)).collect();
                (self.start_seconds, self.rate_hz) =
                    (segment.start_seconds, segment.cadence.rate_hz());
                self.sample = 0;
                self.gaps.clear();
                write!(self.text, "time_s")?;
                for column in columns {
                    write!(self.text, ",{}_uV", column.name)?;
                }
                self.text.push(b'\n');
            }
            Step::Gap { sample, frames, .. } => self.gaps.push_back(sample..sample + frames),
            Step::Frames { .. } | Step::End { .. } => {}
        }
        check_length(segment)
    }

    fn rows(&mut self, rows: &[i16]) -> io::Result<()> {
        for row in rows.chunks_exact(self.columns.len()) {
            write!(
                self.text,
                "{:.8}",
                self.start_seconds + self.sample as f64 / self.rate_hz
            )?;
            self.gaps.pop_front_if(|gap| gap.end <= self.sample);
            if self
                .gaps
                .front()
                .is_some_and(|gap| gap.contains(&self.sample))
            {
                self.text.resize(self.text.len() + row.len(), b',');
            } else {
                for (&value, &spelling) in row.iter().zip(&self.columns) {
                    self.spellings[spelling].append(i16::from_le(value), &mut self.text);
                }
            }
            self.text.push(b'\n');
            self.sample += 1;
        }
        self.destination.writer.write_all(&self.text)?;
        self.text.clear();
        Ok(())
    }
}
