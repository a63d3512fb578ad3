//! Microvolts as text, with a time column. The cells of a lost frame stay empty.

use std::io::Write;
use std::time::Duration;

use super::{Destination, Exported, Job, Writer};
use crate::error::Error;
use crate::progress::Progress;
use crate::signal::{Channel, Samples, Signal, Source};

/// The most samples in one CSV file: a spreadsheet's rows, less the header.
pub const MAX_CSV_ROWS: u64 = (1 << 20) - 1;

/// Room for a comma, any `f64` in its debug form, and a length.
const CELL_BYTES: usize = 32;

pub(super) fn write(
    job: &Job,
    destination: Destination,
    progress: Progress,
) -> Result<Exported, Error> {
    if job.input.is_seekable() {
        // Counting is far quicker than writing, so too long a part is refused at once.
        let mut source = job.input.read(&job.options.part, &mut *progress)?;
        let mut samples = Samples::default();
        while source.read(&mut samples, Duration::MAX)? {
            check_length(&samples)?;
        }
    }
    let mut csv = Csv {
        destination,
        spellings: Vec::new(),
        columns: Vec::new(),
        text: Vec::new(),
    };
    let exported = job.run(&mut csv, progress)?;
    if let Some(done) = job.filtering() {
        for segment in &exported.summary.segments {
            let facts = serde_json::json!({"filtering": done, "sample_rate": segment.rate_hz()});
            (csv.destination).beside(segment, "json", |mut file| writeln!(file, "{facts:#}"))?;
        }
    }
    csv.destination.commit(exported)
}

fn check_length(samples: &Samples) -> Result<(), Error> {
    if samples.first() + samples.rows() as u64 <= MAX_CSV_ROWS {
        return Ok(());
    }
    let most = MAX_CSV_ROWS as f64 / samples.signal().segment.rate_hz();
    Err(Error::argument(format_args!(
        "a spreadsheet holds {MAX_CSV_ROWS} samples, which is {:.1} s here: choose a shorter \
         duration, or another format",
        (most * 10.0).floor() / 10.0
    )))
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

struct Csv<'a> {
    destination: Destination<'a>,
    spellings: Vec<Spelling>,
    /// Each column's index in `spellings`.
    columns: Vec<usize>,
    text: Vec<u8>,
}

impl Csv<'_> {
    fn spelling(&mut self, column: &Channel) -> usize {
        let scale = (column.microvolts_per_code, column.zero_offset());
        let known = self.spellings.iter().position(|known| known.scale == scale);
        known.unwrap_or_else(|| {
            let cells = vec![[0; CELL_BYTES]; 1 << 16];
            self.spellings.push(Spelling { scale, cells });
            self.spellings.len() - 1
        })
    }
}

impl Writer for Csv<'_> {
    fn begin(&mut self, signal: &Signal) -> Result<(), Error> {
        self.destination.begin(&signal.segment)?;
        self.columns = (signal.channels.iter())
            .map(|column| self.spelling(column))
            .collect();
        write!(self.text, "time_s")?;
        for column in &signal.channels {
            write!(self.text, ",{}_uV", column.name())?;
        }
        self.text.push(b'\n');
        Ok(())
    }

    fn rows(&mut self, samples: &Samples) -> Result<(), Error> {
        check_length(samples)?;
        let segment = &samples.signal().segment;
        let mut gaps = samples.gaps().iter().peekable();
        for (index, row) in samples.codes().chunks_exact(self.columns.len()).enumerate() {
            let seconds = segment.seconds_of(samples.first() + index as u64);
            write!(self.text, "{seconds:.8}")?;
            gaps.next_if(|gap| gap.end <= index);
            if gaps.peek().is_some_and(|gap| gap.contains(&index)) {
                self.text.resize(self.text.len() + row.len(), b',');
            } else {
                for (&value, &spelling) in row.iter().zip(&self.columns) {
                    self.spellings[spelling].append(i16::from_le(value), &mut self.text);
                }
            }
            self.text.push(b'\n');
        }
        self.destination.writer.write_all(&self.text)?;
        self.text.clear();
        Ok(())
    }
}
