//! What an NWB file says of the session, the subject, the instrument and the electrodes.

use std::collections::HashMap;

use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};
use rust_hdf5::{H5Group, Hdf5Error};

use super::objects::{Table, folder, new_id, set_type, storable, text, typed_group};
use crate::hdf5::Attributes;
use crate::recording::{Meta, Metadata};
use crate::signal::{Channel, Probe, Site, lane_name};

const VERSION: &str = "2.11.0";
const DEVICE: &str = "KDI";
const ECEPHYS: &str = "/general/extracellular_ephys";
pub(super) const ELECTRODES: &str = "/general/extracellular_ephys/electrodes";

/// The keys that DANDI asks for, and their names in NWB.
const SUBJECT: [(&str, &str); 4] = [
    ("subject.id", "subject_id"),
    ("subject.species", "species"),
    ("subject.sex", "sex"),
    ("subject.age", "age"),
];
const OTHER_KEYS: [&str; 4] = ["description", "experimenter", "institution", "location"];

/// What stands between this metadata and DANDI, in sentences.
pub(super) fn advice(meta: &Meta) -> Vec<String> {
    let missing = SUBJECT.iter().map(|&(key, _)| key);
    let missing = Vec::from_iter(missing.filter(|key| meta.get(key).is_none()));
    let mut advice = meta.advice();
    if !missing.is_empty() {
        advice.push(format!(
            "DANDI will want these keys in the metadata: {}",
            missing.join(", ")
        ));
    }
    if meta.get("subject.id").is_some_and(|id| id.contains('/')) {
        advice.push("DANDI will want a subject.id without a slash".into());
    }
    advice
}

/// `start` is the time of the recording's first sample, from which all others count.
pub(super) fn write_session(
    root: &H5Group,
    start: &ZonedDateTime,
    meta: &Meta,
) -> Result<(), Hdf5Error> {
    let iso = |time: &ZonedDateTime| time.strftime("%Y-%m-%dT%H:%M:%S%.6f%:z").to_string();
    set_type(root, "NWBFile")?;
    root.set_text("nwb_version", VERSION)?;
    text(root, "identifier", &new_id())?;
    let description = meta
        .get("description")
        .unwrap_or("An extracellular recording");
    text(root, "session_description", description)?;
    text(root, "session_start_time", &iso(start))?;
    text(root, "timestamps_reference_time", &iso(start))?;
    let now = Timestamp::now().to_zoned_datetime(TimeZone::system());
    root.write_vlen_strings("file_create_date", &[&iso(&now)])?;
    for name in ["acquisition", "analysis", "processing"] {
        folder(root, name)?;
    }
    for name in ["presentation", "templates"] {
        folder(&folder(root, "stimulus")?, name)?;
    }

    let general = folder(root, "general")?;
    let software = ["libkdi", env!("CARGO_PKG_VERSION")];
    general.write_vlen_strings_nd("was_generated_by", &software, &[1, 2])?;
    if let Some(names) = meta.get("experimenter").map(storable) {
        let names = Vec::from_iter(names.split(';').map(str::trim));
        general.write_vlen_strings("experimenter", &names)?;
    }
    if let Some(institution) = meta.get("institution") {
        text(&general, "institution", institution)?;
    }
    let has_field = |key: &str| OTHER_KEYS.contains(&key) || SUBJECT.iter().any(|one| one.0 == key);
    let others = meta.iter().filter(|(key, _)| !has_field(key));
    let notes = Vec::from_iter(others.map(|(key, value)| format!("{key}={value}")));
    if !notes.is_empty() {
        text(&general, "notes", &notes.join("\n"))?;
    }
    let known = SUBJECT
        .iter()
        .filter_map(|&(key, name)| Some((name, meta.get(key)?)));
    let known = Vec::from_iter(known);
    if !known.is_empty() {
        let subject = typed_group(&general, "subject", "Subject")?;
        (known.iter()).try_for_each(|(name, value)| text(&subject, name, value))?;
    }
    Ok(())
}

