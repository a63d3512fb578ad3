//! What the log says of a running stream.
//!
//! A logger may block and allocate. So it is never called from a read, or under a lock that a read
//! needs. A read only counts its loss, and the thread that fills the queues logs it.

use std::time::Duration;

use super::broadcast::Broadcast;
use super::queue::Queue;
use crate::error::Explained;
use crate::link::LinkError;

/// A stream that is silent for this long has stalled.
const STALL: Duration = Duration::from_secs(1);
const LOSS_INTERVAL: Duration = Duration::from_secs(1);

/// Times count from the start of the run.
#[derive(Default)]
pub(super) struct StreamLog {
    /// When the stream was last heard, during a stall.
    silent_since: Option<Duration>,
    loss_logged: Duration,
}

impl StreamLog {
    /// Called after each read of the link.
    pub(super) fn follow(&mut self, broadcast: &Broadcast, now: Duration, last_heard: Duration) {
        let name = &broadcast.name;
        if let Some(since) = self.silent_since.take_if(|since| last_heard > *since) {
            let silence = last_heard - since;
            log::warn!("{name} flows again, after a stall of {silence:.1?}");
        } else if self.silent_since.is_none() && now >= last_heard + STALL {
            self.silent_since = Some(last_heard);
            log::warn!("{name} has stalled: nothing has come for {STALL:?}");
        }
        if now >= self.loss_logged + LOSS_INTERVAL {
            self.loss_logged = now;
            for queue in (0..).map_while(|index| broadcast.active_queue(index)) {
                log_loss(name, &queue);
            }
        }
    }
}

/// Logs what one reader has lost since the last time, if anything.
pub(super) fn log_loss(name: &str, queue: &Queue) {
    let lost = queue.take_unlogged_loss();
    if lost.total() > 0 {
        log::warn!(
            "{name} lost {} frames: {} never arrived, {} were damaged, and {} found a reader's buffer full",
            lost.total(),
            lost.device,
            lost.damage,
            lost.host
        );
    }
}

pub(super) fn log_failure(name: &str, error: &LinkError) {
    log::warn!("{name} failed: {}", Explained(error));
}
