//! What a recorder's threads share with the callers that watch, mark and stop it.

use std::io;
use std::path::PathBuf;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use serde::Serialize;

use super::notes::NoteWriter;
use super::pauses::Pauses;
use crate::acquire::{Loss, StreamHandle, Totals};
use crate::device::{Error, FolderId, RecordingState, RunningRecorder};
use crate::threads::lock;

/// A recording so far.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Whether it still waits for its trigger. `lost` counts meanwhile, and starts again from the
    /// recording's first sample.
    pub is_waiting: bool,
    /// The device time that the samples cover, lost frames included.
    pub seconds: f64,
    /// Frames of samples written.
    pub frames: u64,
    /// Bytes written to both files, after any compression.
    pub bytes: u64,
    /// How much longer the disk can take it, if the file system tells.
    pub disk_seconds_left: Option<f64>,
    /// The rising and falling edges of all digital lines.
    pub ttl_edges: u64,
    /// Marks written.
    pub marks: u64,
    /// How full the fuller of the host's two buffers is, from 0 to 1.
    pub buffer_fill: f64,
    /// Frames lost from either stream.
    pub lost: Loss,
    /// Whether nothing is lost or damaged. A device's overrun shows here before it can be counted.
    pub is_clean: bool,
    /// The bytes of samples that the link has carried each second, on average.
    pub link_bytes_per_second: f64,
    /// How long this process did not run, if it was stopped, suspended or starved within the last
    /// 3 s. The device's buffer overflows meanwhile, through no fault of the link.
    pub host_pause_seconds: Option<f64>,
}

/// What one stream has put into the recording.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub frames: u64,
    pub lost: Loss,
    pub bad_timestamps: u64,
    /// The reader's totals when the recording began, if the reader began sooner.
    pub earlier: Option<Totals>,
}

impl Counts {
    /// The device's flag stays set, so an earlier overrun hides a later one.
    pub(super) fn has_overrun(&self, reader: &Totals) -> bool {
        let is_old = self.earlier.is_some_and(|earlier| earlier.overrun);
        reader.overrun && (!is_old || self.lost.device > 0)
    }

    pub(super) fn is_clean(&self, reader: &Totals) -> bool {
        match self.earlier.filter(|earlier| !earlier.is_clean()) {
            None => reader.is_clean(),
            Some(earlier) => {
                let is_damaged =
                    reader.damaged_bytes > earlier.damaged_bytes || self.has_overrun(reader);
                self.lost.total() == 0
                    && self.bad_timestamps == 0
                    && !is_damaged
                    && !reader.cut_short
            }
        }
    }
}

/// The copying thread's latest figures.
#[derive(Default)]
pub(super) struct Published {
    pub folder: PathBuf,
    pub is_waiting: bool,
    pub samples: Counts,
    pub digital: Counts,
    pub bytes: u64,
    pub ttl_edges: u64,
    pub marks: u64,
    pub disk_seconds_left: Option<f64>,
    pub warnings: Vec<String>,
    pub is_asked_to_stop: bool,
    pub has_ended: bool,
}

pub(super) struct Shared {
    pub samples: StreamHandle,
    pub digital: StreamHandle,
    pub rate_hz: f64,
    pub folder_id: Mutex<FolderId>,
    pub is_attached: bool,
    /// `None` once the recording is closed.
    pub notes: Mutex<Option<NoteWriter>>,
    pub pauses: Pauses,
    pub published: Mutex<Published>,
    pub ended: Condvar,
}

impl Shared {
    pub(super) fn status(&self) -> Status {
        let buffer_fill = self.samples.buffer_fill().max(self.digital.buffer_fill());
        let (samples, digital) = (self.samples.totals(), self.digital.totals());
        let seconds_in =
            |frames: u64, lost: Loss| frames.saturating_add(lost.total()) as f64 / self.rate_hz;
        // On a slow link the frames cover less time than has passed, and in a replay they cover more.
        let elapsed =
            seconds_in(samples.frames, samples.lost).max(self.samples.elapsed().as_secs_f64());
        let published = lock(&self.published);
        let [mut lost, digital_lost] = match published.is_waiting {
            true => [samples.lost, digital.lost],
            false => [published.samples.lost, published.digital.lost],
        };
        lost += digital_lost;
        Status {
            is_waiting: published.is_waiting,
            seconds: seconds_in(published.samples.frames, published.samples.lost),
            frames: published.samples.frames,
            bytes: published.bytes,
            disk_seconds_left: published.disk_seconds_left,
            ttl_edges: published.ttl_edges,
            marks: published.marks,
            buffer_fill,
            lost,
            is_clean: published.samples.is_clean(&samples) && published.digital.is_clean(&digital),
            link_bytes_per_second: samples.received_bytes as f64 / elapsed.max(1e-9),
            host_pause_seconds: self.pauses.recent().map(|pause| pause.as_secs_f64()),
        }
    }

    pub(super) fn warn(&self, warning: String) {
        log::warn!("{warning}");
        lock(&self.published).warnings.push(warning);
    }

    /// The digital stream stops last, so that it covers every sample.
    pub(super) fn stop(&self) {
        lock(&self.published).is_asked_to_stop = true;
        self.samples.stop();
        self.digital.stop();
    }

    pub(super) fn wait(&self, timeout: Duration) -> bool {
        let published = lock(&self.published);
        let woken = self
            .ended
            .wait_timeout_while(published, timeout, |now| !now.has_ended);
        woken.unwrap_or_else(PoisonError::into_inner).0.has_ended
    }
}

impl RunningRecorder for Shared {
    fn write_marks(&self) -> io::Result<bool> {
        let Some(notes) = &mut *lock(&self.notes) else {
            return Ok(false);
        };
        notes.write_marks()?;
        lock(&self.published).marks = notes.mark_count;
        Ok(true)
    }

    fn progress(&self) -> Option<RecordingState> {
        let now = self.status();
        let folder = lock(&self.published).folder.clone();
        let mut status = serde_json::json!(now);
        status["folder"] = folder
            .file_name()
            .unwrap_or(folder.as_os_str())
            .to_string_lossy()
            .into();
        status["lost_frames"] = now.lost.total().into();
        (!self.wait(Duration::ZERO)).then(|| RecordingState {
            folder: lock(&self.folder_id).clone(),
            is_attached: self.is_attached,
            is_closing: false,
            status,
        })
    }

    fn stop_and_wait(&self) -> Result<bool, Error> {
        let was_running = !self.wait(Duration::ZERO);
        self.stop();
        Ok(self.wait(Duration::MAX) && was_running)
    }
}
