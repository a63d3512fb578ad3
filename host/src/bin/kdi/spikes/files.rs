//! `kdi spikes info` and `convert`, and the options that name a spike file.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use kdi::spikes::{
    Columns, FileError, Format, NodeMap, ReadOptions, Sorting, SpikeFile, SpikeTrain, StepError,
    Units,
};

use super::duration;
use crate::terminal;

#[derive(clap::Args)]
pub struct Source {
    /// A spike file: .json, .h5, or a table (.csv, .tsv, .txt, .dat or .gdf).
    file: PathBuf,
    /// The population to read, from a file that has several.
    #[arg(long, value_name = "NAME")]
    population: Option<String>,
    /// The columns of a table that has no header, such as time_ms,node_id.
    #[arg(long, value_name = "NAMES")]
    columns: Option<Columns>,
}

#[derive(clap::Args)]
pub struct Destination {
    /// The spike file to write: .json (for KNP), .h5 (SONATA) or .csv.
    out: PathBuf,
    /// The order of the spikes: by_time, by_id or none.
    #[arg(long, value_name = "ORDER", default_value_t)]
    sort: Sorting,
    /// Bin the times into whole steps of this length, such as 500us. For .json it is 1ms by default.
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    step: Option<Duration>,
    /// Number the nodes from 0, for KNP's input layer, and write their old ids to OUT.nodes.csv.
    #[arg(long)]
    dense: bool,
}

impl Source {
    pub fn open(&self) -> anyhow::Result<SpikeFile> {
        let mut options = ReadOptions::default();
        options.population.clone_from(&self.population);
        options.columns.clone_from(&self.columns);
        let file = SpikeFile::open_with(&self.file, &options)
            .map_err(|error| with_flag(error, "--step"))
            .with_context(|| format!("cannot read {}", self.file.display()))?;
        if file.units_assumed {
            terminal::tell(format_args!(
                "{} names no units, so its times are taken as {}, its format's default",
                self.file.display(),
                file.train.units.name()
            ));
        }
        Ok(file)
    }
}

impl Destination {
    /// Fails if the file could not be created. Call it before long work.
    pub fn check(&self) -> Result<Format, FileError> {
        Format::of_new(&self.out)
    }

    /// Bins each run if need be, writes it to a file of its own, and says so.
    ///
    /// With `--dense`, each of `known_nodes` gets a number even if it is silent.
    pub fn write(
        &self,
        runs: &mut [SpikeTrain],
        known_nodes: &[u64],
        method: Option<&str>,
    ) -> anyhow::Result<()> {
        let format = Format::of(&self.out)?;
        let (mut note, mut step_flags) = (None, "--step");
        for run in &mut *runs {
            if run.units == Units::Steps(None) {
                step_flags = "--input-step and --step";
            }
            if let Some(step) = self.step.or(format.needed_step(run.units)) {
                note = Some(bin(run, step)?);
            }
        }
        let nodes = self.dense.then(|| NodeMap::renumber(runs, known_nodes));
        let names = SpikeTrain::save_all(runs, &self.out, self.sort, nodes.as_ref(), method)
            .map_err(|error| with_flag(error, step_flags))?;
        note.map(terminal::print).transpose()?;
        for (run, name) in runs.iter().zip(&names) {
            let (count, name) = (run.spikes.len(), name.display());
            terminal::print(format_args!("wrote {count} spikes to {name}"))?;
        }
        if let (Some(nodes), Some(name)) = (nodes, names.last()) {
            let (count, name) = (nodes.original_ids().len(), name.display());
            terminal::print(format_args!("wrote the old ids of {count} nodes to {name}"))?;
        }
        Ok(())
    }
}

/// Adds the flag that puts an error right. `step_flags` are those that bin the times anew.
fn with_flag(error: FileError, step_flags: &str) -> anyhow::Error {
    let flag = match &error {
        FileError::Population(names) if !names.is_empty() => "--population",
        FileError::Columns { .. } => "--columns, as in --columns time_ms,node_id",
        FileError::Steps(StepError::NodeId(_)) => "--dense",
        FileError::Steps(StepError::TooLate { .. } | StepError::Fractional { .. }) => step_flags,
        _ => return error.into(),
    };
    anyhow!("{error} (use {flag})")
}

pub fn info(file: &SpikeFile, json: bool) -> anyhow::Result<()> {
    let train = &file.train;
    let nodes = train.node_ids();
    let times = train.time_range();
    let holds = file.sorting.map(|claim| train.is_sorted(claim));
    if json {
        return terminal::print_json(&serde_json::json!({
            "population": file.population,
            "spikes": train.spikes.len(),
            "nodes": nodes.len(),
            "min_node_id": nodes.first(),
            "max_node_id": nodes.last(),
            "units": train.units.name(),
            "step_ms": train.units.step_ms(),
            "min_time": times.map(|times| times.0),
            "max_time": times.map(|times| times.1),
            "sum_of_times": train.spikes.iter().fold(0.0, |sum, spike| sum + spike.time),
            "sorting": file.sorting.map(Sorting::name),
            "sorted_as_claimed": holds,
        }));
    }
    let row = |name: &str, value: String| terminal::print(format_args!("{name:<12}{value}"));
    if let Some(population) = &file.population {
        row("population", population.escape_debug().to_string())?;
    }
    row("spikes", train.spikes.len().to_string())?;
    if let (Some(first), Some(last), Some((start, end))) = (nodes.first(), nodes.last(), times) {
        row(
            "nodes",
            format!("{}, with ids from {first} to {last}", nodes.len()),
        )?;
        row("times", format!("{start} to {end}"))?;
    }
    row("units", describe(train.units))?;
    let sorting = match file.sorting {
        Some(claim) if holds == Some(true) => claim.to_string(),
        Some(claim) => format!("claims {claim}, but is not"),
        None => {
            let found = [Sorting::ByTime, Sorting::ById]
                .into_iter()
                .find(|&one| train.is_sorted(one));
            format!(
                "not stated, and found to be {}",
                found.unwrap_or(Sorting::None)
            )
        }
    };
    Ok(row("sorting", sorting)?)
}

fn describe(units: Units) -> String {
    match units.step_ms() {
        Some(length) => format!("steps of {length} ms"),
        None => units.name().into(),
    }
}

fn bin(train: &mut SpikeTrain, step: Duration) -> Result<String, StepError> {
    let before = train.units;
    train.bin(step)?;
    let after = describe(train.units);
    Ok(match before {
        Units::Steps(None) => {
            format!("kept the steps as they are, marked as {after}: --input-step bins them anew")
        }
        _ => format!(
            "binned the times from {} into whole {after}",
            describe(before)
        ),
    })
}

pub fn convert(
    source: &Source,
    to: &Destination,
    input_step: Option<Duration>,
) -> anyhow::Result<()> {
    to.check()?;
    let mut train = source.open()?.train;
    match (train.units, input_step) {
        (Units::Steps(None), _) => train.units = Units::Steps(input_step),
        (units, Some(_)) if units != Units::Steps(input_step) => {
            bail!(
                "the times are in {}, so leave --input-step out",
                describe(units)
            )
        }
        _ => {}
    }
    to.write(&mut [train], &[], None)
}