pub(super) fn write_device(root: &H5Group, facts: Option<&Metadata>) -> Result<(), Hdf5Error> {
    let device = typed_group(
        &folder(&folder(root, "general")?, "devices")?,
        DEVICE,
        "Device",
    )?;
    let mut description = "A Keyvast Device Interface instrument".to_owned();
    if let Some(Metadata { device: it, .. }) = facts {
        let (link, contract, gateware) = (&it.link, &it.contract, &it.gateware_sha);
        description +=
            &format!(" on the link {link}, with contract {contract} and gateware {gateware}");
        if let Some(serial) = &it.serial {
            device.set_text("serial_number", &storable(serial))?;
        }
    }
    device.set_text("description", &storable(&description))
}

/// Writes a row for each of `channels`. A group is a shank of a probe, or else a lane.
pub(super) fn write_electrodes(
    root: &H5Group,
    channels: &[Channel],
    probe: Option<&Probe>,
    meta: &Meta,
) -> Result<(), Hdf5Error> {
    let ecephys = folder(&folder(root, "general")?, "extracellular_ephys")?;
    let location = storable(meta.get("location").unwrap_or("unknown"));
    let sites = Vec::from_iter(channels.iter().map(|channel| probe?.site_of(channel)));
    // Shanks are numbered, since a name from the probe's file could hold a slash.
    let mut shanks: HashMap<usize, Vec<&str>> = HashMap::new();
    let mut names = Vec::new();
    for (channel, site) in channels.iter().zip(&sites) {
        let (name, description) = match site {
            Some(Site { probe, shank, .. }) => {
                let known = shanks.entry(*probe).or_default();
                let number = known
                    .iter()
                    .position(|one| one == shank)
                    .unwrap_or_else(|| {
                        known.push(shank);
                        known.len() - 1
                    });
                (
                    format!("probe{probe}_shank{number}"),
                    format!("Shank {shank:?} of probe {probe}"),
                )
            }
            None => (
                lane_name(channel.lane),
                format!("The channels of lane {}", lane_name(channel.lane)),
            ),
        };
        if ecephys.group(&name).is_err() {
            let group = typed_group(&ecephys, &name, "ElectrodeGroup")?;
            group.set_text("description", &description)?;
            group.set_text("location", &location)?;
            group.create_soft_link("device", &format!("/general/devices/{DEVICE}"))?;
        }
        names.push(name);
    }

    let about = "The amplifier channels";
    let mut table = Table::new(
        &ecephys,
        "electrodes",
        "ElectrodesTable",
        about,
        channels.len(),
    )?;
    table.texts(
        "location",
        "The brain region",
        channels.iter().map(|_| &location),
    )?;
    let paths = Vec::from_iter(names.iter().map(|name| format!("{ECEPHYS}/{name}")));
    table.references("group", "The shank, or else the lane", &paths)?;
    table.texts("group_name", "The name of that group", &names)?;
    table.texts(
        "channel_name",
        "The slot, unit and channel",
        channels.iter().map(Channel::name),
    )?;
    if sites.iter().any(Option::is_some) {
        let ids = sites
            .iter()
            .map(|site| site.map_or("", |site| &site.contact_id));
        table.texts("contact_ids", "The contact's name on its probe", ids)?;
        let is_flat = sites.iter().flatten().all(|site| site.position[2] == 0.0);
        let axes = ["rel_x", "rel_y", "rel_z"].into_iter().enumerate();
        for (axis, name) in axes.take(if is_flat { 2 } else { 3 }) {
            let along = sites
                .iter()
                .map(|site| site.map_or(f64::NAN, |site| site.position[axis]));
            table.numbers(
                name,
                "The place on the probe in micrometres, if it is wired",
                along,
            )?;
        }
    }
    table.finish()
}
