//! Puts a set's frames together again, or only some of their samples.

use std::ops::Range;

use super::super::columns::TIMESTAMP;
use super::super::fields::Fields;
use super::super::lane::{CHANNELS, LaneDecoder, Tile};
use super::super::residuals::GROUP;
use super::super::rows::Rows;
use super::super::vector::{HALF, Job, Values, Vector, WIDTH, half_of, kernel};
use super::{MIDPOINT, Set};
use crate::extract::Order;

/// The buffers of a [`DecodeFrames`] or a [`DecodeSamples`].
#[derive(Default)]
pub struct SetDecoder {
    samples: Rows,
    /// The columns, or sixteen frames of samples.
    columns: Rows,
    /// Sixteen frames.
    frames: Vec<u8>,
}

/// Decodes several lanes in step, a group at a time, so that their samples stay in the cache.
struct Lanes<'a> {
    decoders: Vec<LaneDecoder<'a>>,
    /// One row a lane, which holds its tile.
    tiles: &'a mut Rows,
}

impl<'a> Lanes<'a> {
    fn new(lanes: &[&'a [u8]], tiles: &'a mut Rows) -> Option<Self> {
        let decoders = lanes
            .iter()
            .map(|bytes| LaneDecoder::new(bytes))
            .collect::<Option<_>>()?;
        tiles.reshape(lanes.len(), CHANNELS * GROUP);
        Some(Self { decoders, tiles })
    }

    /// The vectors from one lane to the next, and from one channel to the next.
    fn strides(&self) -> (usize, usize) {
        (self.tiles.stride(), GROUP / WIDTH)
    }

    fn next<V: Vector>(&mut self, frames: usize) -> Option<&[Values]> {
        for (lane, decoder) in self.decoders.iter_mut().enumerate() {
            let tile: &mut Tile = self.tiles.from(lane).as_chunks_mut().0.first_chunk_mut()?;
            decoder.next::<V>(frames, tile)?;
        }
        Some(self.tiles.from(0))
    }
}

/// Writes one vector of every row plus `offset` as 16 frames, which begin `stride` bytes apart.
fn scatter<V: Vector>(
    (samples, rows): (&[Values], &[usize]),
    offset: i16,
    out: &mut [u8],
    stride: usize,
) {
    let strips = rows.as_chunks::<WIDTH>().0;
    kernel!(V, {
        let (samples, mut frames) = (samples, out.chunks_mut(stride));
        let mut frames: [_; WIDTH] = std::array::from_fn(|_| {
            &mut frames.next().unwrap_or_default().as_chunks_mut().0[..strips.len()]
        });
        for (strip, rows) in strips.iter().enumerate() {
            for (half, frames) in frames.as_chunks_mut::<HALF>().0.iter_mut().enumerate() {
                for (values, frame) in V::columns(|row| half_of(&samples[rows[row]], half))
                    .iter()
                    .zip(frames)
                {
                    values.add(V::splat(offset)).store_le(&mut frame[strip]);
                }
            }
        }
    });
}

/// Builds a set's frames, and gives them to `take` with their places in the block, a few at a time.
pub struct DecodeFrames<'a> {
    pub decoder: &'a mut SetDecoder,
    pub set: &'a Set<'a>,
    pub lanes: &'a [&'a [u8]],
    pub take: &'a mut dyn FnMut(usize, &[u8]),
}

impl Job for DecodeFrames<'_> {
    type Output = Option<()>;

    fn run<V: Vector>(self) -> Option<()> {
        let Self {
            decoder,
            set,
            lanes,
            take,
        } = self;
        let (shape, size) = (set.shape, set.shape.frame_bytes);
        let frames = &mut decoder.frames;
        let mut stamper = set
            .columns
            .decode::<V>(shape, set.frames, size, &mut decoder.columns)?;
        stamper.prepare(WIDTH, frames);
        let mut lanes = Lanes::new(lanes, &mut decoder.samples)?;
        let rows = shape.rows_of_samples(lanes.strides());
        let (mut runs, mut run) = (set.runs.iter().cloned(), 0..0);
        let (fresh_crc, mut crcs) = (crc32fast::Hasher::new(), Vec::with_capacity(set.frames));
        for group in (0..set.frames).step_by(GROUP) {
            let samples = lanes.next::<V>(GROUP.min(set.frames - group))?;
            for (vector, first) in (group..set.frames.min(group + GROUP))
                .step_by(WIDTH)
                .enumerate()
            {
                let built = WIDTH.min(set.frames - first) * size;
                stamper.stamp(first, &mut frames[..built]);
                if shape.lanes > 0 {
                    scatter::<V>(
                        (&samples[vector..], &rows),
                        MIDPOINT,
                        &mut frames[shape.samples_at..],
                        size,
                    );
                }
                for frame in frames[..built].chunks_exact_mut(size) {
                    let (covered, trailer) = frame.split_last_chunk_mut()?;
                    let mut crc = fresh_crc.clone();
                    crc.update(covered);
                    *trailer = crc.finalize().to_le_bytes();
                    crcs.push(*trailer);
                }
                let mut built = Fields(&frames[..built]);
                while !built.0.is_empty() {
                    if run.is_empty() {
                        run = runs.next()?;
                    }
                    let adjacent = built.bytes(run.len().min(built.0.len()))?;
                    take(run.start, adjacent);
                    run.start += adjacent.len();
                }
            }
        }
        (crc32fast::hash(crcs.as_flattened()) == set.check).then_some(())
    }
}

