//! Finds the rising edge that starts a recording.
//!
//! An edge that comes before the pre-roll has filled is kept in reserve. With a pre-roll of 2 s:
//!
//! | edges, from the first sample | the recording starts at |
//! |---|---|
//! | 5 s | 3 s |
//! | 0.5, 1.5 and 2.5 s | 0.5 s, for the edge at 2.5 s |
//! | 0.5 and 9 s | 0 s, for the edge at 0.5 s, since no other came by 3 s |

use super::backlog::HeldChunk;
use crate::extract;
use crate::frame::{TICKS_PER_SECOND, ticks_between};

/// How long after the pre-roll has filled an edge in reserve still gives way to another.
pub(super) const GRACE_TICKS: i64 = TICKS_PER_SECOND as i64;

pub(super) struct Trigger {
    /// The line's bit in a word of levels.
    bit: u16,
    was_low: bool,
    has_watched: bool,
    /// Edges count from here on.
    earliest: u64,
    /// Edges have their whole pre-roll from this many ticks after `earliest` on. `None` once that
    /// time and the grace are over.
    filling: Option<i64>,
    in_reserve: Option<u64>,
    found: Option<u64>,
}

impl Trigger {
    /// `line` counts from 1.
    pub(super) fn new(line: u8, earliest: u64, filled_at: u64) -> Self {
        Self {
            bit: 1 << (line - 1),
            was_low: false,
            has_watched: false,
            earliest,
            filling: Some(ticks_between(earliest, filled_at).max(0)),
            in_reserve: None,
            found: None,
        }
    }

    /// Looks at the next piece of the digital stream.
    pub(super) fn watch(&mut self, piece: &HeldChunk) {
        if std::mem::replace(&mut self.has_watched, true)
            && piece.chunk.continuity.new_run
            && ticks_between(self.earliest, piece.chunk.timestamp) < -GRACE_TICKS
        {
            (self.filling, self.in_reserve) = (None, None);
        }
        let (mut levels, mut stamps) = (Vec::new(), Vec::new());
        piece.for_each_block(|block| {
            let at = levels.len();
            levels.resize(at + block.len(), 0);
            // Frames without the lines leave them low.
            let _ = extract::digital(block, &mut levels[at..]);
            stamps.extend(block.frames().map(|frame| frame.header().timestamp));
        });
        for ((frame, levels), stamp) in (0..).zip(levels).zip(stamps) {
            let is_low = levels & self.bit == 0;
            let rises = std::mem::replace(&mut self.was_low, is_low) && !is_low;
            if self.found.is_none() && (rises || self.filling.is_some()) {
                // The time that it was due is rounded, and its timestamp may be false.
                let due = piece.tick_of(frame);
                let is_true = ticks_between(due, stamp).abs() <= 1;
                self.step(if is_true { stamp } else { due }, rises);
            }
        }
    }

    fn step(&mut self, tick: u64, rises: bool) {
        let edge = rises.then_some(tick);
        match (self.filling, ticks_between(self.earliest, tick)) {
            (Some(_), ..0) => {}
            (Some(filling), waited) if waited < filling => {
                self.in_reserve = self.in_reserve.or(edge)
            }
            (Some(filling), waited) if waited > filling + GRACE_TICKS => {
                (self.filling, self.found) = (None, self.in_reserve.or(edge));
            }
            _ => self.found = edge,
        }
    }

    /// The edge that starts the recording, once that is certain.
    pub(super) fn found(&self) -> Option<u64> {
        self.found
    }

    /// The edge that starts the recording if no other comes.
    pub(super) fn best(&self) -> Option<u64> {
        self.found.or(self.in_reserve)
    }
}
