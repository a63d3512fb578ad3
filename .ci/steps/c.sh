# libkdi from C and C++: the header, the ABI, the vectors, and tests/c under the sanitizers and
# under Valgrind, which also sees inside the library.
built=$(dirname "$KDI")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
strict=(-Wall -Wextra -Wpedantic -Werror -Iinclude -Itests/c)
libraries=(-L"$built" -lkdi -Wl,-rpath,"$built" -pthread -lsodium)

# same WHAT FILE REMEDY: fails unless the standard input equals FILE.
same() {
    diff -u "$2" - || { echo "$1 differs from $2: $3"; return 1; }
}

for part in '' protocol files; do
    cargo run --quiet --locked --manifest-path ffi/header/Cargo.toml --target-dir target $part |
        same "cbindgen's output" "include/kdi${part:+_$part}.h" "see ffi/header/src/main.rs"
    cc -std=c99 "${strict[@]}" -fsyntax-only -x c "include/kdi${part:+_$part}.h"
done

# As CMake builds it, without the features that the rest of the workspace turns on.
cargo clippy --quiet --locked -p kdi-ffi -- -D warnings
cargo clippy --quiet --locked -p kdi-ffi --no-default-features --features host -- -D warnings
cargo clippy --quiet --locked --manifest-path ffi/header/Cargo.toml --target-dir target -- -D warnings

python3 tests/c/from_header.py names >"$work/declared"
nm --dynamic --defined-only --format=just-symbols "$built/libkdi.so" | LC_ALL=C sort |
    same "What the library exports" "$work/declared" "export only what kdi.h declares"
readelf --dynamic "$built/libkdi.so" |
    grep -F "soname: [libkdi.so.$(sed -n 's/^#define KDI_ABI //p' include/kdi.h)]"

python3 tests/c/from_header.py abi >"$work/abi.c"
for compiler in "cc -std=c99" "c++ -std=c++17 -x c++"; do
    $compiler "${strict[@]}" -Wconversion "$work/abi.c" "${libraries[@]}" -o "$work/abi"
    "$work/abi" | same "The ABI" tests/c/abi.txt \
        "record an addition there, but raise KDI_ABI for anything that moves, changes or goes"
done
echo '#include <kdi.hpp>' | c++ -std=c++20 "${strict[@]}" -Wconversion -Wshadow -fsyntax-only -x c++ -
cc "${strict[@]}" -fsyntax-only tests/interfaces/jobs.c
python3 tests/c/from_header.py nulls >"$work/nulls.c"

# suite NAME COMPILER_FLAGS RUNNER...
suite() {
    local out=$work/$1 flags=$2 source
    shift 2
    mkdir -p "$out/driver"
    cp "$built/libkdi_standin.so" "$out/driver/libokFrontPanel.so"
    "$KDI" sim --truth "$out/truth" --frames 3000 --lanes 0x21 >/dev/null
    for source in tests/c/{vectors,frames,contract,host}.c "$work/nulls.c"; do
        cc -std=c99 -g $flags "${strict[@]}" "$source" "${libraries[@]}" \
            -o "$out/$(basename "$source" .c).test"
    done
    c++ -std=c++17 -g $flags "${strict[@]}" tests/c/wrapper.cpp "${libraries[@]}" -o "$out/wrapper.test"
    c++ -std=c++17 -g $flags "${strict[@]}" tests/c/recording.cpp "${libraries[@]}" -o "$out/recording.test"
    cc -std=c99 -g $flags "${strict[@]}" ffi/examples/slice.c "${libraries[@]}" -o "$out/slice"

    set -- timeout 120 "$@"
    "$@" "$out/vectors.test" "$KDI_SHARED/kdi-0.4/vectors" |
        grep -Fx 'passed: frames 6, streams 1, negatives 20'
    "$@" "$out/vectors.test" vectors | tail -1
    "$@" "$out/frames.test" vectors
    "$@" "$out/contract.test" "$KDI_SHARED/kdi-0.7"
    "$@" "$out/nulls.test" "$out"
    "$@" "$out/host.test" "$out"
    "$@" "$out/wrapper.test" vectors "$out"
    "$@" "$out/recording.test" "$out"
    "$@" "$out/slice" "$out/random" | grep -Fx '2963 samples of 64 channels at 29629.63 Hz, 7 lost'
    echo "tests/c passed under $(basename "$out")"
}

suite sanitizers "-fsanitize=address,undefined -fno-sanitize-recover=all" &
sanitizers=$!
suite valgrind "" valgrind --quiet --error-exitcode=1 --fair-sched=yes --leak-check=full \
    --show-leak-kinds=definite,indirect --errors-for-leak-kinds=definite,indirect &
valgrind=$!
failed=0
wait $sanitizers || failed=1
wait $valgrind || failed=1
exit $failed
