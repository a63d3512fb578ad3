//! The levels that the digital lines take in each column of a picture.

use super::COLUMNS;
use super::envelope::Envelope;
use crate::timeline::{LineEvent, Summary};

/// One word a column, with a bit for each line. A line that moves in a column is in both.
pub(super) struct Levels {
    pub high: Vec<u16>,
    pub low: Vec<u16>,
    /// Whether digital frames were lost in the column.
    pub lost: Vec<bool>,
}

impl Levels {
    pub(super) fn of(summary: &Summary, envelope: &Envelope) -> Self {
        let mut levels = Self {
            high: vec![0; COLUMNS],
            low: vec![0; COLUMNS],
            lost: vec![false; COLUMNS],
        };
        for (segment, &start) in summary.segments.iter().zip(&envelope.starts) {
            let length = segment.duration_seconds();
            let time = |tick| {
                start + (segment.seconds_at(tick) - segment.start_seconds()).clamp(0.0, length)
            };
            let (mut word, mut since, mut known_to_the_end) = (0, start, true);
            for &event in &summary.lines[segment.index] {
                match event {
                    LineEvent::Edge {
                        tick,
                        bit,
                        rising,
                        implied,
                        ..
                    } => {
                        levels.hold(word, envelope, since, time(tick));
                        (word, since) = (word ^ 1 << bit, time(tick));
                        known_to_the_end = rising || !implied;
                    }
                    LineEvent::Gap { tick, ticks, .. } => {
                        let (from, to) = (time(tick), time(tick.saturating_add(ticks)));
                        if to > from {
                            levels.lost[envelope.columns(from, to)].fill(true);
                        }
                    }
                }
            }
            if known_to_the_end {
                levels.hold(word, envelope, since, start + length);
            }
        }
        levels
    }

    fn hold(&mut self, word: u16, envelope: &Envelope, from: f64, to: f64) {
        for column in envelope.columns(from, to).filter(|_| to > from) {
            self.high[column] |= word;
            self.low[column] |= !word;
        }
    }

    /// The positions of the lines that are ever high.
    pub(super) fn active(&self) -> Vec<u32> {
        let ever = self.high.iter().fold(0, |all, word| all | word);
        (0..u16::BITS)
            .filter(|line| ever >> line & 1 == 1)
            .collect()
    }
}
