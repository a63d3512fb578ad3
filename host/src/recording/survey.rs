//! Makes the report on a recording from its indexes.

use std::collections::{BTreeMap, BTreeSet};

use super::findings::Findings;
use super::report::{
    BadTimestamps, ListedDamage, ListedGap, ListedSegment, MAX_LISTED, MovedLine, Report,
    StreamReport,
};
use super::scan::Scan;
use super::{Ending, Input, Metadata};
use crate::contract::Stream;
use crate::error::Error;
use crate::extract::Edges;
use crate::frame::TIMESTAMP_MODULUS;
use crate::progress::Progress;
use crate::signal::{Break, Segment};
use crate::stream::{Block, Counters};
use crate::timeline::{Damage, Extent, Index, LineEvent, Summary, Window, partners};

impl Input {
    /// Reads and verifies every byte, without trusting an index. `visit` is shown each valid frame
    /// of the samples' file, and then of the digital stream's.
    pub fn survey(
        &self,
        progress: Progress,
        visit: &mut dyn FnMut(&Block) -> Result<(), Error>,
    ) -> Result<Report, Error> {
        let mut samples = Scan::new(self, Stream::Samples)?;
        let digital = self.metadata().map(|_| Scan::new(self, Stream::Digital));
        let digital = digital.transpose()?;
        samples.run(progress, visit)?;
        let size = samples.reader.position();
        let (samples, mut lines, counters) = samples.into_indexes();
        let mut files = vec![(size, counters)];
        if let Some(mut digital) = digital {
            digital.run(&mut |read| progress(size + read), visit)?;
            files.push((digital.reader.position(), digital.reader.counters()));
            lines = Some(digital.into_indexes().0);
        }
        let findings = Findings::of(self, samples, lines);
        let marks = self.marks(&findings.samples.segments)?;
        Ok(Report {
            meta: self.meta()?,
            marks,
            ..Report::new(self.metadata().cloned(), findings, &files)
        })
    }
}

impl Report {
    /// `files` has the size and the decoder's totals of each file.
    pub(super) fn new(
        recording: Option<Metadata>,
        mut findings: Findings,
        files: &[(u64, Counters)],
    ) -> Self {
        let lines = findings
            .digital
            .as_ref()
            .map(moved_lines)
            .unwrap_or_default();
        let mut stream = Stream::Samples;
        // A capture of the digital stream alone is judged on its own clock.
        if recording.is_none()
            && findings.samples.segments.is_empty()
            && let Some(digital) = findings.digital.take()
        {
            (findings.samples, stream) = (digital, Stream::Digital);
        }
        let summary = findings.summary(Window::WHOLE);
        let is_growing = findings.ending == Ending::Growing;
        let mut samples = StreamReport::of(&findings.samples, stream, files[0], is_growing);
        let mut verdict = summary.verdict;
        verdict.damaged |= samples.frames == 0 && !is_growing;
        let mut digital = files.get(1).map(|&file| {
            let absent = Index::default();
            let index = findings.digital.as_ref().unwrap_or(&absent);
            StreamReport::of_digital(index, &findings.samples, &summary, file, is_growing)
        });
        if let (None, Some(index)) = (&digital, &findings.digital) {
            let line_ids = index.segments.first().map(ids).unwrap_or_default();
            (samples.segments.iter_mut()).for_each(|one| one.line_ids.clone_from(&line_ids));
        }
        digital.as_mut().unwrap_or(&mut samples).moved_lines = lines;
        Self {
            recording,
            ending: findings.ending,
            verdict,
            meta: Default::default(),
            marks: Vec::new(),
            samples,
            digital,
        }
    }
}

impl StreamReport {
    fn of(
        index: &Index,
        stream: Stream,
        (bytes, counters): (u64, Counters),
        is_growing: bool,
    ) -> Self {
        let rejects = counters.rejects().filter(|&(_, count)| count > 0);
        let is_early = |pair: &&[Segment]| {
            pair[1].cause == Some(Break::Disorder) && pair[1].run == pair[0].run
        };
        let mut report = Self {
            bytes,
            frames: counters.frames,
            lost_frames: index.lost_frames(),
            rejected: rejects.map(|(why, count)| (why.token(), count)).collect(),
            resync_bytes: counters.resync_bytes,
            unknown_kind: counters.unknown_kind,
            format_skipped: counters.format_skipped,
            tail_bytes: if is_growing { 0 } else { counters.tail_bytes },
            early_frames: index.segments.windows(2).filter(is_early).count() as u64,
            rate_hz: index.segments.first().map(Segment::rate_hz),
            segment_count: index.segments.len() as u64,
            ..Self::default()
        };
        // The time that the frames so far have reached.
        let mut reached = index.segments.first().map_or(0.0, Segment::start_seconds);
        let began = reached;
        for extent in &index.extents {
            let segment = &index.segments[extent.segment];
            let mut lost = extent.lost;
            if extent.sample == 0 {
                lost = lost.saturating_add(segment.lost_before);
                list(
                    &mut report.segments,
                    ListedSegment::of(segment, stream, extent.offset),
                );
            }
            report.add_damage(extent.damage, reached);
            if lost > 0 || extent.words_dropped {
                report.add_gap(extent.offset, reached, lost, extent.words_dropped);
            }
            if extent.bad_timestamps {
                report.bad_timestamps += extent.frames;
                let (offset, frames) = (extent.offset, extent.frames);
                let start_seconds = segment.seconds_of(extent.sample);
                let listed = BadTimestamps {
                    offset,
                    start_seconds,
                    frames,
                };
                list(&mut report.bad_timestamp_places, listed);
            }
            reached = segment.seconds_of(extent.samples().end);
        }
        (index.tail.iter()).for_each(|&damage| report.add_damage(Some(damage), reached));
        let lost_at_end = index.segments.last().map_or(0, |last| last.lost_after);
        if lost_at_end > 0 || index.has_unplaced_loss {
            report.add_gap(bytes, reached, lost_at_end, false);
        }
        let end = |last: &Segment| last.seconds_of(last.samples.saturating_add(lost_at_end));
        report.duration_seconds = (index.segments.last().map_or(0.0, end) - began).max(0.0);
        report
    }

