//! `kdi inspect`.

use std::path::PathBuf;

use kdi::inspect::{Options, inspect};
use kdi::recording::Input;

use crate::{Outcome, terminal};

/// Say what a recording or a capture holds, and where its gaps and damage are.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi inspect --channels my-recording")]
pub struct Args {
    /// A recording folder, a capture file, or - for standard input.
    #[arg(value_name = "FILE")]
    input: PathBuf,
    /// List each channel's RMS, and flag the flat and the saturated ones.
    #[arg(long)]
    channels: bool,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let input = Input::open(&args.input)?;
    let options = Options {
        channels: args.channels,
    };
    let bar = terminal::progress(input.size());
    let report = inspect(&input, options, move |read| bar.set_position(read))?;
    if args.json {
        terminal::print_json(&report)?;
    } else {
        terminal::print(&report)?;
    }
    Ok(Outcome::damaged_if(report.is_damaged()))
}
