//! Where each channel's contact lies, from a probeinterface JSON file.

use std::collections::HashMap;
use std::fmt::Display;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::lane_names::{UNITS_PER_SLOT, lane_at};
use super::{Channel, Origin, Scale};
use crate::error::{Error, ErrorKind};
use crate::frame::{LaneId, RhdMatrix};
use crate::output::json_text;

const PER_LANE: usize = RhdMatrix::CHANNELS_PER_LANE;
/// A lane id has room for 256 slots.
const WIRING_LIMIT: usize = 256 * UNITS_PER_SLOT as usize * PER_LANE;
const WIRING: &str = "device_channel_indices";
const FORMULA: &str = "(slot * 4 + unit) * 32 + channel";
/// The keys of a probe that hold one value for each contact.
const PER_CONTACT: [&str; 8] = [
    "contact_positions",
    "contact_plane_axes",
    "contact_shapes",
    "contact_shape_params",
    "contact_ids",
    "contact_sides",
    "shank_ids",
    WIRING,
];

/// A contact of a probe, and the amplifier channel that it is wired to.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Site {
    /// The lane of its channel.
    pub lane: LaneId,
    /// Its channel within that lane, from 0 to 31.
    pub channel: usize,
    /// Its x, y and z in µm. A flat probe's z is 0.
    pub position: [f64; 3],
    /// Which of the file's probes it is on, from 0.
    pub probe: usize,
    /// Its shank's name, which may be empty.
    pub shank: String,
    /// Its own name, or else its number on its probe.
    pub contact_id: String,
    contact: usize,
}

impl Site {
    /// The name of its channel, such as `s0u1c05`.
    pub fn channel_name(&self) -> String {
        let origin = Origin::Amplifier(self.channel as u8);
        Channel::new(self.lane, origin, Scale::RHD2000).name()
    }
}

/// The probes of an experiment and their wiring, in probeinterface's JSON format.
///
/// A contact's `device_channel_indices` entry is `(slot * 4 + unit) * 32 + channel`, or -1 if it is
/// not wired. So it does not depend on which lanes are recorded.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    text: String,
    /// Sorted by lane and channel.
    sites: Vec<Site>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with the key `probes`")]
struct Document {
    specification: Option<String>,
    probes: Vec<Map<String, Value>>,
}

impl Probe {
    /// The largest file that is read.
    pub const MAX_BYTES: usize = 16 << 20;

    /// Reads the bytes of a probeinterface file.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let text = json_text(bytes, Self::MAX_BYTES)?;
        let document: Document = serde_json::from_str(text)
            .map_err(|cause| invalid("it is not probeinterface JSON").caused_by(cause))?;
        if let Some(other) = document
            .specification
            .filter(|name| !name.eq_ignore_ascii_case("probeinterface"))
        {
            return Err(invalid(format_args!(
                "its `specification` is {other:?}, not \"probeinterface\""
            )));
        }
        let mut sites = Vec::new();
        for (index, probe) in document.probes.iter().enumerate() {
            let found = sites_of(probe, index)
                .map_err(|why| invalid(format_args!("in probe {index}, {why}")));
            sites.extend(found?);
        }
        sites.sort_by_key(|site| (site.lane, site.channel));
        let is_shared =
            |pair: &&[Site]| (pair[0].lane, pair[0].channel) == (pair[1].lane, pair[1].channel);
        if let Some([first, second]) = sites.windows(2).find(is_shared) {
            return Err(invalid(format_args!(
                "contact {} of probe {} and contact {} of probe {} are both wired to {}: give each its own {FORMULA}",
                first.contact,
                first.probe,
                second.contact,
                second.probe,
                first.channel_name()
            )));
        }
        if sites.is_empty() {
            return Err(invalid(format_args!(
                "no contact is wired: set `{WIRING}` to {FORMULA}"
            )));
        }
        let text = text.into();
        Ok(Self { text, sites })
    }

    /// The wired contacts, in the order of their channels.
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// The contact that is wired to an amplifier channel of a lane.
    pub fn site(&self, lane: LaneId, channel: usize) -> Option<&Site> {
        let found = self
            .sites
            .binary_search_by_key(&(lane, channel), |site| (site.lane, site.channel));
        found.ok().map(|index| &self.sites[index])
    }

    /// The contact that is wired to a column of samples.
    pub fn site_of(&self, channel: &Channel) -> Option<&Site> {
        match channel.origin {
            Origin::Amplifier(number) => self.site(channel.lane, number.into()),
            _ => None,
        }
    }

    /// A warning for the user, if any contact is wired to a lane that is not among these.
    pub fn unrecorded(&self, lanes: &[LaneId]) -> Option<String> {
        let outside = self.sites.iter().filter(|site| !lanes.contains(&site.lane));
        let outside = Vec::from_iter(outside);
        let mut missing = Vec::from_iter(outside.iter().map(|site| site.lane));
        missing.dedup();
        Some(format!(
            "the probe wires {} of its contacts to {}, which is not recorded; the first is {}. A wiring index is {FORMULA}",
            outside.len(),
            super::lane_names(&missing),
            outside.first()?.channel_name(),
        ))
    }

    /// The file's text, as it was given.
    pub fn to_json(&self) -> &str {
        &self.text
    }

    /// A probeinterface file for a table with these columns. It has only the contacts among them,
    /// each wired to its column's number, and every key that probeinterface's reader needs.
    pub fn to_json_for(&self, columns: &[Channel]) -> String {
        let mut wired: HashMap<usize, Vec<(usize, usize)>> = HashMap::new();
        for (column, channel) in columns.iter().enumerate() {
            if let Some(site) = self.site_of(channel) {
                wired
                    .entry(site.probe)
                    .or_default()
                    .push((site.contact, column));
            }
        }
        let document = serde_json::from_str::<Document>(&self.text);
        let probes = document.map(|document| document.probes).unwrap_or_default();
        let kept = probes.into_iter().enumerate();
        let kept = kept.filter_map(|(index, probe)| Some(rewired(probe, wired.get(&index)?)));
        let document = json!({
            "specification": "probeinterface",
            "version": "0.3.0",
            "probes": Vec::from_iter(kept),
        });
        format!("{document:#}\n")
    }
}

