//! Gathers each channel's totals, from which its report is made.

use super::ChannelReport;
use super::hum::{Hum, HumMeter};
use super::sums::{Sums, WINDOW_FRAMES};
use crate::dsp::detect::{Detector, LEAST_RATE_HZ, Settings};
use crate::dsp::shards::Task;
use crate::dsp::vector::vectorised;
use crate::frame::{TICKS_PER_SECOND, ticks_between};
use crate::signal::Channel;
use crate::simd::GROUP;

/// A live electrode never holds one code this long.
const FLAT_SECONDS: f64 = 1.0;
/// A channel is saturated if at least one sample in this many is at a rail.
const SATURATED_ONE_IN: u64 = 1000;
/// The mean of a channel whose raw codes are halved.
const HALF_SCALE_CODES: std::ops::Range<f64> = -18_432.0..-14_336.0;
/// The detector is asked for the noise this often.
const NOISE_SECONDS: f64 = 0.5;
/// At least so many windows a second, so that their sums still show the hum.
const WINDOWS_HZ: f64 = 450.0;
const WHOLE_FRAMES: &str = "there are codes for each timestamp";

/// Measures one set of channels at one rate.
pub(super) struct Meter {
    rate_hz: f64,
    totals: Vec<Totals>,
    hums: Vec<Hum>,
    /// The open window. All windows are this long, however the frames were divided.
    window_frames: usize,
    window: Vec<Sums>,
    timestamps: Vec<u64>,
    /// Room for each channel's sum over a window, and for frames in whole groups.
    sums: Vec<i32>,
    padded: Vec<i16>,
    hum: HumMeter,
    /// It is slow to make, so it waits for a whole window, whose codes are kept until then.
    detector: Option<Detector>,
    unsearched: Vec<i16>,
    /// The frames that the detector has had since it was last asked for the noise.
    searched: usize,
    has_ended: bool,
}

impl Meter {
    pub(super) fn new(totals: Vec<Totals>, rate_hz: f64) -> Self {
        Self {
            rate_hz,
            hums: totals.iter().map(|one| one.hum).collect(),
            window: vec![Sums::EMPTY; totals.len().div_ceil(GROUP)],
            padded: Vec::new(),
            unsearched: Vec::new(),
            timestamps: Vec::new(),
            window_frames: ((rate_hz / WINDOWS_HZ) as usize).clamp(1, WINDOW_FRAMES),
            sums: vec![0; totals.len().next_multiple_of(GROUP)],
            hum: HumMeter::new(totals.len(), rate_hz),
            detector: None,
            searched: 0,
            has_ended: false,
            totals,
        }
    }

    /// Takes frames in whole groups, which fit the open window.
    fn add(&mut self, codes: &[i16], timestamps: &[u64]) {
        let (rows, groups) = (codes.as_chunks().0, self.window.len());
        vectorised!(_simd => {
            for (group, sums) in self.window.iter_mut().enumerate() {
                sums.add(&rows[group..], groups);
            }
        });
        self.timestamps.extend_from_slice(timestamps);
        let is_full = self.timestamps.len() == self.window_frames;
        if let Some(detector) = &mut self.detector {
            detector.push(codes, timestamps).expect(WHOLE_FRAMES);
        } else if self.rate_hz >= LEAST_RATE_HZ {
            self.unsearched.extend_from_slice(codes);
            if is_full {
                let (ids, codes) = (
                    vec![0; self.sums.len()],
                    std::mem::take(&mut self.unsearched),
                );
                self.detector = Detector::new(&ids, self.rate_hz, &Settings::default()).ok();
                if let Some(detector) = &mut self.detector {
                    detector.push(&codes, &self.timestamps).expect(WHOLE_FRAMES);
                }
            }
        }
        if is_full {
            self.close_window();
        }
    }

    fn close_window(&mut self) {
        let (frames, period) = (self.timestamps.len(), self.rate_hz.recip());
        let Some(&first) = self.timestamps.first() else {
            return;
        };
        vectorised!(_simd => {
            for (group, totals) in self.totals.chunks_mut(GROUP).enumerate() {
                let window = &mut self.window[group];
                let (sums, squares) = window.totals(frames);
                for (column, totals) in totals.iter_mut().enumerate() {
                    totals.sum += i64::from(sums.0[column]);
                    totals.squares += u128::from(squares.0[column]);
                    totals.add(window, column, frames, period);
                }
                self.sums[group * GROUP..][..GROUP].copy_from_slice(&sums.0);
                *window = Sums::EMPTY;
            }
        });
        let seconds = |ticks: i64| ticks as f64 / TICKS_PER_SECOND as f64;
        let offsets = self
            .timestamps
            .iter()
            .map(|&later| seconds(ticks_between(first, later)));
        if offsets
            .clone()
            .all(|offset| offset.abs() < 2.0 * frames as f64 * period)
        {
            let middle = seconds(first as i64) + offsets.sum::<f64>() / frames as f64;
            self.hum.add(&self.sums, frames, middle, &mut self.hums);
        }
        if self.detector.is_some() {
            self.searched += frames;
        }
        if self.searched as f64 * period >= NOISE_SECONDS {
            self.ask_detector();
        }
        self.timestamps.clear();
    }

