//! An instrument: finding it, binding to it, setting it up and commanding it.
//!
//! Its streams are in [`acquire`](crate::acquire).

mod call;
mod checks;
mod commands;
mod discover;
mod doctor;
mod drain;
mod error;
mod identity;
mod options;
mod setup;
mod worker;

use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::contract::{Capability, Register, Version};
pub use crate::error::{ErrorKind, explain};
use crate::link::{self, Link, usb3};
use crate::manifest::ReleaseManifest;
use call::Caller;
pub use commands::{
    Adc, Board, Challenge, ChannelMode, DigitalOut, Hello, Power, PowerUp, Segment, Tier,
};
pub use discover::{Discovery, Found, discover, probe};
pub use doctor::{Finding, Verdict, diagnose};
pub(crate) use drain::Drain;
pub(crate) use error::SharedError;
pub use error::{Error, Refusal};
pub use identity::Identity;
pub use options::Options;
pub use setup::MisoDelay;
pub(crate) use setup::{FLUSH, Setup};
use worker::Worker;

/// A bound instrument, which this handle holds the lease of.
///
/// Any number of threads may share it. Dropping it stops its streams, whose readers still get what
/// had arrived, and releases the lease.
pub struct Device {
    worker: Worker,
    identity: Identity,
    options: Options,
    caller: Mutex<Caller>,
    setup: Mutex<Setup>,
}

impl Device {
    /// Opens `usb3[:SERIAL]`, `udp://HOST:PORT`, `tcp://HOST:PORT`, `sim[:OPTIONS]` or
    /// `replay:PATH`.
    pub fn open(link: &str) -> Result<Self, Error> {
        Self::open_with(link, &Options::default())
    }

    /// Like [`open`](Self::open), with another descriptor or driver folder.
    pub fn open_with(link: &str, options: &Options) -> Result<Self, Error> {
        Self::from_link(options.open_link(link)?, options)
    }

    /// Loads a gateware release onto the board with this serial, or onto the only board if it is
    /// empty, and opens it.
    ///
    /// An image that the manifest does not vouch for never reaches the board, and a board that then
    /// reports another `gateware_sha` is an error.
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
        let link::Name::Usb3(serial) = link::Name::parse(link)? else {
            let why = format!("only a usb3 board can be flashed, and `{link}` is not one");
            return Err(Error::Argument(why));
        };
        let link = usb3::open(
            serial,
            &*options.descriptor()?,
            options.driver_dirs(),
            Some(image),
        )?;
        let device = Self::from_link(Box::new(link), options)?;
        match device.gateware_sha() {
            found if found == manifest.gateware_sha => Ok(device),
            found => Err(Error::WrongGateware {
                expected: manifest.gateware_sha,
                found,
            }),
        }
    }

    /// Binds over a link of the caller's own: checks the contract version, waits until the device
    /// is ready, and takes the lease.
    pub fn from_link(link: Box<dyn Link>, options: &Options) -> Result<Self, Error> {
        let descriptor = options.descriptor()?;
        let (name, serial) = (link.name(), link.serial());
        let worker = Worker::spawn(link)?;
        let read = |register| worker.once(move |session| session.link.read_register(register));

        let version = Version::from_register(read(Register::ContractVersion)?);
        let version = version.ok_or(Error::NotKdi)?;
        if !version.is_supported() {
            return Err(Error::WrongMajor(version));
        }
        let timeout = Duration::from_millis(descriptor.ready_timeout_ms.into());
        if !worker.await_bit(Register::ContractReady, timeout)? {
            return Err(Error::NotReady(timeout));
        }
        // Only now are the capabilities final: `ddr3` waits for calibration.
        let (caps, sha) = (read(Register::Caps)?, read(Register::GatewareSha)?);
        let device = Self {
            identity: Identity::new(name, serial, version, caps, sha, &descriptor),
            worker,
            options: options.clone(),
            caller: Mutex::new(Caller::new()),
            setup: Mutex::default(),
        };
        device.claim_if_leased()?;
        Ok(device)
    }

    /// Who the device is.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// The low 32 bits of the gateware's git hash.
    pub fn gateware_sha(&self) -> u32 {
        self.identity.gateware_sha
    }

    /// Whether the device has a capability.
    pub fn has(&self, capability: Capability) -> bool {
        let names = &self.identity.capabilities;
        names.iter().any(|name| name == capability.name())
    }

    /// Lets this much of the device's time pass, while streams go on being drained. It differs from
    /// sleeping only on a simulator that runs on virtual time.
    pub fn wait(&self, time: Duration) -> Result<(), Error> {
        self.worker
            .until(move |_, waited| Ok((waited >= time).then_some(())))
    }

    pub(crate) fn worker(&self) -> &Worker {
        &self.worker
    }

    fn require(&self, capability: Capability) -> Result<(), Error> {
        match self.has(capability) {
            true => Ok(()),
            false => Err(Error::Unsupported(capability)),
        }
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // If the device has gone there is nothing left to stop, and no lease to release.
        let _ = self.shut_down().and_then(|()| self.release_if_claimed());
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.identity).finish()
    }
}

/// Locks even after a panic elsewhere: no state here is ever left half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
