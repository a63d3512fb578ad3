//! Finds where digital lines change level.

/// One change of one line, placed at the first frame that shows the new level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Edge {
    /// That frame's timestamp.
    pub timestamp: u64,
    /// That frame's index in the arrays.
    pub frame: usize,
    /// The line's position in the section.
    pub line: u8,
    /// Whether it went from 0 to 1.
    pub rising: bool,
}

/// The edges in some digital words, by time and then by line. Those of a line always alternate.
#[derive(Clone, Debug)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Edges<'a> {
    levels: u16,
    frame: usize,
    words: &'a [u16],
    timestamps: &'a [u64],
}

impl<'a> Edges<'a> {
    /// `levels` is the word before the first. At the start of a stream, pass 0 to have a line that
    /// starts high give a rising edge, or the first word to have it give none.
    pub fn new(levels: u16, words: &'a [u16], timestamps: &'a [u64]) -> Self {
        Self {
            levels,
            frame: 0,
            words,
            timestamps,
        }
    }

    /// The levels after the edges given so far, with which to start on the next words.
    pub fn levels(&self) -> u16 {
        self.levels
    }
}

impl Iterator for Edges<'_> {
    type Item = Edge;

    #[inline]
    fn next(&mut self) -> Option<Edge> {
        let unread = self.words.get(self.frame..)?;
        self.frame += unread
            .iter()
            .position(|&word| word != self.levels)
            .unwrap_or(unread.len());
        let (word, timestamp) = (
            *self.words.get(self.frame)?,
            *self.timestamps.get(self.frame)?,
        );
        let line = (word ^ self.levels).trailing_zeros() % u16::BITS;
        self.levels ^= 1 << line;
        Some(Edge {
            timestamp,
            frame: self.frame,
            line: line as u8,
            rising: word >> line & 1 == 1,
        })
    }
}
