//! A stage of a filter, spread over the cores.

use super::shards::{Shards, Task};
use super::stage::{RUN_SAMPLES, Run, Stage};
use crate::error::Error;

struct Spread {
    shards: Shards<Box<dyn Stage>>,
    channels: usize,
    reach: usize,
    /// How many frames of each shard's first run have been pulled.
    pulled: Vec<usize>,
}

/// `make` gives a stage for so many channels, which it must treat each by itself. With 0 `threads`
/// it stays on the caller's.
pub(super) fn spread(
    channels: usize,
    threads: usize,
    make: impl Fn(usize) -> Result<Box<dyn Stage>, Error>,
) -> Result<Box<dyn Stage>, Error> {
    // This also checks the limits that depend on all channels together.
    let whole = make(channels)?;
    if threads == 0 {
        return Ok(whole);
    }
    // Runs are freed in bursts, after which glibc would hand their pages back and fault them in
    // again. Once it has freed one large block, it keeps twice that much.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(16 << 20)));
    let shards = Shards::new(channels, threads, |columns| make(columns.len()))?;
    Ok(Box::new(Spread {
        pulled: vec![0; shards.shards.len()],
        shards,
        channels,
        reach: whole.reach(),
    }))
}

impl Task for Box<dyn Stage> {
    type Item = Run;

    fn push(&mut self, position: i64, codes: &[i16], _ticks: &[u64]) {
        (**self).push(position, codes);
    }

    fn finish(&mut self) {
        (**self).finish();
    }

    fn pop(&mut self) -> Option<Run> {
        self.pull()
    }
}

impl Stage for Spread {
    fn push(&mut self, first: i64, codes: &[i16]) {
        self.shards.push(first, codes, self.channels, &[]);
    }

    fn finish(&mut self) {
        self.shards.finish();
    }

    /// All shards give the same positions, but in runs of different lengths.
    fn pull(&mut self) -> Option<Run> {
        if let [only] = &mut self.shards.shards[..] {
            return only.ready.pop_front();
        }
        let (mut first, mut frames) = (0, RUN_SAMPLES.div_ceil(self.channels));
        for (shard, &pulled) in self.shards.shards.iter().zip(&self.pulled) {
            let run = shard.ready.front()?;
            first = run.first + pulled as i64;
            frames = frames.min(run.codes.len() / shard.columns.len() - pulled);
        }
        let mut codes = Vec::with_capacity(frames * self.channels);
        for frame in 0..frames {
            for (shard, pulled) in self.shards.shards.iter().zip(&self.pulled) {
                let width = shard.columns.len();
                codes.extend_from_slice(&shard.ready[0].codes[(pulled + frame) * width..][..width]);
            }
        }
        for (shard, pulled) in self.shards.shards.iter_mut().zip(&mut self.pulled) {
            *pulled += frames;
            if *pulled * shard.columns.len() == shard.ready[0].codes.len() {
                shard.ready.pop_front();
                *pulled = 0;
            }
        }
        Some(Run { first, codes })
    }

    fn reach(&self) -> usize {
        self.reach
    }
}
