//! `kdi flash`.

use std::path::PathBuf;

use kdi::device::Device;
use kdi::manifest::{ReleaseManifest, read_image};

use crate::device_args::DeviceArgs;
use crate::{Outcome, terminal};

/// Load a gateware release, or a bare .bit file, onto a board.
///
/// The image beside the manifest is checked before a byte reaches the board, and the board's
/// gateware_sha afterwards. A bare .bit has nothing to be checked against.
/// The board keeps it until it loses power.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi flash keyvast-v0.16.0/manifest.json")]
pub struct Args {
    /// The release's manifest.json, its folder, or a file whose name ends in .bit.
    gateware: PathBuf,
    #[command(flatten)]
    device: DeviceArgs,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let (link, options) = (args.device.link(), args.device.options()?);
    let extension = args.gateware.extension().unwrap_or_default();
    let (device, name) = if extension.eq_ignore_ascii_case("bit") && !args.gateware.is_dir() {
        let device = Device::flash_image(link, &read_image(&args.gateware)?, &options)?;
        (device, args.gateware.display().to_string())
    } else {
        let (manifest, image) = ReleaseManifest::load(&args.gateware)?;
        (
            Device::flash(link, &image, &manifest, &options)?,
            manifest.file,
        )
    };
    let identity = device.identity();
    terminal::print(format_args!(
        "{} now runs {name}: gateware {:08x}, contract {}",
        identity.link, identity.gateware_sha, identity.contract
    ))?;
    Ok(Outcome::Clean)
}
