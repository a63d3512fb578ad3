//! A device whose engine this handle does not run: a replay, or another process's acquisition.

use std::any::Any;

use super::{Device, Error, Identity, Options};
use crate::contract::{Register, Stream};
use crate::link::{Link, LinkError, Pace, Reply, Request};
use crate::signal::Scale;

pub(crate) struct Supplied {
    /// Where its streams come from. The type belongs to `acquire`, which is built on this module.
    pub(crate) streams: Box<dyn Any + Send + Sync>,
    pub(crate) scale: Scale,
    pub(crate) nominal_rate: Option<u32>,
    pub(crate) miso_delay: Option<[u8; 8]>,
}

impl Device {
    pub(crate) fn from_supplied(
        supplied: Supplied,
        identity: Identity,
        pace: Pace,
        options: &Options,
    ) -> Result<Self, Error> {
        let link = NoEngine(identity.link.clone(), pace);
        let mut device = Self::assemble(super::Worker::spawn(Box::new(link))?, identity, options);
        device.supplied = Some(supplied);
        Ok(device)
    }

    pub(crate) fn supplied(&self) -> Option<&Supplied> {
        self.supplied.as_ref()
    }

    /// What one code is worth. A replay has the scale of its recording.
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
