//! What a device shares with all who use it, besides its streams: the time, and marks.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant, SystemTime};

use super::clock::{Arrival, ClockTracker, read_with_instant};
use super::marks::{MarkPage, RecentMarks};
use super::{Device, Error, Owner, RecordingState, RunningRecorder};
use crate::command::Value;
use crate::contract::Command;
use crate::frame::Frame;
use crate::link::{Pace, Reply};
use crate::signal::{ClockPair, MAX_MARK_BYTES, Mark};
use crate::threads::lock;

/// The year 9000. Recordings spell a year with four digits.
const LATEST_TIME: Duration = Duration::from_secs(221_845_392_000);
/// A read's last whole frame begins within this many bytes of its end.
const SEARCHED_BYTES: usize = 8 << 10;

pub(crate) struct Journal {
    /// The device's time passes as the host's does. Otherwise "now" is the newest frame.
    is_real_time: bool,
    clock: Mutex<Option<ClockTracker>>,
    marks: Mutex<RecentMarks>,
    recorders: Mutex<Vec<Weak<dyn RunningRecorder>>>,
    /// The process that has the device, if this one is attached. The clock and marks come from it.
    owner: Option<Arc<dyn Owner>>,
}

impl Journal {
    pub(super) fn new(pace: Pace, owner: Option<Arc<dyn Owner>>) -> Self {
        Self {
            is_real_time: !matches!(pace, Pace::Virtual | Pace::Recorded),
            clock: Mutex::default(),
            marks: Mutex::default(),
            recorders: Mutex::default(),
            owner,
        }
    }

    pub(crate) fn owner(&self) -> Option<&dyn Owner> {
        self.owner.as_deref()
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
        self.fetch_clock();
        let estimate = lock(&self.clock).as_ref()?.estimate();
        let (now, time) = read_with_instant(SystemTime::now);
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

    /// If the owner has gone, its last estimate stays.
    fn fetch_clock(&self) {
        let Some((tick, run_id, then)) = self.owner().and_then(|owner| owner.clock().ok()?) else {
            return;
        };
        let (now, time) = read_with_instant(SystemTime::now);
        let instant = now
            .checked_sub(time.duration_since(then).unwrap_or_default())
            .unwrap_or(now);
        *lock(&self.clock) = Some(ClockTracker::new(Arrival {
            tick,
            run_id,
            instant,
        }));
    }

    pub(crate) fn mark_at(&self, text: &str, time: SystemTime) -> Result<Mark, Error> {
        self.offer_mark(text, time).map(|(mark, _)| mark)
    }

    /// Makes a mark, and says whether any recording took it.
    pub(crate) fn offer_mark(&self, text: &str, time: SystemTime) -> Result<(Mark, bool), Error> {
        check_mark(text, time)?;
        let (mark, mut is_taken) = match self.owner() {
            Some(owner) => owner.mark_at(text, time)?,
            None => (self.add_mark(text, time)?, false),
        };
        // One recorder's failure does not keep the mark from the others.
        let outcomes = Vec::from_iter(self.recorders().iter().map(|one| one.write_marks()));
        for written in outcomes {
            is_taken |= written.map_err(Error::Write)?;
        }
        Ok((mark, is_taken))
    }

    fn add_mark(&self, text: &str, time: SystemTime) -> Result<Mark, Error> {
        let clock = self.clock().ok_or_else(|| {
            Error::Argument("the device has no time to mark until a stream is started".into())
        })?;
        let mark = Mark {
            tick: match self.is_real_time {
                true => clock.tick_at_time(time),
                false => clock.tick,
            },
            run_id: clock.run_id,
            time,
            text: text.into(),
        };
        lock(&self.marks).push(mark.clone());
        Ok(mark)
    }

    /// Adds a mark for a command that the digital stream cannot show, because only an input's line
    /// is sampled. It does not wait for recorders to write the mark, so that a slow disk cannot
    /// stretch a pulse.
    pub(super) fn note_command(
        &self,
        command: &str,
        args: &[(String, Value)],
        reply: &Reply,
        sent: SystemTime,
    ) {
        let number = |key| reply.get(key)?.as_u64().filter(|&number| number < 256);
        let text = |name| match args.iter().find(|(key, _)| key == name)? {
            (_, Value::Text(text)) => Some(*text),
            _ => None,
        };
        let states = match Command::from_name(command) {
            Some(Command::AdioDout) => number("dout")
                .map(|levels| [0, 1].map(|bit| ["low", "high"][(levels >> bit & 1) as usize])),
            Some(Command::AdioMode) => (text("ch1").zip(text("ch2")).map(<[_; 2]>::from))
                .filter(|modes| *modes != ["in"; 2]),
            _ => None,
        };
        let (Some(slot), Some(states)) = (number("slot"), states) else {
            return;
        };
        let [first, second] =
            [0, 1].map(|at| format!("line {} {}", 2 * slot + at + 1, states[at as usize]));
        // The pins moved between the request and its reply.
        let time = sent + sent.elapsed().unwrap_or_default() / 2;
        // Before the first stream there is no time to mark.
        let _ = self.add_mark(&format!("{command}: {first}, {second}"), time);
    }

    pub(crate) fn marks_since(&self, cursor: &mut u64) -> Vec<Mark> {
        self.fetch_marks();
        lock(&self.marks).take_new(cursor)
    }

    pub(crate) fn mark_count(&self) -> u64 {
        lock(&self.marks).count()
    }

    pub(crate) fn mark_page(&self, from: u64) -> MarkPage {
        lock(&self.marks).page(from)
    }

    /// Copies the owner's new marks, if it still runs.
    pub(crate) fn fetch_marks(&self) {
        let Some(owner) = self.owner() else { return };
        loop {
            let from = self.mark_count();
            self.adopt(owner.marks(from).unwrap_or_default());
            if self.mark_count() == from {
                return;
            }
        }
    }

    /// Copies those of the owner's marks that are new here.
    pub(crate) fn adopt(&self, page: MarkPage) {
        lock(&self.marks).adopt(page);
    }

    pub(crate) fn enlist(&self, recorder: Weak<dyn RunningRecorder>) {
        let mut recorders = lock(&self.recorders);
        recorders.retain(|recorder| recorder.strong_count() > 0);
        recorders.push(recorder);
    }

    /// The recordings of this process, and of those that are attached to it.
    pub(crate) fn recordings(&self) -> Vec<RecordingState> {
        Vec::from_iter(self.recorders().iter().filter_map(|one| one.progress()))
    }

    pub(super) fn recorders(&self) -> Vec<Arc<dyn RunningRecorder>> {
        let recorders = lock(&self.recorders);
        recorders.iter().filter_map(Weak::upgrade).collect()
    }
}

fn check_mark(text: &str, time: SystemTime) -> Result<(), Error> {
    let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH);
    let why = if text.len() > MAX_MARK_BYTES {
        format!("a mark can hold at most {MAX_MARK_BYTES} bytes of text")
    } else if !since_1970.is_ok_and(|time| time < LATEST_TIME) {
        "a mark's time must lie between the years 1970 and 9000".into()
    } else {
        return Ok(());
    };
    Err(Error::Argument(why))
}

