//! A recording, as a page browses it. Its segments lie on one axis of time.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::columns::Flag;
use super::events::{Label, Lines};
use super::picture::Picture;
use super::protocol::{Filter, Landmark, Reply, Traces};
use super::pyramid::{self, Pyramid};
use super::tap::{Rows, push_rows};
use crate::error::{Error, ErrorKind};
use crate::progress::Progress;
use crate::recording::{Recording, Slice};
use crate::signal::{Channel, Probe, Samples, Segment, Signal, Verdict};
use crate::threads::lock;
use crate::timeline::{LineEvent, Summary};

/// A picture of fewer samples than this is always drawn from the samples themselves.
const FEW_SAMPLES: f64 = 16e6;
/// One of more than this never is.
const MANY_SAMPLES: f64 = 200e6;
const KEPT_PYRAMIDS: usize = 2;

pub(super) struct Stored {
    pub title: String,
    /// Those of every segment.
    pub channels: Vec<Channel>,
    pub probe: Option<Probe>,
    pub verdict: Verdict,
    segments: Arc<[Arc<dyn Rows>]>,
    /// Filled or not, in order.
    gaps: Vec<Range<f64>>,
    edges: Vec<f64>,
    lines: Lines,
    marks: Vec<Label>,
    bin_rows: u64,
    /// The most recently used is last.
    pyramids: Mutex<Vec<Arc<Pyramid>>>,
}

impl Stored {
    pub(super) fn new(recording: Recording, progress: Progress) -> Result<Self, Error> {
        let recording = Arc::new(recording);
        let (input, summary) = (recording.input(), recording.summary_with(progress)?);
        let path = input.path();
        if recording.segments().is_empty() {
            let why = format!("{} has no samples to show", path.display());
            return Err(Error::new(ErrorKind::NotFound, why));
        }
        let segments = recording
            .segments()
            .iter()
            .map(|segment| StoredRows::of(&recording, summary, segment));
        let segments: Arc<[_]> = segments.collect::<Result<_, _>>()?;
        let lanes = BTreeSet::from_iter(
            recording
                .segments()
                .iter()
                .flat_map(|one| one.lanes.clone()),
        );
        let marks = input.marks(recording.segments())?;
        let whole = 0.0..segments[segments.len() - 1].times().end;
        // A mark just outside the samples could not be scrolled to.
        let inside = |seconds: f64| seconds.min(whole.end - 1e-6).max(whole.start);
        let (lines, edges) = lines_and_edges(summary);
        let absolute = std::path::absolute(path)?;
        Ok(Self {
            title: absolute
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            channels: Channel::amplifiers(&Vec::from_iter(lanes), input.scale()),
            probe: input.probe()?,
            verdict: summary.verdict,
            gaps: gaps(summary),
            marks: Vec::from_iter(
                marks
                    .iter()
                    .map(|one| Label::new(inside(one.seconds), &one.mark.text)),
            ),
            bin_rows: pyramid::bin_rows(&segments),
            pyramids: Mutex::default(),
            segments,
            edges,
            lines,
        })
    }

    pub(super) fn rate_hz(&self) -> f64 {
        self.segments[0].signal().segment.rate_hz()
    }

    pub(super) fn facts(&self) -> Value {
        json!({
            "seconds": self.segments[self.segments.len() - 1].times().end,
            "lost_frames": self.verdict.lost_frames,
            "is_clean": self.verdict.is_clean(),
            "gaps": self.gaps.len(),
            "marks": self.marks.len(),
        })
    }

    /// The segment that holds a time, or else the next one, or else the last.
    pub(super) fn rows_at(&self, seconds: f64) -> &Arc<dyn Rows> {
        let index = self
            .segments
            .partition_point(|rows| rows.times().end <= seconds);
        &self.segments[index.min(self.segments.len() - 1)]
    }

    /// `pyramid` is the one that this page last used, which stays while the page does.
    pub(super) fn picture(
        &self,
        traces: &Traces,
        from: f64,
        pyramid: &mut Option<Arc<Pyramid>>,
    ) -> Result<Reply, Error> {
        let mut picture = Picture::new(traces, &self.channels, from)?;
        let times = picture.times.clone();
        let shown = |own: Range<f64>| own.end.min(times.end) - own.start.max(times.start);
        let in_view = self
            .segments
            .iter()
            .enumerate()
            .filter(|(_, rows)| shown(rows.times()) > 0.0);
        let samples = in_view.clone().map(|(_, rows)| {
            let Signal { segment, channels } = &**rows.signal();
            shown(rows.times()) * segment.rate_hz() * channels.len() as f64
        });
        let samples: f64 = samples.sum();
        for (index, rows) in in_view {
            let start = rows.times().start;
            if index > 0 {
                picture.columns.flag(start..start, Flag::SegmentStart);
            }
            let column_rows = traces.step() * rows.signal().segment.rate_hz();
            let is_coarse = 2.0 * column_rows >= self.bin_rows as f64;
            if picture.channels.is_empty() {
            } else if samples > if is_coarse { FEW_SAMPLES } else { MANY_SAMPLES } {
                let outline = self.pyramid(traces.filter, pyramid.take())?;
                pyramid.insert(outline).draw(index, &mut picture)?;
            } else {
                picture.draw(rows)?;
            }
        }
        let gaps = &self.gaps[self.gaps.partition_point(|gap| gap.end < times.start)..];
        for gap in gaps.iter().take_while(|gap| gap.start < times.end) {
            picture.columns.flag(gap.clone(), Flag::Lost);
        }
        Ok(picture.send(&self.lines, f64::INFINITY, self.marks.iter()))
    }

