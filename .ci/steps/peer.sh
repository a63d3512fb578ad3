#!/usr/bin/env bash
# The tests that run beside the vendor's crate, and the lints of the benchmarks that do.
set -euo pipefail
# In the workspace's folder, this slower build of the stand-in would replace the one that tests load.
peer=(--locked --ignore-rust-version --manifest-path tests/peer/Cargo.toml --target-dir target/peer)
cargo clippy "${peer[@]}" --all-targets -- -D warnings
cargo test "${peer[@]}" --test '*'
