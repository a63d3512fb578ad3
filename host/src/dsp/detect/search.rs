//! Moves all channels through time: filters them, measures their noise and judges their peaks.
//!
//! Frames are taken a noise window at a time, or one by one if the detector is live. A peak waits
//! until the window after its own has been measured, and is then judged. Windows lie at fixed
//! positions, so neither the size of a chunk nor where the input began can change a result.

use std::collections::VecDeque;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::design::Design;
use super::levels::{Levels, Ring};
use super::noise::{MEMORY_WINDOWS, Noise, SETTLE_WINDOWS, WINDOW_SAMPLES};
use super::peaks::{Peak, Peaks};
use super::shape::Trace;
use super::{Settings, Sign};
use crate::dsp::stage::next_multiple;
use crate::dsp::stretch::{Mirror, Stretch};
use crate::dsp::vector::{Floats, Pair, vectorised};
use crate::frame::TICKS_PER_SECOND;
use crate::simd::{GROUP, Group};

/// Gaps up to this long are bridged. A spike is wider.
const BRIDGE_SECONDS: f64 = 0.00028;
/// A waveform starts this long before its peak, and ends this long after it.
const WAVEFORM_SECONDS: [f64; 2] = [0.001, 0.002];
/// Peaks past this share of the threshold are kept, in case it falls before they are judged. The
/// second is for the first windows, when it is hardly known.
const GATE_SHARES: [f32; 2] = [0.8, 0.55];
/// A live detector starts after this many windows.
const LIVE_WINDOWS: u64 = 3;

/// What is known of one group of channels.
struct Tracks {
    levels: Levels,
    noise: Noise,
    /// How high a peak must be to be worth judging.
    gates: Group<f32>,
}

pub(super) struct Search {
    design: Design,
    settings: Settings,
    channels: usize,
    /// The noise is sampled at every `stride`th frame.
    stride: usize,
    /// The frames of a waveform before its peak, and after it.
    pub waveform: [usize; 2],
    stretch: Stretch,
    timestamps: Ring<u64>,
    groups: Vec<Tracks>,
    /// The next position to be filtered, and the next to be searched for peaks.
    filtered: i64,
    searched: i64,
    /// How many windows have been closed, and the number in time of the open one.
    windows: u64,
    open_window: Option<i64>,
    /// Where the open window began. Peaks before it belong to the one before.
    window_start: i64,
    fresh: Vec<Peak>,
    peaks: Peaks,
    pub spikes: VecDeque<Peak>,
    pub unsearched: u64,
}

impl Search {
    pub(super) fn new(design: Design, channels: usize, rate_hz: f64, settings: &Settings) -> Self {
        let stride = stride(&design);
        let window = stride * WINDOW_SAMPLES;
        let [before, after] = WAVEFORM_SECONDS.map(|time| (time * rate_hz).round() as usize);
        let kept = window + design.period.max(before) + design.after_peak + 2;
        let bridge = bridged_frames(rate_hz);
        let tracks = |_| Tracks {
            levels: Levels::new(&design, window, kept),
            noise: Noise::default(),
            gates: Group::default(),
        };
        let mut dead_time = settings.dead_time.as_secs_f64();
        if settings.live && settings.sign == Sign::Both {
            // A live spike is given before its later phases are seen, and they must not count too.
            dead_time = dead_time.max(0.002);
        }
        let dead_ticks = (dead_time * TICKS_PER_SECOND as f64).round();
        let mut search = Self {
            settings: *settings,
            channels,
            stride,
            waveform: [before, after.min(design.after_peak)],
            stretch: Stretch::new(channels, bridge),
            timestamps: Ring::new(kept + 2 * (design.back + bridge + design.step)),
            groups: (0..channels.div_ceil(GROUP)).map(tracks).collect(),
            filtered: 0,
            searched: 0,
            windows: 0,
            open_window: None,
            window_start: 0,
            fresh: Vec::new(),
            peaks: Peaks::new(channels, dead_ticks as u64),
            spikes: VecDeque::new(),
            unsearched: 0,
            design,
        };
        search.set_gates();
        search
    }

