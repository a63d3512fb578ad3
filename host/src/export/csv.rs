//! Microvolts as text, with a time column. The cells of a lost frame stay empty.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use super::{Destination, Exported, Job, Writer};
use crate::error::Error;
use crate::progress::Progress;
use crate::signal::{Channel, Samples, Signal, Source};
use crate::threads::Crew;

/// The most samples in one CSV file: a spreadsheet's rows, less the header.
pub const MAX_CSV_ROWS: u64 = (1 << 20) - 1;

/// Room for a comma, any `f64` in its debug form, and a length.
const CELL_BYTES: usize = 32;
/// With more threads than these, writing the text sets the pace.
const MAX_THREADS: usize = 3;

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
        columns: Arc::default(),
        crew: Crew::new("kdi-csv", MAX_THREADS, Lines::spell),
        is_live: !job.input.is_seekable(),
    };
    let exported = job.run(&mut csv, progress)?;
    csv.write_all()?;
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

/// A chunk on its way to text.
#[derive(Default)]
struct Lines {
    columns: Arc<[Channel]>,
    /// Each row's time, and whether it was lost.
    rows: Vec<(f64, bool)>,
    codes: Vec<i16>,
    spellings: Vec<Spelling>,
    text: Vec<u8>,
}

impl Lines {
    fn spell(&mut self) {
        let columns = self.columns.clone();
        let spellings = Vec::from_iter(columns.iter().map(|column| self.spelling(column)));
        self.text.clear();
        for (&(seconds, is_lost), row) in self.rows.iter().zip(self.codes.chunks(columns.len())) {
            write!(self.text, "{seconds:.8}").expect("a Vec takes any text");
            if is_lost {
                self.text.resize(self.text.len() + row.len(), b',');
            } else {
                for (&value, &spelling) in row.iter().zip(&spellings) {
                    self.spellings[spelling].append(i16::from_le(value), &mut self.text);
                }
            }
            self.text.push(b'\n');
        }
    }

    /// The index of a column's spelling.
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

struct Csv<'a> {
    destination: Destination<'a>,
    columns: Arc<[Channel]>,
    crew: Crew<Lines>,
    /// Rows that came through a pipe do not wait for more.
    is_live: bool,
}

impl Csv<'_> {
    fn write_all(&mut self) -> Result<(), Error> {
        while let Some(lines) = self.crew.pop() {
            self.destination.writer.write_all(&lines.text)?;
        }
        Ok(())
    }
}

impl Writer for Csv<'_> {
    fn begin(&mut self, signal: &Signal) -> Result<(), Error> {
        self.write_all()?;
        self.destination.begin(&signal.segment)?;
        self.columns = signal.channels[..].into();
        let names = (signal.channels.iter()).map(|column| format!(",{}_uV", column.name()));
        let header = format!("time_s{}\n", String::from_iter(names));
        Ok(self.destination.writer.write_all(header.as_bytes())?)
    }

    fn rows(&mut self, samples: &Samples) -> Result<(), Error> {
        check_length(samples)?;
        let mut lines = self.crew.pop_if_full().unwrap_or_default();
        self.destination.writer.write_all(&lines.text)?;

        let (segment, first) = (&samples.signal().segment, samples.first());
        let row = |row| (segment.seconds_of(first + row), false);
        lines.rows.clear();
        lines.rows.extend((0..samples.rows() as u64).map(row));
        for lost in samples.gaps().iter().cloned().flatten() {
            lines.rows[lost].1 = true;
        }
        samples.codes().clone_into(&mut lines.codes);
        lines.columns = self.columns.clone();
        self.crew.push(lines);
        match self.is_live {
            true => self.write_all(),
            false => Ok(()),
        }
    }
}
