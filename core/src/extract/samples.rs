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

    /// The oracle for the SIMD kernels. It writes in the order of the output, which a cache
    /// forgives less than scattered reads.
    pub(crate) fn extract_portably(self) {
        let Self {
            rows,
            frames,
            frame_bytes,
            lanes,
            order,
            scale,
            out,
        } = self;
        let mut gather = |to: usize, count: usize, from: usize, step: usize| {
            let slots = out.get_mut(to..to + count).unwrap_or_default();
            for (index, slot) in slots.iter_mut().enumerate() {
                let code = wire::u16_at(rows, from + index * step);
                *slot = T::from_signed(RhdMatrix::signed(code), scale);
            }
        };
        for lane in 0..lanes {
            match order {
                Order::Interleaved => (0..frames).for_each(|frame| {
                    let to = (frame * lanes + lane) * CHANNELS;
                    gather(to, CHANNELS, frame * frame_bytes + lane * 2, lanes * 2);
                }),
                Order::ChannelMajor { stride } => (0..CHANNELS).for_each(|row| {
                    let to = (lane * CHANNELS + row) * stride;
                    gather(to, frames, (row * lanes + lane) * 2, frame_bytes);
                }),
            }
        }
    }
}
