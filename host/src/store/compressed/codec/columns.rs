//! The words of a frame that are not amplifier samples: its header, auxiliary rows, digital levels
//! and sections of unknown kind.
//!
//! One template holds them all. A word that varies also gets a column of residuals. Timestamps are
//! replaced by their steps first, so a steady stream has no columns at all.

use std::ops::Range;

use super::fields::{Fields, put_number};
use super::residuals::{GROUP, Group, Packer, Unpacker};
use super::rows::{LINE, Rows};
use super::set::Shape;
use super::vector::{Vector, WIDTH, kernel};

pub const TIMESTAMP: Range<usize> = 8..16;

#[inline(always)]
fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[at..at + 8].as_chunks().0[0])
}

#[inline(always)]
fn i16_at(bytes: &[u8], at: usize) -> i16 {
    i16::from_le_bytes(bytes[at..at + 2].as_chunks().0[0])
}

/// Encodes one set of frames after another, in buffers that it keeps.
#[derive(Default)]
pub struct ColumnEncoder {
    template: Vec<u8>,
    /// The bits of each eight bytes in which some frame differs from the template.
    changes: Vec<u64>,
    steps: Vec<u64>,
    last_timestamp: u64,
    rows: Rows,
    residuals: Vec<Group>,
    packer: Packer,
}

impl ColumnEncoder {
    /// `starts` has at least two entries.
    pub fn begin(&mut self, shape: Shape, plain: &[u8], starts: &[usize]) {
        self.template.clear();
        self.template
            .extend(&plain[starts[0]..][..shape.frame_bytes]);
        let [first, second] = [0, 1].map(|frame| u64_at(plain, starts[frame] + TIMESTAMP.start));
        let step = second.wrapping_sub(first);
        self.template[TIMESTAMP].copy_from_slice(&step.to_le_bytes());
        self.last_timestamp = first.wrapping_sub(step);
        self.changes.clear();
        self.changes.resize(shape.frame_bytes / 8, 0);
        self.steps.clear();
    }

    /// Notes what varies in the next frames, which should be few enough to be in the cache.
    pub fn watch(&mut self, shape: Shape, plain: &[u8], starts: &[usize]) {
        let (mut last, first_step) = (self.last_timestamp, u64_at(&self.template, TIMESTAMP.start));
        let mut step_changes = 0;
        self.steps.extend(starts.iter().map(|start| {
            let timestamp = u64_at(plain, start + TIMESTAMP.start);
            let step = timestamp.wrapping_sub(std::mem::replace(&mut last, timestamp));
            step_changes |= step ^ first_step;
            step
        }));
        self.last_timestamp = last;
        let step_changes = step_changes | self.changes[TIMESTAMP.start / 8];

        for bytes in shape.other_bytes() {
            let eights = bytes.start / 8..bytes.end.div_ceil(8);
            let bytes = eights.start * 8..eights.end * 8;
            let template = self.template[bytes.clone()].as_chunks().0;
            let changes = &mut self.changes[eights];
            // Four frames at a time, because the stretches are short.
            for four in starts.chunks(4) {
                let frame = |at: usize| {
                    &plain[four[at.min(four.len() - 1)]..][bytes.clone()]
                        .as_chunks()
                        .0[..changes.len()]
                };
                let frames = [frame(0), frame(1), frame(2), frame(3)];
                for (at, (changes, template)) in changes.iter_mut().zip(template).enumerate() {
                    for frame in frames {
                        *changes |= u64::from_le_bytes(frame[at]) ^ u64::from_le_bytes(*template);
                    }
                }
            }
        }
        self.changes[TIMESTAMP.start / 8] = step_changes;
    }

