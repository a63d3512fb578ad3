//! Packs small signed numbers, in groups of up to 256 that each have a scale.
//!
//! A residual is folded to an unsigned number and split. Its low bits are nearly random, and are
//! packed as they are, 16 at a time. Its high part goes through a [pair code](super::pair_codes),
//! into one of eight streams that a CPU can decode side by side.

#![allow(unsafe_code)]

use super::fields::{Fields, put_number};
use super::pair_codes::{ESCAPE, LENGTH_MASK, LONGEST_BITS, PAIR_CODES, PairCode};
use super::vector::{Values, Vector, WIDTH, kernel, unrolled};

/// The residuals in a full group.
pub const GROUP: usize = 256;
pub type Group = [Values; GROUP / WIDTH];

const STREAMS: usize = 8;
/// A round gives each stream this many pairs.
const SHARE: usize = 4;
/// The residuals in a round.
const ROUND: usize = STREAMS * SHARE * 2;
/// The most that a group adds to a stream, and the eight bytes that are moved at a time.
const GROUP_BYTES: usize = GROUP / ROUND * SHARE * LONGEST_BITS / 8 + 8;
/// High parts from this on take a number of their own.
const LARGE: u16 = 15;
const MAX_LOW_BITS: usize = 14;

/// A group's pairs or their entries. Vector `n` joins the group's vectors `2 n` and `2 n + 1`.
type Pairs = [Values; GROUP / WIDTH / 2];
type Round = [[i16; SHARE]; STREAMS];
/// Each of a row's 16 words holds the low bits of the residuals at that place in their vectors.
type LowRows = [[u8; WIDTH * 2]; MAX_LOW_BITS];

/// The number of low bits and the pair code, for any scale but 0.
fn split_of(scale: u8) -> (usize, &'static PairCode) {
    let (low_bits, code) = match scale {
        ..3 => (0, scale - 1),
        _ => (scale / 3 - 1, scale % 3 + 2),
    };
    (low_bits.into(), &PAIR_CODES[usize::from(code)])
}

fn low_row_bytes(count: usize, low_bits: usize) -> usize {
    (count.div_ceil(WIDTH) * low_bits).div_ceil(16) * WIDTH * 2
}

/// The scale that suits folded residuals with this mean. Three scales make an octave.
fn scale_for(mean: f32) -> u8 {
    let width = (mean + 0.5) * (1.0 / 1.5);
    let thirds_of_octaves = ((width * width * width).to_bits() >> 23) as i32 - 127;
    match thirds_of_octaves {
        _ if mean == 0.0 => 0,
        ..-2 => 1,
        -2..0 => 2,
        _ => thirds_of_octaves as u8 + 3,
    }
}

/// Folds a group, so that 0, -1, 1, -2 become 0, 1, 2, 3, and gives its scale.
fn fold<V: Vector>(group: &mut Group, count: usize) -> u8 {
    kernel!(V, {
        let (mut sum, mut any_bits) = (V::dot_zero(), V::splat(0));
        for values in group.iter_mut() {
            let residuals = V::load(values);
            let folded = residuals.add(residuals).xor(residuals.sign());
            folded.store(values);
            sum = folded
                .min_unsigned(V::splat(i16::MAX))
                .dot(V::splat(1), sum);
            any_bits = any_bits.or(folded);
        }
        let per_residual = (count as f32).recip();
        let mut mean = V::dot_total(sum) as f32 * per_residual;
        let mut scale = scale_for(mean);
        // Outliers escape whatever the scale, so they must not set it for the rest.
        let outlier_bits = any_bits.shift_right((u32::from(scale) / 3 + 4).min(16));
        let mut has_outliers = V::splat(0).sub(outlier_bits).negatives() != 0;
        while has_outliers {
            let (mut sum, ceiling) = (V::dot_zero(), V::splat((12.0 * mean + 1.0) as i16));
            for values in group.iter() {
                sum = V::load(values).min_unsigned(ceiling).dot(V::splat(1), sum);
            }
            mean = V::dot_total(sum) as f32 * per_residual;
            has_outliers = scale_for(mean) < scale;
            scale = scale_for(mean);
        }
        scale
    })
}

/// Calls a function whose second parameter is a number of low bits. With that known, and its loop
/// written out, every shift and place in it is a constant.
macro_rules! with_low_bits {
    ($bits:expr, $function:ident $arguments:tt) => {
        with_low_bits!($bits, $function $arguments, 0 1 2 3 4 5 6 7 8 9 10 11 12 13)
    };
    ($bits:expr, $function:ident $arguments:tt, $($each:literal)*) => {
        match $bits {
            $($each => $function::<V, $each> $arguments,)*
            _ => $function::<V, MAX_LOW_BITS> $arguments,
        }
    };
}

