//! `kdi.open` and `kdi.Recording`.

use std::path::{self, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use kdi::recording::{Ending, HostClock, Part, Slice};
use kdi::signal::{Sample, Segment};
use kdi::spikes::{Detection, SpikeTrain, Units};
use kdi::timeline::Summary;
use numpy::{Element, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;

use crate::arguments::{self, Filters, Threshold};
use crate::error::{OrRaise, argument, warn_of_loss};
use crate::records::{self, Object};
use crate::source::Source;
use crate::waiting::{self, progress};
use crate::{arrays, events, spikes};

/// Opens a recording's folder, plain or compressed, or a bare capture. Nothing is copied.
#[pyfunction]
pub fn open(py: Python, path: PathBuf) -> PyResult<Recording> {
    Recording::new(py, path)
}

/// A recording, read in place. Any number of threads may read it at once, and it can be pickled.
///
/// Times are seconds from its first sample. Where a `segment` is asked for, it may be left out only
/// if there is just one.
#[pyclass(module = "kdi", frozen)]
pub struct Recording(Mutex<Arc<Opened>>);

type Opened = kdi::recording::Recording;

#[pymethods]
impl Recording {
    #[new]
    fn new(py: Python, path: PathBuf) -> PyResult<Self> {
        // Files are opened later too, when the working folder may be another.
        let path = path::absolute(&path).unwrap_or(path);
        let opened = waiting::here(py, || Opened::open_with(path, &mut progress))?.or_raise()?;
        Ok(Self(Mutex::new(Arc::new(opened))))
    }

    /// Its folder, or the capture's file.
    #[getter]
    fn path(&self, py: Python) -> PathBuf {
        self.opened(py).input().path().into()
    }

    /// How it ended: `closed`, `growing`, `failed` or `killed`.
    #[getter]
    fn ending<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        records::plain(py, &self.opened(py).input().ending())
    }

    /// Its segments. A new run, a change of rate or lanes, or a gap over 10 s starts another.
    #[getter]
    fn segments<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        let indices = 0..self.opened(py).segments().len() as i64;
        indices.map(|index| self.segment(py, Some(index))).collect()
    }

    /// One segment.
    #[pyo3(signature = (index=None))]
    fn segment<'py>(&self, py: Python<'py>, index: Option<i64>) -> PyResult<Object<'py>> {
        let opened = self.opened(py);
        let segment = choose(&opened, index)?;
        records::segment(py, segment, &opened.channels(segment.index).or_raise()?)
    }

    /// The true rate of its only segment, in Hz.
    #[getter]
    fn rate(&self, py: Python) -> PyResult<f64> {
        Ok(choose(&self.opened(py), None)?.rate_hz())
    }

    /// The length of its only segment, lost frames included.
    #[getter]
    fn samples(&self, py: Python) -> PyResult<u64> {
        Ok(choose(&self.opened(py), None)?.samples)
    }

    /// The channels of its only segment. `s2u1c07` is slot 2, unit 1, channel 7.
    #[getter]
    fn channel_names<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.segment(py, None)?.getattr("channel_names")
    }

    /// The microvolts in one code.
    #[getter]
    fn microvolts_per_code(&self, py: Python) -> f64 {
        self.opened(py).input().scale().amplifier_microvolts
    }

    /// Samples `start` to `stop` by channels, as int16 codes or as float32 `microvolts`.
    ///
    /// A negative number counts from the end. `channels` is a list of indices or names, a slice, a
    /// mask, or a text such as "0-15,s1u0". `filters` see the samples around these too.
    ///
    /// Lost frames repeat the last good one, and cause a `LossWarning`. With `return_gaps` there is
    /// no warning, and the result is `(array, gaps)`, with each gap's start and stop row.
    #[pyo3(signature = (
        start=0, stop=None, *, channels=None, microvolts=false, segment=None, filters=None,
        return_gaps=false
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords")]
    fn read<'py>(
        &self,
        py: Python<'py>,
        start: i64,
        stop: Option<i64>,
        channels: Option<Object>,
        microvolts: bool,
        segment: Option<i64>,
        filters: Option<Filters>,
        return_gaps: bool,
    ) -> PyResult<Object<'py>> {
        let opened = self.opened(py);
        let (segment, filters) = (choose(&opened, segment)?, arguments::filters(filters)?);
        let sample = |number| arguments::position("sample", number, segment.samples);
        let indices = channels.map(|choice| arguments::channel_indices(&choice, &segment.lanes));
        let indices = indices.transpose()?;
        let slice = Slice {
            segment: segment.index,
            channels: indices.as_deref(),
            ..Slice::of(sample(start)?..stop.map_or(Ok(segment.samples), sample)?)
        };
        let (array, gaps) = match microvolts {
            true => read_as::<f32>(py, &opened, &slice, &filters)?,
            false => read_as::<i16>(py, &opened, &slice, &filters)?,
        };
        if return_gaps {
            return Ok((array, gaps).into_pyobject(py)?.into_any());
        } else if let Some((first, _)) = gaps.first() {
            let rows: usize = gaps.iter().map(|(start, stop)| stop - start).sum();
            let message = format!(
                "{rows} rows of samples {:?} of segment {} stand for lost frames, from row {first} \
                 on. The recording's `gaps` has them all.",
                slice.samples, slice.segment
            );
            warn_of_loss(py, message)?;
        }
        Ok(array)
    }

    /// A `Source` of `duration` seconds from `start`, across segments, in chunks of up to `rows`.
    ///
    /// A negative `start` counts from the end. The other arguments are as for `read`.
    #[pyo3(signature = (
        *, start=0.0, duration=None, channels=None, filters=None, microvolts=false, rows=None
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords")]
    fn source(
        &self,
        py: Python,
        start: f64,
        duration: Option<f64>,
        channels: Option<Object>,
        filters: Option<Filters>,
        microvolts: bool,
        rows: Option<usize>,
    ) -> PyResult<Source> {
        let opened = self.opened(py);
        let part = part(&opened, start, duration, channels, filters)?;
        let reader = waiting::here(py, || opened.read_part(&part, progress))?.or_raise()?;
        Ok(Source::new(Box::new(reader), rows, microvolts, None))
    }

    /// Finds spikes, as `kdi spikes detect` does. Their times are in seconds.
    ///
    /// Loss causes a `LossWarning`. The other arguments are as for `source`.
    #[pyo3(signature = (threshold=None, *, start=0.0, duration=None, channels=None, filters=None))]
    fn detect<'py>(
        &self,
        py: Python<'py>,
        threshold: Option<Threshold>,
        start: f64,
        duration: Option<f64>,
        channels: Option<Object>,
        filters: Option<Filters>,
    ) -> PyResult<Object<'py>> {
        let opened = self.opened(py);
        let part = part(&opened, start, duration, channels, filters)?;
        let settings = arguments::detection(threshold)?;
        let detect = || Detection::of_part(opened.input(), &part, &settings, false, &mut progress);
        let found = waiting::here(py, detect)?.or_raise()?;
        if !found.summary.is_clean() {
            warn_of_loss(py, found.summary.verdict)?;
        }
        let mut spikes = Vec::from_iter(found.runs.into_iter().flat_map(|run| run.spikes));
        spikes.iter_mut().for_each(|spike| spike.time /= 1000.0);
        let units = Units::Seconds;
        spikes::to_python(py, &SpikeTrain { spikes, units }, None)
    }

    /// Takes in what a running recording has gained, and says whether it is still running.
    ///
    /// Other threads may read meanwhile.
    fn refresh(&self, py: Python) -> PyResult<bool> {
        let refresh = || {
            let mut shared = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(unshared) = Arc::get_mut(&mut shared) {
                return unshared.refresh();
            } else if shared.input().ending() == Ending::Growing {
                *shared = Arc::new(Opened::open(shared.input().path())?);
            }
            Ok(shared.input().ending() == Ending::Growing)
        };
        waiting::here(py, refresh)?.or_raise()
    }

    /// What is missing or wrong, as `kdi inspect --json` has it.
    #[getter]
    fn verdict<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        records::plain(py, &summary(py, &self.opened(py))?.verdict)
    }

    /// Whether nothing is missing or wrong.
    #[getter]
    fn is_clean(&self, py: Python) -> PyResult<bool> {
        Ok(summary(py, &self.opened(py))?.is_clean())
    }

    /// The gaps within segments: a table of `segment`, `start`, `stop`, `time` and `duration`.
    #[getter]
    fn gaps<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        events::gaps(py, summary(py, &self.opened(py))?)
    }

    /// Where the digital levels are unknown: a table of `segment`, `time` and `duration`.
    #[getter]
    fn digital_gaps<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        events::digital_gaps(py, summary(py, &self.opened(py))?)
    }

    /// The digital edges: a table of `segment`, the nearest `sample`, `time`, `line` (from 1),
    /// `rising` and `implied`. An implied edge was not seen: its line was high at a start or end.
    #[getter]
    fn edges<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        events::edges(py, summary(py, &self.opened(py))?)
    }

    /// The edges in pairs: a table of `segment`, `time`, `duration`, `line`, `implied_rise` and
    /// `implied_fall`.
    #[getter]
    fn pulses<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        events::pulses(py, summary(py, &self.opened(py))?)
    }

    /// Its marks, in order of time.
    #[getter]
    fn marks<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        let opened = self.opened(py);
        let marks = waiting::here(py, || opened.marks())?.or_raise()?;
        (marks.into_iter())
            .map(|placed| records::mark(py, placed.mark, Some((placed.seconds, placed.segment))))
            .collect()
    }

    /// The experiment's keys and values, as `kdi meta` lists them.
    #[getter]
    fn meta<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        records::plain(py, &self.opened(py).meta().or_raise()?)
    }

    /// What the recorder noted in `recording.json`, or None for a bare capture.
    #[getter]
    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        records::plain(py, &self.opened(py).input().metadata())
    }

    /// The probe, if it has one, for `probeinterface.ProbeGroup.from_dict`.
    ///
    /// It has only the recorded contacts. Each one's channel index is its column in `read`.
    #[pyo3(signature = (segment=None))]
    fn probe<'py>(&self, py: Python<'py>, segment: Option<i64>) -> PyResult<Option<Object<'py>>> {
        let opened = self.opened(py);
        let Some(probe) = opened.probe().or_raise()? else {
            return Ok(None);
        };
        let columns = opened
            .channels(choose(&opened, segment)?.index)
            .or_raise()?;
        records::from_json(py, &probe.to_json_for(&columns)).map(Some)
    }

    /// The host's clock, as `time.time` counts, at these seconds of the recording.
    ///
    /// It takes a number or an array, and follows the drift between the two clocks.
    fn to_host_time<'py>(&self, seconds: &Object<'py>) -> PyResult<Object<'py>> {
        self.convert_times(seconds, |clock, seconds| {
            let time = clock.seconds_to_time(seconds)?;
            Some(time.duration_since(UNIX_EPOCH).ok()?.as_secs_f64())
        })
    }

    /// The inverse of `to_host_time`.
    #[expect(clippy::wrong_self_convention, reason = "the name is Python's")]
    fn from_host_time<'py>(&self, time: &Object<'py>) -> PyResult<Object<'py>> {
        self.convert_times(time, |clock, time| {
            let time: SystemTime =
                UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(time).ok()?)?;
            Some(clock.time_to_seconds(time))
        })
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Object<'py>, (PathBuf,)) {
        (py.get_type::<Self>().into_any(), (self.path(py),))
    }

    fn __repr__(&self, py: Python) -> String {
        let opened = self.opened(py);
        let segments = opened.segments();
        // An empty sum would be -0.
        let seconds = (segments.iter()).fold(0.0, |sum, one| sum + one.duration_seconds());
        let (path, count) = (opened.input().path(), segments.len());
        format!("<kdi.Recording {path:?}: {seconds:.3} s in {count} segment(s)>")
    }
}

