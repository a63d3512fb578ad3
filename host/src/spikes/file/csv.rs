//! Spikes as a table: a header such as `node_id,time_ms`, then one spike a row.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Write};

use super::rows::{Lines, split};
use super::{FileError, Sink, SpikeFile, fields, invalid};
use crate::spikes::{Spike, SpikeTrain, Units};

/// The header must be among the first lines, which leaves room for titles and comments.
const MAX_HEADER_LINE: usize = 1000;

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
        let record: Vec<_> = split(line, delimiter).collect();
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
                fields::quoted(record[time])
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

    /// Reads up to the end of the header.
    fn find(lines: &mut Lines) -> Result<Self, FileError> {
        for _ in 0..MAX_HEADER_LINE {
            lines.advance()?;
            if let Some(header) = b",;\t| "
                .iter()
                .find_map(|&mark| Self::parse(&lines.line, mark))
            {
                return header.map_err(|problem| lines.error(problem));
            }
        }
        let problem = "there is no header that names the columns, such as node_id,time_ms";
        Err(invalid("line 1", problem))
    }

    /// The spike on a line and its population, unless the line is blank.
    fn spike<'a>(&self, line: &'a [u8]) -> Result<Option<(Spike, &'a [u8])>, String> {
        let [mut id, mut time, mut population]: [&[u8]; 3] = Default::default();
        let mut filled = 0;
        for (column, field) in split(line, self.delimiter).enumerate() {
            match column {
                _ if field.is_empty() => continue,
                _ if column == self.id => id = field,
                _ if column == self.time => time = field,
                _ if Some(column) == self.population => population = field,
                _ => {}
            }
            filled = column + 1;
        }
        if filled == 0 {
            return Ok(None);
        } else if filled > self.columns {
            // This is how a decimal comma shows.
            return Err(format!(
                "{filled} fields under {} column names",
                self.columns
            ));
        } else if time.contains(&b',') {
            let time = fields::quoted(time);
            return Err(format!(
                "the time {time} has a comma: use a decimal point and no other mark"
            ));
        }
        let (node_id, time) = (fields::id_from_text(id)?, fields::time_from_text(time)?);
        Ok(Some((Spike { node_id, time }, population)))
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

pub(super) fn read(text: &mut dyn BufRead, chosen: Option<&str>) -> Result<SpikeFile, FileError> {
    let mut lines = Lines::new(text);
    let header = Header::find(&mut lines)?;
    let mut spikes = Vec::new();
    let mut populations = BTreeSet::new();
    while lines.advance()? {
        let row = header.spike(&lines.line);
        let Some((spike, population)) = row.map_err(|problem| lines.error(problem))? else {
            continue;
        };
        if header.population.is_some() {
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
