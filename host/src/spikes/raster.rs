//! A raster plot: time across, one row a node.

use std::path::Path;

use super::{SpikeTrain, Units};
use crate::error::Error;
use crate::plot::drawing::{Align, Area, BLUE, Colour, Drawing, GREY, INK, PAPER};

const WIDTH: usize = 1200;
const LEAST_HEIGHT: usize = 240;
const MOST_HEIGHT: usize = 1100;
const NODE_HEIGHT: usize = 12;
const LABEL_SPACING: usize = 24;

impl SpikeTrain {
    /// Draws a raster in a new `.png` or `.svg` file, with a row for each node that fires.
    pub fn plot(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let nodes = self.node_ids();
        let height = (nodes.len() * NODE_HEIGHT).clamp(LEAST_HEIGHT, MOST_HEIGHT);
        let widest_label = nodes.last().map_or(1, |id| id.to_string().len());
        let left = 36 + 7 * widest_label;
        let area = Area::new(left as f32, 40.0, WIDTH as f32, height as f32);
        let mut drawing = Drawing::new(left + WIDTH + 40, height + 100);

        let (first, last) = self.time_range().unwrap_or((0.0, 0.0));
        let margin = if last > first {
            (last - first) / 100.0
        } else {
            1.0
        };
        let (start, end) = (first - margin, last + margin);
        // Rows share pixels when there are more nodes than pixels.
        let top_of = |row: usize| (nodes.len() - row - 1) * height / nodes.len();
        let tick = (height * 3 / 4 / nodes.len().max(1)).clamp(1, 40);
        let inset = (height / nodes.len().max(1)).saturating_sub(tick) / 2;

        let mut counts = vec![0u32; WIDTH * height];
        for spike in &self.spikes {
            let row = nodes.partition_point(|&id| id < spike.node_id);
            let x = ((spike.time - start) / (end - start) * WIDTH as f64) as usize;
            for y in (top_of(row) + inset..).take(tick) {
                let count = &mut counts[y * WIDTH + x.min(WIDTH - 1)];
                *count = count.saturating_add(1);
            }
        }
        let most = counts.iter().copied().max().unwrap_or(0);
        let cells = counts.into_iter().map(|count| shade(count, most));
        drawing.cells(area, WIDTH, cells.collect());

        let rows_per_label = (nodes.len() * LABEL_SPACING).div_ceil(height).max(1);
        for (row, id) in nodes
            .iter()
            .enumerate()
            .step_by(rows_per_label.next_power_of_two())
        {
            let y = area.y + (top_of(row) + inset + tick / 2) as f32;
            drawing.fill(Area::new(area.x - 5.0, y, 5.0, 1.0), GREY);
            drawing.text(area.x - 9.0, y, Align::Right, &id.to_string(), INK);
        }
        drawing.fill(Area::new(area.x - 1.0, area.y, 1.0, area.height), GREY);
        drawing.x_axis(area, start..end);
        let middle = area.x + area.width / 2.0;
        let caption = match self.units {
            Units::Steps(Some(length)) => format!("time (steps of {length:?})"),
            units => format!("time ({})", units.name()),
        };
        drawing.text(middle, area.bottom() + 42.0, Align::Centre, &caption, INK);
        let title = format!("{} spikes on {} nodes", self.spikes.len(), nodes.len());
        drawing.text(middle, 20.0, Align::Centre, &title, INK);
        drawing.text(8.0, 20.0, Align::Left, "node", INK);
        drawing.save(path.as_ref())
    }
}

/// Darker for more spikes in a pixel, so that a dense raster still shows rates.
fn shade(count: u32, most: u32) -> Colour {
    if count == 0 {
        return PAPER;
    }
    let faintest = (2.0 / most as f32).clamp(0.3, 1.0);
    let depth = faintest + (1.0 - faintest) * count as f32 / most as f32;
    [0, 1, 2].map(|part| {
        let (paper, ink) = (f32::from(PAPER[part]), f32::from(BLUE[part]));
        (paper + (ink - paper) * depth) as u8
    })
}
