//! How a reader's stream ends, which decides what is counted as lost after its last frame.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::device::SharedError;

/// Why no more bytes will come.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum End {
    /// The reader was stopped.
    Stopped,
    /// At the stop, the device had been silent for this long, and it stayed silent.
    Stalled(Duration),
    /// The stop could not fetch all that the device had made until then.
    Behind {
        /// When the stop was asked for, from the start of the run.
        asked: Duration,
        /// The backlog arose because the reader's queue was full.
        is_own_fault: bool,
    },
    /// The device went quiet before a bounded capture was complete.
    WentQuiet,
    /// A replayed stream is over.
    #[serde(skip)]
    Replayed(RecordedEnd),
    #[serde(skip)]
    Failed(SharedError),
}

/// What a recording knows of the end of a stream, which that stream's bytes cannot show.
#[derive(Clone, Copy, Default)]
pub(crate) struct RecordedEnd {
    /// The frames that were due after the last.
    pub(crate) lost: u64,
    /// The fewest frames that the whole stream has lost.
    pub(crate) lost_in_all: u64,
    /// Bytes that were recorded, and that the file no longer has.
    pub(crate) missing_bytes: u64,
    /// The recording was killed, or ended by an error.
    pub(crate) cut_short: bool,
    /// The file is still being written, so an unfinished frame at its end is no damage.
    pub(crate) is_growing: bool,
}