    fn pyramid(&self, filter: Filter, held: Option<Arc<Pyramid>>) -> Result<Arc<Pyramid>, Error> {
        if let Some(held) = held.filter(|held| held.filter == filter) {
            return Ok(held);
        }
        let mut kept = lock(&self.pyramids);
        let pyramid = match kept.iter().position(|one| one.filter == filter) {
            Some(position) => kept.remove(position),
            None => Pyramid::start(&self.segments, filter)?,
        };
        if kept.len() == KEPT_PYRAMIDS {
            kept.remove(0);
        }
        kept.push(pyramid.clone());
        Ok(pyramid)
    }

    /// The time of the nearest landmark after `from`, or before it.
    pub(super) fn find(&self, landmark: Landmark, from: f64, forward: bool) -> Option<f64> {
        fn nearest<T>(all: &[T], time: fn(&T) -> f64, from: f64, forward: bool) -> Option<f64> {
            let index = match forward {
                true => all.partition_point(|one| time(one) <= from),
                false => all.partition_point(|one| time(one) < from).checked_sub(1)?,
            };
            all.get(index).map(time)
        }
        match landmark {
            Landmark::Gap => nearest(&self.gaps, |gap| gap.start, from, forward),
            Landmark::Mark => nearest(&self.marks, |mark| mark.seconds, from, forward),
            Landmark::Edge => nearest(&self.edges, |&edge| edge, from, forward),
        }
    }
}

fn gaps(summary: &Summary) -> Vec<Range<f64>> {
    let mut all = Vec::new();
    for segment in &summary.segments {
        let times = |first, frames: u64| {
            segment.seconds_of(first)..segment.seconds_of(frames.saturating_add(first))
        };
        all.extend((segment.lost_before > 0).then(|| times(0, 0)));
        all.extend(
            summary
                .gaps_of(segment.index)
                .iter()
                .map(|gap| times(gap.sample, gap.frames)),
        );
        all.extend(
            (segment.lost_after > 0).then(|| times(segment.samples - 1, segment.lost_after + 1)),
        );
    }
    all
}

fn lines_and_edges(summary: &Summary) -> (Lines, Vec<f64>) {
    let (mut lines, mut edges) = (Lines::default(), Vec::new());
    for (segment, events) in summary.segments.iter().zip(&summary.lines) {
        let mut levels = 0;
        lines.set(segment.start_seconds(), Some(0));
        for event in events {
            let seconds = segment
                .seconds_at(event.tick())
                .max(segment.start_seconds());
            match *event {
                LineEvent::Edge {
                    bit,
                    rising,
                    implied,
                    ..
                } => {
                    levels = levels & !(1 << bit) | u16::from(rising) << bit;
                    lines.set(seconds, Some(levels));
                    edges.extend((!implied).then_some(seconds));
                }
                LineEvent::Gap { tick, ticks, .. } => {
                    lines.set(seconds, None);
                    let end = segment.seconds_at(tick.saturating_add(ticks));
                    lines.set(end.max(seconds), Some(levels));
                }
            }
        }
    }
    edges.sort_by(f64::total_cmp);
    (lines, edges)
}

/// One segment of a recording.
struct StoredRows {
    recording: Arc<Recording>,
    signal: Arc<Signal>,
    gaps: Vec<Range<u64>>,
}

impl StoredRows {
    fn of(
        recording: &Arc<Recording>,
        summary: &Summary,
        segment: &Segment,
    ) -> Result<Arc<dyn Rows>, Error> {
        let gaps = summary.gaps_of(segment.index).iter();
        Ok(Arc::new(Self {
            recording: recording.clone(),
            signal: Arc::new(Signal {
                segment: segment.clone(),
                channels: recording.channels(segment.index)?,
            }),
            gaps: Vec::from_iter(gaps.map(|gap| gap.sample..gap.sample + gap.frames)),
        }))
    }
}

impl Rows for StoredRows {
    fn signal(&self) -> &Arc<Signal> {
        &self.signal
    }

    fn range(&self) -> Range<u64> {
        0..self.signal.segment.samples
    }

    fn is_live(&self) -> bool {
        false
    }

    fn fill(
        &self,
        rows: Range<u64>,
        columns: &[usize],
        samples: &mut Samples,
    ) -> Result<bool, Error> {
        let gaps = &self.gaps[self.gaps.partition_point(|gap| gap.end <= rows.start)..];
        push_rows(samples, rows.clone(), gaps.iter().cloned());
        let slice = Slice {
            segment: self.signal.segment.index,
            channels: Some(columns),
            ..Slice::of(rows)
        };
        self.recording
            .read(&slice, samples.codes_mut())
            .map(|_| true)
    }
}
