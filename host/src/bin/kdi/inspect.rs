//! `kdi inspect`.

use std::path::PathBuf;

use kdi::inspect::inspect;
use kdi::recording::Input;

use crate::{Outcome, part, terminal};

/// Say what a recording or a capture holds, and where its gaps and damage are.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi inspect --channels my-recording")]
pub struct Args {
    /// A recording folder, a capture file, or - for standard input.
    #[arg(value_name = "FILE")]
    input: PathBuf,
    /// Measure each channel's noise, hum and spike rate, and flag those that need a look.
    #[arg(long)]
    channels: bool,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let input = Input::open(&args.input)?;
    let report = inspect(&input, args.channels, &mut part::progress_bar(&input))?;
    if args.json {
        terminal::print_json(&report)?;
    } else {
        terminal::print(&report)?;
    }
    Ok(Outcome::damaged_if(report.is_damaged()))
}
