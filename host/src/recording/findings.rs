//! Joins the indexes of both streams with what the recorder knew. Every verdict on a recording is
//! made here.

use std::ops::Range;

use super::{Ending, Input};
use crate::contract::Stream;
use crate::signal::ticks_in;
use crate::store::StreamTotals;
use crate::timeline::{Damage, Fault, Index, Summary, Window};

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
        for (index, totals) in [Some(&mut samples), digital.as_mut()]
            .into_iter()
            .zip(totals)
        {
            index
                .into_iter()
                .for_each(|index| add_recorded(index, totals));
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

    pub(super) fn summary(&self, ticks: Range<i64>) -> Summary {
        let last = self.samples.segments.last();
        let end = last.map(|last| last.elapsed_at(last.tick_of(last.samples)));
        let is_all = ticks.start == 0 && self.samples.size.is_some() && end <= Some(ticks.end);
        let ticks = if is_all { Window::WHOLE } else { ticks };
        let window = window(ticks, self.ending, self.digital.as_ref());
        let mut summary = Summary::of(&self.samples, self.digital.as_ref(), &window);
        summary.verdict.cut_short = matches!(self.ending, Ending::Failed | Ending::Killed);
        summary
    }
}

/// A recording that is still being written reaches only as far as its digital stream does.
pub(super) fn window(ticks: Range<i64>, ending: Ending, digital: Option<&Index>) -> Window {
    let growing = digital.filter(|_| ending == Ending::Growing);
    let horizon = growing.and_then(|digital| {
        let (segment, extent) = (digital.segments.last()?, digital.extents.last()?);
        let end = (extent.last_tick).saturating_add(ticks_in(segment.cadence, 1));
        Some((segment.run_id, end))
    });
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