fn split<V: Vector, const BITS: usize>(folded: &Group, rows: &mut LowRows, pairs: &mut Pairs) {
    kernel!(V, {
        let (folded, rows, pairs) = (folded, rows, pairs);
        let mut row = V::splat(0);
        unrolled!(vector in ..16, {
            let (index, taken) = (vector * BITS / 16, (vector * BITS % 16) as u32);
            let low = V::load(&folded[vector]).and(V::splat((1 << BITS) - 1));
            row = row.or(low.shift_left(taken));
            if taken + BITS as u32 >= 16 {
                row.store_le(&mut rows[index]);
                row = low.shift_right(16 - taken);
            }
        });
        let _ = row;
        for (pairs, [first, second]) in pairs.iter_mut().zip(folded.as_chunks().0) {
            let large = V::splat(LARGE as i16);
            let first = V::load(first).shift_right(BITS as u32).min_unsigned(large);
            let second = V::load(second).shift_right(BITS as u32).min_unsigned(large);
            first.or(second.shift_left(4)).store(pairs);
        }
    });
}

/// Undoes [`split`] and the folding. Bit `n` of the result says that pair `n` is an escape, whose
/// residuals still lack their high parts.
fn join<V: Vector, const BITS: usize>(rows: &LowRows, entries: &Pairs, out: &mut Group) -> u128 {
    kernel!(V, {
        let (rows, entries, out) = (rows, entries, out);
        unrolled!(vector in ..16, {
            let (index, used) = (vector * BITS / 16, (vector * BITS % 16) as u32);
            let mut low = V::load_le(&rows[index]).shift_right(used);
            if used + BITS as u32 > 16 {
                low = low.or(V::load_le(&rows[index + 1]).shift_left(16 - used));
            }
            let entries = V::load(&entries[vector / 2]);
            let high = match vector % 2 {
                0 => entries.shift_left(4).shift_right(12),
                _ => entries.shift_right(12),
            };
            let folded = high.shift_left(BITS as u32).or(low.and(V::splat((1 << BITS) - 1)));
            folded.shift_right(1).xor(folded.shift_left(15).sign()).store(&mut out[vector]);
        });
        let mut escapes = [0; 8];
        for (escapes, entries) in escapes.iter_mut().zip(entries) {
            *escapes = V::load(entries)
                .shift_left(ESCAPE.leading_zeros())
                .negatives();
        }
        escapes
            .iter()
            .rfold(0, |all, &some| all << 16 | u128::from(some))
    })
}

/// The places of the bits that are set, from the lowest.
fn set_bits(mut bits: u128) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = bits.trailing_zeros() as usize;
        bits &= bits.checked_sub(1)?;
        Some(place)
    })
}

/// Builds one pack after another, in buffers that it keeps.
#[derive(Default)]
pub struct Packer {
    scales: Vec<u8>,
    escapes: Vec<u8>,
    streams: StreamWriters,
    /// Longer than what is written, by room for a group.
    low_rows: Vec<u8>,
    low_bytes: usize,
}

impl Packer {
    /// Adds the first `count` residuals of `group`, and overwrites it.
    pub fn add<V: Vector>(&mut self, group: &mut Group, count: usize) {
        if count < GROUP {
            group.as_flattened_mut()[count..].fill(0);
        }
        let scale = fold::<V>(group, count);
        self.scales.push(scale);
        if scale == 0 {
            return;
        }
        let (low_bits, code) = split_of(scale);
        let room = self.low_bytes..self.low_bytes + size_of::<LowRows>();
        if self.low_rows.len() < room.end {
            self.low_rows.resize(room.end * 2, 0);
        }
        let rows = bytemuck::from_bytes_mut(&mut self.low_rows[room]);
        let mut pairs = Pairs::default();
        with_low_bits!(low_bits, split(group, rows, &mut pairs));
        self.low_bytes += low_row_bytes(count, low_bits);

        let rounds = &bytemuck::cast_slice(&pairs)[..count.div_ceil(ROUND)];
        for share in set_bits(self.streams.add::<V>(rounds, code).into()) {
            for place in share * SHARE..(share + 1) * SHARE {
                let (vector, at) = (place / WIDTH, place % WIDTH);
                let pair = pairs[vector][at] as u8;
                if code.words[usize::from(pair)] & u64::from(ESCAPE) != 0 {
                    self.escapes.push(pair);
                    let highs = [0, 1].map(|half| group[vector * 2 + half][at] as u16 >> low_bits);
                    for excess in highs.iter().filter_map(|high| high.checked_sub(LARGE)) {
                        put_number(&mut self.escapes, excess.into());
                    }
                }
            }
        }
    }

