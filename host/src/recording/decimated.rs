//! Restates what a part holds in the rows that are left after decimation.

use crate::dsp::{Filters, origin};
use crate::error::Error;
use crate::timeline::{Gap, Summary};

/// The verdict still counts the device's frames, and digital events keep their times.
pub(super) fn summary(whole: Summary, filters: &Filters) -> Result<Summary, Error> {
    let factor = filters.factor() as u64;
    if factor <= 1 {
        return Ok(whole);
    }
    let mut summary = Summary {
        verdict: whole.verdict,
        line_lanes: whole.line_lanes.clone(),
        ..Summary::default()
    };
    for (old, lines) in whole.segments.iter().zip(&whole.lines) {
        let rows = filters.rows(old, 0..old.samples);
        if rows.is_empty() {
            continue;
        }
        let mut segment = filters.cut(old, rows.start, summary.segments.len())?;
        (segment.samples, segment.filled) = ((rows.end - rows.start) as u64, 0);
        segment.lost_before = old.lost_before.div_ceil(factor);
        segment.lost_after = old.lost_after.div_ceil(factor);
        let row_of = |sample: u64| (origin(old) + sample as i64) / factor as i64 - rows.start;
        let mut covered = 0;
        for gap in whole.gaps_of(old.index) {
            let start = row_of(gap.sample).max(covered) as u64;
            covered = row_of(gap.sample + gap.frames - 1) + 1;
            let frames = covered as u64 - start;
            segment.filled += frames;
            match summary
                .gaps
                .last_mut()
                .filter(|last| last.segment == segment.index)
            {
                Some(last) if last.sample + last.frames == start => last.frames += frames,
                _ if frames == 0 => {}
                _ => summary.gaps.push(Gap {
                    segment: segment.index,
                    sample: start,
                    frames,
                }),
            }
        }
        summary.lines.push(lines.clone());
        summary.segments.push(segment);
    }
    Ok(summary)
}
