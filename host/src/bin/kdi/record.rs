//! `kdi record`.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::{DecimalBytes, ProgressBar, ProgressFinish, ProgressStyle};
use kdi::acquire::{Lanes, Layout};
use kdi::device::{Device, MisoDelay};
use kdi::frame::RhdMatrix;
use kdi::recording::{RecordOptions, Recorder, Report, Status};

use crate::device_args::DeviceArgs;
use crate::part::parse_time;
use crate::{Outcome, terminal};

const STATUS_EVERY: Duration = Duration::from_millis(100);
/// A recording that does not grow for this long is worth a word.
const SILENCE: Duration = Duration::from_secs(2);
const SLOTS: u8 = 8;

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
    /// The nominal sample rate in S/s [default: 30000].
    #[arg(long, value_name = "R")]
    rate: Option<u32>,
    /// The lanes of 32 channels: auto for those with a headstage, all, or a mask such as 0x0f.
    #[arg(long, value_name = "auto|all|MASK", default_value = "auto")]
    lanes: Lanes,
    /// Make these slots digital inputs, such as 0,2 or 4-7. No other pin's mode is changed.
    #[arg(long, value_name = "SLOTS", value_parser = parse_slots, value_delimiter = ',')]
    ttl: Vec<std::ops::RangeInclusive<u8>>,
    /// The headstage cables' length in metres: one, or eight for ports A to H [default: 0.9].
    #[arg(long, value_name = "METRES", value_parser = parse_ports::<f64>)]
    cable: Option<[f64; 8]>,
    /// The MISO delay from 0 to 15, in place of a cable length: one, or eight for ports A to H.
    #[arg(long, value_name = "TAPS", value_parser = parse_ports::<u8>, conflicts_with = "cable")]
    miso_delay: Option<[u8; 8]>,
    /// How long the disk may stall before frames are lost [default: 10s].
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    buffer: Option<Duration>,
    /// Print the summary as `kdi inspect --json` would.
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let interrupted = terminal::catch_interrupt()?;
    let device = open(&args)?;
    let is_input = |slot: &u8| args.ttl.iter().any(|slots| slots.contains(slot));
    let options = RecordOptions {
        seconds: args.seconds,
        lanes: args.lanes,
        ttl_slots: (0..SLOTS).filter(is_input).collect(),
        buffer: args.buffer.unwrap_or(RecordOptions::default().buffer),
    };
    let folder = args.folder.unwrap_or_else(dated_folder);
    let recorder = Recorder::start(&device, &folder, &options)?;
    terminal::tell(format_args!(
        "Recording {} to {}. Ctrl-C ends it.",
        selection(&recorder, args.lanes),
        folder.display()
    ));
    watch(&recorder, interrupted);
    if terminal::has_hung_up() {
        terminal::tell(
            "The terminal has closed, which ends the recording. Start it with nohup to prevent that.",
        );
    }
    let report = recorder.finish()?;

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

fn open(args: &Args) -> anyhow::Result<Device> {
    let device = args.device.open()?;
    if let Some(rate) = args.rate {
        device.set_rate(rate)?;
    }
    let by_cable = args.cable.map(MisoDelay::Cables);
    if let Some(delay) = by_cable.or(args.miso_delay.map(MisoDelay::Taps)) {
        device.set_miso_delay(delay)?;
    }
    Ok(device)
}

fn dated_folder() -> PathBuf {
    let date = jiff::ZonedDateTime::now()
        .strftime("kdi-%Y-%m-%d_%H-%M-%S")
        .to_string();
    let mut folder = PathBuf::from(&date);
    let mut number = 1;
    while folder.exists() {
        number += 1;
        folder = format!("{date}-{number}").into();
    }
    folder
}

fn selection(recorder: &Recorder, lanes: Lanes) -> String {
    let layout = recorder.layout();
    let chosen = match (recorder.settings().lane_mask, lanes) {
        (Some(mask), Lanes::Auto) => format!(" (the lanes with a headstage: --lanes {mask:#x})"),
        _ => String::new(),
    };
    let rate = layout.cadence.rate_hz();
    format!("{} channels{chosen} at {rate:.2} Hz", layout.channels)
}

