//! `kdi record`.

mod watch;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kdi::Lanes;
use kdi::attach::Server;
use kdi::contract::Capability;
use kdi::recording::{self, RecordOptions, Recorder, Report};
use kdi::signal::{lane_names, lanes_of_mask};

use crate::beside::BesideArgs;
use crate::device_args::DeviceArgs;
use crate::meta::parse_pair;
use crate::part::parse_time;
use crate::setup_args::SetupArgs;
use crate::{Outcome, terminal};

/// Record the samples and the digital lines to a folder.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi record my-recording --device sim --seconds 3 --ttl 0")]
pub struct Args {
    /// A new or empty folder. Without it, one is named by the date and time.
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArgs,
    /// How much device time to record, such as 90 or 20min. Without it, record until Ctrl-C.
    #[arg(long, value_name = "S", value_parser = parse_length, allow_negative_numbers = true)]
    seconds: Option<f64>,
    #[command(flatten)]
    setup: SetupArgs,
    /// Wait for a rising edge on this line, from 1 to 16. Its slot is made an input.
    #[arg(long, value_name = "LINE", value_parser = clap::value_parser!(u8).range(1..=16))]
    trigger: Option<u8>,
    /// Start this long before the trigger. --seconds counts from there.
    #[arg(long, value_name = "TIME", value_parser = parse_time, requires = "trigger")]
    pre: Option<Duration>,
    /// Set metadata, as `kdi meta` does. It can be repeated.
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    meta: Vec<(String, String)>,
    /// Compress without loss, to under half the size. Every command reads the result.
    #[arg(long)]
    compress: bool,
    /// How long the disk may stall before frames are lost [default: 10s].
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    buffer: Option<Duration>,
    /// Print the summary as `kdi inspect --json` would.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    beside: BesideArgs,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let interrupted = terminal::catch_interrupt()?;
    let mut options = options(&args)?;
    let mut beside = args.beside.prepare(&options)?;
    let device = Arc::new(args.device.open()?);
    args.setup.apply(&device)?;
    beside.suit(&device)?;
    let has_pins =
        device.has(Capability::CommandProtocol) && !args.device.link().starts_with("replay:");
    if let Some(slot) = args.trigger.filter(|_| has_pins).map(|line| (line - 1) / 2)
        && let Err(place) = options.ttl_slots.binary_search(&slot)
    {
        options.ttl_slots.insert(place, slot);
    }
    let folder = args.folder.unwrap_or_else(|| recording::dated_folder(""));
    let was_probed = options.lanes == Lanes::Auto && !device.is_attached();
    let recorder = Recorder::start(&device, &folder, &options)?;
    let first_folder = recorder.folder();
    let server = Server::start(&device, Some(&first_folder)).inspect_err(|error| {
        let cause = kdi::explain(error);
        terminal::warn(format_args!(
            "`kdi mark` and `kdi stop` cannot reach this recording: {cause}"
        ));
    });
    terminal::tell(format_args!(
        "Recording {} to {}. Ctrl-C ends it.",
        selection(&recorder),
        folder.display()
    ));
    terminal::tell(lanes_in_words(&recorder, was_probed));
    if has_pins && options.ttl_slots.is_empty() {
        terminal::tell(
            "No line is an input, unless another program has made it one: name the slots with --ttl to record pulses.",
        );
    }

    beside.join(&device, &options);
    watch::watch(
        &recorder,
        &device,
        server.as_ref().ok(),
        interrupted,
        || beside.news(),
    );
    let folder = Some(recorder.folder())
        .filter(|now| *now != first_folder)
        .unwrap_or(folder);
    let report = recorder.finish()?;
    drop(server);
    beside.close();

    if args.json {
        terminal::print_json(&report)?;
    } else {
        terminal::print(format_args!(
            "{:<10} {}\n{report}",
            "recording",
            folder.display()
        ))?;
        if let Some(why) = why_no_line_moved(&report, &options) {
            terminal::print(format_args!("\nNo digital line moved. {why}"))?;
        }
    }
    Ok(Outcome::damaged_if(report.is_damaged()))
}

fn options(args: &Args) -> Result<RecordOptions, kdi::Error> {
    let mut options = RecordOptions {
        seconds: args.seconds,
        lanes: args.setup.lanes,
        ttl_slots: args.setup.ttl_slots(),
        compress: args.compress,
        trigger: args.trigger,
        pre_roll: args.pre.unwrap_or_default(),
        probe: args.setup.probe()?,
        ..RecordOptions::default()
    };
    options.buffer = args.buffer.unwrap_or(options.buffer);
    for (key, value) in &args.meta {
        options.meta.set(key, value)?;
    }
    Ok(options)
}

fn selection(recorder: &Recorder) -> String {
    let layout = recorder.layout();
    format!(
        "{} channels at {:.2} Hz",
        layout.channels,
        layout.cadence.rate_hz()
    )
}

fn lanes_in_words(recorder: &Recorder, was_probed: bool) -> String {
    let (recorded, mask) = (&recorder.layout().lane_ids, recorder.settings().lane_mask);
    let mut text = format!("Lanes: {}", lane_names(recorded));
    let Some(mask) = mask else {
        return text + ".";
    };
    text += &format!(" (--lanes {mask:#x}).");
    let mut missing = lanes_of_mask(u32::MAX);
    missing.retain(|lane| !recorded.contains(lane));
    match was_probed {
        _ if missing.is_empty() => text,
        true => format!(
            "{text} Missing, with no headstage: {}.",
            lane_names(&missing)
        ),
        false => format!("{text} Not recorded: {}.", lane_names(&missing)),
    }
}

fn why_no_line_moved(report: &Report, options: &RecordOptions) -> Option<&'static str> {
    let digital = report.digital()?;
    let why = match options.ttl_slots.is_empty() {
        true => "A line reads 0 unless its slot is an input: name the slots with --ttl.",
        false => "Check the --ttl slots' cables; a pulse shorter than a frame can also be missed.",
    };
    (digital.frames > 0 && digital.moved_lines.is_empty()).then_some(why)
}

fn parse_length(text: &str) -> Result<f64, &'static str> {
    let length = parse_time(text).ok().filter(|length| !length.is_zero());
    let seconds = length.map(|length| length.as_secs_f64());
    seconds.ok_or("give a time above 0, such as 90, 0.5 or 20min")
}
