//! Turns one stream's events into its report, for a file and for a recording in progress alike.

use std::collections::BTreeMap;

use super::report::{Damage, Gap, Line, MAX_LISTED, Segment, StreamReport};
use crate::extract::{self, Edges};
use crate::frame::{Frame, Kind};
use crate::recording::StreamTotals;
use crate::stream::{Block, Event};

#[derive(Default)]
pub(crate) struct Survey {
    report: StreamReport,
    segment: Option<Segment>,
    /// The frames of `segment`, lost ones included.
    periods: u64,
    /// Where the last valid frame ends.
    sound_end: u64,
    /// What is wrong with the bytes since `sound_end`.
    fault: Option<&'static str>,
    lines: LineCounter,
}

impl Survey {
    pub(crate) fn add(&mut self, event: &Event) {
        match *event {
            Event::Frames(block) => {
                self.pass_sound(block.offset(), block.bytes().len() as u64);
                self.add_frames(&block);
            }
            Event::Reject(reject) => {
                let token = reject.reason.token();
                *self.report.rejected.entry(token).or_default() += 1;
                self.fault.get_or_insert(token);
            }
            Event::Skipped { bytes, .. } => self.report.resync_bytes += bytes,
            Event::UnknownFormat { offset, bytes, .. } => {
                self.pass_sound(offset, bytes);
                self.report.format_skipped += 1;
            }
        }
    }

    /// Completes the report on a file of `bytes`, with what its recorder knew beyond them.
    pub(crate) fn finish(
        mut self,
        bytes: u64,
        tail_bytes: u64,
        recorded: Option<StreamTotals>,
    ) -> StreamReport {
        self.pass_sound(bytes - tail_bytes, 0);
        self.add_damage(bytes - tail_bytes, tail_bytes, "cut_frame");
        if let Some(recorded) = recorded {
            self.add_damage(bytes, recorded.bytes.saturating_sub(bytes), "missing");
            self.add_gap_at_start(recorded.lost_at_start);
            if recorded.lost_at_end > 0 || (recorded.any_loss() && self.report.gap_count == 0) {
                self.add_gap(bytes, recorded.lost_at_end, false);
            }
        }
        self.close_segment();
        StreamReport {
            bytes,
            tail_bytes,
            moved_lines: self.lines.moved(),
            ..self.report
        }
    }

    fn pass_sound(&mut self, offset: u64, bytes: u64) {
        let reason = self.fault.take().unwrap_or("noise");
        // A frame may share its first bytes with the one before.
        self.add_damage(
            self.sound_end,
            offset.saturating_sub(self.sound_end),
            reason,
        );
        self.sound_end = self.sound_end.max(offset + bytes);
    }

    fn add_frames(&mut self, block: &Block) {
        let (first, frames) = (block.first(), block.len() as u64);
        let before = block.continuity();
        let unknown = first.sections().filter(|one| one.kind().name().is_none());
        self.report.frames += frames;
        self.report.unknown_kind += unknown.count() as u64 * frames;
        self.report.early_frames += u64::from(before.early);
        if before.lost > 0 || before.words_dropped {
            self.add_gap(block.offset(), before.lost, before.words_dropped);
        }
        if let Some(cause) = self.cause_of_break(block) {
            self.close_segment();
            self.open_segment(block, cause);
        }
        // A frame without sections has no cadence, and takes no time.
        if let (Some(segment), Some(_)) = (&mut self.segment, first.cadence()) {
            segment.frames += frames;
            self.advance(frames);
        }
        self.lines.add(block);
    }

