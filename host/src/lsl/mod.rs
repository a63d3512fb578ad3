//! Publishes a device to the local network with Lab Streaming Layer.
//!
//! An [`Outlet`] is one more reader of the device's streams, with a buffer of its own, so neither
//! it nor a slow consumer can cost a recording a frame.

mod clock;
mod config;
mod library;
mod streams;

use std::fmt;
use std::sync::Arc;

pub use library::Library;
use streams::OutletStreams;

use crate::acquire::{Lanes, Settings, Totals};
use crate::device::Device;
use crate::error::Error;
use crate::monitor::{Monitor, Monitoring};
use crate::signal::{Channels, lanes_of_mask};

/// What an [`Outlet`] publishes.
#[derive(Clone, Debug, PartialEq)]
pub struct OutletOptions {
    /// The name of the stream of samples, `kdi` by default. The markers' has `-markers` added.
    pub name: String,
    /// The lanes to start, if the samples are not running yet.
    pub lanes: Lanes,
    /// The channels, or `None` for all.
    pub channels: Option<Channels>,
}

impl Default for OutletOptions {
    fn default() -> Self {
        Self {
            name: "kdi".into(),
            lanes: Lanes::Auto,
            channels: None,
        }
    }
}

impl OutletOptions {
    /// Checks the name and the channels ahead of [`Outlet::start`]. A replay's channels can only be
    /// checked by starting it.
    pub fn check(&self, device: &Device) -> Result<(), Error> {
        if let Some(channels) = &self.channels
            && let Some(mask) = device.lanes_for(self.lanes)?
        {
            channels.resolve(&lanes_of_mask(mask))?;
        }
        self.check_name()
    }

    fn check_name(&self) -> Result<(), Error> {
        match self.name.trim() {
            "" => Err(Error::argument("an LSL stream needs a name")),
            _ => Ok(()),
        }
    }
}

/// Two LSL streams: the samples as `f32` µV, and markers of edges, marks and losses. Dropping it is
/// like [`finish`](Self::finish).
pub struct Outlet(Monitoring);

impl Outlet {
    /// Starts the device's streams, or joins them, and publishes them from a thread of its own.
    pub fn start(
        library: &Library,
        device: &Arc<Device>,
        options: &OutletOptions,
    ) -> Result<Self, Error> {
        options.check_name()?;
        let settings = Settings {
            lanes: options.lanes,
            ..Settings::default()
        };
        let monitor = Monitor::start(device, &settings, options.channels.as_ref())?;
        let mut streams =
            OutletStreams::publish(library, device, monitor.signal()?, &options.name)?;
        monitor
            .spawn("kdi-lsl", move |update| streams.send(update), |_| {})
            .map(Self)
    }

    /// The frames that it has read and lost so far. What a consumer misses is not known here.
    pub fn totals(&self) -> Totals {
        self.0.handle.totals()
    }

    /// Whether the stream has ended or failed. [`finish`](Self::finish) then says which.
    pub fn has_ended(&self) -> bool {
        self.0.is_over()
    }

    /// Sends what the device has made until now, and closes both streams.
    pub fn finish(mut self) -> Result<Totals, Error> {
        self.0.finish().map(|()| self.totals())
    }
}

impl fmt::Debug for Outlet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Outlet").field(&self.totals()).finish()
    }
}
