use std::fs;

use kdi::frame::{Cadence, Frame, Header, Kind, RejectReason, SectionSpec, Values, encode};
use kdi::vectors::{BundleError, JsonLines, MAX_VECTOR_BYTES, conform};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::vectors_folder;

pub fn index() -> Value {
    serde_json::from_slice(&fs::read(vectors_folder().join("golden_frame.json")).unwrap()).unwrap()
}

/// A copy of the bundle with one value of its index replaced.
pub fn bundle_with(pointer: &str, value: Value) -> TempDir {
    let copy = TempDir::new().unwrap();
    for entry in fs::read_dir(vectors_folder()).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "bin") {
            fs::copy(&path, copy.path().join(path.file_name().unwrap())).unwrap();
        }
    }
    let mut index = index();
    *index.pointer_mut(pointer).unwrap() = value;
    fs::write(
        copy.path().join("golden_frame.json"),
        format!("\u{feff}{index}"),
    )
    .unwrap();
    copy
}

#[test]
fn the_projects_vectors_pass_and_cover_every_reject() {
    let cases = conform(vectors_folder()).unwrap();
    let failed: Vec<_> = cases.iter().filter(|case| case.failure.is_some()).collect();
    assert!(failed.is_empty(), "{failed:#?}");
    assert_eq!(cases.len(), 13 + 10 + 23);
    let negatives = index()["negative"].as_array().unwrap().clone();
    for reason in RejectReason::ALL {
        assert!(
            negatives
                .iter()
                .any(|case| case["reason"] == reason.token()),
            "{reason:?}"
        );
    }
}

#[test]
fn one_wrong_expectation_fails_its_case_and_no_other() {
    for (pointer, value, said) in [
        (
            "/vectors/3/frame/sections/0/values/34/31",
            json!(0),
            "frame.sections[0].values[34][31]",
        ),
        (
            "/vectors/11/frame/sections/1/values/1/0",
            json!(1u64 << 53),
            "9007199254740993",
        ),
        ("/vectors/0/frame/flags", json!(1), "frame.flags"),
        ("/vectors/0/frame_bytes", json!(80), "size"),
        ("/vectors/0/file", json!("absent.bin"), "missing"),
        (
            "/vectors/0/file",
            json!("../frame_lines_16.bin"),
            "inside the folder",
        ),
        ("/stream/timestamps/1", json!(0), "timestamps[1]"),
        ("/stream/tail_bytes", json!(0), "tail_bytes"),
        (
            "/stream/counters/unknown_kind",
            json!(0),
            "counters.unknown_kind",
        ),
        ("/more_streams/0/lost_frames", json!(0), "lost_frames"),
        ("/more_streams/3/rejected", json!({}), "rejected.crc_err"),
        ("/negative/0/reason", json!("lane_ids"), "\"crc_err\""),
        ("/negative/0/hex", json!(""), "absent"),
    ] {
        let cases = conform(bundle_with(pointer, value)).unwrap();
        let failures: Vec<_> = cases.into_iter().filter_map(|case| case.failure).collect();
        assert!(
            matches!(&failures[..], [only] if only.contains(said)),
            "{pointer}: {failures:?}"
        );
    }
}

#[test]
fn anything_but_a_bundles_folder_is_said_to_be_none() {
    for name in ["..", "absent", "golden_frame.json"] {
        let result = conform(vectors_folder().join(name));
        assert!(matches!(result, Err(BundleError::NoIndex)), "{name}");
    }
}

#[test]
fn an_index_is_limited_in_size() {
    let folder = TempDir::new().unwrap();
    let index = fs::File::create(folder.path().join("golden_frame.json")).unwrap();
    index.set_len(MAX_VECTOR_BYTES + 1).unwrap();
    assert!(matches!(conform(&folder), Err(BundleError::TooLarge(_))));
}

#[test]
fn json_lines_hold_every_value_of_any_shape() {
    let mut rng = fastrand::Rng::with_seed(3);
    let (mut text, mut expected) = (Vec::new(), Vec::new());
    let mut lines = JsonLines::new(&mut text);
    let mut bytes = vec![0; 1 << 18];
    let small = std::iter::repeat_with(|| (fastrand::usize(..4), fastrand::usize(..20)));
    fastrand::seed(4);
    for (rows, lanes) in small.take(400).chain([(65535, 0), (255, 257)]) {
        let lane_ids: Vec<u16> = (0..lanes as u16).collect();
        let codes: Vec<u16> = (0..rows * lanes)
            .map(|_| rng.u16(..) >> rng.u32(..16))
            .collect();
        let bits: Vec<u8> = codes.iter().map(|code| *code as u8 & 1).collect();
        let sections = [Values::U16(&codes), Values::Bits(&bits)].map(|values| SectionSpec {
            kind: Kind(0x90),
            lane_ids: &lane_ids,
            rows: rows as u16,
            cadence: Cadence::new(1, 1).unwrap(),
            values,
        });
        encode(&Header::default(), sections, &mut bytes).unwrap();
        lines.write(&Frame::parse(&bytes).unwrap()).unwrap();
        let row = |row| {
            (
                json!(codes[row * lanes..][..lanes]),
                json!(bits[row * lanes..][..lanes]),
            )
        };
        expected.push((0..rows).map(row).unzip::<_, _, Vec<_>, Vec<_>>());
    }
    lines.flush().unwrap();
    let text = String::from_utf8(text).unwrap();
    assert_eq!(text.lines().count(), expected.len());
    for (line, (codes, bits)) in text.lines().zip(expected) {
        let frame: Value = serde_json::from_str(line).unwrap();
        assert_eq!(frame["sections"][0]["values"], json!(codes));
        assert_eq!(frame["sections"][1]["values"], json!(bits));
    }
}
