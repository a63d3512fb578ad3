//! Waits without the GIL, and lets Ctrl-C through.
//!
//! Python runs a signal's handler only when its main thread asks. So work that can be cancelled
//! asks from its own thread, through [`progress`], and other work goes [`aside`].

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{panic, thread};

use kdi::ErrorKind;
use pyo3::prelude::*;

use crate::error::OrRaise;

/// How often signals are looked for. Each look takes the GIL.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(40);

thread_local! {
    static NEXT_LOOK: Cell<Instant> = Cell::new(Instant::now());
    static INTERRUPTION: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Runs `work` without the GIL. If a signal's handler raised an exception in [`is_interrupted`],
/// that is the error, and the work's result is dropped.
pub fn here<T: Send>(py: Python, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    py.check_signals()?;
    NEXT_LOOK.set(Instant::now() + SIGNAL_INTERVAL);
    let result = py.detach(work);
    INTERRUPTION.take().map_or(Ok(result), Err)
}

/// Runs a stream's read [`here`]. The cancellation of an earlier Ctrl-C may still be pending in the
/// stream, so a read that is cancelled without a new one is tried again.
pub fn read<E: Into<kdi::Error> + Send>(
    py: Python,
    mut read: impl FnMut() -> Result<(), E> + Send,
) -> PyResult<()> {
    match here(py, &mut read)?.map_err(Into::into) {
        Err(error) if error.kind() == ErrorKind::Cancelled => here(py, read)?.or_raise(),
        result => result.or_raise(),
    }
}

/// For work that runs [`here`]: whether a signal's handler has raised an exception.
pub fn is_interrupted() -> bool {
    let mut raised = INTERRUPTION.take();
    if raised.is_none() && Instant::now() >= NEXT_LOOK.get() {
        raised = Python::try_attach(|py| py.check_signals().err()).flatten();
        NEXT_LOOK.set(Instant::now() + SIGNAL_INTERVAL);
    }
    let is_raised = raised.is_some();
    INTERRUPTION.set(raised);
    is_raised
}

/// [`is_interrupted`] as a [`kdi::Progress`].
pub fn progress(_bytes_read: u64) -> ControlFlow<()> {
    match is_interrupted() {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    }
}

/// Runs `work` on a thread of its own. After Ctrl-C it goes on there, and its result is dropped.
pub fn aside<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let (sender, receiver) = mpsc::channel();
    let worker = thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    py.detach(move || {
        loop {
            match receiver.recv_timeout(SIGNAL_INTERVAL) {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())?,
                Err(RecvTimeoutError::Disconnected) => {
                    panic::resume_unwind(worker.join().expect_err("only a panic sends nothing"))
                }
            }
        }
    })
}
