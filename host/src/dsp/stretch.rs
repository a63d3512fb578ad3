//! The recent frames that a filter works on, and the one rule for gaps.
//!
//! A short gap is bridged with a straight line. A longer one ends the stretch, and each end is
//! continued by a [`Mirror`] image. That keeps the signal's level and its slope, so a filter meets
//! no step and no corner there.

use std::ops::Range;

use crate::simd::{self, GROUP, Group};

/// One frame of a group of channels.
pub(super) type Row = Group<i16>;

/// How many samples are turned from frames into groups at a time, so that they stay in cache.
const BATCH_SAMPLES: usize = 1 << 14;

/// How a stretch is continued past an end.
#[derive(Clone, Copy)]
pub(super) enum Mirror {
    /// Turned about the last frame. It follows smooth waves best, but its level is that one frame's,
    /// so it suits only a filter that stops everything slow.
    UpsideDown,
    /// Upright, and tilted to the slope of so many frames. A spike at the end stays a spike.
    Tilted(usize),
}

/// Frames without a long gap. A position is a frame's number in its segment.
pub(super) struct Stretch {
    channels: usize,
    /// The longest gap that is bridged, in frames.
    bridge: i64,
    /// Each group's rows, in order of time.
    groups: Vec<Vec<Row>>,
    /// The position of the oldest row that is held.
    front: i64,
    /// The positions of the stretch's own frames, without the mirror images.
    frames: Range<i64>,
    start_mirrored: bool,
}

impl Stretch {
    pub(super) fn new(channels: usize, bridge: usize) -> Self {
        Self {
            channels,
            bridge: bridge as i64,
            groups: vec![Vec::new(); channels.div_ceil(GROUP)],
            front: 0,
            frames: 0..0,
            start_mirrored: false,
        }
    }

    /// The longest gap that is bridged, in frames.
    pub(super) fn bridge(&self) -> usize {
        self.bridge as usize
    }

    pub(super) fn groups(&self) -> usize {
        self.groups.len()
    }

