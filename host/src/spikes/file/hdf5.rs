//! SONATA spike files, in HDF5.

use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::{io, panic};

use rust_hdf5::format::messages::datatype::EnumMember;
use rust_hdf5::{
    DatatypeMessage, H5Attribute, H5Dataset, H5Group, Hdf5Error, LinkClass, ReadNumeric,
    StorageLayout, ViewRefusal,
};

use super::fields::{self, MAGIC, STEP_ATTRIBUTE, VERSION};
use super::{FileError, SpikeFile, invalid};
use crate::hdf5::{self, Attributes};
use crate::spikes::{Sorting, Spike, SpikeTrain, Units};

/// The one population that KNP looks for.
const POPULATION: &str = "internal";

/// Deflate cannot pack tighter than this, so a dataset that claims to is damaged.
const MAX_COMPRESSION: u64 = 1032;
/// As many as the HDF5 C library follows in one path.
const MAX_SOFT_LINKS: usize = 16;

fn at<E: Display>(place: &str) -> impl Fn(E) -> FileError {
    move |problem| invalid(place, problem)
}

fn damaged(place: &str) -> impl Fn(Hdf5Error) -> FileError {
    move |error| invalid(place, format!("not readable as HDF5 spikes: {error}"))
}

/// The HDF5 library can panic on a damaged file. [`Strings::first`] prevents the known case.
pub(super) fn read(path: &Path, chosen: Option<&str>) -> Result<SpikeFile, FileError> {
    let why = "not readable as HDF5 spikes: the file is damaged, so copy or write it again";
    panic::catch_unwind(|| read_file(path, chosen)).unwrap_or_else(|_| Err(invalid("/", why)))
}

fn read_file(path: &Path, chosen: Option<&str>) -> Result<SpikeFile, FileError> {
    let plain = File::open(path)?;
    let file_bytes = plain.metadata()?.len();
    let file = hdf5::open(path).map_err(damaged("/"))?;
    let strings = Strings {
        file: plain,
        base: file.userblock_size(),
    };
    let root = file.root_group();
    if let Some(magic) = optional(root.attr("magic"), "/")? {
        fields::check_magic(first_number(&magic)).map_err(at("/, attribute magic"))?;
    }
    if let Some(version) = optional(root.attr("version"), "/")? {
        fields::check_major_version(first_number(&version)).map_err(at("/, attribute version"))?;
    }

    let open_group = |path: &str| root.group(&resolve(&root, path)?);
    let mut path = "/spikes".to_owned();
    let mut group = open_group(&path).map_err(damaged(&path))?;
    let mut populations = Vec::new();
    let mut members = group.link_names().map_err(damaged(&path))?;
    for name in &members {
        let member = format!("{path}/{name}");
        populations.extend(optional(open_group(&member), &member)?.map(|_| name.clone()));
    }
    let has = |members: &[String], name: &str| members.iter().any(|member| member == name);
    if !populations.is_empty() && has(&members, "timestamps") {
        // Spikes that lie beside the populations must not be passed over unseen.
        populations.push(".".into());
    }
    populations.sort();
    let population = super::choose(populations, chosen)?.filter(|name| name != ".");
    if let Some(name) = &population {
        path = format!("{path}/{name}");
        group = open_group(&path).map_err(damaged(&path))?;
        members = group.link_names().map_err(damaged(&path))?;
    }

    let column = |name: &str| {
        let path = format!("{path}/{name}");
        let dataset = resolve(&root, &path).and_then(|path| file.dataset(&path));
        Column::new(dataset.map_err(damaged(&path))?, path, file_bytes)
    };
    let older = !has(&members, "node_ids") && has(&members, "gids");
    let ids = column(if older { "gids" } else { "node_ids" })?;
    let times = column("timestamps")?;
    fields::check_lengths(ids.length, times.length).map_err(at(&path))?;
    let stated = times.units(&strings)?;
    let sorting = (group.attr("sorting").ok()).and_then(|claim| match first_number(&claim) {
        Some(code) => Sorting::ALL
            .into_iter()
            .find(|&one| f64::from(one as u8) == code),
        None => strings.first(&claim).ok()??.parse().ok(),
    });
    Ok(SpikeFile {
        train: SpikeTrain {
            spikes: read_spikes(&ids, &times)?,
            units: stated.unwrap_or(Units::Milliseconds),
        },
        sorting,
        population,
        units_assumed: stated.is_none(),
    })
}

