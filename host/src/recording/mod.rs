//! Recordings: a folder with each stream's bytes as they were received, and `recording.json`.
//!
//! A [`Recorder`] writes one. [`Input`] opens a recording or a bare capture, and its [`Reader`]s
//! decode the streams.

mod folder;
mod input;
mod metadata;
mod notes;
mod reader;
mod recorder;
mod replay;
mod session;
mod start;
mod track;

pub use input::{Input, InputError};
pub use metadata::{
    End, FORMAT_VERSION, Instrument, Metadata, MetadataError, Settings, StreamTotals,
};
pub use notes::{HostClock, Meta, set_probe, update_meta};
pub use reader::Reader;
pub use recorder::{RecordError, RecordOptions, Recorder, Status};
pub(crate) use replay::replay;

use crate::contract::Stream;
pub use crate::signal::Scale;

/// The name of a recording's description.
pub const METADATA_FILE: &str = "recording.json";
/// The name of a recording's samples stream.
pub const SAMPLES_FILE: &str = "samples.kdi";
/// The name of a recording's digital stream.
pub const DIGITAL_FILE: &str = "digital.kdi";

fn file_name(stream: Stream) -> &'static str {
    match stream {
        Stream::Samples => SAMPLES_FILE,
        Stream::Digital => DIGITAL_FILE,
    }
}
