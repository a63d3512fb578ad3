# libkdi from C and C++.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cargo run --quiet --locked --manifest-path ffi/header/Cargo.toml --target-dir target |
    diff -u include/kdi.h - || { echo "include/kdi.h is stale: see ffi/header/src/main.rs"; exit 1; }

cc -std=c99 -Wall -Wextra -Wpedantic -Werror -Iinclude tests/c/vectors.c -o "$work/vectors" \
    -Ltarget/release -lkdi -Wl,-rpath,"$PWD/target/release"
"$work/vectors" "$KDI_SHARED/kdi-0.4/vectors" | grep -Fx 'passed: frames 6, streams 1, negatives 20'
"$work/vectors" vectors | tail -1
