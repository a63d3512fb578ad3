//! Keeps docs/conformance.md true.

use std::path::Path;
use std::{env, fs};

use serde_json::Value;

fn read(path: &str) -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    fs::read_to_string(root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

#[test]
fn every_test_that_the_table_names_exists() {
    let page = read("docs/conformance.md");
    let names = page
        .split('`')
        .skip(1)
        .step_by(2)
        .map(|code| Vec::from_iter(code.split("::")));
    let mut count = 0;
    for name in names {
        let [binary, module, test] = name[..] else {
            continue;
        };
        let package = if binary == "device" { "host" } else { "core" };
        let source = read(&format!("{package}/tests/{binary}/{module}.rs"));
        let runs = source.contains(&format!("\n    {test},\n"))
            || source.contains(&format!("]\nfn {test}()"));
        assert!(runs, "{name:?} is not a test");
        count += 1;
    }
    assert!(count > 60);
}

#[test]
#[ignore = "reads $KDI_SHARED"]
fn published_invariants_are_all_in_the_table() {
    let path = format!(
        "{}/kdi-0.7/descriptor.json",
        env::var("KDI_SHARED").unwrap()
    );
    let descriptor: Value = serde_json::from_str(&read(&path)).unwrap();
    let page = read("docs/conformance.md");
    for stream in ["samples", "digital"] {
        for invariant in descriptor["streams"][stream]["invariants"]
            .as_array()
            .unwrap()
        {
            let id = invariant["id"].as_str().unwrap();
            assert!(page.contains(&format!("\n| `{id}` | `")), "{id}");
        }
    }
}
