//! A recording's gaps and edges as structured arrays.

use kdi::frame::TICKS_PER_SECOND;
use kdi::signal::Segment;
use kdi::timeline::{LineEvent, Summary};
use pyo3::prelude::*;

use crate::arrays::Table;
use crate::records::Object;

pub fn gaps<'py>(py: Python<'py>, summary: &Summary) -> PyResult<Object<'py>> {
    let segments = &summary.segments;
    Table::of(py, &summary.gaps)
        .column("segment", |gap| gap.segment as i64)
        .column("start", |gap| gap.sample as i64)
        .column("stop", |gap| (gap.sample + gap.frames) as i64)
        .column("time", |gap| segments[gap.segment].seconds_of(gap.sample))
        .column("duration", |gap| {
            gap.frames as f64 / segments[gap.segment].rate_hz()
        })
        .finish()
}

pub fn digital_gaps<'py>(py: Python<'py>, summary: &Summary) -> PyResult<Object<'py>> {
    let gaps = line_events(summary).filter_map(|(segment, event)| match event {
        LineEvent::Gap { tick, ticks, .. } => Some((segment, tick, ticks)),
        LineEvent::Edge { .. } => None,
    });
    Table::of(py, &Vec::from_iter(gaps))
        .column("segment", |(segment, ..)| segment.index as i64)
        .column("time", |&(segment, tick, _)| segment.seconds_at(tick))
        .column("duration", |&(.., ticks)| {
            ticks as f64 / TICKS_PER_SECOND as f64
        })
        .finish()
}

pub fn edges<'py>(py: Python<'py>, summary: &Summary) -> PyResult<Object<'py>> {
    let edges = summary.edges();
    Table::of(py, &Vec::from_iter(edges))
        .column("segment", |edge| edge.segment as i64)
        .column("sample", |edge| {
            summary.segments[edge.segment].sample_near(edge.seconds)
        })
        .column("time", |edge| edge.seconds)
        .column("line", |edge| edge.line)
        .column("rising", |edge| edge.rising)
        .column("implied", |edge| edge.implied)
        .finish()
}

pub fn pulses<'py>(py: Python<'py>, summary: &Summary) -> PyResult<Object<'py>> {
    Table::of(py, &summary.pulses())
        .column("segment", |pulse| pulse.rise.segment as i64)
        .column("time", |pulse| pulse.rise.seconds)
        .column("duration", |pulse| pulse.duration_seconds())
        .column("line", |pulse| pulse.rise.line)
        .column("implied_rise", |pulse| pulse.rise.implied)
        .column("implied_fall", |pulse| pulse.fall.implied)
        .finish()
}

fn line_events(summary: &Summary) -> impl Iterator<Item = (&Segment, LineEvent)> {
    let each = summary.segments.iter().zip(&summary.lines);
    each.flat_map(|(segment, events)| events.iter().map(move |&event| (segment, event)))
}
