//! The list of lost frames, `gaps.csv`.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use crate::timeline::{Segment, Step};

/// Lost frames whose places were kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// The index of their segment.
    pub segment: usize,
    /// The index in it of the first.
    pub sample: u64,
    /// How many they are.
    pub frames: u64,
}

impl Gap {
    pub(super) fn of(segment: &Segment, step: Step) -> Option<Self> {
        let Step::Gap { sample, frames, .. } = step else {
            return None;
        };
        Some(Self {
            segment: segment.index,
            sample,
            frames,
        })
    }
}

/// The time of a sample as readers reckon it: its number over the rate.
pub(super) fn sample_seconds(segment: &Segment, sample: impl Into<i128>) -> f64 {
    (i128::from(segment.first_number) + sample.into()) as f64 / segment.cadence.rate_hz()
}

pub(super) struct GapList(BufWriter<File>);

impl GapList {
    pub(super) fn new(file: File) -> io::Result<Self> {
        let mut list = BufWriter::new(file);
        writeln!(
            list,
            "recording,first_sample,frames,start_s,duration_s,filled"
        )?;
        Ok(Self(list))
    }

    /// The frames that a step shows to be lost, as their first, their count, and whether filled.
    pub(super) fn loss(segment: &Segment, step: Step) -> Option<(i128, u64, bool)> {
        match step {
            Step::Begin { .. } if segment.lost_before > 0 => {
                Some((-i128::from(segment.lost_before), segment.lost_before, false))
            }
            Step::Gap { sample, frames, .. } => Some((sample.into(), frames, true)),
            Step::End { .. } if segment.lost_after > 0 => {
                Some((segment.samples.into(), segment.lost_after, false))
            }
            _ => None,
        }
    }

    /// Lists what the step shows to be lost. The list is flushed at the end of each segment.
    pub(super) fn note(&mut self, segment: &Segment, step: Step) -> io::Result<()> {
        if let Some((sample, frames, filled)) = Self::loss(segment, step) {
            writeln!(
                self.0,
                "{},{sample},{frames},{:.8},{:.8},{}",
                segment.index + 1,
                sample_seconds(segment, sample),
                frames as f64 / segment.cadence.rate_hz(),
                u8::from(filled),
            )?;
        }
        match step {
            Step::End { .. } => self.0.flush(),
            _ => Ok(()),
        }
    }
}
