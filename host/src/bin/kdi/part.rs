//! What the subcommands that read a recording share: the part options, progress and the verdict.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering;
use std::time::Duration;

use kdi::dsp::{Band, Filters, Reference};
use kdi::recording::{Input, Part};
use kdi::signal::{Channels, Verdict, parse_duration};

use crate::{Outcome, terminal};

const FILTERS: &str = "Filters";

/// Which channels and which stretch of time to take, and how to clean them.
#[derive(Clone, clap::Args)]
pub struct PartArgs {
    /// Channels by index or name, such as 0-15,40 or s0u1c05, or a whole lane, such as s0u1.
    #[arg(long, value_name = "LIST")]
    channels: Option<Channels>,
    /// Where to start, in seconds from the first sample, or with a unit: 250ms, 2min. A negative
    /// time counts back from the end.
    #[arg(long, value_name = "TIME", value_parser = parse_start, allow_hyphen_values = true)]
    start: Option<(bool, Duration)>,
    /// How much to take, in seconds or with a unit.
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_negative_numbers = true)]
    duration: Option<Duration>,
    /// Remove mains hum at 50 or 60 Hz, with its harmonics below 1 kHz.
    #[arg(long, value_name = "50|60", help_heading = FILTERS)]
    notch: Option<f64>,
    /// Subtract the mean or the median of the chosen channels, apart from the flat ones.
    #[arg(long, value_name = "mean|median", help_heading = FILTERS)]
    reference: Option<Reference>,
    /// Give each lane a reference of its own.
    #[arg(long, requires = "reference", help_heading = FILTERS)]
    per_lane: bool,
}

/// The same with the filters that change the band, for what has no band of its own.
#[derive(clap::Args)]
pub struct BandedPartArgs {
    #[command(flatten)]
    part: PartArgs,
    /// Pass only this band in Hz, with zero phase: 300-6000, or one side alone, 300- or -300.
    #[arg(long, value_name = "LOW-HIGH", allow_hyphen_values = true, help_heading = FILTERS)]
    band: Option<Band>,
    /// Keep one sample in N, after an anti-alias filter. The other filters follow, at the new rate.
    #[arg(long, value_name = "N", help_heading = FILTERS)]
    decimate: Option<u32>,
}

impl From<BandedPartArgs> for Part {
    fn from(args: BandedPartArgs) -> Self {
        let mut part = Self::from(args.part);
        (part.filters.band, part.filters.decimate) = (args.band, args.decimate);
        part
    }
}

impl From<PartArgs> for Part {
    fn from(args: PartArgs) -> Self {
        let (from_end, start) = args.start.unwrap_or_default();
        Self {
            channels: args.channels,
            start,
            from_end,
            duration: args.duration,
            filters: Filters {
                notch_hz: args.notch,
                reference: args.reference,
                per_lane: args.per_lane,
                ..Filters::default()
            },
        }
    }
}

pub fn parse_time(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).ok_or("give a time of 0 or more, such as 1.5, 250ms or 2min")
}

/// Parses a time that may be negative, as whether it is and its size.
fn parse_start(text: &str) -> Result<(bool, Duration), &'static str> {
    let before_end = text.trim().strip_prefix('-');
    let time = parse_time(before_end.unwrap_or(text));
    time.map(|time| (before_end.is_some(), time)).or(Err(
        "give a time such as 1.5, 250ms or 2min, or -10 for 10 s before the end",
    ))
}

/// Draws a progress bar over the input.
pub fn progress_bar(input: &Input) -> impl FnMut(u64) -> ControlFlow<()> + use<> {
    let bar = terminal::progress(input.size());
    let mut furthest = 0;
    move |position| {
        if position > furthest {
            furthest = position;
            bar.set_position(position);
        }
        ControlFlow::Continue(())
    }
}

/// Draws a progress bar, and stops the work at Ctrl-C so that it can remove its drafts.
pub fn progress(input: &Input) -> anyhow::Result<impl FnMut(u64) -> ControlFlow<()> + use<>> {
    // With a pipe the signal must end the process at once: a read may never return, or the writer
    // may die of the same signal, which would look like the end of the data.
    let interrupted = input
        .is_seekable()
        .then(terminal::catch_interrupt)
        .transpose()?;
    let mut bar = progress_bar(input);
    Ok(move |position| match interrupted {
        Some(flag) if flag.load(Ordering::Relaxed) => ControlFlow::Break(()),
        _ => bar(position),
    })
}

/// Says what is lost or damaged, if anything.
pub fn verdict(verdict: Verdict) -> Outcome {
    if !verdict.is_clean() {
        terminal::tell(format_args!("{verdict} `kdi inspect` shows where."));
    }
    Outcome::damaged_if(!verdict.is_clean())
}
