//! What a device shares with all who use it, besides its streams: the time, and marks.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Instant, SystemTime};

use super::clock::{Arrival, ClockTracker};
use super::{Device, Error, lock};
use crate::contract::Command;
use crate::frame::Frame;
use crate::link::{Pace, Reply};
use crate::signal::{ClockPair, MAX_MARK_BYTES, Mark};

/// The newest marks stay in memory up to this size, for pre-rolls and for readers that come late.
const KEPT_BYTES: usize = 16 << 20;
/// A read's last whole frame begins within this many bytes of its end.
const SEARCHED_BYTES: usize = 8 << 10;

/// A recorder, as a device sees it.
pub(crate) trait Scribe: Send + Sync {
    /// Writes the journal's new marks, so that they outlive the process.
    fn write_marks(&self) -> io::Result<()>;

    /// Ends the recording, and returns once its folder is closed. False if it had ended already.
    fn stop_and_wait(&self) -> bool;
}

pub(crate) struct Journal {
    /// The device's time passes as the host's does. Otherwise "now" is the newest frame.
    is_real_time: bool,
    clock: Mutex<Option<ClockTracker>>,
    marks: Mutex<RecentMarks>,
    scribes: Mutex<Vec<Weak<dyn Scribe>>>,
}

#[derive(Default)]
struct RecentMarks {
    kept: VecDeque<Mark>,
    bytes: usize,
    forgotten: u64,
}

impl Journal {
    pub(super) fn new(pace: Pace) -> Self {
        Self {
            is_real_time: !matches!(pace, Pace::Virtual | Pace::Recorded),
            clock: Mutex::default(),
            marks: Mutex::default(),
            scribes: Mutex::default(),
        }
    }

    /// Learns the device's time from the bytes that a read of either stream has just brought.
    pub(crate) fn observe(&self, bytes: &[u8]) {
        let instant = Instant::now();
        let tail = &bytes[bytes.len().saturating_sub(SEARCHED_BYTES)..];
        // Every frame begins with `KVDF`.
        let mut starts = memchr::memrchr_iter(b'K', tail);
        let Some(frame) = starts.find_map(|start| Frame::parse(&tail[start..]).ok()) else {
            return;
        };
        let header = frame.header();
        let arrival = Arrival {
            tick: header.timestamp,
            run_id: header.run_id,
            instant,
        };
        match &mut *lock(&self.clock) {
            Some(tracker) if self.is_real_time => tracker.add(arrival),
            tracker => *tracker = Some(ClockTracker::new(arrival)),
        }
    }

    pub(crate) fn is_real_time(&self) -> bool {
        self.is_real_time
    }

    pub(crate) fn clock(&self) -> Option<ClockPair> {
        let estimate = lock(&self.clock).as_ref()?.estimate();
        let (now, time) = both_clocks();
        let instant = if self.is_real_time {
            estimate.instant
        } else {
            now
        };
        Some(ClockPair {
            tick: estimate.tick,
            run_id: estimate.run_id,
            instant,
            time: time - now.saturating_duration_since(instant),
        })
    }

    pub(crate) fn mark_at(&self, text: &str, time: SystemTime) -> Result<Mark, Error> {
        let mark = self.stamp(text, time)?;
        self.relay(mark.clone());
        let written = self.scribes().into_iter().map(|one| one.write_marks());
        let failures: Vec<_> = written.filter_map(Result::err).collect();
        failures
            .into_iter()
            .next()
            .map_or(Ok(mark), |failure| Err(Error::Write(failure)))
    }

    fn stamp(&self, text: &str, time: SystemTime) -> Result<Mark, Error> {
        if text.len() > MAX_MARK_BYTES {
            let why = format!("a mark can hold at most {MAX_MARK_BYTES} bytes of text");
            return Err(Error::Argument(why));
        }
        let clock = self.clock().ok_or_else(|| {
            Error::Argument("the device has no time to mark until a stream is started".into())
        })?;
        Ok(Mark {
            tick: match self.is_real_time {
                true => clock.tick_at_time(time),
                false => clock.tick,
            },
            run_id: clock.run_id,
            time,
            text: text.into(),
        })
    }

