//! Edges, marks and the probe, beside the samples.

use std::fs;

use kdi::export::{self, Format, Options};
use serde_json::json;

use crate::support::*;

const HEADER: &str = "recording,sample,time_s,event,line,implied,text\n";
const RECORDING: &str = "out/Record Node 101/experiment1/recording1";

/// Ten samples from tick 2 ms, with line 2 high from 2 to 6 ms after the first.
pub fn with_a_pulse_and_marks(marks: &[(u64, &str)]) -> Saved {
    let mut digital = Stream::at(2 * MS);
    digital.levels(2, 0).levels(4, 2).levels(4, 0);
    let saved = Saved::recording(Stream::at(2 * MS).samples(10), &digital);
    let line = |&(ms, text): &(u64, &str)| {
        let mark =
            json!({"run_id": 1, "tick": ms * MS, "time": "2026-01-01T00:00:00Z", "text": text});
        format!("{mark}\n")
    };
    fs::write(
        saved.path("in/marks.jsonl"),
        String::from_iter(marks.iter().map(line)),
    )
    .unwrap();
    saved
}

/// Wires channels 5 and 2 to two shanks.
pub fn add_probe(saved: &Saved) {
    let probe = json!({"probes": [{
        "ndim": 2,
        "si_units": "um",
        "contact_positions": [[0, 10], [250, 20]],
        "shank_ids": ["a", "b/c"],
        "device_channel_indices": [5, 2],
    }]});
    fs::write(saved.path("in/probe.json"), probe.to_string()).unwrap();
}

#[test]
fn edges_and_marks_are_listed_beside_every_kind_of_output() {
    let saved =
        with_a_pulse_and_marks(&[(1, "early"), (5, "µ, \"a\"\nb"), (9, "=1+1"), (20, "'late")]);
    let expected = HEADER.to_owned()
        + "1,-1,-0.00100000,mark,,,\"early\"\n\
           1,2,0.00200000,rise,2,0,\n\
           1,3,0.00300000,mark,,,\"µ, \"\"a\"\"\nb\"\n\
           1,6,0.00600000,fall,2,0,\n\
           1,7,0.00700000,mark,,,\"'=1+1\"\n\
           1,18,0.01800000,mark,,,\"''late\"\n";
    for (name, list) in [
        ("a.RAW", "a.RAW.events.csv"),
        ("a.csv", "a.csv.events.csv"),
        ("a.oe", "a.oe/events.csv"),
    ] {
        saved.export(name, &Options::default()).unwrap();
        assert_eq!(saved.text(list), expected);
    }
    let raw = options(Format::Raw, all());
    let streamed = export::to_writer(&saved.input, Vec::new(), &raw, &mut unwatched).unwrap();
    assert!(streamed.advice[0].contains("edges and marks"));
}

#[test]
fn a_cut_keeps_its_own_marks_and_says_which_edges_it_made() {
    let saved = with_a_pulse_and_marks(&[(4, "before"), (5, "in"), (7, "after")]);
    saved
        .export("a", &options(Format::Raw, during(3, 2)))
        .unwrap();
    let rows = "1,0,0.00300000,rise,2,1,\n1,0,0.00300000,mark,,,\"in\"\n1,2,0.00500000,fall,2,1,\n";
    assert_eq!(saved.text("a.events.csv"), HEADER.to_owned() + rows);
}

#[test]
fn a_format_that_is_named_beats_the_extension() {
    let saved = with_a_pulse_and_marks(&[]);
    let exported = saved.export("a.csv", &options(Format::Raw, all())).unwrap();
    assert_eq!(exported.format, Format::Raw);
    assert_eq!(samples_in(&saved.path("a.csv")), saved.raw(all(), false));
}

#[test]
fn marks_are_the_messages_of_open_ephys() {
    let text = |saved: &Saved| {
        saved.export("out", &Options::default()).unwrap();
        fs::read(saved.path(&format!("{RECORDING}/events/MessageCenter/text.npy"))).unwrap()
    };
    // The MATLAB tools take a file of 128 bytes for an empty one.
    assert_eq!(text(&with_a_pulse_and_marks(&[])).len(), 128);
    let long = "é".repeat(300);
    let bytes = text(&with_a_pulse_and_marks(&[(3, "go"), (4, &long)]));
    assert_eq!(
        (&bytes[128..131], &bytes[728..]),
        (&b"go\0"[..], long.as_bytes())
    );
}

#[test]
fn auxiliary_channels_are_a_stream_in_volts_that_needs_no_offset() {
    let saved = with_a_pulse_and_marks(&[]);
    let with_aux = Options {
        aux: true,
        ..Options::default()
    };
    saved.export("out", &with_aux).unwrap();
    let codes = |name| {
        samples_in(&saved.path(&format!(
            "{RECORDING}/continuous/KDI-100.{name}/continuous.dat"
        )))
    };
    assert_eq!(codes("amplifier"), saved.raw(all(), false));
    let structure = saved.json(&format!("{RECORDING}/structure.oebin"));
    let supply = &structure["continuous"][1]["channels"][2];
    let volts = f64::from(codes("auxiliary")[2]) * supply["bit_volts"].as_f64().unwrap();
    assert!(
        (volts - 44_000.0 * 74.8e-6).abs() < 1e-9 && supply["units"] == "V",
        "{volts}"
    );
    assert!(
        saved
            .text(&format!("{RECORDING}/sync_messages.txt"))
            .contains("- auxiliary @")
    );
}

#[test]
fn the_probe_is_wired_to_the_exported_columns() {
    let saved = with_a_pulse_and_marks(&[]);
    add_probe(&saved);
    for (name, beside) in [("a.raw", "a.raw."), ("oe", "oe/")] {
        saved
            .export(
                name,
                &options(Format::ByExtension, choosing("2,0,5", all())),
            )
            .unwrap();
        let probe = saved.json(&format!("{beside}probe.json"));
        assert_eq!(probe["probes"][0]["device_channel_indices"], json!([0, 2]));
        assert_eq!(probe["probes"][0]["shank_ids"], json!(["b/c", "a"]));
        assert_eq!(
            saved.json(&format!("{beside}kilosort.json")),
            json!({"chanMap": [0, 2], "xc": [250.0, 0.0], "yc": [20.0, 10.0], "kcoords": [1, 0], "n_chan": 3})
        );
    }
}