    /// Steps of time repeat every `step_period` frames, when a period is not whole ticks.
    pub fn finish<V: Vector>(
        &mut self,
        (shape, step_period): (Shape, u8),
        plain: &[u8],
        starts: &[usize],
        out: &mut Vec<u8>,
    ) {
        let words = shape
            .other_bytes()
            .into_iter()
            .flat_map(|bytes| bytes.step_by(2));
        let varies = |at: &usize| (self.changes[at / 8] >> (at % 8 * 8)) as u16 != 0;
        let varying: Vec<usize> = words.filter(varies).collect();
        self.gather(&varying, plain, starts);

        let first_timestamp = u64_at(plain, starts[0] + TIMESTAMP.start);
        out.extend(first_timestamp.wrapping_sub(self.steps[0]).to_le_bytes());
        put_number(out, varying.len());
        self.residuals
            .resize(starts.len().div_ceil(GROUP), Group::default());
        for (column, &at) in varying.iter().enumerate() {
            let values = &self.rows.from(column).as_flattened()[..starts.len()];
            let period = if TIMESTAMP.contains(&at) {
                step_period
            } else {
                1
            };
            let (lag, level) = kernel!(V, { choose_lag(values, period) });
            put_number(out, at / 2);
            out.push(lag);
            self.template[at..at + 2].copy_from_slice(&level.to_le_bytes());
            subtract_earlier(
                values,
                lag,
                level,
                bytemuck::cast_slice_mut(&mut self.residuals),
            );
            for (group, values) in self.residuals.iter_mut().zip(values.chunks(GROUP)) {
                self.packer.add::<V>(group, values.len());
            }
        }
        for bytes in shape.other_bytes() {
            out.extend(&self.template[bytes]);
        }
        self.packer.finish(out);
    }

    fn gather(&mut self, varying: &[usize], plain: &[u8], starts: &[usize]) {
        self.rows.reshape(varying.len(), starts.len());
        for (line, (starts, steps)) in starts.chunks(LINE).zip(self.steps.chunks(LINE)).enumerate()
        {
            for (column, &at) in varying.iter().enumerate() {
                let values = self.rows.from(column)[line * 2..].as_flattened_mut();
                if TIMESTAMP.contains(&at) {
                    for (value, step) in values.iter_mut().zip(steps) {
                        *value = (step >> (at % 8 * 8)) as i16;
                    }
                } else {
                    for (value, start) in values.iter_mut().zip(starts) {
                        *value = i16_at(plain, start + at);
                    }
                }
            }
        }
    }
}

/// How far back the best prediction lies, and the level that stands in before the first frame.
/// A lag of 0 always predicts the level.
#[inline(always)]
fn choose_lag(values: &[i16], period: u8) -> (u8, i16) {
    let distance = |a: i16, b: i16| u32::from(a.wrapping_sub(b).unsigned_abs());
    let first = values[0];
    let sum: i32 = values
        .iter()
        .map(|value| i32::from(value.wrapping_sub(first)))
        .sum();
    let mean = first.wrapping_add((sum as f32 / values.len() as f32).round() as i16);
    let mut best = (
        values
            .iter()
            .map(|&value| distance(value, mean))
            .sum::<u32>(),
        0,
        mean,
    );
    for lag in [1, period] {
        let later = values.iter().skip(lag.into());
        let cost = later.zip(values).map(|(&a, &b)| distance(a, b)).sum();
        if cost < best.0 && usize::from(lag) * 4 < values.len() {
            best = (cost, lag, first);
        }
    }
    (best.1, best.2)
}

fn subtract_earlier(values: &[i16], lag: u8, level: i16, residuals: &mut [i16]) {
    let from_level = if lag == 0 { values.len() } else { lag.into() };
    let (early, late) = residuals.split_at_mut(from_level);
    for (residual, value) in early.iter_mut().zip(values) {
        *residual = value.wrapping_sub(level);
    }
    for ((residual, value), earlier) in late.iter_mut().zip(&values[from_level..]).zip(values) {
        *residual = value.wrapping_sub(*earlier);
    }
}

/// What [`ColumnEncoder`] wrote.
pub struct Columns<'a> {
    time_before_first: u64,
    /// Each one's place in a frame, and its lag.
    varying: Vec<(usize, u8)>,
    template: [&'a [u8]; 2],
    unpacker: Unpacker<'a>,
}

impl<'a> Columns<'a> {
    pub fn parse(shape: Shape, fields: &mut Fields<'a>) -> Option<Self> {
        let time_before_first = fields.u64()?;
        let others = shape.other_bytes();
        let mut varying: Vec<(usize, u8)> = Vec::new();
        for _ in 0..fields.number()? {
            let at = fields.number()? * 2;
            let ascends = varying.last().is_none_or(|last| last.0 < at);
            (ascends && others.iter().any(|bytes| bytes.contains(&at))).then_some(())?;
            varying.push((at, fields.byte()?));
        }
        Some(Self {
            time_before_first,
            varying,
            template: [
                fields.bytes(others[0].len())?,
                fields.bytes(others[1].len())?,
            ],
            unpacker: Unpacker::new(fields)?,
        })
    }

