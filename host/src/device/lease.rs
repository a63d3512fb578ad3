//! The lease. A device refuses other hosts' commands but not their register writes, so a handle
//! that does not hold the lease must hold back by itself.

use std::sync::atomic::Ordering;

use super::{Device, Error};
use crate::contract::{Capability, ErrorToken};
use crate::threads::lock;

impl Device {
    /// Takes the lease if the device has one.
    pub(super) fn claim_if_leased(&self) -> Result<(), Error> {
        if !self.has(Capability::CommandProtocol) {
            return Ok(());
        }
        match self.retry_once(Self::claim) {
            Err(error) if error.is(ErrorToken::UnknownCmd) => Ok(()),
            claimed => claimed,
        }
    }

    /// Call it before writing a register. It fails if the lease was released, or if it lapsed while
    /// this handle was idle and another host took it.
    pub(super) fn renew_lease(&self) -> Result<(), Error> {
        if self.is_released.load(Ordering::SeqCst) {
            return Err(Error::Released);
        }
        // A command under way keeps the lease fresh.
        let caller = self.caller.try_lock();
        match caller.ok().is_some_and(|caller| caller.holds_lease) {
            true => self.retry_once(Self::claim),
            false => Ok(()),
        }
    }

    /// Stops this handle's streams while it still has the lease, and forbids later register writes.
    pub(super) fn prepare_to_release(&self) -> Result<(), Error> {
        if !lock(&self.caller).holds_lease {
            return Ok(());
        }
        let mut setup = lock(&self.setup);
        let stopped = self.shut_down(&mut setup);
        self.is_released.store(true, Ordering::SeqCst);
        match stopped {
            // The engine is already another host's.
            Err(error) if error.is(ErrorToken::Busy) => Ok(()),
            stopped => stopped,
        }
    }

    pub(super) fn release_if_claimed(&self) -> Result<(), Error> {
        let holds_lease = lock(&self.caller).holds_lease;
        match holds_lease {
            true => self.retry_once(Self::release),
            false => Ok(()),
        }
    }

    /// Gives a command that is safe to repeat a second try. A datagram may go missing, and half a
    /// line that a killed process left on the console spoils the first request.
    fn retry_once(&self, command: fn(&Self) -> Result<(), Error>) -> Result<(), Error> {
        match command(self) {
            Err(error @ Error::NoReply { .. }) => {
                log::warn!("{}: {error}; sending it again", self.identity.link);
                command(self)
            }
            done => done,
        }
    }
}
