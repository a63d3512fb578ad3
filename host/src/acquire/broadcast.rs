//! Shares one run of a stream among its readers.
//!
//! Each reader adds as many pages to a shared pool as its own queue can hold. So a reader that stops
//! reading never takes the last free page from the others.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::Thread;
use std::time::Duration;

use super::end::End;
use super::page::{FULL_PAGE_BYTES, Page, PageWriter, Span};
use super::queue::{Queue, SHORT_SPANS};
use super::stopping::Stopping;
use super::stream_log;
use super::{MAX_BUFFER, Settings};
use crate::contract::Stream;
use crate::device::Error;
use crate::link::Pace;
use crate::threads::lock;

/// Readers that keep up use no more pages than these.
const WORKING_PAGES: usize = 3;
/// In bytes a second. It bounds the memory that a false cadence can ask for.
const FASTEST_LINK: f64 = 400e6;

/// What the first reader found out about a run, for those that join it.
#[derive(Clone, Copy)]
pub(crate) struct RunInfo {
    pub(crate) lane_mask: u32,
    pub(crate) first_timestamp: u64,
    pub(super) frame_bytes: usize,
}

/// Whether a reader keeps the stream running.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Keeper,
    /// It ends when the last keeper does.
    Guest,
}

pub(super) struct Member {
    pub(super) queue: Arc<Queue>,
    pub(super) role: Role,
    /// How far into the run it joined.
    pub(super) joined: Duration,
    pub(super) stopping: Stopping,
    /// False once its queue has had its end.
    pub(super) is_active: bool,
    settings: Settings,
    /// What slow commands add to its buffer.
    extra: Duration,
    /// How far back it started. That past needs room in its queue, on top of its buffer.
    rewound: Duration,
}

impl Member {
    pub(super) fn finish(&mut self, end: End) {
        self.is_active = false;
        self.queue.finish(end);
    }

    fn depth(&self) -> Duration {
        (self.settings.buffer + self.extra).min(MAX_BUFFER) + self.rewound
    }
}

#[derive(Default)]
pub(super) struct State {
    members: Vec<Member>,
    /// The newest bytes, for readers that start in the past.
    history: VecDeque<Span>,
    history_spans: usize,
    pool: Vec<Page>,
    bytes_per_second: f64,
    /// How long the run has lasted, by the link's clock.
    elapsed: Duration,
    /// Only while readers may join.
    pub(super) run: Option<RunInfo>,
}

impl State {
    pub(super) fn active(&mut self) -> impl Iterator<Item = &mut Member> {
        self.members.iter_mut().filter(|member| member.is_active)
    }

    /// Lets readers join, unless the run is over already.
    pub(super) fn open_to_joiners(&mut self, run: RunInfo) {
        let is_running = self.active().next().is_some();
        self.run = is_running.then_some(run);
    }

    pub(super) fn finish(&mut self, end: &End) {
        self.run = None;
        self.history.clear();
        self.active().for_each(|member| member.finish(end.clone()));
    }

    fn spans_in(&self, time: Duration) -> usize {
        let bytes = (self.bytes_per_second * time.as_secs_f64()) as usize;
        bytes.div_ceil(FULL_PAGE_BYTES) + SHORT_SPANS + 1
    }

    /// How many spans of history, and how many pages in all, the members and a `newcomer` need.
    fn needs(&self, newcomer: Option<&Member>) -> (usize, usize) {
        let members = self.members.iter().chain(newcomer);
        let history = members.clone().map(|member| member.settings.history).max();
        let history = history.filter(|time| !time.is_zero());
        let history = history.map_or(0, |time| self.spans_in(time));
        // Besides its queue, each reader has a span in hand.
        let queued = members.map(|member| self.spans_in(member.depth()) + 1);
        (history, history + queued.sum::<usize>() + 1)
    }

    fn rewind(&self, member: &Member, frame_bytes: usize) {
        let bytes = self.bytes_per_second * member.settings.rewind.as_secs_f64();
        // The first and the last frame may be partial.
        let mut missing = bytes as usize + 2 * frame_bytes;
        let spans = Vec::from_iter(self.history.iter().rev().map_while(|span| {
            let part = span.tail(missing);
            missing -= part.len();
            (part.len() > 0).then_some(part)
        }));
        for span in spans.iter().rev() {
            member.queue.deliver(span, Duration::ZERO);
        }
    }
}