/// Gives the timestamp of one frame of a set.
pub struct DecodeTimestamp<'a> {
    pub decoder: &'a mut SetDecoder,
    pub set: &'a Set<'a>,
    pub frame: usize,
}

impl Job for DecodeTimestamp<'_> {
    type Output = Option<u64>;

    fn run<V: Vector>(self) -> Option<u64> {
        let (set, rows) = (self.set, &mut self.decoder.columns);
        let stamper = (set.columns).decode::<V>(set.shape, set.frames, TIMESTAMP.end, rows)?;
        Some(stamper.timestamp_of(self.frame))
    }
}

/// Gives some frames of some channels as signed samples, without building the frames.
pub struct DecodeSamples<'a> {
    pub decoder: &'a mut SetDecoder,
    pub set: &'a Set<'a>,
    pub lanes: &'a [&'a [u8]],
    /// They count through `lanes`, not through all of the set's.
    pub channels: &'a [usize],
    pub frames: Range<usize>,
    pub order: Order,
    /// Gets samples, and the index of the first in an array of that order.
    pub take: &'a mut dyn FnMut(usize, &[i16]),
}

impl Job for DecodeSamples<'_> {
    type Output = Option<()>;

    fn run<V: Vector>(self) -> Option<()> {
        let Self {
            decoder,
            set,
            lanes,
            channels,
            frames,
            order,
            take,
        } = self;
        let mut lanes = Lanes::new(lanes, &mut decoder.samples)?;
        let (lane_stride, stride) = lanes.strides();
        let row = |channel: &usize| channel / CHANNELS * lane_stride + channel % CHANNELS * stride;
        let mut rows: Vec<usize> = channels.iter().map(row).collect();
        rows.resize(channels.len().next_multiple_of(WIDTH), 0);
        for group in (0..frames.end).step_by(GROUP) {
            let samples = lanes.next::<V>(GROUP.min(set.frames - group))?;
            if frames.start >= group + GROUP {
                continue;
            }
            let wanted = frames.start.max(group) - group..GROUP.min(frames.end - group);
            let done = group + wanted.start - frames.start;
            match order {
                Order::Interleaved => {
                    let take = &mut |at, codes: &[i16]| take(done * channels.len() + at, codes);
                    interleave::<V>(
                        (samples, &rows),
                        (wanted, channels.len()),
                        &mut decoder.columns,
                        take,
                    );
                }
                Order::ChannelMajor { stride } => {
                    for (column, &row) in rows[..channels.len()].iter().enumerate() {
                        take(
                            column * stride + done,
                            &samples[row..].as_flattened()[wanted.clone()],
                        );
                    }
                }
            }
        }
        Some(())
    }
}

/// Gives the `wanted` frames of the first `width` rows. The others only pad them to whole vectors.
fn interleave<V: Vector>(
    (samples, rows): (&[Values], &[usize]),
    (wanted, width): (Range<usize>, usize),
    room: &mut Rows,
    take: &mut dyn FnMut(usize, &[i16]),
) {
    // Narrow frames lie side by side, and so can be given all at once.
    let is_packed = rows.len() == width && width < 8 * CHANNELS;
    room.reshape(WIDTH, rows.len());
    let stride = if is_packed {
        width
    } else {
        room.stride() * WIDTH
    };
    let frames = &mut room.from(0).as_flattened_mut()[..WIDTH * stride];
    for first in (wanted.start / WIDTH * WIDTH..wanted.end).step_by(WIDTH) {
        scatter::<V>(
            (&samples[first / WIDTH..], rows),
            0,
            bytemuck::cast_slice_mut(frames),
            stride * 2,
        );
        frames
            .iter_mut()
            .for_each(|code| *code = i16::from_le(*code));
        let now = wanted.start.max(first)..wanted.end.min(first + WIDTH);
        let together = if is_packed { now.len() } else { 1 };
        for frame in now.step_by(together) {
            take(
                (frame - wanted.start) * width,
                &frames[(frame - first) * stride..][..together * width],
            );
        }
    }
}
