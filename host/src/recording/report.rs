//! What a recording holds, and where its gaps and damage are.
//!
//! The fields are the keys of `kdi inspect --json`.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::{Ending, Meta, Metadata};
use crate::dsp::ChannelReport;
use crate::signal::{PlacedMark, Verdict};

/// The most segments, gaps and damaged stretches that a report lists. The counts are exact.
pub const MAX_LISTED: usize = 1000;

/// What a recording or a capture holds. It serializes as `kdi inspect --json` and displays as
/// `kdi inspect`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// Its `recording.json`, unless it is a bare capture.
    pub recording: Option<Metadata>,
    /// How it ended.
    pub ending: Ending,
    /// What is missing or wrong. An export of all of it finds the same.
    pub verdict: Verdict,
    /// What the user has said about the experiment.
    pub meta: Meta,
    /// All its marks.
    pub marks: Vec<PlacedMark>,
    pub(crate) samples: StreamReport,
    pub(crate) digital: Option<StreamReport>,
}

impl Report {
    /// The report on a recording's samples stream, or on a bare capture.
    pub fn samples(&self) -> &StreamReport {
        &self.samples
    }

    /// The report on a recording's digital stream.
    pub fn digital(&self) -> Option<&StreamReport> {
        self.digital.as_ref()
    }

    /// Whether anything is lost, damaged or cut short: see [`Verdict`].
    pub fn is_damaged(&self) -> bool {
        !self.verdict.is_clean()
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Capture<'a> {
            #[serde(flatten)]
            stream: &'a StreamReport,
            verdict: Verdict,
        }
        #[derive(Serialize)]
        struct Folder<'a> {
            recording: &'a Metadata,
            ending: Ending,
            verdict: Verdict,
            samples: &'a StreamReport,
            digital: &'a Option<StreamReport>,
            meta: &'a Meta,
            marks: &'a [PlacedMark],
        }

        let (stream, verdict) = (&self.samples, self.verdict);
        match &self.recording {
            None => Capture { stream, verdict }.serialize(serializer),
            Some(recording) => Folder {
                recording,
                ending: self.ending,
                verdict,
                samples: stream,
                digital: &self.digital,
                meta: &self.meta,
                marks: &self.marks,
            }
            .serialize(serializer),
        }
    }
}

/// What one file holds. Times are seconds from the recording's first sample.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StreamReport {
    /// The size of the file.
    pub bytes: u64,
    /// Valid frames.
    pub frames: u64,
    /// Frames that are missing, whether they were dropped or arrived damaged.
    pub lost_frames: u64,
    /// How many frames broke each of the contract's rules, for the rules that were broken.
    pub rejected: BTreeMap<&'static str, u64>,
    /// Bytes passed over in the search for a frame, those of damaged frames included.
    pub resync_bytes: u64,
    /// Sections of a kind that this release does not know.
    pub unknown_kind: u64,
    /// Frames of a format that this release does not know.
    pub format_skipped: u64,
    /// Bytes of an unfinished frame at the end of the file.
    pub tail_bytes: u64,
    /// Frames that came no more than half a period after the one before.
    pub early_frames: u64,
    /// The time that the frames cover, lost ones included.
    pub duration_seconds: f64,
    /// The true rate of the first segment.
    pub rate_hz: Option<f64>,
    /// The number of segments.
    pub segment_count: u64,
    /// The first segments.
    pub segments: Vec<ListedSegment>,
    /// The number of gaps.
    pub gap_count: u64,
    /// The first gaps.
    pub gaps: Vec<ListedGap>,
    /// The number of damaged stretches.
    pub damage_count: u64,
    /// The first damaged stretches.
    pub damage: Vec<ListedDamage>,
    /// Frames whose timestamps were false. They keep their samples and their places.
    pub bad_timestamps: u64,
    /// The first stretches of those.
    pub bad_timestamp_places: Vec<BadTimestamps>,
    /// The digital lines that changed level, by id.
    pub moved_lines: Vec<MovedLine>,
    /// Each amplifier channel, if they were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channels: Option<Vec<ChannelReport>>,
}

/// A stretch of one run with one rate and one set of lanes. It may have gaps.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ListedSegment {
    /// Why it begins: `start`, `new_run`, `rate_change`, `lane_change`,
    /// `time_went_back`, `long_gap` or `too_much_loss`.
    pub cause: &'static str,
    /// Where it begins in the file.
    pub offset: u64,
    /// When it begins.
    pub start_seconds: f64,
    /// The time that it covers.
    pub duration_seconds: f64,
    /// Its valid frames.
    pub frames: u64,
    /// The device's number for the run.
    pub run_id: u16,
    /// The timestamp of its first frame, in the device's ticks.
    pub first_timestamp: u64,
    /// Frames a second, from the cadence that they declare.
    pub rate_hz: f64,
    /// The numerator of the exact period in ticks.
    pub tick_num: u32,
    /// The denominator of the exact period in ticks.
    pub tick_den: u16,
    /// The ids of its amplifier lanes.
    pub lane_ids: Vec<u16>,
    /// The ids of its digital lines.
    pub line_ids: Vec<u16>,
}

/// A place where frames are missing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ListedGap {
    /// Where the frame after the gap begins in the file, or the file's size if there is none.
    pub offset: u64,
    /// When the first missing frame was due.
    pub start_seconds: f64,
    /// The missing frames, or 0 if data was dropped and the timestamps cannot say how much.
    pub lost_frames: u64,
    /// Whether the frame after the gap says that the device dropped data.
    pub words_dropped: bool,
}

/// Bytes between valid frames that are not a valid frame.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ListedDamage {
    /// Where they begin in the file.
    pub offset: u64,
    /// The number of bytes.
    pub bytes: u64,
    /// The time reached by the frames before them.
    pub start_seconds: f64,
    /// The first reject token among them; else `noise`, `body_shape`, `cut_frame` for an unfinished
    /// last frame, or `missing` for bytes that `recording.json` counts and the file no longer has.
    pub reason: &'static str,
}

/// Frames in a row whose timestamps were false.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BadTimestamps {
    /// Where the first begins in the file.
    pub offset: u64,
    /// When it was due.
    pub start_seconds: f64,
    /// The number of frames.
    pub frames: u64,
}

/// A digital line that changed level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MovedLine {
    /// Its number, from 1.
    pub line: u8,
    /// Its lane id.
    pub line_id: u16,
    /// Its rising and falling edges.
    pub edges: u64,
}