fn invalid(why: impl Display) -> Error {
    Error::new(ErrorKind::Protocol, why)
}

fn sites_of(probe: &Map<String, Value>, index: usize) -> Result<Vec<Site>, String> {
    let list = |key: &str| probe.get(key).and_then(Value::as_array);
    let positions = list("contact_positions").ok_or("`contact_positions` must be a list")?;
    let wiring = list(WIRING).ok_or_else(|| {
        format!("there is no wiring: set `{WIRING}` to {FORMULA} for each contact, or -1 for an unused one")
    })?;
    for key in PER_CONTACT {
        if let Some(values) = list(key).filter(|values| values.len() != positions.len()) {
            return Err(format!(
                "`{key}` has {} entries for {} contacts",
                values.len(),
                positions.len()
            ));
        }
    }
    let micrometres = match probe.get("si_units").and_then(Value::as_str) {
        Some("um" | "µm") => 1.0,
        Some("mm") => 1e3,
        Some("m") => 1e6,
        _ => return Err("`si_units` must be \"um\", \"mm\" or \"m\"".into()),
    };
    let dimensions = probe.get("ndim").and_then(Value::as_f64);
    let dimensions = dimensions
        .filter(|&ndim| ndim == 2.0 || ndim == 3.0)
        .ok_or("`ndim` must be 2 or 3")? as usize;
    let label = |key: &str, contact: usize| match &list(key)?[contact] {
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };

    let mut sites = Vec::new();
    for (contact, (position, wire)) in positions.iter().zip(wiring).enumerate() {
        let position = position_of(position, dimensions, micrometres).ok_or_else(|| {
            format!("the position of contact {contact} must be {dimensions} numbers")
        })?;
        // MATLAB and numpy may write a whole number as 5.0.
        let wire = match wire.as_f64().filter(|wire| wire.fract() == 0.0) {
            Some(-1.0) => continue,
            Some(wire) if (0.0..WIRING_LIMIT as f64).contains(&wire) => wire as usize,
            _ => {
                return Err(format!(
                    "the wiring of contact {contact} must be -1, or {FORMULA} below {WIRING_LIMIT}"
                ));
            }
        };
        sites.push(Site {
            lane: lane_at((wire / PER_LANE) as u16),
            channel: wire % PER_LANE,
            position,
            probe: index,
            shank: label("shank_ids", contact).unwrap_or_default(),
            contact_id: label("contact_ids", contact).unwrap_or_else(|| contact.to_string()),
            contact,
        });
    }
    Ok(sites)
}

fn position_of(value: &Value, dimensions: usize, micrometres: f64) -> Option<[f64; 3]> {
    let given = value.as_array().filter(|given| given.len() == dimensions)?;
    let mut position = [0.0; 3];
    for (axis, given) in position.iter_mut().zip(given) {
        *axis = Some(given.as_f64()? * micrometres).filter(|axis| axis.is_finite())?;
    }
    Some(position)
}

/// Keeps the contacts of `wired`, which pairs each with its column.
fn rewired(mut probe: Map<String, Value>, wired: &[(usize, usize)]) -> Map<String, Value> {
    let contacts = probe["contact_positions"].as_array().map_or(0, Vec::len);
    let axes = match probe["ndim"].as_f64() {
        Some(3.0) => json!([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]),
        _ => json!([[1.0, 0.0], [0.0, 1.0]]),
    };
    let radius = match probe["si_units"].as_str() {
        Some("mm") => 5e-3,
        Some("m") => 5e-6,
        _ => 5.0,
    };
    let defaults = [
        ("contact_plane_axes", axes),
        ("contact_shapes", json!("circle")),
        ("contact_shape_params", json!({ "radius": radius })),
    ];
    for (key, default) in defaults {
        if !probe.get(key).is_some_and(Value::is_array) {
            probe.insert(key.into(), vec![default; contacts].into());
        }
    }
    let keep = |values: &mut Value| {
        if let Some(all) = values.as_array_mut().filter(|all| all.len() == contacts) {
            *all = Vec::from_iter(wired.iter().map(|&(contact, _)| all[contact].clone()));
        }
    };
    for (key, values) in &mut probe {
        match values {
            Value::Object(lists) if key == "contact_annotations" => {
                lists.values_mut().for_each(keep)
            }
            values if PER_CONTACT.contains(&key.as_str()) => keep(values),
            _ => {}
        }
    }
    probe.insert(
        WIRING.into(),
        wired.iter().map(|&(_, column)| column).collect(),
    );
    let annotations = probe.entry("annotations").or_insert_with(|| json!({}));
    if let Some(annotations) = annotations.as_object_mut() {
        for key in ["model_name", "manufacturer"] {
            annotations.entry(key).or_insert_with(|| "".into());
        }
    }
    probe
}