    /// The position after the last frame that was pushed.
    pub(super) fn end(&self) -> i64 {
        self.stretch.frames().end
    }

    pub(super) fn noise(&self, channel: usize) -> Option<f32> {
        let noise = &self.groups[..self.channels.div_ceil(GROUP)]
            .get(channel / GROUP)?
            .noise;
        (self.windows > 0 && channel < self.channels)
            .then(|| noise.steady_deviation(channel % GROUP))
    }

    pub(super) fn threshold(&self, channel: usize) -> Option<f32> {
        self.noise(channel)?;
        Some(threshold(
            &self.groups,
            &self.settings,
            channel,
            self.windows.saturating_sub(3),
        ))
    }

    /// Takes frames without a gap, the first of which is at `position`.
    pub(super) fn push(&mut self, mut position: i64, mut codes: &[i16], mut timestamps: &[u64]) {
        if self.stretch.is_broken_by(position) {
            self.unsearched += (position - self.end()).max(0) as u64;
            self.end_stretch();
        }
        if self.stretch.is_empty() {
            (self.filtered, self.searched) = (position, position);
            for tracks in &mut self.groups {
                tracks.levels.restart(&self.design, position);
            }
        } else {
            let last = self.end() - 1;
            let (from, span) = (self.timestamps[last], (position - last) as u64);
            for lost in 1..span {
                let ticks = super::ticks_since(from, timestamps[0]) * lost / span;
                self.timestamps[last + lost as i64] = from.wrapping_add(ticks);
            }
        }
        while !timestamps.is_empty() {
            // No more than the rings have room for.
            let wanted = self.needed_for(next_multiple(self.filtered, self.window())) - position;
            let count = (wanted.max(1) as usize).min(timestamps.len());
            let (now, later) = codes.split_at(count * self.channels);
            self.stretch.append(position, now);
            for &timestamp in &timestamps[..count] {
                self.timestamps[position] = timestamp;
                position += 1;
            }
            (codes, timestamps) = (later, &timestamps[count..]);
            self.advance(false);
        }
    }

    /// Searches the frames so far to their end. More may follow, as after a gap.
    pub(super) fn end_stretch(&mut self) {
        if !self.stretch.is_empty() {
            self.stretch
                .mirror_ends([self.padding(); 2], [Mirror::UpsideDown; 2]);
            self.advance(true);
            vectorised!(simd => {
                for group in 0..self.groups.len() {
                    self.find_peaks(simd, group, self.searched..self.end() - 1, true);
                }
            });
            self.offer_peaks(self.end());
            self.stretch.clear();
        }
    }

    pub(super) fn finish(&mut self) {
        self.end_stretch();
        self.close_window();
        self.judge(u64::MAX);
    }

    fn window(&self) -> usize {
        self.stride * WINDOW_SAMPLES
    }

    fn padding(&self) -> usize {
        self.design.back.max(self.design.short) + 2 * self.design.step
    }

    /// How far the input must go for the frames before `end` to be filtered.
    fn needed_for(&self, end: i64) -> i64 {
        let ahead = next_multiple(end - 2, self.design.step) + self.design.ahead as i64;
        ahead.max(end + self.design.short as i64 - 1).max(end + 1)
    }

    fn advance(&mut self, has_ended: bool) {
        loop {
            let window_end = next_multiple(self.filtered, self.window());
            let mut end = window_end.min(self.end());
            if !has_ended {
                while self.settings.live && end > self.filtered && self.needed_for(end) > self.end()
                {
                    end -= 1;
                }
                if self.needed_for(end) > self.end()
                    || !self
                        .stretch
                        .mirror_start(self.padding(), Mirror::UpsideDown)
                {
                    return;
                }
            }
            if end <= self.filtered {
                return;
            }
            let number = self.filtered / self.window() as i64;
            if self.open_window != Some(number) {
                self.close_window();
                (self.open_window, self.window_start) = (Some(number), self.filtered);
            }
            self.filter(self.filtered..end);
            if end == window_end {
                self.close_window();
            }
        }
    }

