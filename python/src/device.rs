//! `kdi.Device` and `kdi.devices`.

use std::path::PathBuf;
use std::sync::Arc;

use kdi::device::{MisoDelay, Options};
use kdi::recording::RecordOptions;
use kdi::signal::Probe;
use kdi::{Settings, Stream};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping, PyTuple};

use crate::arguments::{self, Ports, duration, optional_duration};
use crate::error::{OrRaise, argument, warn};
use crate::live::Live;
use crate::reader::Reader;
use crate::recorder::Recorder;
use crate::records::{self, Object};
use crate::waiting;

/// The devices that can be opened, as `kdi list --json` has them. Each has its `link`.
///
/// It warns if a kind of link cannot be searched, such as USB without its driver.
#[pyfunction]
pub fn devices(py: Python<'_>) -> PyResult<Object<'_>> {
    let found = waiting::aside(py, || kdi::device::discover(&Options::default()))?;
    for error in &found.errors {
        warn(py, kdi::explain(error))?;
    }
    records::plain(py, &found.devices)
}

/// An instrument, which this object holds until it is closed. Threads may share it.
///
/// `link` is `usb3[:SERIAL]`, `udp://HOST:PORT`, `tcp://HOST:PORT`, `sim[:OPTIONS]`, `replay:PATH`,
/// or `attach[:FOLDER]` for a recording that another program is making. `descriptor` is a
/// `descriptor.json` to use, and `driver_dir` the folder of the FrontPanel library.
#[pyclass(module = "kdi", frozen)]
pub struct Device(Live<Arc<kdi::Device>>);

impl Device {
    /// Runs a call that may wait for the device.
    fn call<T: Send + 'static, E: Into<kdi::Error> + Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&kdi::Device) -> Result<T, E> + Send + 'static,
    ) -> PyResult<T> {
        let device = self.0.with(|device| Ok(device.clone()))?;
        waiting::aside(py, move || work(&device))?.or_raise()
    }
}

#[pymethods]
impl Device {
    #[new]
    #[pyo3(signature = (link="usb3", *, descriptor=None, driver_dir=None))]
    fn new(
        py: Python,
        link: &str,
        descriptor: Option<PathBuf>,
        driver_dir: Option<PathBuf>,
    ) -> PyResult<Self> {
        let (link, mut options) = (link.to_owned(), Options::default());
        if let Some(path) = descriptor {
            options = options.with_descriptor(path).or_raise()?;
        }
        if let Some(folder) = driver_dir {
            options = options.with_driver_dir(folder);
        }
        let device = waiting::aside(py, move || kdi::Device::open_with(&link, &options))?;
        Ok(Self(Live::new("device", Arc::new(device.or_raise()?))))
    }