fn optional<T>(found: Result<T, Hdf5Error>, place: &str) -> Result<Option<T>, FileError> {
    match found {
        Err(Hdf5Error::NotFound(_)) => Ok(None),
        other => other.map(Some).map_err(damaged(place)),
    }
}

/// The path without soft links. Left to itself, the library would also open any other file that a
/// link names.
fn resolve(root: &H5Group, path: &str) -> Result<String, Hdf5Error> {
    let steps = |path: &str| Vec::from_iter(path.rsplit('/').map(str::to_owned));
    let (mut resolved, mut ahead, mut soft_links) = (String::new(), steps(path), 0);
    while let Some(name) = ahead.pop() {
        if matches!(&*name, "" | ".") {
            continue;
        }
        match root.link_class(&format!("{resolved}/{name}"))? {
            LinkClass::Hard => resolved = format!("{resolved}/{name}"),
            LinkClass::Soft { path } if soft_links < MAX_SOFT_LINKS => {
                soft_links += 1;
                ahead.extend(steps(&path));
                if path.starts_with('/') {
                    resolved.clear();
                }
            }
            _ => {
                let problem = format!("the link {name:?} leads out of the file, or in a circle");
                return Err(Hdf5Error::Unsupported(problem));
            }
        }
    }
    Ok(if resolved.is_empty() {
        "/".into()
    } else {
        resolved
    })
}

fn first_number(attribute: &H5Attribute) -> Option<f64> {
    match attribute.read_numeric_as::<i64>() {
        Ok(integers) => integers.first().map(|&first| first as f64),
        Err(_) => attribute.read_numeric_as().ok()?.first().copied(),
    }
}

/// Reads string attributes. The library can panic on a heap of strings whose header is damaged, so
/// each heap is looked at first.
struct Strings {
    file: File,
    /// Where the superblock is, from which all addresses count.
    base: u64,
}

impl Strings {
    /// `None` if the attribute holds no text.
    fn first(&self, attribute: &H5Attribute) -> Result<Option<String>, Hdf5Error> {
        match attribute.datatype()? {
            DatatypeMessage::VarLenString { .. } => self.check_heaps(&attribute.read_raw()?)?,
            DatatypeMessage::FixedString { .. } => {}
            _ => return Ok(None),
        }
        Ok(attribute.read_strings()?.into_iter().next())
    }

    /// Each of the `references` is a length of 4 bytes, a heap's address and an index of 4 bytes.
    fn check_heaps(&self, references: &[u8]) -> io::Result<()> {
        // The superblock's version says where it has the width of an address.
        let superblock = self.bytes::<14>(0)?;
        let width = usize::from(superblock[if superblock[8] < 2 { 13 } else { 9 }]);
        for reference in references.chunks_exact(4 + width + 4) {
            let bytes = reference[4..][..width.min(8)].iter().rev();
            let address = bytes.fold(0, |address, &byte| address << 8 | u64::from(byte));
            // An empty string has no heap.
            if address != 0 && address != u64::MAX && self.bytes(address)? != *b"GCOL\x01" {
                return Err(io::Error::other("its heap of strings is damaged"));
            }
        }
        Ok(())
    }

