//! The events of Open Ephys Binary: the digital edges and the gaps, merged in order of time.

use std::path::Path;
use std::{fs, io};

use super::npy::Npy;
use super::open_ephys::ReaderClock;
use crate::frame::AdioDig;
use crate::timeline::{Gap, LineEvent};

/// The TTL line that is high while the samples are filler. Lines count from 1.
pub const GAP_LINE: u8 = AdioDig::MAX_LINES as u8 + 1;

/// Writes one segment's TTL folder.
pub(super) fn write(
    folder: &Path,
    clock: ReaderClock,
    gaps: &[Gap],
    lines: &[LineEvent],
) -> io::Result<()> {
    let gap_edges = gaps
        .iter()
        .flat_map(|gap| [gap.sample, gap.sample + gap.frames]);
    let mut edges = Vec::from_iter(gap_edges.map(|sample| (clock.of_sample(sample), GAP_LINE)));
    edges.extend(lines.iter().filter_map(|event| match *event {
        LineEvent::Edge { tick, line, .. } => Some((clock.of_tick(tick), line + 1)),
        LineEvent::Gap { .. } => None,
    }));
    edges.sort_by(|a, b| a.0.total_cmp(&b.0));

    fs::create_dir_all(folder)?;
    let mut states = Npy::create(&folder.join("states.npy"), "<i2")?;
    let mut sample_numbers = Npy::create(&folder.join("sample_numbers.npy"), "<i8")?;
    let mut timestamps = Npy::create(&folder.join("timestamps.npy"), "<f8")?;
    let mut full_words = Npy::create(&folder.join("full_words.npy"), "<u8")?;
    let mut levels = 0_u64;
    for (seconds, line) in edges {
        let bit = 1 << (line - 1);
        levels ^= bit;
        let sign = if levels & bit == 0 { -1 } else { 1 };
        states.push((sign * i16::from(line)).to_le_bytes())?;
        sample_numbers.push(((seconds * clock.rate_hz).round() as i64).to_le_bytes())?;
        timestamps.push(seconds.to_le_bytes())?;
        full_words.push(levels.to_le_bytes())?;
    }
    states.finish()?;
    sample_numbers.finish()?;
    timestamps.finish()?;
    full_words.finish()
}
