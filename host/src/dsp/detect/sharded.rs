//! Detection in one segment of a file, spread over the cores.

use super::{Crossing, Detector, Settings, amplifier_ids};
use crate::dsp::shards::{Shards, Task};
use crate::error::Error;
use crate::signal::{Samples, Signal};
use crate::threads::cores;

pub(crate) struct Detectors {
    pub node_ids: Vec<u64>,
    shards: Shards<Detector>,
}

impl Detectors {
    pub(crate) fn of(signal: &Signal, settings: &Settings) -> Result<Self, Error> {
        let (node_ids, rate_hz) = (amplifier_ids(signal)?, signal.segment.rate_hz());
        let shards = Shards::new(node_ids.len(), cores(), |columns| {
            Detector::new(&node_ids[columns], rate_hz, settings)
        })?;
        Ok(Self { node_ids, shards })
    }

    pub(crate) fn push(&mut self, samples: &Samples) {
        for (position, codes, ticks) in crate::dsp::intact_runs(samples) {
            (self.shards).push(position, codes, self.node_ids.len(), ticks);
        }
    }

    pub(crate) fn finish(&mut self) {
        self.shards.finish();
    }

    /// The spikes so far. Only those of one channel are sure to be in order.
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Crossing> {
        self.shards.drain()
    }
}

impl Task for Detector {
    type Item = Crossing;

    fn push(&mut self, position: i64, codes: &[i16], ticks: &[u64]) {
        self.search.push(position, codes, ticks);
    }

    fn finish(&mut self) {
        self.search.finish();
    }

    fn pop(&mut self) -> Option<Crossing> {
        Self::pop(self)
    }
}
