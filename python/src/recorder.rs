//! `kdi.Recorder`.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use kdi::attach::Server;
use kdi::recording::{RecordOptions, Report};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::device::Device;
use crate::error::{OrRaise, warn, warn_of_loss};
use crate::live::Live;
use crate::records::{self, Object};
use crate::{arguments, waiting};

/// A recording in progress, on threads of its own, from `Device.record`.
///
/// Leaving its `with` block finishes it. If it was given `seconds`, that first waits for them. Other
/// programs reach it by `attach`, so `kdi mark`, `kdi stop` and `kdi view` work.
#[pyclass(module = "kdi", frozen)]
pub struct Recorder {
    running: Live<Running>,
    /// Keeps the device open for as long as this records.
    _device: Py<Device>,
    has_length: bool,
    /// How many of the library's warnings have been issued.
    warned: AtomicUsize,
    report: OnceLock<Report>,
}

/// The recorder is dropped first, so that `kdi stop` gets its answer.
pub struct Running {
    recorder: Arc<kdi::recording::Recorder>,
    server: Result<Server, kdi::device::Error>,
}

pub fn start(
    device: &kdi::Device,
    folder: &Path,
    options: &RecordOptions,
) -> Result<Running, kdi::Error> {
    Ok(Running {
        recorder: Arc::new(kdi::recording::Recorder::start(device, folder, options)?),
        server: Server::start(device, Some(folder)),
    })
}

impl Running {
    /// Waits for other threads to let go of the recorder, which they soon do once it has stopped.
    fn finish(self) -> Result<Report, kdi::Error> {
        let Self {
            mut recorder,
            server: _server,
        } = self;
        recorder.stop();
        loop {
            match Arc::try_unwrap(recorder) {
                Ok(recorder) => return recorder.finish(),
                Err(shared) => recorder = shared,
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Recorder {
    pub fn new(device: &Bound<Device>, running: Running, has_length: bool) -> PyResult<Self> {
        if let Err(error) = &running.server {
            let why = kdi::explain(error);
            warn(
                device.py(),
                format_args!("no other program can attach: {why}"),
            )?;
        }
        let this = Self {
            running: Live::new("recorder", running),
            _device: device.clone().unbind(),
            has_length,
            warned: AtomicUsize::new(0),
            report: OnceLock::new(),
        };
        this.pass_on_warnings(device.py())?;
        Ok(this)
    }

    fn shared(&self) -> PyResult<Arc<kdi::recording::Recorder>> {
        self.running.with(|running| Ok(running.recorder.clone()))
    }

    fn pass_on_warnings(&self, py: Python) -> PyResult<()> {
        let warnings = self.shared().map(|recorder| recorder.warnings());
        let warnings = warnings.unwrap_or_default();
        let warned = self.warned.fetch_max(warnings.len(), Ordering::Relaxed);
        (warnings.iter().skip(warned)).try_for_each(|warning| warn(py, warning))
    }
}

#[pymethods]
impl Recorder {
    /// How far it has come: `seconds`, `lost`, `is_clean`, `disk_seconds_left` and more.
    #[getter]
    fn status<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.pass_on_warnings(py)?;
        let status = self.shared()?.status();
        records::plain(py, &status)
    }

    /// As `Device.mark`, but it fails if this recording has ended.
    fn mark<'py>(&self, py: Python<'py>, text: String) -> PyResult<Object<'py>> {
        let recorder = self.shared()?;
        let mark = waiting::aside(py, move || recorder.mark(&text))?;
        records::mark(py, mark.or_raise()?, None)
    }

    /// Waits at most `timeout` seconds, and says whether the recording has ended.
    #[pyo3(signature = (timeout=None))]
    fn wait(&self, py: Python, timeout: Option<f64>) -> PyResult<bool> {
        let (began, timeout) = (Instant::now(), arguments::timeout(timeout)?);
        self.running.check_process()?;
        // Another thread may finish it meanwhile.
        while let Ok(recorder) = self.shared() {
            let left = timeout.saturating_sub(began.elapsed());
            let wait = move || recorder.wait(left.min(waiting::SIGNAL_INTERVAL));
            let has_ended = waiting::here(py, wait)?;
            self.pass_on_warnings(py)?;
            if has_ended || left.is_zero() {
                return Ok(has_ended);
            }
        }
        Ok(true)
    }

    /// Ends the recording now, closes it, and gives what `kdi inspect --json` would.
    ///
    /// Loss causes a `LossWarning`. It can be called again for the same result.
    fn finish<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        if let Some(report) = self.report.get() {
            return records::plain(py, report);
        }
        let warned = self.pass_on_warnings(py);
        let running = self.running.take()?;
        let report = waiting::aside(py, || running.finish())?.or_raise()?;
        let report = self.report.get_or_init(|| report);
        if report.is_damaged() {
            warn_of_loss(py, report.verdict)?;
        }
        warned.and(records::plain(py, report))
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (kind, *_details))]
    fn __exit__(&self, py: Python, kind: &Object, _details: &Bound<PyTuple>) -> PyResult<()> {
        let is_due_to_run_on = self.has_length && kind.is_none();
        let waited = is_due_to_run_on.then(|| self.wait(py, None)).transpose();
        if self.shared().is_ok() {
            self.finish(py)?;
        }
        waited.map(drop)
    }
}
