//! `recording.json`. What is accepted has a usable scale, and reads back the same once written.
#![no_main]

use kdi::recording::Metadata;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    let Ok(metadata) = Metadata::parse(bytes) else {
        return;
    };
    let scale = metadata.scale.amplifier_microvolts;
    assert!(scale.is_finite() && scale > 0.0);
    let written = serde_json::to_vec(&metadata).unwrap();
    assert_eq!(Metadata::parse(&written).unwrap(), metadata);
});
