//! Turns a walk's steps into rows of samples: the chosen channels, then any auxiliary ones.

use std::io;
use std::ops::{Deref, DerefMut, Range};

use super::Sink;
use crate::extract::{self, Order};
use crate::frame::{Aux, LaneId, RhdMatrix};
use crate::recording::Scale;
use crate::stream::Block;
use crate::timeline::{Segment, Step, channel_name, lane_name};

/// Enough to make a write cheap, and little enough to stay in the L2 cache beside the read.
const BUFFER_SAMPLES: usize = 64 << 10;
/// The auxiliary ADC, the temperature sensor and the supply voltage.
const AUX_COLUMNS: usize = 3;
/// The ADC comes in the frame after its own. Until then it repeats the sample before.
const LAGGING_COLUMNS: usize = 1;

/// What one column holds. Its microvolts are `(value + zero_offset) * microvolts_per_code`.
pub(super) struct Column {
    pub name: String,
    pub microvolts_per_code: f64,
    pub zero_offset: u16,
}

pub(super) fn columns(
    lanes: &[LaneId],
    channels: &[usize],
    aux: bool,
    scale: Scale,
) -> Vec<Column> {
    let amplifier = channels.iter().map(|&index| Column {
        name: channel_name(lanes, index),
        microvolts_per_code: scale.amplifier_microvolts,
        zero_offset: 0,
    });
    let kinds: [_; AUX_COLUMNS] = [
        ("aux", scale.aux_microvolts),
        ("temp", scale.aux_microvolts),
        ("supply", scale.supply_microvolts),
    ];
    let auxiliary = aux_lanes(channels, aux).into_iter().flat_map(|lane| {
        kinds.map(|(kind, microvolts_per_code)| Column {
            name: lane_name(lanes[lane]) + kind,
            microvolts_per_code,
            zero_offset: RhdMatrix::MIDPOINT,
        })
    });
    amplifier.chain(auxiliary).collect()
}

/// The positions of the lanes whose auxiliary rows are exported.
fn aux_lanes(channels: &[usize], aux: bool) -> Vec<usize> {
    let wanted = channels.iter().filter(|_| aux);
    let mut lanes: Vec<_> = wanted
        .map(|index| index / RhdMatrix::CHANNELS_PER_LANE)
        .collect();
    lanes.sort_unstable();
    lanes.dedup();
    lanes
}

#[derive(Default)]
pub(super) struct Rows {
    aux: bool,
    channels: Vec<usize>,
    /// Whether the channels are 0, 1, 2 and so on.
    in_order: bool,
    lanes: usize,
    aux_lanes: Vec<usize>,
    width: usize,
    buffer: PageAligned,
    used: usize,
    /// Every channel of some frames, from which the chosen ones are picked.
    unpicked: Vec<i16>,
    /// Likewise every lane's auxiliary results.
    unpicked_aux: Vec<Aux>,
}

impl Rows {
    pub(super) fn new(aux: bool) -> Self {
        Self {
            aux,
            ..Self::default()
        }
    }

    pub(super) fn take(
        &mut self,
        segment: &Segment,
        step: Step,
        sink: &mut impl Sink,
    ) -> io::Result<()> {
        match step {
            Step::Begin { channels } => {
                channels.clone_into(&mut self.channels);
                self.in_order = channels.iter().copied().eq(0..channels.len());
                self.lanes = segment.lanes.len();
                self.aux_lanes = aux_lanes(channels, self.aux);
                self.width = channels.len() + AUX_COLUMNS * self.aux_lanes.len();
                let rows = (BUFFER_SAMPLES / self.width).max(2);
                self.buffer = PageAligned::new(rows * self.width);
            }
            Step::Frames { block, .. } => {
                let mut rest = Some(block);
                while let Some(block) = rest {
                    let (head, tail) = block.split_at(self.room(sink)?);
                    self.push(&head.expect("there is room for a row"), true);
                    rest = tail;
                }
            }
            Step::Gap {
                mut frames, held, ..
            } => {
                while frames > 0 {
                    let rows = frames.min(self.room(sink)? as u64);
                    let row = self.used..self.used + self.width;
                    self.push(&held.into(), false);
                    for _ in 1..rows {
                        self.buffer.copy_within(row.clone(), self.used);
                        self.used += self.width;
                    }
                    frames -= rows;
                }
            }
            Step::End { next } => {
                if let Some(next) = next {
                    self.extract_aux(&next.into());
                    self.set_aux(self.used - self.width, 0, LAGGING_COLUMNS);
                }
                self.flush(0, sink)?;
            }
        }
        Ok(())
    }

