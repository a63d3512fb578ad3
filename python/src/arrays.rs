//! Makes numpy's arrays, and lends their memory to the library.

use numpy::{
    Element, PyArray1, PyArrayDyn, PyArrayMethods, PyReadwriteArrayDyn, PyUntypedArrayMethods,
    dtype,
};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PySlice;

use crate::error::argument;
use crate::records::Object;

pub type Array<'py, T> = Bound<'py, PyArrayDyn<T>>;

fn numpy_empty(py: Python<'_>) -> PyResult<&Object<'_>> {
    static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    EMPTY.import(py, "numpy", "empty")
}

/// Through Python, so that too large a shape is a `MemoryError`.
pub fn empty<'py, T: Element>(py: Python<'py>, shape: &[usize]) -> PyResult<Array<'py, T>> {
    let array = numpy_empty(py)?.call1((shape, dtype::<T>(py)))?;
    Ok(array.cast_into()?)
}

/// Borrows an array whose elements can be filled row after row.
pub fn borrow<'py, T: Element>(array: &Array<'py, T>) -> PyResult<PyReadwriteArrayDyn<'py, T>> {
    let usable = array.try_readwrite().ok().filter(|_| is_plain(array));
    usable.ok_or_else(|| {
        argument("the array must be writable, aligned, in C order and in no other use")
    })
}

fn is_plain<T: Element>(array: &Array<T>) -> bool {
    array.is_c_contiguous() && array.data().is_aligned()
}

/// The first elements of an array, in this shape.
pub fn head<'py, T: Element>(array: &Array<'py, T>, shape: &[usize]) -> PyResult<Object<'py>> {
    if array.shape() == shape {
        return Ok(array.clone().into_any());
    }
    let length = shape.iter().product::<usize>() as isize;
    let elements = array.call_method0("ravel")?;
    let elements = elements.get_item(PySlice::new(array.py(), 0, length, 1))?;
    elements.call_method1("reshape", (shape,))
}

/// Any array or list as an array of `T` in C order. It fails if converting would change a value.
pub fn exactly<'py, T: Element>(values: &Object<'py>, name: &str) -> PyResult<Array<'py, T>> {
    if let Ok(array) = values.cast::<PyArrayDyn<T>>()
        && is_plain(array)
    {
        return Ok(array.clone());
    }
    let (numpy, wanted) = (values.py().import("numpy")?, dtype::<T>(values.py()));
    let given = numpy.call_method1("asarray", (values,))?;
    let array = numpy.call_method1("require", (&given, &wanted, ["C", "A"]))?;
    let is_same = given.getattr("dtype")?.eq(&wanted)?
        || (numpy.call_method1("array_equal", (&given, &array))?).is_truthy()?;
    match is_same {
        true => Ok(array.cast_into()?),
        false => Err(argument(format_args!("{name} must all fit {wanted}"))),
    }
}

/// Builds a structured array, a column at a time.
pub struct Table<'py, 'rows, R> {
    py: Python<'py>,
    rows: &'rows [R],
    columns: Vec<(&'static str, Object<'py>)>,
}

impl<'py, 'rows, R> Table<'py, 'rows, R> {
    pub fn of(py: Python<'py>, rows: &'rows [R]) -> Self {
        let columns = Vec::new();
        Self { py, rows, columns }
    }

    pub fn column<T: Element>(mut self, name: &'static str, cell: impl Fn(&R) -> T) -> Self {
        let column = PyArray1::from_iter(self.py, self.rows.iter().map(cell));
        self.columns.push((name, column.into_any()));
        self
    }

    pub fn finish(self) -> PyResult<Object<'py>> {
        let field = |(name, column): &(_, Object<'py>)| Ok((*name, column.getattr("dtype")?));
        let fields: PyResult<Vec<(&str, _)>> = self.columns.iter().map(field).collect();
        let table = numpy_empty(self.py)?.call1((self.rows.len(), fields?))?;
        for (name, column) in self.columns {
            table.set_item(name, column)?;
        }
        Ok(table)
    }
}
