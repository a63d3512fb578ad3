//! `kdi.Reader`.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kdi::Stream;
use kdi::acquire::{Chunk, Layout, StreamHandle};
use kdi::dsp::Filtered;
use kdi::signal::{Channel, Scale};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arguments::{self, Filters};
use crate::arrays::{self, Array};
use crate::device::Device;
use crate::error::{FirstLoss, OrRaise, argument};
use crate::live::Live;
use crate::records::{self, CHUNK, Object};
use crate::source::Source;
use crate::unclaimed::{Target, Unclaimed};
use crate::waiting;

/// One reader of a running stream, from `Device.start`. Iterate over it for each `Chunk`.
///
/// A chunk ends early at a gap, so that the next can say how many frames were `lost`. The first
/// loss also causes a `LossWarning`. Each reader has its own buffer, and none can slow another.
#[pyclass(module = "kdi", frozen)]
pub struct Reader {
    reader: Live<kdi::Reader>,
    handle: StreamHandle,
    /// Keeps the device open for as long as this is read.
    device: Py<Device>,
    /// A copy that other threads can look at during a read.
    layout: Mutex<Layout>,
    unclaimed: Mutex<Unclaimed>,
    scale: Scale,
    stream: Stream,
    chunk: Duration,
    microvolts: bool,
    loss: FirstLoss,
}

impl Reader {
    pub fn new(
        reader: kdi::Reader,
        device: Py<Device>,
        stream: Stream,
        chunk: Duration,
        microvolts: bool,
    ) -> Self {
        let handle = reader.handle();
        handle.cancel_when(waiting::is_interrupted);
        Self {
            handle,
            device,
            layout: Mutex::new(reader.layout().clone()),
            unclaimed: Mutex::new(Unclaimed::new(reader.scale().amplifier_microvolts)),
            scale: reader.scale(),
            reader: Live::new("reader", reader),
            stream,
            chunk,
            microvolts,
            loss: FirstLoss::default(),
        }
    }

    fn layout(&self) -> MutexGuard<'_, Layout> {
        lock(&self.layout)
    }

    fn chunk_frames(&self) -> usize {
        ((self.chunk.as_secs_f64() * self.rate()).round() as usize).max(1)
    }

    fn shape(&self, frames: usize, channels: usize) -> Vec<usize> {
        match self.stream {
            Stream::Samples => vec![frames, channels],
            Stream::Digital => vec![frames],
        }
    }

    fn read_to<'py, T: Target>(
        &self,
        out: &Array<'py, T>,
        timeout: Option<f64>,
    ) -> PyResult<Option<Object<'py>>> {
        let (py, timeout) = (out.py(), arguments::timeout(timeout)?);
        let timestamps = arrays::empty::<u64>(py, &out.shape()[..1])?;
        self.reader.with(|reader| {
            let (mut data, mut times) = (arrays::borrow(out)?, arrays::borrow(&timestamps)?);
            let (data, times) = (data.as_slice_mut()?, times.as_slice_mut()?);
            let mut chunk = lock(&self.unclaimed).take(data, times);
            let mut read = Ok(());
            if chunk.is_none() {
                read = waiting::read(py, || {
                    let mut buffers = T::buffers(data);
                    buffers.timestamps = Some(times);
                    reader.read(buffers, timeout).map(|taken| chunk = taken)
                });
                if *self.layout() != *reader.layout() {
                    self.layout().clone_from(reader.layout());
                }
            }
            let Some(chunk) = chunk else {
                read?;
                return self.loss.warn_at_end(py, &self.handle).map(|()| None);
            };
            let given = read.and_then(|()| self.give(&chunk, out, &timestamps));
            if given.is_err() {
                let width = self.shape(1, chunk.channels).iter().product();
                lock(&self.unclaimed).put_back(chunk, width, data, times);
            }
            given.map(Some)
        })
    }

    /// The `kdi.Chunk` for frames that are at the start of these arrays.
    fn give<'py, T: Target>(
        &self,
        chunk: &Chunk,
        data: &Array<'py, T>,
        timestamps: &Array<'py, u64>,
    ) -> PyResult<Object<'py>> {
        let (py, lost) = (data.py(), chunk.lost.total());
        if lost > 0 {
            let message = format!(
                "Lost frames: {lost}. The `lost` of each later chunk counts any more, and the \
                 reader's `totals` has the causes."
            );
            self.loss.warn(py, message)?;
        }
        let fields = (
            arrays::head(data, &self.shape(chunk.frames, chunk.channels))?,
            arrays::head(timestamps, &[chunk.frames])?,
            lost,
            chunk.bad_timestamps,
            chunk.continuity.new_run,
            chunk.layout_changed,
        );
        CHUNK.make(py, fields)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[pymethods]
impl Reader {
    /// The true rate in Hz, as the frames declare it.
    #[getter]
    fn rate(&self) -> f64 {
        self.layout().cadence.rate_hz()
    }

    /// The number of amplifier channels, or of digital lines.
    #[getter]
    fn channels(&self) -> usize {
        self.layout().channels
    }

    /// Each channel's name, such as `s2u1c07`, or each line's number, from 1.
    #[getter]
    fn channel_names(&self) -> Vec<String> {
        let layout = self.layout();
        match self.stream {
            Stream::Samples => (Channel::amplifiers(&layout.lane_ids, self.scale).iter())
                .map(Channel::name)
                .collect(),
            Stream::Digital => (1..=layout.channels).map(|line| line.to_string()).collect(),
        }
    }

