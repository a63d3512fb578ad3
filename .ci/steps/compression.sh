# Compression: the format's page, the rivals' ratios, C and C++, and the readers' tests again.
built=$(dirname "$KDI")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export KDI_DISCOVERY_DIR=$work/discovery

# A decoder written from docs/compression.md reads the first files, and what is written today.
"$KDI" compress vectors/capture.kdi "$work/today.kdz"
for file in host/tests/record/version-2/*.kdz "$work/today.kdz"; do
    python tests/readers/kdz.py "$file" "$work/plain"
    "$KDI" decompress "$file" - | cmp - "$work/plain"
done

python tests/readers/compression_bench.py "$KDI" "$KDI_SHARED/real" ratios

flags=(-g -Wall -Wextra -Wpedantic -Werror -Iinclude -Itests/c -fsanitize=address,undefined
    -fno-sanitize-recover=all -L"$built" -lkdi -Wl,-rpath,"$built")
cc -std=c99 tests/c/compress.c "${flags[@]}" -o "$work/from-c"
c++ -std=c++17 tests/c/compress.cpp "${flags[@]}" -o "$work/from-c++"
for test in from-c from-c++; do
    timeout 120 "$work/$test" host/tests/record/version-1 "$work"
done

export KDI_TEST_COMPRESSED=1
cargo test --quiet --workspace --test export
cargo test --quiet --workspace --test record -- inspect channels
