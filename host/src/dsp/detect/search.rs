//! Moves all channels through time: filters them, measures their noise and judges their peaks.
//!
//! Frames are taken a noise window at a time, or a few at a time if the detector is live. A peak waits
//! until the window after its own has been measured, and is then judged. Windows lie at fixed
//! positions, so neither the size of a chunk nor where the input began can change a result.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::design::Design;
use super::filter::Batch;
use super::finder::PeakFinder;
use super::noise::{MEMORY_WINDOWS, SETTLE_WINDOWS};
use super::peaks::{Candidate, Peak, Peaks, Unsorted};
use super::ring::{Ring, ring};
use super::shape::{Distances, Trace};
use super::tracker::{Tracker, threshold};
use super::{Settings, Sign};
use crate::dsp::stage::next_multiple;
use crate::dsp::stretch::{Mirror, Stretch};
use crate::dsp::vector::vectorised;
use crate::frame::TICKS_PER_SECOND;
use crate::simd::GROUP;

/// Gaps up to this long are bridged. A spike is wider.
const BRIDGE_SECONDS: f64 = 0.00028;
/// A waveform starts this long before its peak, and ends this long after it.
const WAVEFORM_SECONDS: [f64; 2] = [0.001, 0.002];
/// A live detector starts after this many windows.
const LIVE_WINDOWS: u64 = 3;

pub(super) struct Search {
    design: Design,
    distances: Distances,
    settings: Settings,
    channels: usize,
    /// The frames of a waveform before its peak, and after it.
    pub waveform: [usize; 2],
    stretch: Stretch,
    /// A ring by position.
    timestamps: Vec<u64>,
    groups: Vec<Tracker>,
    /// The next position to be filtered, and the next to be searched for peaks.
    filtered: i64,
    searched: i64,
    /// How far the input must go before more can be filtered.
    due: i64,
    /// How many windows have been closed, and the number in time of the open one.
    windows: u64,
    open_window: Option<i64>,
    /// Where the open window began. Peaks before it belong to the one before.
    window_start: i64,
    finder: PeakFinder,
    batch: Batch,
    /// The candidates from `searched` on.
    fresh: Unsorted,
    pub peaks: Peaks,
    pub unsearched: u64,
    /// The caller's position at which [`Self::push`] goes on without a gap.
    pub next_position: i64,
}

impl Search {
    pub(super) fn new(design: Design, channels: usize, rate_hz: f64, settings: &Settings) -> Self {
        let [before, after] = WAVEFORM_SECONDS.map(|time| (time * rate_hz).round() as usize);
        let most_searched = design.window() + design.after_peak;
        let kept = design.after_peak + design.period.max(before);
        let bridge = bridged_frames(rate_hz);
        let tracker = |_| Tracker::new(&design, kept, settings);
        let mut dead_time = settings.dead_time.as_secs_f64();
        if settings.live && settings.sign == Sign::Both {
            // A live spike is given before its later phases are seen, and they must not count too.
            dead_time = dead_time.max(0.002);
        }
        let dead_ticks = (dead_time * TICKS_PER_SECOND as f64).round();
        Self {
            distances: Distances::new(design.period),
            settings: *settings,
            channels,
            waveform: [before, after.min(design.after_peak)],
            stretch: Stretch::new(channels, bridge),
            timestamps: ring(kept + design.window() + 2 * (design.back + bridge + design.step)),
            groups: (0..channels.div_ceil(GROUP)).map(tracker).collect(),
            filtered: 0,
            searched: 0,
            due: 0,
            windows: 0,
            open_window: None,
            window_start: 0,
            finder: PeakFinder::new(most_searched),
            batch: Batch::default(),
            fresh: Unsorted::default(),
            peaks: Peaks::new(channels, dead_ticks as u64),
            unsearched: 0,
            next_position: 0,
            design,
        }
    }

    /// The position after the last frame that was pushed.
    fn end(&self) -> i64 {
        self.stretch.frames().end
    }

    pub(super) fn noise(&self, channel: usize) -> Option<f32> {
        (self.has_measured(channel))
            .then(|| self.groups[channel / GROUP].steady_noise.0[channel % GROUP])
    }

    pub(super) fn threshold(&self, channel: usize) -> Option<f32> {
        self.has_measured(channel)
            .then(|| threshold(&self.groups, channel))
    }

    fn has_measured(&self, channel: usize) -> bool {
        self.windows > 0 && channel < self.channels
    }

