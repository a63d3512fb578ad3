//! The lists of lost frames, `gaps.csv` and `digital_gaps.csv`.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use crate::frame::TICKS_PER_SECOND;
use crate::signal::Segment;
use crate::timeline::{LineEvent, Summary};

/// Lists the frames of samples that were lost in and around `segments`.
pub(super) fn write_gaps(file: File, summary: &Summary, segments: &[Segment]) -> io::Result<()> {
    let mut list = BufWriter::new(file);
    writeln!(
        list,
        "recording,first_sample,frames,start_s,duration_s,filled"
    )?;
    for segment in segments {
        let before = (-i128::from(segment.lost_before), segment.lost_before, 0);
        let after = (segment.samples.into(), segment.lost_after, 0);
        let filled = summary.gaps_of(segment.index).iter();
        let filled = filled.map(|gap| (gap.sample.into(), gap.frames, 1));
        let all = [before].into_iter().chain(filled).chain([after]);
        for (sample, frames, is_filled) in all.filter(|&(_, frames, _)| frames > 0) {
            writeln!(
                list,
                "{},{sample},{frames},{:.8},{:.8},{is_filled}",
                segment.index + 1,
                segment.start_seconds() + sample as f64 / segment.rate_hz(),
                frames as f64 / segment.rate_hz(),
            )?;
        }
    }
    list.flush()
}

/// Lists where the digital levels are unknown.
pub(super) fn write_digital_gaps(file: File, summary: &Summary) -> io::Result<()> {
    let mut list = BufWriter::new(file);
    writeln!(list, "recording,frames,start_s,duration_s")?;
    for (segment, events) in summary.segments.iter().zip(&summary.lines) {
        for &event in events {
            if let LineEvent::Gap {
                tick,
                ticks,
                frames,
            } = event
            {
                let (start, length) = (
                    segment.seconds_at(tick),
                    ticks as f64 / TICKS_PER_SECOND as f64,
                );
                writeln!(
                    list,
                    "{},{frames},{start:.8},{length:.8}",
                    segment.index + 1
                )?;
            }
        }
    }
    list.flush()
}
