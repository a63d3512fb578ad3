//! What SONATA and NWB both need of the HDF5 library.

use std::io;
use std::path::Path;

use rust_hdf5::{H5Dataset, H5File, H5Group, H5Type, Hdf5Error, VarLenUnicode};

use crate::error::Error;

/// Locks the file if it can. Cluster and FUSE file systems often cannot.
pub(crate) fn open(path: &Path) -> Result<H5File, Hdf5Error> {
    H5File::options().best_effort_locking().open(path)
}

/// Empties a draft and starts a file in it. No one else knows its name, so it needs no lock.
pub(crate) fn create(draft: &Path) -> Result<H5File, Hdf5Error> {
    H5File::options().no_locking().create(draft)
}

pub(crate) fn io_error(error: Hdf5Error) -> io::Error {
    match error {
        Hdf5Error::Io(error) => error,
        other => io::Error::other(other),
    }
}

impl From<Hdf5Error> for Error {
    fn from(error: Hdf5Error) -> Self {
        io_error(error).into()
    }
}

/// Writes a dataset of one dimension.
pub(crate) fn list<T: H5Type>(
    group: &H5Group,
    name: &str,
    values: &[T],
) -> Result<H5Dataset, Hdf5Error> {
    let shape = [values.len() as u64];
    let dataset = group.new_dataset::<T>().shape(shape).create(name)?;
    dataset.write_raw(values)?;
    Ok(dataset)
}

/// The library spells these differently for groups and datasets.
pub(crate) trait Attributes {
    fn set_text(&self, name: &str, text: &str) -> Result<(), Hdf5Error>;
    fn set_number(&self, name: &str, number: f64) -> Result<(), Hdf5Error>;
}

impl Attributes for H5Group {
    fn set_text(&self, name: &str, text: &str) -> Result<(), Hdf5Error> {
        self.set_attr_string(name, text)
    }

    fn set_number(&self, name: &str, number: f64) -> Result<(), Hdf5Error> {
        self.set_attr_numeric(name, &number)
    }
}

impl Attributes for H5Dataset {
    fn set_text(&self, name: &str, text: &str) -> Result<(), Hdf5Error> {
        let attribute = self.new_attr::<VarLenUnicode>().create(name)?;
        attribute.write_string(text)
    }

    fn set_number(&self, name: &str, number: f64) -> Result<(), Hdf5Error> {
        self.new_attr::<f64>().create(name)?.write_numeric(&number)
    }
}
