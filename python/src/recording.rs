//! `kdi.open` and `kdi.Recording`.

use std::path::{self, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use kdi::recording::{HostClock, Part, Slice};
use kdi::signal::{Sample, Segment};
use kdi::spikes::{Detection, SpikeTrain, Units};
use kdi::timeline::Summary;
use numpy::{Element, PyUntypedArrayMethods};
use pyo3::prelude::*;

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
#[pyclass(module = "kdi")]
pub struct Recording(kdi::recording::Recording);

#[pymethods]
impl Recording {
    #[new]
    fn new(py: Python, path: PathBuf) -> PyResult<Self> {
        // Files are opened later too, when the working folder may be another.
        let path = path::absolute(&path).unwrap_or(path);
        let open = || kdi::recording::Recording::open_with(path, &mut progress);
        waiting::here(py, open)?.or_raise().map(Self)
    }

    /// Its folder, or the capture's file.
    #[getter]
    fn path(&self) -> PathBuf {
        self.0.input().path().into()
    }

    /// How it ended: `closed`, `growing`, `failed` or `killed`.
    #[getter]
    fn ending<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        records::plain(py, &self.0.input().ending())
    }

    /// Its segments. A new run, a change of rate or lanes, or a gap over 10 s starts another.
    #[getter]
    fn segments<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        let indices = 0..self.0.segments().len() as i64;
        indices.map(|index| self.segment(py, Some(index))).collect()
    }

    /// One segment.
    #[pyo3(signature = (index=None))]
    fn segment<'py>(&self, py: Python<'py>, index: Option<i64>) -> PyResult<Object<'py>> {
        let segment = self.choose(index)?;
        records::segment(py, segment, &self.0.channels(segment.index).or_raise()?)
    }

    /// The true rate of its only segment, in Hz.
    #[getter]
    fn rate(&self) -> PyResult<f64> {
        Ok(self.choose(None)?.rate_hz())
    }

    /// The length of its only segment, lost frames included.
    #[getter]
    fn samples(&self) -> PyResult<u64> {
        Ok(self.choose(None)?.samples)
    }

    /// The channels of its only segment. `s2u1c07` is slot 2, unit 1, channel 7.
    #[getter]
    fn channel_names<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.segment(py, None)?.getattr("channel_names")
    }

    /// What one code is worth.
    #[getter]
    fn microvolts_per_code(&self) -> f64 {
        self.0.input().scale().amplifier_microvolts
    }

    /// Samples `start` to `stop` by channels, as int16 codes or as float32 `microvolts`.
    ///
    /// A negative number counts from the end. `channels` is a list of indices or names, a slice, a
    /// mask, or a text such as "0-15,s1u0". `filters` see the samples around these too.
    ///
    /// Lost frames repeat the last good one, and cause a `LossWarning`. With `return_gaps` the
    /// result is instead the array, and the start and stop of each gap among its rows.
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
        let (segment, filters) = (self.choose(segment)?, arguments::filters(filters)?);
        let sample = |number| arguments::position("sample", number, segment.samples);
        let indices = channels.map(|choice| arguments::channel_indices(&choice, &segment.lanes));
        let indices = indices.transpose()?;
        let slice = Slice {
            segment: segment.index,
            channels: indices.as_deref(),
            ..Slice::of(sample(start)?..stop.map_or(Ok(segment.samples), sample)?)
        };
        let (array, gaps) = match microvolts {
            true => self.read_as::<f32>(py, &slice, &filters)?,
            false => self.read_as::<i16>(py, &slice, &filters)?,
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

    /// Goes through `duration` seconds from `start`, across segments, in chunks of up to `rows`.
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
        let part = self.part(start, duration, channels, filters)?;
        let reader = waiting::here(py, || self.0.read_part(&part, progress))?.or_raise()?;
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
        let part = self.part(start, duration, channels, filters)?;
        let settings = arguments::detection(threshold)?;
        let detect = || Detection::of_part(self.0.input(), &part, &settings, false, &mut progress);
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
    fn refresh(&mut self, py: Python) -> PyResult<bool> {
        waiting::here(py, || self.0.refresh())?.or_raise()
    }

    /// What is missing or wrong, as `kdi inspect --json` has it.
    #[getter]
    fn verdict<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        records::plain(py, &self.summary(py)?.verdict)
    }

    /// Whether nothing is missing or wrong.
    #[getter]
    fn is_clean(&self, py: Python) -> PyResult<bool> {
        Ok(self.summary(py)?.is_clean())
    }

    /// The gaps within segments: a table of `segment`, `start`, `stop`, `time` and `duration`.
    #[getter]
    fn gaps<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        events::gaps(py, self.summary(py)?)
    }

    /// Where the digital levels are unknown: a table of `segment`, `time` and `duration`.
    #[getter]
    fn digital_gaps<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        events::digital_gaps(py, self.summary(py)?)
    }

    /// The digital edges: a table of `segment`, the nearest `sample`, `time`, `line` (from 1),
    /// `rising` and `implied`. An implied edge was not seen: its line was high at a start or end.
    #[getter]
    fn edges<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        events::edges(py, self.summary(py)?)
    }

    /// The edges in pairs: a table of `segment`, `time`, `duration`, `line`, `implied_rise` and
    /// `implied_fall`.
    #[getter]
    fn pulses<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        events::pulses(py, self.summary(py)?)
    }

    /// Its marks, in order of time.
    #[getter]
    fn marks<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        let marks = waiting::here(py, || self.0.marks())?.or_raise()?;
        (marks.into_iter())
            .map(|placed| records::mark(py, placed.mark, Some((placed.seconds, placed.segment))))
            .collect()
    }

    /// What was said about the experiment, as `kdi meta` lists it.
    #[getter]
    fn meta<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        records::plain(py, &self.0.meta().or_raise()?)
    }

    /// What the recorder noted in `recording.json`, or None for a bare capture.
    #[getter]
    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        records::plain(py, &self.0.input().metadata())
    }

    /// The probe, if it has one, for `probeinterface.ProbeGroup.from_dict`.
    ///
    /// It has the contacts that were recorded, each wired to its column of `read`.
    #[pyo3(signature = (segment=None))]
    fn probe<'py>(&self, py: Python<'py>, segment: Option<i64>) -> PyResult<Option<Object<'py>>> {
        let Some(probe) = self.0.probe().or_raise()? else {
            return Ok(None);
        };
        let columns = self.0.channels(self.choose(segment)?.index).or_raise()?;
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
        (py.get_type::<Self>().into_any(), (self.path(),))
    }

    fn __repr__(&self) -> String {
        let segments = self.0.segments();
        // An empty sum would be -0.
        let seconds = (segments.iter()).fold(0.0, |sum, one| sum + one.duration_seconds());
        let (path, count) = (self.0.input().path(), segments.len());
        format!("<kdi.Recording {path:?}: {seconds:.3} s in {count} segment(s)>")
    }
}

