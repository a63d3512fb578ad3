//! The options that publish a device with LSL, shared by `record` and `view`.

use std::sync::Arc;

use kdi::lsl::{Library, Outlet, OutletOptions};
use kdi::signal::Channels;
use kdi::{Device, Error, Lanes};

use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Lab Streaming Layer")]
pub struct LslArgs {
    /// Publish the samples and the markers to the local network with LSL. It needs liblsl, on the
    /// system's path or in the folder KDI_LSL_DIR.
    #[arg(long)]
    lsl: bool,
    /// Publish only these channels, such as 0-15,s1u2.
    #[arg(long, value_name = "LIST", requires = "lsl")]
    lsl_channels: Option<Channels>,
    /// The stream's name [default: kdi].
    #[arg(long, value_name = "NAME", requires = "lsl")]
    lsl_name: Option<String>,
}

/// The outlet, if one was asked for. If it fails later, that is printed and all else goes on.
pub struct Publishing {
    library: Option<Library>,
    options: OutletOptions,
    outlet: Option<Outlet>,
}

impl LslArgs {
    /// Loads liblsl, if it is wanted.
    pub fn load(&self, lanes: Lanes) -> Result<Publishing, Error> {
        Ok(Publishing {
            library: self.lsl.then(Library::load).transpose()?,
            options: OutletOptions {
                name: (self.lsl_name.clone()).unwrap_or(OutletOptions::default().name),
                lanes,
                channels: self.lsl_channels.clone(),
            },
            outlet: None,
        })
    }
}

impl Publishing {
    pub fn suit(&self, device: &Device) -> Result<(), Error> {
        self.options.check(device)
    }

    pub fn start(&mut self, device: &Arc<Device>) -> Result<(), Error> {
        if let Some(library) = &self.library {
            self.outlet = Some(Outlet::start(library, device, &self.options)?);
            let name = &self.options.name;
            terminal::tell(format_args!(
                "Publishing {name} and {name}-markers to the local network with LSL."
            ));
        }
        Ok(())
    }

    /// Says once that the outlet has failed, if it has.
    pub fn news(&mut self) -> Option<String> {
        self.outlet
            .take_if(|outlet| outlet.has_ended())
            .and_then(finish)
    }
}

impl Drop for Publishing {
    fn drop(&mut self) {
        self.outlet
            .take()
            .and_then(finish)
            .into_iter()
            .for_each(terminal::tell);
    }
}

/// Closes the outlet, and gives a message if it failed or lost frames.
fn finish(outlet: Outlet) -> Option<String> {
    match outlet.finish().map(|totals| totals.lost.host) {
        Err(error) => Some(format!(
            "The LSL stream has ended: {}",
            kdi::explain(&error)
        )),
        Ok(0) => None,
        Ok(frames) => Some(format!(
            "The LSL outlet fell behind, and missed {frames} frames. That cost no recording anything."
        )),
    }
}
