//! The digital lines and the marks, in seconds from the first sample.

use std::collections::VecDeque;
use std::ops::Range;

use serde::Serialize;

/// A label shows no more of a mark than this many characters.
const MARK_CHARACTERS: usize = 200;
/// Marks that are closer together than this share of a picture are shown as one.
const MARK_SPACING: f64 = 1.0 / 300.0;

#[derive(Clone, Debug, Serialize)]
pub(super) struct Label {
    pub seconds: f64,
    text: String,
}

impl Label {
    pub(super) fn new(seconds: f64, text: &str) -> Self {
        let mut characters = text.chars();
        let mut text = String::from_iter(characters.by_ref().take(MARK_CHARACTERS));
        text.extend(characters.next().map(|_| '…'));
        Self { seconds, text }
    }
}

/// The marks that a picture of so many seconds has room for. `last` is the time of the last one shown.
pub(super) fn thin<'a>(
    marks: impl Iterator<Item = &'a Label>,
    seconds: f64,
    last: &mut f64,
) -> Vec<Label> {
    let has_room = |mark: &&Label| {
        let has_room = (mark.seconds - *last).abs() >= seconds * MARK_SPACING;
        *last = if has_room { mark.seconds } else { *last };
        has_room
    };
    marks.filter(has_room).cloned().collect()
}

/// The levels of all lines over time.
#[derive(Clone, Default)]
pub(super) struct Lines {
    /// Each time at which they changed, in order. `None` stands for unknown levels.
    changes: VecDeque<(f64, Option<u16>)>,
    /// A bit for each line that has ever been high.
    pub active: u16,
}

impl Lines {
    pub(super) fn set(&mut self, seconds: f64, levels: Option<u16>) {
        while self.changes.pop_back_if(|last| last.0 >= seconds).is_some() {}
        self.changes.push_back((seconds, levels));
        self.active |= levels.unwrap_or(0);
    }

    pub(super) fn forget_before(&mut self, seconds: f64) {
        self.changes.drain(..self.index_at(seconds));
    }

    /// The lines that were high at some moment of a time, and those that were low.
    pub(super) fn during(&self, times: Range<f64>) -> [u16; 2] {
        let changes = self.changes.range(self.index_at(times.start)..);
        let levels = changes
            .take_while(|change| change.0 < times.end)
            .filter_map(|change| change.1);
        levels.fold([0; 2], |[high, low], levels| [high | levels, low | !levels])
    }

    /// The index of the change that holds at a time, or 0.
    fn index_at(&self, seconds: f64) -> usize {
        self.changes
            .partition_point(|change| change.0 <= seconds)
            .saturating_sub(1)
    }
}
