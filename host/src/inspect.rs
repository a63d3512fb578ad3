//! What a capture or a recording holds, and where its gaps and damage are.

use crate::dsp::Health;
use crate::error::Error;
use crate::extract::{self, Order};
use crate::frame::LaneId;
use crate::progress::Progress;
use crate::recording::{Input, Report};
use crate::signal::{Channel, Scale};
use crate::stream::Block;

/// So few samples at a time that they are still in cache when they are measured.
const PIECE_SAMPLES: usize = 1 << 15;

/// Reads and verifies all of `input`. With `channels`, it measures each amplifier channel too.
pub fn inspect(input: &Input, channels: bool, progress: Progress) -> Result<Report, Error> {
    let mut feeder = channels.then(Feeder::default);
    let mut report = input.survey(progress, &mut |block| {
        (feeder.iter_mut()).try_for_each(|feeder| feeder.feed(*block, input.scale()))
    })?;
    report.samples.channels = feeder.map(|feeder| feeder.health.finish());
    Ok(report)
}

/// Hands every valid frame to a [`Health`].
#[derive(Default)]
struct Feeder {
    health: Health,
    /// Those of the latest block.
    lanes: Vec<LaneId>,
    rate_hz: f64,
    codes: Vec<i16>,
    timestamps: Vec<u64>,
}

impl Feeder {
    /// Passes over frames that do not have exactly one amplifier section.
    fn feed(&mut self, block: Block, scale: Scale) -> Result<(), Error> {
        let Some(matrix) = block
            .first()
            .rhd_matrix()
            .ok()
            .filter(|one| one.lanes() > 0)
        else {
            return Ok(());
        };
        let rate_hz = matrix.cadence().rate_hz();
        if rate_hz != self.rate_hz || !matrix.lane_ids().eq(self.lanes.iter().copied()) {
            (self.lanes, self.rate_hz) = (matrix.lane_ids().collect(), rate_hz);
            (self.health).expect(&Channel::amplifiers(&self.lanes, scale), rate_hz)?;
        }
        let frames = PIECE_SAMPLES.div_ceil(matrix.channels());
        self.codes.resize(frames * matrix.channels(), 0);
        self.timestamps.resize(frames, 0);
        let mut rest = Some(block);
        while let Some((Some(piece), later)) = rest.map(|rest| rest.split_at(frames)) {
            let codes = &mut self.codes[..piece.len() * matrix.channels()];
            let timestamps = &mut self.timestamps[..piece.len()];
            extract::amplifier_i16(&piece, Order::Interleaved, codes)
                .and_then(|()| extract::timestamps(&piece, timestamps))
                .expect("the shape and the room were checked");
            self.health.add(codes, matrix.channels(), timestamps);
            rest = later;
        }
        Ok(())
    }
}
