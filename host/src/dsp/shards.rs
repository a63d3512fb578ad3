//! Spreads work on independent channels over the cores.
//!
//! Each shard is some neighbouring groups of channels, with a thread of its own. The caller goes on
//! reading while the threads work. An input too short to fill a batch starts no thread.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use crate::simd::GROUP;
use crate::threads::cores;

/// Enough samples to be worth waking the threads for.
const BATCH_SAMPLES: usize = 1 << 19;
/// How many batches the caller may be ahead. A band of zero phase works in bursts of four.
const AHEAD_BATCHES: usize = 6;
/// One reader cannot feed more.
const MOST_SHARDS: usize = 16;
const NO_PANIC: &str = "a shard's thread does not panic";

/// The work on one shard's channels.
pub(super) trait Task: Send + 'static {
    type Item: Send + Sync + 'static;

    /// Takes frames without a gap, the first of which is at `position`.
    fn push(&mut self, position: i64, codes: &[i16], ticks: &[u64]);

    fn finish(&mut self);

    /// The next result that is ready.
    fn pop(&mut self) -> Option<Self::Item>;
}

pub(super) struct Shards<T: Task> {
    pub shards: Vec<Shard<T>>,
    /// The samples in the open batch, counted in whole groups.
    gathered: usize,
}

pub(super) struct Shard<T: Task> {
    pub columns: Range<usize>,
    /// The task's results so far, in order.
    pub ready: VecDeque<T::Item>,
    task: Arc<Mutex<T>>,
    batch: Batch<T::Item>,
    worker: Option<Worker<T::Item>>,
}

struct Worker<I> {
    inbox: Sender<Batch<I>>,
    /// The lock only lets a shared reference cross threads.
    outbox: Mutex<Receiver<Batch<I>>>,
    pending: usize,
    thread: JoinHandle<()>,
}

/// Goes to a thread with input, and comes back with results.
struct Batch<I> {
    /// Each run's position, and how many codes and ticks it has.
    runs: Vec<(i64, usize, usize)>,
    codes: Vec<i16>,
    ticks: Vec<u64>,
    is_last: bool,
    results: Vec<I>,
}

impl<T: Task> Shards<T> {
    /// `task` is called with the columns of each shard, of which there are at most `threads`.
    pub(super) fn new<E>(
        channels: usize,
        threads: usize,
        mut task: impl FnMut(Range<usize>) -> Result<T, E>,
    ) -> Result<Self, E> {
        let width = channels
            .div_ceil(GROUP * threads.clamp(1, MOST_SHARDS))
            .max(1)
            * GROUP;
        let shards = (0..channels.max(1)).step_by(width).map(|start| {
            let columns = start..channels.min(start + width);
            Ok(Shard {
                task: Arc::new(Mutex::new(task(columns.clone())?)),
                columns,
                ready: VecDeque::new(),
                batch: Batch::new(),
                worker: None,
            })
        });
        Ok(Self {
            shards: shards.collect::<Result<_, _>>()?,
            gathered: 0,
        })
    }

    /// Takes frames of `width` codes, which begin with the shards' channels.
    pub(super) fn push(&mut self, position: i64, codes: &[i16], width: usize, ticks: &[u64]) {
        if let [only] = &mut self.shards[..]
            && cores() == 1
            && only.columns.len() == width
            && self.gathered == 0
        {
            let mut task = only.task.lock().expect(NO_PANIC);
            task.push(position, codes, ticks);
            return only.ready.extend(std::iter::from_fn(|| task.pop()));
        }
        let frames = codes.len() / width;
        for Shard { columns, batch, .. } in &mut self.shards {
            for frame in codes.chunks_exact(width) {
                batch.codes.extend_from_slice(&frame[columns.clone()]);
            }
            batch.ticks.extend_from_slice(ticks);
            (batch.runs).push((position, frames * columns.len(), ticks.len()));
        }
        self.gathered += frames * width.next_multiple_of(GROUP);
        if self.gathered >= BATCH_SAMPLES {
            self.send(false);
        }
    }

    /// Ends the input, and waits for all results.
    pub(super) fn finish(&mut self) {
        self.send(true);
        self.shards.iter_mut().for_each(|shard| shard.wait(0));
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = T::Item> {
        (self.shards.iter_mut()).flat_map(|shard| shard.ready.drain(..))
    }

    fn send(&mut self, is_last: bool) {
        self.gathered = 0;
        self.shards.iter_mut().for_each(|shard| shard.send(is_last));
        (self.shards.iter_mut()).for_each(|shard| shard.wait(AHEAD_BATCHES));
    }
}

impl<T: Task> Shard<T> {
    fn send(&mut self, is_last: bool) {
        self.batch.is_last = is_last;
        if self.worker.is_none() && !is_last && cores() > 1 {
            self.worker = Worker::start(self.task.clone());
        }
        match &mut self.worker {
            Some(worker) => {
                let batch = std::mem::replace(&mut self.batch, Batch::new());
                worker.inbox.send(batch).expect(NO_PANIC);
                worker.pending += 1;
            }
            None => {
                self.batch.run(&self.task);
                self.ready.extend(self.batch.results.drain(..));
            }
        }
    }

    /// Waits until at most `pending` batches are with the thread.
    fn wait(&mut self, pending: usize) {
        while let Some(worker) = self.worker.as_mut().filter(|it| it.pending > pending) {
            let outbox = worker.outbox.get_mut().expect(NO_PANIC);
            self.batch = outbox.recv().expect(NO_PANIC);
            self.ready.extend(self.batch.results.drain(..));
            worker.pending -= 1;
        }
    }
}

impl<T: Task> Drop for Shard<T> {
    fn drop(&mut self) {
        if let Some(worker) = self.worker.take() {
            drop((worker.inbox, worker.outbox));
            let _ = worker.thread.join();
        }
    }
}

impl<I: Send + 'static> Worker<I> {
    /// If the system has no thread to spare, the caller does the work.
    fn start<T: Task<Item = I>>(task: Arc<Mutex<T>>) -> Option<Self> {
        let ((inbox, batches), (done, outbox)) = (channel::<Batch<I>>(), channel());
        let work = move || {
            for mut batch in batches {
                batch.run(&task);
                if done.send(batch).is_err() {
                    break;
                }
            }
        };
        let builder = thread::Builder::new().name("kdi-dsp".into());
        Some(Self {
            inbox,
            outbox: Mutex::new(outbox),
            pending: 0,
            thread: builder.spawn(work).ok()?,
        })
    }
}

impl<I> Batch<I> {
    fn new() -> Self {
        Self {
            runs: Vec::new(),
            codes: Vec::new(),
            ticks: Vec::new(),
            is_last: false,
            results: Vec::new(),
        }
    }

    fn run<T: Task<Item = I>>(&mut self, task: &Mutex<T>) {
        let mut task = task.lock().expect(NO_PANIC);
        let (mut codes, mut ticks) = (0, 0);
        for (position, code_count, tick_count) in self.runs.drain(..) {
            let run = &self.codes[codes..][..code_count];
            task.push(position, run, &self.ticks[ticks..][..tick_count]);
            (codes, ticks) = (codes + code_count, ticks + tick_count);
        }
        if self.is_last {
            task.finish();
        }
        self.results.extend(std::iter::from_fn(|| task.pop()));
        self.codes.clear();
        self.ticks.clear();
    }
}
