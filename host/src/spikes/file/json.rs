//! KNP's base format: a SONATA file spelled out in JSON.
//!
//! The two long arrays stream into the spikes. Only the few values around them become a tree.

use std::io::{self, Read, Write};

use serde_json::{Map, Value, json};

use super::fields::{self, MAGIC, STEP_ATTRIBUTE, VERSION};
use super::scanner::{self, Bare, Scanner};
use super::{FileError, Sink, SpikeFile, invalid};
use crate::spikes::{Sorting, Spike, SpikeTrain, Units};

const MAX_DEPTH: usize = 64;
/// How much the tree may hold: the text of its strings, and a flat charge for each value.
const MAX_TREE_BYTES: usize = 16 << 20;
const BYTES_PER_VALUE: usize = 64;

pub(super) fn read(reader: &mut dyn Read) -> Result<SpikeFile, FileError> {
    let mut parser = Parser {
        scanner: Scanner::new(reader),
        path: Vec::new(),
        tree_bytes: 0,
        spikes: Vec::new(),
    };
    let root = parser.value()?;
    if parser.scanner.peek()?.is_some() {
        return Err(parser.scanner.expected("the end of the file"));
    }

    if let Some(magic) = attribute(&root, "magic")? {
        fields::check_magic(magic.as_f64()).map_err(at("attribute magic"))?;
    }
    if let Some(version) = attribute(&root, "version")? {
        fields::check_major_version(version[0].as_f64()).map_err(at("attribute version"))?;
    }
    let group = &root["spikes"];
    fields::check_lengths(length(group, "node_ids")?, length(group, "timestamps")?)
        .map_err(at("spikes"))?;

    let stated = attribute(&group["timestamps"], "units")?;
    let stated = stated.map(|name| fields::units(name.as_str())).transpose();
    let stated = stated.map_err(at("spikes.timestamps, attribute units"))?;
    let mut units = stated.unwrap_or(Units::Steps(None));
    if let (Units::Steps(_), Some(step)) = (units, attribute(&group["timestamps"], STEP_ATTRIBUTE)?)
    {
        units = fields::steps_of(step.as_f64()).map_err(at(STEP_ATTRIBUTE))?;
    }
    let sorting = attribute(group, "sorting")?.and_then(|claim| match claim {
        Value::String(name) => name.parse().ok(),
        code => Sorting::ALL.into_iter().find(|&one| *code == one as u8),
    });
    let spikes = parser.spikes;
    Ok(SpikeFile {
        train: SpikeTrain { spikes, units },
        sorting,
        population: None,
        units_assumed: stated.is_none(),
    })
}

fn at(place: &str) -> impl Fn(String) -> FileError {
    move |problem| invalid(place, problem)
}

/// The value of the attribute `name` of `owner`, if it has one.
fn attribute<'a>(owner: &'a Value, name: &str) -> Result<Option<&'a Value>, FileError> {
    let attributes = match &owner["attributes"] {
        Value::Null => return Ok(None),
        Value::Array(attributes) => attributes,
        _ => return Err(invalid("attributes", "expected an array")),
    };
    let place = format!("attribute {name}");
    let mut found = None;
    for attribute in attributes {
        let label = attribute["name"].as_str().unwrap_or_default();
        // The manual puts a value inside its type, and KNP's writer beside it.
        let value = attribute.get("value").or(attribute["type"].get("value"));
        let Some(value) = value.filter(|_| label.trim().eq_ignore_ascii_case(name)) else {
            continue;
        };
        if found.replace(value).is_some_and(|other| other != value) {
            return Err(invalid(place, "it is given twice, with different values"));
        }
        if let Some(elements) = value.as_array() {
            check_shape(attribute, elements.len()).map_err(at(&place))?;
        }
    }
    Ok(found)
}

