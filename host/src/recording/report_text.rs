//! A report as a person reads it.

use std::fmt::{self, Display, Formatter};

use super::{
    BadTimestamps, Ending, ListedDamage, ListedGap, ListedSegment, Metadata, MovedLine, Report,
    StreamReport,
};
use crate::contract::Stream;
use crate::dsp::channel_table;
use crate::frame::{LaneId, RhdMatrix};
use crate::signal::lane_names;

/// The most segments, gaps and damaged stretches that are shown.
const SHOWN: usize = 10;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut page = Page::default();
        if let Some(recording) = &self.recording {
            page.recording(recording, self.ending);
            page.notes(self);
            page.heading(recording.packing().file_name(Stream::Samples));
        }
        page.stream(&self.samples);
        if let (Some(recording), Some(digital)) = (&self.recording, &self.digital) {
            page.heading(recording.packing().file_name(Stream::Digital));
            page.stream(digital);
        }
        if let Some(channels) = &self.samples().channels {
            page.heading(&channel_table(channels));
        }
        f.write_str(&page.0.join("\n"))
    }
}

#[derive(Default)]
struct Page(Vec<String>);

impl Page {
    fn heading(&mut self, text: &str) {
        self.0.push(format!("\n{text}"));
    }

    fn row(&mut self, label: &str, text: impl Display) {
        // Text from a device or a file cannot pose as a row of its own.
        self.0
            .push(format!("{label:<10} {text}").replace('\n', "\\n"));
    }

    fn list<T>(&mut self, items: &[T], count: u64, describe: impl Fn(&T) -> String) {
        for item in items.iter().take(SHOWN) {
            self.row("", describe(item));
        }
        if count > SHOWN as u64 {
            self.row("", format_args!("and {} more", count - SHOWN as u64));
        }
    }

    fn recording(&mut self, facts: &Metadata, ending: Ending) {
        let device = &facts.device;
        let serial = device.serial.as_deref().unwrap_or("unknown");
        let identity = format!(
            "{}, serial {serial}, contract {}, gateware {}",
            device.link, device.contract, device.gateware_sha
        );
        self.row("device", identity);
        if let Ok(time) = jiff::Timestamp::try_from(facts.start_time) {
            let local = time.to_zoned_datetime(jiff::tz::TimeZone::system());
            self.row("started", local.strftime("%F %T %:z"));
        }
        if let (Some(line), Some(seconds)) = (facts.settings.trigger_line, facts.trigger_seconds) {
            self.row("trigger", format_args!("line {line}, at {seconds:.6} s"));
        }
        let Some(end) = &facts.end else {
            let unclosed = match ending {
                Ending::Growing => "not yet: it is still being recorded",
                _ => "not closed: its recorder was killed, or the power was cut",
            };
            return self.row("ended", unclosed);
        };
        if let Some(error) = &end.error {
            self.row("ended", format_args!("early: {error}"));
        }
        for (name, totals) in [("samples", end.samples), ("digital", end.digital)] {
            if totals.device_overrun {
                self.row(
                    "overrun",
                    format_args!("{name}: the device's buffer overflowed"),
                );
            }
            if totals.host_dropped_frames > 0 {
                let frames = counted(totals.host_dropped_frames, "frame");
                let dropped = format!("{name}: the host's buffer overflowed by {frames}");
                self.row("overrun", dropped);
            }
        }
    }

    fn notes(&mut self, report: &Report) {
        for (index, (key, value)) in report.meta.iter().enumerate() {
            self.row(
                if index == 0 { "meta" } else { "" },
                format_args!("{key}={value}"),
            );
        }
        if !report.marks.is_empty() {
            self.row("marks", report.marks.len());
            // A closed loop's many commands must not bury what people wrote.
            let mut marks = Vec::from_iter(&report.marks);
            marks.sort_by_key(|one| one.mark.text.starts_with("adio."));
            self.list(&marks, marks.len() as u64, |one| {
                format!("at {:.6} s: {}", one.seconds, one.mark.text)
            });
        }
    }

