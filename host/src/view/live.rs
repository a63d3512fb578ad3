//! A device, as pages follow it. One reader serves them all.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::events::{Label, Lines};
use super::history::History;
use super::protocol::sentence;
use super::recorder::PageRecorder;
use super::tap::Rows;
use crate::acquire::StreamHandle;
use crate::device::Device;
use crate::error::{Error, ErrorKind, explain};
use crate::monitor::{TimedEvent, Update};
use crate::signal::{Probe, Signal};
use crate::threads::lock;

/// Digital levels are kept a little longer than any samples are.
const LINES_SECONDS: f64 = 60.0;
const KEPT_MARKS: usize = 10_000;
const SILENCE: Duration = Duration::from_secs(2);

pub(super) struct Live {
    pub device: Arc<Device>,
    pub probe: Option<Probe>,
    pub recorder: PageRecorder,
    pub reader: StreamHandle,
    current: Mutex<Current>,
    events: Mutex<Events>,
    /// When the channels' health was last measured, and of which layout. Pages share it.
    pub health: Mutex<Option<(Instant, u64, serde_json::Value)>>,
}

struct Current {
    /// Each segment has its own.
    history: Arc<History>,
    /// Counts the changes of the channels or the rate.
    layout: u64,
    last_rows: Instant,
    ending: Option<String>,
}

#[derive(Clone, Default)]
pub(super) struct Events {
    pub lines: Lines,
    /// How far the digital stream has come, while there is one.
    pub digital_seconds: Option<f64>,
    pub marks: VecDeque<Label>,
    forgotten_marks: u64,
}

impl Events {
    /// The time until which `lines` is complete. Once their stream has ended, it says so itself.
    pub(super) fn known(&self) -> f64 {
        self.digital_seconds.unwrap_or(f64::INFINITY)
    }

    /// The marks since the last call with this `cursor`, which starts at 0.
    pub(super) fn marks_since(&self, cursor: &mut u64) -> impl Iterator<Item = &Label> + use<'_> {
        let seen = std::mem::replace(cursor, self.forgotten_marks + self.marks.len() as u64);
        self.marks
            .iter()
            .skip(seen.saturating_sub(self.forgotten_marks) as usize)
    }
}

impl Live {
    pub(super) fn new(
        device: &Arc<Device>,
        signal: &Arc<Signal>,
        reader: StreamHandle,
        probe: Option<Probe>,
        recorder: PageRecorder,
    ) -> Self {
        Self {
            device: device.clone(),
            probe,
            recorder,
            reader,
            current: Mutex::new(Current {
                history: Arc::new(History::new(signal)),
                layout: 0,
                last_rows: Instant::now(),
                ending: None,
            }),
            events: Mutex::default(),
            health: Mutex::default(),
        }
    }

    pub(super) fn take(&self, update: Update) {
        let signal = update.samples.signal();
        let seconds = |tick| signal.segment.seconds_at(tick);
        let mut events = self.events();
        for event in update.events.drain(..) {
            match event {
                TimedEvent::Levels { tick, levels } => {
                    events.lines.set(seconds(tick), Some(levels))
                }
                TimedEvent::DigitalLoss { tick, .. } => events.lines.set(seconds(tick), None),
                TimedEvent::Mark { tick, text } => {
                    events.marks.push_back(Label::new(seconds(tick), &text))
                }
            }
        }
        let before = std::mem::replace(
            &mut events.digital_seconds,
            update.digital_tick.map(seconds),
        );
        if let (Some(end), None) = (before, update.digital_tick) {
            events.lines.set(end, None);
        }
        (events.lines)
            .forget_before(signal.segment.seconds_of(update.samples.first()) - LINES_SECONDS);
        let surplus = events.marks.len().saturating_sub(KEPT_MARKS);
        events.marks.drain(..surplus);
        events.forgotten_marks += surplus as u64;
        drop(events);
        self.history_of(signal).push(update.samples);
    }

    fn history_of(&self, signal: &Arc<Signal>) -> Arc<History> {
        let mut current = lock(&self.current);
        let old = current.history.signal();
        if !Arc::ptr_eq(old, signal) {
            let is_same =
                (&old.channels, old.segment.cadence) == (&signal.channels, signal.segment.cadence);
            current.layout += u64::from(!is_same);
            current.history = Arc::new(History::new(signal));
        }
        current.last_rows = Instant::now();
        current.history.clone()
    }

    pub(super) fn end(&self, outcome: &Result<(), Error>) {
        lock(&self.current).ending = Some(match outcome {
            Ok(()) => "The device's stream has ended.".into(),
            Err(error) if error.kind() == ErrorKind::Disconnected => {
                format!(
                    "The device has gone. {} Start kdi again once it is back.",
                    sentence(&explain(error))
                )
            }
            Err(error) => format!("The stream has failed. {}", sentence(&explain(error))),
        });
    }

    /// Why no samples are coming, if none are.
    pub(super) fn trouble(&self) -> Option<String> {
        let current = lock(&self.current);
        let silence = Some(current.last_rows.elapsed()).filter(|&silence| silence > SILENCE);
        let silence = silence.map(|time| format!("No samples have come for {} s.", time.as_secs()));
        current.ending.clone().or(silence)
    }

    pub(super) fn layout(&self) -> u64 {
        lock(&self.current).layout
    }

    pub(super) fn rows(&self) -> Arc<dyn Rows> {
        lock(&self.current).history.clone()
    }

    pub(super) fn events(&self) -> MutexGuard<'_, Events> {
        lock(&self.events)
    }

    /// The history and the events as they are now.
    pub(super) fn freeze(&self) -> (Arc<dyn Rows>, Events) {
        let history = lock(&self.current).history.clone();
        (Arc::new(history.freeze()), self.events().clone())
    }
}
