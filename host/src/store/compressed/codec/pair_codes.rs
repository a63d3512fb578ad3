//! The format's five fixed prefix codes. One code word stands for the high parts of two residuals,
//! which halves the work and comes within 0.03 bit of their entropy.

use std::sync::LazyLock;

pub const LONGEST_BITS: usize = 10;

/// An entry's low bits hold the length of its code word. They are as many as a shift looks at.
pub const LENGTH_MASK: u64 = 0x3f;
/// Set in the entries of the escape, which stands for any pair without a word of its own.
pub const ESCAPE: u16 = 0x80;

/// For each code, its words of 1 to 10 bits, and the escape's place among them. They are Huffman
/// codes for Student's t distribution at rising widths, and were not fitted to any recording.
const SHAPES: [([u8; LONGEST_BITS], usize); 5] = [
    ([1, 1, 1, 0, 1, 3, 1, 6, 1, 14], 13),
    ([0, 1, 3, 4, 0, 5, 1, 5, 4, 12], 22),
    ([0, 0, 3, 5, 5, 4, 5, 6, 7, 18], 34),
    ([0, 0, 1, 7, 5, 9, 8, 8, 10, 28], 37),
    ([0, 0, 0, 4, 11, 13, 12, 13, 12, 36], 39),
];

pub static PAIR_CODES: LazyLock<[PairCode; 5]> = LazyLock::new(|| SHAPES.map(PairCode::new));

/// A pair is one byte, with the first high part in its low four bits.
pub struct PairCode {
    /// For each pair, its word in the top bits of an entry.
    pub words: [u64; 256],
    /// For any next bits, the pair that they begin with in the high byte of an entry.
    pub pairs: [u16; 1 << LONGEST_BITS],
}

impl PairCode {
    fn new((counts, escape_at): ([u8; LONGEST_BITS], usize)) -> Self {
        let mut nearest_first: Vec<Option<u16>> = (0..256).map(Some).collect();
        let distance = |part: u16| part * (part + 1);
        nearest_first
            .sort_by_key(|pair| pair.map(|pair| distance(pair & 15) + distance(pair >> 4)));
        nearest_first.insert(escape_at, None);

        let lengths = (1u16..)
            .zip(counts)
            .flat_map(|(bits, count)| vec![bits; count.into()]);
        let (mut words, mut pairs) = ([None; 256], [0; 1 << LONGEST_BITS]);
        let (mut escape_word, mut next_word) = (0, 0u16);
        for (bits, pair) in lengths.zip(nearest_first) {
            // Streams are read from their lowest bit, so words are stored back to front.
            let word = next_word.reverse_bits();
            next_word = next_word.wrapping_add(1 << (16 - bits));
            let low_byte = bits | pair.map_or(ESCAPE, |_| 0);
            for entry in pairs[word.into()..].iter_mut().step_by(1 << bits) {
                *entry = pair.unwrap_or(0) << 8 | low_byte;
            }
            let entry = u64::from(word) << (64 - bits) | u64::from(low_byte);
            match pair {
                Some(pair) => words[usize::from(pair)] = Some(entry),
                None => escape_word = entry,
            }
        }
        let words = words.map(|word| word.unwrap_or(escape_word));
        Self { words, pairs }
    }
}
