//! `kdi list`.

use kdi::device;
use serde_json::json;

use crate::device_args::DeviceArgs;
use crate::{Outcome, terminal};

/// List the boards on USB and the software devices that have announced themselves.
///
/// It opens none of them. With --device, it asks only that one.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi list --json")]
pub struct Args {
    #[command(flatten)]
    device: DeviceArgs,
    /// Print one JSON object, with `devices` and `errors`.
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let options = args.device.options()?;
    let (devices, errors) = match &args.device.device {
        Some(link) => (vec![device::identify(link, &options)?], Vec::new()),
        None => {
            let discovery = device::discover(&options);
            (discovery.devices, discovery.errors)
        }
    };
    let errors: Vec<_> = errors.iter().map(|error| device::explain(error)).collect();
    if args.json {
        terminal::print_json(&json!({ "devices": devices, "errors": errors }))?;
        return Ok(Outcome::Clean);
    }
    for found in &devices {
        let kind = match (&found.compatible, &found.contract) {
            (Some(compatible), Some(contract)) => format!("  {compatible}, contract {contract}"),
            _ => String::new(),
        };
        let line = format!("{:<24} serial {}{kind}", found.link, found.serial);
        terminal::print(line.replace('\n', " "))?;
    }
    for error in errors {
        terminal::tell(format_args!("kdi: {error}"));
    }
    if devices.is_empty() {
        terminal::tell("No device found. `kdi doctor` says why, and `--device sim` needs none.");
    }
    Ok(Outcome::Clean)
}
