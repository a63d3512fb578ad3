//! The overview's figures: each channel's noise, spike rate, hum and flags over a short time.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use serde_json::{Value, json};

use super::protocol::Filter;
use super::tap::{Rows, Tap};
use crate::dsp::{ChannelReport, Health};
use crate::error::Error;
use crate::signal::Channel;

pub(super) const HEALTH_SECONDS: f64 = 1.0;

/// Those of `channels` that `rows` does not have get no figures.
pub(super) fn measure(
    rows: &Arc<dyn Rows>,
    channels: &[Channel],
    times: Range<f64>,
) -> Result<Value, Error> {
    let reports = Health::of(Tap::new(
        rows,
        &rows.signal().channels,
        Filter::default(),
        times,
    )?)?;
    let by_name = HashMap::<_, _>::from_iter(reports.iter().map(|report| (&report.name, report)));
    let reports = Vec::from_iter(channels.iter().map(|one| by_name.get(&one.name()).copied()));
    let figures = |figure: fn(&ChannelReport) -> Option<f64>| {
        let rounded = |value: f64| (value * 100.0).round() / 100.0;
        Value::from_iter(
            reports
                .iter()
                .map(|report| report.and_then(figure).map(rounded)),
        )
    };
    let flags = reports.iter().enumerate().flat_map(|(index, report)| {
        report
            .iter()
            .flat_map(|report| report.flags())
            .map(move |flag| json!([index, flag]))
    });
    Ok(json!({
        "noise": figures(|report| report.noise_microvolts),
        "spikes": figures(|report| report.spike_rate_hz),
        "hum": figures(|report| Some(report.hum_50_microvolts?.max(report.hum_60_microvolts?))),
        "flags": Value::from_iter(flags),
    }))
}
