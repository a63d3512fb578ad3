//! `kdi spikes`.

mod detect;
mod files;

use std::path::PathBuf;
use std::time::Duration;

use crate::{Outcome, part};
use detect::Detect;
use files::{Destination, Source, convert, info};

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
        Action::Detect(args) => return detect::run(&args),
    }
    Ok(Outcome::Clean)
}
