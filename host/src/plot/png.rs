//! Paints a drawing into pixels.

use std::io;

use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster};

use super::drawing::{Area, Colour, Drawing, Extent, GLYPH_WIDTH, PAPER, Shape};

pub(super) fn render(drawing: &Drawing) -> io::Result<Vec<u8>> {
    let mut canvas = Canvas {
        width: drawing.width,
        height: drawing.height,
        pixels: vec![PAPER; drawing.width * drawing.height],
    };
    for shape in &drawing.shapes {
        match shape {
            Shape::Fill(area, colour) => canvas.fill(*area, *colour),
            Shape::Cells(area, columns, cells) => canvas.cells(*area, *columns, cells),
            Shape::Curve(x, extents, colour) => canvas.curve(*x, extents, *colour),
            Shape::Text(x, y, text, colour) => canvas.text(*x, *y, text, *colour),
        }
    }
    encode(canvas.width, &canvas.pixels)
}

/// A PNG file of rows of `width` pixels.
pub(super) fn encode(width: usize, pixels: &[Colour]) -> io::Result<Vec<u8>> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width as u32, (pixels.len() / width) as u32);
    encoder.set_color(png::ColorType::Rgb);
    // A large picture is mostly noise, on which trying harder costs much time and saves little.
    encoder.set_deflate_compression(match pixels.len() {
        ..1_000_000 => png::DeflateCompression::Level(2),
        _ => png::DeflateCompression::FdeflateUltraFast,
    });
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels.as_flattened())?;
    writer.finish()?;
    Ok(file)
}

struct Canvas {
    width: usize,
    height: usize,
    pixels: Vec<Colour>,
}

/// The pixels below `limit` that a stretch touches, each with the share of it that is covered.
fn covered(from: f32, to: f32, limit: usize) -> impl Iterator<Item = (usize, f32)> {
    (from as usize..(to.ceil() as usize).min(limit))
        .map(move |pixel| (pixel, to.min(pixel as f32 + 1.0) - from.max(pixel as f32)))
}

impl Canvas {
    fn blend(&mut self, x: usize, y: usize, colour: Colour, cover: f32) {
        if x < self.width && y < self.height {
            for (old, new) in self.pixels[y * self.width + x].iter_mut().zip(colour) {
                *old = (f32::from(*old) * (1.0 - cover) + f32::from(new) * cover + 0.5) as u8;
            }
        }
    }

    fn fill(&mut self, area: Area, colour: Colour) {
        for (y, down) in covered(area.y, area.bottom(), self.height) {
            for (x, across) in covered(area.x, area.right(), self.width) {
                self.blend(x, y, colour, down * across);
            }
        }
    }

    fn cells(&mut self, area: Area, columns: usize, cells: &[Colour]) {
        let cell = |pixel: usize, from: f32, length: f32, count: usize| {
            (((pixel as f32 + 0.5 - from) / length * count as f32) as usize).min(count - 1)
        };
        let across: Vec<_> = covered(area.x, area.right(), self.width)
            .map(|(x, _)| (x, cell(x, area.x, area.width, columns)))
            .collect();
        for (y, _) in covered(area.y, area.bottom(), self.height) {
            let row = cell(y, area.y, area.height, cells.len() / columns);
            for &(x, column) in &across {
                self.pixels[y * self.width + x] = cells[row * columns + column];
            }
        }
    }

    fn curve(&mut self, x: f32, extents: &[Extent], colour: Colour) {
        for (column, &(top, bottom)) in extents.iter().enumerate() {
            // Each column reaches halfway to its neighbours, so that a steep line has no holes.
            let neighbours = &extents[column.saturating_sub(1)..extents.len().min(column + 2)];
            let (mut from, mut to) = (top, bottom);
            for (their_top, their_bottom) in neighbours {
                from = from.min((top + their_bottom) / 2.0);
                to = to.max((bottom + their_top) / 2.0);
            }
            let stroke = Area::new(x + column as f32, from - 0.5, 1.0, to - from + 1.0);
            self.fill(stroke, colour);
        }
    }

    fn text(&mut self, x: f32, y: f32, text: &str, colour: Colour) {
        for (index, character) in text.chars().enumerate() {
            let left = x + index as f32 * GLYPH_WIDTH;
            let raster =
                |character| get_raster(character, FontWeight::Regular, RasterHeight::Size16);
            let glyph = raster(character).or_else(|| raster('?'));
            let Some(glyph) = glyph.filter(|_| left >= 0.0) else {
                continue;
            };
            for (row, shades) in glyph.rows().enumerate() {
                for (column, shade) in shades.iter().enumerate() {
                    let cover = f32::from(*shade) / 255.0;
                    self.blend(left as usize + column, y as usize + row, colour, cover);
                }
            }
        }
    }
}
