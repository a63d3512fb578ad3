//! The probe, wired to the columns of an export, for SpikeInterface and for Kilosort.

use serde_json::json;

use crate::signal::{Channel, Probe};

/// The name and the text of each file. There are none if no contact is among the columns.
pub(super) fn files(probe: Option<&Probe>, columns: &[Channel]) -> Vec<(&'static str, String)> {
    let Some(probe) = probe else {
        return Vec::new();
    };
    let sites = columns.iter().enumerate();
    let sites = Vec::from_iter(sites.filter_map(|(column, it)| Some((column, probe.site_of(it)?))));
    if sites.is_empty() {
        return Vec::new();
    }
    let shanks = Vec::from_iter(sites.iter().map(|(_, site)| (site.probe, &site.shank)));
    let mut distinct = shanks.clone();
    distinct.sort_unstable();
    distinct.dedup();
    let along = |axis: usize| Vec::from_iter(sites.iter().map(|(_, site)| site.position[axis]));
    let kilosort = json!({
        "chanMap": Vec::from_iter(sites.iter().map(|&(column, _)| column)),
        "xc": along(0),
        "yc": along(1),
        "kcoords": Vec::from_iter(shanks.iter().map(|shank| distinct.partition_point(|it| it < shank))),
        "n_chan": columns.len(),
    });
    vec![
        ("probe.json", probe.to_json_for(columns)),
        ("kilosort.json", format!("{kilosort}\n")),
    ]
}
