#!/usr/bin/env bash
# Runs the tests of the core and of the codec, the NEON kernels among them, on aarch64 under QEMU.
set -euo pipefail
source .ci/cross.sh

target=aarch64-unknown-linux-gnu
need_targets $target
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"

cargo clippy -p kdi-core --target $target -- -D warnings
log=target/aarch64-tests.log
mkdir -p target
cargo test -p kdi-core --tests --target $target | tee $log
# Without this the portable kernel could pass in NEON's place.
grep -q 'aarch64_uses_neon ... ok' $log

cargo test --locked --manifest-path tests/codec/Cargo.toml --target-dir target --lib --target $target \
    -- neon simd | tee $log
grep -q 'aarch64_compresses_with_neon ... ok' $log
