//! Where a read puts its frames: the caller's arrays, a closure or a writer.

use std::io::{self, Write};

use super::assembler::timestamp_of;
use crate::contract::Stream;
use crate::device::Error;
use crate::extract::{self, ExtractError, Order};
use crate::frame::Aux;
use crate::signal::Layout;
use crate::stream::Block;
use crate::timeline::Place;

pub(super) trait Sink {
    /// How many frames of this layout fit.
    fn room(&self, layout: &Layout) -> Result<usize, Error>;

    /// Whether a frame that comes after a jump or a change may go in.
    fn takes(&self, _place: &Place) -> bool {
        true
    }

    /// Takes a block that follows `at` earlier frames.
    fn frames(
        &mut self,
        _block: &Block,
        _place: &Place,
        _at: usize,
        _layout: &Layout,
    ) -> Result<(), ExtractError> {
        Ok(())
    }

    /// Takes the stream's next bytes, whatever they hold.
    fn bytes(&mut self, _bytes: &[u8]) -> io::Result<()> {
        Ok(())
    }
}

/// The arrays for [`Reader::read`](super::Reader::read) to fill, each from its start. The one with
/// room for the fewest frames sets the size of the chunk.
#[derive(Debug)]
pub struct Buffers<'a> {
    /// Amplifier samples as signed codes, where 0 is 0 V.
    pub codes: Option<&'a mut [i16]>,
    /// Amplifier samples in µV.
    pub microvolts: Option<&'a mut [f32]>,
    /// How `codes` and `microvolts` are arranged: interleaved by default.
    pub order: Order,
    /// The auxiliary results, as `aux[frame * lanes + lane]`.
    pub aux: Option<&'a mut [Aux]>,
    /// One word of levels for each frame of the digital stream.
    pub digital: Option<&'a mut [u16]>,
    /// One timestamp for each frame.
    pub timestamps: Option<&'a mut [u64]>,
}

impl Default for Buffers<'_> {
    fn default() -> Self {
        Self {
            codes: None,
            microvolts: None,
            order: Order::Interleaved,
            aux: None,
            digital: None,
            timestamps: None,
        }
    }
}

impl Buffers<'_> {
    fn room(&self, layout: &Layout) -> Result<usize, Error> {
        let samples = [length(&self.codes), length(&self.microvolts)];
        let samples = samples.into_iter().flatten().min();
        let wants_samples = samples.is_some() || self.aux.is_some();
        let (wants_own, wants_other) = match layout.stream {
            Stream::Samples => (wants_samples, self.digital.is_some()),
            Stream::Digital => (self.digital.is_some(), wants_samples),
        };
        if wants_other {
            let why = format!("the {} stream has no such data", layout.stream);
            return Err(Error::Argument(why));
        }
        if let Some(error) = layout.misshapen.filter(|_| wants_own) {
            return Err(ExtractError::Shape(error).into());
        }

        let frames_in = |length: Option<usize>, per_frame: usize| match length {
            Some(length) if length < per_frame => {
                Err(ExtractError::BufferTooSmall { needed: per_frame })
            }
            _ => Ok(length
                .map_or(usize::MAX, |length| length / per_frame.max(1))
                .max(1)),
        };
        let sample_frames = match (self.order, samples) {
            (Order::ChannelMajor { stride: 0 }, Some(_)) => {
                return Err(ExtractError::StrideTooSmall { needed: 1 }.into());
            }
            (Order::ChannelMajor { stride }, Some(_)) => {
                frames_in(samples, stride.saturating_mul(layout.channels))?;
                stride
            }
            _ => frames_in(samples, layout.channels)?,
        };
        Ok(sample_frames
            .min(frames_in(length(&self.aux), layout.lane_ids.len())?)
            .min(frames_in(length(&self.digital), 1)?)
            .min(frames_in(length(&self.timestamps), 1)?))
    }
}

/// Fills the caller's arrays. The number is the microvolts of one code.
pub(super) struct Extractor<'a>(pub(super) Buffers<'a>, pub(super) f32);

impl Sink for Extractor<'_> {
    fn room(&self, layout: &Layout) -> Result<usize, Error> {
        self.0.room(layout)
    }

    fn frames(
        &mut self,
        block: &Block,
        place: &Place,
        at: usize,
        layout: &Layout,
    ) -> Result<(), ExtractError> {
        let Self(buffers, scale) = self;
        let first_sample = match buffers.order {
            Order::Interleaved => at * layout.channels,
            Order::ChannelMajor { .. } => at,
        };
        if let Some(codes) = after(&mut buffers.codes, first_sample) {
            extract::amplifier_i16(block, buffers.order, codes)?;
        }
        if let Some(microvolts) = after(&mut buffers.microvolts, first_sample) {
            extract::amplifier_f32(block, buffers.order, *scale, microvolts)?;
        }
        if let Some(aux) = after(&mut buffers.aux, at * layout.lane_ids.len()) {
            extract::aux(block, aux)?;
        }
        if let Some(digital) = after(&mut buffers.digital, at) {
            extract::digital(block, digital)?;
        }
        if let Some(timestamps) = after(&mut buffers.timestamps, at) {
            extract::timestamps(block, timestamps)?;
            timestamps[0] = timestamp_of(place.tick);
        }
        Ok(())
    }
}

fn length<T>(array: &Option<&mut [T]>) -> Option<usize> {
    array.as_ref().map(|array| array.len())
}

fn after<'a, T>(array: &'a mut Option<&mut [T]>, at: usize) -> Option<&'a mut [T]> {
    array.as_mut()?.get_mut(at..)
}

/// Lends up to this many frames to a closure.
pub(super) struct Visitor<F>(pub(super) usize, pub(super) F);

impl<F: FnMut(&Block)> Sink for Visitor<F> {
    fn room(&self, _layout: &Layout) -> Result<usize, Error> {
        at_least_one(self.0)
    }

    fn frames(
        &mut self,
        block: &Block,
        _place: &Place,
        _at: usize,
        _layout: &Layout,
    ) -> Result<(), ExtractError> {
        (self.1)(block);
        Ok(())
    }
}

/// Writes the bytes of up to this many frames, as they arrived.
pub(super) struct Copier<W>(pub(super) usize, pub(super) W);

impl<W: Write> Sink for Copier<W> {
    fn room(&self, _layout: &Layout) -> Result<usize, Error> {
        at_least_one(self.0)
    }

    fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.1.write_all(bytes)
    }
}

fn at_least_one(max_frames: usize) -> Result<usize, Error> {
    match max_frames {
        0 => Err(Error::Argument("ask for at least one frame".into())),
        _ => Ok(max_frames),
    }
}