/// Shows the status line until the recording ends or Ctrl-C comes, and tells of trouble at once.
fn watch(recorder: &Recorder, interrupted: &AtomicBool) {
    let style = ProgressStyle::with_template("{wide_msg}").expect("the template is fixed");
    let line = ProgressBar::no_length()
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    let (mut before, mut last_frame) = (recorder.status(), Instant::now());
    let (mut told_loss, mut told_silence) = (false, false);
    loop {
        let is_over = interrupted.load(Ordering::Relaxed) || recorder.wait(STATUS_EVERY);
        let status = recorder.status();
        let is_closing = recorder
            .settings()
            .seconds
            .is_some_and(|all| status.seconds >= all);
        if status.frames > before.frames || is_closing {
            (last_frame, told_silence) = (Instant::now(), false);
        } else if last_frame.elapsed() > SILENCE && !std::mem::replace(&mut told_silence, true) {
            let seconds = status.seconds;
            let stall =
                format!("Nothing new since {seconds:.1} s: waiting for the device or the disk.");
            line.suspend(|| terminal::tell(stall));
        }
        if !status.is_clean && !std::mem::replace(&mut told_loss, true) {
            line.suspend(|| terminal::tell(loss_warning(&status, recorder.layout())));
        }
        if is_over {
            return;
        }
        line.set_message(status_line(&status, recorder.layout()));
        before = status;
    }
}

fn status_line(status: &Status, layout: &Layout) -> String {
    let loss = match (status.is_clean, status.lost.total()) {
        (true, _) => "no loss".into(),
        (false, 0) => "DATA LOST".into(),
        (false, frames) => format!("{frames} FRAMES LOST"),
    };
    format!(
        "{:.1} s  {:.0} Hz  {:.1} MB/s  {}  buffer {:.0}%  {loss}",
        status.seconds,
        layout.cadence.rate_hz(),
        status.link_bytes_per_second / 1e6,
        DecimalBytes(status.bytes),
        status.buffer_fill * 100.0
    )
}

fn loss_warning(status: &Status, layout: &Layout) -> String {
    let rate = layout.cadence.rate_hz();
    let needed = layout.frame_bytes as f64 * rate;
    let carried = status.link_bytes_per_second.min(needed);
    let fits = |&lanes: &u16| RhdMatrix::frame_bytes(lanes) as f64 * rate <= carried;
    let lanes = (1..=32).take_while(fits).count();
    // Early on, the average throughput is too rough to blame the link for a few frames.
    let is_rare = (1..=status.frames / 100).contains(&status.lost.total());
    let advice = if status.lost.host > 0 {
        "The disk is not keeping up: use a faster one, a longer --buffer or fewer --lanes.".into()
    } else if status.lost.damage > 0 && status.lost.device == 0 {
        "Frames are arriving damaged: check the cable.".into()
    } else if is_rare || carried >= 0.9 * needed {
        "That may be a passing fault. If the loss goes on, choose fewer --lanes or a lower --rate."
            .into()
    } else if lanes == 0 {
        "That is too little for one lane: check the device and its cable, or lower the --rate."
            .into()
    } else {
        format!("That is enough for {lanes} of the lanes: choose fewer --lanes or a lower --rate.")
    };
    format!(
        "Data lost by {:.1} s. The link has sustained {:.1} MB/s of the {:.1} MB/s needed. {advice}",
        status.seconds,
        carried / 1e6,
        needed / 1e6
    )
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

fn parse_slots(text: &str) -> Result<std::ops::RangeInclusive<u8>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last && last < SLOTS => Ok(first..=last),
        _ => Err("give slots from 0 to 7, such as 0,2 or 4-7"),
    }
}

fn parse_ports<T: std::str::FromStr + Copy>(text: &str) -> Result<[T; 8], &'static str> {
    let values: Option<Vec<T>> = text.split(',').map(|one| one.trim().parse().ok()).collect();
    let ports = match values.as_deref() {
        Some(&[all]) => Some([all; 8]),
        each => each.and_then(|each| each.try_into().ok()),
    };
    ports.ok_or("give one number, or eight with commas between")
}
