//! The files that describe the others: `settings.xml`, `sync_messages.txt` and `structure.oebin`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::continuous::AUXILIARY_DIVISOR;
use super::events::{GAP_LINE, MESSAGES};
use super::{AMPLIFIER, AUXILIARY, NODE, Place, ReaderClock};
use crate::error::Error;
use crate::export::{Exported, Job, split_columns};
use crate::signal::{Channel, Segment};

/// The release of Open Ephys whose layout this is.
const GUI_VERSION: &str = "0.6.7";

pub(super) fn write(
    root: &Path,
    places: &[Place],
    job: &Job,
    exported: &Exported,
) -> Result<(), Error> {
    let start = job.start_time(&exported.summary)?;
    let date = start.strftime("%-d %b %Y %H:%M:%S");
    let info = format!("<INFO><VERSION>{GUI_VERSION}</VERSION><DATE>{date}</DATE></INFO>");
    let settings = format!("<SETTINGS>{info}<SIGNALCHAIN/></SETTINGS>\n");
    fs::write(root.join(NODE).join("settings.xml"), settings)?;

    let history = job
        .filtering()
        .map_or("KDI".into(), |done| format!("KDI -> {done}"));
    for (segment, &place) in exported.summary.segments.iter().zip(places) {
        let (amplifiers, auxiliaries) = split_columns(&exported.columns[segment.index]);
        let amplifiers = amplifiers
            .iter()
            .map(|it| channel(it, it.microvolts_per_code, "uV", &history));
        let volts = |it: &Channel| it.microvolts_per_code * f64::from(AUXILIARY_DIVISOR) / 1e6;
        let auxiliaries = auxiliaries
            .iter()
            .map(|it| channel(it, volts(it), "V", "KDI"));
        let mut streams = vec![
            (AMPLIFIER, Vec::from_iter(amplifiers)),
            (AUXILIARY, auxiliaries.collect()),
        ];
        streams.retain(|(_, channels)| !channels.is_empty());

        let milliseconds =
            start.timestamp().as_millisecond() as f64 + segment.start_seconds() * 1e3;
        let mut messages = format!(
            "Software Time (milliseconds since midnight Jan 1st 1970 UTC): {milliseconds:.0}\n"
        );
        for (name, _) in &streams {
            let (id, rate) = (place.processor_id(), segment.rate_hz());
            let first = ReaderClock::of(segment).first_number;
            messages += &format!("Start Time for KDI ({id}) - {name} @ {rate} Hz: {first}\n");
        }
        let folder = root.join(place.folder());
        fs::write(folder.join("sync_messages.txt"), messages)?;
        let structure = structure(place, segment, streams);
        fs::write(folder.join("structure.oebin"), format!("{structure:#}\n"))?;
    }
    Ok(())
}

/// MATLAB reads a list as an array of structs only if all its objects have the same keys.
fn channel(channel: &Channel, scale: f64, units: &str, history: &str) -> Value {
    let kind = if channel.zero_offset() == 0 {
        AMPLIFIER
    } else {
        AUXILIARY
    };
    json!({
        "channel_name": channel.name(),
        "description": format!("An {kind} channel"),
        "identifier": format!("kdi.{kind}"),
        "history": history,
        "bit_volts": scale,
        "units": units,
    })
}

fn structure(place: Place, segment: &Segment, streams: Vec<(&str, Vec<Value>)>) -> Value {
    let (id, rate) = (place.processor_id(), segment.rate_hz());
    let continuous = streams.into_iter().map(|(name, channels)| {
        json!({
            "folder_name": format!("{}/", place.stream(name)),
            "sample_rate": rate,
            "source_processor_name": "KDI",
            "source_processor_id": id,
            "stream_name": name,
            "recorded_processor": "KDI",
            "recorded_processor_id": id,
            "num_channels": channels.len(),
            "channels": channels,
        })
    });
    let events = |folder: &str, name: &str, of_type: &str, description: &str| {
        json!({
            "folder_name": format!("{folder}/"),
            "channel_name": name,
            "description": description,
            "identifier": format!("kdi.{}", name.to_lowercase()),
            "sample_rate": rate,
            "type": of_type,
            "source_processor": "KDI",
            "stream_name": AMPLIFIER,
            "initial_state": 0,
        })
    };
    let about_ttl = format!("Digital inputs; line {GAP_LINE} is high while the samples are filler");
    json!({
        "GUI version": GUI_VERSION,
        "continuous": Vec::from_iter(continuous),
        "events": [
            events(&format!("{}/TTL", place.stream(AMPLIFIER)), "TTL", "int16", &about_ttl),
            events(MESSAGES, "Messages", "string", "Marks"),
        ],
        "spikes": [],
    })
}
