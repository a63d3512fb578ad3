//! Interleaved `i16` samples, with a JSON file that says how to read them.

use std::fs::File;
use std::io::{self, Write};

use serde_json::json;

use super::gaps::GapList;
use super::{Destination, ExportError, Job, Report, Sink};
use crate::frame::TICKS_PER_SECOND;
use crate::timeline::{Progress, Segment, Step};

pub(super) fn write(
    job: Job,
    destination: Destination,
    progress: Progress,
) -> Result<Report, ExportError> {
    let mut raw = Raw {
        job,
        description: None,
        gaps: None,
        destination,
    };
    let report = job.run(&mut raw, progress)?;
    raw.destination.commit(report)
}

struct Raw<'a, 'b> {
    job: Job<'a>,
    description: Option<File>,
    /// Begun at a segment's first loss.
    gaps: Option<GapList>,
    destination: Destination<'b>,
}

impl Sink for Raw<'_, '_> {
    fn step(&mut self, segment: &Segment, step: Step) -> Result<(), ExportError> {
        if let Step::Begin { .. } = step {
            self.destination.begin(segment)?;
            self.description = self.destination.beside("json")?;
        }
        if self.gaps.is_none() && GapList::loss(segment, step).is_some() {
            let file = self.destination.beside("gaps.csv")?;
            self.gaps = file.map(GapList::new).transpose()?;
        }
        if let Some(gaps) = &mut self.gaps {
            gaps.note(segment, step)?;
        }
        if let Step::End { .. } = step {
            self.gaps = None;
            if let Some(mut file) = self.description.take() {
                file.write_all(describe(self.job, segment)?.as_bytes())?;
            }
        }
        Ok(())
    }

    fn rows(&mut self, rows: &[i16]) -> io::Result<()> {
        self.destination
            .writer
            .write_all(bytemuck::cast_slice(rows))
    }
}

/// One key a line, so that the channel lists do not bury the rest.
fn describe(job: Job, segment: &Segment) -> Result<String, ExportError> {
    let columns = job.columns(segment)?;
    let names = columns.iter().map(|column| column.name.as_str());
    let mut facts = vec![
        ("dtype", json!("int16")),
        ("byte_order", json!("little")),
        ("layout", json!("interleaved")),
        ("num_channels", json!(columns.len())),
        ("num_samples", json!(segment.samples)),
        ("sample_rate", json!(segment.cadence.rate_hz())),
        (
            "microvolts_per_code",
            json!(job.input.microvolts_per_code()),
        ),
        ("filled_samples", json!(segment.filled)),
        ("start_seconds", json!(segment.start_seconds)),
        ("run_id", json!(segment.run_id)),
        ("first_tick", json!(segment.first_tick)),
        ("tick_num", json!(segment.cadence.tick_num())),
        ("tick_den", json!(segment.cadence.tick_den())),
        ("ticks_per_second", json!(TICKS_PER_SECOND)),
        ("channel_names", names.collect()),
    ];
    if job.options.aux {
        let gains = columns.iter().map(|column| column.microvolts_per_code);
        let offsets = (columns.iter().zip(gains.clone()))
            .map(|(column, gain)| f64::from(column.zero_offset) * gain);
        facts.extend([
            ("gain_to_uV", gains.collect()),
            ("offset_to_uV", offsets.collect()),
        ]);
    }
    let lines: Vec<_> = (facts.iter())
        .map(|(key, value)| format!("  \"{key}\": {value}"))
        .collect();
    Ok(format!("{{\n{}\n}}\n", lines.join(",\n")))
}
