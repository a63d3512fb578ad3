//! Live streams: a thread drains the device, and each [`Reader`] takes the frames from a bounded
//! queue of its own, as gapless chunks.
//!
//! Start with [`Device::start`](crate::Device::start).

// The device's thread runs a `drain`, which reads the link into a `page`. A `broadcast` gives those
// bytes to each reader's `queue`. On the caller's thread, an `assembler` takes them through a `feed`
// to the decoder and the timeline, and puts the frames in a `sink`. For a replay or `attach`, a
// `supply` takes the place of the drain.

mod assembler;
mod broadcast;
mod chunk;
mod drain;
mod end;
mod feed;
mod half_scale;
mod handle;
mod lanes;
mod loss;
mod notifier;
mod page;
mod queue;
mod reader;
mod sink;
mod source;
mod start;
mod stopping;
mod stream_log;
mod supply;

use std::time::Duration;

pub use crate::signal::Layout;
pub(crate) use broadcast::{Role, Subscription};
pub use chunk::{Chunk, Loss, Totals};
pub(crate) use end::{End, RecordedEnd};
pub use half_scale::HalfScale;
pub(crate) use half_scale::ScaleCheck;
pub use handle::StreamHandle;
pub use lanes::Lanes;
pub(crate) use loss::Entry;
pub use notifier::Notifier;
pub(crate) use queue::{Demand, QueuedSpan, Taken};
pub use reader::Reader;
pub use sink::Buffers;
pub use source::LiveSource;
pub(crate) use supply::{Batch, Opened, Supplier, Supplies, Supply};

/// The longest buffer, history or rewind of [`Settings`]. At 1,024 channels it is 8 GB.
pub const MAX_BUFFER: Duration = Duration::from_secs(120);

/// How to read a stream. The default takes the lanes that are running, or else every lane that has
/// a chip, until it is stopped.
///
/// ```
/// use kdi::Settings;
///
/// let capture = Settings { lanes: "s0u0-s0u3".parse()?, frames: Some(30_000), ..Settings::default() };
/// assert_eq!(capture.lanes, kdi::Lanes::Mask(0xf));
/// # Ok::<(), kdi::device::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The lanes of the samples stream. The digital stream always has all its lines.
    pub lanes: Lanes,
    /// Ends this reader after this many frames. Lost frames count, so the capture always covers the
    /// same stretch of time.
    pub frames: Option<u64>,
    /// How long the caller can go without reading before frames are lost: 4 s by default. A slow
    /// command lengthens it by its own time. Memory is used only as far as the buffer fills.
    pub buffer: Duration,
    /// While this reader lives, the stream keeps this much of its past for readers that
    /// [`rewind`](Self::rewind). None by default.
    pub history: Duration,
    /// A reader that joins a running stream starts at least this far back, or as far as another
    /// reader's [`history`](Self::history) reaches.
    pub rewind: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            lanes: Lanes::Auto,
            frames: None,
            buffer: Duration::from_secs(4),
            history: Duration::ZERO,
            rewind: Duration::ZERO,
        }
    }
}
