//! Turns the truth into wire bytes, through the core's encoder.

use super::artifacts::LaneFaults;
use super::grid::Grid;
use super::truth::{Matrix, Truth, lanes_in, mix};
use crate::frame::{AdioDig, Header, Kind, RhdMatrix, SectionSpec, Values, encode};

pub const MAX_FRAME_BYTES: usize = RhdMatrix::frame_bytes(32);
const LINES: usize = AdioDig::MAX_LINES;

/// What a stream's frames hold, as the registers stood when they were made.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Samples {
        lanes: u32,
        faults: LaneFaults,
    },
    /// The lines that follow their jack, and those that a tied output holds high.
    Digital {
        jacks: u16,
        high: u16,
    },
}

impl Content {
    pub fn frame_bytes(self) -> usize {
        match self {
            Self::Samples { lanes, .. } => RhdMatrix::frame_bytes(lanes.count_ones() as u16),
            Self::Digital { .. } => AdioDig::frame_bytes(LINES as u16),
        }
    }
}

/// Encodes frames of one content.
pub struct Renderer {
    content: Content,
    lanes: Vec<usize>,
    pub lane_ids: Vec<u16>,
    matrix: Box<Matrix>,
    chosen: Vec<u16>,
}

impl Renderer {
    pub fn new(content: Content) -> Self {
        let (mask, first_id, per_slot) = match content {
            Content::Samples { lanes, .. } => (lanes, 0, 4),
            Content::Digital { .. } => (0xffff, 0x1000, 2),
        };
        let lanes: Vec<usize> = lanes_in(mask).collect();
        let id = |lane: &usize| (first_id + lane / per_slot * 16 + lane % per_slot) as u16;
        Self {
            content,
            lane_ids: lanes.iter().map(id).collect(),
            matrix: Box::new([[0; _]; _]),
            chosen: vec![0; lanes.len() * RhdMatrix::ROWS],
            lanes,
        }
    }

    pub fn content(&self) -> Content {
        self.content
    }

    /// Fills `out`, which is one frame long.
    pub fn render(
        &mut self,
        truth: &Truth,
        frame: u64,
        grid: Grid,
        header: &Header,
        out: &mut [u8],
    ) {
        let bits: [u8; LINES];
        let (kind, rows, values) = match self.content {
            Content::Samples { lanes, faults } => {
                truth.fill(frame, grid, faults, &mut self.matrix);
                let values = if lanes == u32::MAX {
                    self.matrix.as_flattened()
                } else {
                    let rows = self.chosen.chunks_exact_mut(self.lanes.len());
                    for (chosen, row) in rows.zip(self.matrix.iter()) {
                        for (value, lane) in chosen.iter_mut().zip(&self.lanes) {
                            *value = row[lane % row.len()];
                        }
                    }
                    &self.chosen
                };
                (Kind::RHD_MATRIX, RhdMatrix::ROWS, Values::U16(values))
            }
            Content::Digital { jacks, high } => {
                let levels = truth.ttl_levels(grid.tick(frame)) & jacks | high;
                bits = std::array::from_fn(|line| (levels >> line & 1) as u8);
                (Kind::ADIO_DIG, 1, Values::Bits(&bits))
            }
        };
        let section = SectionSpec {
            kind,
            lane_ids: &self.lane_ids,
            rows: rows as u16,
            cadence: grid.cadence,
            values,
        };
        encode(header, [section], out).expect("the simulator's frames have a fixed, valid shape");
    }
}

/// Damages one frame: a flipped bit anywhere, and half the time up to 1,024 bytes of zeros or noise.
pub fn corrupt(frame: &mut [u8], seed: u64) {
    let bits = mix(seed, 0);
    // The header is a small target, but damage there is the hardest to recover from.
    let reach = if bits & 1 == 0 { 32 } else { frame.len() };
    let at = (bits >> 32) as usize % reach;
    let flipped = frame[at] ^ 1 << (bits >> 1 & 7);
    let region = frame[at..].iter_mut().take(1024);
    match bits >> 4 & 3 {
        0 => region.for_each(|byte| *byte = 0),
        1 => (region.zip(1..)).for_each(|(byte, index)| *byte = mix(seed, index) as u8),
        _ => {}
    }
    frame[at] = flipped;
}
