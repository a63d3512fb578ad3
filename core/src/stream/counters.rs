//! The decoder's running totals.

use crate::frame::RejectReason;

/// Totals since the decoder was made. They do not depend on how the input was divided into reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
#[non_exhaustive]
#[repr(C)]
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
    /// Bytes passed over in the search for the next magic, those of damaged frames included.
    pub resync_bytes: u64,
    /// Sections of unknown kind in delivered frames.
    pub unknown_kind: u64,
    /// Frames stepped over because their format is not 2.
    pub format_skipped: u64,
    /// Delivered frames that were flagged `words_dropped`.
    pub words_dropped: u64,
    /// Bytes of an unfinished frame at the end of the input.
    pub tail_bytes: u64,
    /// Frames with the same timestamp as the one before, within a run.
    pub stuck_timestamps: u64,
    /// Frames with an earlier timestamp than the one before, within a run.
    pub backward_timestamps: u64,
    /// Frames that came half a period or less after the one before.
    pub early_timestamps: u64,
}

impl Counters {
    /// Each reason with its number of rejects.
    pub fn rejects(&self) -> impl Iterator<Item = (RejectReason, u64)> + use<> {
        RejectReason::ALL.into_iter().zip(self.rejected)
    }

    /// Whether anything was lost, rejected, passed over as noise, cut short or wrongly timed.
    pub fn any_damage(&self) -> bool {
        let missing = self.lost_frames | self.resync_bytes | self.words_dropped | self.tail_bytes;
        let mistimed = self.stuck_timestamps | self.backward_timestamps | self.early_timestamps;
        missing | mistimed != 0 || self.rejected.iter().any(|&count| count != 0)
    }
}