    /// Takes frames without a gap, the first of which is at `position`.
    pub(super) fn push(&mut self, position: i64, mut codes: &[i16], mut timestamps: &[u64]) {
        self.next_position = position + timestamps.len() as i64;
        let mut position = position + self.design.shift();
        if self.stretch.is_broken_by(position) {
            self.unsearched += (position - self.end()).max(0) as u64;
            self.end_stretch();
        }
        if self.stretch.is_empty() {
            (self.filtered, self.searched, self.due) = (position, position, position);
        } else {
            let last = self.end() - 1;
            let (from, span) = (*self.timestamps.at(last), (position - last) as u64);
            for lost in 1..span {
                let ticks = super::ticks_since(from, timestamps[0]) * lost / span;
                *self.timestamps.at_mut(last + lost as i64) = from.wrapping_add(ticks);
            }
        }
        while !timestamps.is_empty() {
            let mut count = timestamps.len();
            if position + count as i64 > self.due {
                // No more than the rings have room for.
                let wanted = self.window_end() + self.design.lead() - position;
                count = count.min(wanted.max(1) as usize);
            }
            let (now, later) = codes.split_at(count * self.channels);
            self.stretch.append(position, now);
            for &timestamp in &timestamps[..count] {
                *self.timestamps.at_mut(position) = timestamp;
                position += 1;
            }
            (codes, timestamps) = (later, &timestamps[count..]);
            if position >= self.due {
                self.advance(false);
            }
        }
    }

    /// Searches the frames so far to their end. More may follow, as after a gap.
    pub(super) fn end_stretch(&mut self) {
        if !self.stretch.is_empty() {
            self.stretch
                .mirror_ends([self.padding(); 2], [Mirror::UpsideDown; 2]);
            self.advance(true);
            for group in 0..self.groups.len() {
                self.find_peaks(group, self.end() - 1, true);
            }
            self.offer_peaks(self.end());
            self.stretch.clear();
        }
    }

    pub(super) fn finish(&mut self) {
        self.end_stretch();
        self.close_window();
        self.judge(u64::MAX);
    }

    fn window_end(&self) -> i64 {
        next_multiple(self.filtered, self.design.window())
    }

    /// How many mirrored rows the filter needs beyond each end.
    fn padding(&self) -> usize {
        self.design.back.max(self.design.short) + 2 * self.design.step
    }

    /// How many rows before a window are still needed: for the short mean, to look at a live peak,
    /// and to mirror an end.
    fn unfiltered_kept(&self) -> i64 {
        let Design {
            short, after_peak, ..
        } = self.design;
        let kept = short.max(if self.settings.live { after_peak } else { 0 }) as i64;
        kept.max(self.padding() as i64 + 1 - self.design.lead())
    }

    /// Filters and searches as far as the input allows.
    fn advance(&mut self, has_ended: bool) {
        loop {
            let window_end = self.window_end();
            let mut end = window_end.min(self.end());
            if !has_ended {
                let (step, lead) = (self.design.step, self.design.lead());
                self.due = lead
                    + match self.settings.live {
                        true => next_multiple(self.filtered, step),
                        false => window_end,
                    };
                if self.due > self.end()
                    || !(self.stretch).mirror_start(self.padding(), Mirror::UpsideDown)
                {
                    return;
                }
                end = window_end.min(next_multiple(self.end() - lead, step) - step as i64);
            }
            if end <= self.filtered {
                return;
            }
            let number = self.filtered / self.design.window() as i64;
            if self.open_window != Some(number) {
                self.close_window();
                (self.open_window, self.window_start) = (Some(number), self.filtered);
            }
            self.filter(self.filtered..end);
            if end == window_end {
                self.close_window();
                // Few rows are kept, so that all groups fit the cache.
                self.stretch.forget_now(end - self.unfiltered_kept());
            }
        }
    }

    fn filter(&mut self, frames: Range<i64>) {
        let searched = (frames.end - self.design.after_peak as i64).max(self.searched);
        let starts_stretch = frames.start == self.stretch.frames().start;
        self.batch.set(&self.design, frames.clone(), starts_stretch);
        for group in 0..self.groups.len() {
            let Tracker { filter, noise, .. } = &mut self.groups[group];
            let (design, stretch) = (&self.design, &self.stretch);
            vectorised!(simd => filter.run(simd, design, (stretch, group), &mut self.batch, noise));
            // While the group's signal is still in cache.
            self.find_peaks(group, searched, false);
        }
        self.filtered = frames.end;
        self.offer_peaks(searched);
    }

    /// Adds one group's peaks before `end` to the fresh candidates.
    fn find_peaks(&mut self, group: usize, end: i64, has_ended: bool) {
        // Each sign gets loops of its own.
        vectorised!(simd => match self.settings.sign {
            Sign::Negative => self.find_peaks_of(simd, Sign::Negative, group, end, has_ended),
            Sign::Positive => self.find_peaks_of(simd, Sign::Positive, group, end, has_ended),
            Sign::Both => self.find_peaks_of(simd, Sign::Both, group, end, has_ended),
        });
    }

