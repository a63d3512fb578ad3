//! Turns a link string into a device. It knows every kind of link, so it is the top layer.

use std::time::{Duration, Instant};

use crate::device::{Device, Error, Options};
use crate::link::{Link, LinkName, net, usb3};
use crate::manifest::ReleaseManifest;

/// A board powers its headstages about 0.6 s after it is configured, and tries again 6 s later.
const POWER_UP: Duration = Duration::from_millis(700);
const POWER_RETRY: Duration = Duration::from_secs(7);
const POWER_POLL: Duration = Duration::from_millis(100);

impl Device {
    /// Opens `usb3[:SERIAL]`, `udp://HOST:PORT`, `tcp://HOST:PORT`, `sim[:OPTIONS]`,
    /// `replay:PATH` or `attach[:DIR]`.
    pub fn open(link: &str) -> Result<Self, Error> {
        Self::open_with(link, &Options::default())
    }

    /// Like [`open`](Self::open), with another descriptor or driver folder.
    pub fn open_with(link: &str, options: &Options) -> Result<Self, Error> {
        match LinkName::parse(link)? {
            LinkName::Replay(path) => crate::recording::replay(path, options),
            LinkName::Attach(wanted) => crate::attach::open(wanted, options),
            _ => Self::from_link(options.open_link(link)?, options),
        }
    }

    /// Loads a gateware release onto the board with this serial, or onto the only board if it is
    /// empty, and opens it.
    ///
    /// The image is checked against the manifest before it is loaded, and the board's `gateware_sha`
    /// afterwards. It returns once a headstage has power, or after 7 s if none answers.
    pub fn open_usb3_from_manifest(
        serial: &str,
        image: &[u8],
        manifest: &ReleaseManifest,
    ) -> Result<Self, Error> {
        Self::flash(
            &format!("usb3:{serial}"),
            image,
            manifest,
            &Options::default(),
        )
    }

    /// Like [`open_usb3_from_manifest`](Self::open_usb3_from_manifest), by link string and with
    /// options.
    pub fn flash(
        link: &str,
        image: &[u8],
        manifest: &ReleaseManifest,
        options: &Options,
    ) -> Result<Self, Error> {
        manifest.judge(image)?;
        let device = Self::configure(link, image, options)?;
        match device.gateware_sha() {
            found if found == manifest.gateware_sha => device.await_headstages().map(|()| device),
            found => Err(Error::WrongGateware {
                expected: manifest.gateware_sha,
                found,
            }),
        }
    }

    /// Like [`flash`](Self::flash), for a bare `.bit` such as your own build. Without a manifest,
    /// the image cannot be checked, so compare [`gateware_sha`](Self::gateware_sha) yourself.
    pub fn flash_image(link: &str, image: &[u8], options: &Options) -> Result<Self, Error> {
        let device = Self::configure(link, image, options)?;
        device.await_headstages().map(|()| device)
    }

    fn configure(link: &str, image: &[u8], options: &Options) -> Result<Self, Error> {
        if image.is_empty() {
            return Err(Error::Argument("the gateware image is empty".into()));
        }
        let LinkName::Usb3(serial) = LinkName::parse(link)? else {
            let why = format!("only a usb3 board can be flashed, and `{link}` is not one");
            return Err(Error::Argument(why));
        };
        log::info!("{link}: loading {} bytes of gateware", image.len());
        let link = usb3::open(
            serial,
            &*options.descriptor()?,
            options.driver_dirs(),
            Some(image),
        )?;
        Self::from_link(Box::new(link), options)
    }

    /// `contract_ready` does not cover the headstages' power.
    fn await_headstages(&self) -> Result<(), Error> {
        let deadline = Instant::now() + POWER_RETRY;
        self.wait(POWER_UP)?;
        while matches!(self.live_lanes(), Err(Error::NoLanes)) {
            if Instant::now() > deadline {
                log::warn!("{}: no headstage answers", self.identity().link);
                break;
            }
            self.wait(POWER_POLL)?;
        }
        Ok(())
    }
}

impl Options {
    /// Opens a link without binding to its device, to wrap it for [`Device::from_link`] or to drive
    /// it by hand.
    pub fn open_link(&self, link: &str) -> Result<Box<dyn Link>, Error> {
        Ok(match LinkName::parse(link)? {
            LinkName::Usb3(serial) => Box::new(usb3::open(
                serial,
                &*self.descriptor()?,
                self.driver_dirs(),
                None,
            )?),
            LinkName::Net(transport, address) => net::open(transport, address)?,
            LinkName::Replay(_) | LinkName::Attach(_) => {
                let why = format!("`{link}` has no link to drive; open it as a device");
                return Err(Error::Argument(why));
            }
            #[cfg(feature = "sim")]
            LinkName::Sim(options) => Box::new(crate::sim::open(options)?),
            #[cfg(not(feature = "sim"))]
            LinkName::Sim(_options) => {
                let why = "this build has no simulator; build it with the `sim` feature";
                return Err(Error::Argument(why.into()));
            }
        })
    }
}
