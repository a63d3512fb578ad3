//! Spikes as a table: a header such as `node_id,time_ms`, then one spike a row.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read, Write};

use csv::{ByteRecord, ReaderBuilder};

use super::{FileError, Sink, SpikeFile, fields, invalid};
use crate::spikes::{Spike, SpikeTrain, Units};

/// How far into the file the header must end, which leaves room for titles and comments.
const MAX_HEADER_BYTES: u64 = 1 << 16;

const ID_NAMES: [&str; 7] = ["nodeid", "nodeids", "node", "gid", "gids", "id", "neuronid"];
/// Longest first, since the units follow the name.
const TIME_NAMES: [&str; 5] = ["timestamps", "timestamp", "times", "time", ""];

/// Which column holds what.
struct Header {
    delimiter: u8,
    columns: usize,
    id: usize,
    time: usize,
    population: Option<usize>,
    /// `None` for SONATA's bare `timestamps`.
    units: Option<Units>,
}

impl Header {
    /// `None` if `line` lacks an id or a time column, and so is not the header.
    fn parse(line: &[u8], delimiter: u8) -> Option<Result<Self, String>> {
        let mut record = ByteRecord::new();
        let mut reader = reader(delimiter).from_reader(line);
        reader.read_byte_record(&mut record).ok()?;
        let names: Vec<String> = (record.iter())
            .map(|name| String::from_utf8_lossy(name).to_lowercase())
            .map(|name| name.replace(|c: char| !c.is_alphanumeric(), " "))
            .collect();
        let matching = |wanted: &dyn Fn(&str) -> bool| -> Vec<usize> {
            let columns = 0..names.len();
            columns.filter(|&at| wanted(names[at].trim())).collect()
        };
        let ids = matching(&|name| ID_NAMES.contains(&name.replace(' ', "").as_str()));
        let times = matching(&|name| name.starts_with("time") || time_units(name).is_some());
        let (&id, &time) = (ids.first()?, times.first()?);
        let units = time_units(names[time].trim());
        Some(if ids.len() > 1 || times.len() > 1 {
            Err("more than one column could be the node id or the time: keep one of each".into())
        } else if units.is_none() && !matches!(names[time].trim(), "timestamps" | "timestamp") {
            Err(format!(
                "the column {} does not name its units: \
                 call it time_ms, time_s, time_us or time_step",
                fields::quoted(&record[time])
            ))
        } else {
            Ok(Self {
                delimiter,
                columns: names.len(),
                id,
                time,
                population: matching(&|name| name == "population").first().copied(),
                units,
            })
        })
    }

    /// Reads up to the end of the header, and returns it with the number of lines read.
    fn find(text: &mut dyn BufRead) -> Result<(Self, u64), FileError> {
        let mut start = text.take(MAX_HEADER_BYTES);
        let (mut line, mut lines) = (Vec::new(), 0);
        while start.read_until(b'\n', &mut line)? > 0 {
            lines += 1;
            let mut headers = b",;\t| ".iter().filter(|mark| line.contains(mark));
            if let Some(header) = headers.find_map(|&mark| Self::parse(&line, mark)) {
                let header = header.map_err(|problem| invalid(format!("line {lines}"), problem))?;
                return Ok((header, lines));
            }
            line.clear();
        }
        let problem = "there is no header that names the columns, such as node_id,time_ms";
        Err(invalid("line 1", problem))
    }
}

/// The units in a column name such as `time ms`, `timeMs` or `step`.
fn time_units(name: &str) -> Option<Units> {
    // Checked first, or the plural would pass for `time` in seconds.
    if matches!(name, "times" | "timestamps") {
        return None;
    }
    let mut rests = TIME_NAMES.iter().filter_map(|time| name.strip_prefix(time));
    rests.find_map(Units::from_name)
}

fn reader(delimiter: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter);
    builder.has_headers(false).flexible(true);
    builder
}

pub(super) fn read(text: &mut dyn BufRead, chosen: Option<&str>) -> Result<SpikeFile, FileError> {
    let (header, header_lines) = Header::find(text)?;
    let mut rows = reader(header.delimiter).from_reader(text);
    let mut row = ByteRecord::new();
    let mut spikes = Vec::new();
    let mut populations = BTreeSet::new();
    while rows.read_byte_record(&mut row).map_err(io::Error::from)? {
        let filled = |field: &[u8]| !field.trim_ascii().is_empty();
        if !row.iter().any(filled) {
            continue;
        }
        let here = |problem| {
            let line = row.position().map_or(0, csv::Position::line);
            invalid(format!("line {}", header_lines + line), problem)
        };
        // A decimal comma shows as a field too many.
        if row.len() > header.columns && row.iter().skip(header.columns).any(filled) {
            let (found, named) = (row.len(), header.columns);
            return Err(here(format!("{found} fields under {named} column names")));
        }
        let field = |column| row.get(column).unwrap_or_default().trim_ascii();
        let spike = Spike {
            node_id: fields::id_from_text(field(header.id)).map_err(here)?,
            time: time(field(header.time)).map_err(here)?,
        };
        if let Some(population) = header.population.map(field) {
            let population = String::from_utf8_lossy(population);
            if !populations.contains(&*population) {
                populations.insert(population.to_string());
            }
            if chosen.is_some_and(|chosen| chosen != population) {
                continue;
            }
        }
        spikes.push(spike);
    }
    let units = header.units.unwrap_or(Units::Milliseconds);
    Ok(SpikeFile {
        train: SpikeTrain { spikes, units },
        sorting: None,
        population: super::choose(Vec::from_iter(populations), chosen)?,
        units_assumed: header.units.is_none(),
    })
}

fn time(text: &[u8]) -> Result<f64, String> {
    fields::time_from_text(text).map_err(|problem| match text.contains(&b',') {
        true => format!("{problem}: write it with a decimal point and no commas"),
        false => problem,
    })
}

pub(super) fn write(train: &SpikeTrain, out: &mut Sink) -> io::Result<()> {
    writeln!(out, "node_id,time_{}", train.units.name())?;
    let (mut whole, mut float) = (itoa::Buffer::new(), zmij::Buffer::new());
    for spike in &train.spikes {
        out.write_all(whole.format(spike.node_id).as_bytes())?;
        out.write_all(b",")?;
        let time = float.format_finite(spike.time);
        out.write_all(time.strip_suffix(".0").unwrap_or(time).as_bytes())?;
        out.write_all(b"\n")?;
    }
    Ok(())
}
