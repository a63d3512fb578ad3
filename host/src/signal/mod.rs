//! What live streams and recordings have in common: channels, segments, samples and their loss.
//!
//! Code that takes a [`Source`] gets its [`Samples`] the same way from a device or from a file,
//! filtered or not, and reuses one buffer for them. Nothing here does I/O.
//!
//! A *tick* is 10 ns on the device's clock, counted on past the 48-bit wrap of its timestamps. A
//! time in seconds counts from the first sample.

mod channel;
mod duration;
#[cfg(any(feature = "plot", feature = "view"))]
mod extremes;
mod lane_names;
mod layout;
mod mark;
mod picker;
mod probe;
pub(crate) mod rfc3339;
mod samples;
mod segment;
mod verdict;

use std::time::Duration;

pub(crate) use channel::lane_name;
pub use channel::{Channel, Channels, Origin, Scale};
pub use duration::parse_duration;
#[cfg(any(feature = "plot", feature = "view"))]
pub(crate) use extremes::Extremes;
pub(crate) use lane_names::mask_of_names;
pub use lane_names::{lane_names, lanes_of_mask};
pub use layout::Layout;
pub use mark::{ClockPair, MAX_MARK_BYTES, Mark, PlacedMark};
pub(crate) use picker::Picker;
pub use picker::Sample;
pub use probe::{Probe, Site};
pub use samples::{Samples, Signal};
pub use segment::{Break, Segment};
pub(crate) use segment::{seconds, tick_near, ticks_in};
pub use verdict::Verdict;

use crate::error::Error;

/// Samples in time, pulled a chunk at a time.
pub trait Source {
    /// Replaces what `samples` holds by the next rows, and gives `false` once there are no more.
    ///
    /// A live source waits at most `timeout`, so `true` may come with no rows. A file ignores it.
    fn read(&mut self, samples: &mut Samples, timeout: Duration) -> Result<bool, Error>;

    /// Whether its rows come as they are made, so that a filter must not wait for later ones.
    fn is_live(&self) -> bool {
        false
    }
}

impl<S: Source + ?Sized> Source for &mut S {
    fn read(&mut self, samples: &mut Samples, timeout: Duration) -> Result<bool, Error> {
        (**self).read(samples, timeout)
    }

    fn is_live(&self) -> bool {
        (**self).is_live()
    }
}

impl<S: Source + ?Sized> Source for Box<S> {
    fn read(&mut self, samples: &mut Samples, timeout: Duration) -> Result<bool, Error> {
        (**self).read(samples, timeout)
    }

    fn is_live(&self) -> bool {
        (**self).is_live()
    }
}
