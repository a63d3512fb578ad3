//! `kdi flash`.

use std::path::PathBuf;

use kdi::device::Device;
use kdi::manifest::ReleaseManifest;

use crate::device_args::DeviceArgs;
use crate::{Outcome, terminal};

/// Load a gateware release onto a board.
///
/// The image beside the manifest is checked before a byte reaches the board, and the board's
/// gateware_sha afterwards. The board keeps it until it loses power.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi flash keyvast-v0.16.0/manifest.json")]
pub struct Args {
    /// The release's manifest.json, or its folder.
    manifest: PathBuf,
    #[command(flatten)]
    device: DeviceArgs,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let (manifest, image) = ReleaseManifest::load(&args.manifest)?;
    let device = Device::flash(
        args.device.link(),
        &image,
        &manifest,
        &args.device.options()?,
    )?;
    let identity = device.identity();
    terminal::print(format_args!(
        "{} now runs {}: gateware {:08x}, contract {}",
        identity.link, manifest.file, identity.gateware_sha, identity.contract
    ))?;
    Ok(Outcome::Clean)
}