    fn stream(&mut self, stream: &StreamReport) {
        let bytes = counted(stream.bytes, "byte");
        self.row("frames", format_args!("{} in {bytes}", stream.frames));
        self.row("duration", format_args!("{:.3} s", stream.duration_seconds));
        match stream.segments.as_slice() {
            [] => {}
            [only] => self.only_segment(only),
            several => {
                self.row("segments", stream.segment_count);
                self.list(several, stream.segment_count, segment);
            }
        }
        let has_lines = stream.segments.iter().any(|one| !one.line_ids.is_empty());
        if has_lines && stream.moved_lines.is_empty() {
            self.row("moved", "no line");
        }
        for (index, moved) in stream.moved_lines.iter().enumerate() {
            self.row(if index == 0 { "moved" } else { "" }, line(moved));
        }
        self.loss(stream);
        self.damage(stream);
        if stream.bad_timestamps > 0 {
            let frames = counted(stream.bad_timestamps, "bad timestamp");
            self.row(
                "time",
                format_args!("{frames}; the frames keep their places"),
            );
            let places = &stream.bad_timestamp_places;
            self.list(places, 0, bad_timestamps);
            // Only the frames are counted exactly, and not their places.
            let shown: u64 = places.iter().take(SHOWN).map(|one| one.frames).sum();
            if stream.bad_timestamps > shown {
                let rest = counted(stream.bad_timestamps - shown, "more frame");
                self.row("", format_args!("and {rest}"));
            }
        }
        let oddities = [
            (stream.format_skipped, "frame", "of an unknown format"),
            (stream.unknown_kind, "section", "of an unknown kind"),
            (
                stream.early_frames,
                "frame",
                "early by half a period or more",
            ),
        ];
        for (count, noun, what) in oddities.into_iter().filter(|oddity| oddity.0 > 0) {
            self.row("note", format_args!("{} {what}", counted(count, noun)));
        }
    }

    fn only_segment(&mut self, only: &ListedSegment) {
        let period = match only.tick_den {
            1 => only.tick_num.to_string(),
            den => format!("{}/{den}", only.tick_num),
        };
        let rate = format!("{:.2} Hz ({period} ticks a frame)", only.rate_hz);
        self.row("rate", rate);
        if !only.lane_ids.is_empty() {
            let lanes = only.lane_ids.len();
            let channels = lanes * RhdMatrix::CHANNELS_PER_LANE;
            let names = lane_names(&Vec::from_iter(only.lane_ids.iter().copied().map(LaneId)));
            self.row(
                "lanes",
                format_args!("{lanes} ({channels} channels): {names}"),
            );
        }
        if !only.line_ids.is_empty() {
            self.row("lines", only.line_ids.len());
        }
    }

    fn loss(&mut self, stream: &StreamReport) {
        if stream.gap_count == 0 {
            return self.row("lost", "nothing");
        }
        let frames = counted(stream.lost_frames, "frame");
        let gaps = counted(stream.gap_count, "gap");
        self.row("lost", format_args!("{frames} in {gaps}"));
        self.list(&stream.gaps, stream.gap_count, gap);
    }

    fn damage(&mut self, stream: &StreamReport) {
        if stream.damage_count == 0 {
            return self.row("damage", "none");
        }
        let mut totals = vec![counted(stream.damage_count, "place")];
        let rejected = stream.rejected.iter();
        totals.extend(rejected.map(|(token, count)| format!("{count} {token}")));
        if stream.resync_bytes > 0 {
            totals.push(format!("{} skipped", counted(stream.resync_bytes, "byte")));
        }
        self.row("damage", totals.join(", "));
        self.list(&stream.damage, stream.damage_count, damage);
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn place(seconds: f64, offset: u64) -> String {
    format!("at {seconds:.6} s, byte {offset}")
}

fn segment(one: &ListedSegment) -> String {
    let width = match (one.lane_ids.len(), one.line_ids.len()) {
        (0, lines @ 1..) => counted(lines as u64, "line"),
        (lanes, _) => counted(lanes as u64, "lane"),
    };
    format!(
        "{}: {}, {:.3} s of {width} at {:.2} Hz",
        place(one.start_seconds, one.offset),
        one.cause.replace('_', " "),
        one.duration_seconds,
        one.rate_hz
    )
}

fn gap(one: &ListedGap) -> String {
    let size = match one.lost_frames {
        0 => "an unknown number of frames".to_owned(),
        frames if one.offset == 0 => format!("at least {}", counted(frames, "frame")),
        frames => counted(frames, "frame"),
    };
    let cause = if one.words_dropped {
        ", dropped by the device"
    } else {
        ""
    };
    format!("{}: {size}{cause}", place(one.start_seconds, one.offset))
}

fn damage(one: &ListedDamage) -> String {
    let bytes = counted(one.bytes, "byte");
    format!(
        "{}: {}, {bytes}",
        place(one.start_seconds, one.offset),
        one.reason
    )
}

fn bad_timestamps(one: &BadTimestamps) -> String {
    let frames = counted(one.frames, "frame");
    format!("{}: {frames}", place(one.start_seconds, one.offset))
}

fn line(one: &MovedLine) -> String {
    let edges = counted(one.edges, "edge");
    let (line, slot) = (one.line, LaneId(one.line_id).slot());
    format!("line {line} (slot {slot}): {edges}")
}
