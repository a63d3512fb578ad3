#!/usr/bin/env bash
# Keeps the fuzz targets compiling. tests/fuzz/run runs them.
set -euo pipefail
cargo clippy --locked --manifest-path tests/fuzz/Cargo.toml --target-dir target --no-default-features -- -D warnings
