//! A still picture of a stretch of time, from a recording or a pause.

use std::ops::Range;
use std::sync::Arc;

use super::columns::{Columns, Head};
use super::events::{Label, Lines, thin};
use super::protocol::{Reply, Traces};
use super::tap::{CHUNK_ROWS, Rows, Tap};
use crate::error::Error;
use crate::signal::{Channel, Samples};

pub(super) struct Picture<'a> {
    pub traces: &'a Traces,
    pub channels: Vec<Channel>,
    pub times: Range<f64>,
    pub columns: Columns,
    /// The share of a first pass that is done, if some columns wait for it.
    pub progress: Option<f64>,
}

impl<'a> Picture<'a> {
    pub(super) fn new(traces: &'a Traces, all: &[Channel], from: f64) -> Result<Self, Error> {
        let channels = traces.rows(all)?;
        Ok(Self {
            columns: Columns::new(
                from,
                traces.step(),
                channels.len(),
                0..traces.columns as i64,
            ),
            times: from..from + traces.seconds(),
            progress: None,
            traces,
            channels,
        })
    }

    /// Reads and draws every sample of `rows` that is in view.
    pub(super) fn draw(&mut self, rows: &Arc<dyn Rows>) -> Result<(), Error> {
        // Lines run on to the samples just outside.
        let period = rows.signal().segment.rate_hz().recip();
        let times = self.times.start - period..self.times.end + period;
        let mut tap = Tap::new(rows, &self.channels, self.traces.filter, times)?;
        let mut samples = Samples::with_rows(CHUNK_ROWS);
        while tap.read_now(&mut samples)? {
            self.columns.take(&samples, &tap.places);
        }
        Ok(())
    }

    /// `known` is the time until which `lines` are known.
    pub(super) fn send<'m>(
        mut self,
        lines: &Lines,
        known: f64,
        marks: impl Iterator<Item = &'m Label>,
    ) -> Reply {
        let marks = marks.filter(|mark| self.times.contains(&mark.seconds));
        let mut head = Head::default();
        head.marks = thin(marks, self.traces.seconds(), &mut { f64::NEG_INFINITY });
        (head.is_fresh, head.progress) = (true, self.progress);
        self.columns.send(i64::MAX, lines, known, head)
    }
}