/// The number of values in a dataset, which the parser left in their place.
fn length(group: &Value, dataset: &str) -> Result<usize, FileError> {
    let place = format!("spikes.{dataset}");
    let Some(length) = group[dataset]["value"].as_u64() else {
        let problem = "it is missing, or is not an object with a `value` array";
        return Err(invalid(place, problem));
    };
    check_shape(&group[dataset], length as usize).map_err(at(&place))?;
    Ok(length as usize)
}

fn check_shape(owner: &Value, length: usize) -> Result<(), String> {
    let Some(shape) = owner.get("shape") else {
        return Ok(());
    };
    match shape.as_array().map(Vec::as_slice) {
        Some([only]) if only.as_f64() == Some(length as f64) => Ok(()),
        _ => Err(format!(
            "the shape is {shape}, but there are {length} values"
        )),
    }
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    /// The keys that lead here, with `[]` for each array.
    path: Vec<String>,
    tree_bytes: usize,
    spikes: Vec<Spike>,
}

impl Parser<'_> {
    fn value(&mut self) -> Result<Value, FileError> {
        self.charge(BYTES_PER_VALUE)?;
        if self.path == ["spikes", "node_ids", "value"] {
            self.column(|spike, id| {
                spike.node_id = match id {
                    Bare::Whole(id) => id,
                    Bare::Other(text) if scanner::is_number(text) => fields::id_from_text(text)?,
                    Bare::Other(text) => return Err(fields::bad_id(fields::quoted(text))),
                };
                Ok(())
            })
        } else if self.path == ["spikes", "timestamps", "value"] {
            self.column(|spike, time| {
                spike.time = match time {
                    Bare::Whole(time) => time as f64,
                    Bare::Other(text) if scanner::is_number(text) => fields::time_from_text(text)?,
                    Bare::Other(text) => return Err(fields::bad_time(fields::quoted(text))),
                };
                Ok(())
            })
        } else if self.scanner.take(b'{')? {
            self.object()
        } else if self.scanner.take(b'[')? {
            self.array()
        } else if self.scanner.peek()? == Some(b'"') {
            self.string().map(Value::String)
        } else {
            self.scanner.bare(|bare| match bare {
                Bare::Whole(number) => Ok(number.into()),
                Bare::Other(text) => serde_json::from_slice(text)
                    .map_err(|_| format!("not valid JSON: {} is no value", fields::quoted(text))),
            })
        }
    }

    fn charge(&mut self, bytes: usize) -> Result<(), FileError> {
        self.tree_bytes += bytes;
        if self.tree_bytes > MAX_TREE_BYTES {
            return Err(self.scanner.error(format!(
                "more than {} MiB of values lie outside spikes.node_ids.value and \
                 spikes.timestamps.value",
                MAX_TREE_BYTES >> 20
            )));
        }
        Ok(())
    }

    fn string(&mut self) -> Result<String, FileError> {
        let string = self.scanner.string()?;
        self.charge(string.len())?;
        Ok(string)
    }

    fn child(&mut self, key: &str) -> Result<Value, FileError> {
        if self.path.len() == MAX_DEPTH {
            let problem = format!("the nesting is deeper than {MAX_DEPTH}");
            return Err(self.scanner.error(problem));
        }
        self.path.push(key.to_owned());
        let value = self.value();
        self.path.pop();
        value
    }

    fn object(&mut self) -> Result<Value, FileError> {
        let mut members = Map::new();
        let mut more = !self.scanner.take(b'}')?;
        while more {
            let key = self.string()?.to_lowercase();
            if members.contains_key(&key) {
                let key = fields::quoted(key.as_bytes());
                return Err(self.scanner.error(format!("the key {key} is given twice")));
            } else if !self.scanner.take(b':')? {
                return Err(self.scanner.expected("`:`"));
            }
            let value = self.child(&key)?;
            members.insert(key, value);
            more = self.scanner.has_more(b'}')?;
        }
        Ok(members.into())
    }

    fn array(&mut self) -> Result<Value, FileError> {
        let mut elements = Vec::new();
        let mut more = !self.scanner.take(b']')?;
        while more {
            let mut element = self.child("[]")?;
            // The example in KNP's manual has `"values": "step"` loose in this one array.
            if element == "values"
                && self.path == ["spikes", "timestamps", "attributes"]
                && self.scanner.take(b':')?
            {
                element = json!({"name": "units", "value": self.string()?});
            }
            elements.push(element);
            more = self.scanner.has_more(b']')?;
        }
        Ok(elements.into())
    }

    /// Stores an array in one field of the spikes, and returns its length.
    fn column(
        &mut self,
        store: impl Fn(&mut Spike, Bare) -> Result<(), String>,
    ) -> Result<Value, FileError> {
        let name = self.path.join(".");
        if !self.scanner.take(b'[')? {
            return Err(self.scanner.error(format!("{name} must be an array")));
        }
        let mut index = 0;
        let mut more = !self.scanner.take(b']')?;
        while more {
            if index == self.spikes.len() {
                self.spikes.push(Spike::default());
            }
            let spike = &mut self.spikes[index];
            let located = |problem| format!("in {name}[{index}], {problem}");
            if let Some(whole) = self.scanner.short_whole_and_comma() {
                store(spike, Bare::Whole(whole)).map_err(|problem| self.scanner.error(problem))?;
            } else {
                (self.scanner).bare(|bare| store(spike, bare).map_err(located))?;
                more = self.scanner.has_more(b']')?;
            }
            index += 1;
        }
        Ok(index.into())
    }
}

