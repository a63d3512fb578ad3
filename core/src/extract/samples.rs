//! Amplifier extraction: the bounds that every kernel relies on, and the portable kernel.

use super::{ExtractError, Order, room};
use crate::frame::{RhdMatrix, wire};
use crate::simd::{self, Store};
use crate::stream::Block;

pub(crate) const CHANNELS: usize = RhdMatrix::CHANNELS_PER_LANE;

pub(crate) trait Sample: Store {
    fn from_signed(code: i16, scale: f32) -> Self;
}

impl Sample for i16 {
    fn from_signed(code: i16, _scale: f32) -> Self {
        code
    }
}

impl Sample for f32 {
    fn from_signed(code: i16, scale: f32) -> Self {
        f32::from(code) * scale
    }
}

/// One extraction, with its bounds checked. Only `new` makes one.
pub(crate) struct Samples<'a, T> {
    /// The block from the first frame's first amplifier row on. Each frame's 32 amplifier rows
    /// are followed by at least two more rows and the trailer.
    pub(crate) rows: &'a [u8],
    pub(crate) frames: usize,
    pub(crate) frame_bytes: usize,
    pub(crate) lanes: usize,
    pub(crate) order: Order,
    pub(crate) scale: f32,
    /// Long enough for every channel of every frame, in that order.
    pub(crate) out: &'a mut [T],
}

impl<'a, T: Sample> Samples<'a, T> {
    #[inline]
    pub(crate) fn new(
        block: &Block<'a>,
        order: Order,
        scale: f32,
        out: &'a mut [T],
    ) -> Result<Self, ExtractError> {
        let matrix = block.first().rhd_matrix()?;
        let (frames, lanes) = (block.len(), matrix.lanes());
        let needed = match (order, matrix.channels().checked_sub(1)) {
            (Order::ChannelMajor { stride }, _) if stride < frames => {
                return Err(ExtractError::StrideTooSmall { needed: frames });
            }
            (Order::ChannelMajor { stride }, Some(last)) => {
                last.saturating_mul(stride).saturating_add(frames)
            }
            _ => frames * matrix.channels(),
        };
        let rows_at = matrix.body_at() + RhdMatrix::FIRST_AMPLIFIER_ROW * lanes * 2;
        Ok(Self {
            rows: wire::tail(block.bytes(), rows_at),
            frames,
            frame_bytes: block.first().bytes().len(),
            lanes,
            order,
            scale,
            out: room(out, needed)?,
        })
    }

    pub(crate) fn extract(mut self) {
        if !simd::extract(&mut self) {
            self.extract_portably();
        }
    }

    /// The oracle for the SIMD kernels.
    pub(crate) fn extract_portably(self) {
        let (frame_step, channel_step) = match self.order {
            Order::Interleaved => (self.lanes * CHANNELS, 1),
            Order::ChannelMajor { stride } => (1, stride),
        };
        let row_bytes = self.lanes * 2;
        for row in 0..CHANNELS {
            for frame in 0..self.frames {
                let codes = wire::span(
                    self.rows,
                    frame * self.frame_bytes + row * row_bytes,
                    row_bytes,
                );
                for (lane, code) in codes.as_chunks().0.iter().enumerate() {
                    let at = frame * frame_step + (lane * CHANNELS + row) * channel_step;
                    if let Some(slot) = self.out.get_mut(at) {
                        *slot = T::from_signed(
                            RhdMatrix::signed(u16::from_le_bytes(*code)),
                            self.scale,
                        );
                    }
                }
            }
        }
    }
}
