//! The thread that owns the link.
//!
//! It works in cycles: one poll, a read of each running stream, then a step of each task that a
//! caller waits for. A command also gets a step before the reads, to reach the device sooner.
//! A task never blocks, so whatever takes long is spread over many cycles.

use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use super::{Drain, Error, SharedError};
use crate::contract::{Register, Stream};
use crate::link::{Link, LinkError, Pace};
use crate::threads::lock;

/// The rest between two steps of a task grows from the first of these to the second.
const SHORTEST_TASK_REST: Duration = Duration::from_millis(1);
const LONGEST_TASK_REST: Duration = Duration::from_millis(10);

/// What tasks work on.
pub(crate) struct LinkSession {
    pub(crate) link: Box<dyn Link>,
    pub(crate) drains: [Option<Box<dyn Drain>>; Stream::COUNT],
    /// The device's time at the start of this cycle.
    pub(crate) now: Duration,
}

/// Takes a step, or learns that the link failed, and says whether it is done.
type Step = Box<dyn FnMut(Result<&mut LinkSession, &SharedError>) -> bool + Send>;

struct Task {
    step: Step,
    is_urgent: bool,
}

pub(crate) struct Worker {
    /// `None` tells the thread to end.
    tasks: Sender<Option<Task>>,
    thread: Thread,
    joiner: Mutex<Option<JoinHandle<()>>>,
    pace: Pace,
}

impl Worker {
    pub(super) fn spawn(link: Box<dyn Link>) -> Result<Self, LinkError> {
        let (tasks, inbox) = mpsc::channel();
        let pace = link.pace();
        let joiner = thread::Builder::new()
            .name("kdi-device".into())
            .spawn(move || run(link, &inbox))
            .map_err(|source| LinkError::Io {
                action: "cannot start the device's thread".into(),
                source,
            })?;
        Ok(Self {
            tasks,
            thread: joiner.thread().clone(),
            joiner: Mutex::new(Some(joiner)),
            pace,
        })
    }

    pub(crate) fn pace(&self) -> Pace {
        self.pace
    }

    pub(crate) fn thread(&self) -> Thread {
        self.thread.clone()
    }

    /// Calls `step` in each cycle, with the device time since the first, until it has a result.
    pub(crate) fn until<T: Send + 'static>(
        &self,
        step: impl FnMut(&mut LinkSession, Duration) -> Result<Option<T>, LinkError> + Send + 'static,
    ) -> Result<T, Error> {
        self.run_task(false, step)
    }

    /// Like [`until`](Self::until), but calls `step` both before and after the streams are read.
    pub(super) fn urgently<T: Send + 'static>(
        &self,
        step: impl FnMut(&mut LinkSession, Duration) -> Result<Option<T>, LinkError> + Send + 'static,
    ) -> Result<T, Error> {
        self.run_task(true, step)
    }

    fn run_task<T: Send + 'static>(
        &self,
        is_urgent: bool,
        mut step: impl FnMut(&mut LinkSession, Duration) -> Result<Option<T>, LinkError>
        + Send
        + 'static,
    ) -> Result<T, Error> {
        let (sender, result) = mpsc::sync_channel(1);
        let mut began = None;
        let step: Step = Box::new(move |session| {
            let outcome = session.map_err(Arc::clone).and_then(|session| {
                let waited = session.now - *began.get_or_insert(session.now);
                step(session, waited).map_err(Arc::new)
            });
            outcome.transpose().map(|done| sender.send(done)).is_some()
        });
        self.tasks
            .send(Some(Task { step, is_urgent }))
            .map_err(|_| LinkError::Closed)?;
        self.thread.unpark();
        result
            .recv()
            .map_err(|_| LinkError::Closed)?
            .map_err(Error::Link)
    }

    /// Runs `job` in the next cycle.
    pub(crate) fn once<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut LinkSession) -> Result<T, LinkError> + Send + 'static,
    ) -> Result<T, Error> {
        let mut job = Some(job);
        self.until(move |session, _| job.take().map(|job| job(session)).transpose())
    }

    /// Whether a one-bit register sets in time. It is read once more after the time is up.
    pub(super) fn await_bit(&self, register: Register, timeout: Duration) -> Result<bool, Error> {
        self.until(move |session, waited| {
            let is_set = session.link.read_register(register)? & 1 == 1;
            Ok((is_set || waited > timeout).then_some(is_set))
        })
    }

    /// Ends the thread, and with it the link.
    pub(super) fn close(&self) {
        // Either fails only if the thread has panicked, which its callers have been told.
        let _ = self.tasks.send(None);
        self.thread.unpark();
        let _ = lock(&self.joiner).take().map(JoinHandle::join);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.close();
    }
}

fn run(link: Box<dyn Link>, inbox: &Receiver<Option<Task>>) {
    let pace = link.pace();
    let is_virtual = pace == Pace::Virtual;
    let epoch = Instant::now();
    let mut session = LinkSession {
        link,
        drains: Default::default(),
        now: Duration::ZERO,
    };
    let mut tasks = Vec::new();
    let mut newest_task = Duration::ZERO;
    loop {
        if !is_virtual {
            session.now = epoch.elapsed();
        }
        loop {
            match inbox.try_recv() {
                Ok(Some(task)) => tasks.push(task),
                Ok(None) | Err(TryRecvError::Disconnected) => return,
                Err(TryRecvError::Empty) => break,
            }
            newest_task = session.now;
        }
        let is_idle = tasks.is_empty() && session.drains.iter().all(Option::is_none);
        let stream_cycle = if is_idle {
            None
        } else {
            session.cycle(&mut tasks)
        };
        let task_rest = (!tasks.is_empty()).then(|| {
            ((session.now - newest_task) / 8).clamp(SHORTEST_TASK_REST, LONGEST_TASK_REST)
        });
        let stream_rest = stream_cycle.map(|cycle| match is_virtual {
            true => cycle,
            false => (session.now + cycle).saturating_sub(epoch.elapsed()),
        });
        match stream_rest.into_iter().chain(task_rest).min() {
            Some(Duration::ZERO) => {}
            // Windows times a sleep finely, but rounds a park up to 16 ms: too long for a buffer.
            Some(rest) if cfg!(windows) && pace == Pace::Live => thread::sleep(rest),
            Some(rest) if !is_virtual => thread::park_timeout(rest),
            Some(rest) if task_rest.is_some() || session.is_awaited() => {
                session.link.advance(rest);
                session.now += rest;
            }
            _ => thread::park(),
        }
    }
}

impl LinkSession {
    /// Runs one cycle. If a stream is running, it says how long the cycle may last.
    fn cycle(&mut self, tasks: &mut Vec<Task>) -> Option<Duration> {
        if let Err(error) = self.link.poll().map_err(LinkError::into_shared) {
            for drain in self.drains.iter_mut().filter_map(Option::take) {
                drain.fail(error.clone());
            }
            tasks.retain_mut(|task| !(task.step)(Err(&error)));
            return None;
        }
        tasks.retain_mut(|task| !(task.is_urgent && (task.step)(Ok(self))));
        // The digital stream is small, so it comes first: its frames tell the time most closely.
        for slot in self.drains.iter_mut().rev() {
            slot.take_if(|drain| !drain.step(&mut *self.link, self.now));
        }
        tasks.retain_mut(|task| !(task.step)(Ok(self)));
        self.drains
            .iter()
            .flatten()
            .map(|drain| drain.cycle())
            .min()
    }

    fn is_awaited(&self) -> bool {
        self.drains.iter().flatten().any(|drain| drain.is_awaited())
    }
}
