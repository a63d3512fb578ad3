//! A device whose engine this handle does not run: a replay, or another process's acquisition.

use std::any::Any;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Device, Error, FolderId, Identity, MarkPage, Options, RecordingState, Registration};
use crate::contract::{Register, Stream};
use crate::link::{Link, LinkError, Pace, Reply, Request};
use crate::signal::{Mark, Scale};

pub(crate) struct Supplied {
    pub(crate) streams: Box<dyn SuppliedStreams>,
    pub(crate) scale: Scale,
    /// Used when there is no owner to ask, or it does not answer.
    pub(crate) tuning: Tuning,
    pub(crate) owner: Option<Arc<dyn Owner>>,
}

/// Where the streams come from. The type belongs to `acquire`, which is built on this module.
pub(crate) trait SuppliedStreams: Any + Send + Sync {
    /// Ends every reader, because the device is being closed.
    fn close(&self);
}

/// How the engine is set up.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Tuning {
    pub(crate) nominal_rate: Option<u32>,
    pub(crate) miso_delay: Option<[u8; 8]>,
}

/// The process that has the device, as an attached handle sees it.
pub(crate) trait Owner: Send + Sync {
    fn call(&self, command: &str, args: &[&str]) -> Result<Reply, Error>;

    /// The mark, and whether a recording took it.
    fn mark_at(&self, text: &str, time: SystemTime) -> Result<(Mark, bool), Error>;

    fn marks(&self, from: u64) -> Result<MarkPage, Error>;

    /// A tick, its run, and the host's time then.
    fn clock(&self) -> Result<Option<(u64, u16, SystemTime)>, Error>;

    fn tuning(&self) -> Result<Tuning, Error>;

    fn recordings(&self) -> Result<Vec<RecordingState>, Error>;

    fn stop_recording(&self, folder: &FolderId) -> Result<bool, Error>;

    fn register(&self) -> Result<Box<dyn Registration>, Error>;
}

impl Supplied {
    pub(super) fn tuning(&self) -> Tuning {
        let current = self.owner.as_ref().and_then(|owner| owner.tuning().ok());
        current.unwrap_or(self.tuning)
    }
}

impl Device {
    pub(crate) fn from_supplied(
        supplied: Supplied,
        identity: Identity,
        pace: Pace,
        options: &Options,
    ) -> Result<Self, Error> {
        let link = NoEngine(identity.link.clone(), pace);
        let worker = super::Worker::spawn(Box::new(link))?;
        Ok(Self::assemble(worker, identity, options, Some(supplied)))
    }

    pub(crate) fn supplied(&self) -> Option<&Supplied> {
        self.supplied.as_deref()
    }

    /// Whether this handle came from the link `attach`, so that another program runs the streams.
    pub fn is_attached(&self) -> bool {
        self.journal.owner().is_some()
    }

    /// The microvolts of one code. A replay has the scale of its recording.
    pub fn scale(&self) -> Scale {
        self.supplied().map_or(Scale::RHD2000, |given| given.scale)
    }
}

/// Refuses whatever would set up or drive the instrument.
struct NoEngine(String, Pace);

impl NoEngine {
    fn refuse<T>(&self) -> Result<T, LinkError> {
        let why = format!("the rate, lanes and MISO delay of `{}` are fixed", self.0);
        Err(LinkError::BadName(why))
    }
}

impl Link for NoEngine {
    fn name(&self) -> String {
        self.0.clone()
    }

    fn pace(&self) -> Pace {
        self.1
    }

    fn read_register(&mut self, _: Register) -> Result<u32, LinkError> {
        self.refuse()
    }

    fn write_register(&mut self, _: Register, _: u32) -> Result<(), LinkError> {
        self.refuse()
    }

    fn read_stream(&mut self, _: Stream, _: &mut [u8]) -> Result<Option<usize>, LinkError> {
        self.refuse()
    }

    fn send(&mut self, _: &Request) -> Result<(), LinkError> {
        self.refuse()
    }

    fn receive(&mut self) -> Result<Option<Reply>, LinkError> {
        self.refuse()
    }
}
