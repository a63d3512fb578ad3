//! Takes a set's frames apart.

use std::ops::Range;

use super::super::columns::ColumnEncoder;
use super::super::fields::put_number;
use super::super::lane::{CHANNELS, LaneEncoder};
use super::super::rows::{LINE, Rows};
use super::super::vector::{HALF, Half, Job, Values, Vector, WIDTH, kernel};
use super::{CRC_BYTES, MIDPOINT, Shape};
use crate::simd::prefetch;

/// Valid frames that the encoder found.
pub struct FoundSet {
    pub shape: Shape,
    /// The frames after which the steps of the timestamps repeat.
    pub step_period: u8,
    pub starts: Vec<usize>,
}

impl FoundSet {
    /// The bytes of each run of adjacent frames.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        let size = self.shape.frame_bytes;
        let runs = self.starts.chunk_by(move |a, b| a + size == *b);
        runs.map(move |run| run[0]..run[0] + run.len() * size)
    }
}

/// The CRC of the frames' own CRCs. A decoder computes those afresh, so without this a fault in it
/// would pass for good data.
fn check_of(shape: Shape, plain: &[u8], starts: &[usize]) -> u32 {
    let crc_of = |start: &usize| {
        plain[start + shape.frame_bytes - CRC_BYTES..]
            .as_chunks::<CRC_BYTES>()
            .0[0]
    };
    crc32fast::hash(starts.iter().map(crc_of).collect::<Vec<_>>().as_flattened())
}

/// The buffers of an [`EncodeSet`].
#[derive(Default)]
pub struct SetEncoder {
    samples: Rows,
    lane: LaneEncoder,
    columns: ColumnEncoder,
}

/// Appends a set to a block's head, and its lanes to `lanes`.
pub struct EncodeSet<'a> {
    pub encoder: &'a mut SetEncoder,
    pub set: &'a FoundSet,
    pub plain: &'a [u8],
    pub head: &'a mut Vec<u8>,
    pub lanes: &'a mut Vec<u8>,
}

impl Job for EncodeSet<'_> {
    type Output = ();

    fn run<V: Vector>(self) {
        let Self {
            encoder,
            set,
            plain,
            head,
            lanes,
        } = self;
        let (shape, starts) = (set.shape, &set.starts[..]);
        encoder
            .samples
            .reshape(shape.lanes * CHANNELS, starts.len());
        let stride = encoder.samples.stride();
        let rows = shape.rows_of_samples((CHANNELS * stride, stride));
        encoder.columns.begin(shape, plain, starts);
        for (line, starts) in starts.chunks(LINE).enumerate() {
            if shape.lanes > 0 {
                gather::<V>(
                    shape,
                    plain,
                    starts,
                    &rows,
                    &mut encoder.samples.from(0)[line * 2..],
                );
            }
            encoder.columns.watch(shape, plain, starts);
        }

        for number in [shape.frame_bytes, shape.lanes, shape.samples_at] {
            put_number(head, number);
        }
        write_runs(set, head);
        head.extend(check_of(shape, plain, starts).to_le_bytes());
        encoder
            .columns
            .finish::<V>((shape, set.step_period), plain, starts, head);
        for lane in 0..shape.lanes {
            let begins = lanes.len();
            encoder.lane.encode::<V>(
                (encoder.samples.from(lane * CHANNELS), stride),
                starts.len(),
                lanes,
            );
            put_number(head, lanes.len() - begins);
            head.extend(crc32fast::hash(&lanes[begins..]).to_le_bytes());
        }
    }
}

/// Turns up to 32 frames into the first two vectors of each channel's row.
fn gather<V: Vector>(
    shape: Shape,
    plain: &[u8],
    starts: &[usize],
    rows: &[usize],
    out: &mut [Values],
) {
    let rows = rows.as_chunks::<HALF>().0;
    kernel!(V, {
        let mut frames = [[&[][..]; WIDTH]; 2];
        for (at, frame) in frames.as_flattened_mut().iter_mut().enumerate() {
            let start = starts[at.min(starts.len() - 1)];
            *frame = &plain[start + shape.samples_at..]
                .as_chunks::<{ HALF * 2 }>()
                .0[..rows.len()];
        }
        let (out, mut ahead) = (
            out.as_chunks_mut::<2>().0,
            frames[1][WIDTH - 1]
                .as_ptr()
                .cast::<i16>()
                .wrapping_add(shape.frame_bytes / 2),
        );
        for (strip, rows) in rows.iter().enumerate() {
            for (vector, frames) in frames.iter().enumerate() {
                let columns = V::columns(|frame| {
                    bytemuck::cast::<_, Half>(frames[frame][strip]).map(i16::from_le)
                });
                for (values, row) in columns.iter().zip(rows) {
                    values
                        .xor(V::splat(MIDPOINT))
                        .store(&mut out[row / 2][vector]);
                }
            }
            // The rows and frames are too many for the CPU to see where each goes on.
            for row in rows {
                prefetch(out.as_ptr().wrapping_add(row / 2 + 1).cast());
            }
            for _ in 0..=HALF {
                prefetch(ahead);
                ahead = ahead.wrapping_add(LINE);
            }
        }
    });
}

fn write_runs(set: &FoundSet, head: &mut Vec<u8>) {
    put_number(head, set.runs().count());
    let mut end = 0;
    for run in set.runs() {
        put_number(head, run.start - end);
        put_number(head, run.len() / set.shape.frame_bytes);
        end = run.end;
    }
}
