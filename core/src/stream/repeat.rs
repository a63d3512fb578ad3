//! The fast path. A frame whose header repeats that of a validated one, but for the timestamp,
//! keeps every structural rule too, so only its time and its CRC are left to check.

use core::ops::RangeInclusive;

use crate::crc::{Crc, RESIDUE};
use crate::frame::compact;
use crate::frame::wire::{self, header};
use crate::frame::{Frame, TIMESTAMP_MODULUS};

/// A search for the frames that simply continue `first`.
pub(crate) struct Repeats<'a> {
    /// Unflagged, and with at least one section.
    pub(crate) first: Frame<'a>,
    pub(crate) following: &'a [u8],
    pub(crate) limit: usize,
    pub(crate) one_period: RangeInclusive<u64>,
}

impl Repeats<'_> {
    /// The part of a header that follows the timestamp.
    pub(crate) const LAYOUT_AT: usize = header::FRAME_WORDS;

    /// A CPU with instructions for the CRC uses those, and any other uses `crc`.
    pub(super) fn count(&self, crc: &mut dyn Crc) -> usize {
        crate::simd::count_repeats(self).unwrap_or_else(|| self.count_portably(crc))
    }

    pub(crate) fn count_portably(&self, crc: &mut dyn Crc) -> usize {
        let Some(layout) = self
            .first
            .bytes()
            .get(Self::LAYOUT_AT..self.first.header_bytes())
        else {
            return 0;
        };
        self.count_with(|frame| {
            compact::starts_with_words(wire::tail(frame, Self::LAYOUT_AT), layout)
                && crc.checksum(frame) == RESIDUE
        })
    }

    /// `matches` gets a frame as long as the first, and says whether its layout is the same and
    /// its CRC holds. Everything before the timestamp is known to be the same by then.
    #[inline(always)]
    pub(crate) fn count_with(&self, mut matches: impl FnMut(&[u8]) -> bool) -> usize {
        let first = self.first.bytes();
        let opening = wire::u64_at(first, 0);
        let (shortest, longest) = (*self.one_period.start(), *self.one_period.end());
        let mut previous = self.first.timestamp();
        let mut following = self.following;
        let mut count = 0;
        while count < self.limit
            && let Some((frame, rest)) = following.split_at_checked(first.len())
            && let Some(start) = frame.first_chunk::<16>()
        {
            let timestamp = wire::u64_at(start, header::TIMESTAMP);
            let step = timestamp.wrapping_sub(previous);
            let on_time = shortest <= step && step <= longest && timestamp < TIMESTAMP_MODULUS;
            if !(wire::u64_at(start, 0) == opening && on_time && matches(frame)) {
                break;
            }
            (previous, following, count) = (timestamp, rest, count + 1);
        }
        count
    }
}