    /// Decodes the columns that lie in the first `bytes` of a frame.
    pub fn decode<'r, V: Vector>(
        &self,
        shape: Shape,
        frames: usize,
        bytes: usize,
        rows: &'r mut Rows,
    ) -> Option<Stamper<'r>> {
        let mut template = vec![0; shape.frame_bytes];
        for (bytes, stored) in shape.other_bytes().into_iter().zip(self.template) {
            template[bytes].copy_from_slice(stored);
        }
        let varying = &self.varying[..self.varying.partition_point(|column| column.0 < bytes)];
        rows.reshape(varying.len(), frames);
        let (mut unpacker, mut group) = (self.unpacker.clone(), Group::default());
        for (column, &(at, lag)) in varying.iter().enumerate() {
            let row = &mut rows.from(column).as_flattened_mut()[..frames];
            for values in row.chunks_mut(GROUP) {
                unpacker.next::<V>(&mut group, values.len())?;
                values.copy_from_slice(&group.as_flattened()[..values.len()]);
            }
            add_earlier(row, lag.into(), i16_at(&template, at));
        }
        let stride = rows.stride() * WIDTH;
        let values = rows.from(0).as_flattened().chunks_exact(stride);
        let columns = varying.iter().map(|column| column.0).zip(values);
        let (steps, columns) = columns.partition(|column| TIMESTAMP.contains(&column.0));
        Some(Stamper {
            template,
            steps,
            columns,
            timestamp: self.time_before_first,
        })
    }
}

fn add_earlier(values: &mut [i16], lag: usize, level: i16) {
    if lag == 0 {
        return values
            .iter_mut()
            .for_each(|value| *value = value.wrapping_add(level));
    }
    for phase in 0..lag {
        let mut earlier = level;
        for value in values.iter_mut().skip(phase).step_by(lag) {
            earlier = earlier.wrapping_add(*value);
            *value = earlier;
        }
    }
}

/// Writes all of each frame but its amplifier samples and its CRC.
pub struct Stamper<'a> {
    template: Vec<u8>,
    steps: Vec<(usize, &'a [i16])>,
    columns: Vec<(usize, &'a [i16])>,
    timestamp: u64,
}

impl Stamper<'_> {
    /// Makes `frames` so many copies of the template.
    pub fn prepare(&self, count: usize, frames: &mut Vec<u8>) {
        frames.clear();
        (0..count).for_each(|_| frames.extend(&self.template));
    }

    /// The timestamp of a frame, if none has been stamped yet.
    pub fn timestamp_of(&self, frame: usize) -> u64 {
        let (mut fixed, mut timestamp) = (u64_at(&self.template, TIMESTAMP.start), self.timestamp);
        for &(at, values) in &self.steps {
            let words = values[..=frame].iter().map(|&word| u64::from(word as u16));
            let shift = at % 8 * 8;
            fixed &= !(0xffff << shift);
            timestamp = timestamp.wrapping_add(words.sum::<u64>() << shift);
        }
        timestamp.wrapping_add(fixed.wrapping_mul(frame as u64 + 1))
    }

    /// Turns prepared frames into those from `first` on. Frames must come in order.
    pub fn stamp(&mut self, first: usize, frames: &mut [u8]) {
        let size = self.template.len();
        for &(at, values) in &self.columns {
            for (frame, value) in frames.chunks_exact_mut(size).zip(&values[first..]) {
                frame[at..at + 2].copy_from_slice(&value.to_le_bytes());
            }
        }
        let mut step = u64_at(&self.template, TIMESTAMP.start);
        for (frame, index) in frames.chunks_exact_mut(size).zip(first..) {
            for &(at, values) in &self.steps {
                let shift = at % 8 * 8;
                step = step & !(0xffff << shift) | u64::from(values[index] as u16) << shift;
            }
            self.timestamp = self.timestamp.wrapping_add(step);
            frame[TIMESTAMP].copy_from_slice(&self.timestamp.to_le_bytes());
        }
    }
}
