//! Logging

use std::ffi::{c_char, c_void};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, thread};

use log::{Level, LevelFilter, Log, Metadata, Record};

use super::c_string;
use crate::failure::{Failure, call};
use crate::status::*;

/// Retries, stalls and loss.
pub const KDI_LOG_WARNING: u32 = 2;
/// Also binding, starts and stops.
pub const KDI_LOG_INFO: u32 = 3;
/// Also each command and each repeated request.
pub const KDI_LOG_DEBUG: u32 = 4;

same! {
    KDI_LOG_WARNING == Level::Warn,
    KDI_LOG_INFO == Level::Info,
    KDI_LOG_DEBUG == Level::Debug,
}

/// It runs on any thread, the library's own included, and on several at once. It must be quick and
/// must not call the library. The message lasts for the call.
pub type kdi_logger =
    Option<unsafe extern "C" fn(context: *mut c_void, level: u32, message: *const c_char)>;

/// Sends the whole process's messages, up to a KDI_LOG_* level, to logger. NULL ends that, and is the
/// default. Once this returns, the previous logger is no longer running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_set_logger(
    level: u32,
    logger: kdi_logger,
    context: *mut c_void,
) -> kdi_status {
    call(|| {
        let filter = match level {
            _ if logger.is_none() => LevelFilter::Off,
            KDI_LOG_WARNING => LevelFilter::Warn,
            KDI_LOG_INFO => LevelFilter::Info,
            KDI_LOG_DEBUG => LevelFilter::Debug,
            _ => return Err(Failure::argument("level", "is no KDI_LOG_* level")),
        };
        #[cfg(unix)]
        super::fork::watch_for_forks();
        let mut state = state();
        state.is_installed = state.is_installed || log::set_logger(&Relay).is_ok();
        if !state.is_installed {
            let why = "this program's own Rust logger already gets the library's messages";
            return Err(Failure::new(KDI_ERR_ORDER, why));
        }
        let target = logger.map(|_| Arc::new((logger, context.expose_provenance())));
        let previous = mem::replace(&mut state.target, target);
        log::set_max_level(filter);
        drop(state);
        if let Some(mut previous) = previous {
            while Arc::get_mut(&mut previous).is_none() {
                thread::sleep(Duration::from_millis(1));
            }
        }
        Ok(())
    })
}

/// It is never locked while the logger runs, so a fork need not wait for that.
pub(super) struct State {
    is_installed: bool,
    /// The logger and the address of its context. Each call that is under way holds a clone.
    target: Option<Arc<(kdi_logger, usize)>>,
}

impl State {
    /// For a forked child, in which the calls of the parent's threads will never return.
    #[cfg(unix)]
    pub(super) fn forget_calls(&mut self) {
        if let Some(target) = &mut self.target {
            Arc::make_mut(target);
        }
    }
}

pub(super) fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> = Mutex::new(State {
        is_installed: false,
        target: None,
    });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Relay;

impl Log for Relay {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("kdi")
    }

    fn log(&self, record: &Record) {
        let target = state().target.clone();
        if let Some(&(Some(logger), context)) = target.as_deref()
            && self.enabled(record.metadata())
        {
            let message = c_string(&record.args().to_string());
            let context = std::ptr::with_exposed_provenance_mut(context);
            let level = (record.level() as u32).max(KDI_LOG_WARNING);
            // SAFETY: the caller vouched for the logger until it is replaced, which waits for `target`.
            unsafe { logger(context, level, message.as_ptr()) };
        }
    }

    fn flush(&self) {}
}