    /// Appends the pack to `out`, and starts the next.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        let mut parts = vec![&self.scales[..], &self.escapes];
        parts.extend(self.streams.finish());
        parts.push(&self.low_rows[..std::mem::take(&mut self.low_bytes)]);
        parts.iter().for_each(|part| put_number(out, part.len()));
        parts.iter().for_each(|part| out.extend_from_slice(part));
        self.scales.clear();
        self.escapes.clear();
    }
}

#[derive(Default)]
struct StreamWriters {
    /// Each stream has an equal part of this.
    bytes: Vec<u8>,
    /// The bit of `bytes` at which each goes on.
    positions: [usize; STREAMS],
    /// Each one's last bits, with the latest at the top.
    latest: [u64; STREAMS],
    groups: usize,
}

impl StreamWriters {
    /// Bit `n` of the result says that one of the pairs in share `n` is an escape.
    fn add<V: Vector>(&mut self, rounds: &[Round], code: &PairCode) -> u32 {
        assert!(rounds.len() <= GROUP / ROUND);
        self.groups += 1;
        if self.bytes.len() < self.groups * GROUP_BYTES * STREAMS {
            self.grow();
        }
        let Self {
            bytes,
            positions,
            latest,
            ..
        } = self;
        let bytes = &mut bytes[..];
        kernel!(V, {
            let (bytes, positions, latest, code) = (bytes, positions, latest, code);
            let mut escapes = 0;
            for (round, shares) in rounds.iter().enumerate() {
                unrolled!(stream in ..8, {
                    let (mut bits, mut sum) = (latest[stream], 0u64);
                    for pair in shares[stream] {
                        // An entry's low byte is never shifted up to where it would be stored.
                        let entry = code.words[usize::from(pair as u8)];
                        bits = bits >> (entry & LENGTH_MASK) | entry;
                        sum = sum.wrapping_add(entry);
                    }
                    if sum & (u64::from(ESCAPE) * 7) != 0 {
                        std::hint::cold_path();
                        escapes |= 1 << (round * STREAMS + stream);
                    }
                    let position = positions[stream];
                    let unwritten = bits.wrapping_shr((position as u32 % 8).wrapping_add(sum as u32).wrapping_neg());
                    // SAFETY: a group adds at most `GROUP_BYTES` to a stream, with this store, and
                    // each stream's part of `bytes` has that much for every group so far.
                    unsafe { bytes.as_mut_ptr().add(position / 8).cast::<[u8; 8]>().write(unwritten.to_le_bytes()) };
                    (latest[stream], positions[stream]) = (bits, position + (sum & LENGTH_MASK) as usize);
                });
            }
            escapes
        })
    }

    #[cold]
    fn grow(&mut self) {
        let (old_part, part) = (self.bytes.len() / STREAMS, self.groups * 2 * GROUP_BYTES);
        self.bytes.resize(part * STREAMS, 0);
        for (stream, position) in self.positions.iter_mut().enumerate().rev() {
            self.bytes
                .copy_within(stream * old_part..(stream + 1) * old_part, stream * part);
            *position += stream * (part - old_part) * 8;
        }
    }

    fn finish(&mut self) -> [&[u8]; STREAMS] {
        let starts = std::array::from_fn(|stream| stream * self.bytes.len() / STREAMS * 8);
        let ends = std::mem::replace(&mut self.positions, starts);
        self.groups = 0;
        std::array::from_fn(|stream| &self.bytes[starts[stream] / 8..ends[stream].div_ceil(8)])
    }
}

/// Reads a pack's groups in order. Bytes that were forged give `None` or wrong values.
#[derive(Clone)]
pub struct Unpacker<'a> {
    scales: Fields<'a>,
    escapes: Fields<'a>,
    /// The streams and what follows them, so that reading ahead rarely meets the end.
    streams: &'a [u8],
    positions: [usize; STREAMS],
    low_rows: Fields<'a>,
}

impl<'a> Unpacker<'a> {
    /// Takes a pack from the front of `fields`.
    pub fn new(fields: &mut Fields<'a>) -> Option<Self> {
        let (scale_bytes, escape_bytes) = (fields.number()?, fields.number()?);
        let (mut positions, mut stream_bytes) = ([0; STREAMS], 0usize);
        for position in &mut positions {
            *position = stream_bytes.checked_mul(8)?;
            stream_bytes += fields.number()?;
        }
        let low_bytes = fields.number()?;
        let scales = Fields(fields.bytes(scale_bytes)?);
        let escapes = Fields(fields.bytes(escape_bytes)?);
        let streams = fields.bytes(stream_bytes + low_bytes)?;
        let low_rows = Fields(&streams[stream_bytes..]);
        Some(Self {
            scales,
            escapes,
            streams,
            positions,
            low_rows,
        })
    }

