//! Descriptors. What is accepted is JSON to serde_json too, with the same facts, and usable.
#![no_main]

use kdi::command::{Value, is_word};
use kdi::contract::{ArgType, Descriptor, Endpoint};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    let descriptor = match Descriptor::parse(bytes) {
        Ok(descriptor) => descriptor,
        Err(error) => return assert!(error.offset <= bytes.len(), "{error}"),
    };
    assert!(descriptor.version.is_supported() && descriptor.read_alignment > 0);
    for register in descriptor.registers() {
        assert_eq!(descriptor.register(register.name), Some(register));
        if let Some(endpoint) = register.endpoint {
            assert_eq!(Endpoint::parse(&endpoint.to_string()), Some(endpoint));
            assert_eq!(
                endpoint.insert(0, endpoint.max_value()),
                Some(endpoint.mask())
            );
            assert_eq!(endpoint.mask().count_ones(), u32::from(endpoint.width));
        }
    }
    for arg in descriptor
        .commands()
        .iter()
        .flat_map(|command| command.args.iter())
    {
        match arg.kind {
            ArgType::Integer { min, .. } => assert!(arg.check(Value::Integer(min)).is_ok()),
            ArgType::Enum(words) => assert!(words.iter().all(is_word)),
            _ => assert!(arg.check(Value::Text("a b")).is_err()),
        }
    }

    let text = str::from_utf8(bytes)
        .unwrap()
        .trim_matches(['\u{feff}', '\0']);
    let json: serde_json::Value = match serde_json::from_str(text) {
        Ok(json) => json,
        Err(error) => return assert!(error.to_string().contains("out of range"), "{error}"),
    };
    assert_eq!(json["ready_timeout_ms"], descriptor.ready_timeout_ms);
    let listed = json["commands"].as_array().unwrap();
    assert_eq!(listed.len(), descriptor.commands().len());
    for (command, json) in descriptor.commands().iter().zip(listed) {
        assert_eq!(json["name"], command.name);
        assert_eq!(json["worst_ms"].as_u64(), command.worst_ms.map(u64::from));
    }
    for error in descriptor.errors() {
        assert_eq!(json["errors"][error.name]["retryable"], error.retryable);
    }
});
