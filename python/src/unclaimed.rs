//! Keeps the frames that a read had taken from its stream when an exception ended it.
//!
//! Ctrl-C, or a `LossWarning` that is raised, leaves the caller without a chunk. Its frames are
//! already counted as read, so dropping them would make a gap that nothing reports.

use std::collections::VecDeque;
use std::iter;

use kdi::acquire::{Buffers, Chunk, Loss};
use numpy::Element;

/// An element of an array that a read fills. `scale` is the microvolts in a code.
pub trait Target: Element + Copy {
    fn buffers(out: &mut [Self]) -> Buffers<'_>;
    fn to_code(self, scale: f32) -> i16;
    fn from_code(code: i16, scale: f32) -> Self;
}

macro_rules! target {
    ($($element:ty => $field:ident, $to_code:expr, $from_code:expr;)*) => {$(
        impl Target for $element {
            fn buffers(out: &mut [Self]) -> Buffers<'_> {
                Buffers { $field: Some(out), ..Buffers::default() }
            }
            fn to_code(self, scale: f32) -> i16 {
                $to_code(self, scale)
            }
            fn from_code(code: i16, scale: f32) -> Self {
                $from_code(code, scale)
            }
        }
    )*};
}
target! {
    i16 => codes, |code, _| code, |code, _| code;
    u16 => digital, |word, _| word as i16, |code, _| code as u16;
    f32 => microvolts,
        |microvolts: f32, scale: f32| (microvolts / scale).round() as i16,
        |code, scale| f32::from(code) * scale;
}

/// The frames are kept as codes, because the next read may want another type.
pub struct Unclaimed {
    /// Each chunk, with the number of codes in one of its frames.
    chunks: VecDeque<(Chunk, usize)>,
    codes: VecDeque<i16>,
    timestamps: VecDeque<u64>,
    scale: f32,
}

impl Unclaimed {
    pub fn new(microvolts_per_code: f64) -> Self {
        Self {
            chunks: VecDeque::new(),
            codes: VecDeque::new(),
            timestamps: VecDeque::new(),
            scale: microvolts_per_code as f32,
        }
    }

    pub fn frames(&self) -> usize {
        self.timestamps.len()
    }

    /// Puts a chunk in front of the others. The arrays start with its frames, of `width` values.
    pub fn put_back<T: Target>(&mut self, chunk: Chunk, width: usize, data: &[T], times: &[u64]) {
        if chunk.frames == 0 && chunk.lost.total() == 0 {
            return;
        }
        self.chunks.push_front((chunk, width));
        for value in data[..chunk.frames * width].iter().rev() {
            self.codes.push_front(value.to_code(self.scale));
        }
        for &timestamp in times[..chunk.frames].iter().rev() {
            self.timestamps.push_front(timestamp);
        }
    }

    /// Moves as much of the first chunk to the arrays as they hold.
    pub fn take<T: Target>(&mut self, data: &mut [T], times: &mut [u64]) -> Option<Chunk> {
        let (rest, width) = self.chunks.front_mut()?;
        let mut chunk = *rest;
        chunk.frames = (rest.frames.min(times.len())).min(data.len() / (*width).max(1));
        chunk.bad_timestamps = rest.bad_timestamps.min(chunk.frames);
        for (slot, code) in iter::zip(data, self.codes.drain(..chunk.frames * *width)) {
            *slot = T::from_code(code, self.scale);
        }
        for (slot, timestamp) in iter::zip(times, self.timestamps.drain(..chunk.frames)) {
            *slot = timestamp;
        }
        rest.frames -= chunk.frames;
        rest.bad_timestamps -= chunk.bad_timestamps;
        (rest.lost, rest.continuity, rest.layout_changed) =
            (Loss::default(), <_>::default(), false);
        if rest.frames == 0 {
            self.chunks.pop_front();
        }
        if self.chunks.is_empty() {
            self.codes.shrink_to_fit();
        }
        Some(chunk)
    }
}
