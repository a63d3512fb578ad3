//! Decodes a lane from its start, up to 256 frames at a time.

use std::array::from_fn;

use super::super::fields::Fields;
use super::super::residuals::{Group, Unpacker};
use super::super::vector::{HALF, Values, Vector, WIDTH, half_of, kernel, unrolled};
use super::{
    CHANNELS, NEIGHBOURS, ORDER, Predictor, from_neighbours, from_past, read_predictors,
    splat_each, widen,
};

/// A group of each channel.
pub type Tile = [Group; CHANNELS];

pub struct LaneDecoder<'a> {
    unpacker: Unpacker<'a>,
    neighbours: [[i8; NEIGHBOURS]; CHANNELS],
    halves: [Recurrence; CHANNELS / WIDTH],
}

impl<'a> LaneDecoder<'a> {
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let predictors = read_predictors(&mut fields)?;
        Some(Self {
            unpacker: Unpacker::new(&mut fields)?,
            neighbours: predictors.map(|predictor| predictor.neighbours),
            halves: from_fn(|half| Recurrence::new(&predictors[half * WIDTH..])),
        })
    }

    /// Writes the samples of the next `frames`. What follows them in `tile` is undefined.
    pub fn next<V: Vector>(&mut self, frames: usize, tile: &mut Tile) -> Option<()> {
        for (recurrence, half) in self.halves.iter_mut().zip(tile.as_chunks_mut().0) {
            for group in half.iter_mut() {
                self.unpacker.next::<V>(group, frames)?;
            }
            recurrence.advance::<V>(half, frames.div_ceil(WIDTH));
        }
        add_neighbours::<V>(tile, &self.neighbours);
        Some(())
    }
}

fn add_neighbours<V: Vector>(tile: &mut Tile, weights: &[[i8; NEIGHBOURS]; CHANNELS]) {
    kernel!(V, {
        for (channel, weights) in weights.iter().enumerate().skip(1) {
            let (before, own) = tile.split_at_mut(channel);
            let row = |back: usize| &before[channel.saturating_sub(back)];
            let [a, b, c, d] = [row(1), row(2), row(3), row(4)];
            let weights = splat_each(*weights);
            for (at, own) in own[0].iter_mut().enumerate() {
                let neighbours = [
                    V::load(&a[at]),
                    V::load(&b[at]),
                    V::load(&c[at]),
                    V::load(&d[at]),
                ];
                V::load(own)
                    .add(from_neighbours(neighbours, &weights))
                    .store(own);
            }
        }
    });
}

/// Undoes the prediction in time for 16 channels. Each value needs the one before, so here a
/// vector holds one frame's channels, where elsewhere it holds one channel's frames.
#[repr(align(32))]
struct Recurrence {
    weights: [Values; ORDER],
    /// The last centred values, the latest first.
    past: [Values; ORDER],
    level: Values,
    /// All ones in the channels that are differenced.
    differenced: Values,
}

impl Recurrence {
    fn new(predictors: &[Predictor]) -> Self {
        Self {
            weights: from_fn(|back| from_fn(|at| widen(predictors[at].past[back]))),
            past: Default::default(),
            level: from_fn(|at| predictors[at].level),
            differenced: from_fn(|at| -i16::from(predictors[at].is_differenced)),
        }
    }

    fn advance<V: Vector>(&mut self, channels: &mut [Group; WIDTH], vectors: usize) {
        kernel!(V, {
            let [mut weights, mut past] = [[V::splat(0); ORDER]; 2];
            for back in 0..ORDER {
                weights[back] = V::load(&self.weights[back]);
                past[back] = V::load(&self.past[back]);
            }
            let (mut level, differenced) = (V::load(&self.level), V::load(&self.differenced));
            for at in 0..vectors.min(channels[0].len()) {
                let mut frames = [[0; WIDTH]; WIDTH];
                for (half, frames) in frames.as_chunks_mut::<HALF>().0.iter_mut().enumerate() {
                    let residuals = V::columns(|channel| half_of(&channels[channel][at], half));
                    unrolled!(frame in ..8, {
                        let centred = residuals[frame].add(from_past(&past, &weights));
                        let [a, b, c, d, e, f, g, _] = past;
                        past = [centred, a, b, c, d, e, f, g];
                        level.add(centred).store(&mut frames[frame]);
                        level = level.add(centred.and(differenced));
                    });
                }
                for (half, channels) in channels.as_chunks_mut::<HALF>().0.iter_mut().enumerate() {
                    for (values, channel) in V::columns(|frame| half_of(&frames[frame], half))
                        .iter()
                        .zip(channels)
                    {
                        values.store(&mut channel[at]);
                    }
                }
            }
            level.store(&mut self.level);
            for (values, kept) in past.iter().zip(&mut self.past) {
                values.store(kept);
            }
        });
    }
}
