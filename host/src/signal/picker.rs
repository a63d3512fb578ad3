//! Copies chosen channels out of frames. Every source and every random read goes through here.

use std::ops::Range;

use super::channel::no_such_channel;
use super::{Channel, Origin, Scale};
use crate::error::{Error, ErrorKind};
use crate::extract::{self, ExtractError, Order};
use crate::frame::{Aux, Frame, LaneId, RhdMatrix};
use crate::stream::Block;

/// Frames that are extracted whole, before channels are picked from them, stay within this many
/// samples, and so within the L1 cache.
const SCRATCH_SAMPLES: usize = 8 << 10;
const WELL_SHAPED: &str = "the timeline checks shapes, and the caller checks the room";

/// What samples can be read as: `i16` for codes, and `f32` for microvolts.
pub trait Sample: Copy + Default + Send + sealed::Convert {}

impl Sample for i16 {}
impl Sample for f32 {}

mod sealed {
    use super::{Block, ExtractError, Order, extract};

    pub trait Convert: Sized {
        fn extract(
            block: &Block,
            order: Order,
            scale: f32,
            out: &mut [Self],
        ) -> Result<(), ExtractError>;

        fn from_code(code: i16, scale: f32) -> Self;
    }

    impl Convert for i16 {
        fn extract(
            block: &Block,
            order: Order,
            _: f32,
            out: &mut [Self],
        ) -> Result<(), ExtractError> {
            extract::amplifier_i16(block, order, out)
        }

        #[inline(always)]
        fn from_code(code: i16, _: f32) -> Self {
            code
        }
    }

    impl Convert for f32 {
        fn extract(
            block: &Block,
            order: Order,
            scale: f32,
            out: &mut [Self],
        ) -> Result<(), ExtractError> {
            extract::amplifier_f32(block, order, scale, out)
        }

        #[inline(always)]
        fn from_code(code: i16, scale: f32) -> Self {
            f32::from(code) * scale
        }
    }
}

/// Picks a list of channels from the frames of one set of lanes.
#[derive(Clone, Default)]
pub(crate) struct Picker {
    lanes: usize,
    width: usize,
    scale: f32,
    /// Each run of adjacent amplifier channels, and the column of its first.
    runs: Vec<(Range<usize>, usize)>,
    /// Each auxiliary channel's column, the position of its lane, and its kind.
    auxiliaries: Vec<(usize, usize, Origin)>,
    scratch: Vec<i16>,
    aux_scratch: Vec<Aux>,
}

impl Picker {
    pub(crate) fn new(lanes: &[LaneId], channels: &[Channel]) -> Result<Self, Error> {
        let mut picker = Self {
            lanes: lanes.len(),
            width: channels.len(),
            ..Self::default()
        };
        let mut lane = 0;
        for (column, channel) in channels.iter().enumerate() {
            if lanes.get(lane) != Some(&channel.lane) {
                let position = lanes.iter().position(|&id| id == channel.lane);
                lane = position.ok_or_else(|| no_such_channel(&channel.name(), lanes))?;
            }
            let Origin::Amplifier(number) = channel.origin else {
                picker.auxiliaries.push((column, lane, channel.origin));
                continue;
            };
            if usize::from(number) >= RhdMatrix::CHANNELS_PER_LANE {
                return Err(no_such_channel(&channel.name(), lanes));
            }
            picker.scale = channel.microvolts_per_code as f32;
            picker.add(
                lane * RhdMatrix::CHANNELS_PER_LANE + usize::from(number),
                column,
            );
        }
        Ok(picker)
    }

    /// Picks the amplifier channels with these indices, or all of them.
    pub(crate) fn by_index(
        lanes: &[LaneId],
        indices: Option<&[usize]>,
        scale: Scale,
    ) -> Result<Self, Error> {
        let all = lanes.len() * RhdMatrix::CHANNELS_PER_LANE;
        let mut picker = Self {
            lanes: lanes.len(),
            width: indices.map_or(all, <[_]>::len),
            scale: scale.amplifier_microvolts as f32,
            runs: Vec::from_iter(indices.is_none().then_some((0..all, 0))),
            ..Self::default()
        };
        for (column, &index) in indices.unwrap_or_default().iter().enumerate() {
            if index >= all {
                return Err(no_such_channel(&format!("channel {index}"), lanes));
            }
            picker.add(index, column);
        }
        Ok(picker)
    }

    /// Puts the amplifier channel with this index into `column`.
    fn add(&mut self, index: usize, column: usize) {
        match self.runs.last_mut() {
            Some((run, first)) if run.end == index && *first + run.len() == column => run.end += 1,
            _ => self.runs.push((index..index + 1, column)),
        }
    }

    /// The number of columns.
    pub(crate) fn width(&self) -> usize {
        self.width
    }

