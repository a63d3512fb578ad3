//! `kdi spikes`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use kdi::recording::Input;
use kdi::spikes::{
    DEFAULT_STEP, Detection, FileError, Format, Settings, Sorting, SpikeFile, SpikeTrain,
    StepError, Units,
};

use crate::{Outcome, part, terminal};

/// Detect spikes, and read, convert and draw KNP and SONATA spike files.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi spikes detect recording spikes.json")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show what a spike file holds.
    #[command(after_help = "Example:\n  kdi spikes info spikes.h5 --json")]
    Info {
        #[command(flatten)]
        source: Source,
        /// Print one JSON object.
        #[arg(long)]
        json: bool,
    },
    /// Write a spike file in another format, order or step length.
    #[command(after_help = "Example:\n  kdi spikes convert spikes.h5 input.json --step 0.5ms")]
    Convert {
        #[command(flatten)]
        source: Source,
        #[command(flatten)]
        destination: Destination,
        /// How long the input's own steps last, if it does not say.
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        input_step: Option<Duration>,
    },
    /// Draw a raster of a spike file.
    #[command(after_help = "Example:\n  kdi spikes plot spikes.h5 raster.png")]
    Plot {
        #[command(flatten)]
        source: Source,
        /// The picture to write: .png or .svg.
        #[arg(value_name = "OUT")]
        picture: PathBuf,
    },
    /// Find the threshold crossings in a recording, and write one spike file a run.
    #[command(after_help = "Example:\n  kdi spikes detect recording spikes.h5 --ttl")]
    Detect(Detect),
}

#[derive(clap::Args)]
struct Source {
    /// A spike file: .json, .h5 or .csv.
    file: PathBuf,
    /// The population to read, from a file that has several.
    #[arg(long, value_name = "NAME")]
    population: Option<String>,
}

#[derive(clap::Args)]
struct Destination {
    /// The spike file to write: .json (for KNP), .h5 (SONATA) or .csv.
    out: PathBuf,
    /// The order of the spikes: by_time, by_id or none.
    #[arg(long, value_name = "ORDER", default_value_t)]
    sort: Sorting,
    /// Bin the times into whole steps of this length, such as 500us. For .json it is 1ms by default.
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    step: Option<Duration>,
}

#[derive(clap::Args)]
struct Detect {
    /// A recording, a bare capture, or - for stdin.
    #[arg(value_name = "IN")]
    input: PathBuf,
    #[command(flatten)]
    destination: Destination,
    /// Add each digital line's rising edges as a further node.
    #[arg(long)]
    ttl: bool,
    /// How deep a trough must be, in standard deviations of its channel's noise.
    #[arg(long, value_name = "SD", default_value_t = Settings::default().threshold)]
    threshold: f64,
    /// Where the pass band starts.
    #[arg(long, value_name = "HZ", default_value_t = Settings::default().low_hz)]
    low: f64,
    /// Where the pass band ends.
    #[arg(long, value_name = "HZ", default_value_t = Settings::default().high_hz)]
    high: f64,
    /// Of a channel's troughs this close together, only the deepest counts [default: 1ms].
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    dead_time: Option<Duration>,
}

/// Insists on a unit, since a bare number could as well be milliseconds as seconds.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let has_unit = text.trim_end().ends_with(char::is_alphabetic);
    (part::parse_time(text).ok())
        .filter(|length| has_unit && !length.is_zero())
        .ok_or("give a length above zero with its unit, such as 1ms, 0.5ms or 33.75us")
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    match args.action {
        Action::Info { source, json } => info(&source.open()?, json)?,
        Action::Convert {
            source,
            destination,
            input_step,
        } => convert(&source, &destination, input_step)?,
        Action::Plot { source, picture } => source.open()?.train.plot(picture)?,
        Action::Detect(args) => return detect(&args),
    }
    Ok(Outcome::Clean)
}

impl Source {
    fn open(&self) -> anyhow::Result<SpikeFile> {
        let file = SpikeFile::open(&self.file, self.population.as_deref())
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
    /// The step length at which times in `units` must be binned, if any.
    fn step_for(&self, format: Format, units: Units) -> Option<Duration> {
        let needs_steps = format == Format::Json && !matches!(units, Units::Steps(_));
        self.step.or(needs_steps.then_some(DEFAULT_STEP))
    }
}

/// Adds the flag that puts an error right. `step_flags` are those that bin the times anew.
fn with_flag(error: FileError, step_flags: &str) -> anyhow::Error {
    let flag = match &error {
        FileError::Population(names) if !names.is_empty() => "--population",
        FileError::Steps(StepError::TooLate { .. } | StepError::Fractional { .. }) => step_flags,
        _ => return error.into(),
    };
    anyhow!("{error} (use {flag})")
}

fn info(file: &SpikeFile, json: bool) -> anyhow::Result<()> {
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

fn report(train: &SpikeTrain, path: &Path) -> std::io::Result<()> {
    let (count, path) = (train.spikes.len(), path.display());
    terminal::print(format_args!("wrote {count} spikes to {path}"))
}

fn convert(source: &Source, to: &Destination, input_step: Option<Duration>) -> anyhow::Result<()> {
    let format = Format::of_new(&to.out)?;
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
    let step_flags = match train.units {
        Units::Steps(None) => "--input-step and --step",
        _ => "--step",
    };
    let step = to.step_for(format, train.units);
    let note = step.map(|step| bin(&mut train, step)).transpose()?;
    (train.save(&to.out, to.sort)).map_err(|error| with_flag(error, step_flags))?;
    note.map(terminal::print).transpose()?;
    Ok(report(&train, &to.out)?)
}

fn detect(args: &Detect) -> anyhow::Result<Outcome> {
    let to = &args.destination;
    let format = Format::of_new(&to.out)?;
    let settings = Settings {
        low_hz: args.low,
        high_hz: args.high,
        threshold: args.threshold,
        dead_time: args.dead_time.unwrap_or(Settings::default().dead_time),
    };
    let input = Input::open(&args.input)?;
    let mut detection = Detection::run(
        &input,
        &settings,
        args.ttl,
        &mut part::progress_bar(&input)?,
    )?;

    let mut note = None;
    if let Some(step) = to.step_for(format, Units::Milliseconds) {
        for run in &mut detection.runs {
            note = Some(bin(run, step)?);
        }
    }
    let names = (detection.save(&to.out, to.sort)).map_err(|error| with_flag(error, "--step"))?;
    note.map(terminal::print).transpose()?;
    for (run, name) in detection.runs.iter().zip(&names) {
        report(run, name)?;
    }
    if args.ttl {
        let edges = detection.edges;
        terminal::print(format_args!(
            "{edges} of the spikes are rising digital edges"
        ))?;
    }
    Ok(part::verdict(&detection.summary))
}
