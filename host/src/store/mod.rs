//! The files of a recording: its description, the bytes of its streams, and their indexes.

mod events;
mod index_file;
mod lock;
mod metadata;
mod stream_file;

pub use events::EventReader;
pub(crate) use events::host_decoder;
pub(crate) use index_file::{IndexLog, index_path, load_index, save_index};
pub(crate) use lock::RecorderLock;
pub use metadata::{End, FORMAT_VERSION, Instrument, Metadata, Settings, StreamTotals};
pub(crate) use stream_file::StreamFile;

use crate::contract::Stream;

/// The name of a recording's description.
pub const METADATA_FILE: &str = "recording.json";
/// The name of a recording's samples stream.
pub const SAMPLES_FILE: &str = "samples.kdi";
/// The name of a recording's digital stream.
pub const DIGITAL_FILE: &str = "digital.kdi";

pub(crate) fn file_name(stream: Stream) -> &'static str {
    match stream {
        Stream::Samples => SAMPLES_FILE,
        Stream::Digital => DIGITAL_FILE,
    }
}
