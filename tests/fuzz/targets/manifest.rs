//! Manifests of both kinds. What is accepted means what it says, and passes only the right image.
#![no_main]

use kdi::manifest::{Manifest, ReleaseManifest};
use libfuzzer_sys::fuzz_target;
use serde_json::json;

/// The SHA-256 of "abc".
const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

fuzz_target!(|text: &str| {
    let Ok(manifest) = Manifest::parse(text) else {
        return assert!(ReleaseManifest::parse(text).is_err());
    };
    let hex = |bytes: [u8; 32]| bytes.map(|byte| format!("{byte:02x}")).concat();
    let rewritten = match &manifest {
        Manifest::Release(release) => {
            let is_abc = release.size == 3 && hex(release.sha256) == ABC;
            assert_eq!(
                release.judge(b"abc").is_ok(),
                is_abc && release.contract.major == 0
            );
            json!({
                "file": release.file, "url": release.url, "size": release.size,
                "sha256": hex(release.sha256), "contract": release.contract.to_string(),
                "gateware_sha": format!("{:08x}", release.gateware_sha),
            })
        }
        Manifest::Bundle(bundle) => {
            assert!(ReleaseManifest::parse(text).is_err() && !bundle.artifacts.is_empty());
            let files = bundle.artifacts.iter().map(|file| {
                let checksum = format!("sha256:{}", hex(file.sha256));
                json!({"name": file.name, "size": file.size, "checksum": checksum})
            });
            let (kdi, files) = (bundle.contract.to_string(), files.collect::<Vec<_>>());
            json!({"schema": "keyvast.instrument/1", "kdi": kdi, "artifacts": files})
        }
    };
    assert_eq!(Manifest::parse(&rewritten.to_string()).unwrap(), manifest);
});
