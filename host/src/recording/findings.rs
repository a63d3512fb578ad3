//! Joins the indexes of both streams with what the recorder knew. Every verdict on a recording is
//! made here.

use std::ops::Range;

use super::{Ending, Input};
use crate::contract::Stream;
use crate::store::StreamTotals;
use crate::timeline::{Damage, Fault, Horizon, Index, Summary, Window};

pub(super) struct Findings {
    pub samples: Index,
    /// `None` if the source had no digital stream.
    pub digital: Option<Index>,
    pub ending: Ending,
}

impl Findings {
    pub(super) fn of(input: &Input, samples: Index, digital: Option<Index>) -> Self {
        let totals = Stream::ALL.map(|stream| input.totals(stream));
        Self::new(samples, digital, totals, input.ending())
    }

    pub(super) fn new(
        mut samples: Index,
        mut digital: Option<Index>,
        totals: [Option<StreamTotals>; Stream::COUNT],
        ending: Ending,
    ) -> Self {
        add_recorded(&mut samples, totals[Stream::Samples as usize]);
        if let Some(digital) = &mut digital {
            add_recorded(digital, totals[Stream::Digital as usize]);
        }
        // A source without a digital stream leaves an empty file.
        let is_absent = |index: &Index| {
            index.segments.is_empty() && index.tail.is_empty() && !index.has_unplaced_loss
        };
        Self {
            samples,
            digital: digital.filter(|index| !is_absent(index)),
            ending,
        }
    }

    /// What lies in these ticks. If they cover everything, so do faults that have no time.
    pub(super) fn summary(&self, ticks: Range<i64>) -> Summary {
        let mut window = window(Window::WHOLE, self.ending, self.digital.as_ref());
        let is_read = self.samples.size.is_some();
        if !(is_read && ticks.start == 0 && window.end_of(&self.samples) <= ticks.end) {
            window.ticks = ticks;
        }
        let mut summary = Summary::of(&self.samples, self.digital.as_ref(), &window);
        summary.verdict.cut_short = matches!(self.ending, Ending::Failed | Ending::Killed);
        summary
    }
}

/// A recording that is still being written reaches only as far as its digital stream does.
pub(super) fn window(ticks: Range<i64>, ending: Ending, digital: Option<&Index>) -> Window {
    let growing = digital.filter(|_| ending == Ending::Growing);
    let horizon = growing.and_then(Horizon::of);
    Window { ticks, horizon }
}

/// Adds the losses that a stream's own bytes cannot show.
pub(super) fn add_recorded(index: &mut Index, totals: Option<StreamTotals>) {
    let Some(totals) = totals else {
        return;
    };
    if let Some(first) = index.segments.first_mut() {
        first.lost_before = totals.lost_at_start;
    }
    let Some(size) = index.size else {
        return;
    };
    if let Some(last) = index.segments.last_mut() {
        last.lost_after = totals.lost_at_end;
    }
    index.tail.extend((size < totals.bytes).then(|| Damage {
        offset: size,
        bytes: totals.bytes - size,
        fault: Fault::Missing,
    }));
    index.has_unplaced_loss = totals.any_loss() && index.lost_frames() == 0;
}
