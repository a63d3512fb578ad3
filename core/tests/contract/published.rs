//! Checks against Keyvast's own files, in the folder that `KDI_SHARED` names.

use kdi_core::command::MAX_BODY_BYTES;
use kdi_core::contract::*;
use kdi_core::frame::RejectReason;

fn published(version: &str) -> Vec<u8> {
    let shared = std::env::var("KDI_SHARED").expect("KDI_SHARED names the published files");
    std::fs::read(format!("{shared}/kdi-{version}/descriptor.json")).unwrap()
}

#[test]
#[ignore = "reads the published descriptor"]
fn the_built_in_table_is_the_published_descriptor() {
    let bytes = published("0.7");
    assert_eq!(Descriptor::parse(&bytes).unwrap(), BUILT_IN);

    let json: serde_json::Value = serde_json::from_slice(&bytes).unwrap();
    let mut host_errors = HostErrorToken::ALL.map(HostErrorToken::name);
    host_errors.sort_unstable();
    assert!(
        json["host_errors"]
            .as_object()
            .unwrap()
            .keys()
            .eq(host_errors)
    );
    let rejects = serde_json::json!(RejectReason::ALL.map(RejectReason::token));
    assert_eq!(json["streams"]["samples"]["reject_tokens"], rejects);
    let response = &json["bindings"]["usb3"]["message"]["response"];
    assert_eq!(response["max_body_bytes"], MAX_BODY_BYTES);
}

#[test]
#[ignore = "reads the published descriptor"]
fn contract_0_4_has_no_rate_control_and_an_older_unlock() {
    let bytes = published("0.4");
    let old = Descriptor::parse(&bytes).unwrap();
    assert_eq!(old.version, Version { major: 0, minor: 4 });
    assert_eq!((old.board_id, old.console), (None, Some(CONSOLE)));
    assert_eq!(old.streams(), BUILT_IN.streams());
    assert_eq!(old.capability("rate_control"), None);
    let absent = BUILT_IN
        .registers()
        .iter()
        .filter(|now| old.register(now.name) != Some(now));
    let absent: Vec<_> = absent.map(|register| register.name).collect();
    assert_eq!(
        absent,
        [
            "miso_delay",
            "rate_md",
            "rate_apply",
            "rate_ready",
            "quiesce"
        ]
    );
    assert_eq!(old.commands().len(), 9);
    let unlock = old.command("sys.unlock").unwrap();
    let kinds: Vec<_> = unlock.args.iter().map(|arg| arg.kind).collect();
    assert_eq!(kinds, [ArgType::Other("obj"), ArgType::Hex { bytes: None }]);
}
