use std::time::Duration;

use kdi::spikes::Format::Json;
use kdi::spikes::{FileError, Sorting, SpikeFile, SpikeTrain, Units};
use serde_json::{Value, json};

use crate::{assert_refused, read, train, written};

const STEPS: Units = Units::Steps(None);

fn sample() -> SpikeTrain {
    train(STEPS, &[(9, 1.0), (4, 20.0), (7, 300.0)])
}

/// The sample's JSON with one piece of text replaced.
fn edited(from: &str, to: &str) -> String {
    let text = String::from_utf8(written(&sample(), Json, Sorting::ByTime)).unwrap();
    assert!(text.contains(from), "{from}");
    text.replacen(from, to, 1)
}

#[test]
fn json_has_the_structure_that_knp_writes() {
    let tree: Value = serde_json::from_slice(&written(&sample(), Json, Sorting::ById)).unwrap();
    assert_eq!(tree["attributes"][0]["value"], 2682);
    assert_eq!(tree["attributes"][1]["value"], json!([0, 1]));
    let spikes = &tree["spikes"];
    assert_eq!(spikes["attributes"][0]["value"], "by_id");
    assert_eq!(spikes["node_ids"]["shape"], json!([3]));
    assert_eq!(spikes["node_ids"]["value"], json!([4, 7, 9]));
    assert_eq!(spikes["timestamps"]["value"], json!([20, 300, 1]));
    assert_eq!(spikes["timestamps"]["attributes"][0]["value"], "step");
}

