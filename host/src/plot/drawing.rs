//! A picture as a list of shapes, which is saved as PNG or SVG. Units are pixels, from top left.

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use super::{png, svg};
use crate::error::Error;
use crate::output::{self, Output};

/// Red, green and blue.
pub(crate) type Colour = [u8; 3];

pub(crate) const PAPER: Colour = [255, 255, 255];
pub(crate) const INK: Colour = [33, 37, 41];
pub(crate) const GREY: Colour = [108, 117, 125];
pub(crate) const BLUE: Colour = [24, 78, 140];

/// Every character has this width and height.
pub(crate) const GLYPH_WIDTH: f32 = 7.0;
pub(crate) const GLYPH_HEIGHT: f32 = 16.0;

#[derive(Clone, Copy)]
pub(crate) struct Area {
    pub x: f32,
    pub y: f32,
    pub width: f32,
    pub height: f32,
}

impl Area {
    pub(crate) fn new(x: f32, y: f32, width: f32, height: f32) -> Self {
        Self {
            x,
            y,
            width,
            height,
        }
    }

    pub(crate) fn right(self) -> f32 {
        self.x + self.width
    }

    pub(crate) fn bottom(self) -> f32 {
        self.y + self.height
    }
}

/// Which part of a text stands at its x.
#[derive(Clone, Copy)]
pub(crate) enum Align {
    Left,
    Centre,
    Right,
}

/// The least and the greatest y that a curve reaches within one column of pixels.
pub(crate) type Extent = (f32, f32);

pub(super) enum Shape {
    Fill(Area, Colour),
    /// Rows of `columns` cells, stretched over the area without smoothing.
    Cells(Area, usize, Vec<Colour>),
    /// An unbroken curve whose first column is at this x.
    Curve(f32, Vec<Extent>, Colour),
    /// One line of text, by its top left corner.
    Text(f32, f32, String, Colour),
}

#[derive(Clone, Copy)]
enum Format {
    Png,
    Svg,
}

impl Format {
    fn of(path: &Path) -> Result<Self, Error> {
        match path.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("png") => Ok(Self::Png),
            Some(extension) if extension.eq_ignore_ascii_case("svg") => Ok(Self::Svg),
            _ => Err(Error::argument(format_args!(
                "{} is no name for a picture: end it in .png or .svg",
                path.display()
            ))),
        }
    }
}

/// Shapes on white paper, later ones on top.
pub(crate) struct Drawing {
    pub(super) width: usize,
    pub(super) height: usize,
    pub(super) shapes: Vec<Shape>,
}

impl Drawing {
    pub(crate) fn new(width: usize, height: usize) -> Self {
        Self {
            width,
            height,
            shapes: Vec::new(),
        }
    }

    /// Fails if [`save`](Self::save) would refuse `path`. Call it before long work.
    pub(crate) fn check_destination(path: &Path) -> Result<(), Error> {
        Format::of(path)?;
        output::check_free(path)
    }

    /// Writes a new file, as PNG or SVG according to its extension.
    pub(crate) fn save(&self, path: &Path) -> Result<(), Error> {
        let bytes = match Format::of(path)? {
            Format::Png => png::render(self),
            Format::Svg => svg::render(self),
        };
        let mut output = Output::default();
        let mut file = output.file(path)?;
        bytes
            .and_then(move |bytes| file.write_all(&bytes))
            .map_err(Error::writing(path))?;
        output.commit()
    }

    pub(crate) fn fill(&mut self, area: Area, colour: Colour) {
        self.shapes.push(Shape::Fill(area, colour));
    }

    /// Stretches rows of `columns` cells, top row first, over `area`.
    pub(crate) fn cells(&mut self, area: Area, columns: usize, cells: Vec<Colour>) {
        if !cells.is_empty() {
            self.shapes.push(Shape::Cells(area, columns, cells));
        }
    }

    /// Draws a curve from `x`, one extent a column. Neighbours are joined.
    pub(crate) fn curve(&mut self, x: f32, extents: Vec<Extent>, colour: Colour) {
        self.shapes.push(Shape::Curve(x, extents, colour));
    }

    /// Writes one line with its middle at height `y`. Control characters become `?`, and in a PNG so
    /// do those outside Latin-1.
    pub(crate) fn text(&mut self, x: f32, y: f32, align: Align, text: &str, colour: Colour) {
        let drawable = |c: char| !c.is_control() && !matches!(c, '\u{fffe}' | '\u{ffff}');
        let text: String = (text.chars())
            .map(|c| if drawable(c) { c } else { '?' })
            .collect();
        let width = text.chars().count() as f32 * GLYPH_WIDTH;
        let left = match align {
            Align::Left => x,
            Align::Centre => x - width / 2.0,
            Align::Right => x - width,
        };
        let top = y - GLYPH_HEIGHT / 2.0;
        self.shapes
            .push(Shape::Text(left.round(), top.round(), text, colour));
    }

    /// Draws an axis along the bottom of `area`, whose width spans `range`. It is 26 pixels high.
    pub(crate) fn x_axis(&mut self, area: Area, range: Range<f64>) {
        self.fill(Area::new(area.x, area.bottom(), area.width, 1.0), GREY);
        for (fraction, label) in round_marks(range, area.width / 100.0) {
            let x = (area.x + fraction * area.width).floor();
            self.fill(Area::new(x, area.bottom(), 1.0, 5.0), GREY);
            self.text(x, area.bottom() + 16.0, Align::Centre, &label, INK);
        }
    }
}

/// The least of 1, 2, 5, 10, 20... (or their tenths) that reaches `value`.
pub(crate) fn round_up(value: f64) -> f64 {
    let decade = 10f64.powf(value.log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|step| step * decade);
    steps.find(|step| *step >= value).unwrap_or(10.0 * decade)
}

/// About `most` round values in `range` or fewer, each as its fraction of the range and its label.
fn round_marks(range: Range<f64>, most: f32) -> Vec<(f32, String)> {
    let span = range.end - range.start;
    if !(span.is_normal() && span > 0.0 && most >= 1.0) {
        return Vec::new();
    }
    let step = round_up(span / f64::from(most));
    let decimals = (-step.log10() - 1e-9).ceil().max(0.0) as usize;
    let first = (range.start / step - 1e-9).ceil();
    (0..=most.ceil() as u32)
        .map(|index| (first + f64::from(index)) * step)
        .map(|value| ((value - range.start) / span, value))
        .filter(|(fraction, _)| *fraction <= 1.0 + 1e-9)
        .map(|(fraction, value)| (fraction as f32, format!("{value:.decimals$}")))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(range: Range<f64>, most: f32) -> Vec<String> {
        let marks = round_marks(range, most).into_iter();
        marks.map(|(_, label)| label).collect()
    }

    #[test]
    fn marks_are_round_and_carry_the_decimals_they_need() {
        assert_eq!(labels(0.0..1.0, 3.0), ["0.0", "0.5", "1.0"]);
        assert_eq!(labels(99.995..100.025, 4.0), ["100.00", "100.01", "100.02"]);
        assert_eq!(labels(-30.0..30.0, 3.0), ["-20", "0", "20"]);
        assert!(labels(1.0..1.0, 3.0).is_empty());
    }

    #[test]
    fn text_stays_text_in_svg() {
        let mut drawing = Drawing::new(100, 20);
        drawing.text(0.0, 10.0, Align::Left, "<a>&\u{1b}µ", INK);
        let svg = String::from_utf8(svg::render(&drawing).unwrap()).unwrap();
        assert!(svg.contains(">&lt;a&gt;&amp;?µ</text>"), "{svg}");
    }
}
