//! Draws the channels: stacked traces, or a heat map when they are many.

use super::drawing::{Align, Area, BLUE, Colour, Drawing, Extent, GREY, INK, PAPER, round_up};
use super::envelope::Envelope;
use super::figure::{LOSS_SHADE, curves};
use super::{COLUMNS, MAX_TRACES};
use crate::signal::Extremes;

/// From quiet to loud, with lightness rising evenly.
const HEAT: [Colour; 5] = [
    [12, 14, 48],
    [38, 72, 140],
    [34, 148, 148],
    [150, 206, 84],
    [255, 244, 150],
];
/// A trace is cut off this many rows from its own, so that one railing channel hides few others.
const TRACE_LIMIT: f32 = 1.5;
/// Stands for the peak of a column without samples.
const NO_SAMPLE: f32 = -1.0;

/// One channel's microvolts above its median, by column.
type Row = Vec<Option<Extent>>;

pub(super) struct Signals<'a> {
    names: &'a [String],
    columns: Vec<Extremes>,
    breaks: Vec<bool>,
    microvolts_per_code: f32,
}

impl<'a> Signals<'a> {
    pub(super) fn new(envelope: &'a Envelope, microvolts_per_code: f64) -> Self {
        Self {
            names: &envelope.names,
            columns: envelope.extremes(),
            breaks: envelope.breaks(),
            microvolts_per_code: microvolts_per_code as f32,
        }
    }

    fn rows(&self) -> impl Iterator<Item = Row> {
        (0..self.names.len()).map(|channel| {
            let codes = |(least, greatest)| (f32::from(least), f32::from(greatest));
            let mut row: Row = (self.columns.iter())
                .map(|column| column.of(channel).map(codes))
                .collect();
            let middles = row
                .iter()
                .flatten()
                .map(|(least, greatest)| (least + greatest) / 2.0);
            let centre = quantile(middles.collect(), 0.5);
            let volts = |code| (code - centre) * self.microvolts_per_code;
            for extent in row.iter_mut().flatten() {
                *extent = (volts(extent.0), volts(extent.1));
            }
            join(&mut row, &self.breaks);
            row
        })
    }

    /// The pixels from one channel to the next.
    fn pitch(&self) -> f32 {
        let rows = self.names.len();
        let pitch = if rows > MAX_TRACES {
            (640 / rows).max(1)
        } else {
            (480 / rows).clamp(15, 200)
        };
        pitch as f32
    }

    pub(super) fn height(&self) -> f32 {
        self.pitch() * self.names.len() as f32
    }

    pub(super) fn draw(&self, drawing: &mut Drawing, area: Area, lost: &[bool]) {
        if self.names.len() > MAX_TRACES {
            self.heat_map(drawing, area, lost);
        } else {
            self.traces(drawing, area);
        }
    }

    fn traces(&self, drawing: &mut Drawing, area: Area) {
        // Nearly every channel fits its row, whatever the flat ones and the wildest do.
        let rows: Vec<_> = self.rows().collect();
        let peaks = rows
            .iter()
            .map(|row| row.iter().flatten().map(peak).fold(0.0, f32::max));
        let typical = quantile(peaks.filter(|&peak| peak > 0.0).collect(), 0.8).max(1.0);
        let pitch = self.pitch();
        let pixels_per_microvolt = 0.5 * pitch / typical;
        for (index, (row, name)) in rows.iter().zip(self.names).enumerate() {
            let middle = area.y + (index as f32 + 0.5) * pitch;
            let y = |microvolts: f32| {
                let rise = (microvolts * pixels_per_microvolt)
                    .clamp(-TRACE_LIMIT * pitch, TRACE_LIMIT * pitch);
                (middle - rise).clamp(area.y - 8.0, area.bottom() + 8.0)
            };
            let colour = [BLUE, INK][index % 2];
            let extents = row
                .iter()
                .map(|cell| cell.map(|(least, greatest)| (y(greatest), y(least))));
            curves(drawing, area.x, extents, colour);
            drawing.text(area.x - 8.0, middle, Align::Right, name, colour);
        }
        let microvolts = round_up(f64::from(
            pitch.clamp(24.0, 60.0) / 2.0 / pixels_per_microvolt,
        ));
        let length = microvolts as f32 * pixels_per_microvolt;
        let bar = Area::new(area.right() + 10.0, area.bottom() - length, 2.0, length);
        drawing.fill(bar, INK);
        drawing.text(
            bar.x + 7.0,
            bar.y + length / 2.0,
            Align::Left,
            &label(microvolts),
            INK,
        );
    }

