//! A block's valid frames of one shape: where they lie, their [lanes](super::lane) and their
//! [other words](super::columns).

mod decode;
mod encode;

use std::ops::Range;

pub(super) use decode::{DecodeFrames, DecodeSamples, DecodeTimestamp, SetDecoder};
pub(super) use encode::{EncodeSet, FoundSet, SetEncoder};

use super::columns::Columns;
use super::fields::Fields;
use super::lane::CHANNELS;
use crate::frame::{Frame, RhdMatrix};
use crate::stream::{HOST_CARRY_BYTES, MIN_CARRY_BYTES};

/// The most frames in a set. More would save under 0.5%, and make a random read slower.
pub const MAX_FRAMES: usize = 4096;
const MAX_LANES: usize = 2048;
const CRC_BYTES: usize = 4;
const MIDPOINT: i16 = RhdMatrix::MIDPOINT.cast_signed();

/// Where a frame keeps its amplifier samples, if it has any.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub frame_bytes: usize,
    pub lanes: usize,
    samples_at: usize,
}

impl Shape {
    pub fn of(frame: Frame) -> Self {
        let frame_bytes = frame.bytes().len();
        let (lanes, samples_at) =
            frame
                .rhd_matrix()
                .map_or((0, frame_bytes - CRC_BYTES), |matrix| {
                    let body_at = matrix.body().as_ptr().addr() - frame.bytes().as_ptr().addr();
                    (
                        matrix.lanes(),
                        body_at + RhdMatrix::FIRST_AMPLIFIER_ROW * matrix.lanes() * 2,
                    )
                });
        Self {
            frame_bytes,
            lanes,
            samples_at,
        }
    }

    fn parse(fields: &mut Fields) -> Option<Self> {
        let (frame_bytes, lanes, samples_at) =
            (fields.number()?, fields.number()?, fields.number()?);
        let shape = Self {
            frame_bytes,
            lanes,
            samples_at,
        };
        let is_sound = (MIN_CARRY_BYTES..=HOST_CARRY_BYTES).contains(&frame_bytes)
            && lanes <= MAX_LANES
            && samples_at >= 16
            && (frame_bytes | samples_at).is_multiple_of(2)
            && shape.samples().end + CRC_BYTES <= frame_bytes;
        is_sound.then_some(shape)
    }

    fn samples(self) -> Range<usize> {
        self.samples_at..self.samples_at + self.lanes * CHANNELS * 2
    }

    /// What lies before the samples, and between them and the CRC.
    pub fn other_bytes(self) -> [Range<usize>; 2] {
        [
            0..self.samples_at,
            self.samples().end..self.frame_bytes - CRC_BYTES,
        ]
    }

    /// For each sample of a frame, where its channel's row begins.
    fn rows_of_samples(self, (lane_stride, stride): (usize, usize)) -> Vec<usize> {
        let row = |channel| (0..self.lanes).map(move |lane| lane * lane_stride + channel * stride);
        (0..CHANNELS).flat_map(row).collect()
    }
}

/// Where a lane's bytes lie, counted from the end of the block's head.
#[derive(Clone)]
pub struct LanePlace {
    pub bytes: Range<usize>,
    crc: u32,
}

impl LanePlace {
    /// Gives `bytes` back if they are the lane's.
    pub fn checked<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        (crc32fast::hash(bytes) == self.crc).then_some(bytes)
    }
}

/// A set as a block's head describes it.
pub struct Set<'a> {
    pub shape: Shape,
    /// The bytes of each run of adjacent frames, in the block's plain bytes.
    pub runs: Vec<Range<usize>>,
    frames: usize,
    check: u32,
    columns: Columns<'a>,
    pub lanes: Vec<LanePlace>,
}

impl<'a> Set<'a> {
    /// `lanes_end` is where the lanes of earlier sets end, and moves past those of this one.
    pub fn parse(
        fields: &mut Fields<'a>,
        plain_bytes: usize,
        lanes_end: &mut usize,
    ) -> Option<Self> {
        let shape = Shape::parse(fields)?;
        let (mut runs, mut frames, mut end) = (Vec::new(), 0, 0);
        for _ in 0..fields.number()? {
            let (start, count) = (end + fields.number()?, fields.number()?);
            frames += count;
            (count > 0 && frames <= MAX_FRAMES).then_some(())?;
            end = start + count * shape.frame_bytes;
            (end <= plain_bytes).then_some(())?;
            runs.push(start..end);
        }
        let (check, columns) = (fields.u32()?, Columns::parse(shape, fields)?);
        let mut lanes = Vec::new();
        for _ in 0..shape.lanes {
            let bytes = *lanes_end..lanes_end.checked_add(fields.number()?)?;
            *lanes_end = bytes.end;
            lanes.push(LanePlace {
                bytes,
                crc: fields.u32()?,
            });
        }
        (frames > 0).then_some(Self {
            shape,
            runs,
            frames,
            check,
            columns,
            lanes,
        })
    }

    /// The frames of the set that begin at `offset` and follow each other directly.
    pub fn frames_from(&self, offset: usize) -> Option<Range<usize>> {
        let (size, mut before) = (self.shape.frame_bytes, 0);
        for run in &self.runs {
            if run.contains(&offset) && (offset - run.start).is_multiple_of(size) {
                return Some(before + (offset - run.start) / size..before + run.len() / size);
            }
            before += run.len() / size;
        }
        None
    }
}
