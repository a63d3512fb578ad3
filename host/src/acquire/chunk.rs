//! What a read reports.

use std::ops::AddAssign;

use serde::Serialize;

use crate::contract::Stream;
use crate::frame::Cadence;
use crate::signal::{Layout, Verdict};
use crate::stream::Continuity;

/// The frames that one read delivered. They follow each other without a gap and share one layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chunk {
    /// How many frames. It is 0 if the time ran out first, or if only a loss is left to report.
    pub frames: usize,
    /// The amplifier channels or digital lines in each.
    pub channels: usize,
    /// The first frame's timestamp, in ticks of 10 ns. Both streams share this clock.
    pub timestamp: u64,
    /// The time from one frame to the next, as the frames declare it.
    pub cadence: Cadence,
    /// The frames lost just before the first one.
    pub lost: Loss,
    /// What else happened just before the first one, such as a new run.
    pub continuity: Continuity,
    /// The lanes or the cadence differ from the last chunk's: see
    /// [`Reader::layout`](super::Reader::layout).
    pub layout_changed: bool,
    /// How many of the frames had false timestamps. They keep their places, and the timestamps
    /// that a read gives are those at which they were due.
    pub bad_timestamps: usize,
}

impl Chunk {
    pub(super) fn empty(layout: &Layout) -> Self {
        Self {
            frames: 0,
            channels: layout.channels,
            timestamp: 0,
            cadence: layout.cadence,
            lost: Loss::default(),
            continuity: Continuity::default(),
            layout_changed: false,
            bad_timestamps: 0,
        }
    }
}

/// Lost frames, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Loss {
    /// They never arrived: the device's buffer overran or, on udp, a datagram went missing.
    pub device: u64,
    /// They arrived damaged.
    pub damage: u64,
    /// They arrived while the host's buffer was full, because the caller did not read.
    pub host: u64,
}

impl Loss {
    /// The frames lost to any cause.
    pub fn total(&self) -> u64 {
        self.device
            .saturating_add(self.damage)
            .saturating_add(self.host)
    }
}

impl AddAssign for Loss {
    fn add_assign(&mut self, other: Self) {
        self.device = self.device.saturating_add(other.device);
        self.damage = self.damage.saturating_add(other.damage);
        self.host = self.host.saturating_add(other.host);
    }
}

/// One reader's counts since it started. Frames and losses are counted as the caller reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// Frames delivered.
    pub frames: u64,
    /// Frames lost.
    pub lost: Loss,
    /// Bytes that were part of no valid frame.
    pub damaged_bytes: u64,
    /// Bytes that came over the link, read or not.
    pub received_bytes: u64,
    /// The device says that it has dropped data. This shows at once, and it is the only sign of
    /// frames dropped just before a stop, which no later timestamp can count.
    pub overrun: bool,
    /// Frames that were delivered with a false timestamp.
    pub bad_timestamps: u64,
    /// The recording that was replayed to its end had been killed, or ended by an error.
    pub cut_short: bool,
    #[serde(skip)]
    is_digital: bool,
    #[serde(skip)]
    pub(super) has_uncounted_drop: bool,
}

impl Totals {
    pub(super) fn of(stream: Stream) -> Self {
        Self {
            is_digital: stream == Stream::Digital,
            ..Self::default()
        }
    }

    /// These counts as the verdict that a recording of the same frames would get.
    pub fn verdict(&self) -> Verdict {
        let lost = self.lost.total();
        Verdict {
            lost_frames: if self.is_digital { 0 } else { lost },
            lost_digital_frames: if self.is_digital { lost } else { 0 },
            bad_timestamps: self.bad_timestamps,
            damaged: self.damaged_bytes > 0
                || self.has_uncounted_drop
                || (self.overrun && lost == 0),
            cut_short: self.cut_short,
        }
    }

    /// Whether nothing was lost, damaged or falsely stamped.
    pub fn is_clean(&self) -> bool {
        self.verdict().is_clean()
    }
}
