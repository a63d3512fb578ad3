//! Notices when this whole process was not running: stopped, swapped out or suspended.
//!
//! A thread that only sleeps measures how late it wakes. The other threads cannot tell, since the
//! link or the disk may hold them up.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use crate::threads::lock;

const SLEEP: Duration = Duration::from_millis(50);
/// A busy machine wakes any thread this late.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// The loss that a pause caused has shown by then.
const REMEMBERED_FOR: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Pauses(Mutex<State>);

#[derive(Default)]
struct State {
    /// By both clocks, since the monotonic one stands still while a machine is suspended.
    asleep_since: Option<(Instant, SystemTime)>,
    /// The longest recent pause, and when it ended.
    recent: Option<(Duration, Instant)>,
}

impl State {
    /// Any thread may call this, so that a pause counts even before the sleeping one has woken.
    fn note_oversleep(&mut self) {
        self.recent
            .take_if(|(_, ended)| ended.elapsed() > REMEMBERED_FOR);
        let slept = self.asleep_since.map_or(Duration::ZERO, |(instant, time)| {
            instant.elapsed().max(time.elapsed().unwrap_or_default())
        });
        let pause = slept.saturating_sub(SLEEP);
        if pause >= SHORTEST_PAUSE {
            self.recent = self.recent.max(Some((pause, Instant::now())));
        }
    }
}

impl Pauses {
    /// Watches until the sender of `running` is dropped.
    pub(super) fn watch(&self, running: Receiver<()>) {
        let mut is_running = true;
        while is_running {
            is_running = running.recv_timeout(SLEEP) == Err(RecvTimeoutError::Timeout);
            let mut state = lock(&self.0);
            state.note_oversleep();
            state.asleep_since = is_running.then(|| (Instant::now(), SystemTime::now()));
        }
    }

    /// The longest pause of the last few seconds.
    pub(super) fn recent(&self) -> Option<Duration> {
        let mut state = lock(&self.0);
        state.note_oversleep();
        state.recent.map(|(pause, _)| pause)
    }
}