    /// Reads a group of `count` residuals. What follows them in `out` is undefined.
    pub fn next<V: Vector>(&mut self, out: &mut Group, count: usize) -> Option<()> {
        let (low_bits, code) = match self.scales.byte()? {
            0 => {
                *out = Group::default();
                return Some(());
            }
            scale => Some(split_of(scale)).filter(|split| split.0 <= MAX_LOW_BITS)?,
        };
        let mut entries = Pairs::default();
        let rounds = &mut bytemuck::cast_slice_mut(&mut entries)[..count.div_ceil(ROUND)];
        read_pairs::<V>(self.streams, &mut self.positions, code, rounds);

        let mut last_rows: LowRows;
        let ahead = self.low_rows.0.get(..size_of::<LowRows>());
        let own = self.low_rows.bytes(low_row_bytes(count, low_bits))?;
        let rows = match ahead {
            Some(bytes) => bytemuck::from_bytes(bytes),
            None => {
                last_rows = LowRows::default();
                last_rows.as_flattened_mut()[..own.len()].copy_from_slice(own);
                &last_rows
            }
        };
        for place in set_bits(with_low_bits!(low_bits, join(rows, &entries, out))) {
            let pair = u16::from(self.escapes.byte()?);
            for (half, mut high) in [pair & 15, pair >> 4].into_iter().enumerate() {
                if high == LARGE {
                    high = high.wrapping_add(self.escapes.number()? as u16);
                }
                let residual = &mut out[place / WIDTH * 2 + half][place % WIDTH];
                let folded = (*residual << 1 ^ *residual >> 15) as u16 | high << low_bits;
                *residual = (folded >> 1) as i16 ^ -((folded & 1) as i16);
            }
        }
        Some(())
    }
}

fn read_pairs<V: Vector>(
    streams: &[u8],
    positions: &mut [usize; STREAMS],
    code: &PairCode,
    rounds: &mut [Round],
) {
    let farthest = positions
        .iter()
        .fold(0, |farthest, position| farthest.max(position / 8));
    if farthest + GROUP_BYTES < streams.len() {
        // SAFETY: just checked.
        return unsafe { read_pairs_unchecked::<V>(streams, positions, code, rounds) };
    }
    let mut padded = [[0; GROUP_BYTES + 1]; STREAMS];
    for (padded, position) in padded.iter_mut().zip(*positions) {
        padded
            .iter_mut()
            .zip(streams.iter().skip(position / 8))
            .for_each(|(to, from)| *to = *from);
    }
    let starts: [_; STREAMS] =
        std::array::from_fn(|at| at * padded[0].len() * 8 + positions[at] % 8);
    let mut ends = starts;
    // SAFETY: each stream begins in the first byte of a copy that is long enough.
    unsafe { read_pairs_unchecked::<V>(padded.as_flattened(), &mut ends, code, rounds) };
    for (at, position) in positions.iter_mut().enumerate() {
        *position += ends[at] - starts[at];
    }
}

/// # Safety
/// From the byte of each position on, `streams` must have more than [`GROUP_BYTES`].
unsafe fn read_pairs_unchecked<V: Vector>(
    streams: &[u8],
    positions: &mut [usize; STREAMS],
    code: &PairCode,
    rounds: &mut [Round],
) {
    assert!(rounds.len() <= GROUP / ROUND);
    kernel!(V, {
        let (streams, positions, code) = (streams.as_ptr(), positions, code);
        for round in rounds {
            for (positions, shares) in positions
                .as_chunks_mut::<4>()
                .0
                .iter_mut()
                .zip(round.as_chunks_mut::<4>().0)
            {
                // The top bit is a marker, which shows afterwards how far each stream has moved.
                let mut bits = [1 << 63; 4];
                for (bits, position) in bits.iter_mut().zip(&*positions) {
                    // SAFETY: no word is longer than `LONGEST_BITS`, so this stays within `GROUP_BYTES`.
                    let ahead = unsafe { streams.add(position / 8).cast::<[u8; 8]>().read() };
                    *bits |= u64::from_le_bytes(ahead) >> (position % 8);
                }
                for turn in 0..SHARE {
                    for (bits, share) in bits.iter_mut().zip(&mut *shares) {
                        let entry = code.pairs[*bits as usize % (1 << LONGEST_BITS)];
                        *bits >>= u64::from(entry) & LENGTH_MASK;
                        share[turn] = entry as i16;
                    }
                }
                for (position, bits) in positions.iter_mut().zip(bits) {
                    *position += bits.leading_zeros() as usize;
                }
            }
        }
    });
}
