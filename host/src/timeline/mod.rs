//! Puts a recording's frames in time: the one account of segments, gaps and digital edges behind
//! every export, the plot and spike detection.
//!
//! [`walk`] divides the samples into [`Segment`]s. Within one, sample `n` lies `n` periods after
//! the first, because lost frames keep their places. [`DigitalLines`] then finds each segment's
//! edges. A *tick* is a timestamp of the device, carried on past the 48-bit wrap.

mod cutter;
mod digital;
#[allow(dead_code)]
mod filler;
mod jump;
#[allow(dead_code)]
mod machine;
mod part;
#[allow(dead_code)]
mod place;
mod source;
mod walk;

use std::fmt;
use std::ops::{ControlFlow, Range};

pub use digital::{DigitalLines, LineEvent};
pub use jump::MAX_WILD_FRAMES;
pub use machine::Timeline;
pub(crate) use part::lane_name;
pub use part::{Channels, ChannelsError, Part, channel_name};
pub use place::{Damage, Fault, Place};
pub use walk::walk;

use crate::frame::{Cadence, Frame, LaneId, TICKS_PER_SECOND};
use crate::recording::InputError;
use crate::stream::Block;

/// A longer gap is not filled, but starts a segment.
const MAX_GAP_TICKS: i64 = 10 * TICKS_PER_SECOND as i64;

/// The most segments in one walk.
pub const MAX_SEGMENTS: usize = 10_000;

/// Hears how many bytes of the samples stream have been read, and may stop the work.
pub type Progress<'a> = &'a mut dyn FnMut(u64) -> ControlFlow<()>;

/// Why a recording could not be put in time.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TimelineError {
    /// The input could not be read.
    #[error(transparent)]
    Input(#[from] InputError),
    /// No valid frame holds amplifier samples.
    #[error("{0} holds no amplifier samples: `kdi inspect` shows what it does hold")]
    NoSamples(String),
    /// The part lies past the end, or between two samples.
    #[error(
        "the chosen part holds no sample (the samples read span {0:.6} s): change --start or --duration"
    )]
    EmptyPart(f64),
    /// A chosen channel is not among a segment's.
    #[error("{channel} is not in the recording, which at {seconds:.3} s has channels 0-{} ({first} to {last})", count - 1)]
    NoSuchChannel {
        /// The index or name that was asked for.
        channel: String,
        /// Where the segment begins.
        seconds: f64,
        /// How many channels it has.
        count: usize,
        /// The name of its first.
        first: String,
        /// The name of its last.
        last: String,
    },
    /// There are more than [`MAX_SEGMENTS`].
    #[error(
        "the samples fall into more than {MAX_SEGMENTS} segments: check the timestamps with \
         `kdi inspect`, or take a part with --start and --duration"
    )]
    TooManySegments,
    /// The progress callback asked to stop.
    #[error("interrupted")]
    Interrupted,
}

/// Why a segment could not go on from the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Break {
    /// The stream was started again.
    NewRun,
    /// The cadence changed.
    Rate,
    /// The lanes changed.
    Lanes,
    /// A timestamp went back, or did not advance by a period.
    Disorder,
    /// More than 10 s are missing.
    LongGap,
    /// Filling one more gap would bury the real samples in filler.
    TooMuchFiller,
}

impl fmt::Display for Break {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NewRun => "a new run",
            Self::Rate => "a change of rate",
            Self::Lanes => "a change of lanes",
            Self::Disorder => "a timestamp out of order",
            Self::LongGap => "a gap over 10 s",
            Self::TooMuchFiller => "more loss than can be filled",
        })
    }
}

/// Evenly spaced samples of one set of lanes.
#[derive(Clone, Debug)]
pub struct Segment {
    /// Its place among the walk's segments, from 0.
    pub index: usize,
    /// What parts it from the segment before. The first has none.
    pub cause: Option<Break>,
    /// Segments with the same number here share a timebase, so that their ticks compare.
    pub run: usize,
    /// The frames' `run_id`.
    pub run_id: u16,
    /// The time from one sample to the next.
    pub cadence: Cadence,
    /// The lanes of its frames, chosen or not.
    pub lanes: Vec<LaneId>,
    /// The time of its first sample on the device's timebase.
    pub first_tick: i64,
    /// The number of its first sample, in periods from tick 0.
    pub first_number: u64,
    /// The time of its first sample from the recording's first, as [`Part::start`] counts it.
    pub start_seconds: f64,
    /// Its length so far, lost frames included.
    pub samples: u64,
    /// How many of those are lost frames.
    pub filled: u64,
    /// The frames lost right before it, if no earlier segment has them as its `lost_after`.
    pub lost_before: u64,
    /// The frames lost right after it, in a gap that is not filled.
    pub lost_after: u64,
    clock: cutter::Clock,
    /// The ticks of its run that the part takes in.
    bounds: Range<i64>,
}

impl Segment {
    /// The time of a sample on the device's timebase, rounded down.
    pub fn tick_of(&self, sample: u64) -> i64 {
        (self.first_tick).saturating_add(cutter::ticks_in(self.cadence, sample))
    }

    /// The seconds from its first sample to `tick`.
    pub fn seconds_to(&self, tick: i64) -> f64 {
        seconds(tick.saturating_sub(self.first_tick))
    }
}

/// What a walk meets next. Sample numbers count from the start of the segment.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    /// A segment starts. It has at least one sample.
    Begin {
        /// The indices of the part's channels, in the order asked for.
        channels: &'a [usize],
    },
    /// Verified frames, each with one well-shaped `rhd_matrix`.
    Frames {
        /// The number of the first.
        sample: u64,
        /// Its own timestamp.
        tick: i64,
        /// The frames.
        block: Block<'a>,
    },
    /// Lost frames.
    Gap {
        /// The number of the first.
        sample: u64,
        /// How many they are.
        frames: u64,
        /// The last good frame.
        held: Frame<'a>,
    },
    /// The segment is complete.
    End {
        /// The frame that follows at once, where only the part's end parts it from the segment.
        next: Option<Frame<'a>>,
    },
}

/// What a walk found in its part.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// Every segment. There is at least one.
    pub segments: Vec<Segment>,
    /// Sample frames that were lost, filled or not.
    pub lost_frames: u64,
    /// Digital frames that were lost, once [`DigitalLines`] has been through them.
    pub lost_digital_frames: u64,
    /// Whether bytes were rejected, passed over or cut short, or the device reported a drop.
    pub damaged: bool,
    /// Whether the samples stream carries digital sections too.
    carries_digital: bool,
}

impl Summary {
    /// Whether nothing was lost or damaged.
    pub fn is_clean(&self) -> bool {
        self.lost_frames == 0 && self.lost_digital_frames == 0 && !self.damaged
    }
}

fn seconds(ticks: i64) -> f64 {
    ticks as f64 / TICKS_PER_SECOND as f64
}

fn report(progress: Progress<'_>, position: u64) -> Result<(), TimelineError> {
    let go_on = progress(position).continue_value();
    go_on.ok_or(TimelineError::Interrupted)
}
