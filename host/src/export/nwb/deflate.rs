//! A zlib stream (RFC 1950 and 1951) for the byte planes of samples, which any HDF5 library inflates.
//!
//! A general deflater spends most of its time looking for repeats. In a plane of samples, the only
//! repeat worth having is a channel's byte in the row before. So this one looks nowhere else, and
//! gives each plane a Huffman code of its own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A match never leaves its group of this many bytes, so that one `u64` marks them all.
const GROUP: usize = 64;
/// A token is a literal byte, or this plus the length of a match.
const MATCH: usize = 256;
/// Room for every token, as a power of two so that a mask replaces the bounds check.
const TOKENS: usize = 512;
const END_OF_BLOCK: usize = 256;
/// The literals, the end of the block, and the codes of the lengths up to `GROUP`.
const SYMBOLS: usize = 277;
const MAX_CODE_BITS: u8 = 15;
/// About what a match takes, with its length and distance.
const MATCH_BITS: f32 = 11.0;
/// A plane that takes more bits a byte is stored as it is, which is far quicker to write and read.
const WORTH_CODING_BELOW: f32 = 7.2;

/// Keeps its buffers from one stream to the next.
#[derive(Default)]
pub(super) struct Deflater {
    tokens: Vec<u16>,
    out: Vec<u8>,
    stream_bytes: usize,
}

impl Deflater {
    /// Makes a stream that inflates to the planes, end to end. A row has `width` bytes, 1,024 at most.
    pub(super) fn compress(&mut self, planes: [&[u8]; 2], width: usize) {
        // No token takes 2 bytes for each that it stands for. The rest is for headers.
        let room = 2 * (planes[0].len() + planes[1].len()) + 1024;
        if self.out.len() < room {
            self.out = vec![0; room];
        }
        let mut bits = Bits::new(&mut self.out);
        bits.bytes(&[0x78, 0x01]);
        let mut checksum = simd_adler32::Adler32::new();
        for plane in planes {
            checksum.write(plane);
            let sample = Sample::of(plane, width);
            if sample.literal_bits * (1.0 - sample.share_in_runs) > WORTH_CODING_BELOW {
                for block in plane.chunks(u16::MAX.into()) {
                    stored_block(block, false, &mut bits);
                }
            } else {
                let shortest = (MATCH_BITS / sample.literal_bits.max(1.0)).ceil() as u32;
                let tokens = tokenize(plane, width, shortest.max(3), &mut self.tokens);
                coded_block(tokens, width, &mut bits);
            }
        }
        stored_block(&[], true, &mut bits);
        bits.bytes(&checksum.finish().to_be_bytes());
        self.stream_bytes = bits.at;
    }

    /// The last stream that was made.
    pub(super) fn stream(&self) -> &[u8] {
        &self.out[..self.stream_bytes]
    }
}

/// What a few groups say of their plane.
struct Sample {
    /// The entropy of a byte.
    literal_bits: f32,
    /// The share of bytes that lie in runs which repeat the row before.
    share_in_runs: f32,
}

impl Sample {
    fn of(plane: &[u8], width: usize) -> Self {
        let (mut counts, mut in_runs) = ([0u32; 256], 0);
        let (_, groups, _) = split(plane, width);
        // The stride is odd, so that it does not keep to some channels.
        for (group, before) in groups.step_by((plane.len() / GROUP / 64) | 1) {
            in_runs += long_runs(equal_bytes(group, before), 3).count_ones();
            (group.iter()).for_each(|&byte| counts[usize::from(byte)] += 1);
        }
        let total = counts.iter().sum::<u32>().max(1) as f32;
        let shares = (counts.iter().filter(|&&count| count > 0)).map(|&count| count as f32 / total);
        Self {
            literal_bits: shares.map(|share| -share * share.log2()).sum(),
            share_in_runs: in_runs as f32 / total,
        }
    }
}

type Group = [u8; GROUP];

/// The first row, each later group with the bytes one row before it, and what is left over.
fn split(plane: &[u8], width: usize) -> (&[u8], impl Iterator<Item = (&Group, &Group)>, &[u8]) {
    let (first_row, rest) = plane.split_at(width.min(plane.len()));
    let (groups, left_over) = rest.as_chunks();
    (first_row, groups.iter().zip(plane.as_chunks().0), left_over)
}

/// Bit n is set if the two have the same byte n.
#[inline(always)]
fn equal_bytes(a: &Group, b: &Group) -> u64 {
    let flags: Group = std::array::from_fn(|index| u8::from(a[index] == b[index]));
    let words = flags.as_chunks().0.iter().rev();
    // The product moves the low bit of each of eight bytes into the top byte.
    words.fold(0, |mask, &word| {
        mask << 8 | u64::from_le_bytes(word).wrapping_mul(0x0102_0408_1020_4080) >> 56
    })
}

