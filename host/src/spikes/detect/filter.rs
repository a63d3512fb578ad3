//! The band-pass filter.
//!
//! The output is a short triangular mean of the samples less a long one, both centred on the same
//! frame. Being symmetric, it shifts no trough, and removes any offset or drift exactly. Near the
//! ends of a stretch of frames the long mean narrows to what is there, so nothing is made up.
//!
//! With the samples summed twice over, a triangular sum of any width is three look-ups. The sums
//! are integers that wrap, so they never drift, and a restart need not clear them.

use super::descents::Descents;
use super::noise::Noise;
use super::troughs::{Trough, Troughs};
use super::{DetectError, Settings, row};
use crate::simd::{self, GROUP, Group};

/// A triangular mean that reaches n frames each way halves a wave of this many cycles in n frames.
const HALF_AMPLITUDE: f64 = 0.443;

/// By this many reaches of the long mean, no decay from full scale still bends enough for a spike.
const SETTLING_REACHES: usize = 6;

/// How far ahead the caller's samples are asked for, so that they load while a frame is filtered.
const PREFETCH_SAMPLES: usize = 2048;

/// The weights of the short and of the long triangular sum.
#[derive(Clone, Copy)]
struct Weights(f32, f32);

pub(super) struct Filter {
    /// How far each mean reaches, in frames. Below 256, the long sum of any samples fits an `i32`.
    short: usize,
    long: usize,
    /// The long mean's least reach. Frames nearer than this to an end have no output.
    least: usize,
    /// For each reach of the long mean, weights that give white noise the same level.
    weights: Vec<Weights>,
    /// A ring of rows. Row n + 1 - 2 row n + row n - 1 is frame n's samples.
    sums: Vec<Vec<Group<i32>>>,
    timestamps: Vec<u64>,
    /// Frame numbers: the stretch's first, the next to be filtered, and the next to be taken.
    start: u64,
    next: u64,
    end: u64,
    /// The slot of row `end`. Older rows follow it.
    end_slot: usize,
}

impl Filter {
    pub(super) fn new(
        channels: usize,
        rate_hz: f64,
        settings: &Settings,
    ) -> Result<Self, DetectError> {
        let (low_hz, high_hz) = (settings.low_hz, settings.high_hz);
        let suits_rate = rate_hz > 0.0 && (3.0..=500.0).contains(&(rate_hz / low_hz));
        if !(suits_rate && high_hz >= 2.0 * low_hz) {
            return Err(DetectError::Band {
                low_hz,
                high_hz,
                rate_hz,
            });
        }
        let reach = |hz: f64| (HALF_AMPLITUDE * rate_hz / hz).round() as usize;
        // A reach of 1 is the sample itself.
        let short = reach(high_hz).max(if high_hz < rate_hz / 2.0 { 2 } else { 1 });
        let long = reach(low_hz).max(short + 1);
        let weights = (0..=long).map(|reach| {
            let gain = noise_gain(short, long) / noise_gain(short, reach.max(short + 1));
            Weights(gain / (short * short) as f32, gain / (reach * reach) as f32)
        });
        let ring = 2 * long + 3;
        Ok(Self {
            short,
            long,
            least: long.min(3 * short),
            weights: weights.collect(),
            sums: vec![row(channels); ring],
            timestamps: vec![0; ring],
            start: 1,
            next: long.min(3 * short) as u64,
            end: 1,
            end_slot: 0,
        })
    }

    /// Where the ring holds a recent row. This spares a division, which few channels would feel.
    #[inline(always)]
    fn slot(&self, row: u64) -> usize {
        let slot = self.end_slot + (self.end - row) as usize;
        slot.min(slot.wrapping_sub(self.sums.len()))
    }

    /// Adds a frame to the stretch.
    #[inline(always)]
    pub(super) fn take(&mut self, samples: &[i16], timestamp: u64) {
        self.timestamps[self.end_slot] = timestamp;
        self.end += 1;
        self.end_slot = self.end_slot.checked_sub(1).unwrap_or(self.sums.len() - 1);
        let slots = [
            self.slot(self.end - 2),
            self.slot(self.end - 1),
            self.end_slot,
        ];
        let [older, old, new] = (self.sums.get_disjoint_mut(slots)).expect("the ring is longer");
        let (whole, rest) = samples.as_chunks::<GROUP>();
        for (((new, old), older), samples) in new.iter_mut().zip(&*old).zip(&*older).zip(whole) {
            simd::prefetch(samples.as_ptr().wrapping_add(PREFETCH_SAMPLES));
            sum_twice(new, old, older, samples);
        }
        if !rest.is_empty() {
            let (last, mut padded) = (whole.len(), [0; GROUP]);
            padded[..rest.len()].copy_from_slice(rest);
            sum_twice(&mut new[last], &old[last], &older[last], &padded);
        }
    }

    /// Starts a new stretch, which shares no output with the frames before it.
    pub(super) fn restart(&mut self) {
        self.start = self.end;
        self.next = self.start + self.least as u64 - 1;
    }

    /// How far the long mean may reach around `frame`, by the frames before it and by those after.
    fn room(&self, frame: u64) -> (usize, usize) {
        let room = |frames: u64| frames.min(self.long as u64) as usize;
        (
            room(frame + 1 - self.start),
            room(self.end.saturating_sub(frame)),
        )
    }

