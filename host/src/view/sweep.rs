//! Follows a live stream for one page, which gets only the columns that are new to it.

use std::sync::Arc;

use super::columns::{Columns, Head};
use super::events::thin;
use super::live::Live;
use super::protocol::{Reply, Traces};
use super::tap::{CHUNK_ROWS, Rows, Tap};
use crate::error::Error;
use crate::signal::Samples;

/// A page that is further behind than its window and this starts afresh.
const SLACK_SECONDS: f64 = 0.2;
/// Columns wait at most this long for the digital stream.
const DIGITAL_WAIT_SECONDS: f64 = 0.1;
const MIN_WINDOW_SECONDS: f64 = 0.005;

pub(super) struct Sweep {
    traces: Traces,
    rows: Arc<dyn Rows>,
    tap: Tap,
    samples: Samples,
    columns: Columns,
    /// The time of the last sample that was read.
    reached: f64,
    is_fresh: bool,
    marks_seen: u64,
    last_mark: f64,
}

impl Sweep {
    /// Starts one window back, so that the screen is full at once.
    pub(super) fn new(live: &Live, traces: Traces) -> Result<Self, Error> {
        let rows = live.rows();
        let channels = traces.rows(&rows.signal().channels)?;
        if traces.seconds() < MIN_WINDOW_SECONDS {
            return Err(Error::argument(
                "a sweep shows at least 5 ms: pause it to look closer",
            ));
        }
        let times = rows.times();
        let from = (times.end - traces.seconds()).max(times.start);
        let first = (from / traces.step()).ceil() as i64;
        Ok(Self {
            tap: Tap::new(&rows, &channels, traces.filter, from..f64::INFINITY)?,
            samples: Samples::with_rows(CHUNK_ROWS),
            columns: Columns::new(0.0, traces.step(), channels.len(), first..i64::MAX),
            reached: from,
            is_fresh: true,
            marks_seen: 0,
            last_mark: f64::NEG_INFINITY,
            traces,
            rows,
        })
    }

    /// Whether it can go on to give these traces.
    pub(super) fn suits(&self, live: &Live, traces: &Traces) -> bool {
        let times = self.rows.times();
        let oldest = times
            .start
            .max(times.end - traces.seconds() - SLACK_SECONDS);
        self.traces == *traces && Arc::ptr_eq(&self.rows, &live.rows()) && self.reached >= oldest
    }

    pub(super) fn advance(&mut self, live: &Live) -> Result<Reply, Error> {
        let width = self.traces.columns as i64;
        let (columns, reached) = (&mut self.columns, &mut self.reached);
        // However fast the source is, a page gets an answer in good time.
        let limit = self.rows.times().end + SLACK_SECONDS;
        while *reached < limit && self.tap.read_now(&mut self.samples)? {
            let samples = &self.samples;
            *reached =
                (samples.signal().segment).seconds_of(samples.first() + samples.rows() as u64 - 1);
            let oldest = columns.column_at(*reached - DIGITAL_WAIT_SECONDS) - width;
            columns.forget_before(oldest);
            columns.take(samples, &self.tap.places);
        }
        let events = live.events();
        let waited = events
            .digital_seconds
            .map(|known| known.max(*reached - DIGITAL_WAIT_SECONDS));
        let end = columns.column_at(reached.min(waited.unwrap_or(f64::INFINITY)));
        columns.forget_before(end - width);
        let oldest = columns.start_of(end - width);
        let marks = events
            .marks_since(&mut self.marks_seen)
            .filter(|mark| mark.seconds >= oldest);
        let mut head = Head::default();
        head.marks = thin(marks, self.traces.seconds(), &mut self.last_mark);
        head.is_fresh = std::mem::take(&mut self.is_fresh);
        Ok(columns.send(end, &events.lines, events.known(), head))
    }
}
