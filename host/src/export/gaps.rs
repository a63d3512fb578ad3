//! Where frames were lost, and the lists `gaps.csv` and `digital_gaps.csv`.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use crate::frame::TICKS_PER_SECOND;
use crate::signal::Segment;
use crate::timeline::{LineEvent, Summary};

/// Frames of either stream that are missing.
pub(super) struct Loss {
    pub frames: u64,
    pub start_seconds: f64,
    pub seconds: f64,
}

pub(super) struct SampleGap {
    pub loss: Loss,
    /// It is negative before the segment's start.
    first_sample: i128,
    is_filled: bool,
}

/// The frames of samples that were lost in and around `segment`.
pub(super) fn of_samples(summary: &Summary, segment: &Segment) -> impl Iterator<Item = SampleGap> {
    let before = (-i128::from(segment.lost_before), segment.lost_before, false);
    let after = (segment.samples.into(), segment.lost_after, false);
    let filled = summary.gaps_of(segment.index).iter();
    let filled = filled.map(|gap| (gap.sample.into(), gap.frames, true));
    let all = [before].into_iter().chain(filled).chain([after]);
    let all = all.filter(|&(_, frames, _)| frames > 0);
    all.map(|(first_sample, frames, is_filled)| SampleGap {
        loss: Loss {
            frames,
            start_seconds: segment.start_seconds() + first_sample as f64 / segment.rate_hz(),
            seconds: frames as f64 / segment.rate_hz(),
        },
        first_sample,
        is_filled,
    })
}

/// Where the digital levels of `segment` are unknown.
pub(super) fn of_lines(summary: &Summary, segment: &Segment) -> impl Iterator<Item = Loss> {
    let events = summary.lines[segment.index].iter();
    events.filter_map(|event| match *event {
        LineEvent::Gap {
            tick,
            ticks,
            frames,
        } => Some(Loss {
            frames,
            start_seconds: segment.seconds_at(tick),
            seconds: ticks as f64 / TICKS_PER_SECOND as f64,
        }),
        LineEvent::Edge { .. } => None,
    })
}

pub(super) fn write(file: File, summary: &Summary, segments: &[Segment]) -> io::Result<()> {
    let mut list = BufWriter::new(file);
    writeln!(
        list,
        "recording,first_sample,frames,start_s,duration_s,filled"
    )?;
    for segment in segments {
        for gap in of_samples(summary, segment) {
            let (recording, filled) = (segment.index + 1, u8::from(gap.is_filled));
            writeln!(
                list,
                "{recording},{},{},{filled}",
                gap.first_sample,
                cells(&gap.loss)
            )?;
        }
    }
    list.flush()
}

pub(super) fn write_digital(file: File, summary: &Summary, segments: &[Segment]) -> io::Result<()> {
    let mut list = BufWriter::new(file);
    writeln!(list, "recording,frames,start_s,duration_s")?;
    for segment in segments {
        for loss in of_lines(summary, segment) {
            writeln!(list, "{},{}", segment.index + 1, cells(&loss))?;
        }
    }
    list.flush()
}

fn cells(loss: &Loss) -> String {
    format!(
        "{},{:.8},{:.8}",
        loss.frames, loss.start_seconds, loss.seconds
    )
}
