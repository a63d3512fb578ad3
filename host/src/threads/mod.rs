//! Sharing work among the cores.
//!
//! Threads are started for each job, since a pool's would be missing in a forked child, and Python
//! programs fork. A thread that cannot be started only makes the job slower.

mod crew;

use std::panic::resume_unwind;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;

pub(crate) use crew::Crew;

/// Locks even after a panic elsewhere: no state in this crate is ever left half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The cores that this process may use. Asking the system reads several files, so it is done once.
pub(crate) fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| thread::available_parallelism().map_or(1, usize::from))
}

/// Runs `own` here and `other` on each of so many `helpers`. The first result is that of `own`.
pub(crate) fn with_helpers<T: Send>(
    name: &str,
    helpers: usize,
    other: impl Fn() -> T + Sync,
    own: impl FnOnce() -> T,
) -> Vec<T> {
    thread::scope(|scope| {
        let builders = (0..helpers).map(|_| thread::Builder::new().name(name.into()));
        let threads = Vec::from_iter(builders.flat_map(|one| one.spawn_scoped(scope, &other)));
        let others = threads.into_iter().map(|thread| thread.join());
        let others = others.map(|result| result.unwrap_or_else(|bug| resume_unwind(bug)));
        [own()].into_iter().chain(others).collect()
    })
}

/// Does `work` on each share of a job at the same time. The results come in any order.
pub(crate) fn share_out<S: Send, T: Send>(shares: Vec<S>, work: impl Fn(S) -> T + Sync) -> Vec<T> {
    let (helpers, waiting) = (shares.len().saturating_sub(1), Mutex::new(shares));
    let next = || lock(&waiting).pop();
    let work_on = || Vec::from_iter(std::iter::from_fn(next).map(&work));
    let results = with_helpers("kdi-share", helpers, work_on, work_on);
    results.into_iter().flatten().collect()
}
