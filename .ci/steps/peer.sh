#!/usr/bin/env bash
# The tests that run beside the vendor's crate, and the lints of the benchmarks that do.
set -euo pipefail
peer=(--locked --ignore-rust-version --manifest-path tests/peer/Cargo.toml --target-dir target)
cargo clippy "${peer[@]}" --all-targets -- -D warnings
cargo test "${peer[@]}" --test '*'
