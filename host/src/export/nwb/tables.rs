//! The gaps, TTL pulses and marks of an NWB file. A table that would be empty is left out.

use rust_hdf5::{H5Group, HBool, Hdf5Error};

use super::objects::{Table, folder};
use crate::export::gaps::{self, Loss};
use crate::signal::PlacedMark;
use crate::timeline::{Pulse, Summary};

/// The name and the description of the column that counts a loss.
const LOST_FRAMES: [&str; 2] = ["lost_frames", "How many frames were lost"];
const LOST_ROWS: [&str; 2] = [
    "lost_rows",
    "How many rows of the decimated series lost any frame",
];

pub(super) fn write(
    root: &H5Group,
    summary: &Summary,
    marks: &[PlacedMark],
    is_decimated: bool,
) -> Result<(), Hdf5Error> {
    let segments = || summary.segments.iter();
    let lost = Vec::from_iter(
        segments().flat_map(|one| gaps::of_samples(summary, one).map(|gap| gap.loss)),
    );
    let about =
        "Lost frames. Samples in these times are filler: unless filtered, the last good frame";
    let count = if is_decimated { LOST_ROWS } else { LOST_FRAMES };
    write_losses(root, "invalid_times", about, count, &lost)?;
    let lost = Vec::from_iter(segments().flat_map(|one| gaps::of_lines(summary, one)));
    let about = "Times at which the TTL levels are unknown, so that a pulse may be missing";
    write_losses(root, "ttl_unknown", about, LOST_FRAMES, &lost)?;
    write_pulses(root, &summary.pulses())?;
    write_marks(root, marks)
}

fn write_losses(
    root: &H5Group,
    name: &str,
    about: &str,
    count: [&'static str; 2],
    losses: &[Loss],
) -> Result<(), Hdf5Error> {
    if losses.is_empty() {
        return Ok(());
    }
    let mut table = Table::new(
        &folder(root, "intervals")?,
        name,
        "TimeIntervals",
        about,
        losses.len(),
    )?;
    let each = || losses.iter();
    table.numbers(
        "start_time",
        "The start in seconds",
        each().map(|it| it.start_seconds),
    )?;
    let stops = each().map(|it| it.start_seconds + it.seconds);
    table.numbers("stop_time", "The end in seconds", stops)?;
    table.numbers(count[0], count[1], each().map(|it| it.frames))?;
    table.finish()
}

fn write_pulses(root: &H5Group, pulses: &[Pulse]) -> Result<(), Hdf5Error> {
    if pulses.is_empty() {
        return Ok(());
    }
    let about = "The pulses on the digital inputs";
    let mut table = Table::new(
        &folder(root, "events")?,
        "ttl",
        "EventsTable",
        about,
        pulses.len(),
    )?;
    let each = || pulses.iter();
    table.numbers("timestamp", "The rise", each().map(|it| it.rise.seconds))?;
    let lengths = each().map(Pulse::duration_seconds);
    table.numbers("duration", "The time until the fall", lengths)?;
    table.numbers(
        "line",
        "The TTL line, from 1",
        each().map(|it| it.rise.line),
    )?;
    table.numbers(
        "implied_rise",
        "The line was high already, and no rise was seen",
        each().map(|it| HBool::from(it.rise.implied)),
    )?;
    table.numbers(
        "implied_fall",
        "The line was still high, and no fall was seen",
        each().map(|it| HBool::from(it.fall.implied)),
    )?;
    table.finish()
}

fn write_marks(root: &H5Group, marks: &[PlacedMark]) -> Result<(), Hdf5Error> {
    if marks.is_empty() {
        return Ok(());
    }
    let about = "The notes that were made during the recording";
    let mut table = Table::new(
        &folder(root, "events")?,
        "marks",
        "EventsTable",
        about,
        marks.len(),
    )?;
    table.numbers(
        "timestamp",
        "When it was made",
        marks.iter().map(|it| it.seconds),
    )?;
    table.texts(
        "annotation",
        "Its text",
        marks.iter().map(|it| &it.mark.text),
    )?;
    table.finish()
}
