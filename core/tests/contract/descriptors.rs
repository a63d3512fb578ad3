use kdi_core::contract::*;
use serde_json::{Value, json};

/// A made-up newer minor, with additions at every level.
const NEWER: &str = include_str!("descriptor.json");

fn problem(text: impl AsRef<[u8]>) -> Option<Problem> {
    Descriptor::parse(text.as_ref())
        .err()
        .map(|error| error.problem)
}

fn edited(edit: impl FnOnce(&mut Value)) -> String {
    let mut json = serde_json::from_str(NEWER).unwrap();
    edit(&mut json);
    json.to_string()
}

#[test]
fn a_newer_minor_gives_its_facts_and_its_novelties_are_passed_over() {
    let descriptor = Descriptor::parse(NEWER.as_bytes()).unwrap();
    assert_eq!(
        descriptor.version,
        Version {
            major: 0,
            minor: 12
        }
    );
    assert_eq!(
        (descriptor.vendor, descriptor.compatible),
        ("acme", "acme-rig")
    );
    assert_eq!(
        (descriptor.ready_timeout_ms, descriptor.read_alignment),
        (250, 32)
    );
    assert_eq!(descriptor.capability("teleport").unwrap().bit, 31);
    assert!(!descriptor.error("too_hot").unwrap().retryable);
    let masks = descriptor
        .registers()
        .iter()
        .map(|register| register.endpoint.map(Endpoint::mask));
    assert!(masks.eq([Some(u32::MAX), Some(1 << 31), Some(0xf_fff0), None]));
    assert_eq!(
        descriptor.console.unwrap().rx_push.to_string(),
        "triggerin:0x41.3"
    );
    let [samples] = descriptor.streams() else {
        panic!("only one stream is implemented")
    };
    assert_eq!(samples.endpoint.unwrap().kind, EndpointKind::BlockPipeOut);

    assert!(descriptor.command("fan.stop").unwrap().args.is_empty());
    let set = descriptor.command("fan.set").unwrap();
    assert_eq!(
        (set.tier, set.is_read_only(), set.deadline_ms()),
        ("service", false, 5000)
    );
    assert!(set.returns.iter().eq(["rpm", "blades"]));
    let args: Vec<_> = set.args.iter().collect();
    assert_eq!(args[0].kind.to_string(), "one of slow, fast");
    assert_eq!(
        (args[1].kind, args[2].kind),
        (ArgType::Hex { bytes: Some(2) }, ArgType::Other("f32"))
    );
    let kind = ArgType::Integer {
        min: 10,
        max: 65535,
    };
    assert_eq!(
        args[3],
        Arg {
            name: "rpm",
            kind,
            optional: true,
            default: Some(900)
        }
    );
}

#[test]
fn a_bom_crlf_or_terminator_changes_nothing() {
    let saved = format!("\u{feff}{}\0", NEWER.replace('\n', "\r\n"));
    assert_eq!(
        Descriptor::parse(saved.as_bytes()),
        Descriptor::parse(NEWER.as_bytes())
    );
}

#[test]
fn key_order_does_not_matter() {
    let sorted = edited(|_| {});
    let [sorted, original] =
        [&*sorted, NEWER].map(|text| Descriptor::parse(text.as_bytes()).unwrap());
    assert_eq!(sorted.registers(), original.registers());
    assert_eq!(sorted.streams(), original.streams());
    assert_eq!(sorted.commands()[1].args, original.commands()[1].args);
}

#[test]
fn each_key_that_the_schema_requires_is_named_when_missing() {
    let required = "kdi device caps cap_gates errors host_errors identity_registers \
                    fastpath_registers ready_timeout_ms streams commands bindings";
    for key in required.split(' ') {
        let text = edited(|json| drop(json.as_object_mut().unwrap().remove(key).unwrap()));
        assert_eq!(problem(text), Some(Problem::Missing(key)));
    }
}

#[test]
fn a_descriptor_without_usb3_has_no_endpoints() {
    let text = edited(|json| json["bindings"] = json!({}));
    let descriptor = Descriptor::parse(text.as_bytes()).unwrap();
    assert_eq!(
        (descriptor.console, descriptor.endpoint("caps")),
        (None, None)
    );
}

#[test]
fn a_bad_value_is_refused_with_its_key_and_offset() {
    let major = Problem::Unsupported(Version { major: 1, minor: 0 });
    for (good, bad, expected) in [
        (r#""0.12""#, r#""1.0""#, major),
        (r#""0.12""#, "0.12", Problem::Invalid("kdi")),
        (
            r#""wirein:0x05.31""#,
            r#""wirein:0x05.32""#,
            Problem::Invalid("reg"),
        ),
        (
            r#""wireout:0x2A""#,
            r#""okPipeOut:0xa5""#,
            Problem::Invalid("reg"),
        ),
        (
            r#""okBTPipeOut:0xa7""#,
            r#""wirein:0x07""#,
            Problem::Invalid("stream"),
        ),
        (
            r#""teleport""#,
            r#""clean_frame""#,
            Problem::Duplicate("caps"),
        ),
        (r#""teleport""#, r#""tele port""#, Problem::Invalid("caps")),
        ("250,", "-250,", Problem::Invalid("ready_timeout_ms")),
        ("32,", "0,", Problem::Invalid("read_alignment")),
        ("null", "nil", Problem::NotJson),
    ] {
        let error = Descriptor::parse(NEWER.replacen(good, bad, 1).as_bytes()).unwrap_err();
        assert_eq!(
            (error.problem, Some(error.offset)),
            (expected, NEWER.find(good)),
            "{bad}"
        );
    }
    let twice = NEWER.replace(r#""fan": "#, r#""caps": "wireout:0x20", "fan": "#);
    assert_eq!(problem(twice), Some(Problem::Duplicate("reg")));
    assert_eq!(
        problem(NEWER.replace(r#""min": 10"#, r#""min": 65536"#)),
        Some(Problem::Invalid("args"))
    );
    assert_eq!(problem(b"\xff\xfe{\0}\0"), Some(Problem::NotJson));
}

#[test]
fn every_truncation_is_refused() {
    for length in 0..NEWER.trim_end().len() {
        assert_eq!(problem(&NEWER[..length]), Some(Problem::NotJson));
    }
}

#[test]
fn size_depth_and_entries_are_limited() {
    let padded = |bytes| NEWER.to_owned() + &" ".repeat(bytes - NEWER.len());
    assert_eq!(problem(padded(MAX_DESCRIPTOR_BYTES)), None);
    assert_eq!(
        problem(padded(MAX_DESCRIPTOR_BYTES + 1)),
        Some(Problem::TooLarge)
    );
    assert_eq!(
        problem("[".repeat(MAX_DESCRIPTOR_BYTES)),
        Some(Problem::TooDeep)
    );

    let commands = |count| {
        let command = |n| json!({"name": format!("c{n}"), "safety": "ro"});
        edited(|json| json["commands"] = (0..count).map(command).collect())
    };
    assert_eq!(problem(commands(MAX_ENTRIES)), None);
    assert_eq!(
        problem(commands(MAX_ENTRIES + 1)),
        Some(Problem::TooMany("commands"))
    );
}