/// Keeps the runs of `shortest` or more set bits.
#[inline(always)]
fn long_runs(mask: u64, shortest: u32) -> u64 {
    let starts = (1..shortest).fold(mask, |starts, shift| starts & mask >> shift);
    // Adding the first bit of a run carries through the whole run, and clears it.
    mask & !mask.wrapping_add(starts & !(starts << 1))
}

fn tokenize<'a>(plane: &[u8], width: usize, shortest: u32, tokens: &'a mut Vec<u16>) -> &'a [u16] {
    tokens.resize(tokens.len().max(plane.len()), 0);
    let (first_row, groups, left_over) = split(plane, width);
    let mut count = literals(first_row, tokens);
    for (group, before) in groups {
        let matched = long_runs(equal_bytes(group, before), shortest);
        if matched == 0 {
            count += literals(group, &mut tokens[count..]);
            continue;
        }
        // A token starts at each byte but those that continue a match, and ends where the next starts.
        let mut starts = !(matched & matched << 1);
        let new = starts.count_ones() as usize;
        let mut at = 0;
        for token in &mut tokens[count..count + new] {
            starts &= starts - 1;
            let next = starts.trailing_zeros() as usize;
            let (length, literal) = (next - at, usize::from(group[at % GROUP]));
            *token = std::hint::select_unpredictable(length > 1, MATCH + length, literal) as u16;
            at = next;
        }
        count += new;
    }
    count += literals(left_over, &mut tokens[count..]);
    &tokens[..count]
}

#[inline(always)]
fn literals(bytes: &[u8], tokens: &mut [u16]) -> usize {
    for (token, &byte) in tokens[..bytes.len()].iter_mut().zip(bytes) {
        *token = byte.into();
    }
    bytes.len()
}

fn stored_block(bytes: &[u8], last: bool, bits: &mut Bits) {
    bits.put(Code::new(last.into(), 3));
    let length = bytes.len() as u16;
    bits.bytes([length, !length].map(u16::to_le_bytes).as_flattened());
    bits.bytes(bytes);
}

fn coded_block(tokens: &[u16], distance: usize, bits: &mut Bits) {
    let mut counts = [0; SYMBOLS];
    counts[END_OF_BLOCK] = 1;
    // A code needs two symbols, even if the plane is empty.
    counts[0] = 1;
    for (token, count) in histogram(tokens).filter(|&(_, count)| count > 0) {
        counts[symbol(token).0] += count;
    }
    let lengths = code_lengths(counts);
    let (distance_symbol, distance_extra) = bucket(distance - 1, 1);

    bits.put(Code::new(0b100, 3));
    bits.put(Code::new(SYMBOLS - 257, 5));
    bits.put(Code::new(distance_symbol, 5));
    // The code for the lengths leaves out the three repeats, and gives each length four bits.
    bits.put(Code::new(19 - 4, 4));
    (0..19).for_each(|index| bits.put(Code::new(if index < 3 { 0 } else { 4 }, 3)));
    let distance_lengths = (0..=distance_symbol).map(|one| u8::from(one == distance_symbol));
    for length in lengths.into_iter().chain(distance_lengths) {
        bits.put(Code::huffman(length.into(), 4));
    }

    let codes = canonical_codes(&lengths);
    let mut table = [Code::default(); TOKENS];
    table[..MATCH].copy_from_slice(&codes[..MATCH]);
    for (token, code) in (MATCH + 3..).zip(&mut table[MATCH + 3..=MATCH + GROUP]) {
        let (symbol, extra) = symbol(token);
        *code = (codes[symbol].then(extra).then(Code::new(0, 1))).then(distance_extra);
    }
    let code = |token: u16| table[usize::from(token) % TOKENS];
    let (fours, rest) = tokens.as_chunks();
    for &[a, b, c, d] in fours {
        let (first, second) = (code(a).then(code(b)), code(c).then(code(d)));
        if first.length + second.length <= Bits::MAX_PUT {
            bits.put(first.then(second));
        } else {
            [first, second].into_iter().for_each(|code| bits.put(code));
        }
    }
    rest.iter().for_each(|&token| bits.put(code(token)));
    bits.put(codes[END_OF_BLOCK]);
}

