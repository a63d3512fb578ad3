//! `kdi meta`.

use std::path::PathBuf;

use kdi::recording::{self, Input};
use kdi::signal::Probe;

use crate::{Outcome, terminal};

/// Show or set a recording's metadata and probe, while it runs or afterwards.
#[derive(clap::Args)]
#[command(
    after_help = "Keys with NWB's meanings: subject.id, subject.species, subject.sex, subject.age, \
description, experimenter, institution and location. Others are kept too.\n\n\
Example:\n  kdi meta my-recording subject.id=m17 subject.age=P90D"
)]
pub struct Args {
    /// The recording's folder.
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// What to set. An empty value removes its key.
    #[arg(value_name = "KEY=VALUE", value_parser = parse_pair)]
    changes: Vec<(String, String)>,
    /// A probeinterface JSON file, wired as (slot * 4 + unit) * 32 + channel.
    #[arg(long, value_name = "FILE")]
    probe: Option<PathBuf>,
    /// Print the keys and values as one JSON object.
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let input = Input::open(&args.folder)?;
    anyhow::ensure!(
        input.metadata().is_some(),
        "{} is a bare capture, and only a recording's folder holds metadata",
        args.folder.display()
    );
    let new_probe = args.probe.map(Probe::open).transpose()?;
    let meta = match args.changes.is_empty() {
        true => input.meta()?,
        false => recording::update_meta(input.path(), &args.changes)?,
    };
    let unrecorded = match &new_probe {
        Some(probe) => recording::set_probe(input.path(), probe)?,
        None => None,
    };
    meta.advice()
        .into_iter()
        .chain(unrecorded)
        .for_each(terminal::warn);

    if args.json {
        terminal::print_json(&meta)?;
        return Ok(Outcome::Clean);
    }
    for (key, value) in meta.iter() {
        terminal::print(format_args!("{key}={}", value.replace('\n', "\\n")))?;
    }
    match input.probe()? {
        Some(probe) => terminal::print(format_args!(
            "probe: {} wired contacts",
            probe.sites().len()
        ))?,
        None if meta.is_empty() => terminal::tell("No metadata is set."),
        None => {}
    }
    Ok(Outcome::Clean)
}

pub fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text
        .split_once('=')
        .filter(|(key, _)| !key.trim().is_empty());
    let (key, value) = pair.ok_or("give a key and a value, such as subject.id=m17")?;
    Ok((key.into(), value.into()))
}