    /// Each channel's or line's id in a spike file, for a `Detector`.
    #[getter]
    fn node_ids(&self) -> Vec<u64> {
        let lanes = &self.layout().lane_ids;
        match self.stream {
            Stream::Samples => kdi::spikes::node_ids(lanes),
            Stream::Digital => Vec::from_iter(lanes.iter().map(|&id| kdi::spikes::node_id(id, 0))),
        }
    }

    /// The microvolts in one code.
    #[getter]
    fn microvolts_per_code(&self) -> f64 {
        self.scale.amplifier_microvolts
    }

    /// The counts so far: `frames`, `lost` by cause, `is_clean` and more.
    #[getter]
    fn totals<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.reader.check_process()?;
        records::totals(py, self.handle.totals())
    }

    /// The frames that have arrived and are not yet read.
    #[getter]
    fn waiting_frames(&self) -> PyResult<u64> {
        self.reader.check_process()?;
        Ok(self.handle.waiting_frames() + lock(&self.unclaimed).frames() as u64)
    }

    /// The next `frames`, or a chunk of the usual length, in a new array. None at the end.
    ///
    /// It gives fewer frames at a gap or after `timeout` seconds, and then perhaps none. If Ctrl-C
    /// ends it, the frames that it had go to the next reads.
    #[pyo3(signature = (frames=None, timeout=None))]
    fn read<'py>(
        &self,
        py: Python<'py>,
        frames: Option<usize>,
        timeout: Option<f64>,
    ) -> PyResult<Option<Object<'py>>> {
        let frames = frames.unwrap_or_else(|| self.chunk_frames());
        let shape = self.shape(frames, self.channels().max(1));
        match (self.stream, self.microvolts) {
            (Stream::Digital, _) => self.read_to(&arrays::empty::<u16>(py, &shape)?, timeout),
            (_, true) => self.read_to(&arrays::empty::<f32>(py, &shape)?, timeout),
            (_, false) => self.read_to(&arrays::empty::<i16>(py, &shape)?, timeout),
        }
    }

    /// As `read`, into your own array. The chunk's `data` is the part of it that was filled.
    ///
    /// For samples it is frames by channels: int16 for codes, or float32 for µV. For the digital
    /// stream it has a uint16 for each frame.
    #[pyo3(signature = (out, timeout=None))]
    fn read_into<'py>(
        &self,
        out: &Bound<'py, PyUntypedArray>,
        timeout: Option<f64>,
    ) -> PyResult<Option<Object<'py>>> {
        let frames = out.shape().first().copied().unwrap_or(1);
        let shape = self.shape(frames, self.channels());
        match (self.stream, out.shape() == shape) {
            (Stream::Samples, true) if let Ok(out) = out.cast() => {
                self.read_to::<i16>(out, timeout)
            }
            (Stream::Samples, true) if let Ok(out) = out.cast() => {
                self.read_to::<f32>(out, timeout)
            }
            (Stream::Digital, true) if let Ok(out) = out.cast() => {
                self.read_to::<u16>(out, timeout)
            }
            (stream, _) => Err(argument(format_args!(
                "the array must be {} with a shape such as {shape:?}, not {} with {:?}",
                match stream {
                    Stream::Samples => "int16 or float32",
                    Stream::Digital => "uint16",
                },
                out.dtype(),
                out.shape()
            ))),
        }
    }

    /// Turns this reader into a `Source` of some channels, after filters, and closes it.
    ///
    /// The arguments are as for `Recording.read`. If a read was interrupted, first read the frames
    /// that it had taken.
    #[pyo3(signature = (*, channels=None, filters=None))]
    fn source(
        &self,
        py: Python,
        channels: Option<Object>,
        filters: Option<Filters>,
    ) -> PyResult<Source> {
        let lanes = self.layout().lane_ids.clone();
        let channels = arguments::channels(channels, &lanes)?;
        let filters = arguments::filters(filters)?;
        if let frames @ 1.. = lock(&self.unclaimed).frames() {
            return Err(argument(format_args!(
                "an interrupted read has left {frames} frames, which a source would miss: read them first"
            )));
        }
        let source = self.reader.take()?.into_source(channels.as_ref());
        let source = Box::new(Filtered::new(source.or_raise()?, filters));
        let stream = Some((self.handle.clone(), self.device.clone_ref(py)));
        let rows = Some(self.chunk_frames());
        Ok(Source::new(source, rows, self.microvolts, stream))
    }

    /// Ends the stream for this reader, which still gets all that the device made until now.
    ///
    /// Any thread may call it, even during a read.
    fn stop(&self, py: Python) -> PyResult<()> {
        self.reader.check_process()?;
        let handle = self.handle.clone();
        waiting::aside(py, move || handle.stop())
    }

    /// Ends this reader. The stream stops once it has no other.
    fn close(&self, py: Python) -> PyResult<()> {
        match self.reader.is_busy() {
            true => self.stop(py),
            false => self.reader.close(py),
        }
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        self.read(py, None, None)
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python, _exception: &Bound<PyTuple>) -> PyResult<()> {
        self.close(py)
    }
}
