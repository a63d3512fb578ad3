//! What a read reports.

use std::ops::AddAssign;

use serde::Serialize;

use crate::contract::{Rate, Stream};
use crate::frame::{Cadence, Frame, Kind, LaneId, RhdMatrix, ShapeError};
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

/// A stream's counts since it started. Frames and losses are counted as the caller reads.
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
}

impl Totals {
    /// Whether nothing was lost or damaged.
    pub fn is_clean(&self) -> bool {
        self.lost.total() == 0 && self.damaged_bytes == 0 && !self.overrun
    }
}

/// What a stream's frames hold, as they themselves declare.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The lanes in order. Amplifier channel `n` is channel `n % 32` of lane `n / 32`, and bit `n`
    /// of a digital word is lane `n`.
    pub lane_ids: Vec<LaneId>,
    /// The amplifier channels or digital lines in a frame.
    pub channels: usize,
    /// The time from one frame to the next. [`Cadence::rate_hz`] is the true sample rate.
    pub cadence: Cadence,
    /// The size of a frame on the wire.
    pub frame_bytes: usize,
    pub(super) stream: Stream,
    /// Why these frames cannot be copied into arrays, if they cannot.
    pub(super) misshapen: Option<ShapeError>,
    descriptors: Vec<u8>,
}

impl Layout {
    /// The layout of a frame that has at least one section.
    pub(super) fn of(frame: &Frame, cadence: Cadence, stream: Stream) -> Self {
        let (kind, channels_per_lane, misshapen) = match stream {
            Stream::Samples => (
                Kind::RHD_MATRIX,
                RhdMatrix::CHANNELS_PER_LANE,
                frame.rhd_matrix().err(),
            ),
            Stream::Digital => (Kind::ADIO_DIG, 1, frame.adio_dig().err()),
        };
        let sections = frame.sections().filter(|section| section.kind() == kind);
        let lane_ids: Vec<_> = sections.flat_map(|section| section.lane_ids()).collect();
        Self {
            channels: lane_ids.len() * channels_per_lane,
            lane_ids,
            cadence,
            frame_bytes: frame.bytes().len(),
            stream,
            misshapen,
            descriptors: descriptors(frame).to_vec(),
        }
    }

    /// For a replayed stream that has no frame at all.
    pub(super) fn without_lanes(stream: Stream) -> Self {
        let (tick_num, tick_den) = Rate::DEFAULT.board_period();
        Self {
            lane_ids: Vec::new(),
            channels: 0,
            cadence: Cadence::new(tick_num, tick_den).expect("no rate has a period of 0"),
            frame_bytes: 1,
            stream,
            misshapen: None,
            descriptors: Vec::new(),
        }
    }

    pub(super) fn describes(&self, frame: &Frame) -> bool {
        self.frame_bytes == frame.bytes().len() && self.descriptors == descriptors(frame)
    }
}

/// The section descriptors and lane ids, which follow the fixed header.
fn descriptors<'a>(frame: &Frame<'a>) -> &'a [u8] {
    const FIXED_HEADER_BYTES: usize = 32;
    &frame.bytes()[FIXED_HEADER_BYTES..frame.header_bytes()]
}
