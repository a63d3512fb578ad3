//! `kdi doctor`.

use std::time::Duration;

use anyhow::ensure;
use kdi::doctor::{self, Finding, Grade};

use crate::device_args::DeviceArgs;
use crate::{Outcome, terminal};

/// Find out why a board does not work, or how well it does.
///
/// It checks the USB bus, the driver and the bitstream, and names the remedy for each fault. With
/// --device it goes on to measure that device: bounded captures, every rate, declared against
/// observed cadence, buffer depth, throughput and the most lanes without loss. It drives no pin.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi doctor --device usb3")]
pub struct Args {
    #[command(flatten)]
    device: DeviceArgs,
    /// Print one JSON object, with `findings`.
    #[arg(long)]
    json: bool,
}

const TRIAL: Duration = Duration::from_secs(1);

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let mut findings = Vec::new();
    let mut printed = Ok(());
    let mut report = |finding: Finding| {
        if !args.json && printed.is_ok() {
            let grade = match finding.grade {
                Grade::Ok => "ok",
                Grade::Warning => "warning",
                Grade::Failed => "FAILED",
            };
            let detail = finding.detail.replace('\n', " ");
            printed = terminal::print(format_args!("{grade:<8} {:<11} {detail}", finding.check));
        }
        findings.push(finding);
    };
    let opened = doctor::diagnose(args.device.link(), &args.device.options()?, &mut report);
    if let Some(device) = opened.filter(|_| args.device.device.is_some()) {
        doctor::measure(&device, TRIAL, &mut report);
    }
    printed?;
    if args.json {
        terminal::print_json(&serde_json::json!({ "findings": findings }))?;
    }
    let failed = findings
        .iter()
        .filter(|finding| finding.grade == Grade::Failed);
    let failed: Vec<_> = failed.map(|finding| finding.check).collect();
    ensure!(
        failed.is_empty(),
        "these checks failed: {}",
        failed.join(", ")
    );
    Ok(Outcome::Clean)
}
