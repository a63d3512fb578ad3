//! Everything that a recording needs before its first frame is written.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::folder::Folder;
use super::session::{Session, Shared};
use super::{FORMAT_VERSION, Instrument, Metadata, RecordOptions, Settings};
use crate::acquire::{self, Lanes, Reader};
use crate::contract::{Capability, Stream};
use crate::device::{self, ChannelMode, Device};
use crate::error::Error;

/// Sets the device up, writes `recording.json`, and only then starts the streams.
pub(super) fn begin(
    device: &Device,
    path: &Path,
    options: &RecordOptions,
) -> Result<Session, Error> {
    if path.as_os_str().is_empty() {
        let why = "a recording's folder needs a name";
        return Err(device::Error::Argument(why.into()).into());
    }
    Folder::check_free(path)?;
    let metadata = describe(device, set_up(device, options)?);
    let folder = Folder::create(path, &metadata)?;
    match start_streams(device, &metadata.settings, options.buffer) {
        Ok((samples, digital)) => Ok(Session {
            shared: Arc::new(Shared {
                samples: samples.handle(),
                digital: digital.handle(),
                bytes: 0.into(),
            }),
            folder,
            metadata,
            samples,
            digital,
        }),
        Err(error) => {
            folder.discard();
            Err(error.into())
        }
    }
}

/// Chooses the lanes and sets the pins.
fn set_up(device: &Device, options: &RecordOptions) -> Result<Settings, Error> {
    let refuse = |why: &str| Err(device::Error::Argument(why.into()).into());
    if options
        .seconds
        .is_some_and(|seconds| !(seconds.is_finite() && seconds > 0.0))
    {
        return refuse("a recording's length must be more than 0 seconds");
    }
    let lane_mask = device.lanes_for(options.lanes)?;
    for &slot in &options.ttl_slots {
        make_input(device, slot).map_err(|why| {
            Error::from(why).context(format_args!("cannot make slot {slot} a digital input"))
        })?;
    }
    Ok(Settings {
        nominal_rate: device.nominal_rate(),
        lane_mask,
        miso_delay: device.miso_delay(),
        ttl_slots: options.ttl_slots.clone(),
        seconds: options.seconds,
    })
}

fn make_input(device: &Device, slot: u8) -> Result<(), device::Error> {
    if !device.has(Capability::TtlIn) {
        return Err(device::Error::Unsupported(Capability::TtlIn));
    }
    device
        .adio_mode(slot, ChannelMode::In, ChannelMode::In)
        .map(drop)
}

fn describe(device: &Device, settings: Settings) -> Metadata {
    let identity = device.identity().clone();
    Metadata {
        format_version: FORMAT_VERSION,
        software: concat!("libkdi ", env!("CARGO_PKG_VERSION")).into(),
        start_time: SystemTime::now(),
        device: Instrument {
            link: identity.link,
            serial: identity.serial,
            contract: identity.contract.to_string(),
            gateware_sha: format!("{:08x}", identity.gateware_sha),
            capabilities: identity.capabilities,
        },
        settings,
        scale: device.scale(),
        end: None,
    }
}

/// The digital stream starts first, so that it covers every sample.
fn start_streams(
    device: &Device,
    settings: &Settings,
    buffer: Duration,
) -> Result<(Reader, Reader), device::Error> {
    let settings = acquire::Settings {
        lanes: settings.lane_mask.map_or(Lanes::All, Lanes::Mask),
        buffer,
        ..acquire::Settings::default()
    };
    let digital = device.start(Stream::Digital, &settings)?;
    Ok((device.start(Stream::Samples, &settings)?, digital))
}
