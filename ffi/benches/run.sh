#!/usr/bin/env bash
# Times the same loops written in Rust, in C and in C++.
set -euo pipefail
cd "$(dirname "$0")/../.."
cargo build --release --workspace
built=$(realpath "${CARGO_TARGET_DIR:-target}/release")
flags=(-O2 -fPIC -shared -Wall -Wextra -Werror -Iinclude -L"$built" -lkdi -Wl,-rpath,"$built")
cc ffi/benches/loops.c "${flags[@]}" -o "$built/loops_c.so"
c++ -std=c++17 ffi/benches/loops.cpp "${flags[@]}" -o "$built/loops_cpp.so"
KDI_LOOPS=$built cargo bench --workspace --bench languages
