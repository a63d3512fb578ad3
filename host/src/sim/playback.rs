//! A file of samples as the simulator's signal.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use super::truth::{CHANNELS, LANES};

const MAX_BYTES: u64 = 1 << 30;

/// Interleaved little-endian codes, played in a loop at one frame a row.
#[derive(Clone)]
pub struct Playback {
    bytes: Arc<Vec<u8>>,
    channels: usize,
}

impl Playback {
    pub fn load(path: &str, channels: usize) -> io::Result<Self> {
        // A pipe or a device has no length, so it is refused before it can block.
        let length = std::fs::metadata(path)?.len();
        if length == 0 || length > MAX_BYTES || length % (2 * channels as u64) != 0 {
            return Err(io::Error::other(format!(
                "its {length} bytes are not whole rows of {channels} i16 values, from one row to 1 GiB"
            )));
        }
        let mut bytes = vec![0; length as usize];
        File::open(path)?.read_exact(&mut bytes)?;
        let bytes = Arc::new(bytes);
        Ok(Self { bytes, channels })
    }

    /// The mask of the lanes that the file does not reach.
    pub fn unused_lanes(&self) -> u32 {
        let used = self.channels.div_ceil(CHANNELS) as u32;
        u32::MAX.unbounded_shl(used)
    }

    pub fn fill(&self, frame: u64, rows: &mut [[u16; LANES]]) {
        let (codes, _) = self.bytes.as_chunks::<2>();
        let row = (frame % (codes.len() / self.channels) as u64) as usize;
        rows.fill([0x8000; LANES]);
        let codes = &codes[row * self.channels..][..self.channels];
        for (index, code) in codes.iter().enumerate() {
            rows[index % CHANNELS][index / CHANNELS] = u16::from_le_bytes(*code) ^ 0x8000;
        }
    }
}

impl std::fmt::Debug for Playback {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} bytes of {} channels",
            self.bytes.len(),
            self.channels
        )
    }
}