pub(super) struct Broadcast {
    state: Mutex<State>,
    /// Held while pages are mapped or unmapped, which must not hold up the stream.
    resizing: Mutex<()>,
    stream: Stream,
    /// What the log calls it.
    pub(super) name: String,
    pub(super) pace: Pace,
    producer: Thread,
}

impl Broadcast {
    /// A broadcast that `producer` fills, and its first reader.
    pub(super) fn start(
        link: &str,
        stream: Stream,
        settings: &Settings,
        bytes_per_second: f64,
        pace: Pace,
        producer: Thread,
    ) -> Result<(Subscription, PageWriter), Error> {
        let broadcast = Arc::new(Self {
            state: Mutex::default(),
            resizing: Mutex::default(),
            stream,
            name: format!("{link}: the {stream} stream"),
            pace,
            producer,
        });
        broadcast.lock().bytes_per_second = bytes_per_second.min(FASTEST_LINK);
        let writer = PageWriter::new(pace == Pace::Live).map_err(|_| out_of_memory(1))?;
        let member = broadcast.member(settings, Role::Keeper);
        let queue = member.queue.clone();
        broadcast.resize(Some(member), |state, member| state.members.push(member))?;
        Ok((Subscription { broadcast, queue }, writer))
    }

    /// Adds a reader, unless the run is over or has not been verified yet.
    pub(super) fn join(
        self: &Arc<Self>,
        settings: &Settings,
        role: Role,
    ) -> Result<Option<Subscription>, Error> {
        let member = self.member(settings, role);
        let (queue, mut has_joined) = (member.queue.clone(), false);
        self.resize(Some(member), |state, mut member| {
            let Some(run) = state.run else { return };
            if !settings.rewind.is_zero() {
                state.rewind(&member, run.frame_bytes);
            }
            member.joined = state.elapsed;
            state.members.push(member);
            has_joined = true;
        })?;
        Ok(has_joined.then(|| Subscription {
            broadcast: self.clone(),
            queue,
        }))
    }