    fn cause_of_break(&self, block: &Block) -> Option<&'static str> {
        let (first, before) = (block.first(), block.continuity());
        let Some(segment) = &self.segment else {
            let is_first = self.report.segment_count == 0;
            return Some(if is_first { "start" } else { "new_run" });
        };
        let same = |kind, ids: &[u16]| ids_of(first, kind).eq(ids.iter().copied());
        let same_lanes = first.cadence().is_none()
            || same(Kind::RHD_MATRIX, &segment.lane_ids) && same(Kind::ADIO_DIG, &segment.line_ids);
        let causes = [
            (before.new_run, "new_run"),
            (before.cadence_changed, "rate_change"),
            (before.backwards, "time_went_back"),
            (!same_lanes, "lane_change"),
        ];
        causes
            .into_iter()
            .find_map(|(applies, cause)| applies.then_some(cause))
    }

    fn open_segment(&mut self, block: &Block, cause: &'static str) {
        let first = block.first();
        let Some(cadence) = first.cadence() else {
            return;
        };
        self.periods = 0;
        self.lines.levels = None;
        self.report.segment_count += 1;
        self.report.rate_hz.get_or_insert(cadence.rate_hz());
        self.segment = Some(Segment {
            cause,
            offset: block.offset(),
            start_seconds: self.report.duration_seconds,
            duration_seconds: 0.0,
            frames: 0,
            run_id: first.header().run_id,
            first_timestamp: first.timestamp(),
            rate_hz: cadence.rate_hz(),
            tick_num: cadence.tick_num(),
            tick_den: cadence.tick_den(),
            lane_ids: ids_of(first, Kind::RHD_MATRIX).collect(),
            line_ids: ids_of(first, Kind::ADIO_DIG).collect(),
        });
    }

    fn close_segment(&mut self) {
        if let Some(segment) = self.segment.take() {
            list(&mut self.report.segments, segment);
        }
    }

    /// Time comes from a count of periods, so that rounding cannot build up over hours.
    fn advance(&mut self, periods: u64) {
        if let Some(segment) = &mut self.segment {
            self.periods = self.periods.saturating_add(periods);
            segment.duration_seconds = self.periods as f64 / segment.rate_hz;
            self.report.duration_seconds = segment.start_seconds + segment.duration_seconds;
        }
    }

    fn add_gap(&mut self, offset: u64, lost_frames: u64, words_dropped: bool) {
        let report = &mut self.report;
        let gap = Gap {
            offset,
            start_seconds: report.duration_seconds,
            lost_frames,
            words_dropped,
        };
        report.gap_count += 1;
        report.lost_frames = report.lost_frames.saturating_add(lost_frames);
        list(&mut report.gaps, gap);
        self.advance(lost_frames);
    }

    /// It takes no time, which counts from the first frame. That frame may have told of it too.
    fn add_gap_at_start(&mut self, lost_frames: u64) {
        let report = &mut self.report;
        report.lost_frames = report.lost_frames.saturating_add(lost_frames);
        match report.gaps.first_mut() {
            _ if lost_frames == 0 => {}
            Some(gap) if gap.start_seconds == 0.0 => gap.lost_frames = lost_frames,
            _ => {
                let gap = Gap {
                    offset: 0,
                    start_seconds: 0.0,
                    lost_frames,
                    words_dropped: false,
                };
                report.gap_count += 1;
                report.gaps.insert(0, gap);
                report.gaps.truncate(MAX_LISTED);
            }
        }
    }

    fn add_damage(&mut self, offset: u64, bytes: u64, reason: &'static str) {
        if bytes > 0 {
            let damage = Damage {
                offset,
                bytes,
                start_seconds: self.report.duration_seconds,
                reason,
            };
            self.report.damage_count += 1;
            list(&mut self.report.damage, damage);
        }
    }
}

fn list<T>(listed: &mut Vec<T>, item: T) {
    if listed.len() < MAX_LISTED {
        listed.push(item);
    }
}

fn ids_of(frame: Frame, kind: Kind) -> impl Iterator<Item = u16> {
    let sections = frame.sections().filter(move |one| one.kind() == kind);
    sections.flat_map(|one| one.lane_ids()).map(|id| id.0)
}

/// Counts the edges of each digital line.
#[derive(Default)]
struct LineCounter {
    levels: Option<u16>,
    edges: BTreeMap<u16, u64>,
    words: Vec<u16>,
    /// Zeros: only the number of edges matters here.
    timestamps: Vec<u64>,
}

impl LineCounter {
    fn add(&mut self, block: &Block) {
        let Ok(lines) = block.first().adio_dig() else {
            return;
        };
        self.words.resize(block.len(), 0);
        self.timestamps.resize(block.len(), 0);
        extract::digital(block, &mut self.words).expect("the shape and the room were checked");
        let levels = self.levels.unwrap_or(lines.word());
        for edge in Edges::new(levels, &self.words, &self.timestamps) {
            if let Some(id) = lines.lane_id(edge.line.into()) {
                *self.edges.entry(id.0).or_default() += 1;
            }
        }
        self.levels = self.words.last().copied();
    }

    fn moved(self) -> Vec<Line> {
        let counted = self.edges.into_iter();
        counted
            .map(|(line_id, edges)| Line { line_id, edges })
            .collect()
    }
}