    fn filter(&mut self, frames: Range<i64>) {
        let searched =
            self.searched..(frames.end - self.design.after_peak as i64).max(self.searched);
        let first_sample = next_multiple(frames.start - 1, self.stride);
        vectorised!(simd => {
            for group in 0..self.groups.len() {
                let Tracks { levels, noise, .. } = &mut self.groups[group];
                levels.filter(simd, &self.design, (&self.stretch, group), frames.clone());
                let rows = self.stretch.rows(group, frames.start - 1..frames.end + 1);
                noise.add_roughness(simd, rows);
                for position in (first_sample..frames.end).step_by(self.stride) {
                    noise.sample(simd, &levels.filtered[position]);
                }
                // While the group's signal is still in cache.
                self.find_peaks(simd, group, searched.clone(), false);
            }
        });
        self.filtered = frames.end;
        self.stretch
            .forget_before(frames.end - self.padding() as i64);
        self.offer_peaks(searched.end);
    }

    /// Adds the peaks of one group to the fresh ones.
    #[inline(always)]
    fn find_peaks<S: Simd>(&mut self, simd: S, group: usize, frames: Range<i64>, has_ended: bool) {
        let mut fresh = std::mem::take(&mut self.fresh);
        let Tracks { levels, gates, .. } = &self.groups[group];
        let (sign, gates) = (self.settings.sign, Floats::load(simd, &gates.0));
        let mut next = frames.start.max(self.stretch.frames().start + 1);
        loop {
            // The usual sign gets a loop of its own.
            let position = match sign {
                Sign::Negative => first_over(simd, Sign::Negative, levels, gates, next..frames.end),
                sign => first_over(simd, sign, levels, gates, next..frames.end),
            };
            if position == frames.end {
                break;
            }
            next = position + 1;
            let here = heights(simd, sign, &levels.filtered[position]);
            let before = heights(simd, sign, &levels.filtered[position - 1]);
            let after = heights(simd, sign, &levels.filtered[position + 1]);
            let low = here.0.simd_gt(gates.0.max(before.0)) & here.0.simd_ge(after.0);
            let high = here.1.simd_gt(gates.1.max(before.1)) & here.1.simd_ge(after.1);
            let mut columns = low.to_bitmask() | high.to_bitmask() << (GROUP / 2);
            while columns != 0 {
                let channel = group * GROUP + columns.trailing_zeros() as usize;
                fresh.extend(self.describe(channel, position, has_ended));
                columns &= columns - 1;
            }
        }
        self.fresh = fresh;
    }

    #[inline(never)]
    fn describe(&self, channel: usize, position: i64, has_ended: bool) -> Option<Peak> {
        let (tracks, frames) = (&self.groups[channel / GROUP], self.stretch.frames());
        let trace = Trace {
            filtered: &tracks.levels.filtered,
            column: channel % GROUP,
            known: frames.start..frames.end.min(position + self.design.after_peak as i64 + 1),
            period: self.design.period,
        };
        if self.settings.live {
            let seen = position + (self.design.after_peak + self.design.ahead) as i64;
            let later = position..seen.min(self.stretch.held().end);
            let later = self.stretch.rows(channel / GROUP, later);
            if !trace.stays_highest(position) || trace.heralds(position, later) {
                return None;
            }
        }
        let is_near_an_end = position - frames.start < self.design.back as i64
            || has_ended && frames.end - position < self.design.ahead as i64;
        let waveform = position - self.waveform[0] as i64..=position + self.waveform[1] as i64;
        Some(Peak {
            position,
            channel,
            timestamp: self.timestamps[position],
            amplitude: trace.at(position),
            credit: trace.credit(
                position,
                self.settings.sign == Sign::Both && !self.settings.live,
                is_near_an_end,
                2.0 * tracks.gates.0[trace.column],
            ),
            window: match self.open_window {
                Some(_) if position >= self.window_start => self.windows,
                _ => self.windows.saturating_sub(1),
            },
            waveform: match self.settings.waveforms {
                true => waveform.map(|position| trace.at(position)).collect(),
                false => Vec::new(),
            },
        })
    }