impl Recording {
    /// The recording as of the last `refresh`. A call keeps this one, even if another thread
    /// refreshes meanwhile.
    fn opened(&self, py: Python) -> Arc<Opened> {
        let shared = self.0.lock_py_attached(py);
        Arc::clone(&shared.unwrap_or_else(PoisonError::into_inner))
    }

    /// A time that `convert` cannot give is NaN.
    fn convert_times<'py>(
        &self,
        times: &Object<'py>,
        convert: fn(&HostClock, f64) -> Option<f64>,
    ) -> PyResult<Object<'py>> {
        let py = times.py();
        let opened = self.opened(py);
        let clock = waiting::here(py, || opened.host_clock())?.or_raise()?;
        let clock =
            clock.ok_or_else(|| argument("this recording did not keep the host's clock"))?;
        let copy = py.import("numpy")?.call_method1("asarray", (times, "f8"))?;
        let copy: arrays::Array<f64> = copy.call_method0("copy")?.cast_into()?;
        for time in arrays::borrow(&copy)?.as_slice_mut()? {
            *time = convert(clock, *time).unwrap_or(f64::NAN);
        }
        match copy.ndim() {
            0 => copy.call_method0("item"),
            _ => Ok(copy.into_any()),
        }
    }
}

fn choose(opened: &Opened, index: Option<i64>) -> PyResult<&Segment> {
    let count = opened.segments().len();
    if index.is_none() && count > 1 {
        return Err(argument(format_args!(
            "the recording has {count} segments: choose one, as in `read(segment=0)` or \
                 `segments[0]`"
        )));
    }
    let index = arguments::position("segment", index.unwrap_or(0), count as u64)?;
    opened.segment(index as usize).or_raise()
}