    /// Fails unless so many rows fit an array of this length.
    pub(crate) fn check_room(&self, order: Order, rows: u64, length: usize) -> Result<(), Error> {
        let rows = usize::try_from(rows).unwrap_or(usize::MAX);
        let needed = match (order, self.width.checked_sub(1)) {
            (Order::ChannelMajor { stride }, _) if stride < rows => {
                let error = ExtractError::StrideTooSmall { needed: rows };
                return Err(Error::wrap(ErrorKind::Argument, error));
            }
            (Order::ChannelMajor { stride }, Some(last)) if rows > 0 => {
                last.saturating_mul(stride).saturating_add(rows)
            }
            _ => rows.saturating_mul(self.width),
        };
        let error = ExtractError::BufferTooSmall { needed };
        (needed <= length)
            .then_some(())
            .ok_or_else(|| Error::wrap(ErrorKind::Argument, error))
    }

    /// Writes the amplifier channels of `block` to `out`, from row `at` on.
    pub(crate) fn pick<T: Sample>(
        &mut self,
        block: &Block,
        order: Order,
        out: &mut [T],
        at: usize,
    ) {
        let all = self.lanes * RhdMatrix::CHANNELS_PER_LANE;
        let (row_step, column_step) = self.steps(order);
        if self.width == all && self.runs == [(0..all, 0)] {
            return T::extract(block, order, self.scale, &mut out[at * row_step..])
                .expect(WELL_SHAPED);
        }
        // Channel-major output wants enough rows at a time to fill a cache line.
        let least = if order == Order::Interleaved { 1 } else { 32 };
        let piece_frames = (SCRATCH_SAMPLES / all).max(least);
        self.scratch.resize(piece_frames * all, 0);
        let (mut rest, mut at) = (Some(*block), at);
        while let Some((Some(piece), later)) = rest.map(|rest| rest.split_at(piece_frames)) {
            extract::amplifier_i16(&piece, Order::Interleaved, &mut self.scratch)
                .expect(WELL_SHAPED);
            let frames = self.scratch[..piece.len() * all].chunks_exact(all);
            let convert = |(slot, &code): (&mut T, &i16)| *slot = T::from_code(code, self.scale);
            for (run, first) in &self.runs {
                let out = &mut out[at * row_step + first * column_step..];
                if order == Order::Interleaved {
                    for (row, frame) in out.chunks_mut(row_step).zip(frames.clone()) {
                        row.iter_mut().zip(&frame[run.clone()]).for_each(convert);
                    }
                } else {
                    for (column, channel) in out.chunks_mut(column_step).zip(run.clone()) {
                        let codes = frames.clone().map(|frame| &frame[channel]);
                        column.iter_mut().zip(codes).for_each(convert);
                    }
                }
            }
            (rest, at) = (later, at + piece.len());
        }
    }

    /// Makes every row of `rows` a copy of the first.
    pub(crate) fn repeat<T: Copy>(&self, order: Order, out: &mut [T], rows: Range<usize>) {
        match order {
            Order::Interleaved => {
                let first = rows.start * self.width..(rows.start + 1) * self.width;
                for row in rows.skip(1) {
                    out.copy_within(first.clone(), row * self.width);
                }
            }
            Order::ChannelMajor { stride } => {
                for column in out.chunks_mut(stride).take(self.width) {
                    let value = column[rows.start];
                    column[rows.clone()].fill(value);
                }
            }
        }
    }

    /// Whether a row is complete only once the frame after it is known.
    pub(crate) fn needs_next_frame(&self) -> bool {
        !self.auxiliaries.is_empty()
    }

    /// Writes the auxiliary channels of `block` to interleaved `rows`.
    ///
    /// The ADC's result comes one frame late. The last row repeats the result before its own,
    /// until [`complete`](Self::complete) is given the next frame.
    pub(super) fn pick_auxiliaries(&mut self, block: &Block, rows: &mut [i16]) {
        if self.auxiliaries.is_empty() {
            return;
        }
        let results = &mut self.aux_scratch;
        results.resize(block.len() * self.lanes, Aux::default());
        extract::aux(block, results).expect(WELL_SHAPED);
        for (index, row) in rows.chunks_exact_mut(self.width).enumerate() {
            let own = &results[index * self.lanes..];
            let next = &results[(index + 1).min(block.len() - 1) * self.lanes..];
            for &(column, lane, origin) in &self.auxiliaries {
                row[column] = signed(match origin {
                    Origin::Temperature => own[lane].temperature,
                    Origin::Supply => own[lane].supply,
                    _ => next[lane].previous_adc,
                });
            }
        }
    }

    /// Gives `row` the ADC results that came in the frame after it.
    pub(super) fn complete(&self, next: &Frame, row: &mut [i16]) {
        for &(column, lane, origin) in &self.auxiliaries {
            if origin == Origin::Aux
                && let Some(aux) = next.rhd_matrix().ok().and_then(|matrix| matrix.aux(lane))
            {
                row[column] = signed(aux.previous_adc);
            }
        }
    }

    /// The distances in `out` from one row to the next, and from one column to the next.
    pub(crate) fn steps(&self, order: Order) -> (usize, usize) {
        match order {
            Order::Interleaved => (self.width, 1),
            Order::ChannelMajor { stride } => (1, stride),
        }
    }
}

fn signed(code: u16) -> i16 {
    (code ^ RhdMatrix::MIDPOINT).cast_signed()
}