    /// The digital stream on the clock of the samples, with the gaps that every export reports.
    fn of_digital(
        digital: &Index,
        samples: &Index,
        summary: &Summary,
        file: (u64, Counters),
        is_growing: bool,
    ) -> Self {
        let mut index = digital.clone();
        let partners = partners(&samples.segments, &digital.segments);
        let matched = samples.segments.iter().zip(&partners);
        let matched = matched.filter_map(|(own, partner)| Some((own, partner.as_ref()?)));
        // A digital segment takes its time from the first segment of the samples that has it.
        let mut untimed = BTreeSet::from_iter(0..index.segments.len());
        for (own, partner) in matched {
            for position in untimed.extract_if(partner.positions.clone(), |_| true) {
                let segment = &mut index.segments[position];
                segment.start_ticks =
                    own.elapsed_at(segment.first_tick.saturating_add(partner.shift));
            }
        }
        let mut report = Self::of(&index, Stream::Digital, file, is_growing);
        let own_gaps = std::mem::take(&mut report.gaps);
        (report.gap_count, report.lost_frames) = (0, summary.verdict.lost_digital_frames);
        let seconds_of = |extent: &Extent| index.segments[extent.segment].seconds_at(extent.tick);
        for (segment, events) in summary.segments.iter().zip(&summary.lines) {
            for &event in events {
                if let LineEvent::Gap { tick, frames, .. } = event {
                    let seconds = segment.seconds_at(tick);
                    let next = index.extents.get(
                        index
                            .extents
                            .partition_point(|one| seconds_of(one) <= seconds),
                    );
                    let offset = next.map_or(report.bytes, |next| next.offset);
                    report.add_gap(
                        offset,
                        seconds,
                        frames,
                        next.is_some_and(|next| next.words_dropped),
                    );
                }
            }
        }
        for gap in own_gaps.into_iter().filter(|gap| gap.lost_frames == 0) {
            report.add_gap(gap.offset, gap.start_seconds, 0, gap.words_dropped);
        }
        report
            .gaps
            .sort_by(|a, b| a.start_seconds.total_cmp(&b.start_seconds));
        report
    }

    fn add_gap(&mut self, offset: u64, start_seconds: f64, lost_frames: u64, words_dropped: bool) {
        self.gap_count += 1;
        list(
            &mut self.gaps,
            ListedGap {
                offset,
                start_seconds,
                lost_frames,
                words_dropped,
            },
        );
    }

    fn add_damage(&mut self, damage: Option<Damage>, start_seconds: f64) {
        if let Some(Damage {
            offset,
            bytes,
            fault,
        }) = damage
        {
            self.damage_count += 1;
            let reason = fault.token();
            list(
                &mut self.damage,
                ListedDamage {
                    offset,
                    bytes,
                    start_seconds,
                    reason,
                },
            );
        }
    }
}

impl ListedSegment {
    fn of(segment: &Segment, stream: Stream, offset: u64) -> Self {
        let (lane_ids, line_ids) = match stream {
            Stream::Samples => (ids(segment), Vec::new()),
            Stream::Digital => (Vec::new(), ids(segment)),
        };
        Self {
            cause: segment.cause.map_or("start", Break::token),
            offset,
            start_seconds: segment.start_seconds(),
            duration_seconds: segment.duration_seconds(),
            frames: segment.samples - segment.filled,
            run_id: segment.run_id,
            first_timestamp: segment.first_tick as u64 % TIMESTAMP_MODULUS,
            rate_hz: segment.rate_hz(),
            tick_num: segment.cadence.tick_num(),
            tick_den: segment.cadence.tick_den(),
            lane_ids,
            line_ids,
        }
    }
}

fn ids(segment: &Segment) -> Vec<u16> {
    segment.lanes.iter().map(|lane| lane.0).collect()
}

fn list<T>(listed: &mut Vec<T>, item: T) {
    if listed.len() < MAX_LISTED {
        listed.push(item);
    }
}

fn moved_lines(digital: &Index) -> Vec<MovedLine> {
    let mut counts = BTreeMap::new();
    for pair in digital
        .changes
        .windows(2)
        .filter(|pair| pair[0].segment == pair[1].segment)
    {
        let lanes = &digital.segments[pair[0].segment].lanes;
        for edge in Edges::new(pair[0].levels, &[pair[1].levels], &[0]) {
            if let Some(lane) = lanes.get(usize::from(edge.line)) {
                *counts.entry((edge.line + 1, lane.0)).or_default() += 1;
            }
        }
    }
    let moved = counts.into_iter();
    moved
        .map(|((line, line_id), edges)| MovedLine {
            line,
            line_id,
            edges,
        })
        .collect()
}
