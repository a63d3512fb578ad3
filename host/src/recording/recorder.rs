//! Records both streams of a device to a folder.

use std::panic;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::session::{Shared, cannot_spawn};
use super::{Report, Settings, start};
use crate::acquire::{Lanes, Layout, Loss};
use crate::device::{Device, lock};
use crate::error::Error;

/// What to record. The rate and the MISO delay are set on the [`Device`] beforehand.
#[derive(Clone, Debug, PartialEq)]
pub struct RecordOptions {
    /// The length in seconds of device time, lost frames included. `None` records until stopped.
    pub seconds: Option<f64>,
    /// The lanes to record.
    pub lanes: Lanes,
    /// The slots whose two channels become digital inputs. No other pin's mode is touched.
    pub ttl_slots: Vec<u8>,
    /// How long the disk may stall before frames are lost: 10 s by default. Memory is used only as
    /// far as the buffer fills.
    pub buffer: Duration,
}

impl Default for RecordOptions {
    fn default() -> Self {
        Self {
            seconds: None,
            lanes: Lanes::Auto,
            ttl_slots: Vec::new(),
            buffer: Duration::from_secs(10),
        }
    }
}

/// A recording so far.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// The device time that the samples cover, lost frames included.
    pub seconds: f64,
    /// Frames of samples written.
    pub frames: u64,
    /// Bytes written, to both files.
    pub bytes: u64,
    /// How full the fuller of the host's two buffers is, from 0 to 1.
    pub buffer_fill: f64,
    /// Frames lost from either stream.
    pub lost: Loss,
    /// Whether nothing is lost or damaged. A device's overrun shows here before it can be counted.
    pub is_clean: bool,
    /// The bytes of samples that the link has carried each second, on average.
    pub link_bytes_per_second: f64,
}

/// A recording in progress, on threads of its own. Dropping it is like [`finish`](Self::finish).
///
/// Commands to the device still work meanwhile. Dropping the device ends the recording cleanly.
pub struct Recorder {
    shared: Arc<Shared>,
    layout: Layout,
    settings: Settings,
    /// Disconnects when the thread ends.
    running: Mutex<Receiver<()>>,
    thread: Option<JoinHandle<Result<Report, Error>>>,
}

impl Recorder {
    /// Starts both streams and records them to `folder`, which must be new or empty.
    ///
    /// It returns once frames arrive. If none do, no recording is left behind.
    pub fn start(
        device: &Device,
        folder: impl AsRef<Path>,
        options: &RecordOptions,
    ) -> Result<Self, Error> {
        let session = start::begin(device, folder.as_ref(), options)?;
        let shared = session.shared.clone();
        let layout = session.samples.layout().clone();
        let settings = session.metadata.settings.clone();
        let (alive, running) = mpsc::channel();
        let thread = thread::Builder::new().name("kdi-record".into());
        let thread = thread.spawn(move || {
            let _alive = alive;
            session.run()
        });
        Ok(Self {
            shared,
            layout,
            settings,
            running: running.into(),
            thread: Some(thread.map_err(cannot_spawn)?),
        })
    }

    /// The lanes and the true rate of the samples.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// What the device was asked for, with the mask that [`Lanes::Auto`] chose.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// How far the recording has come.
    pub fn status(&self) -> Status {
        let Shared {
            samples,
            digital,
            bytes,
        } = &*self.shared;
        let buffer_fill = samples.buffer_fill().max(digital.buffer_fill());
        let (samples, digital) = (samples.totals(), digital.totals());
        let periods = samples.frames.saturating_add(samples.lost.total());
        let seconds = periods as f64 / self.layout.cadence.rate_hz();
        // The frames' time lags behind a link that is too slow, and the clock behind a replay.
        let elapsed = seconds.max(self.shared.samples.elapsed().as_secs_f64());
        let mut lost = samples.lost;
        lost += digital.lost;
        Status {
            seconds,
            frames: samples.frames,
            bytes: bytes.load(Ordering::Relaxed),
            buffer_fill,
            lost,
            is_clean: samples.is_clean() && digital.is_clean(),
            link_bytes_per_second: samples.received_bytes as f64 / elapsed.max(1e-9),
        }
    }

    /// Waits at most `timeout`, and says whether the recording has ended: by reaching its length or
    /// the end of a replay, by a stop, or by a failure.
    pub fn wait(&self, timeout: Duration) -> bool {
        lock(&self.running).recv_timeout(timeout) == Err(RecvTimeoutError::Disconnected)
    }

    /// Stops both streams. Everything that the device has made until now is still written.
    pub fn stop(&self) {
        self.shared.stop();
    }

    /// Stops the recording if it is still running, closes it, and gives what `kdi inspect` would.
    ///
    /// Loss is not an error: see [`Report::is_damaged`].
    pub fn finish(mut self) -> Result<Report, Error> {
        let joined = self.close().expect("only this call and the drop close it");
        joined.unwrap_or_else(|bug| panic::resume_unwind(bug))
    }

    fn close(&mut self) -> Option<thread::Result<Result<Report, Error>>> {
        self.stop();
        self.thread.take().map(JoinHandle::join)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.close();
    }
}