    fn ask_detector(&mut self) {
        let Some(detector) = &mut self.detector else {
            return;
        };
        while let Some(spike) = detector.pop() {
            self.totals[spike.channel].spikes += 1;
        }
        let seconds = std::mem::take(&mut self.searched) as f64 / self.rate_hz;
        for (channel, totals) in self.totals.iter_mut().enumerate() {
            totals.searched_seconds += seconds;
            totals.noise_seconds += seconds * f64::from(detector.noise(channel).unwrap_or(0.0));
        }
    }
}

impl Task for Meter {
    type Item = Totals;

    fn push(&mut self, _position: i64, mut codes: &[i16], mut timestamps: &[u64]) {
        let (channels, width) = (self.totals.len(), self.sums.len());
        while !timestamps.is_empty() {
            let frames = (self.window_frames - self.timestamps.len()).min(timestamps.len());
            let (now, later) = codes.split_at(frames * channels);
            if channels == width {
                self.add(now, &timestamps[..frames]);
            } else {
                let mut padded = std::mem::take(&mut self.padded);
                padded.resize(frames * width, 0);
                for (padded, frame) in padded.chunks_mut(width).zip(now.chunks(channels)) {
                    padded[..channels].copy_from_slice(frame);
                }
                self.add(&padded, &timestamps[..frames]);
                self.padded = padded;
            }
            (codes, timestamps) = (later, &timestamps[frames..]);
        }
    }

    fn finish(&mut self) {
        self.close_window();
        self.hum.finish(&mut self.hums);
        self.detector.iter_mut().for_each(Detector::finish);
        self.ask_detector();
        self.has_ended = true;
    }

    fn pop(&mut self) -> Option<Totals> {
        let totals = self.totals.pop_if(|_| self.has_ended)?;
        let hum = self.hums.pop()?;
        Some(Totals { hum, ..totals })
    }
}

/// One channel so far.
#[derive(Clone, Copy)]
pub(super) struct Totals {
    pub channel: Channel,
    samples: u64,
    sum: i64,
    squares: u128,
    at_rail: u64,
    min: i16,
    max: i16,
    /// The value that the latest windows held throughout, and for how long.
    held: i16,
    held_seconds: f64,
    went_flat: bool,
    hum: Hum,
    spikes: u64,
    searched_seconds: f64,
    /// The noise in codes, times the time that it held for.
    noise_seconds: f64,
}

impl Totals {
    pub(super) fn new(channel: Channel) -> Self {
        Self {
            channel,
            samples: 0,
            sum: 0,
            squares: 0,
            at_rail: 0,
            min: i16::MAX,
            max: i16::MIN,
            held: 0,
            held_seconds: 0.0,
            went_flat: false,
            hum: Hum::default(),
            spikes: 0,
            searched_seconds: 0.0,
            noise_seconds: 0.0,
        }
    }

    #[inline(always)]
    fn add(&mut self, sums: &Sums, channel: usize, frames: usize, period_seconds: f64) {
        let (min, max) = (sums.min[channel], sums.max[channel]);
        self.samples += frames as u64;
        self.at_rail += u64::from(sums.at_rail[channel]);
        self.min = self.min.min(min);
        self.max = self.max.max(max);
        if min != max || min != self.held {
            self.held_seconds = 0.0;
        }
        if min == max {
            self.held = min;
            self.held_seconds += frames as f64 * period_seconds;
            self.went_flat |= self.held_seconds >= FLAT_SECONDS;
        }
    }

    pub(super) fn report(&self, channel: u8) -> ChannelReport {
        let (microvolts, hum) = (self.channel.microvolts_per_code, self.hum.amplitudes());
        let per_second =
            |total: f64| (self.searched_seconds > 0.0).then(|| total / self.searched_seconds);
        let mean = self.sum as f64 / self.samples as f64;
        let spread =
            u128::from(self.samples) * self.squares - u128::from(self.sum.unsigned_abs()).pow(2);
        ChannelReport {
            name: self.channel.name(),
            lane_id: self.channel.lane.0,
            channel,
            samples: self.samples,
            rms_microvolts: (spread as f64).sqrt() / self.samples as f64 * microvolts,
            mean_microvolts: mean * microvolts,
            min_microvolts: f64::from(self.min) * microvolts,
            max_microvolts: f64::from(self.max) * microvolts,
            saturated_samples: self.at_rail,
            noise_microvolts: per_second(self.noise_seconds * microvolts),
            hum_50_microvolts: hum.map(|hum| to_the_nanovolt(hum[0] * microvolts)),
            hum_60_microvolts: hum.map(|hum| to_the_nanovolt(hum[1] * microvolts)),
            spike_rate_hz: per_second(self.spikes as f64),
            flat: self.went_flat || self.min == self.max,
            saturated: self.at_rail >= self.samples.div_ceil(SATURATED_ONE_IN),
            noisy: false,
            half_scale: self.max < 0 && HALF_SCALE_CODES.contains(&mean),
        }
    }
}

/// The last digits of a sine differ between systems, and a report should not.
fn to_the_nanovolt(microvolts: f64) -> f64 {
    (microvolts * 1e3).round() / 1e3
}
