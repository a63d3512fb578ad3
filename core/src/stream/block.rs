//! A stretch of frames that can be handled as one.

use super::Continuity;
use crate::frame::{Frame, wire};

/// One or more verified frames, borrowed in place. They are adjacent, share one header layout, and
/// follow each other by one period, so only the first can have anything to report.
///
/// Where one block ends and the next begins depends on the reads; the frames do not.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Block<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) frame_bytes: usize,
    pub(super) len: usize,
    pub(super) offset: u64,
    pub(super) continuity: Continuity,
}

#[expect(clippy::len_without_is_empty, reason = "a block is never empty")]
impl<'a> Block<'a> {
    /// The number of frames.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Where the first frame begins in the stream. That is up to 3 bytes before the end of the
    /// frame before, if that one was cut inside its CRC and this one's magic completed it.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// What happened just before the first frame.
    #[inline]
    pub fn continuity(&self) -> Continuity {
        self.continuity
    }

    /// All the frames, as on the wire.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The first frame, whose sections, lanes and cadence are those of all.
    #[inline]
    pub fn first(&self) -> Frame<'a> {
        self.frame_at(0)
    }

    /// The last frame.
    #[inline]
    pub fn last(&self) -> Frame<'a> {
        self.frame_at(self.len - 1)
    }

    /// Each frame.
    #[inline]
    pub fn frames(&self) -> impl ExactSizeIterator<Item = Frame<'a>> + Clone + use<'a> {
        let block = *self;
        (0..self.len).map(move |index| block.frame_at(index))
    }

    /// The first `frames` frames and the others, each `None` if it would be empty.
    #[inline]
    pub fn split_at(self, frames: usize) -> (Option<Self>, Option<Self>) {
        if frames == 0 {
            return (None, Some(self));
        }
        if frames >= self.len {
            return (Some(self), None);
        }
        let at = frames * self.frame_bytes;
        let head = Self {
            bytes: wire::span(self.bytes, 0, at),
            len: frames,
            ..self
        };
        let rest = Self {
            bytes: wire::tail(self.bytes, at),
            frame_bytes: self.frame_bytes,
            len: self.len - frames,
            offset: self.offset + at as u64,
            continuity: Continuity::default(),
        };
        (Some(head), Some(rest))
    }

    #[inline]
    fn frame_at(&self, index: usize) -> Frame<'a> {
        Frame::already_validated(wire::span(
            self.bytes,
            index * self.frame_bytes,
            self.frame_bytes,
        ))
    }
}

impl<'a> From<Frame<'a>> for Block<'a> {
    /// A block of that one frame, at offset 0 and with nothing to report.
    #[inline]
    fn from(frame: Frame<'a>) -> Self {
        let bytes = frame.bytes();
        Self {
            bytes,
            frame_bytes: bytes.len(),
            len: 1,
            offset: 0,
            continuity: Continuity::default(),
        }
    }
}
