//! The event streams: the digital edges and the gaps as TTL, and the marks as messages.

use std::path::Path;
use std::{fs, io};

use super::npy::Npy;
use super::{AMPLIFIER, Place, ReaderClock};
use crate::export::Exported;
use crate::frame::AdioDig;
use crate::signal::{PlacedMark, Segment};
use crate::timeline::{LineEvent, Summary};

/// The TTL line that is high while the samples are filler. Lines count from 1.
pub const GAP_LINE: u8 = AdioDig::MAX_LINES as u8 + 1;

pub(super) const MESSAGES: &str = "MessageCenter";
/// The width that Open Ephys gives a message. A longer mark widens them all.
const MESSAGE_BYTES: usize = 513;

pub(super) fn write(
    root: &Path,
    place: Place,
    segment: &Segment,
    exported: &Exported,
) -> io::Result<()> {
    let folder = root.join(place.folder()).join("events");
    write_ttl(
        &folder.join(place.stream(AMPLIFIER)).join("TTL"),
        segment,
        &exported.summary,
    )?;
    write_messages(
        &folder.join(MESSAGES),
        segment,
        exported.marks_of(segment.index),
    )
}

fn write_ttl(folder: &Path, segment: &Segment, summary: &Summary) -> io::Result<()> {
    let clock = ReaderClock::of(segment);
    let gaps = summary.gaps_of(segment.index).iter();
    let gap_edges = gaps.flat_map(|gap| [gap.sample, gap.sample + gap.frames]);
    let mut edges = Vec::from_iter(gap_edges.map(|sample| (clock.of_sample(sample), GAP_LINE)));
    edges.extend(
        summary.lines[segment.index]
            .iter()
            .filter_map(|event| match *event {
                LineEvent::Edge { tick, bit, .. } => Some((clock.of_tick(tick), bit + 1)),
                LineEvent::Gap { .. } => None,
            }),
    );
    edges.sort_by(|a, b| a.0.total_cmp(&b.0));

    write_times(folder, clock, edges.iter().map(|&(seconds, _)| seconds))?;
    let mut states = Npy::create(&folder.join("states.npy"), "<i2")?;
    let mut full_words = Npy::create(&folder.join("full_words.npy"), "<u8")?;
    let mut levels = 0_u64;
    for (_, line) in edges {
        let bit = 1 << (line - 1);
        levels ^= bit;
        let sign = if levels & bit == 0 { -1 } else { 1 };
        states.push(&(sign * i16::from(line)).to_le_bytes())?;
        full_words.push(&levels.to_le_bytes())?;
    }
    states.finish()?;
    full_words.finish()
}

fn write_messages(folder: &Path, segment: &Segment, marks: &[PlacedMark]) -> io::Result<()> {
    let clock = ReaderClock::of(segment);
    let shift = clock.of_sample(0) - segment.start_seconds();
    write_times(folder, clock, marks.iter().map(|mark| mark.seconds + shift))?;
    let texts = marks.iter().map(|mark| mark.mark.text.as_bytes());
    let width = texts
        .clone()
        .map(<[u8]>::len)
        .fold(MESSAGE_BYTES, usize::max);
    let mut file = Npy::create(&folder.join("text.npy"), &format!("|S{width}"))?;
    for text in texts {
        let mut padded = text.to_vec();
        padded.resize(width, 0);
        file.push(&padded)?;
    }
    file.finish()
}

fn write_times(
    folder: &Path,
    clock: ReaderClock,
    times: impl Iterator<Item = f64>,
) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut sample_numbers = Npy::create(&folder.join("sample_numbers.npy"), "<i8")?;
    let mut timestamps = Npy::create(&folder.join("timestamps.npy"), "<f8")?;
    for seconds in times {
        sample_numbers.push(&((seconds * clock.rate_hz).round() as i64).to_le_bytes())?;
        timestamps.push(&seconds.to_le_bytes())?;
    }
    sample_numbers.finish()?;
    timestamps.finish()
}