fn read_as<'py, T: Sample + Element>(
    py: Python<'py>,
    opened: &Opened,
    slice: &Slice,
    filters: &kdi::dsp::Filters,
) -> PyResult<(Object<'py>, Vec<(usize, usize)>)> {
    let [most_rows, width] = opened.shape_of(slice, filters).or_raise()?;
    let array = arrays::empty::<T>(py, &[most_rows, width])?;
    let mut elements = arrays::borrow(&array)?;
    let out = elements.as_slice_mut()?;
    let read = || opened.read_filtered(slice, filters, out, &mut progress);
    let filled = waiting::here(py, read)?.or_raise()?;
    let gaps = filled.gaps.iter().map(|gap| (gap.start, gap.end));
    Ok((arrays::head(&array, &[filled.rows, width])?, gaps.collect()))
}

fn part(
    opened: &Opened,
    start: f64,
    duration: Option<f64>,
    channels: Option<Object>,
    filters: Option<Filters>,
) -> PyResult<Part> {
    // A text goes to the library as it is, since the first segment may lack its lanes.
    let channels = match channels.as_ref().map(|choice| choice.extract::<String>()) {
        Some(Ok(text)) => Some(text.parse().or_raise()?),
        _ => arguments::channels(channels, &choose(opened, Some(0))?.lanes)?,
    };
    Ok(Part {
        channels,
        start: arguments::duration("start", start.abs())?,
        from_end: start < 0.0,
        duration: arguments::optional_duration("duration", duration)?,
        filters: arguments::filters(filters)?,
    })
}

fn summary<'a>(py: Python, opened: &'a Opened) -> PyResult<&'a Summary> {
    waiting::here(py, || opened.summary_with(&mut progress))?.or_raise()
}
