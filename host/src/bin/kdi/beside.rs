//! What may run beside `kdi record`: the viewer and the LSL outlet.
//!
//! The port is bound and liblsl is loaded before anything is recorded. Both then join the recorder's
//! streams, so a recording is the same with them as without, and goes on if they fail.
#![cfg_attr(not(all(feature = "view", feature = "lsl")), allow(unused))]

use std::sync::Arc;

use kdi::Device;
use kdi::recording::RecordOptions;
#[cfg(feature = "view")]
use kdi::view::{Port, ViewOptions, Viewer};

use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Viewer")]
#[cfg_attr(feature = "view", command(mut_group("PageArgs", |page| page.requires("view"))))]
pub struct BesideArgs {
    /// Show the signals in a browser too. The page's address is the first line of the output.
    #[cfg(feature = "view")]
    #[arg(long)]
    view: bool,
    #[cfg(feature = "view")]
    #[command(flatten)]
    page: crate::view::PageArgs,
    #[cfg(feature = "lsl")]
    #[command(flatten)]
    lsl: crate::outlet::LslArgs,
}

pub struct Beside<'a> {
    args: &'a BesideArgs,
    #[cfg(feature = "view")]
    port: Option<Port>,
    #[cfg(feature = "view")]
    viewer: Option<Viewer>,
    #[cfg(feature = "lsl")]
    publishing: crate::outlet::Publishing,
}

impl BesideArgs {
    /// Takes the page's port and loads liblsl.
    pub fn prepare(&self, options: &RecordOptions) -> Result<Beside<'_>, kdi::Error> {
        Ok(Beside {
            args: self,
            #[cfg(feature = "view")]
            port: self.view.then(|| self.page.listen()).transpose()?,
            #[cfg(feature = "view")]
            viewer: None,
            #[cfg(feature = "lsl")]
            publishing: self.lsl.load(options.lanes)?,
        })
    }
}

impl Beside<'_> {
    /// Refuses channels that the device will not have.
    pub fn suit(&self, device: &Device) -> Result<(), kdi::Error> {
        #[cfg(feature = "lsl")]
        self.publishing.suit(device)?;
        Ok(())
    }

    /// Call it once the recorder has started.
    pub fn join(&mut self, device: &Arc<Device>, options: &RecordOptions) {
        let warn = |what: &str, error: kdi::Error| {
            terminal::warn(format_args!(
                "recording without {what}: {}",
                kdi::explain(&error)
            ));
        };
        #[cfg(feature = "view")]
        if let Some(port) = self.port.take() {
            let options = ViewOptions {
                lanes: options.lanes,
                probe: options.probe.clone(),
                record: None,
            };
            match Viewer::of_device(device, port, options) {
                Ok(viewer) => self.args.page.announce(self.viewer.insert(viewer)),
                Err(error) => warn("the viewer", error),
            }
        }
        #[cfg(feature = "lsl")]
        if let Err(error) = self.publishing.start(device) {
            warn("LSL", error);
        }
    }

    /// Ends the page and the outlet.
    pub fn close(self) {}

    /// Says once that the outlet has failed, if it has.
    pub fn news(&mut self) -> Option<String> {
        #[cfg(feature = "lsl")]
        return self.publishing.news();
        #[cfg(not(feature = "lsl"))]
        None
    }
}