    /// Passes on the fresh peaks, which lie before `end`.
    fn offer_peaks(&mut self, end: i64) {
        let mut fresh = std::mem::take(&mut self.fresh);
        // Small keys sort faster than the peaks themselves.
        let place = |peak: &Peak| (peak.position - self.searched) as usize * self.channels;
        fresh.sort_by_cached_key(|peak| place(peak) + peak.channel);
        // After a gap a live detector waits for the frames to mirror, and a late spike is no use.
        let waited =
            self.padding() - self.design.ahead - self.design.after_peak.min(self.design.step);
        let timely = match self.windows < LIVE_WINDOWS {
            _ if !self.settings.live => i64::MIN,
            true => end,
            false => self.stretch.frames().start + waited as i64,
        };
        self.unsearched += (timely.clamp(self.searched, end) - self.searched) as u64;
        for peak in fresh.drain(..).filter(|peak| peak.position >= timely) {
            self.peaks.offer(peak);
            if self.settings.live {
                self.judge(u64::MAX);
            }
        }
        (self.fresh, self.searched) = (fresh, end);
    }

    fn close_window(&mut self) {
        let Some(number) = self.open_window.take() else {
            return;
        };
        self.windows += 1;
        let is_settling = self.windows <= SETTLE_WINDOWS;
        vectorised!(simd => {
            for tracks in &mut self.groups {
                tracks.noise.close_window(simd, number, is_settling);
            }
        });
        self.set_gates();
        if self.windows >= SETTLE_WINDOWS {
            self.judge(self.windows - 1);
        }
    }

    fn set_gates(&mut self) {
        let factor = GATE_SHARES[usize::from(self.windows < SETTLE_WINDOWS)]
            * self.settings.threshold as f32;
        for Tracks { noise, gates, .. } in &mut self.groups {
            *gates = Group::from_fn(|column| factor * noise.least_deviation(column));
        }
    }

    /// Judges the peaks of the windows before `window`.
    fn judge(&mut self, window: u64) {
        let threshold = |peak: &Peak| {
            // The windows around the peak, or else the last three.
            let first = peak
                .window
                .saturating_sub(1)
                .min(self.windows.saturating_sub(3));
            threshold(&self.groups, &self.settings, peak.channel, first)
        };
        while let Some(spike) = self.peaks.pop_spike(window, threshold) {
            self.spikes.push_back(spike);
        }
    }
}

/// The longest gap that is bridged.
pub(crate) fn bridged_frames(rate_hz: f64) -> usize {
    ((BRIDGE_SECONDS * rate_hz) as usize).max(2)
}

/// How many frames before a spike, and how many after it, can affect it.
pub(super) fn reach(design: &Design) -> [u64; 2] {
    let windows = [MEMORY_WINDOWS, SETTLE_WINDOWS as usize + 2];
    windows.map(|windows| (windows * stride(design) * WINDOW_SAMPLES) as u64)
}

/// Frames nearer together than this tell little that is new about the noise.
fn stride(design: &Design) -> usize {
    ((design.period as f64 / 25.0).round() as usize).max(design.step)
}

fn threshold(groups: &[Tracks], settings: &Settings, channel: usize, first_window: u64) -> f32 {
    settings.threshold as f32
        * groups[channel / GROUP]
            .noise
            .deviation(channel % GROUP, first_window)
}

/// The first of `frames` at which a channel is past its gate, or else their end.
#[inline(always)]
fn first_over<S: Simd>(
    simd: S,
    sign: Sign,
    levels: &Levels,
    gates: Floats<S>,
    frames: Range<i64>,
) -> i64 {
    for position in frames.clone() {
        let margins = gates - heights(simd, sign, &levels.filtered[position]);
        if margins.0.min(margins.1).simd_lt(0.0).any_true() {
            return position;
        }
    }
    frames.end
}

/// How far `levels` lie in the direction that counts.
#[inline(always)]
fn heights<S: Simd>(simd: S, sign: Sign, levels: &Group<f32>) -> Floats<S> {
    let Pair(low, high) = Floats::load(simd, &levels.0);
    match sign {
        Sign::Negative => Pair(-low, -high),
        Sign::Positive => Pair(low, high),
        Sign::Both => Pair(low.abs(), high.abs()),
    }
}
