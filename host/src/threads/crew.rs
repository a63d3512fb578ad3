//! Jobs that run on other cores while the caller goes on, and come back in order.
//!
//! ```text
//! for each input:
//!     job = crew.pop_if_full(), whose result is used now, or else a new one
//!     fill job, and crew.push(job)
//! use the rest as crew.pop() gives them
//! ```
//!
//! A caller that would have to wait does a job itself. So no core is idle, and all still works
//! without any thread.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::{mem, process};

use super::cores;

const NO_PANIC: &str = "nothing panics while it holds the queue";

pub(crate) struct Crew<J> {
    shared: Arc<Shared<J>>,
    name: &'static str,
    /// The caller's thread included.
    threads: usize,
    helpers: Vec<JoinHandle<()>>,
    /// The jobs that were pushed and not yet popped.
    held: usize,
    process: u32,
}

struct Shared<J> {
    work: fn(&mut J),
    queue: Mutex<Queue<J>>,
    pushed: Condvar,
    finished: Condvar,
}

struct Queue<J> {
    waiting: VecDeque<J>,
    /// The jobs that were begun, oldest first. One that is still running is `None`.
    begun: VecDeque<Option<thread::Result<J>>>,
    popped: usize,
    is_closed: bool,
}

impl<J: Send + 'static> Crew<J> {
    /// It uses at most `max_threads`, the caller's included. A lone job starts no thread.
    pub(crate) fn new(name: &'static str, max_threads: usize, work: fn(&mut J)) -> Self {
        let queue = Queue {
            waiting: VecDeque::new(),
            begun: VecDeque::new(),
            popped: 0,
            is_closed: false,
        };
        Self {
            shared: Arc::new(Shared {
                work,
                queue: Mutex::new(queue),
                pushed: Condvar::new(),
                finished: Condvar::new(),
            }),
            name,
            threads: cores().min(max_threads),
            helpers: Vec::new(),
            held: 0,
            process: process::id(),
        }
    }

    /// Whether it holds a job for each thread, and one to go on with.
    pub(crate) fn is_full(&self) -> bool {
        self.held > self.threads
    }

    pub(crate) fn push(&mut self, job: J) {
        self.shared.lock().waiting.push_back(job);
        self.shared.pushed.notify_one();
        self.held += 1;
        if self.helpers.len() + 1 < self.threads.min(self.held) {
            let (shared, named) = (self.shared.clone(), thread::Builder::new());
            let helper = named.name(self.name.into()).spawn(move || shared.help());
            self.helpers.extend(helper);
        }
    }

    /// The oldest job, done. It is `None` if there is none.
    pub(crate) fn pop(&mut self) -> Option<J> {
        self.held = self.held.checked_sub(1)?;
        let mut queue = self.shared.lock();
        loop {
            if let Some(Some(done)) = queue.begun.pop_front_if(|job| job.is_some()) {
                queue.popped += 1;
                drop(queue);
                return Some(done.unwrap_or_else(|bug| resume_unwind(bug)));
            }
            queue = self.shared.work_or_wait(queue, &self.shared.finished);
        }
    }

    pub(crate) fn pop_if_full(&mut self) -> Option<J> {
        self.is_full().then(|| self.pop())?
    }
}

impl<J> Crew<J> {
    /// A forked child has none of the helpers, so it must not push or pop.
    pub(crate) fn is_inherited(&self) -> bool {
        self.process != process::id()
    }
}

impl<J> Shared<J> {
    fn lock(&self) -> MutexGuard<'_, Queue<J>> {
        self.queue.lock().expect(NO_PANIC)
    }

    fn help(&self) {
        let mut queue = self.lock();
        while !queue.is_closed {
            queue = self.work_or_wait(queue, &self.pushed);
        }
    }

    /// Does the oldest job that is waiting, or if there is none waits for `news`.
    fn work_or_wait<'a>(
        &'a self,
        mut queue: MutexGuard<'a, Queue<J>>,
        news: &Condvar,
    ) -> MutexGuard<'a, Queue<J>> {
        let Some(mut job) = queue.waiting.pop_front() else {
            return news.wait(queue).expect(NO_PANIC);
        };
        let number = queue.popped + queue.begun.len();
        queue.begun.push_back(None);
        drop(queue);
        let done = catch_unwind(AssertUnwindSafe(|| (self.work)(&mut job))).map(|()| job);
        let mut queue = self.lock();
        let place = number - queue.popped;
        queue.begun[place] = Some(done);
        self.finished.notify_one();
        queue
    }
}

impl<J> Drop for Crew<J> {
    fn drop(&mut self) {
        let helpers = mem::take(&mut self.helpers);
        if self.is_inherited() {
            return mem::forget(helpers);
        }
        self.shared.lock().is_closed = true;
        self.shared.pushed.notify_all();
        helpers.into_iter().for_each(|helper| drop(helper.join()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_of_any_length_come_back_done_and_in_order() {
        let work: fn(&mut (u64, u64)) = |(number, square)| {
            thread::sleep(std::time::Duration::from_micros(*number * 7919 % 300));
            *square = *number * *number;
        };
        for threads in [1, 2, 5] {
            let (mut crew, mut done) = (Crew::new("test", threads, work), Vec::new());
            crew.threads = threads;
            for number in 0..200 {
                done.extend(crew.pop_if_full());
                crew.push((number, 0));
            }
            assert_eq!(
                (done.len(), crew.helpers.len()),
                (199 - threads, threads - 1)
            );
            done.extend(std::iter::from_fn(|| crew.pop()));
            assert_eq!(done, Vec::from_iter((0..200).map(|n| (n, n * n))));
        }
    }

    #[test]
    fn a_panic_in_a_job_reaches_the_caller() {
        let mut crew = Crew::new("test", 2, |number: &mut u8| assert_ne!(*number, 1));
        (0..3).for_each(|number| crew.push(number));
        assert_eq!(crew.pop(), Some(0));
        assert!(catch_unwind(AssertUnwindSafe(|| crew.pop())).is_err());
    }
}
