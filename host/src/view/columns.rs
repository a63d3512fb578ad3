//! What a page draws: for each column of pixels, the extremes of each trace, the digital levels and
//! whether anything was lost.

use std::ops::Range;

use serde::Serialize;

use super::events::{Label, Lines};
use super::protocol::Reply;
use crate::signal::{Extremes, Samples};

/// A column is its flags, its high lines, its low lines, each row's least code and each row's greatest.
const HEAD: usize = 3;

#[derive(Clone, Copy)]
pub(super) enum Flag {
    Lost = 1,
    SegmentStart = 2,
    /// The first pass over a recording has not come this far.
    Unread = 4,
}

/// All but the codes of a reply.
#[derive(Default, Serialize)]
pub(super) struct Head {
    /// Column `n` begins at `origin + n * step`.
    origin: f64,
    step: f64,
    first: i64,
    count: usize,
    pub is_fresh: bool,
    lines: u16,
    pub marks: Vec<Label>,
    samples: Option<[f64; 2]>,
    pub progress: Option<f64>,
}

pub(super) struct Columns {
    origin: f64,
    step: f64,
    rows: usize,
    /// The numbers of the columns that may be held. `codes` grows only as far as they are drawn.
    bounds: Range<i64>,
    codes: Vec<i16>,
    extremes: Extremes,
    /// The time and the codes of the last sample, while samples are further apart than columns.
    previous: Option<(f64, Vec<i16>)>,
    /// In that case too, the time of one sample and the period, for the page to draw dots.
    sparse: Option<[f64; 2]>,
}

impl Columns {
    pub(super) fn new(origin: f64, step: f64, rows: usize, bounds: Range<i64>) -> Self {
        Self {
            origin,
            step,
            rows,
            bounds,
            codes: Vec::new(),
            extremes: Extremes::default(),
            previous: None,
            sparse: None,
        }
    }

    pub(super) fn column_at(&self, seconds: f64) -> i64 {
        ((seconds - self.origin) / self.step + 1e-6).floor() as i64
    }

    pub(super) fn start_of(&self, column: i64) -> f64 {
        self.origin + column as f64 * self.step
    }

    /// The columns that a time touches, among those that may be held.
    fn touched(&self, times: Range<f64>) -> Range<i64> {
        let first = self.column_at(times.start);
        let last = self.column_at(times.end - 1e-3 * self.step).max(first);
        first.max(self.bounds.start)..last.saturating_add(1).min(self.bounds.end)
    }

    /// Takes samples whose channels go to the rows in `places`. Lost frames draw no trace.
    pub(super) fn take(&mut self, samples: &Samples, places: &[usize]) {
        let segment = &samples.signal().segment;
        let (start, period) = (
            segment.seconds_of(samples.first()),
            segment.rate_hz().recip(),
        );
        let time = |row: usize| start + row as f64 * period;
        for gap in samples.gaps() {
            self.flag(time(gap.start)..time(gap.end), Flag::Lost);
        }
        let width = places.len();
        for rows in samples.intact().filter(|_| width > 0) {
            let mut row = rows.start;
            while row < rows.end {
                let column = self.column_at(time(row));
                let next = ((self.start_of(column + 1) - start) / period - 1e-6).ceil() as usize;
                let end = next.clamp(row + 1, rows.end);
                let codes = &samples.codes()[row * width..end * width];
                if period > self.step {
                    self.join(time(row), period, &codes[..width], places);
                }
                self.put(column, codes, places);
                row = end;
            }
        }
    }

    /// Draws straight lines through the columns between the last sample and this one.
    fn join(&mut self, seconds: f64, period: f64, codes: &[i16], places: &[usize]) {
        self.sparse = Some([seconds, period]);
        let previous = self.previous.replace((seconds, codes.to_vec()));
        let Some((before, old)) = previous.filter(|(before, _)| seconds - before < 1.5 * period)
        else {
            return;
        };
        let between = self.touched(before..seconds);
        let ends = [before, seconds].map(|time| self.column_at(time));
        let mut line = old.clone();
        for column in between.filter(|column| !ends.contains(column)) {
            let share = (self.start_of(column) + self.step / 2.0 - before) / period;
            for (point, (&from, &to)) in line.iter_mut().zip(old.iter().zip(codes)) {
                *point = (f64::from(from) * (1.0 - share) + f64::from(to) * share).round() as i16;
            }
            self.put(column, &line, places);
        }
    }

    fn put(&mut self, column: i64, codes: &[i16], places: &[usize]) {
        if !self.bounds.contains(&column) {
            return;
        }
        let mut extremes = std::mem::take(&mut self.extremes);
        extremes.clear();
        extremes.take_rows(codes, places.len());
        for (channel, &row) in places.iter().enumerate() {
            self.widen(
                column,
                row,
                extremes.least[channel],
                extremes.greatest[channel],
            );
        }
        self.extremes = extremes;
    }

    /// Takes extremes that are known only for a stretch of time, each with its row.
    pub(super) fn cover(
        &mut self,
        times: Range<f64>,
        rows: impl Iterator<Item = (usize, i16, i16)>,
    ) {
        let columns = self.touched(times);
        for (row, least, greatest) in rows {
            for column in columns.clone() {
                self.widen(column, row, least, greatest);
            }
        }
    }

    fn widen(&mut self, column: i64, row: usize, least: i16, greatest: i16) {
        let rows = self.rows;
        let codes = &mut self.column(column)[HEAD + row..];
        codes[0] = codes[0].min(least);
        codes[rows] = codes[rows].max(greatest);
    }

    pub(super) fn flag(&mut self, times: Range<f64>, flag: Flag) {
        for column in self.touched(times) {
            self.column(column)[0] |= flag as i16;
        }
    }

    fn column(&mut self, column: i64) -> &mut [i16] {
        let stride = HEAD + 2 * self.rows;
        let start = (column - self.bounds.start) as usize * stride;
        while self.codes.len() <= start {
            for (count, code) in [(HEAD, 0), (self.rows, i16::MAX), (self.rows, i16::MIN)] {
                self.codes.resize(self.codes.len() + count, code);
            }
        }
        &mut self.codes[start..][..stride]
    }

    pub(super) fn forget_before(&mut self, first: i64) {
        let first = first.max(self.bounds.start);
        let dropped = ((first - self.bounds.start) as usize).saturating_mul(HEAD + 2 * self.rows);
        self.codes.drain(..dropped.min(self.codes.len()));
        self.bounds.start = first;
    }

    /// Takes out the columns before `end`, with the levels that `lines` had until `known`.
    pub(super) fn send(&mut self, end: i64, lines: &Lines, known: f64, head: Head) -> Reply {
        let columns =
            self.bounds.start..end.clamp(self.bounds.start, self.bounds.end.max(self.bounds.start));
        let mut codes = Vec::new();
        for column in columns.clone() {
            let times = self.start_of(column)..self.start_of(column + 1);
            let levels = if times.start < known {
                lines.during(times)
            } else {
                [0; 2]
            };
            let own = self.column(column);
            own[1..HEAD].copy_from_slice(&levels.map(u16::cast_signed));
            codes.extend_from_slice(own);
        }
        self.forget_before(columns.end);
        let head = Head {
            origin: self.origin,
            step: self.step,
            first: columns.start,
            count: columns.count(),
            lines: lines.active,
            samples: self.sparse,
            ..head
        };
        Reply::with_codes(head, codes)
    }
}
