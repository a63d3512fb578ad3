//! Which column of a table holds what.

use std::str::FromStr;

use super::fields;
use super::records::{SEPARATORS, split};
use crate::spikes::Units;

const ID_NAMES: [&str; 9] = [
    "nodeid", "nodeids", "node", "gid", "gids", "id", "neuronid", "sender", "senders",
];
/// Longest first, since the units follow the name.
const TIME_NAMES: [&str; 5] = ["timestamps", "timestamp", "times", "time", ""];

/// The columns of a table, parsed from their names, such as `time_ms,node_id`.
///
/// A column of any other name is passed over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Columns {
    pub(super) count: usize,
    pub(super) id: usize,
    pub(super) time: usize,
    pub(super) population: Option<usize>,
    /// `None` for SONATA's bare `timestamps`.
    pub(super) units: Option<Units>,
}

impl FromStr for Columns {
    type Err = String;

    fn from_str(names: &str) -> Result<Self, String> {
        match Self::of_header(names.as_bytes()) {
            Some((columns, _)) => columns,
            None => Err("name an id and a time among the columns, as in time_ms,node_id".into()),
        }
    }
}

impl Columns {
    /// Two columns, of which the time is in milliseconds.
    pub(super) fn pair(time: usize) -> Self {
        Self {
            count: 2,
            id: 1 - time,
            time,
            population: None,
            units: Some(Units::Milliseconds),
        }
    }

    /// The columns and their separator, or `None` if `header` does not name an id and a time.
    pub(super) fn of_header(header: &[u8]) -> Option<(Result<Self, String>, u8)> {
        let with = |separator| {
            let names = Vec::from_iter(split(header, separator));
            Some((Self::of_names(&names)?, separator))
        };
        SEPARATORS.into_iter().find_map(with)
    }

    fn of_names(written: &[&[u8]]) -> Option<Result<Self, String>> {
        let names = Vec::from_iter(written.iter().map(|name| words(name)));
        let matching = |wanted: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..names.len()).filter(|&at| wanted(&names[at])).collect()
        };
        let ids = matching(&|name| ID_NAMES.contains(&name.replace(' ', "").as_str()));
        let times = matching(&|name| name.starts_with("time") || time_units(name).is_some());
        let (&id, &time) = (ids.first()?, times.first()?);
        let units = time_units(&names[time]);
        Some(if ids.len() > 1 || times.len() > 1 {
            Err("more than one column could be the node id or the time".into())
        } else if units.is_none() && !matches!(&*names[time], "timestamps" | "timestamp") {
            Err(format!(
                "the column {} does not name its units, as time_ms, time_s, time_us and \
                 time_step do",
                fields::quoted(written[time])
            ))
        } else {
            Ok(Self {
                count: names.len(),
                id,
                time,
                population: matching(&|name| name == "population").first().copied(),
                units,
            })
        })
    }
}

/// A name in lower case, with spaces for its punctuation.
fn words(name: &[u8]) -> String {
    // In the names that we look for, a byte that is not UTF-8 can only be the µ of an older code page.
    let name = String::from_utf8_lossy(name).replace('\u{fffd}', "µ");
    let name = (name.to_lowercase()).replace(|c: char| !c.is_alphanumeric(), " ");
    name.trim().to_owned()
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