    #[inline(always)]
    fn find_peaks_of<S: Simd>(
        &mut self,
        simd: S,
        sign: Sign,
        group: usize,
        end: i64,
        has_ended: bool,
    ) {
        let (Tracker { filter, gates, .. }, design) = (&self.groups[group], &self.design);
        let (frames, live) = (self.stretch.frames(), self.settings.live);
        let first = self.searched.max(frames.start + 1);
        if end <= first {
            return;
        }
        let before = design.period.max(self.waveform[0]) as i64;
        for &(place, columns) in
            self.finder
                .find(simd, sign, filter.rows(first - 1..end + 1), gates)
        {
            let peak = first - 1 + i64::from(place);
            let known = frames.start.max(peak - before)
                ..frames.end.min(peak + design.after_peak as i64 + 1);
            let trace = Trace {
                peak: (peak - known.start) as usize,
                rows: filter.rows(known),
                distances: &self.distances,
                sign,
            };
            let is_near_an_end = peak - frames.start < design.back as i64
                || has_ended && frames.end - peak < design.ahead as i64;
            let rules = (sign == Sign::Both && !live, is_near_an_end);
            let credits = trace.credits(simd, columns, rules, gates);
            let window = match self.open_window {
                Some(_) if peak >= self.window_start => self.windows,
                _ => self.windows.saturating_sub(1),
            };
            for column in columns {
                if live {
                    let seen = peak + (design.after_peak + design.ahead) as i64;
                    let seen = peak..seen.min(self.stretch.held().end);
                    if !trace.stands(column, self.stretch.rows(group, seen)) {
                        continue;
                    }
                }
                let [before, after] = self.waveform.map(|frames| frames as isize);
                self.fresh.push(
                    (peak - self.searched) as usize,
                    Candidate {
                        peak: Peak {
                            timestamp: *self.timestamps.at(peak),
                            channel: (group * GROUP + column) as u16,
                            amplitude: trace.row(0).0[column],
                        },
                        credit: credits.0[column],
                        window,
                        waveform: match self.settings.waveforms {
                            true => (-before..=after)
                                .map(|at| trace.row(at).0[column])
                                .collect(),
                            false => Box::default(),
                        },
                    },
                );
            }
        }
    }

    /// Passes on the fresh candidates, which lie before `end`.
    fn offer_peaks(&mut self, end: i64) {
        // After a gap, a live detector must wait for enough frames to mirror. Spikes in those would
        // come too late, so they count as not searched.
        let waited =
            self.padding() - self.design.ahead - self.design.after_peak.min(self.design.step);
        let timely = match self.windows < LIVE_WINDOWS {
            _ if !self.settings.live => i64::MIN,
            true => end,
            false => self.stretch.frames().start + waited as i64,
        };
        self.unsearched += (timely.clamp(self.searched, end) - self.searched) as u64;
        let (groups, peaks) = (&self.groups, &mut self.peaks);
        self.fresh.drain(
            (end - self.searched) as usize,
            #[inline(always)]
            |frame, candidate| {
                if self.searched + frame as i64 >= timely {
                    peaks.offer(candidate);
                }
                if self.settings.live {
                    peaks.judge(u64::MAX, |channel| threshold(groups, channel));
                }
            },
        );
        self.searched = end;
    }

    fn close_window(&mut self) {
        let Some(number) = self.open_window.take() else {
            return;
        };
        self.windows += 1;
        let is_settling = self.windows <= SETTLE_WINDOWS;
        vectorised!(simd => {
            for tracker in &mut self.groups {
                tracker.noise.close_window(simd, number, is_settling, self.settings.sign);
                tracker.set_limits(simd, &self.settings, self.windows);
            }
        });
        if self.windows >= SETTLE_WINDOWS {
            self.judge(self.windows - 1);
        }
    }

    /// Judges the candidates of the windows before `window`, each by the three windows around it,
    /// or else by the last three.
    fn judge(&mut self, window: u64) {
        let (last, settings) = (self.windows.saturating_sub(3), &self.settings);
        // Only at the start do candidates wait for more than the next window.
        while let Some(early) = self
            .peaks
            .oldest_window()
            .filter(|&own| own.saturating_sub(1) < last)
        {
            let of_group =
                |tracker: &Tracker| tracker.thresholds_from(settings, early.saturating_sub(1));
            let thresholds = Vec::from_iter(self.groups.iter().map(of_group));
            (self.peaks).judge(early + 1, |channel| {
                thresholds[channel / GROUP].0[channel % GROUP]
            });
        }
        let groups = &self.groups;
        (self.peaks).judge(window, |channel| threshold(groups, channel));
    }
}

/// The longest gap that is bridged.
pub(crate) fn bridged_frames(rate_hz: f64) -> usize {
    ((BRIDGE_SECONDS * rate_hz) as usize).max(2)
}

/// How many frames before a spike, and how many after it, can affect it.
pub(super) fn reach(design: &Design) -> [u64; 2] {
    let windows = [MEMORY_WINDOWS, SETTLE_WINDOWS as usize + 2];
    windows.map(|windows| (windows * design.window()) as u64)
}
