//! The files of a recording: its description, the bytes of its streams, and their indexes.

pub(crate) mod compressed;
mod events;
mod index_file;
mod lock;
mod metadata;
mod positioned;
mod read_ahead;
mod stream_file;

pub use events::EventReader;
pub(crate) use events::host_decoder;
pub(crate) use index_file::{IndexLog, index_path, load_index, save_index};
pub(crate) use lock::{LOCK_FILE, RecorderLock};
pub use metadata::{End, FORMAT_VERSION, Instrument, Metadata, RecordedSettings, StreamTotals};
pub(crate) use stream_file::StreamFile;

use crate::contract::Stream;

/// What every frame begins with.
pub(crate) const ANCHOR: &[u8] = b"KVDF";

/// The name of a recording's description.
pub const METADATA_FILE: &str = "recording.json";
/// The name of a plain recording's samples stream.
pub const SAMPLES_FILE: &str = "samples.kdi";
/// The name of a plain recording's digital stream.
pub const DIGITAL_FILE: &str = "digital.kdi";

/// How a stream's bytes lie in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    Plain,
    Compressed,
}

impl Packing {
    pub(crate) fn file_name(self, stream: Stream) -> &'static str {
        match (self, stream) {
            (Self::Plain, Stream::Samples) => SAMPLES_FILE,
            (Self::Plain, Stream::Digital) => DIGITAL_FILE,
            (Self::Compressed, Stream::Samples) => "samples.kdz",
            (Self::Compressed, Stream::Digital) => "digital.kdz",
        }
    }

    /// The version of a recording with such streams. A plain one stays readable by every release.
    pub(crate) fn format_version(self) -> u64 {
        match self {
            Self::Plain => 1,
            Self::Compressed => 2,
        }
    }
}
