//! Finds where each channel's filtered signal stops falling, below its gate.

use crate::simd::{GROUP, Group};

pub(super) struct Descents {
    /// The latest levels of each group that is watched. Other groups' are stale, but above the gates.
    levels: Vec<Group<f32>>,
    /// For each watched group, one bit for each channel that last fell, to below its gate.
    falling: Vec<Option<u32>>,
}

impl Descents {
    pub(super) fn new(channels: usize) -> Self {
        let mut descents = Self {
            levels: super::row(channels),
            falling: vec![None; channels.div_ceil(GROUP)],
        };
        descents.restart();
        descents
    }

    /// Forgets the signal, so that the next frame is no trough and shows none.
    pub(super) fn restart(&mut self) {
        self.levels.fill(Group([f32::NEG_INFINITY; GROUP]));
        self.falling.fill(Some(0));
    }

    pub(super) fn groups(&self) -> usize {
        self.falling.len()
    }

    /// Takes a group's next levels, and reports the channel and depth of each trough just passed.
    #[inline(always)]
    pub(super) fn follow(
        &mut self,
        group: usize,
        levels: &Group<f32>,
        gates: &Group<f32>,
        mut found: impl FnMut(usize, f32),
    ) {
        let mut any_below = false;
        for lane in 0..GROUP {
            any_below |= levels.0[lane] < gates.0[lane];
        }
        // Nearly always there is nothing to do.
        if !any_below && self.falling[group].is_none() {
            return;
        }
        let before = &mut self.levels[group];
        let fell = lower(levels, before);
        let mut ended = self.falling[group].unwrap_or(0) & !fell;
        while ended != 0 {
            let lane = ended.trailing_zeros() as usize;
            found(group * GROUP + lane, before.0[lane]);
            ended &= ended - 1;
        }
        self.falling[group] = any_below.then_some(fell & lower(levels, gates));
        *before = *levels;
    }
}

/// One bit for each channel on which `a` is lower than `b`.
#[inline(always)]
fn lower(a: &Group<f32>, b: &Group<f32>) -> u32 {
    let mut bits = 0;
    for lane in 0..GROUP {
        bits |= u32::from(a.0[lane] < b.0[lane]) << lane;
    }
    bits
}
