//! Lays a picture out: the heading, the signals, the TTL lines, the marks, the losses and
//! the time axis.

use std::ops::Range;

use super::COLUMNS;
use super::drawing::{Align, Area, Colour, Drawing, Extent, GREY, INK};
use super::envelope::Envelope;
use super::levels::Levels;
use super::marks::Marks;
use super::signals::Signals;
use crate::dsp::Filters;
use crate::timeline::Summary;

const LOSS: Colour = [200, 48, 48];
pub(super) const LOSS_SHADE: Colour = [252, 216, 212];
const TTL: Colour = [20, 120, 70];

const LEFT: f32 = 76.0;
const RIGHT: f32 = 92.0;
const TOP: f32 = 40.0;
const AXIS_HEIGHT: f32 = 50.0;
const TTL_PITCH: f32 = 18.0;
const CAPTION_PITCH: f32 = 18.0;
const SPACE: f32 = 10.0;

pub(super) fn draw(
    envelope: &Envelope,
    levels: &Levels,
    marks: &Marks,
    summary: &Summary,
    microvolts_per_code: f64,
    filters: &Filters,
) -> Drawing {
    let signals = Signals::new(envelope, microvolts_per_code);
    let lines = levels.active();
    let band = |y, height| Area::new(LEFT, y, COLUMNS as f32, height);
    let upper = band(TOP, signals.height());
    let lower = band(upper.bottom() + SPACE, lines.len() as f32 * TTL_PITCH);
    let labels = band(lower.bottom(), marks.height());
    let whole = band(TOP, labels.bottom() + 4.0 - TOP);
    let (steps, below) = (filters.steps(), whole.bottom() + AXIS_HEIGHT);
    let mut drawing = Drawing::new(
        (whole.right() + RIGHT) as usize,
        (below + steps.len() as f32 * CAPTION_PITCH) as usize,
    );

    let lost = envelope.losses();
    for area in stripes(upper, &lost) {
        drawing.fill(area, LOSS_SHADE);
        // The shade of a short gap is lost behind dense traces, and this mark above them is not.
        drawing.fill(Area::new(area.x, TOP - 7.0, area.width, 5.0), LOSS);
    }
    for area in stripes(lower, &levels.lost) {
        drawing.fill(area, LOSS_SHADE);
    }
    signals.draw(&mut drawing, upper, &lost);
    for (index, line) in lines.into_iter().enumerate() {
        let top = lower.y + index as f32 * TTL_PITCH;
        ttl_line(&mut drawing, levels, line, band(top + 3.5, TTL_PITCH - 7.0));
    }
    marks.draw_lines(&mut drawing, band(TOP, labels.y - TOP));
    marks.draw_labels(&mut drawing, labels);
    time_axis(&mut drawing, envelope, summary, whole);
    heading(&mut drawing, envelope.names.len(), summary, whole);
    for (line, step) in steps.iter().enumerate() {
        let y = below + line as f32 * CAPTION_PITCH;
        drawing.text(LEFT, y, Align::Left, step, GREY);
    }
    drawing
}

fn ttl_line(drawing: &mut Drawing, levels: &Levels, line: u32, area: Area) {
    let extents = levels.high.iter().zip(&levels.low).map(|(high, low)| {
        let (high, low) = (high >> line & 1 == 1, low >> line & 1 == 1);
        let y = |up| if up { area.y } else { area.bottom() };
        (high || low).then(|| (y(high), y(!low)))
    });
    curves(drawing, area.x, extents, TTL);
    let name = format!("line {}", line + 1);
    drawing.text(
        area.x - 8.0,
        area.y + area.height / 2.0,
        Align::Right,
        &name,
        TTL,
    );
}

/// Each segment gets an axis of its own, because time may jump between them.
fn time_axis(drawing: &mut Drawing, envelope: &Envelope, summary: &Summary, whole: Area) {
    for (segment, &start) in summary.segments.iter().zip(&envelope.starts) {
        let seconds = segment.duration_seconds();
        let area = Area {
            x: whole.x + envelope.x(start) as f32,
            width: envelope.x(seconds) as f32,
            ..whole
        };
        drawing.x_axis(
            area,
            segment.start_seconds()..segment.start_seconds() + seconds,
        );
        // A gap that is too long to draw to scale shows as a red line.
        if segment.lost_after > 0 || segment.index + 1 < summary.segments.len() {
            let line = Area::new(
                area.right().floor() - 1.0,
                TOP - 7.0,
                2.0,
                whole.height + 7.0,
            );
            drawing.fill(line, if segment.lost_after > 0 { LOSS } else { GREY });
        }
    }
    let middle = whole.x + whole.width / 2.0;
    drawing.text(
        middle,
        whole.bottom() + 36.0,
        Align::Centre,
        "time (s)",
        INK,
    );
}

fn heading(drawing: &mut Drawing, channels: usize, summary: &Summary, whole: Area) {
    let count =
        |count: u64, thing: &str| format!("{count} {thing}{}", if count == 1 { "" } else { "s" });
    let first = &summary.segments[0];
    let mut text = count(channels as u64, "channel");
    if summary
        .segments
        .iter()
        .all(|segment| segment.cadence == first.cadence)
    {
        text += &format!(" at {:.2} Hz", first.cadence.rate_hz());
    }
    if summary.segments.len() > 1 {
        text += &format!(", in {} segments", summary.segments.len());
    }
    drawing.text(whole.x, 16.0, Align::Left, &text, INK);
    let losses = [
        (summary.verdict.lost_frames, "lost frame"),
        (summary.verdict.lost_digital_frames, "lost digital frame"),
    ];
    let losses: Vec<_> = (losses.into_iter())
        .filter(|(frames, _)| *frames > 0)
        .map(|(frames, thing)| count(frames, thing))
        .collect();
    drawing.text(whole.right(), 16.0, Align::Right, &losses.join(", "), LOSS);
}

/// Draws a curve for each unbroken run of columns.
pub(super) fn curves(
    drawing: &mut Drawing,
    x: f32,
    extents: impl Iterator<Item = Option<Extent>>,
    colour: Colour,
) {
    let extents: Vec<_> = extents.collect();
    for run in runs(&extents, Option::is_some) {
        let start = x + run.start as f32;
        drawing.curve(
            start,
            extents[run].iter().flatten().copied().collect(),
            colour,
        );
    }
}

/// The parts of `area` whose columns are flagged.
fn stripes(area: Area, flags: &[bool]) -> impl Iterator<Item = Area> {
    runs(flags, |flag| *flag).map(move |run| Area {
        x: area.x + run.start as f32,
        width: run.len() as f32,
        ..area
    })
}

fn runs<T>(columns: &[T], inside: fn(&T) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    (columns.chunk_by(move |a, b| inside(a) == inside(b))).filter_map(move |run| {
        end += run.len();
        inside(&run[0]).then_some(end - run.len()..end)
    })
}