    /// Its `link`, `serial`, `contract`, `gateware_sha` and `capabilities`.
    #[getter]
    fn identity<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        records::plain(py, &self.0.with(|device| Ok(device.identity().clone()))?)
    }

    /// Runs a command, such as `command("adio.dout", 0, mask=3)`, and gives its whole reply.
    ///
    /// Streams keep flowing meanwhile. A refusal is a `RefusedError`.
    #[pyo3(signature = (name, /, *args, **named))]
    fn command<'py>(
        &self,
        py: Python<'py>,
        name: String,
        args: &Bound<PyTuple>,
        named: Option<&Bound<PyDict>>,
    ) -> PyResult<Object<'py>> {
        let words = args.iter().map(|value| arguments::word(&value));
        let pairs = named.into_iter().flatten();
        let pairs = pairs.map(|(key, value)| Ok(format!("{key}={}", arguments::word(&value)?)));
        let words: Vec<String> = words.chain(pairs).collect::<PyResult<_>>()?;
        let reply = self.call(py, move |device| {
            device.call(&name, &Vec::from_iter(words.iter().map(String::as_str)))
        })?;
        records::plain(py, &reply)
    }

    /// Sets the nominal rate in samples a second. The true one is a reader's `rate`.
    fn set_rate(&self, py: Python, rate: u32) -> PyResult<()> {
        self.call(py, move |device| device.set_rate(rate))
    }

    /// Sets the MISO delay for cables of this length: one, or eight for ports A to H.
    fn set_cable(&self, py: Python, metres: Ports<f64>) -> PyResult<()> {
        let delay = MisoDelay::Cables(metres.each());
        self.call(py, move |device| device.set_miso_delay(delay))
    }

    /// Sets the MISO delay itself, from 0 to 15: one, or eight for ports A to H.
    fn set_miso_delay(&self, py: Python, taps: Ports<u8>) -> PyResult<()> {
        let delay = MisoDelay::Taps(taps.each());
        self.call(py, move |device| device.set_miso_delay(delay))
    }

    /// The mask of the lanes that have a headstage.
    fn live_lanes(&self, py: Python) -> PyResult<u32> {
        self.call(py, kdi::Device::live_lanes)
    }

    /// Puts a note on the device's clock. On return, every recording of the device holds it.
    fn mark<'py>(&self, py: Python<'py>, text: String) -> PyResult<Object<'py>> {
        let now = std::time::SystemTime::now();
        let mark = self.call(py, move |device| device.mark_at(&text, now))?;
        records::mark(py, mark, None)
    }

    /// Starts the `samples` or the `digital` stream, or joins it, and gives a `Reader`.
    ///
    /// `lanes` is "all", a mask, or names such as "s0u0-s0u3"; by default, those with a headstage.
    /// The reader ends after `seconds` of the device's time. `chunk` is a chunk's length in seconds.
    ///
    /// `buffer` is how long you may go without reading before frames are lost: 4 s by default. The
    /// stream keeps its last `history` seconds, and a later reader may start `rewind` seconds back.
    #[pyo3(signature = (
        stream="samples", *, lanes=None, seconds=None, chunk=0.01, microvolts=false, buffer=None,
        history=0.0, rewind=0.0
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords")]
    fn start(
        this: &Bound<Self>,
        stream: &str,
        lanes: Option<Object>,
        seconds: Option<f64>,
        chunk: f64,
        microvolts: bool,
        buffer: Option<f64>,
        history: f64,
        rewind: f64,
    ) -> PyResult<Reader> {
        let found = Stream::ALL
            .into_iter()
            .find(|one| one.to_string() == stream);
        let stream = found.ok_or_else(|| {
            argument(format_args!(
                "the stream is \"samples\" or \"digital\", not {stream:?}"
            ))
        })?;
        let (length, chunk) = (
            optional_duration("seconds", seconds)?,
            duration("chunk", chunk)?,
        );
        let usual = Settings::default();
        let settings = Settings {
            lanes: arguments::lanes(lanes)?,
            buffer: optional_duration("buffer", buffer)?.unwrap_or(usual.buffer),
            history: duration("history", history)?,
            rewind: duration("rewind", rewind)?,
            ..usual
        };
        let start = move |device: &kdi::Device| device.start(stream, &settings);
        let mut reader = this.get().call(this.py(), start)?;
        if let Some(length) = length {
            let frames = length.as_secs_f64() * reader.layout().cadence.rate_hz();
            reader.limit(frames.round() as u64);
        }
        let device = this.clone().unbind();
        Ok(Reader::new(reader, device, stream, chunk, microvolts))
    }

    /// Starts to record both streams to a new or empty folder, as `kdi record` does.
    ///
    /// `ttl` lists the slots that become digital inputs. With a `trigger`, which is one of their
    /// lines, the recording starts `pre` seconds before that line rises. `probe` is a probeinterface
    /// file. `buffer` is how long the disk may stall: 10 s by default. `compress` is lossless.
    #[pyo3(signature = (
        folder, *, seconds=None, lanes=None, ttl=None, trigger=None, pre=0.0, meta=None, probe=None,
        compress=false, buffer=None
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords")]
    fn record(
        this: &Bound<Self>,
        folder: PathBuf,
        seconds: Option<f64>,
        lanes: Option<Object>,
        ttl: Option<Vec<u8>>,
        trigger: Option<u8>,
        pre: f64,
        meta: Option<Bound<PyMapping>>,
        probe: Option<PathBuf>,
        compress: bool,
        buffer: Option<f64>,
    ) -> PyResult<Recorder> {
        let usual = RecordOptions::default();
        let mut options = RecordOptions {
            seconds,
            lanes: arguments::lanes(lanes)?,
            ttl_slots: ttl.unwrap_or_default(),
            buffer: optional_duration("buffer", buffer)?.unwrap_or(usual.buffer),
            trigger,
            pre_roll: duration("pre", pre)?,
            probe: probe.map(Probe::open).transpose().or_raise()?,
            compress,
            ..usual
        };
        for pair in meta.map(|meta| meta.items()).transpose()?.iter().flatten() {
            let (key, value): (String, Object) = pair.extract()?;
            (options.meta.set(&key, &value.str()?.to_cow()?)).or_raise()?;
        }
        let start = move |device: &kdi::Device| crate::recorder::start(device, &folder, &options);
        let running = this.get().call(this.py(), start)?;
        Recorder::new(this, running, seconds.is_some())
    }

    /// Stops its streams, ends its recordings cleanly and releases it.
    fn close(&self, py: Python) -> PyResult<()> {
        self.0.close(py)
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python, _exception: &Bound<PyTuple>) -> PyResult<()> {
        self.close(py)
    }
}
