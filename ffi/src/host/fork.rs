//! Knows which handles a forked child inherited. Their threads do not exist in the child, and their
//! locks may be held for good, so any use would hang or disturb the parent's device.
//!
//! A handle is known by its address. An inherited one is never freed, so no new one gets the same.

use std::collections::BTreeSet;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::failure::{Failure, Result};
use crate::status::KDI_ERR_ORDER;

struct Handles {
    own: BTreeSet<usize>,
    /// One set for each fork that led to this process, so that the child need not merge them.
    inherited: Vec<BTreeSet<usize>>,
}

static HANDLES: Mutex<Handles> = Mutex::new(Handles {
    own: BTreeSet::new(),
    inherited: Vec::new(),
});
/// Spares every other process the lock.
static HAS_INHERITED: AtomicBool = AtomicBool::new(false);

fn handles() -> MutexGuard<'static, Handles> {
    HANDLES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn note_opened<T>(handle: *const T) {
    #[cfg(unix)]
    watch_for_forks();
    handles().own.insert(handle.addr());
}

/// For a handle that is being closed.
pub(super) fn take_own<T>(handle: Box<T>, name: &str) -> Result<Box<T>> {
    let handle = refuse_inherited(handle, name)?;
    handles().own.remove(&(&raw const *handle).addr());
    Ok(handle)
}

/// Passes on a pointer that C gave, unless it is an inherited handle. An owned one is then leaked.
#[inline]
pub(super) fn refuse_inherited<P>(pointer: P, name: &str) -> Result<P> {
    const { assert!(size_of::<P>() == size_of::<usize>()) };
    // SAFETY: `P` is a reference, a box or a function pointer, so it is one initialised word.
    if HAS_INHERITED.load(Relaxed) && is_inherited(unsafe { mem::transmute_copy(&pointer) }) {
        mem::forget(pointer);
        let why = "was opened before this process was forked; open another in the child";
        return Err(Failure::new(KDI_ERR_ORDER, format_args!("`{name}` {why}")));
    }
    Ok(pointer)
}

#[cold]
fn is_inherited(address: usize) -> bool {
    handles().inherited.iter().any(|set| set.contains(&address))
}

#[cfg(unix)]
pub(super) fn watch_for_forks() {
    use std::cell::Cell;

    use super::logging;

    type Guards = (
        MutexGuard<'static, Handles>,
        MutexGuard<'static, logging::State>,
    );
    thread_local! {
        /// Held across the fork, so that the child finds both whole and unlocked.
        static HELD: Cell<Option<Guards>> = const { Cell::new(None) };
    }
    extern "C" fn before() {
        let _ = HELD.try_with(|held| {
            let mut handles = handles();
            handles.inherited.reserve(1);
            held.set(Some((handles, logging::state())));
        });
    }
    extern "C" fn in_parent() {
        let _ = HELD.try_with(Cell::take);
    }
    extern "C" fn in_child() {
        if let Ok(Some((mut handles, mut logging))) = HELD.try_with(Cell::take) {
            let own = mem::take(&mut handles.own);
            HAS_INHERITED.fetch_or(!own.is_empty(), Relaxed);
            handles.inherited.push(own);
            logging.forget_calls();
        }
    }
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        // SAFETY: the handlers take no arguments, and the C library drops them if ours is unloaded.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    });
}
