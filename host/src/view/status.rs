//! What a page is told of its source, and of whether that is being recorded.

use serde_json::{Value, json};

use super::conversation::Subject;
use super::live::Live;
use super::protocol::{MAX_COLUMNS, MAX_ROWS};
use crate::device::RecordingState;
use crate::error::{Error, ErrorKind};
use crate::signal::{Channel, Probe, lane_name};

pub(super) fn describe(subject: &Subject) -> Value {
    let (mut description, probe) = match subject {
        Subject::Stored(stored) => {
            let own = json!({
                "title": stored.title, "kind": "recording", "rate_hz": stored.rate_hz(),
                "layout": 0, "whole": stored.facts(),
            });
            (own, &stored.probe)
        }
        Subject::Live(live) => {
            let identity = live.device.identity();
            let serial = identity
                .serial
                .iter()
                .filter(|&serial| !identity.link.contains(serial));
            let title = serial.fold(identity.link.clone(), |link, serial| {
                format!("{serial} · {link}")
            });
            let own = json!({
                "title": title, "kind": if live.device.is_attached() { "attached" } else { "device" },
                "layout": live.layout(), "rate_hz": live.rows().signal().segment.rate_hz(), "whole": null,
            });
            (own, &live.probe)
        }
    };
    let channels = subject.channels();
    description["channels"] = channels
        .iter()
        .map(|one| channel(one, probe.as_ref()))
        .collect();
    description["max_rows"] = MAX_ROWS.into();
    description["max_columns"] = MAX_COLUMNS.into();
    description
}

fn channel(channel: &Channel, probe: Option<&Probe>) -> Value {
    let site = probe.and_then(|probe| probe.site_of(channel));
    json!({
        "name": channel.name(),
        "lane": lane_name(channel.lane),
        "microvolts_per_code": channel.microvolts_per_code,
        "site": site.map(|site| json!({"probe": site.probe, "x": site.position[0], "y": site.position[1]})),
    })
}

pub(super) fn status(subject: &Subject) -> Value {
    let Subject::Live(live) = subject else {
        return json!({
            "layout": 0, "is_known": true, "trouble": null, "recording": null, "ended": null, "lost_frames": 0,
            "can_start": false, "can_stop": false, "can_mark": false, "max_pre_roll": 0,
        });
    };
    let (recording, trouble, max_pre_roll) = (
        recording(live),
        live.trouble(),
        live.recorder.max_pre_roll(),
    );
    // An owner that does not answer may still be recording.
    let (is_known, recording) = (recording.is_ok(), recording.ok().flatten());
    json!({
        "layout": live.layout(),
        "is_known": is_known,
        "ended": live.recorder.last(),
        "lost_frames": live.reader.totals().lost.total(),
        "can_start": max_pre_roll.is_some() && recording.is_none() && trouble.is_none(),
        "can_stop": recording.is_some(),
        "can_mark": recording.is_some() || trouble.is_none(),
        "max_pre_roll": max_pre_roll.unwrap_or_default().as_secs_f64(),
        "recording": recording.map(|one| one.status),
        "trouble": trouble,
    })
}

/// The device's recording, whoever started it. Of several, it is this process's oldest.
pub(super) fn recording(live: &Live) -> Result<Option<RecordingState>, Error> {
    match live.device.recordings().map_err(Error::from) {
        // An owner that has gone is no longer recording.
        Err(error) if error.kind() == ErrorKind::Disconnected => Ok(None),
        all => Ok(all?.into_iter().next()),
    }
}