    /// Makes room for at least one row, and says for how many.
    fn room(&mut self, sink: &mut impl Sink) -> io::Result<usize> {
        if self.used == self.buffer.len() {
            // The last row's auxiliary ADC is still to come, with the next frame.
            self.flush(if self.aux { self.width } else { 0 }, sink)?;
        }
        Ok((self.buffer.len() - self.used) / self.width)
    }

    fn flush(&mut self, keep: usize, sink: &mut impl Sink) -> io::Result<()> {
        let done = self.used - keep;
        for sample in &mut self.buffer[..done] {
            *sample = sample.to_le();
        }
        sink.rows(&self.buffer[..done])?;
        self.buffer.copy_within(done..self.used, 0);
        self.used = keep;
        Ok(())
    }

    /// Appends a row for each frame. Filler is not `real`, and says nothing of the row before it.
    fn push(&mut self, block: &Block, real: bool) {
        let all = self.lanes * RhdMatrix::CHANNELS_PER_LANE;
        let start = self.used;
        self.used += block.len() * self.width;
        let rows = &mut self.buffer[start..self.used];
        let extract = |out: &mut [i16]| {
            extract::amplifier_i16(block, Order::Interleaved, out).expect("a walk checks shapes");
        };
        if self.in_order && self.channels.len() == all && !self.aux {
            return extract(rows);
        }
        self.unpicked
            .resize(self.unpicked.len().max(block.len() * all), 0);
        extract(&mut self.unpicked);
        for (row, frame) in rows
            .chunks_exact_mut(self.width)
            .zip(self.unpicked.chunks_exact(all))
        {
            if self.in_order {
                row[..self.channels.len()].copy_from_slice(&frame[..self.channels.len()]);
            } else {
                for (sample, &channel) in row.iter_mut().zip(&self.channels) {
                    *sample = frame[channel];
                }
            }
        }
        if self.aux {
            self.extract_aux(block);
            for (frame, row) in (start..self.used).step_by(self.width).enumerate() {
                self.set_aux(row, frame, AUX_COLUMNS);
                if real && row > 0 {
                    self.set_aux(row - self.width, frame, LAGGING_COLUMNS);
                }
            }
        }
    }

    fn extract_aux(&mut self, block: &Block) {
        self.unpicked_aux
            .resize(block.len() * self.lanes, Aux::default());
        extract::aux(block, &mut self.unpicked_aux).expect("a walk checks shapes");
    }

    /// Sets the first `count` of each lane's auxiliary columns in a row, from an extracted frame.
    #[inline]
    fn set_aux(&mut self, row: usize, frame: usize, count: usize) {
        let columns = &mut self.buffer[row + self.channels.len()..row + self.width];
        for (columns, lane) in columns.chunks_exact_mut(AUX_COLUMNS).zip(&self.aux_lanes) {
            let aux = self.unpicked_aux[frame * self.lanes + lane];
            let codes = [aux.previous_adc, aux.temperature, aux.supply];
            for (column, code) in columns.iter_mut().zip(codes).take(count) {
                *column = (code ^ RhdMatrix::MIDPOINT).cast_signed();
            }
        }
    }
}

/// On some processors the kernel copies several times faster from the start of a page.
#[derive(Default)]
struct PageAligned(Vec<i16>, Range<usize>);

impl PageAligned {
    fn new(samples: usize) -> Self {
        const PAGE_BYTES: usize = 4096;
        let room = vec![0; samples + PAGE_BYTES / 2];
        let start = room.as_ptr().addr().wrapping_neg() % PAGE_BYTES / 2;
        Self(room, start..start + samples)
    }
}

impl Deref for PageAligned {
    type Target = [i16];

    fn deref(&self) -> &[i16] {
        &self.0[self.1.clone()]
    }
}

impl DerefMut for PageAligned {
    fn deref_mut(&mut self) -> &mut [i16] {
        &mut self.0[self.1.clone()]
    }
}