    fn bytes<const N: usize>(&self, address: u64) -> io::Result<[u8; N]> {
        let (mut file, mut bytes) = (&self.file, [0; N]);
        file.seek(SeekFrom::Start(self.base.saturating_add(address)))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

/// A list of numbers that the file is large enough to hold.
struct Column {
    dataset: H5Dataset,
    path: String,
    length: usize,
}

impl Column {
    fn new(dataset: H5Dataset, path: String, file_bytes: u64) -> Result<Self, FileError> {
        let shape = dataset.shape().map_err(damaged(&path))?;
        let [length] = shape[..] else {
            let problem = format!("the shape is {shape:?}, not that of a list");
            return Err(invalid(path, problem));
        };
        if !is_stored(&dataset, length, file_bytes).map_err(damaged(&path))? {
            let problem = format!("the shape is [{length}], but the file holds fewer values");
            return Err(invalid(path, problem));
        }
        Ok(Self {
            dataset,
            path,
            length: length as usize,
        })
    }

    fn units(&self, strings: &Strings) -> Result<Option<Units>, FileError> {
        let Some(name) = optional(self.dataset.attr("units"), &self.path)? else {
            return Ok(None);
        };
        let name = strings.first(&name).map_err(damaged(&self.path))?;
        let units = fields::units(name.as_deref()).map_err(at(&self.path))?;
        let step = optional(self.dataset.attr(STEP_ATTRIBUTE), &self.path)?;
        Ok(Some(match (units, step) {
            (Units::Steps(_), Some(step)) => {
                fields::steps_of(first_number(&step)).map_err(at(&self.path))?
            }
            _ => units,
        }))
    }

    /// Checks each value and stores it in its spike.
    fn fill<T: ReadNumeric>(
        &self,
        spikes: &mut Vec<Spike>,
        store: impl Fn(&mut Spike, T) -> Result<(), String>,
    ) -> Result<(), FileError> {
        let values: Vec<T> = (self.dataset.read_numeric_as()).map_err(damaged(&self.path))?;
        if values.len() != self.length {
            return Err(invalid(&self.path, "the shape and the values disagree"));
        }
        spikes.resize(self.length, Spike::default());
        for (index, (spike, value)) in spikes.iter_mut().zip(values).enumerate() {
            store(spike, value)
                .map_err(|problem| invalid(format!("{}[{index}]", self.path), problem))?;
        }
        Ok(())
    }

    /// Gives `store` each value, whatever its type.
    fn read(
        &self,
        spikes: &mut Vec<Spike>,
        store: impl Fn(&mut Spike, Number) -> Result<(), String>,
    ) -> Result<(), FileError> {
        match self.dataset.datatype().map_err(damaged(&self.path))? {
            DatatypeMessage::FloatingPoint { size: 4, .. } => {
                self.fill(spikes, |spike, value| store(spike, Number::Single(value)))
            }
            DatatypeMessage::FloatingPoint { .. } => {
                self.fill(spikes, |spike, value| store(spike, Number::Double(value)))
            }
            DatatypeMessage::FixedPoint { signed: true, .. } => {
                self.fill(spikes, |spike, value| store(spike, Number::Signed(value)))
            }
            _ => self.fill(spikes, |spike, value| store(spike, Number::Unsigned(value))),
        }
    }
}

enum Number {
    Unsigned(u64),
    Signed(i64),
    Single(f32),
    Double(f64),
}

/// Whether the file has room for `length` values and has written them. HDF5 makes up any others,
/// which would be false spikes and, from a damaged shape, an allocation of any size.
fn is_stored(dataset: &H5Dataset, length: u64, file_bytes: u64) -> Result<bool, Hdf5Error> {
    let element_bytes = dataset.element_size().max(1) as u64;
    let fits = |values: u64, room: u64| values.saturating_mul(element_bytes) <= room;
    Ok(match dataset.storage_layout()? {
        _ if length == 0 => true,
        _ if !dataset.external_files()?.is_empty() => false,
        StorageLayout::Compact => fits(length, file_bytes),
        StorageLayout::Contiguous => fits(length, file_bytes) && is_allocated(dataset),
        StorageLayout::Chunked => {
            let shape = dataset.chunk_dims().unwrap_or_default();
            let chunk = shape.first().map_or(1, |&values| values.max(1));
            let needed = length.div_ceil(chunk);
            // Chunks that share their bytes are damage too, and would take time without bound.
            let mut unused_bytes = Some(file_bytes);
            fits(needed.saturating_mul(chunk), file_bytes * MAX_COMPRESSION)
                && (0..needed).all(|index| {
                    let stored = dataset.read_chunk_raw_at(&[index]).ok();
                    unused_bytes = (unused_bytes.zip(stored))
                        .and_then(|(left, (bytes, _))| left.checked_sub(bytes.len().max(1) as u64));
                    unused_bytes.is_some()
                })
        }
        StorageLayout::Virtual => false,
    })
}

/// The library says so only when it is asked for a view.
fn is_allocated(dataset: &H5Dataset) -> bool {
    let view = dataset.read_mapped::<u8>();
    !matches!(view, Err(Hdf5Error::NotViewable(ViewRefusal::Unallocated)))
}

fn read_spikes(ids: &Column, times: &Column) -> Result<Vec<Spike>, FileError> {
    let mut spikes = Vec::new();
    if ids.length == 0 {
        return Ok(spikes);
    }
    ids.read(&mut spikes, |spike, id| {
        let from_float = |id| fields::id_from_float(id).ok_or_else(|| fields::bad_id(id));
        spike.node_id = match id {
            Number::Unsigned(id) => id,
            Number::Signed(id) => id.try_into().map_err(|_| fields::bad_id(id))?,
            Number::Single(id) => from_float(id.into())?,
            Number::Double(id) => from_float(id)?,
        };
        Ok(())
    })?;
    times.read(&mut spikes, |spike, time| {
        spike.time = match time {
            Number::Unsigned(time) => time as f64,
            Number::Signed(time) => time as f64,
            Number::Single(time) => decimal_of(time),
            Number::Double(time) => time,
        };
        (spike.time.is_finite().then_some(())).ok_or_else(|| fields::bad_time(spike.time))
    })?;
    Ok(spikes)
}

/// The shortest decimal that rounds to `time`. The float for 0.7 is 0.69999999, a step too early.
fn decimal_of(time: f32) -> f64 {
    if time.fract() == 0.0 {
        return time.into();
    }
    fast_float2::parse(zmij::Buffer::new().format(time)).unwrap_or(f64::NAN)
}

pub(super) fn write(
    train: &SpikeTrain,
    sorting: Sorting,
    method: Option<&str>,
    path: &Path,
) -> io::Result<()> {
    write_file(train, sorting, method, path).map_err(hdf5::io_error)
}

fn write_file(
    train: &SpikeTrain,
    sorting: Sorting,
    method: Option<&str>,
    path: &Path,
) -> Result<(), Hdf5Error> {
    let file = hdf5::create(path)?;
    file.set_attr_numeric("magic", &MAGIC)?;
    file.set_attr_array_numeric("version", &VERSION)?;
    let population = file.create_group("spikes")?.create_group(POPULATION)?;
    // libsonata takes the order only as an enum.
    let orders = Sorting::ALL.map(|order| EnumMember {
        name: order.name().into(),
        value: vec![order as u8],
    });
    let orders = DatatypeMessage::enumeration(DatatypeMessage::u8_type(), orders.into());
    population.set_attr_typed("sorting", orders, vec![sorting as u8])?;
    if let Some(method) = method {
        population.set_text("detection", method)?;
    }

    let spikes = || train.spikes.iter();
    hdf5::list(
        &population,
        "node_ids",
        &Vec::from_iter(spikes().map(|spike| spike.node_id)),
    )?;
    let times = Vec::from_iter(spikes().map(|spike| spike.time));
    let times = hdf5::list(&population, "timestamps", &times)?;
    times.set_text("units", train.units.name())?;
    if let Some(length) = train.units.step_ms() {
        times.set_number(STEP_ATTRIBUTE, length)?;
    }
    file.close_no_sync()
}
