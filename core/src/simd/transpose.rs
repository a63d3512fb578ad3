//! Sample extraction as the transposition of tiles, written once over each CPU's few operations.
//!
//! A tile is `HEIGHT` runs of 8 codes. For interleaved output the runs are 8 lanes of successive
//! rows; for channel-major output they are the same 8 codes of successive frames.
//!
//! Every function here needs the CPU's kernel to be available, and is inlined into its entry point.

use core::mem::MaybeUninit;

use super::cpu::{self, HEIGHT, Store, Vector};
use crate::extract::Order;
use crate::extract::samples::{CHANNELS, Samples};

const WIDTH: usize = 8;
const HALF: usize = HEIGHT / 2;

#[inline(always)]
pub(super) unsafe fn extract<T: Store>(samples: &mut Samples<T>) {
    // SAFETY: the caller vouches for the CPU, `Samples` for the bounds, and each arm for the rest.
    unsafe {
        match (samples.order, samples.lanes % WIDTH) {
            (Order::ChannelMajor { stride }, _) => match samples.frames {
                0..2 => short_block::<T, 1>(samples, stride),
                2..4 => short_block::<T, 2>(samples, stride),
                4..8 => short_block::<T, 4>(samples, stride),
                frames if frames < HEIGHT => short_block::<T, HALF>(samples, stride),
                _ => channel_major::<T, HEIGHT>(samples, stride),
            },
            _ if samples.lanes == 1 => one_lane(samples),
            // A full instrument gets its own copy, whose row offsets are constants.
            _ if samples.lanes == 32 => interleaved::<T, 0>(samples, 32),
            (_, 0) => interleaved::<T, 0>(samples, samples.lanes),
            (_, 1) => interleaved::<T, 1>(samples, samples.lanes),
            (_, 2) => interleaved::<T, 2>(samples, samples.lanes),
            (_, 3) => interleaved::<T, 3>(samples, samples.lanes),
            (_, 4) => interleaved::<T, 4>(samples, samples.lanes),
            (_, 5) => interleaved::<T, 5>(samples, samples.lanes),
            (_, 6) => interleaved::<T, 6>(samples, samples.lanes),
            _ => interleaved::<T, 7>(samples, samples.lanes),
        }
    }
}

/// The columns of the tile whose runs lie at `run(0)` and so on. The compiler drops the work for
/// columns that the caller does not use.
#[inline(always)]
unsafe fn columns(run: impl Fn(usize) -> *const u8) -> [Vector; WIDTH] {
    // SAFETY: the caller vouches that `HEIGHT` runs of 16 bytes are readable.
    unsafe {
        let (a0, a1) = cpu::zip16(cpu::load_runs(&run, 0), cpu::load_runs(&run, 1));
        let (a2, a3) = cpu::zip16(cpu::load_runs(&run, 2), cpu::load_runs(&run, 3));
        let (a4, a5) = cpu::zip16(cpu::load_runs(&run, 4), cpu::load_runs(&run, 5));
        let (a6, a7) = cpu::zip16(cpu::load_runs(&run, 6), cpu::load_runs(&run, 7));
        let ((b0, b1), (b2, b3)) = (cpu::zip32(a0, a2), cpu::zip32(a1, a3));
        let ((b4, b5), (b6, b7)) = (cpu::zip32(a4, a6), cpu::zip32(a5, a7));
        let ((c0, c1), (c2, c3)) = (cpu::zip64(b0, b4), cpu::zip64(b1, b5));
        let ((c4, c5), (c6, c7)) = (cpu::zip64(b2, b6), cpu::zip64(b3, b7));
        [c0, c1, c2, c3, c4, c5, c6, c7]
    }
}

/// One lane is in channel order already.
#[inline(always)]
unsafe fn one_lane<T: Store>(samples: &mut Samples<T>) {
    let (rows, out) = (samples.rows.as_ptr(), samples.out.as_mut_ptr());
    for frame in 0..samples.frames {
        for tile in 0..CHANNELS / HEIGHT {
            // SAFETY: these are `HEIGHT` of the frame's 32 codes, and of its 32 samples.
            unsafe {
                let codes = cpu::load(rows.add(frame * samples.frame_bytes + tile * HEIGHT * 2));
                T::store(
                    codes,
                    samples.scale,
                    out.add(frame * CHANNELS + tile * HEIGHT),
                );
            }
        }
    }
}

/// Needs the block's own `lanes`, which is not 1, and `SPARE == lanes % WIDTH`.
#[inline(always)]
unsafe fn interleaved<T: Store, const SPARE: usize>(samples: &mut Samples<T>, lanes: usize) {
    let Samples {
        scale,
        frames,
        frame_bytes,
        ..
    } = *samples;
    let (rows, mut out) = (samples.rows.as_ptr(), samples.out.as_mut_ptr());
    for frame in 0..frames {
        // SAFETY: each call writes the samples of its own lanes. Only the last reads past its
        // lanes, by `16 - 2 * SPARE` bytes, and two rows and the trailer are `4 * lanes + 4`,
        // which is no less from two lanes on.
        unsafe {
            let mut from = rows.add(frame * frame_bytes);
            for _ in 0..lanes / WIDTH {
                lanes_of_frame::<T, WIDTH>(from, lanes * 2, scale, out);
                (from, out) = (from.add(WIDTH * 2), out.add(WIDTH * CHANNELS));
            }
            if SPARE > 0 {
                lanes_of_frame::<T, SPARE>(from, lanes * 2, scale, out);
                out = out.add(SPARE * CHANNELS);
            }
        }
    }
}

