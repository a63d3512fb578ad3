//! Troughs that wait to be judged, and the dead time between them.

use std::collections::VecDeque;

use super::ticks_since;

/// The filter turns a large spike's rebound into a second trough, of up to this share of its depth.
const ECHO_SHARE: f32 = 0.08;

#[derive(Clone, Copy)]
pub(super) struct Trough {
    pub channel: usize,
    pub timestamp: u64,
    pub amplitude: f32,
    /// The noise window that it lies in.
    pub window: u64,
}

pub(super) struct Troughs {
    dead_ticks: u64,
    /// How long after a trough its echo can come.
    echo_ticks: u64,
    /// In order of time, each with whether it can still be a spike.
    queue: VecDeque<(Trough, bool)>,
    /// How many have left the queue.
    popped: u64,
    /// Each channel's latest trough in the queue, as the number queued before it.
    waiting: Vec<Option<u64>>,
    /// The timestamp of each channel's latest spike.
    fired: Vec<Option<u64>>,
}

impl Troughs {
    pub(super) fn new(channels: usize, dead_ticks: u64, echo_ticks: u64) -> Self {
        Self {
            dead_ticks,
            echo_ticks,
            queue: VecDeque::new(),
            popped: 0,
            waiting: vec![None; channels],
            fired: vec![None; channels],
        }
    }

    /// Queues a trough, unless it is in the dead time of a deeper one, or is its echo.
    ///
    /// One that is not `shaped_like_a_spike` has a dead time all the same.
    pub(super) fn offer(&mut self, trough: Trough, shaped_like_a_spike: impl FnOnce() -> bool) {
        let serial = self.waiting[trough.channel];
        if let Some(index) = serial.and_then(|serial| serial.checked_sub(self.popped)) {
            let (rival, eligible) = &mut self.queue[index as usize];
            let apart = ticks_since(rival.timestamp, trough.timestamp);
            let share = trough.amplitude / rival.amplitude;
            if apart < self.dead_ticks && share > 1.0 {
                *eligible = false;
            } else if apart < self.dead_ticks || (apart < self.echo_ticks && share < ECHO_SHARE) {
                return;
            }
        }
        self.waiting[trough.channel] = Some(self.popped + self.queue.len() as u64);
        self.queue.push_back((trough, shaped_like_a_spike()));
    }

    /// The next spike among the troughs before `window`, of those that are `deep_enough`.
    pub(super) fn pop_spike(
        &mut self,
        window: u64,
        deep_enough: impl Fn(&Trough) -> bool,
    ) -> Option<Trough> {
        loop {
            let (trough, eligible) = self
                .queue
                .pop_front_if(|(trough, _)| trough.window < window)?;
            self.popped += 1;
            // A dead time can outlast the queue, and then the earlier spike stands.
            let fired = &mut self.fired[trough.channel];
            let dead = fired.is_some_and(|at| ticks_since(at, trough.timestamp) < self.dead_ticks);
            if eligible && !dead && deep_enough(&trough) {
                *fired = Some(trough.timestamp);
                return Some(trough);
            }
        }
    }
}