impl Device {
    /// Makes a mark with this text, at the device's present time.
    ///
    /// When it returns, the mark is in every recording of this program and of the program that has
    /// the device. It stays there even if they are then killed.
    pub fn mark(&self, text: &str) -> Result<Mark, Error> {
        self.mark_at(text, SystemTime::now())
    }

    /// Like [`mark`](Self::mark), for something that happened at `time`.
    pub fn mark_at(&self, text: &str, time: SystemTime) -> Result<Mark, Error> {
        self.journal.mark_at(text, time)
    }

    /// Like [`mark_at`](Self::mark_at), but it fails if no recording took the mark.
    pub fn mark_recording_at(&self, text: &str, time: SystemTime) -> Result<Mark, Error> {
        let (mark, is_taken) = self.journal.offer_mark(text, time)?;
        let why = "nothing is being recorded, so the mark is not saved; start a recording first";
        (is_taken.then_some(mark)).ok_or_else(|| Error::Argument(why.into()))
    }

    /// The marks made since the last call with this `cursor`, which starts at 0. The newest 16 MiB
    /// of marks are kept.
    pub fn marks_since(&self, cursor: &mut u64) -> Vec<Mark> {
        self.journal.marks_since(cursor)
    }

    /// A recent moment on the device's clock and the host's, once a stream has brought frames.
    ///
    /// The host's time is late by the link's shortest delay, which a host cannot measure.
    pub fn clock(&self) -> Option<ClockPair> {
        self.journal.clock()
    }

    pub(crate) fn journal(&self) -> &Arc<Journal> {
        &self.journal
    }
}
