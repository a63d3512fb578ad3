//! The system's ways of asking a process to end, turned into a flag.

#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static HUNG_UP: AtomicBool = AtomicBool::new(false);

/// Turns Ctrl-C, SIGTERM and a closed terminal into a flag, for work that must end cleanly.
pub fn catch_interrupt() -> io::Result<&'static AtomicBool> {
    install().map(|()| &INTERRUPTED)
}

/// Whether it was a closed terminal that set the flag.
pub fn has_hung_up() -> bool {
    HUNG_UP.load(Ordering::Relaxed)
}

fn interrupt(is_hang_up: bool) {
    HUNG_UP.fetch_or(is_hang_up, Ordering::Relaxed);
    INTERRUPTED.store(true, Ordering::Relaxed);
}

#[cfg(unix)]
fn install() -> io::Result<()> {
    use nix::sys::signal::{
        SIGHUP, SIGINT, SIGTERM, SaFlags, SigAction, SigHandler, SigSet, sigaction,
    };

    extern "C" fn handle(signal: std::ffi::c_int) {
        interrupt(signal == SIGHUP as std::ffi::c_int);
    }

    let set = |signal, handler| {
        let action = SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
        // SAFETY: the handler only stores to atomics, and the one it replaces is never called.
        unsafe { sigaction(signal, &action) }
    };
    set(SIGINT, SigHandler::Handler(handle))?;
    set(SIGTERM, SigHandler::Handler(handle))?;
    // `nohup` starts a program with this signal ignored, and it must stay so.
    if !matches!(
        set(SIGHUP, SigHandler::SigIgn)?.handler(),
        SigHandler::SigIgn
    ) {
        set(SIGHUP, SigHandler::Handler(handle))?;
    }
    Ok(())
}

#[cfg(windows)]
fn install() -> io::Result<()> {
    const CTRL_CLOSE_EVENT: u32 = 2;

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn SetConsoleCtrlHandler(handler: extern "system" fn(u32) -> i32, add: i32) -> i32;
    }

    extern "system" fn handle(event: u32) -> i32 {
        let is_closing = event >= CTRL_CLOSE_EVENT;
        interrupt(is_closing);
        if is_closing {
            // Windows ends the process once this returns, or after 5 s. `main` needs that time.
            loop {
                std::thread::park();
            }
        }
        1
    }

    // SAFETY: the handler lives as long as the process, and may run on any thread.
    match unsafe { SetConsoleCtrlHandler(handle, 1) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
