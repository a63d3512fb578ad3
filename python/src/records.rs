//! Makes the plain values of `kdi._records`, and dictionaries.

use kdi::signal::{Channel, Mark, Segment};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyTuple, PyType};
use serde::Serialize;

use crate::error::argument;

pub type Object<'py> = Bound<'py, PyAny>;

/// A dataclass of the package, which is looked up once.
pub struct Class(&'static str, &'static str, PyOnceLock<Py<PyType>>);

impl Class {
    pub const fn new(module: &'static str, name: &'static str) -> Self {
        Self(module, name, PyOnceLock::new())
    }

    /// `fields` is a tuple, in the order of the class's fields.
    pub fn make<'py>(
        &self,
        py: Python<'py>,
        fields: impl pyo3::call::PyCallArgs<'py>,
    ) -> PyResult<Object<'py>> {
        self.2.import(py, self.0, self.1)?.call1(fields)
    }
}

pub static CHUNK: Class = Class::new("kdi._records", "Chunk");
pub static SAMPLES: Class = Class::new("kdi._records", "Samples");
pub static SPIKES: Class = Class::new("kdi._records", "Spikes");
static MARK: Class = Class::new("kdi._records", "Mark");
static SEGMENT: Class = Class::new("kdi._records", "Segment");

pub fn segment<'py>(
    py: Python<'py>,
    segment: &Segment,
    channels: &[Channel],
) -> PyResult<Object<'py>> {
    let fields = (
        segment.index,
        segment.rate_hz(),
        segment.start_seconds(),
        segment.samples,
        segment.filled,
        segment.lost_before,
        segment.lost_after,
        segment.cause.map(|cause| cause.token()),
        PyTuple::new(py, channels.iter().map(Channel::name))?,
    );
    SEGMENT.make(py, fields)
}

/// `place` is its seconds and its segment in a recording.
pub fn mark(py: Python<'_>, mark: Mark, place: Option<(f64, usize)>) -> PyResult<Object<'_>> {
    let (seconds, segment) = place.unzip();
    MARK.make(py, (mark.text, mark.time, mark.tick, seconds, segment))
}

/// The dictionaries and lists that the command prints as JSON.
pub fn plain<'py>(py: Python<'py>, value: &impl Serialize) -> PyResult<Object<'py>> {
    from_json(py, &serde_json::to_string(value).map_err(argument)?)
}

pub fn from_json<'py>(py: Python<'py>, text: &str) -> PyResult<Object<'py>> {
    py.import("json")?.call_method1("loads", (text,))
}

pub fn totals(py: Python<'_>, totals: kdi::acquire::Totals) -> PyResult<Object<'_>> {
    let dictionary = plain(py, &totals)?;
    dictionary.set_item("is_clean", totals.is_clean())?;
    Ok(dictionary)
}
