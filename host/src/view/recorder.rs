//! The recordings that pages start. They belong to the viewer, so closing a page changes nothing.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;
use std::{fs, io};

use serde_json::{Value, json};

use super::protocol::sentence;
use super::{Finished, RecordControl};
use crate::device::Device;
use crate::error::{Error, explain};
use crate::recording::{RecordOptions, Recorder, dated_folder};
use crate::threads::lock;

const MAX_NAME_BYTES: usize = 200;

#[derive(Default)]
pub(super) struct PageRecorder {
    control: Option<RecordControl>,
    /// Held while a recording starts or is closed, which can take a while.
    running: Mutex<Option<Recorder>>,
    /// Those that the viewer's owner has not taken yet.
    finished: Mutex<Vec<Finished>>,
    /// What pages show about the last one that ended.
    last: Mutex<Value>,
}

impl PageRecorder {
    pub(super) fn new(control: Option<RecordControl>) -> Self {
        Self {
            control,
            ..Self::default()
        }
    }

    /// `None` if pages may not record.
    pub(super) fn max_pre_roll(&self) -> Option<Duration> {
        self.control.as_ref().map(|control| control.max_pre_roll)
    }

    pub(super) fn start(&self, device: &Device, name: &str, pre_roll: f64) -> Result<(), Error> {
        let refusal = || Error::argument("this page cannot start a recording");
        let control = self.control.as_ref().ok_or_else(refusal)?;
        let pre_roll = Duration::try_from_secs_f64(pre_roll).ok();
        let pre_roll = pre_roll
            .filter(|&time| time <= control.max_pre_roll)
            .ok_or_else(|| {
                let most = control.max_pre_roll.as_secs_f64();
                Error::argument(format_args!("the pre-roll can be from 0 to {most} s"))
            })?;
        let mut running = lock(&self.running);
        if !device.recordings()?.is_empty() {
            return Err(Error::argument("a recording is running already"));
        }
        self.close(&mut running);
        let folder = new_folder(&control.parent, name)?;
        let options = RecordOptions {
            pre_roll,
            ..control.options.clone()
        };
        let recorder = Recorder::start(device, &folder, &options).inspect_err(|_| {
            let _ = fs::remove_dir(&folder);
        })?;
        *running = Some(recorder);
        *lock(&self.last) = Value::Null;
        Ok(())
    }

    /// Closes the recording if it has ended, by a stop or by itself.
    fn close_if_ended(&self) {
        if let Ok(mut running) = self.running.try_lock()
            && running
                .as_ref()
                .is_some_and(|recorder| recorder.wait(Duration::ZERO))
        {
            self.close(&mut running);
        }
    }

    pub(super) fn folder(&self) -> Option<PathBuf> {
        lock(&self.running).as_ref().map(Recorder::folder)
    }

    pub(super) fn stop(&self) {
        self.close(&mut lock(&self.running));
    }

    fn close(&self, running: &mut Option<Recorder>) {
        let Some(recorder) = running.take() else {
            return;
        };
        let folder = recorder.folder();
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let seconds = recorder.status().seconds;
        let report = recorder.finish();
        *lock(&self.last) = match report.as_ref().map(|report| report.verdict) {
            Ok(verdict) => {
                json!({"text": format!("Saved {seconds:.1} s in {name}. {verdict}"), "is_clean": verdict.is_clean()})
            }
            Err(error) => json!({"text": sentence(&explain(error)), "is_clean": false}),
        };
        lock(&self.finished).push(Finished { folder, report });
    }

    pub(super) fn last(&self) -> Value {
        self.close_if_ended();
        lock(&self.last).clone()
    }

    pub(super) fn take_finished(&self) -> Vec<Finished> {
        self.close_if_ended();
        std::mem::take(&mut lock(&self.finished))
    }
}

/// Makes a new folder directly inside `parent`. A link of that name is refused too.
fn new_folder(parent: &Path, name: &str) -> Result<PathBuf, Error> {
    let folder = match name {
        "" => dated_folder(parent),
        name if is_plain_name(name) => parent.join(name),
        name => {
            return Err(Error::argument(format_args!(
                "{name:?} cannot name a folder: use at most {MAX_NAME_BYTES} bytes, none of \
                 / \\ : * ? \" < > |, no dot at either end, and no device's name such as NUL"
            )));
        }
    };
    match fs::create_dir(&folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(Error::argument(
            format_args!("{name:?} exists already, and is never overwritten: choose another name"),
        )),
        made => made
            .map_err(Error::writing(&folder))
            .map(|()| folder.clone()),
    }
}

/// Whether it is one ordinary name on every system, so that the recording can also be copied anywhere.
fn is_plain_name(name: &str) -> bool {
    let stem = name
        .split('.')
        .next()
        .unwrap_or(name)
        .trim_end()
        .to_ascii_uppercase();
    let is_port = stem.chars().count() == 4
        && (stem.starts_with("COM") || stem.starts_with("LPT"))
        && stem.ends_with(char::is_numeric);
    name.len() <= MAX_NAME_BYTES
        && !name.contains(|letter: char| letter.is_control() || "/\\:*?\"<>|".contains(letter))
        && !name.starts_with(['.', ' '])
        && !name.ends_with(['.', ' '])
        && !is_port
        && !["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&&*stem)
}