/// Writes a train that has passed `check_for_knp`, so that its times are whole.
pub(super) fn write(train: &SpikeTrain, sorting: Sorting, out: &mut Sink) -> io::Result<()> {
    let unsigned = |bits: u8| {
        format!(
            r#"{{"class": "Integer (unsigned)", "size": {bits}, "endianness": "little-endian"}}"#
        )
    };
    let (u32_type, u64_type) = (unsigned(32), unsigned(64));
    let float_type = r#"{"class": "Float", "endianness": "little-endian"}"#;
    let count = train.spikes.len();
    write!(
        out,
        r#"{{
  "attributes": [
    {{"name": "magic", "type": {u32_type}, "value": {MAGIC}}},
    {{"name": "version", "shape": [2], "type": {u32_type}, "value": {VERSION:?}}}
  ],
  "spikes": {{
    "attributes": [
      {{"name": "sorting", "type": {{"class": "Enumeration", "mapping": {{"by_id": 1, "by_time": 2, "none": 0}}}}, "value": "{sorting}"}}
    ],
    "node_ids": {{
      "shape": [{count}],
      "type": {u64_type},
      "value": ["#
    )?;
    write_column(train, |spike| spike.node_id as u32, out)?;
    let step = train.units.step_ms().map_or(String::new(), |length| {
        format!(
            r#",
        {{"name": "{STEP_ATTRIBUTE}", "type": {float_type}, "value": {length}}}"#
        )
    });
    write!(
        out,
        r#"]
    }},
    "timestamps": {{
      "attributes": [
        {{"name": "units", "type": {{"class": "String", "charSet": "ASCII"}}, "value": "step"}}{step}
      ],
      "shape": [{count}],
      "type": {float_type},
      "value": ["#
    )?;
    write_column(train, |spike| spike.time as u32, out)?;
    out.write_all(b"]\n    }\n  }\n}\n")
}

fn write_column(
    train: &SpikeTrain,
    field: impl Fn(&Spike) -> u32,
    out: &mut Sink,
) -> io::Result<()> {
    let mut digits = itoa::Buffer::new();
    for (index, spike) in train.spikes.iter().enumerate() {
        if index > 0 {
            out.write_all(b", ")?;
        }
        out.write_all(digits.format(field(spike)).as_bytes())?;
    }
    Ok(())
}