    /// Marks a command that drove pins, whose own lines read 0. Recorders write the mark in their
    /// own time, so that a slow disk cannot stretch a pulse.
    pub(super) fn note_command(&self, command: &str, reply: &Reply, sent: SystemTime) {
        let number = |key| reply.get(key)?.as_u64().filter(|&number| number < 256);
        let (Some(Command::AdioDout), Some(slot), Some(levels)) =
            (Command::from_name(command), number("slot"), number("dout"))
        else {
            return;
        };
        let [first, second] = [0, 1].map(|channel| {
            let level = ["low", "high"][(levels >> channel & 1) as usize];
            format!("line {} {level}", 2 * slot + channel + 1)
        });
        // The pins moved between the request and its reply.
        let time = sent + sent.elapsed().unwrap_or_default() / 2;
        if let Ok(mark) = self.stamp(&format!("{command}: {first}, {second}"), time) {
            self.relay(mark);
        }
    }

    /// Adds a mark that has its time already.
    pub(crate) fn relay(&self, mark: Mark) {
        let size = |mark: &Mark| size_of::<Mark>() + mark.text.len();
        let marks = &mut *lock(&self.marks);
        marks.bytes += size(&mark);
        marks.kept.push_back(mark);
        while let Some(oldest) = marks.kept.pop_front_if(|_| marks.bytes > KEPT_BYTES) {
            marks.bytes -= size(&oldest);
            marks.forgotten += 1;
        }
    }

    pub(crate) fn marks_since(&self, cursor: &mut u64) -> Vec<Mark> {
        let marks = lock(&self.marks);
        let count = marks.kept.len() as u64;
        let seen = cursor.saturating_sub(marks.forgotten).min(count);
        *cursor = marks.forgotten + count;
        marks.kept.range(seen as usize..).cloned().collect()
    }

    pub(crate) fn enlist(&self, scribe: Weak<dyn Scribe>) {
        let mut scribes = lock(&self.scribes);
        scribes.retain(|scribe| scribe.strong_count() > 0);
        scribes.push(scribe);
    }

    fn scribes(&self) -> Vec<Arc<dyn Scribe>> {
        let scribes = lock(&self.scribes);
        scribes.iter().filter_map(Weak::upgrade).collect()
    }
}

/// Reads both of the host's clocks at one moment, even if the thread is preempted in between.
fn both_clocks() -> (Instant, SystemTime) {
    let readings = [(); 3].map(|()| {
        let (instant, time) = (Instant::now(), SystemTime::now());
        (instant.elapsed(), instant, time)
    });
    let [first, second, third] = readings;
    let (_, instant, time) = first.min(second).min(third);
    (instant, time)
}

impl Device {
    /// Puts `text` on the device's clock at this moment. When it returns, every recording of the
    /// device holds the mark, even if the process is then killed.
    pub fn mark(&self, text: &str) -> Result<Mark, Error> {
        self.mark_at(text, SystemTime::now())
    }

    /// Like [`mark`](Self::mark), for something that happened at `time`.
    pub fn mark_at(&self, text: &str, time: SystemTime) -> Result<Mark, Error> {
        self.journal.mark_at(text, time)
    }

    /// The marks made since the last call with this `cursor`, which starts at 0. The newest 16 MiB
    /// of marks are kept.
    pub fn marks_since(&self, cursor: &mut u64) -> Vec<Mark> {
        self.journal.marks_since(cursor)
    }

    /// A recent moment on the device's clock and the host's, once a stream has brought frames.
    ///
    /// The host's time is late by the least time that the link takes to bring a frame.
    pub fn clock(&self) -> Option<ClockPair> {
        self.journal.clock()
    }

    /// Ends every recording of this device, waits until their folders are closed, and counts them.
    pub fn stop_recorders(&self) -> Result<usize, Error> {
        let scribes = self.journal.scribes();
        Ok(scribes.iter().filter(|one| one.stop_and_wait()).count())
    }

    pub(crate) fn journal(&self) -> &Arc<Journal> {
        &self.journal
    }
}
