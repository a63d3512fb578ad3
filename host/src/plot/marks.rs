//! Draws marks: a line through the picture for each, and its text below if there is room.

use super::COLUMNS;
use super::drawing::{Align, Area, Colour, Drawing, GLYPH_HEIGHT, GLYPH_WIDTH};
use super::envelope::Envelope;
use crate::signal::{PlacedMark, Segment};

const MARK: Colour = [150, 60, 170];
const MOST_ROWS: usize = 4;
const MOST_CHARACTERS: usize = 48;
const DASH_PITCH: usize = 24;
const MARGIN: f32 = 4.0;

pub(super) struct Marks {
    /// The columns that have a mark.
    columns: Vec<f32>,
    labels: Vec<Label>,
    rows: usize,
}

struct Label {
    /// The column of its mark.
    column: f32,
    x: f32,
    row: usize,
    text: String,
}

impl Marks {
    /// Lays out those of `marks`, which are in order, that lie within the segments.
    pub(super) fn new(marks: &[PlacedMark], segments: &[Segment], envelope: &Envelope) -> Self {
        let (mut columns, mut labels) = (Vec::new(), Vec::new());
        let mut free_from = [f32::MIN; MOST_ROWS];
        for placed in marks {
            let segment = &segments[placed.segment];
            let inside = placed.seconds - segment.start_seconds();
            if !(0.0..=segment.duration_seconds()).contains(&inside) {
                continue;
            }
            let column = envelope.x(envelope.starts[placed.segment] + inside) as f32;
            let column = column.floor().min(COLUMNS as f32 - 1.0);
            if columns.last() != Some(&column) {
                columns.push(column);
            }
            let mut text = String::from_iter(placed.mark.text.chars().take(MOST_CHARACTERS));
            if text.len() < placed.mark.text.len() {
                text += "...";
            }
            let width = text.chars().count() as f32 * GLYPH_WIDTH + 2.0 * MARGIN;
            let x = if column + width > COLUMNS as f32 {
                column - width
            } else {
                column
            };
            if let Some(row) = free_from.iter().position(|&free| free <= x) {
                free_from[row] = x + width;
                labels.push(Label {
                    column,
                    x,
                    row,
                    text,
                });
            }
        }
        let rows = labels.iter().map(|label| label.row + 1).max().unwrap_or(0);
        Self {
            columns,
            labels,
            rows,
        }
    }

    pub(super) fn height(&self) -> f32 {
        self.rows as f32 * GLYPH_HEIGHT
    }

    /// The lines are dashed, so that dense marks do not hide the signals.
    pub(super) fn draw_lines(&self, drawing: &mut Drawing, through: Area) {
        for column in &self.columns {
            let dashes = (0..through.height as usize).step_by(DASH_PITCH);
            for y in dashes.map(|offset| through.y + offset as f32) {
                let height = (DASH_PITCH as f32 / 3.0).min(through.bottom() - y);
                drawing.fill(Area::new(through.x + column, y, 1.0, height), MARK);
            }
        }
    }

    pub(super) fn draw_labels(&self, drawing: &mut Drawing, area: Area) {
        for Label {
            column,
            x,
            row,
            text,
        } in &self.labels
        {
            drawing.fill(
                Area::new(
                    area.x + column,
                    area.y + *row as f32 * GLYPH_HEIGHT,
                    1.0,
                    GLYPH_HEIGHT,
                ),
                MARK,
            );
            let y = area.y + (*row as f32 + 0.5) * GLYPH_HEIGHT;
            drawing.text(area.x + x + MARGIN, y, Align::Left, text, MARK);
        }
    }
}