impl Recording {
    fn choose(&self, index: Option<i64>) -> PyResult<&Segment> {
        let count = self.0.segments().len();
        if index.is_none() && count > 1 {
            return Err(argument(format_args!(
                "the recording has {count} segments: choose one, as in `read(segment=0)` or \
                 `segments[0]`"
            )));
        }
        let index = arguments::position("segment", index.unwrap_or(0), count as u64)?;
        self.0.segment(index as usize).or_raise()
    }

    fn read_as<'py, T: Sample + Element>(
        &self,
        py: Python<'py>,
        slice: &Slice,
        filters: &kdi::dsp::Filters,
    ) -> PyResult<(Object<'py>, Vec<(usize, usize)>)> {
        let [most_rows, width] = self.0.shape_of(slice, filters).or_raise()?;
        let array = arrays::empty::<T>(py, &[most_rows, width])?;
        let read = arrays::fill(&array, |out| {
            waiting::here(py, || {
                self.0.read_filtered(slice, filters, out, &mut progress)
            })
        });
        let filled = read?.or_raise()?;
        let gaps = filled.gaps.iter().map(|gap| (gap.start, gap.end));
        Ok((arrays::head(&array, &[filled.rows, width])?, gaps.collect()))
    }

    fn part(
        &self,
        start: f64,
        duration: Option<f64>,
        channels: Option<Object>,
        filters: Option<Filters>,
    ) -> PyResult<Part> {
        // A text goes to the library as it is, since the first segment may lack its lanes.
        let channels = match channels.as_ref().map(|choice| choice.extract::<String>()) {
            Some(Ok(text)) => Some(text.parse().or_raise()?),
            _ => arguments::channels(channels, &self.choose(Some(0))?.lanes)?,
        };
        Ok(Part {
            channels,
            start: arguments::duration("start", start.abs())?,
            from_end: start < 0.0,
            duration: arguments::optional_duration("duration", duration)?,
            filters: arguments::filters(filters)?,
        })
    }

    fn summary(&self, py: Python) -> PyResult<&Summary> {
        waiting::here(py, || self.0.summary_with(&mut progress))?.or_raise()
    }

    /// A time that `convert` cannot give is NaN.
    fn convert_times<'py>(
        &self,
        times: &Object<'py>,
        convert: fn(&HostClock, f64) -> Option<f64>,
    ) -> PyResult<Object<'py>> {
        let py = times.py();
        let clock = waiting::here(py, || self.0.host_clock())?.or_raise()?;
        let clock =
            clock.ok_or_else(|| argument("this recording did not keep the host's clock"))?;
        let copy = py.import("numpy")?.call_method1("asarray", (times, "f8"))?;
        let copy: arrays::Array<f64> = copy.call_method0("copy")?.cast_into()?;
        arrays::fill(&copy, |times| {
            for time in times {
                *time = convert(&clock, *time).unwrap_or(f64::NAN);
            }
            Ok(())
        })?;
        match copy.ndim() {
            0 => copy.call_method0("item"),
            _ => Ok(copy.into_any()),
        }
    }
}
