//! `kdi spikes detect`.

use std::path::PathBuf;
use std::time::Duration;

use kdi::recording::Input;
use kdi::spikes::{Detection, Settings, Sign};

use super::duration;
use super::files::Destination;
use crate::part::PartArgs;
use crate::{Outcome, part, terminal};

#[derive(clap::Args)]
pub struct Detect {
    /// A recording, a bare capture, or - for stdin.
    #[arg(value_name = "IN")]
    input: PathBuf,
    #[command(flatten)]
    destination: Destination,
    /// Add each digital line's rising edges as a further node.
    #[arg(long)]
    ttl: bool,
    /// How far from zero a peak must reach, in standard deviations of its channel's noise.
    #[arg(long, value_name = "SD", default_value_t = Settings::default().threshold)]
    threshold: f64,
    /// Where the pass band starts.
    #[arg(long, value_name = "HZ", default_value_t = Settings::default().low_hz)]
    low: f64,
    /// Where the pass band ends.
    #[arg(long, value_name = "HZ", default_value_t = Settings::default().high_hz)]
    high: f64,
    /// Of a channel's peaks this close together, only the largest counts [default: 1ms].
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    dead_time: Option<Duration>,
    /// Which way a spike points. With both, a spike is one event, at its larger peak.
    #[arg(long, value_name = "neg|pos|both", default_value = "neg")]
    sign: Sign,
    #[command(flatten)]
    part: PartArgs,
}

pub fn run(args: &Detect) -> anyhow::Result<Outcome> {
    let to = &args.destination;
    to.check()?;
    let settings = Settings {
        low_hz: args.low,
        high_hz: args.high,
        threshold: args.threshold,
        dead_time: args.dead_time.unwrap_or(Settings::default().dead_time),
        sign: args.sign,
        ..Settings::default()
    };
    let input = Input::open(&args.input)?;
    let mut detection = Detection::of_part(
        &input,
        &args.part.clone().into(),
        &settings,
        args.ttl,
        &mut part::progress_bar(&input),
    )?;

    to.write(
        &mut detection.runs,
        &detection.nodes,
        Some(&detection.method),
    )?;
    if detection.unsearched_seconds > 0.0 {
        let milliseconds = detection.unsearched_seconds * 1e3;
        terminal::tell(format_args!(
            "{milliseconds:.1} ms lay in gaps, and could not be searched."
        ));
    }
    if args.ttl {
        let edges = detection.edges;
        terminal::print(format_args!(
            "{edges} of the spikes are rising digital edges"
        ))?;
    }
    Ok(part::verdict(detection.summary.verdict))
}
