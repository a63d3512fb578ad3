//! `kdi cmd`.

use kdi::contract::Command;
use kdi::device::Error;
use serde_json::Value;

use crate::device_args::DeviceArgs;
use crate::{Outcome, terminal};

/// Send one command to a device and print its reply.
#[derive(clap::Args)]
#[command(after_help = after_help())]
pub struct Args {
    /// The command, such as sys.hello.
    name: String,
    /// Its arguments, in order or as NAME=VALUE.
    args: Vec<String>,
    #[command(flatten)]
    device: DeviceArgs,
    /// Print the reply as one JSON object, a refusal too.
    #[arg(long)]
    json: bool,
}

fn after_help() -> String {
    let mut help = String::from("Published commands:\n");
    for command in Command::ALL {
        let args = command.info().args.iter().map(|arg| match arg.optional {
            true => format!(" [{}]", arg.name.to_uppercase()),
            false => format!(" {}", arg.name.to_uppercase()),
        });
        help += &format!("  {command}{}\n", String::from_iter(args));
    }
    help + "\nExample:\n  kdi cmd --device sim adio.adc 0 1 n=4"
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let words: Vec<_> = args.args.iter().map(String::as_str).collect();
    let reply = match args.device.open()?.call(&args.name, &words) {
        Err(Error::Refused(refusal)) if args.json => {
            terminal::print_json(&refusal.reply)?;
            return Err(refusal.into());
        }
        reply => reply?,
    };
    if args.json {
        terminal::print_json(&reply)?;
        return Ok(Outcome::Clean);
    }
    for (key, value) in reply
        .iter()
        .filter(|(key, _)| !matches!(key.as_str(), "id" | "rc"))
    {
        let line = match value {
            Value::String(text) => format!("{key:<10} {text}"),
            value => format!("{key:<10} {value}"),
        };
        terminal::print(line.replace('\n', " "))?;
    }
    Ok(Outcome::Clean)
}
