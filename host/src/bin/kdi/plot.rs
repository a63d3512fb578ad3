//! `kdi plot`.

use std::path::PathBuf;

use kdi::recording::Input;

use crate::Outcome;
use crate::part::{self, BandedPartArgs};

/// Draw a recording's traces, TTL lines and gaps as a picture.
///
/// Each pixel shows the least and the greatest sample that it covers, so spikes survive at any
/// length. More than 64 channels are drawn as a heat map. Nothing is overwritten.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kdi plot --channels 0-15 --start 10 --duration 200ms session traces.png"
)]
pub struct Args {
    /// A recording, a capture, or - for standard input.
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The picture to create, ending in .png or .svg.
    #[arg(value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    part: BandedPartArgs,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let input = Input::open(&args.input)?;
    let summary = kdi::plot::to_path(
        &input,
        &args.output,
        &args.part.into(),
        &mut part::progress(&input)?,
    )?;
    Ok(part::verdict(summary.verdict))
}
