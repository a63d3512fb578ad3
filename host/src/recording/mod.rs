//! Recordings: a folder with each stream's bytes as they were received, and `recording.json`.
//!
//! A [`Recorder`] writes one. [`Input`] opens a recording, a bare capture or a pipe, and reads a
//! [`Part`] of it from start to end. [`Recording`] reads one at random.

mod backlog;
mod beginning;
mod convert;
mod cursor;
mod decimated;
mod disk;
mod filtered;
mod findings;
mod folder;
mod input;
mod length;
mod notes;
mod part;
mod pauses;
mod random;
mod recorder;
mod replay;
mod report;
mod report_text;
mod scale_watch;
mod scan;
mod session;
mod start;
mod status;
mod stream_writer;
mod survey;
mod track;
mod trigger;
mod upkeep;

pub use convert::{
    compress, compress_in_place, compress_to_writer, decompress, decompress_to_writer,
};
pub use filtered::Filled;
pub use folder::dated_folder;
pub use input::{Ending, Input};
pub use notes::{HostClock, Meta, set_probe, update_meta};
pub use part::{MAX_SEGMENTS, Part, PartReader};
pub use random::{Recording, Slice};
pub use recorder::{MAX_PRE_ROLL, RecordOptions, Recorder};
pub(crate) use replay::replay;
pub use report::{
    BadTimestamps, ListedDamage, ListedGap, ListedSegment, MAX_LISTED, MovedLine, Report,
    StreamReport,
};
#[cfg(feature = "view")]
pub(crate) use start::make_inputs;
pub use status::Status;

pub use crate::store::compressed::Sizes;
pub use crate::store::{
    DIGITAL_FILE, End, EventReader, FORMAT_VERSION, Instrument, METADATA_FILE, Metadata,
    RecordedSettings, SAMPLES_FILE, StreamTotals,
};