    fn heat_map(&self, drawing: &mut Drawing, area: Area, lost: &[bool]) {
        let mut peaks = Vec::with_capacity(self.names.len() * COLUMNS);
        for row in self.rows() {
            peaks.extend(row.iter().map(|cell| cell.as_ref().map_or(NO_SAMPLE, peak)));
        }
        // A typical loud channel sets the scale, so that a few railing ones cannot darken the rest.
        let loud = peaks
            .chunks(COLUMNS)
            .map(|row| quantile(row.to_vec(), 0.995));
        let typical = quantile(loud.filter(|&peak| peak > 0.0).collect(), 0.9);
        let top = round_up(f64::from(typical.max(1.0)));
        let shades: Vec<_> = (0..=u8::MAX)
            .map(|shade| heat(f32::from(shade) / 255.0))
            .collect();
        let shades_per_microvolt = 255.0 / top as f32;
        let cells = peaks.chunks(COLUMNS).flat_map(|row| {
            row.iter().zip(lost).map(|(&peak, &lost)| match peak {
                NO_SAMPLE if lost => LOSS_SHADE,
                NO_SAMPLE => PAPER,
                _ => shades[usize::from((peak * shades_per_microvolt) as u8)],
            })
        });
        drawing.cells(area, COLUMNS, cells.collect());

        let pitch = self.pitch();
        let every = ((24.0 / pitch) as usize).next_power_of_two();
        for (index, name) in self.names.iter().enumerate().step_by(every) {
            let y = area.y + (index as f32 + 0.5) * pitch;
            drawing.fill(Area::new(area.x - 4.0, y.floor(), 4.0, 1.0), GREY);
            drawing.text(area.x - 8.0, y, Align::Right, name, INK);
        }
        let key = Area::new(area.right() + 10.0, area.y + 26.0, 12.0, 160.0);
        drawing.cells(key, 1, shades.into_iter().rev().collect());
        drawing.text(key.x, area.y + 8.0, Align::Left, "peak", INK);
        for (y, microvolts) in [
            (key.y, top),
            (key.y + key.height / 2.0, top / 2.0),
            (key.bottom(), 0.0),
        ] {
            drawing.text(key.right() + 5.0, y, Align::Left, &label(microvolts), INK);
        }
    }
}

/// With fewer samples than columns, neighbours are joined by a line, but not across a break.
fn join(row: &mut Row, breaks: &[bool]) {
    let mut before = None;
    for column in 0..row.len() {
        if let Some(right) = row[column]
            && let Some((from, left)) = before.replace((column, right))
            && !breaks[from + 1..column].contains(&true)
        {
            for (step, cell) in (1..).zip(&mut row[from + 1..column]) {
                let share = step as f32 / (column - from) as f32;
                let mix = |from: f32, to: f32| from + (to - from) * share;
                *cell = Some((mix(left.0, right.0), mix(left.1, right.1)));
            }
        }
    }
}

fn label(microvolts: f64) -> String {
    format!("{} µV", microvolts as f32)
}

fn peak(&(least, greatest): &Extent) -> f32 {
    greatest.max(-least)
}

/// The value that this share of the values do not pass, or 0 if there are none.
fn quantile(mut values: Vec<f32>, share: f32) -> f32 {
    let Some(last) = values.len().checked_sub(1) else {
        return 0.0;
    };
    *values
        .select_nth_unstable_by((last as f32 * share).round() as usize, f32::total_cmp)
        .1
}

fn heat(share: f32) -> Colour {
    let place = share * (HEAT.len() - 1) as f32;
    let below = (place as usize).min(HEAT.len() - 2);
    let (from, to, rest) = (HEAT[below], HEAT[below + 1], place - below as f32);
    [0, 1, 2].map(|part| (f32::from(from[part]) * (1.0 - rest) + f32::from(to[part]) * rest) as u8)
}
