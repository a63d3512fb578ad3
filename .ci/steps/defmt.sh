#!/usr/bin/env bash
# Runs the Rust firmware under QEMU and decodes its log, then checks that every type can be logged.
set -euo pipefail
source .ci/cross.sh

target=thumbv7em-none-eabihf
need_targets $target
need_qemu_system_arm
workspace=(--quiet --locked --manifest-path tests/firmware/rust/Cargo.toml --target-dir target)
for_firmware=(--profile bare --target "$target")
firmware=target/$target/bare/logger
export DEFMT_LOG=info

cargo clippy "${workspace[@]}" -p logger "${for_firmware[@]}" -- -D warnings
cargo clippy "${workspace[@]}" -p defmt-log -- -D warnings
cargo build "${workspace[@]}" -p logger "${for_firmware[@]}"
run_cortex_m mps2-an386 $firmware >$firmware.log
cargo run "${workspace[@]}" -p defmt-log -- $firmware $firmware.log | tee $firmware.txt
diff tests/firmware/rust/logger/expected.log $firmware.txt

# Rustdoc lists the public types, so one that is added later is checked too.
cargo doc "${workspace[@]}" -p logger -p kdi-core --lib --no-deps "${for_firmware[@]}"
cd target/$target/doc/kdi_core
mapfile -t pages < <(grep -oE '[a-z_/]*(struct|enum)\.[A-Za-z0-9]+\.html' all.html)
((${#pages[@]} > 0))
if grep --files-without-match 'id="impl-Format-for-' "${pages[@]}" | grep .; then
    echo "These public types do not implement defmt::Format." >&2
    exit 1
fi
echo "All ${#pages[@]} public types implement defmt::Format."
