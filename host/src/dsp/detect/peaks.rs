//! Peaks that wait to be judged, the dead time between them, and those that became spikes.

use std::collections::VecDeque;

use super::ticks_since;

#[derive(Clone, Copy, Default)]
pub(super) struct Peak {
    pub timestamp: u64,
    pub channel: u16,
    pub amplitude: i16,
}

/// A peak that waits for its threshold.
#[derive(Default)]
pub(super) struct Candidate {
    pub peak: Peak,
    /// How much of its height counts towards the threshold.
    pub credit: i16,
    /// The noise window that it lies in.
    pub window: u64,
    /// Empty unless the settings ask for it.
    pub waveform: Box<[i16]>,
}

/// Candidates that were found group by group, and are put in order of time by counting.
#[derive(Default)]
pub(super) struct Unsorted {
    /// Each has the number of its frame, from 0.
    found: Vec<(usize, Candidate)>,
    starts: Vec<u32>,
    order: Vec<u32>,
}

impl Unsorted {
    #[inline(always)]
    pub(super) fn push(&mut self, frame: usize, candidate: Candidate) {
        self.found.push((frame, candidate));
    }

    /// Hands over each candidate with its frame. Those of one frame keep their order.
    #[inline(always)]
    pub(super) fn drain(&mut self, frames: usize, mut take: impl FnMut(usize, Candidate)) {
        if self.found.is_sorted_by_key(|found| found.0) {
            return (self.found.drain(..)).for_each(|(frame, candidate)| take(frame, candidate));
        }
        self.starts.clear();
        self.starts.resize(frames, 0);
        self.found
            .iter()
            .for_each(|found| self.starts[found.0] += 1);
        let mut total = 0;
        for start in &mut self.starts {
            (*start, total) = (total, total + *start);
        }
        self.order.resize(self.found.len(), 0);
        for (found, index) in self.found.iter().zip(0..) {
            self.order[self.starts[found.0] as usize] = index;
            self.starts[found.0] += 1;
        }
        for &index in &self.order {
            let (frame, candidate) = &mut self.found[index as usize];
            take(*frame, std::mem::take(candidate));
        }
        self.found.clear();
    }
}

pub(super) struct Peaks {
    dead_ticks: u64,
    /// In order of time.
    candidates: VecDeque<Candidate>,
    /// How many have been judged.
    judged: u64,
    /// Each channel's latest candidate, as its timestamp and the number queued before it.
    latest: Vec<Option<(u64, u64)>>,
    /// The timestamp of each channel's latest spike.
    fired: Vec<Option<u64>>,
    pub spikes: VecDeque<Peak>,
    /// One for each spike, or none at all.
    pub waveforms: VecDeque<Box<[i16]>>,
}

impl Peaks {
    pub(super) fn new(channels: usize, dead_ticks: u64) -> Self {
        Self {
            dead_ticks,
            candidates: VecDeque::new(),
            judged: 0,
            latest: vec![None; channels],
            fired: vec![None; channels],
            spikes: VecDeque::new(),
            waveforms: VecDeque::new(),
        }
    }

    /// Queues a candidate. Of two within a dead time, the smaller loses its credit.
    #[inline(always)]
    pub(super) fn offer(&mut self, candidate: Candidate) {
        let (peak, queued) = (candidate.peak, self.candidates.len() as u64);
        let latest = &mut self.latest[usize::from(peak.channel)];
        if let Some((timestamp, number)) = *latest
            && ticks_since(timestamp, peak.timestamp) < self.dead_ticks
            && let Some(index) = number.checked_sub(self.judged)
        {
            let rival = &mut self.candidates[index as usize];
            if peak.amplitude.unsigned_abs() <= rival.peak.amplitude.unsigned_abs() {
                return;
            }
            rival.credit = 0;
        }
        *latest = Some((peak.timestamp, self.judged + queued));
        self.candidates.push_back(candidate);
    }

    pub(super) fn oldest_window(&self) -> Option<u64> {
        self.candidates.front().map(|candidate| candidate.window)
    }

    /// Judges the candidates before `window`. A spike is one whose credit passes the `threshold` of
    /// its channel.
    #[inline(always)]
    pub(super) fn judge(&mut self, window: u64, threshold: impl Fn(usize) -> f32) {
        while let Some(candidate) = self.candidates.pop_front_if(|it| it.window < window) {
            self.judged += 1;
            let (peak, channel) = (candidate.peak, usize::from(candidate.peak.channel));
            // A dead time can outlast the queue, and then the earlier spike stands.
            let fired = &mut self.fired[channel];
            let dead = fired.is_some_and(|at| ticks_since(at, peak.timestamp) < self.dead_ticks);
            if !dead && f32::from(candidate.credit) > threshold(channel) {
                *fired = Some(peak.timestamp);
                self.spikes.push_back(peak);
                if !candidate.waveform.is_empty() {
                    self.waveforms.push_back(candidate.waveform);
                }
            }
        }
    }
}
