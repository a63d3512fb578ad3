//! Decides by number alone which frames or replies a fault hits.

use std::ops::Range;

use super::truth::mix;
use crate::frame::TIMESTAMP_MODULUS;

/// A set of frames or replies: some by number, and a seeded share of the rest.
#[derive(Clone, Debug, Default)]
pub struct Picks {
    pub ranges: Vec<Range<u64>>,
    pub share: f64,
}

impl Picks {
    /// A share spares number 0, because nothing tells a host what it missed before its first frame.
    pub fn contains(&self, seed: u64, number: u64) -> bool {
        self.ranges.iter().any(|range| range.contains(&number))
            || self.share > 0.0
                && number > 0
                && ((mix(seed, number) >> 11) as f64) < self.share * (1_u64 << 53) as f64
    }
}

/// What goes wrong with the frames of one stream.
#[derive(Clone, Debug, Default)]
pub struct FrameFaults {
    pub drop: Picks,
    pub corrupt: Picks,
    pub wild: Picks,
    /// How many ticks a wild timestamp is off. `None` gives each one an error of its own.
    pub wild_by: Option<i64>,
    pub seed: u64,
}

impl FrameFaults {
    pub fn drops(&self, frame: u64) -> bool {
        self.drop.contains(self.seed, frame)
    }

    pub fn corrupts(&self, frame: u64) -> bool {
        self.corrupt.contains(!self.seed, frame)
    }

    /// The timestamp in the header of a frame that was made at `tick`.
    pub fn timestamp(&self, frame: u64, tick: u64) -> u64 {
        let error = match self.wild_by {
            _ if !self.wild.contains(self.seed ^ 1, frame) => 0,
            Some(ticks) => ticks,
            None => mix(self.seed ^ 2, frame) as i64,
        };
        tick.wrapping_add_signed(error) % TIMESTAMP_MODULUS
    }
}

/// What goes wrong with the udp replies to one kind of request.
#[derive(Clone, Debug, Default)]
pub struct ReplyFaults {
    pub lose: Picks,
    pub delay: Picks,
}
