//! Working memory for channels' values over a block's frames.

use super::vector::{Values, WIDTH};
use crate::pages::PageAligned;

/// The values in a cache line.
pub const LINE: usize = 2 * WIDTH;

/// Rows of whole vectors, which begin on cache lines.
#[derive(Default)]
pub struct Rows {
    values: PageAligned<i16>,
    stride: usize,
}

impl Rows {
    /// Makes room, and leaves the values undefined.
    pub fn reshape(&mut self, rows: usize, length: usize) {
        // An odd number of cache lines keeps the rows from competing for a few of the cache's sets.
        self.stride = (length.div_ceil(LINE) | 1) * 2;
        self.values.grow(rows * self.stride * WIDTH + LINE, 0);
    }

    /// The vectors from one row to the next.
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// The rows from `first` on.
    pub fn from(&mut self, first: usize) -> &mut [Values] {
        &mut self.values.as_chunks_mut().0[first * self.stride..]
    }
}
