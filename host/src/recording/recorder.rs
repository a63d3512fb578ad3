//! Records both streams of a device to a folder.

use std::panic;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use super::session::cannot_spawn;
use super::status::Shared;
use super::{Meta, RecordedSettings, Report, Status, start};
use crate::acquire::{Lanes, Layout};
use crate::device::{Device, Journal};
use crate::error::Error;
use crate::signal::{Mark, Probe};
use crate::threads::lock;

/// The longest [`RecordOptions::pre_roll`]. At 1,024 channels it is 4 GB.
pub const MAX_PRE_ROLL: Duration = Duration::from_secs(60);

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
    /// Compresses both streams without loss, to under half their size. A killed process then loses
    /// up to 0.3 s, and a reader of the growing recording sees frames that much later.
    pub compress: bool,
    /// Waits for a rising edge on this digital line, counted from 1. The line must be an input, as
    /// [`ttl_slots`](Self::ttl_slots) makes lines `2 * slot + 1` and `2 * slot + 2`.
    pub trigger: Option<u8>,
    /// Begins this long before the trigger. Without a trigger it begins this long before the call,
    /// which needs running streams that keep a [`history`](crate::Settings::history).
    pub pre_roll: Duration,
    /// What to say about the experiment. [`update_meta`](super::update_meta) can add to it later.
    pub meta: Meta,
    /// Where the channels' contacts lie.
    pub probe: Option<Probe>,
}

impl Default for RecordOptions {
    fn default() -> Self {
        Self {
            seconds: None,
            lanes: Lanes::Auto,
            ttl_slots: Vec::new(),
            buffer: Duration::from_secs(10),
            compress: false,
            trigger: None,
            pre_roll: Duration::ZERO,
            meta: Meta::default(),
            probe: None,
        }
    }
}

/// A recording in progress, on threads of its own. Dropping it is like [`finish`](Self::finish).
///
/// Commands and other readers still work meanwhile. Dropping the device ends the recording cleanly.
///
/// ```
/// # #[cfg(feature = "sim")] {
/// # let scratch = tempfile::tempdir()?;
/// # let folder = scratch.path().join("session");
/// use kdi::Device;
/// use kdi::recording::{RecordOptions, Recorder};
///
/// let device = Device::open("sim")?;
/// let recorder = Recorder::start(&device, folder, &RecordOptions::default())?;
/// recorder.mark("lights off")?;
/// let report = recorder.finish()?;
/// assert!(!report.is_damaged() && report.marks.len() == 1);
/// # }
/// # Ok::<(), kdi::Error>(())
/// ```
pub struct Recorder {
    shared: Arc<Shared>,
    layout: Layout,
    settings: RecordedSettings,
    journal: Arc<Journal>,
    thread: Option<JoinHandle<Result<Report, Error>>>,
}

impl Recorder {
    /// Starts or joins both streams and records them to `folder`, which must be new or empty.
    ///
    /// It returns once frames arrive. If none do, or if its length cannot fit on the disk, no
    /// recording is left behind.
    pub fn start(
        device: &Device,
        folder: impl AsRef<Path>,
        options: &RecordOptions,
    ) -> Result<Self, Error> {
        let session = start::begin(device, folder.as_ref(), options)?;
        let shared = session.upkeep.shared.clone();
        let layout = session.samples.reader.layout().clone();
        let settings = session.upkeep.metadata.settings.clone();
        let journal = device.journal().clone();
        journal.enlist(Arc::downgrade(&shared) as _);
        let ending = EndNotice(shared.clone());
        let thread = thread::Builder::new().name("kdi-record".into());
        let thread = thread.spawn(move || {
            let _ending = ending;
            session.run()
        });
        Ok(Self {
            shared,
            layout,
            settings,
            journal,
            thread: Some(thread.map_err(cannot_spawn)?),
        })
    }

    /// The lanes and the true rate of the samples.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// What the device was asked for, with the mask that [`Lanes::Auto`] chose.
    pub fn settings(&self) -> &RecordedSettings {
        &self.settings
    }

    /// How far the recording has come.
    pub fn status(&self) -> Status {
        self.shared.status()
    }

    /// Where the recording is now. A folder that is renamed meanwhile is followed.
    pub fn folder(&self) -> PathBuf {
        lock(&self.shared.published).folder.clone()
    }

    /// What the user should know, such as that the probe is wired to a lane that is not recorded.
    /// The list only grows.
    pub fn warnings(&self) -> Vec<String> {
        lock(&self.shared.published).warnings.clone()
    }

    /// Like [`Device::mark`], but it fails if this recording has ended.
    pub fn mark(&self, text: &str) -> Result<Mark, Error> {
        let time = SystemTime::now();
        if lock(&self.shared.notes).is_none() {
            return Err(Error::argument(
                "the recording has ended, so it takes no more marks",
            ));
        }
        Ok(self.journal.mark_at(text, time)?)
    }

    /// Waits at most `timeout`, and says whether the recording has ended: by reaching its length or
    /// the end of a replay, by a stop, or by a failure.
    pub fn wait(&self, timeout: Duration) -> bool {
        self.shared.wait(timeout)
    }

    /// Ends the recording. Everything that the device has made until now is still written, and
    /// other readers go on.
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

/// Wakes the callers of [`Recorder::wait`] when the thread ends, even by a panic.
struct EndNotice(Arc<Shared>);

impl Drop for EndNotice {
    fn drop(&mut self) {
        lock(&self.0.notes).take();
        lock(&self.0.published).has_ended = true;
        self.0.ended.notify_all();
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.close();
    }
}
