//! A summary's digital edges as users see them: in seconds, on lines from 1, and paired in pulses.

use super::{LineEvent, Summary};
use crate::frame::AdioDig;
use crate::signal::Segment;

/// A change of a digital line.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Edge {
    /// The index of its segment.
    pub segment: usize,
    /// Its time from the recording's first sample.
    pub seconds: f64,
    /// The line, from 1.
    pub line: u8,
    /// Whether it went from 0 to 1.
    pub rising: bool,
    /// Whether it was added because the line is high at the segment's start or end.
    pub implied: bool,
}

/// The time from a line's rise to its fall.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pulse {
    /// Where it begins.
    pub rise: Edge,
    /// Where it ends.
    pub fall: Edge,
}

impl Pulse {
    /// The time from its rise to its fall.
    pub fn duration_seconds(&self) -> f64 {
        self.fall.seconds - self.rise.seconds
    }
}

impl Summary {
    /// Every edge, by segment and time.
    pub fn edges(&self) -> impl Iterator<Item = Edge> {
        self.segments.iter().flat_map(|one| self.edges_of(one))
    }

    /// The edges of one of its segments, in order of time.
    pub(crate) fn edges_of(&self, segment: &Segment) -> impl Iterator<Item = Edge> {
        (self.lines[segment.index].iter()).filter_map(|event| match *event {
            LineEvent::Edge {
                tick,
                bit,
                rising,
                implied,
                ..
            } => Some(Edge {
                segment: segment.index,
                seconds: segment.seconds_at(tick),
                line: bit + 1,
                rising,
                implied,
            }),
            LineEvent::Gap { .. } => None,
        })
    }

    /// Every pulse, in the order of their rises.
    pub fn pulses(&self) -> Vec<Pulse> {
        let mut pulses = Vec::new();
        let mut latest = [0; AdioDig::MAX_LINES];
        for edge in self.edges() {
            let latest = &mut latest[usize::from(edge.line - 1)];
            if edge.rising {
                *latest = pulses.len();
                pulses.push(Pulse {
                    rise: edge,
                    fall: edge,
                });
            } else {
                pulses[*latest].fall = edge;
            }
        }
        pulses
    }
}
