//! NWB's typed objects and tables, spelled in HDF5.

use rust_hdf5::{H5Dataset, H5Group, H5Type, Hdf5Error};

use crate::hdf5::{self, Attributes};

/// The types that NWB takes from HDMF. All others are its own.
const COMMON_TYPES: [&str; 3] = ["VectorData", "ElementIdentifiers", "DynamicTableRegion"];

pub(super) fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub(super) fn set_type(object: &impl Attributes, name: &str) -> Result<(), Hdf5Error> {
    let is_common = COMMON_TYPES.contains(&name);
    object.set_text("namespace", if is_common { "hdmf-common" } else { "core" })?;
    object.set_text("neurodata_type", name)?;
    object.set_text("object_id", &new_id())
}

pub(super) fn typed_group(
    parent: &H5Group,
    name: &str,
    of_type: &str,
) -> Result<H5Group, Hdf5Error> {
    let group = parent.create_group(name)?;
    set_type(&group, of_type).map(|()| group)
}

/// Opens a group without a type, and makes it if it is not there yet.
pub(super) fn folder(parent: &H5Group, name: &str) -> Result<H5Group, Hdf5Error> {
    parent.group(name).or_else(|_| parent.create_group(name))
}

/// A NUL would end a string of HDF5, so it is written as its symbol.
pub(super) fn storable(text: &str) -> String {
    text.replace('\0', "␀")
}

pub(super) fn text(group: &H5Group, name: &str, text: &str) -> Result<(), Hdf5Error> {
    (group.write_vlen_strings_nd(name, &[&storable(text)], &[])).map(drop)
}

/// A `DynamicTable` or one of its kinds. Every column has one value a row.
pub(super) struct Table {
    group: H5Group,
    names: Vec<&'static str>,
}

impl Table {
    pub(super) fn new(
        parent: &H5Group,
        name: &str,
        of_type: &str,
        description: &str,
        rows: usize,
    ) -> Result<Self, Hdf5Error> {
        let group = typed_group(parent, name, of_type)?;
        group.set_text("description", description)?;
        let ids = hdf5::list(&group, "id", &Vec::from_iter(0..rows as i64))?;
        set_type(&ids, "ElementIdentifiers")?;
        let names = Vec::new();
        Ok(Self { group, names })
    }

    pub(super) fn numbers<T: H5Type>(
        &mut self,
        name: &'static str,
        description: &str,
        values: impl IntoIterator<Item = T>,
    ) -> Result<(), Hdf5Error> {
        let column = hdf5::list(&self.group, name, &Vec::from_iter(values))?;
        self.describe(&column, name, description)
    }

    pub(super) fn texts(
        &mut self,
        name: &'static str,
        description: &str,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<(), Hdf5Error> {
        let values = Vec::from_iter(values.into_iter().map(|value| storable(value.as_ref())));
        let column = self.group.write_vlen_strings(name, &borrowed(&values))?;
        self.describe(&column, name, description)
    }

    pub(super) fn references(
        &mut self,
        name: &'static str,
        description: &str,
        paths: &[String],
    ) -> Result<(), Hdf5Error> {
        let builder = self.group.new_dataset::<u64>().object_references();
        let column = builder.shape([paths.len() as u64]).create(name)?;
        column.write_object_references(&borrowed(paths))?;
        self.describe(&column, name, description)
    }

    fn describe(
        &mut self,
        column: &H5Dataset,
        name: &'static str,
        description: &str,
    ) -> Result<(), Hdf5Error> {
        self.names.push(name);
        column.set_text("description", description)?;
        let of_type = match name {
            "timestamp" => "TimestampVectorData",
            "duration" => "DurationVectorData",
            _ => return set_type(column, "VectorData"),
        };
        column.set_text("unit", "seconds")?;
        set_type(column, of_type)
    }

    pub(super) fn finish(self) -> Result<(), Hdf5Error> {
        self.group.set_attr_string_array("colnames", &self.names)
    }
}

fn borrowed(texts: &[String]) -> Vec<&str> {
    texts.iter().map(String::as_str).collect()
}
