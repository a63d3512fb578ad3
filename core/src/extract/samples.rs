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

    /// The kernel of a microcontroller, and the oracle for the SIMD kernels.
    pub(crate) fn extract_portably(mut self) {
        match self.order {
            Order::Interleaved => (0..self.frames).for_each(|frame| self.interleave(frame)),
            Order::ChannelMajor { stride } => self.gather_channels(stride),
        }
    }

    /// Takes four rows at a time across the lanes, so that the inner loop checks no bounds.
    #[inline]
    fn interleave(&mut self, frame: usize) {
        let (lanes, scale) = (self.lanes, self.scale);
        let out = self.out.get_mut(frame * lanes * CHANNELS..);
        let (by_lane, _) = out.unwrap_or_default().as_chunks_mut::<CHANNELS>();
        let (mut rest, _) = wire::tail(self.rows, frame * self.frame_bytes).as_chunks();
        let mut next_row = || rest.split_off(..lanes);
        for group in 0..CHANNELS / 4 {
            let (Some(a), Some(b), Some(c), Some(d), Some(by_lane)) = (
                next_row(),
                next_row(),
                next_row(),
                next_row(),
                by_lane.get_mut(..lanes),
            ) else {
                return;
            };
            let sample = |code| T::from_signed(RhdMatrix::signed(u16::from_le_bytes(code)), scale);
            for ((((samples, a), b), c), d) in by_lane.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                samples[4 * group] = sample(*a);
                samples[4 * group + 1] = sample(*b);
                samples[4 * group + 2] = sample(*c);
                samples[4 * group + 3] = sample(*d);
            }
        }
    }

    /// Writes in the order of the output, because scattered writes cost more than scattered reads.
    fn gather_channels(self, stride: usize) {
        for lane in 0..self.lanes {
            for row in 0..CHANNELS {
                let to = (lane * CHANNELS + row) * stride;
                let from = (row * self.lanes + lane) * 2;
                let slots = self.out.get_mut(to..to + self.frames).unwrap_or_default();
                for (frame, slot) in slots.iter_mut().enumerate() {
                    let code = wire::u16_at(self.rows, from + frame * self.frame_bytes);
                    *slot = T::from_signed(RhdMatrix::signed(code), self.scale);
                }
            }
        }
    }
}
