//! Spells a drawing out as SVG.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::drawing::{Area, Colour, Drawing, GLYPH_WIDTH, PAPER, Shape};
use super::png;

pub(super) fn render(drawing: &Drawing) -> io::Result<Vec<u8>> {
    let (width, height) = (drawing.width, drawing.height);
    let mut svg = Vec::new();
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="monospace" font-size="11.7" stroke-linejoin="round" xml:space="preserve">"#
    )?;
    let paper = Area::new(0.0, 0.0, width as f32, height as f32);
    write_shape(&mut svg, &Shape::Fill(paper, PAPER))?;
    for shape in &drawing.shapes {
        write_shape(&mut svg, shape)?;
    }
    writeln!(svg, "</svg>")?;
    Ok(svg)
}

fn write_shape(svg: &mut Vec<u8>, shape: &Shape) -> io::Result<()> {
    match shape {
        Shape::Fill(area, colour) => {
            writeln!(svg, r#"<rect {} fill="{}"/>"#, place(area), paint(colour))
        }
        Shape::Cells(area, columns, cells) => writeln!(
            svg,
            r#"<image {} preserveAspectRatio="none" style="image-rendering:pixelated" xlink:href="data:image/png;base64,{}"/>"#,
            place(area),
            BASE64_STANDARD.encode(png::encode(*columns, cells)?)
        ),
        Shape::Curve(x, extents, colour) => {
            write!(
                svg,
                r#"<polygon fill="{0}" stroke="{0}" points=""#,
                paint(colour)
            )?;
            let columns = extents.iter().enumerate();
            let tops = columns.clone().map(|(column, extent)| (column, extent.0));
            let bottoms = columns.rev().map(|(column, extent)| (column, extent.1));
            for (column, y) in tops.chain(bottoms) {
                write!(svg, "{},{y:.1} ", x + column as f32 + 0.5)?;
            }
            writeln!(svg, r#""/>"#)
        }
        Shape::Text(x, y, text, colour) => writeln!(
            svg,
            r#"<text x="{x}" y="{}" textLength="{}" fill="{}">{}</text>"#,
            y + 12.0,
            text.chars().count() as f32 * GLYPH_WIDTH,
            paint(colour),
            (text.replace('&', "&amp;").replace('<', "&lt;")).replace('>', "&gt;")
        ),
    }
}

fn place(area: &Area) -> String {
    format!(
        r#"x="{}" y="{}" width="{}" height="{}""#,
        area.x, area.y, area.width, area.height
    )
}

fn paint(colour: &Colour) -> String {
    format!("#{}", hex::encode(colour))
}
