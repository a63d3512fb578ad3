//! Signals with known spikes, for the tests of the detector.

use std::iter;

use kdi::spikes::{Crossing, Detector, Settings};

pub const PERIOD: u64 = 3375;
pub const RATE: f64 = 1e8 / PERIOD as f64;

/// Interleaved samples with the timestamp of each frame.
#[derive(Clone)]
pub struct Signal {
    pub channels: usize,
    pub samples: Vec<i16>,
    pub timestamps: Vec<u64>,
}

impl Signal {
    /// Noise with a deviation of 25 codes, or 5 µV.
    pub fn noise(channels: usize, frames: usize, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut sample = || {
            let bytes = random.u64(..).to_le_bytes();
            (bytes.iter().map(|&byte| i16::from(byte)).sum::<i16>() - 1020) * 3 / 25
        };
        Self {
            channels,
            samples: iter::repeat_with(&mut sample)
                .take(channels * frames)
                .collect(),
            timestamps: (0..frames as u64).map(|frame| frame * PERIOD).collect(),
        }
    }

    /// Replaces each sample, given its frame and channel.
    pub fn map(&mut self, change: impl Fn(usize, usize, i16) -> i16) {
        for (at, sample) in self.samples.iter_mut().enumerate() {
            *sample = change(at / self.channels, at % self.channels, *sample);
        }
    }

    /// Adds a sharp trough at `frame`, and a slow rebound.
    pub fn add_spike(&mut self, frame: usize, channel: usize, depth: f64) {
        for at in frame.saturating_sub(15)..(frame + 45).min(self.timestamps.len()) {
            let bump = |delay: f64, width: f64| {
                (-((at as f64 - frame as f64 - delay) / width).powi(2)).exp()
            };
            let shape = 0.25 * bump(16.0, 8.0) - bump(0.0, 2.5);
            self.samples[at * self.channels + channel] += (depth * shape) as i16;
        }
    }

    /// Adds a trough and its rebound, of which a `width` of 1 is a wide spike's.
    pub fn add_wide_spike(&mut self, frame: usize, channel: usize, microvolts: f64, width: f64) {
        for at in frame - 60..frame + 120 {
            let ms = (at as f64 - frame as f64) / RATE * 1e3 / width;
            let bump = |delay: f64, width: f64| (-((ms - delay) / width).powi(2) / 2.0).exp();
            let shape = (0.4 * bump(0.8, 0.45) - bump(0.0, 0.25)) / 0.92;
            self.samples[at * self.channels + channel] += (microvolts / 0.195 * shape) as i16;
        }
    }

    pub fn lose(&mut self, mut is_lost: impl FnMut(usize) -> bool) {
        let kept: Vec<_> = (0..self.timestamps.len())
            .filter(|&frame| !is_lost(frame))
            .collect();
        let rows: Vec<_> = self.samples.chunks(self.channels).collect();
        self.samples = kept
            .iter()
            .flat_map(|&frame| rows[frame])
            .copied()
            .collect();
        self.timestamps = kept.iter().map(|&frame| self.timestamps[frame]).collect();
    }

    pub fn detector(&self, settings: &Settings) -> Detector {
        Detector::new(&Vec::from_iter(0..self.channels as u64), RATE, settings).unwrap()
    }

    pub fn crossings(
        &self,
        settings: &Settings,
        mut chunk: impl FnMut() -> usize,
    ) -> Vec<Crossing> {
        let mut detector = self.detector(settings);
        let (mut start, mut found) = (0, Vec::new());
        while start < self.timestamps.len() {
            let end = (start + chunk()).min(self.timestamps.len());
            let samples = &self.samples[start * self.channels..end * self.channels];
            detector
                .push(samples, &self.timestamps[start..end])
                .unwrap();
            found.extend(iter::from_fn(|| detector.pop()));
            start = end;
        }
        detector.finish();
        found.extend(iter::from_fn(|| detector.pop()));
        found
    }

    /// The frame and the channel of each spike.
    pub fn spikes_with(&self, settings: &Settings) -> Vec<(usize, usize)> {
        let place = |found: Crossing| ((found.timestamp / PERIOD) as usize, found.node_id as usize);
        self.crossings(settings, || 1000)
            .into_iter()
            .map(place)
            .collect()
    }

    pub fn spikes(&self) -> Vec<(usize, usize)> {
        self.spikes_with(&Settings::default())
    }
}
