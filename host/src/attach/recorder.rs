//! An attached process's recorder, as its owner sees it. It reports on a connection of its own.

use std::io;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::message::failure;
use crate::device::{Device, Error, RecordingState, RunningRecorder};
use crate::error::ErrorKind;
use crate::threads::lock;

/// How long it may take to close its folder.
const LONGEST_STOP: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Remote {
    state: Mutex<State>,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    progress: Option<RecordingState>,
    is_asked_to_stop: bool,
}

/// The recording of one connection, if it has one. It ends with the connection.
#[derive(Default)]
pub(super) struct Reported(Arc<Remote>);

impl Reported {
    /// Notes a report, where `None` says that the recording has ended. True if it should stop.
    pub(super) fn update(&self, device: &Device, progress: Option<RecordingState>) -> bool {
        let mut state = lock(&self.0.state);
        if state.progress.is_none() && progress.is_some() {
            device.journal().enlist(Arc::downgrade(&self.0) as _);
        }
        state.progress = progress;
        self.0.ended.notify_all();
        state.is_asked_to_stop
    }
}

impl Drop for Reported {
    fn drop(&mut self) {
        lock(&self.0.state).progress = None;
        self.0.ended.notify_all();
    }
}

impl RunningRecorder for Remote {
    /// Writes nothing: the recorder fetches marks with its samples, and again when it closes.
    fn write_marks(&self) -> io::Result<bool> {
        Ok(self.progress().is_some_and(|now| !now.is_closing))
    }

    fn progress(&self) -> Option<RecordingState> {
        lock(&self.state).progress.clone()
    }

    fn stop_and_wait(&self) -> Result<bool, Error> {
        let mut state = lock(&self.state);
        let was_running = state.progress.is_some();
        state.is_asked_to_stop = true;
        let woken =
            (self.ended).wait_timeout_while(state, LONGEST_STOP, |now| now.progress.is_some());
        let (state, _) = woken.unwrap_or_else(PoisonError::into_inner);
        match &state.progress {
            None => Ok(was_running),
            Some(progress) => {
                let why = format!(
                    "the program that records to {} does not stop; check that it is not suspended",
                    progress.folder.path
                );
                Err(failure(ErrorKind::Timeout, why).into())
            }
        }
    }
}
