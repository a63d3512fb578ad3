//! Runs the shell examples of the manual: each `$ ` line of each `console` block, a page at a time.
#![cfg(all(unix, feature = "cli", feature = "sim", feature = "hdf5"))]

mod layers;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(root().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.chain([root().join("README.md")]).collect()
}

fn commands(page: &str) -> impl Iterator<Item = &str> {
    let blocks = page
        .split("```console\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap());
    blocks
        .flat_map(str::lines)
        .filter_map(|line| line.strip_prefix("$ "))
}

/// A command must exit 0, unless a comment on its line says that it `exits 3`.
fn run_page(page: &Path) -> usize {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(root().join("vectors"), folder.path().join("vectors")).unwrap();
    let binaries = Path::new(env!("CARGO_BIN_EXE_kdi")).parent().unwrap();
    let text = fs::read_to_string(page).unwrap();
    for command in commands(&text) {
        let output = Command::new("sh")
            .args(["-c", &command.replace("cargo run --release --", "kdi")])
            .env(
                "PATH",
                format!("{}:{}", binaries.display(), env::var("PATH").unwrap()),
            )
            .env("KDI_DISCOVERY_DIR", folder.path().join("discovery"))
            .current_dir(&folder)
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let expected = if command.contains("exits 3") { 3 } else { 0 };
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(
            output.status.code(),
            Some(expected),
            "{}: {command}\n{stderr}",
            page.display()
        );
    }
    commands(&text).count()
}

#[test]
fn every_shell_example_runs() {
    let runs: Vec<_> = pages()
        .into_iter()
        .map(|page| thread::spawn(move || run_page(&page)))
        .collect();
    assert!(
        runs.into_iter()
            .map(|run| run.join().unwrap())
            .sum::<usize>()
            > 0
    );
}

#[test]
fn every_page_with_rust_in_it_is_a_doctest() {
    let doctests = fs::read_to_string(root().join("host/src/docs.rs")).unwrap();
    for page in pages()
        .iter()
        .filter(|page| fs::read_to_string(page).unwrap().contains("```rust"))
    {
        let name = page.file_name().unwrap().to_str().unwrap();
        assert!(
            doctests.contains(&format!("/{name}\"")),
            "add {name} to host/src/docs.rs"
        );
    }
}

#[test]
fn every_c_example_is_an_excerpt_of_a_file_that_is_built() {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let sources: Vec<String> = ["ffi/examples", "tests/c", "tests/firmware"]
        .iter()
        .flat_map(|folder| fs::read_dir(root().join(folder)).unwrap())
        .filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok())
        .map(|source| words(&source))
        .collect();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for block in ["```c\n", "```cpp\n"]
            .iter()
            .flat_map(|fence| text.split(fence).skip(1))
        {
            let example = words(block.split("```").next().unwrap());
            assert!(
                sources.iter().any(|source| source.contains(&example)),
                "{}: {example}",
                page.display()
            );
        }
    }
}

#[test]
fn every_link_between_pages_leads_to_a_file() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let prose: String = text.split("```").step_by(2).collect();
        for rest in prose.split("](").skip(1) {
            let target = rest.split([')', '#']).next().unwrap();
            let exists = page.parent().unwrap().join(target).exists();
            assert!(
                exists || target.starts_with("http"),
                "{}: {target}",
                page.display()
            );
        }
    }
}
