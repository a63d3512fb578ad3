//! SONATA spike files, in HDF5.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, Read};

use hdf5_pure::{AttrValue, DType, Dataset, File, FileBuilder, Group, Layout};

use super::fields::{self, MAGIC, STEP_ATTRIBUTE, VERSION};
use super::{FileError, Sink, SpikeFile, invalid};
use crate::spikes::{Sorting, Spike, SpikeTrain, Units};

/// The one population that KNP looks for.
const POPULATION: &str = "internal";

/// Deflate cannot pack tighter than this, so a dataset that claims to is damaged.
const MAX_COMPRESSION: u64 = 1032;

fn at<E: Display>(place: &str) -> impl Fn(E) -> FileError {
    move |problem| invalid(place, problem)
}

fn damaged(place: &str) -> impl Fn(hdf5_pure::Error) -> FileError {
    move |error| invalid(place, format!("not readable as HDF5 spikes: {error}"))
}

pub(super) fn read(reader: &mut dyn Read, chosen: Option<&str>) -> Result<SpikeFile, FileError> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes)?;
    let file_bytes = bytes.len() as u64;
    let file = File::from_bytes(bytes).map_err(damaged("/"))?;

    let attributes = file.root().attrs().map_err(damaged("/"))?;
    if let Some(magic) = attributes.get("magic") {
        fields::check_magic(first_number(magic)).map_err(at("/, attribute magic"))?;
    }
    if let Some(version) = attributes.get("version") {
        fields::check_major_version(first_number(version)).map_err(at("/, attribute version"))?;
    }

    let mut path = "/spikes".to_owned();
    let mut group = file.group(&path).map_err(damaged(&path))?;
    let mut populations = group.groups().map_err(damaged(&path))?;
    if !populations.is_empty() && group.dataset("timestamps").is_ok() {
        // Spikes that lie beside the populations must not be passed over unseen.
        populations.push(".".into());
    }
    populations.sort();
    let population = super::choose(populations, chosen)?.filter(|name| name != ".");
    if let Some(name) = &population {
        path = format!("{path}/{name}");
        group = group.group(name).map_err(damaged(&path))?;
    }

    let older = group.dataset("node_ids").is_err() && group.dataset("gids").is_ok();
    let ids = if older { "gids" } else { "node_ids" };
    let ids = Column::open(&group, &path, ids, file_bytes)?;
    let times = Column::open(&group, &path, "timestamps", file_bytes)?;
    fields::check_lengths(ids.length, times.length).map_err(at(&path))?;
    let stated = units(&times.dataset.attrs().map_err(damaged(&times.path))?);
    let stated = stated.map_err(at(&times.path))?;
    let attributes = group.attrs().map_err(damaged(&path))?;
    let sorting = attributes
        .get("sorting")
        .and_then(|claim| match claim.as_str() {
            Some(name) => name.parse().ok(),
            None => Sorting::ALL.get(claim.as_u64()? as usize).copied(),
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

fn first_number(value: &AttrValue) -> Option<f64> {
    match value.to_i64s() {
        Some(integers) => integers.first().map(|&first| first as f64),
        None => value.to_f64s()?.first().copied(),
    }
}

fn units(attributes: &HashMap<String, AttrValue>) -> Result<Option<Units>, String> {
    let Some(name) = attributes.get("units") else {
        return Ok(None);
    };
    match (
        fields::units(name.as_str())?,
        attributes.get(STEP_ATTRIBUTE),
    ) {
        (Units::Steps(_), Some(step)) => fields::steps_of(first_number(step)).map(Some),
        (units, _) => Ok(Some(units)),
    }
}

/// A list of numbers that the file is large enough to hold.
struct Column {
    dataset: Dataset,
    path: String,
    length: usize,
}

impl Column {
    fn open(group: &Group, parent: &str, name: &str, file_bytes: u64) -> Result<Self, FileError> {
        let path = format!("{parent}/{name}");
        let dataset = group.dataset(name).map_err(damaged(&path))?;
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

    /// Checks each value that `read` gives and stores it in its spike.
    fn fill<T>(
        &self,
        spikes: &mut Vec<Spike>,
        read: impl Fn(&Dataset) -> Result<Vec<T>, hdf5_pure::Error>,
        store: impl Fn(&mut Spike, T) -> Result<(), String>,
    ) -> Result<(), FileError> {
        let values = read(&self.dataset).map_err(damaged(&self.path))?;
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
}

/// Whether the file has room for `length` values and has written them. HDF5 makes up any others,
/// which would be false spikes and, from a damaged shape, an allocation of any size.
fn is_stored(dataset: &Dataset, length: u64, file_bytes: u64) -> Result<bool, hdf5_pure::Error> {
    let element_bytes = dataset.element_size()?.max(1);
    let fits = |values: u64, room: u64| values.saturating_mul(element_bytes) <= room;
    Ok(match dataset.layout()? {
        _ if length == 0 => true,
        Layout::Compact { .. }
        | Layout::Contiguous {
            address: Some(_), ..
        } => fits(length, file_bytes),
        Layout::Chunked { chunk_shape, .. } => {
            let chunk = chunk_shape.first().map_or(1, |&values| values.max(1));
            let (needed, room) = (length.div_ceil(chunk), file_bytes * MAX_COMPRESSION);
            fits(needed.saturating_mul(chunk), room) && {
                let chunks = dataset.chunks()?;
                let starts = chunks.iter().map(|stored| stored.offset.first().copied());
                let wanted = (0..needed).map(|index| Some(index * chunk));
                starts.take(needed as usize).eq(wanted)
            }
        }
        _ => false,
    })
}

fn read_spikes(ids: &Column, times: &Column) -> Result<Vec<Spike>, FileError> {
    let mut spikes = Vec::new();
    if ids.length == 0 {
        return Ok(spikes);
    }
    match ids.dataset.dtype().map_err(damaged(&ids.path))? {
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => {
            ids.fill(&mut spikes, Dataset::read_u64, |spike, id| {
                spike.node_id = id;
                Ok(())
            })
        }
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => {
            ids.fill(&mut spikes, Dataset::read_i64, |spike, id| {
                spike.node_id = id.try_into().map_err(|_| fields::bad_id(id))?;
                Ok(())
            })
        }
        DType::F32 | DType::F64 => ids.fill(&mut spikes, Dataset::read_f64, |spike, id| {
            spike.node_id = fields::id_from_float(id).ok_or_else(|| fields::bad_id(id))?;
            Ok(())
        }),
        other => Err(invalid(&ids.path, format!("ids cannot be of type {other}"))),
    }?;
    times.fill(&mut spikes, Dataset::read_f64, |spike, time| {
        spike.time = time;
        (time.is_finite().then_some(())).ok_or_else(|| fields::bad_time(time))
    })?;
    Ok(spikes)
}

/// Leaves `sorting` out: libsonata takes it only as an enum, which `hdf5-pure` cannot write.
pub(super) fn write(train: &SpikeTrain, out: &mut Sink) -> io::Result<()> {
    let mut file = FileBuilder::new();
    file.set_attr("magic", AttrValue::U32(MAGIC));
    file.set_attr("version", AttrValue::U32Array(VERSION.to_vec()));
    let mut spikes = file.create_group("spikes");
    let mut population = spikes.create_group(POPULATION);

    let ids: Vec<_> = train.spikes.iter().map(|spike| spike.node_id).collect();
    population.create_dataset("node_ids").with_u64_data(&ids);
    drop(ids);
    let times: Vec<_> = train.spikes.iter().map(|spike| spike.time).collect();
    let dataset = population.create_dataset("timestamps");
    dataset.with_f64_data(&times);
    drop(times);
    let units = train.units.name().to_owned();
    dataset.set_attr("units", AttrValue::VarLenAsciiString(units));
    if let Some(length) = train.units.step_ms() {
        dataset.set_attr(STEP_ATTRIBUTE, AttrValue::F64(length));
    }

    spikes.add_group(population.finish());
    file.add_group(spikes.finish());
    file.finish_to(out).map_err(io::Error::other)
}
