use std::fs;

use kdi::manifest::*;
use serde_json::{Value, json};
use tempfile::TempDir;

/// The SHA-256 of "abc", from FIPS 180.
const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

pub fn release() -> Value {
    json!({
        "file": "image.bit", "url": "https://example.org/image.bit", "size": 3, "sha256": ABC,
        "contract": "0.5", "gateware_sha": "0467bbf3",
    })
}

pub fn bundle(names: &[&str]) -> Value {
    let artifact = |name| json!({"name": name, "size": 3, "checksum": format!("sha256:{ABC}")});
    let artifacts: Value = names.iter().map(artifact).collect();
    json!({"schema": "keyvast.instrument/1", "kdi": "0.7", "artifacts": artifacts})
}

/// A folder with this manifest and a good `image.bit`.
pub fn folder(manifest: &Value) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("manifest.json"), manifest.to_string()).unwrap();
    fs::write(folder.path().join("image.bit"), "abc").unwrap();
    folder
}

fn with(key: &str, value: impl Into<Value>) -> Value {
    let mut manifest = release();
    manifest[key] = value.into();
    manifest
}

fn parse(manifest: &Value) -> Result<ReleaseManifest, ManifestError> {
    ReleaseManifest::parse(&manifest.to_string())
}

#[test]
fn a_wrong_size_hash_or_major_is_refused() {
    let manifest = parse(&release()).unwrap();
    assert_eq!(manifest.gateware_sha, 0x0467_bbf3);
    manifest.judge(b"abc").unwrap();
    assert!(matches!(
        manifest.judge(b"ab"),
        Err(ManifestError::WrongSize { found: 2, .. })
    ));
    assert!(matches!(
        manifest.judge(b"abd"),
        Err(ManifestError::WrongHash { .. })
    ));
    parse(&with("contract", "0.99"))
        .unwrap()
        .judge(b"abc")
        .unwrap();

    let next_major = with("contract", "1.0");
    let verdict = parse(&next_major).unwrap().judge(b"abc");
    assert!(matches!(verdict, Err(ManifestError::WrongMajor { .. })));
    assert!(verify(folder(&next_major)).unwrap()[0].result.is_err());
}

#[test]
fn a_bom_crlf_capitals_and_new_keys_change_nothing() {
    let mut manifest = with("sha256", ABC.to_uppercase());
    manifest["gateware_sha"] = "0467BBF3".into();
    manifest["signed_by"] = json!({"key": [1]});
    let saved = format!("\u{feff}{manifest:#}\n").replace('\n', "\r\n");
    assert_eq!(
        ReleaseManifest::parse(&saved).unwrap(),
        parse(&release()).unwrap()
    );
}

#[test]
fn a_malformed_or_missing_value_is_named() {
    let bad = [
        ("sha256", &ABC[1..]),
        ("contract", "0.5.0"),
        ("gateware_sha", "+467bbf3"),
    ];
    for (key, value) in bad {
        assert!(
            parse(&with(key, value))
                .unwrap_err()
                .to_string()
                .contains(key)
        );
    }
    for key in ["file", "size", "sha256", "contract", "gateware_sha"] {
        let mut manifest = release();
        manifest.as_object_mut().unwrap().remove(key);
        let Err(ManifestError::Json(cause)) = parse(&manifest) else {
            panic!("{key} is required")
        };
        assert!(cause.to_string().contains(key));
    }
    assert!(matches!(
        parse(&bundle(&["a"])),
        Err(ManifestError::NotARelease)
    ));
    assert!(Manifest::parse(&bundle(&[]).to_string()).is_err());
}

#[test]
fn load_gives_the_image_only_if_it_passes() {
    let folder = folder(&release());
    assert_eq!(
        ReleaseManifest::load(folder.path().join("manifest.json"))
            .unwrap()
            .1,
        b"abc"
    );
    fs::write(folder.path().join("image.bit"), "abd").unwrap();
    assert!(matches!(
        ReleaseManifest::load(&folder),
        Err(ManifestError::WrongHash { .. })
    ));
}

#[test]
fn each_file_of_a_bundle_gets_its_own_verdict() {
    let folder = folder(&bundle(&[
        "absent",
        "image.bit",
        "inner/good",
        "inner",
        "changed",
    ]));
    fs::create_dir(folder.path().join("inner")).unwrap();
    fs::write(folder.path().join("inner/good"), "abc").unwrap();
    fs::write(folder.path().join("changed"), "abd").unwrap();
    let results: Vec<_> = verify(&folder)
        .unwrap()
        .into_iter()
        .map(|check| check.result)
        .collect();
    assert!(matches!(
        results[..],
        [
            Err(ManifestError::File(FileError::Missing(_))),
            Ok(()),
            Ok(()),
            Err(ManifestError::File(FileError::NotAFile(_))),
            Err(ManifestError::WrongHash { .. }),
        ]
    ));
}

#[test]
fn a_name_cannot_leave_the_folder() {
    let outer = folder(&release());
    let (inner, target) = (outer.path().join("inner"), outer.path().join("image.bit"));
    fs::create_dir(&inner).unwrap();
    let names = [
        "../image.bit",
        "..\\image.bit",
        "C:image.bit",
        "",
        target.to_str().unwrap(),
    ];
    #[cfg(unix)]
    std::os::unix::fs::symlink(&target, inner.join("link")).unwrap();
    for name in names.into_iter().chain(cfg!(unix).then_some("link")) {
        fs::write(inner.join("manifest.json"), with("file", name).to_string()).unwrap();
        let checked = verify(&inner).unwrap().remove(0).result;
        for result in [checked, ReleaseManifest::load(&inner).map(drop)] {
            assert!(
                matches!(result, Err(ManifestError::File(FileError::Outside(_)))),
                "{name}"
            );
        }
    }
}

#[test]
fn manifests_and_images_are_limited_in_size() {
    let huge = folder(&with("size", MAX_IMAGE_BYTES + 1));
    assert!(matches!(
        ReleaseManifest::load(&huge),
        Err(ManifestError::ImageTooLarge { .. })
    ));
    let long = folder(&with("url", " ".repeat(MAX_MANIFEST_BYTES)));
    assert!(matches!(verify(&long), Err(ManifestError::TooLarge)));
    let deep = format!(r#"{{"artifacts":{}"#, "[".repeat(MAX_MANIFEST_BYTES / 2));
    assert!(matches!(
        Manifest::parse(&deep),
        Err(ManifestError::Json(_))
    ));
}