#[inline(always)]
unsafe fn lanes_of_frame<T: Store, const LANES: usize>(
    from: *const u8,
    row_bytes: usize,
    scale: f32,
    out: *mut T,
) {
    for tile in 0..CHANNELS / HEIGHT {
        // SAFETY: the caller vouches for 16 bytes of each of 32 rows, and `LANES * 32` samples.
        unsafe {
            let from = from.add(tile * HEIGHT * row_bytes);
            let columns = columns(|row| from.add(row * row_bytes));
            for (lane, codes) in columns.into_iter().take(LANES).enumerate() {
                T::store(codes, scale, out.add(lane * CHANNELS + tile * HEIGHT));
            }
        }
    }
}

/// Channel-major output of `PIECE` to `2 * PIECE` frames, where `PIECE <= HALF`.
///
/// Each channel gets only part of a cache line, so the stores set the pace. In the wire's order,
/// with a stride that is a power of two, they all fall in one set of the cache and take three times
/// as long. So the tiles of 8 lanes wait on the stack, and are written in the order of the output.
#[inline(always)]
unsafe fn short_block<T: Store, const PIECE: usize>(samples: &mut Samples<T>, stride: usize) {
    let Samples {
        lanes,
        scale,
        frames,
        frame_bytes,
        ..
    } = *samples;
    if lanes <= WIDTH {
        // SAFETY: the caller vouches for the frames. So few channels stay in the cache.
        return unsafe { channel_major::<T, PIECE>(samples, stride) };
    }
    let (rows, out, last) = (
        samples.rows.as_ptr(),
        samples.out.as_mut_ptr(),
        frames - PIECE,
    );
    let mut waiting = MaybeUninit::<Aligned<[[T; HEIGHT]; WIDTH * CHANNELS]>>::uninit();
    let waiting = waiting.as_mut_ptr().cast::<T>();
    for first_lane in (0..lanes).step_by(WIDTH) {
        // SAFETY: a run passes the end of its row by less than a row, and two more rows follow.
        // `waiting` has a tile for each channel of 8 lanes, and only real lanes are written out.
        unsafe {
            for row in 0..CHANNELS {
                let run = rows.add((row * lanes + first_lane) * 2);
                let columns = columns(|at| run.add((at / HALF * last + at % PIECE) * frame_bytes));
                for (lane, codes) in columns.into_iter().enumerate() {
                    T::store(codes, scale, waiting.add((lane * CHANNELS + row) * HEIGHT));
                }
            }
            for channel in 0..WIDTH.min(lanes - first_lane) * CHANNELS {
                let to = out.add((first_lane * CHANNELS + channel) * stride);
                write_pieces::<T, PIECE>(waiting.add(channel * HEIGHT), to, last);
            }
        }
    }
}

#[repr(align(64))]
struct Aligned<T>(T);

/// Copies a piece from each half of a tile, to `to` and to `last` samples after it.
#[inline(always)]
unsafe fn write_pieces<T, const PIECE: usize>(tile: *const T, to: *mut T, last: usize) {
    // SAFETY: the caller vouches for the tile, and for `last + PIECE` samples.
    unsafe {
        tile.copy_to_nonoverlapping(to, PIECE);
        if PIECE > 1 {
            tile.add(HALF).copy_to_nonoverlapping(to.add(last), PIECE);
        }
    }
}

/// Writes `PIECE` frames of a channel at a time, and needs at least so many. The last piece overlaps
/// the one before it to end on the last frame. A short block has two, one in each half of a tile.
#[inline(always)]
unsafe fn channel_major<T: Store, const PIECE: usize>(samples: &mut Samples<T>, stride: usize) {
    let Samples {
        lanes,
        scale,
        frames,
        frame_bytes,
        ..
    } = *samples;
    let (rows, out) = (samples.rows.as_ptr(), samples.out.as_mut_ptr());
    let (mut row, mut lane) = (0, 0);
    for run in 0..lanes * CHANNELS / WIDTH {
        let mut starts = [0; WIDTH];
        for start in &mut starts {
            *start = (lane * CHANNELS + row) * stride;
            (row, lane) = if lane + 1 == lanes {
                (row + 1, 0)
            } else {
                (row, lane + 1)
            };
        }
        // SAFETY: the run is 8 of a frame's amplifier codes, each start is that of a channel, and
        // each piece ends at `frames` or before.
        unsafe {
            let of_frame = |frame: usize| rows.add(frame * frame_bytes + run * WIDTH * 2);
            if PIECE < HEIGHT {
                let last = frames - PIECE;
                let columns = columns(|at| of_frame(at / HALF * last + at % PIECE));
                for (codes, start) in columns.into_iter().zip(starts) {
                    let mut tile = MaybeUninit::<[T; HEIGHT]>::uninit();
                    let tile = tile.as_mut_ptr().cast::<T>();
                    T::store(codes, scale, tile);
                    write_pieces::<T, PIECE>(tile, out.add(start), last);
                }
                continue;
            }
            for tile in 0..frames.div_ceil(HEIGHT) {
                let frame = (tile * HEIGHT).min(frames - HEIGHT);
                for (codes, start) in columns(|at| of_frame(frame + at)).into_iter().zip(starts) {
                    T::store(codes, scale, out.add(start + frame));
                }
            }
        }
    }
}
