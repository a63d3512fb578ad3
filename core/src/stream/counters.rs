//! The decoder's running totals.

use crate::frame::RejectReason;

/// Totals since the decoder was made. They do not depend on how the input was divided into reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
#[non_exhaustive]
pub struct Counters {
    /// Frames delivered.
    pub frames: u64,
    /// Frames missing between delivered ones, by their timestamps, whether the device dropped them
    /// or they arrived damaged.
    pub lost_frames: u64,
    /// Frames rejected, indexed by `RejectReason as usize`.
    pub rejected: [u64; RejectReason::ALL.len()],
    /// Those among the `bad_length` rejects that claimed more than the carry buffer holds.
    pub oversized: u64,
    /// Bytes passed over in the search for an anchor, those of damaged frames included.
    pub resync_bytes: u64,
    /// Sections of unknown kind in delivered frames.
    pub unknown_kind: u64,
    /// Frames stepped over because their format is not 2.
    pub format_skipped: u64,
    /// Delivered frames that were flagged `words_dropped`.
    pub words_dropped: u64,
    /// Bytes of an unfinished frame at the end of the input.
    pub tail_bytes: u64,
}

impl Counters {
    /// Each reason with its number of rejects.
    pub fn rejects(&self) -> impl Iterator<Item = (RejectReason, u64)> + use<> {
        RejectReason::ALL.into_iter().zip(self.rejected)
    }

    /// Whether anything was lost, rejected, passed over as noise or cut short.
    pub fn any_damage(&self) -> bool {
        let others = self.lost_frames | self.resync_bytes | self.words_dropped | self.tail_bytes;
        others != 0 || self.rejected.iter().any(|&count| count != 0)
    }
}