    pub(super) fn frames(&self) -> Range<i64> {
        self.frames.clone()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// The positions of the rows that are held, mirror images included.
    pub(super) fn held(&self) -> Range<i64> {
        self.front..self.front + self.groups[0].len() as i64
    }

    /// Whether a frame at `position` must start a new stretch.
    pub(super) fn is_broken_by(&self, position: i64) -> bool {
        !self.is_empty() && !(0..=self.bridge).contains(&(position - self.frames.end))
    }

    /// Adds interleaved frames, which must not break the stretch.
    pub(super) fn append(&mut self, first: i64, codes: &[i16]) {
        if self.is_empty() {
            (self.front, self.frames) = (first, first..first);
        }
        let (channels, missing) = (self.channels, first - self.frames.end);
        if missing > 0 {
            for (rows, next) in self.groups.iter_mut().zip(codes[..channels].chunks(GROUP)) {
                let (from, to) = (rows[rows.len() - 1], padded(next));
                let share = |step| step as f32 / (missing + 1) as f32;
                rows.extend((1..=missing).map(|step| between(&from, &to, share(step))));
            }
        }
        let batch = (BATCH_SAMPLES / channels).max(1) * channels;
        for codes in codes.chunks(batch) {
            for (rows, at) in self.groups.iter_mut().zip((0..).step_by(GROUP)) {
                let frames = codes.chunks_exact(channels).map(|frame| &frame[at..]);
                let later = rows
                    .as_ptr_range()
                    .end
                    .wrapping_add(codes.len() / channels + 2);
                if at + GROUP > channels {
                    rows.extend(frames.map(padded));
                    continue;
                }
                rows.extend(frames.enumerate().map(|(row, frame)| {
                    simd::prefetch(frame.as_ptr().wrapping_add(batch));
                    simd::prefetch(later.wrapping_add(row).cast());
                    Group(*frame.first_chunk().expect("the group is whole"))
                }));
            }
        }
        self.frames.end = first + (codes.len() / channels) as i64;
    }

    /// Puts `count` mirrored rows before the first frame, once there are enough frames to mirror.
    /// Returns whether they are there.
    pub(super) fn mirror_start(&mut self, count: usize, mirror: Mirror) -> bool {
        if !self.start_mirrored && self.groups[0].len() > count {
            let frames = (self.frames.end - self.frames.start) as usize;
            for rows in &mut self.groups {
                let tilt = mirror.tilt(rows.iter().take(frames));
                let image = |at| reflected(&rows[0], &rows[at], at, tilt.as_ref());
                let image = Vec::from_iter((1..=count).rev().map(image));
                rows.splice(..0, image);
            }
            self.front -= count as i64;
            self.start_mirrored = true;
        }
        self.start_mirrored
    }

    /// Ends the stretch with at least these many mirrored rows before it and after it.
    pub(super) fn mirror_ends(&mut self, [before, after]: [usize; 2], mirrors: [Mirror; 2]) {
        let least = if self.mirror_start(before, mirrors[0]) {
            0
        } else {
            before + 1
        };
        let wanted = least.max(self.groups[0].len() + after);
        let frames = (self.frames.end - self.frames.start) as usize;
        for rows in &mut self.groups {
            let tilt = mirrors[1].tilt(rows.iter().rev().take(frames));
            // A stretch that is too short is mirrored again and again.
            while rows.len() < wanted {
                let last = rows.len() - 1;
                for back in 1..=last.max(1).min(wanted - rows.len()) {
                    let inside = &rows[last.saturating_sub(back)];
                    rows.push(reflected(&rows[last], inside, back, tilt.as_ref()));
                }
            }
        }
        self.mirror_start(before, mirrors[0]);
    }

    #[inline(always)]
    pub(super) fn rows(&self, group: usize, positions: Range<i64>) -> &[Row] {
        let index = |position: i64| (position - self.front) as usize;
        &self.groups[group][index(positions.start)..index(positions.end)]
    }

    /// Lets go of the rows before `position`, when that is worth moving the others for.
    pub(super) fn forget_before(&mut self, position: i64) {
        let held = self.held();
        if position - held.start >= 2 * (held.end - position) {
            self.forget_now(position);
        }
    }

    /// Lets go of the rows before `position`, but keeps the last to bridge a gap from.
    pub(super) fn forget_now(&mut self, position: i64) {
        let stale = (position.min(self.held().end - 1) - self.front).max(0);
        for rows in &mut self.groups {
            rows.drain(..stale as usize);
        }
        self.front += stale;
    }

    pub(super) fn clear(&mut self) {
        self.groups.iter_mut().for_each(Vec::clear);
        self.frames = self.frames.end..self.frames.end;
        self.start_mirrored = false;
    }
}

/// The first group of `codes`, filled with zeros if there are fewer.
#[inline(always)]
pub(super) fn padded(codes: &[i16]) -> Row {
    Group(codes.first_chunk().copied().unwrap_or_else(|| {
        let mut row = [0; GROUP];
        row[..codes.len()].copy_from_slice(codes);
        row
    }))
}

/// Writes `row` over the first group of `codes`, or over as many as there are.
#[inline(always)]
pub(super) fn store(row: &Row, codes: &mut [i16]) {
    match codes.first_chunk_mut() {
        Some(whole) => *whole = row.0,
        None => codes.copy_from_slice(&row.0[..codes.len()]),
    }
}

fn between(from: &Row, to: &Row, share: f32) -> Row {
    Group::from_fn(|at| {
        let (from, to) = (f32::from(from.0[at]), f32::from(to.0[at]));
        (from + share * (to - from)).round() as i16
    })
}

impl Mirror {
    /// What a tilted image gains with each frame, for `rows` that lead inwards from an end.
    fn tilt<'a>(self, rows: impl ExactSizeIterator<Item = &'a Row>) -> Option<Group<f32>> {
        let Self::Tilted(span) = self else {
            return None;
        };
        let middle = (rows.len().min(span) - 1) as f64 / 2.0;
        let mut sums = [0.0; GROUP];
        for (inward, row) in rows.take(span).enumerate() {
            for (sum, &code) in sums.iter_mut().zip(&row.0) {
                *sum += (middle - inward as f64) * f64::from(code);
            }
        }
        // Least squares over the whole span, so the unsure slope of a shorter stretch counts less.
        let squares = (span as f64).powi(3) / 12.0 - span as f64 / 12.0;
        Some(Group(sums.map(|sum| (2.0 * sum / squares) as f32)))
    }
}

/// The image of a row that lies so far `apart` from the `end`.
#[inline(always)]
fn reflected(end: &Row, inside: &Row, apart: usize, tilt: Option<&Group<f32>>) -> Row {
    match tilt {
        None => {
            Group::from_fn(|at| end.0[at].saturating_add(end.0[at].saturating_sub(inside.0[at])))
        }
        Some(tilt) => {
            Group::from_fn(|at| inside.0[at].saturating_add((tilt.0[at] * apart as f32) as i16))
        }
    }
}
