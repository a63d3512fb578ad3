//! Finds the frames in which some of a group's channels peak.
//!
//! Peaks come at random, so a branch on them would often be mispredicted. Instead each place is
//! written to a list, which grows only if the place belongs there.

use fearless_simd::prelude::*;

use super::Sign;
use crate::dsp::stretch::Row;
use crate::dsp::vector::{Codes, codes};
use crate::simd::GROUP;

/// So many frames are passed over at once, if none is past a gate.
const BLOCK: usize = 4;

pub(super) struct PeakFinder {
    /// Where the blocks begin that need a closer look.
    blocks: Vec<u32>,
    peaks: Vec<(u32, Columns)>,
}

impl PeakFinder {
    pub(super) fn new(most_frames: usize) -> Self {
        Self {
            blocks: vec![0; most_frames / BLOCK + 1],
            peaks: vec![Default::default(); most_frames + 1],
        }
    }

    /// The places in `rows`, apart from the first and the last, where some channels peak past
    /// their `gates`.
    #[inline(always)]
    pub(super) fn find<S: Simd>(
        &mut self,
        simd: S,
        sign: Sign,
        rows: &[Row],
        gates: &Row,
    ) -> &[(u32, Columns)] {
        let (gates, blocks, peaks) = (
            codes(simd, gates),
            &mut self.blocks[..],
            &mut self.peaks[..],
        );
        let (whole, mut count) = (rows[1..rows.len() - 1].as_chunks::<BLOCK>().0, 0);
        for (block, start) in whole.iter().zip((0..).step_by(BLOCK)) {
            let (mut lowest, mut highest) = (codes(simd, &block[0]), codes(simd, &block[0]));
            for row in &block[1..] {
                (lowest, highest) = (lowest.min(codes(simd, row)), highest.max(codes(simd, row)));
            }
            let is_past = match sign {
                Sign::Negative => lowest.simd_lt(-gates),
                Sign::Positive => highest.simd_gt(gates),
                Sign::Both => lowest.simd_lt(-gates) | highest.simd_gt(gates),
            };
            blocks[count] = start;
            count += usize::from(is_past.any_true());
        }
        // The frames that fill no block.
        blocks[count] = (whole.len() * BLOCK) as u32;
        let mut found = 0;
        for &start in &blocks[..=count] {
            let around = rows[start as usize..].array_windows().take(BLOCK);
            for ([before, here, after], place) in around.zip(start + 1..) {
                let (before, here) = (heights(simd, sign, before), heights(simd, sign, here));
                let is_peak =
                    here.simd_gt(gates.max(before)) & here.simd_ge(heights(simd, sign, after));
                peaks[found] = (place, Columns(is_peak.to_bitmask() as u32));
                found += usize::from(peaks[found].1.0 != 0);
            }
        }
        &peaks[..found]
    }
}

/// How far `row` lies in the direction that counts.
#[inline(always)]
fn heights<S: Simd>(simd: S, sign: Sign, row: &Row) -> Codes<S> {
    match sign {
        Sign::Negative => codes(simd, row).saturating_neg(),
        Sign::Positive => codes(simd, row),
        Sign::Both => codes(simd, row).saturating_abs(),
    }
}

/// Some of a group's columns, as one bit each.
#[derive(Clone, Copy, Default)]
pub(super) struct Columns(pub u32);

impl Iterator for Columns {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let column = (self.0 != 0).then_some(self.0.trailing_zeros() as usize % GROUP)?;
        self.0 &= self.0 - 1;
        Some(column)
    }
}