/// Each token with its count. Several tables keep a common token from waiting on its own counter.
fn histogram(tokens: &[u16]) -> impl Iterator<Item = (usize, u32)> {
    let mut tables = [[0u32; TOKENS]; 4];
    let mut count = |tokens: &[u16]| {
        for (table, &token) in tables.iter_mut().zip(tokens) {
            table[usize::from(token) % TOKENS] += 1;
        }
    };
    let (fours, rest) = tokens.as_chunks::<4>();
    fours.iter().for_each(|four| count(four));
    count(rest);
    (0..TOKENS).map(move |token| (token, tables.iter().map(|table| table[token]).sum()))
}

/// The symbol of a token, and its extra bits.
fn symbol(token: usize) -> (usize, Code) {
    if token < MATCH {
        return (token, Code::default());
    }
    let (symbol, extra) = bucket(token - MATCH - 3, 2);
    (END_OF_BLOCK + 1 + symbol, extra)
}

/// Deflate writes a length or distance like a float: a symbol holds the place of its top bit and
/// the next `precision` bits, and the rest follow as extra bits.
fn bucket(value: usize, precision: u32) -> (usize, Code) {
    let extra = value.max(1).ilog2().saturating_sub(precision);
    let symbol = ((extra as usize) << precision) + (value >> extra);
    (symbol, Code::new(value % (1 << extra), extra))
}

/// Huffman's lengths. If one is too long, the counts are evened out until none is.
fn code_lengths(mut counts: [u32; SYMBOLS]) -> [u8; SYMBOLS] {
    loop {
        let used = (0..SYMBOLS).filter(|&symbol| counts[symbol] > 0);
        let mut trees: BinaryHeap<_> = used.map(|leaf| Reverse((counts[leaf], leaf))).collect();
        let mut parents = vec![None; SYMBOLS];
        while let (Some(Reverse(a)), Some(Reverse(b))) = (trees.pop(), trees.pop()) {
            let joined = parents.len();
            (parents[a.1], parents[b.1]) = (Some(joined), Some(joined));
            parents.push(None);
            trees.push(Reverse((a.0 + b.0, joined)));
        }
        let ancestors = |leaf: usize| std::iter::successors(parents[leaf], |&node| parents[node]);
        let lengths = std::array::from_fn(|leaf| ancestors(leaf).count() as u8);
        if lengths.iter().all(|&length| length <= MAX_CODE_BITS) {
            return lengths;
        }
        counts = counts.map(|count| count.div_ceil(4));
    }
}

/// Codes count up in order of length, and then of symbol.
fn canonical_codes(lengths: &[u8; SYMBOLS]) -> [Code; SYMBOLS] {
    let (mut codes, mut next) = ([Code::default(); SYMBOLS], 0);
    for length in 1..=MAX_CODE_BITS {
        next *= 2;
        for symbol in (0..SYMBOLS).filter(|&symbol| lengths[symbol] == length) {
            codes[symbol] = Code::huffman(next, length.into());
            next += 1;
        }
    }
    codes
}

/// Bits in the order in which they are written, lowest first.
#[derive(Clone, Copy, Default)]
struct Code {
    bits: u64,
    length: u32,
}

impl Code {
    fn new(bits: usize, length: u32) -> Self {
        let bits = bits as u64;
        Self { bits, length }
    }

    /// A Huffman code is written from its top bit.
    fn huffman(code: u32, length: u32) -> Self {
        Self::new((code.reverse_bits() >> (32 - length)) as usize, length)
    }

    #[inline(always)]
    fn then(self, next: Self) -> Self {
        Self {
            bits: self.bits | next.bits << self.length,
            length: self.length + next.length,
        }
    }
}

struct Bits<'a> {
    out: &'a mut [u8],
    /// The byte that `pending` starts.
    at: usize,
    /// Fewer than eight bits.
    pending: Code,
}

impl<'a> Bits<'a> {
    const MAX_PUT: u32 = 56;

    fn new(out: &'a mut [u8]) -> Self {
        let pending = Code::default();
        Self {
            out,
            at: 0,
            pending,
        }
    }

    #[inline(always)]
    fn put(&mut self, code: Code) {
        let all = self.pending.then(code);
        self.out[self.at..self.at + 8].copy_from_slice(&all.bits.to_le_bytes());
        self.at += all.length as usize / 8;
        self.pending = Code {
            bits: all.bits >> (all.length & !7),
            length: all.length % 8,
        };
    }

    /// Fills up the present byte, and appends whole ones.
    fn bytes(&mut self, bytes: &[u8]) {
        self.at += usize::from(std::mem::take(&mut self.pending).length > 0);
        self.out[self.at..self.at + bytes.len()].copy_from_slice(bytes);
        self.at += bytes.len();
    }
}
