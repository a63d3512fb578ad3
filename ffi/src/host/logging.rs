//! Logging

use std::ffi::{c_char, c_void};
use std::sync::{LazyLock, PoisonError, RwLock};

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
    static IS_INSTALLED: LazyLock<bool> = LazyLock::new(|| log::set_logger(&RELAY).is_ok());
    call(|| {
        let filter = match level {
            _ if logger.is_none() => LevelFilter::Off,
            KDI_LOG_WARNING => LevelFilter::Warn,
            KDI_LOG_INFO => LevelFilter::Info,
            KDI_LOG_DEBUG => LevelFilter::Debug,
            _ => return Err(Failure::argument("level", "is no KDI_LOG_* level")),
        };
        if !*IS_INSTALLED {
            let why = "this program's own Rust logger already gets the library's messages";
            return Err(Failure::new(KDI_ERR_ORDER, why));
        }
        let mut target = RELAY.0.write().unwrap_or_else(PoisonError::into_inner);
        *target = (logger, context.expose_provenance());
        log::set_max_level(filter);
        Ok(())
    })
}

/// The logger and the address of its context.
struct Relay(RwLock<(kdi_logger, usize)>);

static RELAY: Relay = Relay(RwLock::new((None, 0)));

impl Log for Relay {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("kdi")
    }

    fn log(&self, record: &Record) {
        let target = self.0.read().unwrap_or_else(PoisonError::into_inner);
        if let (Some(logger), context) = *target
            && self.enabled(record.metadata())
        {
            let message = c_string(&record.args().to_string());
            let context = std::ptr::with_exposed_provenance_mut(context);
            let level = (record.level() as u32).max(KDI_LOG_WARNING);
            // SAFETY: the caller vouched for the logger until it is replaced, which the lock delays.
            unsafe { logger(context, level, message.as_ptr()) };
        }
    }

    fn flush(&self) {}
}