#[test]
fn the_slip_in_the_manual_is_mended_only_where_the_manual_has_it() {
    let slip = edited(r#", "value": "step"}"#, r#"}, "values": "step""#);
    let file = read(&slip, Json);
    assert_eq!((file.train, file.units_assumed), (sample(), false));
    assert_refused(slip.replace("values", "other"), Json, "not valid JSON");
    let elsewhere = edited(r#""value": 2682}"#, r#""value": 2682}, "values": "step""#);
    assert_refused(elsewhere, Json, "line 3, column");
}

#[test]
fn a_sorting_is_read_beside_its_type_or_inside_it() {
    let inside = edited(r#"}}, "value": "by_time"}"#, r#"}, "value": "by_id"}}"#);
    let file = read(inside, Json);
    assert_eq!(file.sorting, Some(Sorting::ById));
    assert!(!file.train.is_sorted(Sorting::ById));
    assert_eq!(file.train, sample());
}

#[test]
fn bad_json_names_the_place() {
    for (from, to, words) in [
        ("2682", "2683", "attribute magic: 2683"),
        ("[0, 1]", "[1, 0]", "attribute version: major version 1"),
        ("[2]", "[3]", "attribute version: the shape is [3]"),
        (
            "[3]",
            "[4]",
            "spikes.node_ids: the shape is [4], but there are 3",
        ),
        (
            "[9, 4,",
            "[9, -4,",
            "in spikes.node_ids.value[1], the node id \"-4\"",
        ),
        ("[9, 4,", "[9, 4.5,", "value[1], the node id \"4.5\""),
        ("[9, 4,", "[9, 04,", "value[1]"),
        ("[9, 4,", "[9, \"4\",", "value[1]"),
        ("[9, 4,", "[9, 18446744073709551616,", "value[1]"),
        ("[9, 4,", "[9 4,", "line 13, column 19: not valid JSON"),
        (
            "300]",
            "NaN]",
            "in spikes.timestamps.value[2], the time \"NaN\"",
        ),
        ("300]", "1e999]", "not a finite number"),
        ("300]", "300.]", "value[2]"),
        ("300]", "300,]", "expected a value"),
        ("\"step\"", "\"fortnight\"", "attribute units"),
        (
            "\"node_ids\"",
            "\"nodes\"",
            "spikes.node_ids: it is missing",
        ),
        ("\"timestamps\"", "\"node_ids\"", "given twice"),
        ("}\n}\n", "}\n}\n{}", "expected the end of the file"),
    ] {
        assert_refused(edited(from, to), Json, words);
    }
    let uneven = r#"{"spikes": {"node_ids": {"value": [1]}, "timestamps": {"value": [1, 2]}}}"#;
    assert_refused(uneven, Json, "1 node_ids but 2 timestamps");
}

#[test]
fn json_is_read_exactly_however_it_was_saved() {
    let text = "\u{feff}{\"Spikes\": {\r\n\"timestamps\": {\"value\": [0.1, -2.5E-3, 7],\r\n\
        \"attributes\": [{\"value\": \"MS\", \"name\": \"Units\"}]}, \"note\": [null, \"\\u00b5\"],\r\n\
        \"node_ids\": {\"value\": [18446744073709551615, 9007199254740993.0, 1e3]}}}";
    let spikes = [(u64::MAX, 0.1), ((1 << 53) + 1, -0.0025), (1000, 7.0)];
    assert_eq!(read(text, Json).train, train(Units::Milliseconds, &spikes));
    assert_refused(b"{\0}\0", Json, "save it as UTF-8");
    if cfg!(feature = "utf16") {
        let wide = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(read(wide, Json), read(text, Json));
    }
}

#[test]
fn json_passes_only_if_a_strict_parser_takes_it() {
    let mut random = fastrand::Rng::with_seed(1);
    let clean = written(&sample(), Json, Sorting::ByTime);
    for _ in 0..5000 {
        let mut bytes = clean.clone();
        let at = random.usize(..bytes.len());
        let other = random.choice(*b"{}[],:\"\\ 0-.e\n\xff").unwrap();
        match random.u8(..4) {
            0 => bytes[at] = other,
            1 => bytes.insert(at, other),
            2 => drop(bytes.remove(at)),
            _ => bytes.truncate(at),
        }
        if let Ok(file) = SpikeFile::from_bytes(&bytes, Json, None) {
            let tree: Value = serde_json::from_slice(&bytes).unwrap();
            for (index, spike) in file.train.spikes.iter().enumerate() {
                let stated = |name| tree["spikes"][name]["value"][index].as_f64();
                assert_eq!(stated("node_ids"), Some(spike.node_id as f64));
                assert_eq!(stated("timestamps"), Some(spike.time));
            }
        }
    }
}

#[test]
fn long_files_keep_their_values_and_line_numbers() {
    let spikes: Vec<_> = (0..100_000).map(|n| (n * 7919, n as f64)).collect();
    let long = train(STEPS, &spikes);
    let text = String::from_utf8(written(&long, Json, Sorting::ByTime)).unwrap();
    assert_eq!(read(&text, Json).train, long);
    let text = text.replace(", ", ",\n").replace("\n99999]", "\nx]");
    let line = 1 + text.lines().position(|line| line == "x]").unwrap();
    assert_refused(text, Json, &format!("line {line}, column 1:"));
}

#[test]
fn json_past_a_limit_is_refused() {
    assert_refused("[".repeat(1 << 20), Json, "deeper than 64");
    assert_refused(format!("[{}0]", "0,".repeat(1 << 20)), Json, "16 MiB");
    assert_refused(
        format!("[\"{}\"]", "a".repeat(1 << 16)),
        Json,
        "65536 bytes",
    );
    assert_refused("1".repeat(1 << 20), Json, "expected a value");
}

#[test]
fn saving_never_overwrites_and_a_refusal_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("spikes.JSON");
    let mut late = train(STEPS, &[(0, 2e7)]);
    assert!(late.save(&path, Sorting::None).is_err());
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    let mut first = train(
        Units::Steps(Some(Duration::from_nanos(33_750))),
        &[(1, 2.0)],
    );
    first.save(&path, Sorting::None).unwrap();
    let again = sample().save(&path, Sorting::None);
    assert!(matches!(again, Err(FileError::Output(_))));
    assert_eq!(SpikeFile::open(&path, None).unwrap().train, first);
}
