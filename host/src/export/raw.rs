//! Interleaved `i16` samples, with a JSON file that says how to read them.

use std::io::Write;

use serde_json::json;

use super::{Destination, Exported, Job, Writer, probes};
use crate::error::Error;
use crate::frame::TICKS_PER_SECOND;
use crate::progress::Progress;
use crate::signal::{Channel, Samples, Segment, Signal};

pub(super) fn write(
    job: &Job,
    destination: Destination,
    progress: Progress,
) -> Result<Exported, Error> {
    let mut raw = Raw { destination };
    let exported = job.run(&mut raw, progress)?;
    let mut destination = raw.destination;
    for (segment, columns) in exported.summary.segments.iter().zip(&exported.columns) {
        let mut files = probes::files(job.probe.as_ref(), columns);
        files.push(("json", describe(job, segment, columns)));
        for (suffix, text) in files {
            destination.beside(segment, suffix, |mut file| file.write_all(text.as_bytes()))?;
        }
    }
    destination.commit(exported)
}

struct Raw<'a> {
    destination: Destination<'a>,
}

impl Writer for Raw<'_> {
    fn begin(&mut self, signal: &Signal) -> Result<(), Error> {
        self.destination.begin(&signal.segment)
    }

    fn rows(&mut self, samples: &Samples) -> Result<(), Error> {
        let bytes = bytemuck::cast_slice(samples.codes());
        Ok(self.destination.writer.write_all(bytes)?)
    }
}

/// One key a line, so that the channel lists do not bury the rest.
fn describe(job: &Job, segment: &Segment, columns: &[Channel]) -> String {
    let names = columns.iter().map(Channel::name);
    let mut facts = vec![
        ("dtype", json!("int16")),
        ("byte_order", json!("little")),
        ("layout", json!("interleaved")),
        ("num_channels", json!(columns.len())),
        ("num_samples", json!(segment.samples)),
        ("sample_rate", json!(segment.cadence.rate_hz())),
        (
            "microvolts_per_code",
            json!(job.input.scale().amplifier_microvolts),
        ),
        ("filled_samples", json!(segment.filled)),
        ("start_seconds", json!(segment.start_seconds())),
        ("run_id", json!(segment.run_id)),
        ("first_tick", json!(segment.first_tick)),
        ("tick_num", json!(segment.cadence.tick_num())),
        ("tick_den", json!(segment.cadence.tick_den())),
        ("ticks_per_second", json!(TICKS_PER_SECOND)),
        ("channel_names", names.collect()),
    ];
    facts.extend(job.filtering().map(|done| ("filtering", done.into())));
    if job.options.aux {
        let gains = columns.iter().map(|column| column.microvolts_per_code);
        let offsets = (columns.iter().zip(gains.clone()))
            .map(|(column, gain)| f64::from(column.zero_offset()) * gain);
        facts.extend([
            ("gain_to_uV", gains.collect()),
            ("offset_to_uV", offsets.collect()),
        ]);
    }
    let lines: Vec<_> = (facts.iter())
        .map(|(key, value)| format!("  \"{key}\": {value}"))
        .collect();
    format!("{{\n{}\n}}\n", lines.join(",\n"))
}
