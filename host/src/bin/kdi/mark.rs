//! `kdi mark` and `kdi stop`, which reach a running recording.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{bail, ensure};
use kdi::Device;

use crate::Outcome;

#[derive(clap::Args)]
pub struct Target {
    /// The recording: attach, or attach:DIR if several are running.
    #[arg(long, short, value_name = "LINK", default_value = "attach")]
    device: String,
}

/// Put a note on the clock of the running recording.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi mark \"drug injected\"")]
pub struct MarkArgs {
    /// Any text. Several words are joined by spaces.
    #[arg(value_name = "TEXT", required = true, allow_negative_numbers = true)]
    words: Vec<String>,
    #[command(flatten)]
    target: Target,
}

/// End the running recording cleanly, and wait until its folder is closed.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi stop")]
pub struct StopArgs {
    /// The recording's folder, if several are running.
    #[arg(value_name = "DIR", conflicts_with = "device")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

pub fn mark(args: MarkArgs) -> anyhow::Result<Outcome> {
    // Starting and attaching take time, which must not move the mark.
    let called = SystemTime::now() - start_up();
    attach(&args.target.device)?.mark_recording_at(&args.words.join(" "), called)?;
    Ok(Outcome::Clean)
}

/// A lower bound on the time since this process was started: its CPU time.
#[cfg(unix)]
fn start_up() -> Duration {
    /// A longer time must include that of a program which `exec` replaced, so it is ignored.
    const LONGEST: Duration = Duration::from_millis(5);
    let used = nix::time::ClockId::CLOCK_PROCESS_CPUTIME_ID.now();
    used.ok()
        .map(Duration::from)
        .filter(|&used| used < LONGEST)
        .unwrap_or_default()
}

/// Windows counts CPU time in steps of 16 ms.
#[cfg(not(unix))]
fn start_up() -> Duration {
    Duration::ZERO
}

pub fn stop(args: StopArgs) -> anyhow::Result<Outcome> {
    let link = match args.folder {
        Some(folder) => format!("attach:{}", folder.display()),
        None => args.target.device,
    };
    let device = attach(&link)?;
    let named = link.strip_prefix("attach:").map(Path::new);
    let is_stopped = match named.filter(|folder| folder.is_dir()) {
        Some(folder) => device.stop_recorder(folder)?,
        None => match &device.recording_folders()?[..] {
            [] => false,
            [_] => device.stop_recorders()? > 0,
            several => {
                let names = Vec::from_iter(several.iter().map(|one| one.to_string_lossy()));
                bail!(
                    "several recordings are running; name one of {}",
                    names.join(", ")
                );
            }
        },
    };
    ensure!(is_stopped, "that program is not recording");
    Ok(Outcome::Clean)
}

fn attach(link: &str) -> anyhow::Result<Device> {
    ensure!(
        link.split(':').next() == Some("attach"),
        "only a running recording can be marked or stopped: give attach or attach:DIR, not {link}"
    );
    Ok(Device::open(link)?)
}
