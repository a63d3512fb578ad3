//! The host's modules import only those above them in the table of docs/architecture.md.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::root;

/// Each module's row in the table.
fn layers() -> BTreeMap<String, usize> {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let table = page
        .split("| module | job |")
        .nth(1)
        .unwrap()
        .split("\n\n")
        .next();
    let mut layers = BTreeMap::new();
    for (row, line) in table.unwrap().lines().skip(2).enumerate() {
        let names = line
            .split('|')
            .nth(1)
            .unwrap()
            .split('`')
            .skip(1)
            .step_by(2);
        layers.extend(names.map(|name| (name.to_owned(), row)));
    }
    layers
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) => {
            Vec::from_iter((path.extension() == Some("rs".as_ref())).then(|| path.to_owned()))
        }
    }
}

/// The first name of each path from the crate's root in `code`, without comments and unit tests.
fn imports(code: &str) -> Vec<String> {
    let code = code.split("\nmod tests {").next().unwrap().lines();
    let code = String::from_iter(code.filter(|line| !line.trim_start().starts_with("//")));
    let name = |path: &str| {
        path.trim_start()
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
            .map(String::from)
    };
    let paths = code
        .split("crate::")
        .skip(1)
        .flat_map(|rest| match rest.strip_prefix('{') {
            Some(list) => list.split(';').next().unwrap().split(',').collect(),
            None => vec![rest],
        });
    paths.filter_map(name).collect()
}

/// The module that the crate's root takes a name from.
fn home(name: &str) -> &str {
    match name {
        "Error" | "ErrorKind" | "explain" => "error",
        "Progress" | "unwatched" => "progress",
        "ReleaseManifest" => "manifest",
        "Device" => "device",
        "Lanes" | "Reader" | "Settings" => "acquire",
        module => module,
    }
}

#[test]
fn no_module_imports_one_below_it() {
    let (layers, src) = (layers(), root().join("host/src"));
    let (mut upward, mut checked) = (Vec::new(), 0);
    for path in sources(&src) {
        let top = path.strip_prefix(&src).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "docs", "bin"].contains(&module) {
            continue;
        }
        let own = layers
            .get(module)
            .unwrap_or_else(|| panic!("add `{module}` to the table"));
        for name in imports(&fs::read_to_string(&path).unwrap()) {
            checked += 1;
            if home(&name) != module && layers.get(home(&name)).is_some_and(|row| row >= own) {
                upward.push(format!("{} imports {name}", path.display()));
            }
        }
    }
    assert!(checked > 100 && upward.is_empty(), "{upward:#?}");
    for module in layers.keys() {
        let path = src.join(module);
        assert!(
            path.exists() || path.with_extension("rs").exists(),
            "{module} is gone"
        );
    }
}

#[test]
fn every_form_of_import_is_seen() {
    let code = "use crate::a::B;\nuse crate::{c, Device};\n/// crate::no\nfn f() { crate::d::g() }";
    assert_eq!(imports(code), ["a", "c", "Device", "d"]);
}
