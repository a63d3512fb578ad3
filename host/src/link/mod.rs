//! The ways to reach an instrument, behind one trait.

mod error;
mod name;
pub(crate) mod net;
pub(crate) mod usb3;
#[doc(hidden)]
pub mod wire;

use std::time::Duration;

use crate::contract::{Register, Stream};

pub use error::LinkError;
pub(crate) use name::LinkName;
#[doc(inline)]
pub use wire::{Reply, Request, discovery_dir};

/// The most room that [`Link::read_stream`] is given. A stream's status cannot count more bytes.
pub const MAX_READ_BYTES: usize = 256 * 1024;

/// The smallest device buffer that anyone has measured.
pub(crate) const SHALLOW_BYTES: usize = 4096;

/// A connection to one instrument.
///
/// One thread drives a link, in cycles. Each cycle calls [`poll`](Self::poll). For each running
/// stream it then reads the status register and calls [`read_stream`](Self::read_stream). While a
/// command is under way, [`receive`](Self::receive) is called before and after those reads.
///
/// No method may wait for the device to produce anything, so a slow command never holds up a stream.
pub trait Link: Send {
    /// The link string that opens this device again, such as `usb3:2231000ABC`.
    fn name(&self) -> String;

    /// The device's serial number, if the link knows it.
    fn serial(&self) -> Option<String> {
        None
    }

    /// How time passes on this link.
    fn pace(&self) -> Pace {
        Pace::Live
    }

    /// Whether the streams go unread while a command is sent, as on usb3. If so, both streams run
    /// unread for a moment before the first start, to show the link how deep the buffers are.
    fn commands_pause_streams(&self) -> bool {
        false
    }

    /// Moves the clock of a [`Pace::Virtual`] link forward. Other links never get this call.
    fn advance(&mut self, _time: Duration) {}

    /// Starts a cycle. A link that fetches all its status in one round trip does so here.
    fn poll(&mut self) -> Result<(), LinkError> {
        Ok(())
    }

    /// A register's value, shifted to bit 0, no older than the last [`poll`](Self::poll).
    fn read_register(&mut self, register: Register) -> Result<u32, LinkError>;

    /// Writes a register and leaves its neighbours as they are.
    fn write_register(&mut self, register: Register, value: u32) -> Result<(), LinkError>;

    /// Moves bytes that are waiting on `stream` to the start of `buffer`, and counts them.
    ///
    /// `Some(0)` means that nothing is waiting now, and `None` that nothing will ever come.
    /// It must not allocate while all goes well.
    fn read_stream(
        &mut self,
        stream: Stream,
        buffer: &mut [u8],
    ) -> Result<Option<usize>, LinkError>;

    /// Starts to send a command, and gives up on any earlier one.
    fn send(&mut self, request: &Request) -> Result<(), LinkError>;

    /// Carries the command under way forward, and returns the next reply that has arrived.
    ///
    /// The reply may belong to an earlier command: the caller compares the ids.
    fn receive(&mut self) -> Result<Option<Reply>, LinkError>;
}

/// How time passes on a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// The device runs on its own clock, and loses what the host does not take in time.
    Live,
    /// The device runs on its own clock, but keeps its data until the host has room for it.
    Patient,
    /// The device's clock moves only through [`Link::advance`]. That happens, as fast as the host
    /// can go, while a caller waits for data or for the device. Deadlines follow this clock.
    Virtual,
    /// The data is already there and waits for the caller, so none is ever dropped.
    Recorded,
}
