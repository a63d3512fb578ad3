//! The options that name a device, shared by every subcommand that opens one.

use std::path::PathBuf;

use kdi::device::{Device, Error, Options};

#[derive(clap::Args)]
pub struct DeviceArgs {
    /// The device: usb3[:SERIAL] (the default), udp://HOST:PORT, tcp://HOST:PORT, sim[:OPTIONS],
    /// replay:PATH or attach[:DIR].
    #[arg(long, short, value_name = "LINK")]
    pub device: Option<String>,
    /// Take endpoints and commands from this descriptor.json instead of the built-in table.
    #[arg(long, value_name = "FILE")]
    descriptor: Option<PathBuf>,
}

impl DeviceArgs {
    pub fn link(&self) -> &str {
        self.device.as_deref().unwrap_or("usb3")
    }

    pub fn options(&self) -> Result<Options, Error> {
        match &self.descriptor {
            Some(path) => Options::default().with_descriptor(path),
            None => Ok(Options::default()),
        }
    }

    pub fn open(&self) -> Result<Device, Error> {
        Device::open_with(self.link(), &self.options()?)
    }
}
