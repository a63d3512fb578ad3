//! What the device's thread needs from a running stream.

use std::any::Any;
use std::time::Duration;

use super::SharedError;
use crate::link::Link;

/// Moves one running stream's bytes off the link. Only the device's thread calls it.
pub(crate) trait Drain: Any + Send {
    /// Does this cycle's work, and says whether the stream goes on.
    fn step(&mut self, link: &mut dyn Link, now: Duration) -> bool;

    /// How long this cycle may last.
    fn cycle(&self) -> Duration;

    /// Whether a caller is blocked on this stream, for bytes or for it to stop.
    fn is_awaited(&self) -> bool;

    /// Ends the stream, because the link has failed.
    fn fail(&self, error: SharedError);

    /// Stops the stream over the next cycles, because the device is being closed.
    fn ask_to_stop(&self);

    /// Lengthens each reader's buffer by `extra`, as far as memory allows.
    fn deepen(&self, extra: Duration);
}
