//! Peaks that wait to be judged, and the dead time between them.

use std::collections::VecDeque;

use super::ticks_since;

pub(super) struct Peak {
    pub position: i64,
    pub channel: usize,
    pub timestamp: u64,
    pub amplitude: f32,
    /// How much of its height counts towards the threshold.
    pub credit: f32,
    /// The noise window that it lies in.
    pub window: u64,
    pub waveform: Vec<f32>,
}

pub(super) struct Peaks {
    dead_ticks: u64,
    /// In order of time.
    queue: VecDeque<Peak>,
    /// How many have left the queue.
    popped: u64,
    /// Each channel's latest peak in the queue, as the number queued before it.
    waiting: Vec<Option<u64>>,
    /// The timestamp of each channel's latest spike.
    fired: Vec<Option<u64>>,
}

impl Peaks {
    pub(super) fn new(channels: usize, dead_ticks: u64) -> Self {
        Self {
            dead_ticks,
            queue: VecDeque::new(),
            popped: 0,
            waiting: vec![None; channels],
            fired: vec![None; channels],
        }
    }

    /// Queues a peak. Of two within a dead time, the smaller loses its credit.
    pub(super) fn offer(&mut self, peak: Peak) {
        let serial = self.waiting[peak.channel];
        if let Some(index) = serial.and_then(|serial| serial.checked_sub(self.popped)) {
            let rival = &mut self.queue[index as usize];
            if ticks_since(rival.timestamp, peak.timestamp) < self.dead_ticks {
                if peak.amplitude.abs() <= rival.amplitude.abs() {
                    return;
                }
                rival.credit = 0.0;
            }
        }
        self.waiting[peak.channel] = Some(self.popped + self.queue.len() as u64);
        self.queue.push_back(peak);
    }

    /// The next spike among the peaks before `window`: one whose credit passes its `threshold`.
    pub(super) fn pop_spike(
        &mut self,
        window: u64,
        threshold: impl Fn(&Peak) -> f32,
    ) -> Option<Peak> {
        loop {
            let peak = self.queue.pop_front_if(|peak| peak.window < window)?;
            self.popped += 1;
            // A dead time can outlast the queue, and then the earlier spike stands.
            let fired = &mut self.fired[peak.channel];
            let dead = fired.is_some_and(|at| ticks_since(at, peak.timestamp) < self.dead_ticks);
            if !dead && peak.credit > 0.0 && peak.credit > threshold(&peak) {
                *fired = Some(peak.timestamp);
                return Some(peak);
            }
        }
    }
}
