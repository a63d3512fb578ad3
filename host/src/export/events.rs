//! `events.csv`: the digital edges and the marks, in order of time.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use super::Exported;
use crate::signal::{PlacedMark, Segment};
use crate::timeline::LineEvent;

impl Exported {
    pub(super) fn marks_of(&self, segment: usize) -> &[PlacedMark] {
        let before = |index| self.marks.partition_point(|mark| mark.segment < index);
        &self.marks[before(segment)..before(segment + 1)]
    }

    /// Whether the segment with this index has any edge or mark.
    pub(super) fn has_events(&self, segment: usize) -> bool {
        let is_edge = |event: &LineEvent| matches!(event, LineEvent::Edge { .. });
        self.summary.lines[segment].iter().any(is_edge) || !self.marks_of(segment).is_empty()
    }
}

pub(super) fn write(file: File, exported: &Exported, segments: &[Segment]) -> io::Result<()> {
    let mut list = BufWriter::new(file);
    writeln!(list, "recording,sample,time_s,event,line,implied,text")?;
    for segment in segments {
        let mut row = |seconds: f64, rest: std::fmt::Arguments| {
            let sample = segment.sample_near(seconds);
            writeln!(list, "{},{sample},{seconds:.8},{rest}", segment.index + 1)
        };
        let mut marks = exported.marks_of(segment.index).iter().peekable();
        let edges = exported.summary.edges_of(segment);
        let edges = edges.map(|edge| (edge.seconds, Some(edge)));
        for (seconds, edge) in edges.chain([(f64::INFINITY, None)]) {
            while let Some(mark) = marks.next_if(|mark| mark.seconds < seconds) {
                row(
                    mark.seconds,
                    format_args!("mark,,,{}", cell(&mark.mark.text)),
                )?;
            }
            if let Some(edge) = edge {
                let event = if edge.rising { "rise" } else { "fall" };
                row(
                    seconds,
                    format_args!("{event},{},{},", edge.line, u8::from(edge.implied)),
                )?;
            }
        }
    }
    list.flush()
}

/// Quotes a text. One that a spreadsheet would run as a formula gets an apostrophe in front, and so
/// does one that starts with an apostrophe, so that taking the first off restores any text.
fn cell(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    let guard = if is_formula || text.starts_with(['\'', '\t', '\r']) {
        "'"
    } else {
        ""
    };
    format!("\"{guard}{}\"", text.replace('"', "\"\""))
}
