//! Holds a library object that has threads behind it, until it is closed.

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::{mem, process};

use pyo3::prelude::*;

use crate::error::argument;
use crate::waiting;

pub struct Live<T> {
    /// What it is, for messages.
    name: &'static str,
    /// A forked child has the object but not its threads, and would wait for them for ever.
    process: u32,
    value: Mutex<Option<T>>,
}

impl<T: Send + 'static> Live<T> {
    pub fn new(name: &'static str, value: T) -> Self {
        Self {
            name,
            process: process::id(),
            value: Mutex::new(Some(value)),
        }
    }

    pub fn check_process(&self) -> PyResult<()> {
        match self.process == process::id() {
            true => Ok(()),
            false => Err(argument(format_args!(
                "this {} belongs to the process that made it: open another here",
                self.name
            ))),
        }
    }

    /// It never waits for the lock: its holder may be waiting for the GIL, or be this thread.
    fn lock(&self) -> PyResult<MutexGuard<'_, Option<T>>> {
        self.check_process()?;
        match self.value.try_lock() {
            Ok(value) => Ok(value),
            Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => Err(argument(format_args!(
                "another thread is using this {}: give each thread its own",
                self.name
            ))),
        }
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> PyResult<R>) -> PyResult<R> {
        work(self.lock()?.as_mut().ok_or_else(|| self.closed())?)
    }

    /// Whether another thread is using it.
    pub fn is_busy(&self) -> bool {
        self.process == process::id() && self.lock().is_err()
    }

    /// Leaves it closed.
    pub fn take(&self) -> PyResult<T> {
        self.lock()?.take().ok_or_else(|| self.closed())
    }

    /// Drops the object, unless that has been done or this is a forked child.
    pub fn close(&self, py: Python) -> PyResult<()> {
        if self.process != process::id() {
            return Ok(());
        }
        let value = self.lock()?.take();
        value.map_or(Ok(()), |value| waiting::aside(py, || drop(value)))
    }

    fn closed(&self) -> PyErr {
        argument(format_args!("this {} is closed", self.name))
    }
}

impl<T> Drop for Live<T> {
    fn drop(&mut self) {
        if self.process != process::id() {
            let value = self.value.get_mut().unwrap_or_else(PoisonError::into_inner);
            mem::forget(value.take());
        }
    }
}
