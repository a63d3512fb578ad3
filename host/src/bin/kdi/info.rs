//! `kdi info`.

use kdi::contract::Capability;
use kdi::device::{Hello, Identity, Power};

use crate::device_args::DeviceArgs;
use crate::{Outcome, terminal};

/// Show a device's identity, capabilities, firmware and filled slots.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi info --device sim")]
pub struct Args {
    #[command(flatten)]
    device: DeviceArgs,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct Info<'a> {
    #[serde(flatten)]
    identity: &'a Identity,
    hello: Option<Hello>,
    power: Option<Power>,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let device = args.device.open()?;
    let has_commands = device.has(Capability::CommandProtocol);
    let has_power = has_commands && device.has(Capability::SlotHealth);
    let info = Info {
        identity: device.identity(),
        hello: has_commands.then(|| device.hello()).transpose()?,
        power: has_power.then(|| device.power_status()).transpose()?,
    };
    if args.json {
        terminal::print_json(&info)?;
        return Ok(Outcome::Clean);
    }

    let identity = info.identity;
    let slots = info.power.map(|power| {
        let filled = (0..8).filter(|slot| power.present >> slot & 1 == 1);
        match filled.map(|slot| slot.to_string()).collect::<Vec<_>>() {
            slots if slots.is_empty() => "none filled".into(),
            slots => slots.join(" "),
        }
    });
    let hello = info.hello.as_ref();
    let rows = [
        ("device", Some(identity.link.clone())),
        ("serial", identity.serial.clone()),
        ("contract", Some(identity.contract.to_string())),
        ("gateware", Some(format!("{:08x}", identity.gateware_sha))),
        ("firmware", hello.map(|hello| hello.fw.clone())),
        ("tiers", hello.and_then(|hello| hello.tiers.clone())),
        ("capabilities", Some(identity.capabilities.join(" "))),
        ("slots", slots),
    ];
    for (name, value) in rows {
        if let Some(value) = value {
            terminal::print(format_args!("{name:<13} {}", value.replace('\n', " ")))?;
        }
    }
    Ok(Outcome::Clean)
}
