//! Live streams: a thread drains the device into a bounded buffer, and a [`Reader`] hands the
//! frames to the caller as gapless chunks.

mod chunk;
mod drain;
mod feed;
mod half_scale;
mod inbox;
mod lanes;
mod ledger;
mod reader;
mod sink;
mod start;

use std::time::Duration;

pub use chunk::{Chunk, Layout, Loss, Totals};
pub use half_scale::HalfScale;
pub use lanes::Lanes;
pub use reader::{Reader, StreamHandle};
pub use sink::Buffers;

/// The longest [`Settings::buffer`]. At 1,024 channels it is 8 GB.
pub const MAX_BUFFER: Duration = Duration::from_secs(120);

/// How to run a stream. The default takes every lane that has a chip, until it is stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The lanes of the samples stream. The digital stream always has all its lines.
    pub lanes: Lanes,
    /// Ends the stream after this many frames. Lost frames count, so the capture always covers the
    /// same stretch of time.
    pub frames: Option<u64>,
    /// How long the caller may stay away before frames are lost: 4 s by default. A slow command
    /// adds its own time. Memory is used only as far as the buffer fills.
    pub buffer: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            lanes: Lanes::Auto,
            frames: None,
            buffer: Duration::from_secs(4),
        }
    }
}