    fn member(&self, settings: &Settings, role: Role) -> Member {
        let kept = (self.lock().members.iter())
            .map(|one| one.settings.history)
            .max();
        Member {
            queue: Queue::new(self.stream, self.pace, self.producer.clone()),
            role,
            joined: Duration::ZERO,
            stopping: Stopping::default(),
            is_active: true,
            settings: *settings,
            extra: Duration::ZERO,
            rewound: settings.rewind.min(kept.unwrap_or_default()),
        }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// For a caller that must not hold the lock while it goes through the readers.
    pub(super) fn active_queue(&self, index: usize) -> Option<Arc<Queue>> {
        Some(self.lock().active().nth(index)?.queue.clone())
    }

    /// Makes room for a stream of this speed, as far as any link could carry it.
    pub(super) fn expect_rate(&self, bytes_per_second: f64) -> Result<(), Error> {
        self.lock().bytes_per_second = bytes_per_second.min(FASTEST_LINK);
        self.resize(None, |_, _| {})
    }

    /// Makes room for `extra` time beyond the buffer that each reader asked for.
    pub(super) fn deepen(&self, extra: Duration) -> Result<(), Error> {
        for member in self.lock().active() {
            member.extra = member.extra.max(extra);
        }
        self.resize(None, |_, _| {})
    }

    /// Fits the pool and the queues to the members and a `newcomer`, and then lets `admit` add it.
    fn resize(
        &self,
        newcomer: Option<Member>,
        admit: impl FnOnce(&mut State, Member),
    ) -> Result<(), Error> {
        let _resizing = lock(&self.resizing);
        let (mut added, mut surplus) = (Vec::new(), Vec::new());
        loop {
            let mut state = self.lock();
            state.pool.append(&mut added);
            let ((history, pages), mapped) = (state.needs(newcomer.as_ref()), state.pool.len());
            if mapped < pages {
                drop(state);
                // A page fault in mid-stream can cost more time than a shallow device buffer holds.
                let page = |index| Page::new(self.pace == Pace::Live && index < WORKING_PAGES);
                let mapped: Result<_, _> = (mapped..pages).map(page).collect();
                added = mapped.map_err(|_| out_of_memory(pages))?;
                continue;
            }
            let too_old = state.history.len().saturating_sub(history);
            state.history.drain(..too_old);
            state.history.reserve(history);
            state.history_spans = history;
            let members = state.members.iter().filter(|member| member.is_active);
            for member in members.chain(&newcomer) {
                member.queue.set_capacity(state.spans_in(member.depth()));
            }
            // The first pages are those that have been used, so giving them up frees memory.
            let mut left = mapped - pages;
            let spare = state.pool.extract_if(WORKING_PAGES.min(mapped).., |page| {
                let goes = left > 0 && page.is_free();
                left -= usize::from(goes);
                goes
            });
            surplus.extend(spare);
            if let Some(member) = newcomer {
                admit(&mut state, member);
            }
            return Ok(());
        }
    }

    /// Readies `writer` for a read, and says whether to read now. A patient device is left unread
    /// while every queue is full, and a recorded one while any is.
    pub(super) fn make_room(&self, writer: &mut PageWriter) -> bool {
        let mut state = self.lock();
        let has_room = |member: &mut Member| member.queue.has_room();
        let is_wanted = match self.pace {
            Pace::Live | Pace::Virtual => true,
            Pace::Patient => state.active().any(has_room),
            Pace::Recorded => state.active().all(has_room),
        };
        is_wanted && writer.make_room(&mut state.pool)
    }

    /// Gives every reader the next bytes. `elapsed` is the time since the run began.
    pub(super) fn deliver(&self, span: &Span, elapsed: Duration) {
        let mut state = self.lock();
        state.elapsed = elapsed;
        for member in state.active() {
            (member.queue).deliver(span, elapsed.saturating_sub(member.joined));
        }
        let is_kept = state.history_spans > 0 && span.len() > 0;
        if is_kept && !(state.history.back_mut()).is_some_and(|last| last.absorb(span)) {
            if state.history.len() == state.history_spans {
                state.history.pop_front();
            }
            state.history.push_back(span.clone());
        }
    }
}

fn out_of_memory(pages: usize) -> Error {
    Error::Argument(format!(
        "there is no memory for buffers of {pages} MiB; ask for a shorter one"
    ))
}

/// A reader's place in a broadcast. Dropping the last keeper's stops the stream.
pub(crate) struct Subscription {
    pub(super) broadcast: Arc<Broadcast>,
    pub(crate) queue: Arc<Queue>,
}

impl Subscription {
    /// Leaves the stream without waiting. [`Queue::stop`] waits for the stream to stop.
    pub(super) fn abandon(&self) {
        let mut state = self.broadcast.lock();
        self.queue.abandon();
        let is_own = |member: &Member| Arc::ptr_eq(&member.queue, &self.queue);
        let keeps_running =
            |member: &mut Member| member.role == Role::Keeper && !member.queue.demand().abandoned;
        if state.active().any(keeps_running) {
            let own = state.active().filter(|member| is_own(member));
            own.for_each(|member| member.finish(End::Stopped));
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.abandon();
        self.queue.stop();
        stream_log::log_loss(&self.broadcast.name, &self.queue);
        let is_other = |member: &Member| !Arc::ptr_eq(&member.queue, &self.queue);
        self.broadcast.lock().members.retain(is_other);
        // Giving pages up cannot fail.
        let _ = self.broadcast.resize(None, |_, _| {});
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewind_takes_no_more_memory_than_the_history_that_is_kept() {
        let history = Duration::from_secs(2);
        let pages = |rewind| {
            let settings = Settings {
                history,
                ..Settings::default()
            };
            let producer = std::thread::current();
            let (first, _writer) = Broadcast::start(
                "sim",
                Stream::Samples,
                &settings,
                4e6,
                Pace::Virtual,
                producer,
            )
            .unwrap();
            let broadcast = &first.broadcast;
            broadcast.lock().open_to_joiners(RunInfo {
                lane_mask: 1,
                first_timestamp: 0,
                frame_bytes: 136,
            });
            let settings = Settings {
                rewind,
                ..Settings::default()
            };
            let _guest = broadcast.join(&settings, Role::Guest).unwrap().unwrap();
            let mut state = broadcast.lock();
            state.finish(&End::Stopped);
            state.pool.len()
        };
        assert_eq!(pages(MAX_BUFFER), pages(history));
        assert!(pages(Duration::ZERO) < pages(history));
    }
}