    /// Whether the next frame can be filtered as widely as it ever will be.
    #[inline(always)]
    pub(super) fn is_ready(&self, stretch_ended: bool) -> bool {
        let (before, after) = self.room(self.next);
        after >= if stretch_ended { self.least } else { before }
    }

    /// Filters the next frame for `noise`, and offers the troughs that it shows in the frame before.
    #[inline(always)]
    pub(super) fn advance(
        &mut self,
        noise: &mut Noise,
        descents: &mut Descents,
        troughs: &mut Troughs,
    ) {
        let frame = self.next;
        self.next += 1;
        let (before, after) = self.room(frame);
        let reach = before.min(after);
        let (weights, window) = (self.weights[reach], noise.open_window());
        let groups = descents.groups();
        let row = |number: u64| &self.sums[self.slot(number)][..groups];
        let (short, long) = (self.short as u64, reach as u64);
        let (centre, a, b) = (row(frame), row(frame - short), row(frame + short));
        let (c, d) = (row(frame - long), row(frame + long));
        let (gates, mut sample) = noise.next_frame();
        let gates = &gates[..groups];
        for group in 0..groups {
            let levels = filter_group(
                [&centre[group], &a[group], &b[group], &c[group], &d[group]],
                weights,
            );
            if let Some(sample) = &mut sample {
                sample.keep(group, &levels);
            }
            descents.follow(group, &levels, &gates[group], |channel, amplitude| {
                let timestamp = self.timestamps[self.slot(frame - 1)];
                let trough = Trough {
                    channel,
                    timestamp,
                    amplitude,
                    window,
                };
                troughs.offer(trough, || {
                    !self.is_jump(frame - 1, channel, amplitude)
                        && !self.is_settling(frame - 1, channel, amplitude)
                });
            });
        }
    }

    /// Whether a trough is only a jump in the offset, as when a channel comes alive or sticks at a
    /// rail. The signal is then level on one side of it, and higher by twice its depth on the other.
    fn is_jump(&self, frame: u64, channel: usize, amplitude: f32) -> bool {
        let beside = 2 * self.short - 1;
        self.least >= self.short + beside && {
            let (lower, higher) = self.flanks(frame, channel, beside);
            higher > -1.7 * amplitude && lower < -0.5 * amplitude
        }
    }

    /// Whether a trough early in a stretch is only the bend of an offset that dies away. A spike
    /// rises again on both sides.
    fn is_settling(&self, frame: u64, channel: usize, amplitude: f32) -> bool {
        frame - self.start < (SETTLING_REACHES * self.long) as u64 && {
            let (before, after) = self.room(frame);
            let beside = self.long.div_ceil(4).min(before.min(after) - self.short);
            self.flanks(frame, channel, beside).0 < -0.5 * amplitude
        }
    }

    /// How far the short mean lies above that of `frame`, `beside` frames to each side: the lower
    /// side first.
    fn flanks(&self, frame: u64, channel: usize, beside: usize) -> (f32, f32) {
        let (short, beside) = (self.short as u64, beside as u64);
        let sum = |row: u64| self.sums[self.slot(row)][channel / GROUP].0[channel % GROUP];
        let level =
            |at| triangle(sum(at), sum(at - short), sum(at + short)) / (short * short) as f32;
        let [before, after] = [frame - beside, frame + beside].map(|at| level(at) - level(frame));
        (before.min(after), before.max(after))
    }
}

/// The factor by which the filter scales white noise.
fn noise_gain(short: usize, long: usize) -> f32 {
    let mean = |reach: usize, at: usize| reach.saturating_sub(at) as f32 / (reach * reach) as f32;
    let power = |at| (mean(short, at) - mean(long, at)).powi(2);
    (power(0) + 2.0 * (1..long).map(power).sum::<f32>()).sqrt()
}

#[inline(always)]
fn sum_twice(new: &mut Group<i32>, old: &Group<i32>, older: &Group<i32>, samples: &[i16; GROUP]) {
    for (lane, &sample) in samples.iter().enumerate() {
        let rise = old.0[lane].wrapping_sub(older.0[lane]);
        new.0[lane] = old.0[lane].wrapping_add(rise).wrapping_add(sample.into());
    }
}

/// The triangular sum around a frame, from the sums at its centre and at its two ends.
#[inline(always)]
fn triangle(centre: i32, first: i32, last: i32) -> f32 {
    first
        .wrapping_add(last)
        .wrapping_sub(centre.wrapping_mul(2)) as f32
}

/// Takes the sums at the centre, then at the ends of the short mean, then at those of the long one.
#[inline(always)]
fn filter_group([centre, a, b, c, d]: [&Group<i32>; 5], weights: Weights) -> Group<f32> {
    let mut levels = [0.0; GROUP];
    for (lane, level) in levels.iter_mut().enumerate() {
        let short = triangle(centre.0[lane], a.0[lane], b.0[lane]);
        let long = triangle(centre.0[lane], c.0[lane], d.0[lane]);
        *level = short * weights.0 - long * weights.1;
    }
    Group(levels)
}
