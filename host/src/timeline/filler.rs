//! Which gaps are filled, and which start a segment. False times must not be able to fill a disk.

use crate::frame::TICKS_PER_SECOND;
use crate::signal::{Break, Segment, ticks_in};

/// A longer gap is not filled.
pub(super) const MAX_GAP_TICKS: i64 = 10 * TICKS_PER_SECOND as i64;

/// The filler that any stream may have, in frames of up to 16 lanes. Wider frames count double or
/// more. It covers a gap of 10 s at 32 lanes.
const FIRST_ALLOWANCE: u64 = 1 << 20;
/// Each real frame earns this many more. The worst known link delivers one frame in 20.
const FILLER_FOR_A_FRAME: u64 = 32;

/// The filler that may still be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Allowance(pub(crate) u64);

impl Default for Allowance {
    fn default() -> Self {
        Self(FIRST_ALLOWANCE)
    }
}

impl Allowance {
    pub(super) fn earn(&mut self, segment: &Segment, frames: u64) {
        self.0 = self.0.saturating_add(earned(segment, frames));
    }

    pub(super) fn take_back(&mut self, segment: &Segment, frames: u64) {
        self.0 = self.0.saturating_sub(earned(segment, frames));
    }

    /// Pays for filling `lost` frames, or says why a new segment must start instead.
    pub(super) fn spend(&mut self, segment: &Segment, lost: u64) -> Result<(), Break> {
        if ticks_in(segment.cadence, lost) > MAX_GAP_TICKS {
            return Err(Break::LongGap);
        }
        let left = self.0.checked_sub(lost.saturating_mul(weight(segment)));
        self.0 = left.ok_or(Break::TooMuchFiller)?;
        Ok(())
    }
}

fn earned(segment: &Segment, frames: u64) -> u64 {
    frames.saturating_mul(weight(segment) * FILLER_FOR_A_FRAME)
}

fn weight(segment: &Segment) -> u64 {
    segment.lanes.len().div_ceil(16) as u64
}
