//! `kdi.Source`.

use std::sync::Arc;
use std::time::Duration;

use kdi::acquire::StreamHandle;
use kdi::signal::{Break, Sample, Samples, Signal};
use numpy::{Element, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::device::Device;
use crate::error::FirstLoss;
use crate::live::Live;
use crate::records::{self, Object, SAMPLES};
use crate::{arguments, arrays, waiting};

/// Chunks of `Samples` from a recording or a live stream, after any filters. Iterate over it.
///
/// Lost frames keep their places, and each chunk lists its `gaps`. The first loss also causes a
/// `LossWarning`.
#[pyclass(module = "kdi", frozen)]
pub struct Source {
    state: Live<State>,
    microvolts: bool,
    loss: FirstLoss,
    /// For a live stream: its handle, and the device that it keeps open.
    stream: Option<(StreamHandle, Py<Device>)>,
}

struct State {
    source: Box<dyn kdi::signal::Source + Send>,
    samples: Samples,
    /// An exception kept the rows in `samples` from the caller, so the next read gives them.
    is_unclaimed: bool,
    /// The last chunk's signal, and its `kdi.Segment`.
    segment: Option<(Arc<Signal>, Py<PyAny>)>,
}

impl Source {
    pub fn new(
        source: Box<dyn kdi::signal::Source + Send>,
        rows: Option<usize>,
        microvolts: bool,
        stream: Option<(StreamHandle, Py<Device>)>,
    ) -> Self {
        let state = State {
            source,
            samples: rows.map_or_else(Samples::default, Samples::with_rows),
            is_unclaimed: false,
            segment: None,
        };
        Self {
            state: Live::new("source", state),
            microvolts,
            loss: FirstLoss::default(),
            stream,
        }
    }

    fn warn_of_gaps(&self, py: Python, samples: &Samples) -> PyResult<()> {
        match samples.signal().segment.cause {
            Some(cause @ (Break::LongGap | Break::TooMuchFiller)) => self.loss.warn(
                py,
                format_args!("Frames were lost: a segment begins after {cause}."),
            ),
            _ if samples.gaps().is_empty() => Ok(()),
            _ => self
                .loss
                .warn(py, "Frames were lost. The `gaps` of each chunk say where."),
        }
    }
}

#[pymethods]
impl Source {
    /// The next chunk, or None at the end. It raises `TimeoutError` if `timeout` seconds bring no
    /// row from a live stream.
    #[pyo3(signature = (timeout=None))]
    fn read<'py>(&self, py: Python<'py>, timeout: Option<f64>) -> PyResult<Option<Object<'py>>> {
        let timeout = arguments::timeout(timeout)?;
        self.state.with(|state| {
            loop {
                if !state.advance(py, timeout)? {
                    if let Some((handle, _)) = &self.stream {
                        self.loss.warn_at_end(py, handle)?;
                    }
                    return Ok(None);
                } else if state.samples.rows() > 0 {
                    self.warn_of_gaps(py, &state.samples)?;
                    let chunk = state.chunk(py, self.microvolts)?;
                    state.is_unclaimed = false;
                    return Ok(Some(chunk));
                } else if timeout != Duration::MAX {
                    return Err(pyo3::exceptions::PyTimeoutError::new_err(
                        "no row came in time",
                    ));
                }
            }
        })
    }

    /// For a live stream, the same as `Reader.totals`. For a recording, None.
    #[getter]
    fn totals<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        self.state.check_process()?;
        let totals = self.stream.as_ref().map(|(handle, _)| handle.totals());
        totals.map(|totals| records::totals(py, totals)).transpose()
    }

    /// Ends it. A live stream stops once it has no other reader.
    fn close(&self, py: Python) -> PyResult<()> {
        match self.stream.as_ref().map(|(handle, _)| handle.clone()) {
            Some(handle) if self.state.is_busy() => waiting::aside(py, move || handle.stop()),
            _ => self.state.close(py),
        }
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        self.read(py, None)
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python, _exception: &Bound<PyTuple>) -> PyResult<()> {
        self.close(py)
    }
}

impl State {
    /// Fills `samples`, or gives false at the end.
    fn advance(&mut self, py: Python, timeout: Duration) -> PyResult<bool> {
        let mut goes_on = true;
        if !self.is_unclaimed {
            waiting::read(py, || {
                goes_on = self.source.read(&mut self.samples, timeout)?;
                self.is_unclaimed = goes_on && self.samples.rows() > 0;
                Ok::<_, kdi::Error>(())
            })?;
        }
        Ok(goes_on)
    }

    fn chunk<'py>(&mut self, py: Python<'py>, microvolts: bool) -> PyResult<Object<'py>> {
        let (samples, signal) = (&self.samples, self.samples.signal());
        let segment = match self.segment.take() {
            Some((known, segment)) if Arc::ptr_eq(&known, signal) => segment,
            _ => records::segment(py, &signal.segment, &signal.channels)?.unbind(),
        };
        self.segment = Some((signal.clone(), segment.clone_ref(py)));
        let data = match microvolts {
            true => copy::<f32>(py, samples)?,
            false => copy::<i16>(py, samples)?,
        };
        let ticks = PyArray1::from_iter(py, samples.ticks().iter().map(|&tick| tick as u64));
        let gaps = Vec::from_iter(samples.gaps().iter().map(|gap| (gap.start, gap.end)));
        SAMPLES.make(py, (data, ticks, gaps, samples.first(), segment))
    }
}

fn copy<'py, T: Sample + Element>(py: Python<'py>, samples: &Samples) -> PyResult<Object<'py>> {
    let array = arrays::empty::<T>(py, &[samples.rows(), samples.signal().channels.len()])?;
    let mut elements = arrays::borrow(&array)?;
    let out = elements.as_slice_mut()?;
    waiting::here(py, || samples.copy_to(out))?;
    Ok(array.into_any())
}
