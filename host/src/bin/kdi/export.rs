//! `kdi export`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use kdi::export::{self, Exported, Format, Options};
use kdi::recording::Input;

use crate::part::{self, BandedPartArgs};
use crate::{Outcome, terminal};

/// More segments than this are counted, not listed.
const LISTED_SEGMENTS: usize = 20;
const LISTED_GAPS: usize = 10;

/// Export a recording for SpikeInterface, Neo, MATLAB, DANDI or a spreadsheet.
///
/// Lost frames keep their places, so that sample n stays at time n. A new run, a change of rate or
/// lanes, or a gap over 10 s starts another recordingN, series or numbered file. Nothing is
/// overwritten.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi export session session-oe\n  \
    kdi export session session.nwb\n  \
    kdi export --channels 0-3 --start 10 --duration 50ms session look.csv")]
pub struct Args {
    /// A recording, a capture, or - for standard input.
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The folder or file to create. For raw and csv, - is standard output.
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// What to write [default: what OUT's extension names, or else openephys].
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<FormatName>,
    #[command(flatten)]
    part: BandedPartArgs,
    /// Add each lane's auxiliary ADC, temperature and supply rows as further channels.
    #[arg(long)]
    aux: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatName {
    /// Open Ephys Binary: a folder with the samples and the TTL events.
    Openephys,
    /// Neurodata Without Borders: one compressed file, with the metadata and the probe.
    Nwb,
    /// Interleaved little-endian i16, described in OUT.json.
    Raw,
    /// Microvolts with a time column, for a short stretch.
    Csv,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let options = Options {
        format: match args.format {
            None => Format::ByExtension,
            Some(FormatName::Openephys) => Format::OpenEphys,
            Some(FormatName::Nwb) => Format::Nwb,
            Some(FormatName::Raw) => Format::Raw,
            Some(FormatName::Csv) => Format::Csv,
        },
        part: args.part.into(),
        aux: args.aux,
    };
    let input = Input::open(&args.input)?;
    let report = if args.output == Path::new("-") {
        anyhow::ensure!(
            options.format != Format::Raw || !io::stdout().is_terminal(),
            "raw samples would garble the terminal: redirect them, or name a file"
        );
        // A full pipe can block for ever and there is nothing to tidy, so Ctrl-C is not caught.
        let mut progress = part::progress_bar(&input);
        export::to_writer(
            &input,
            terminal::Stdout::new(terminal::unbuffered_stdout()?),
            &options,
            &mut progress,
        )?
    } else {
        export::to_path(&input, &args.output, &options, &mut part::progress(&input)?)?
    };
    tell(&report, !options.part.filters.is_empty());
    Ok(part::verdict(report.summary.verdict))
}

fn tell(report: &Exported, is_filtered: bool) {
    let segments = &report.summary.segments;
    for (segment, path) in segments.iter().zip(&report.paths).take(LISTED_SEGMENTS) {
        let rate = segment.cadence.rate_hz();
        let cause = segment.cause.map(|cause| format!(", after {cause}"));
        terminal::tell(format_args!(
            "{}: {} samples at {rate:.2} Hz ({:.3} s){}",
            path.display(),
            segment.samples,
            segment.samples as f64 / rate,
            cause.unwrap_or_default(),
        ));
    }
    if segments.len() > LISTED_SEGMENTS {
        terminal::tell(format_args!(
            "and {} more segments",
            segments.len() - LISTED_SEGMENTS
        ));
    }
    let treatment = match report.format {
        Format::Csv => "left empty",
        _ if is_filtered => "filled in",
        _ => "filled with the last good frame",
    };
    for gap in report.summary.gaps.iter().take(LISTED_GAPS) {
        let place = match segments.len() {
            1 => String::new(),
            _ => format!(" of segment {}", gap.segment + 1),
        };
        terminal::tell(format_args!(
            "Gap at sample {}{place}: {} lost, {treatment}.",
            gap.sample, gap.frames
        ));
    }
    for advice in &report.advice {
        let remedy = if advice.starts_with("DANDI") {
            " (set with `kdi meta`)"
        } else {
            ""
        };
        terminal::tell(format_args!("Note: {advice}{remedy}."));
    }
}
