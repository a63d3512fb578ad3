//! An instrument: finding it, binding to it, setting it up and commanding it.
//!
//! Its streams are in [`acquire`](crate::acquire).

mod call;
mod clock;
mod commands;
mod discover;
mod drain;
mod error;
mod identity;
mod journal;
mod lease;
mod marks;
mod options;
mod recordings;
mod setup;
mod supplied;
mod worker;

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::contract::{Capability, Register, Version};
pub use crate::error::{ErrorKind, explain};
use crate::link::Link;
use crate::threads::lock;
use call::Caller;
#[cfg(feature = "lsl")]
pub(crate) use clock::read_with_instant;
pub use commands::{
    Adc, Board, Challenge, ChannelMode, DigitalOut, Hello, I2cSegment, Power, PowerUp, Tier,
};
pub use discover::{Discovery, Found, discover, identify};
pub(crate) use drain::Drain;
pub(crate) use error::SharedError;
pub use error::{Error, Refusal};
pub use identity::Identity;
pub(crate) use journal::Journal;
pub(crate) use marks::MarkPage;
pub use options::Options;
pub(crate) use recordings::{FolderId, RecordingState, Registration, RunningRecorder};
pub use setup::MisoDelay;
pub(crate) use setup::{FLUSH, Setup};
pub(crate) use supplied::{Owner, Supplied, SuppliedStreams, Tuning};
use worker::Worker;

/// An open instrument. If the instrument has a lease, this handle holds it.
///
/// Any number of threads may share it. Dropping it stops its streams and releases the lease. Its
/// readers then get what had arrived, and after that [`Error::Closed`].
///
/// ```
/// # #[cfg(feature = "sim")] {
/// use kdi::device::ChannelMode;
/// use kdi::{Device, Settings, Stream};
///
/// let device = Device::open("sim")?;
/// device.set_rate(20_000)?;
/// device.adio_mode(0, ChannelMode::Out, ChannelMode::In)?;
/// let _samples = device.start(Stream::Samples, &Settings::default())?;
/// device.adio_dout(0, 1)?; // Commands work while streams run.
/// # }
/// # Ok::<(), kdi::device::Error>(())
/// ```
pub struct Device {
    supplied: Option<Arc<Supplied>>,
    worker: Arc<Worker>,
    identity: Identity,
    journal: Arc<Journal>,
    options: Options,
    caller: Arc<Mutex<Caller>>,
    setup: Arc<Mutex<Setup>>,
    is_released: Arc<AtomicBool>,
    /// It came from [`share`](Self::share), so dropping it closes nothing.
    is_shared: bool,
}

impl Device {
    /// Opens the device behind any [`Link`]: checks the contract version, waits until the device
    /// is ready, and takes the lease.
    pub fn from_link(link: Box<dyn Link>, options: &Options) -> Result<Self, Error> {
        let descriptor = options.descriptor()?;
        let (name, serial) = (link.name(), link.serial());
        log::debug!("{name}: binding");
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
        let identity = Identity::new(name, serial, version, caps, sha, &descriptor);
        let device = Self::assemble(worker, identity, options, None);
        device.claim_if_leased()?;
        log::info!(
            "{}: bound to contract {version}, gateware {sha:08x}",
            device.identity.link
        );
        Ok(device)
    }

    fn assemble(
        worker: Worker,
        identity: Identity,
        options: &Options,
        supplied: Option<Supplied>,
    ) -> Self {
        let owner = supplied
            .as_ref()
            .and_then(|supplied| supplied.owner.clone());
        Self {
            supplied: supplied.map(Arc::new),
            identity,
            journal: Arc::new(Journal::new(worker.pace(), owner)),
            worker: Arc::new(worker),
            options: options.clone(),
            caller: Arc::new(Mutex::new(Caller::new())),
            setup: Arc::default(),
            is_released: Arc::default(),
            is_shared: false,
        }
    }

    /// A handle for a thread of the library's own. It does not keep the device open.
    pub(crate) fn share(&self) -> Self {
        Self {
            supplied: self.supplied.clone(),
            worker: self.worker.clone(),
            identity: self.identity.clone(),
            journal: self.journal.clone(),
            options: self.options.clone(),
            caller: self.caller.clone(),
            setup: self.setup.clone(),
            is_released: self.is_released.clone(),
            is_shared: true,
        }
    }

    /// The device's link, serial number, contract version and capabilities.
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
        if self.is_shared {
            return;
        }
        if let Some(supplied) = &self.supplied {
            supplied.streams.close();
        }
        // If the device has gone there is nothing left to stop, and no lease to release.
        let stopped = self.shut_down(&mut lock(&self.setup));
        match stopped.and_then(|()| self.release_if_claimed()) {
            Ok(()) => log::info!("{}: closed", self.identity.link),
            Err(error) => log::info!("{}: closed, after an error: {error}", self.identity.link),
        }
        self.worker.close();
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.identity).finish()
    }
}
