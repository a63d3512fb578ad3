//! Spike files as arrays, and `kdi.Detector`.

use std::iter;
use std::path::PathBuf;

use kdi::spikes::{self, Format, ReadOptions, Spike, SpikeFile, SpikeTrain, Units};
use numpy::{PyArray1, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arguments::{self, Threshold, optional_duration};
use crate::arrays::{self, Table};
use crate::error::{OrRaise, argument, warn};
use crate::records::{Object, SPIKES};
use crate::waiting;

pub fn to_python<'py>(
    py: Python<'py>,
    train: &SpikeTrain,
    population: Option<String>,
) -> PyResult<Object<'py>> {
    let fields = (
        PyArray1::from_iter(py, train.spikes.iter().map(|spike| spike.node_id)),
        PyArray1::from_iter(py, train.spikes.iter().map(|spike| spike.time)),
        train.units.name(),
        train.units.step_ms().map(|step| step / 1000.0),
        population,
    );
    SPIKES.make(py, fields)
}

/// A `kdi.Spikes`.
#[derive(FromPyObject)]
pub struct Spikes<'py> {
    node_ids: Object<'py>,
    times: Object<'py>,
    units: String,
    step: Option<f64>,
}

impl Spikes<'_> {
    fn to_train(&self) -> PyResult<SpikeTrain> {
        let ids = arrays::exactly::<u64>(&self.node_ids, "node_ids")?;
        let times = arrays::exactly::<f64>(&self.times, "times")?;
        if ids.ndim() != 1 || ids.shape() != times.shape() {
            return Err(argument(format_args!(
                "node_ids and times must be flat and of one length, not {:?} and {:?}",
                ids.shape(),
                times.shape()
            )));
        }
        let units = match Units::from_name(&self.units) {
            Some(Units::Steps(_)) => Units::Steps(optional_duration("step", self.step)?),
            Some(units) => units,
            None => return Err(argument("the units are \"s\", \"ms\", \"us\" or \"step\"")),
        };
        let (ids, times) = (ids.try_readonly()?, times.try_readonly()?);
        let pairs = iter::zip(ids.as_slice()?, times.as_slice()?);
        let spikes = pairs.map(|(&node_id, &time)| Spike { node_id, time });
        let spikes = spikes.collect();
        Ok(SpikeTrain { spikes, units })
    }
}

/// Reads a spike file: KNP's `.json`, SONATA's `.h5`, or a table. Times keep the file's units.
///
/// A file with several populations needs `population`, and a table without a header its `columns`,
/// such as "time_ms,node_id".
#[pyfunction]
#[pyo3(signature = (path, *, population=None, columns=None))]
pub fn read_spikes<'py>(
    py: Python<'py>,
    path: PathBuf,
    population: Option<String>,
    columns: Option<&str>,
) -> PyResult<Object<'py>> {
    let mut options = ReadOptions::default();
    options.population = population;
    options.columns = columns.map(str::parse).transpose().map_err(argument)?;
    let name = path.display().to_string();
    let file = waiting::aside(py, move || SpikeFile::open_with(path, &options))?;
    let file = file.map_err(|error| kdi::Error::from(error).context(format!("cannot read {name}")));
    let file = file.or_raise()?;
    if file.units_assumed {
        let units = file.train.units.name();
        warn(
            py,
            format_args!("{name} names no units, so its times are taken as {units}"),
        )?;
    }
    to_python(py, &file.train, file.population)
}

/// Writes a new spike file, in the format that its extension names: `.json`, `.h5` or `.csv`.
///
/// `sorting` is "by_time", "by_id" or "none". `step` bins the times into whole steps of that many
/// seconds. KNP's `.json` holds only steps, so there it is 1 ms by default.
#[pyfunction]
#[pyo3(signature = (path, spikes, *, sorting="by_time", step=None))]
pub fn write_spikes(
    py: Python,
    path: PathBuf,
    spikes: Spikes,
    sorting: &str,
    step: Option<f64>,
) -> PyResult<()> {
    let (mut train, sorting) = (spikes.to_train()?, sorting.parse().map_err(argument)?);
    let step = optional_duration("step", step)?;
    let write = move || {
        if let Some(step) = step.or(Format::of(&path)?.needed_step(train.units)) {
            train.bin(step)?;
        }
        train.save(path, sorting)
    };
    waiting::aside(py, write)?.or_raise()
}

/// Finds spikes in chunks of codes, with one channel for each of `node_ids`, at the true `rate`.
///
/// A spike is reported up to 20 ms after its peak. With `live` that is 1 ms, and amplitudes come out
/// a little smaller.
#[pyclass(module = "kdi")]
pub struct Detector(spikes::Detector);

#[pymethods]
impl Detector {
    #[new]
    #[pyo3(signature = (node_ids, rate, threshold=None, *, live=false))]
    fn new(
        node_ids: Vec<u64>,
        rate: f64,
        threshold: Option<Threshold>,
        live: bool,
    ) -> PyResult<Self> {
        let mut settings = arguments::detection(threshold)?;
        settings.live = live;
        (spikes::Detector::new(&node_ids, rate, &settings).or_raise()).map(Self)
    }

    /// Takes a chunk's `data` and `timestamps`, and gives the spikes that are now certain.
    ///
    /// They are a table of `timestamp`, `node_id`, `channel`, and `amplitude` in codes.
    fn push<'py>(&mut self, codes: &Object<'py>, timestamps: &Object) -> PyResult<Object<'py>> {
        let py = codes.py();
        let codes = arrays::exactly::<i16>(codes, "codes")?.try_readonly()?;
        let timestamps = arrays::exactly::<u64>(timestamps, "timestamps")?.try_readonly()?;
        let shape = [timestamps.len(), self.0.node_ids().len()];
        if codes.shape() != shape {
            return Err(argument(format_args!(
                "the codes must be frames by channels, {shape:?}, not {:?}",
                codes.shape()
            )));
        }
        let (codes, timestamps) = (codes.as_slice()?, timestamps.as_slice()?);
        waiting::here(py, || self.0.push(codes, timestamps))?.or_raise()?;
        self.found(py)
    }

    /// Gives the last spikes, which `push` held back. Call it at the end of the stream.
    fn finish<'py>(&mut self, py: Python<'py>) -> PyResult<Object<'py>> {
        waiting::here(py, || self.0.finish())?;
        self.found(py)
    }
}

impl Detector {
    fn found<'py>(&mut self, py: Python<'py>) -> PyResult<Object<'py>> {
        Table::of(py, &Vec::from_iter(iter::from_fn(|| self.0.pop())))
            .column("timestamp", |spike| spike.timestamp)
            .column("node_id", |spike| spike.node_id)
            .column("channel", |spike| spike.channel as i64)
            .column("amplitude", |spike| spike.amplitude)
            .finish()
    }
}
