//! What people do to a folder while it is being recorded to.

use std::fs;
use std::path::{Path, PathBuf};

use kdi::Device;
use kdi::recording::{RecordOptions, Recorder};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::experiment::endless;
use crate::recorder::{new_folder, options, record, simulated};
use crate::support::{PATIENCE, message, report_on, wait_until};

fn under_way() -> (TempDir, PathBuf, Device, Recorder) {
    under_way_with(&endless())
}

fn under_way_with(options: &RecordOptions) -> (TempDir, PathBuf, Device, Recorder) {
    let (root, folder) = new_folder();
    let (_, device) = simulated("");
    let recorder = Recorder::start(&device, &folder, options).unwrap();
    wait_until(|| recorder.status().frames > 0);
    (root, folder, device, recorder)
}

fn description(folder: &Path) -> Value {
    serde_json::from_slice(&fs::read(folder.join("recording.json")).unwrap()).unwrap()
}

#[test]
fn removing_a_stream_or_the_folder_ends_it_with_an_error_that_claims_only_what_is_left() {
    for (name, said) in [
        ("", "is lost"),
        ("samples.kdi", "is lost"),
        ("digital.kdi", "s kept"),
    ] {
        let (_root, folder, _device, recorder) = under_way();
        match name {
            "" => wait_until(|| fs::remove_dir_all(&folder).is_ok()),
            _ => fs::remove_file(folder.join(name)).unwrap(),
        }
        assert!(recorder.wait(PATIENCE));
        let error = message(&recorder.finish().unwrap_err());
        assert!(
            error.contains("was removed") && error.contains(said),
            "{error}"
        );
        assert_eq!(folder.exists(), !name.is_empty());
    }
}

#[test]
fn a_recording_that_takes_the_name_of_a_removed_or_renamed_one_is_not_touched() {
    for is_renamed in [true, false] {
        let (root, folder, _device, recorder) = under_way();
        let renamed = root.path().join("renamed");
        match is_renamed {
            true => fs::rename(&folder, &renamed).unwrap(),
            false => wait_until(|| fs::remove_dir_all(&folder).is_ok()),
        }
        let other = record(&simulated("speed=max").1, &folder, &options()).unwrap();
        if is_renamed {
            wait_until(|| recorder.folder().ends_with("renamed"));
            recorder.mark("after").unwrap();
            let report = recorder.finish().unwrap();
            assert!(!report.is_damaged() && report.marks.len() == 1);
            assert_eq!(json!(report), json!(report_on(&renamed)));
        } else {
            assert!(recorder.finish().is_err());
        }
        assert_eq!(json!(other), json!(report_on(&folder)));
    }
}

#[test]
fn keys_added_to_the_description_meanwhile_are_kept() {
    let (_root, folder, _device, recorder) = under_way();
    let mut edited = description(&folder);
    edited["note"] = json!({"by": "me"});
    edited["device"]["room"] = json!(12);
    fs::write(
        folder.join("recording.json"),
        format!("\u{feff}{edited:#}").replace('\n', "\r\n"),
    )
    .unwrap();
    recorder.finish().unwrap();
    let kept = description(&folder);
    assert_eq!(
        (&kept["note"], &kept["device"]["room"]),
        (&edited["note"], &json!(12))
    );
    assert!(kept["end"].is_object() && !report_on(&folder).is_damaged());
}

#[test]
fn a_description_that_was_spoilt_is_set_aside() {
    let (_root, folder, _device, recorder) = under_way();
    fs::write(folder.join("recording.json"), "{ my note").unwrap();
    recorder.stop();
    assert!(recorder.wait(PATIENCE) && recorder.warnings()[0].contains("recording.json.edited"));
    assert_eq!(
        fs::read(folder.join("recording.json.edited")).unwrap(),
        b"{ my note"
    );
    assert!(!report_on(&folder).is_damaged());
}

#[test]
fn the_small_files_are_written_again_if_removed_and_followed_if_replaced() {
    for compress in [false, true] {
        let (root, folder, _device, recorder) = under_way_with(&RecordOptions {
            compress,
            ..endless()
        });
        recorder.mark("frist").unwrap();
        let names = ["recording.json", "marks.jsonl", "clock.jsonl"];
        names
            .iter()
            .for_each(|name| fs::remove_file(folder.join(name)).unwrap());
        wait_until(|| names.iter().all(|name| folder.join(name).exists()));
        recorder.mark("second").unwrap();

        let (marks, draft) = (folder.join("marks.jsonl"), root.path().join("draft"));
        fs::write(
            &draft,
            fs::read_to_string(&marks)
                .unwrap()
                .replace("frist", "first"),
        )
        .unwrap();
        fs::rename(draft, marks).unwrap();
        recorder.mark("third").unwrap();
        let marks = recorder.finish().unwrap().marks;
        let mut texts = Vec::from_iter(marks.iter().map(|placed| &*placed.mark.text));
        texts.sort_unstable();
        assert_eq!(texts, ["first", "second", "third"]);
    }
}
