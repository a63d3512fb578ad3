# Links, the logger, `attach`, a bare image and exports, from C and C++, under the sanitizers.
built=$(dirname "$KDI")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export KDI_DISCOVERY_DIR=$work
flags=(-g -Wall -Wextra -Wpedantic -Werror -Iinclude -Itests/c -fsanitize=address,undefined
    -fno-sanitize-recover=all -L"$built" -lkdi -Wl,-rpath,"$built" -pthread)

cp "$built/libkdi_standin.so" "$work/libokFrontPanel.so"
cc -std=c99 tests/c/links.c "${flags[@]}" -o "$work/links"
c++ -std=c++17 tests/c/links.cpp "${flags[@]}" -o "$work/links++"
for test in links links++; do
    KDI_DRIVER_DIR=$work KDI_STANDIN=blank,flashed_sha=0123abcd timeout 120 "$work/$test"
done

# Polling allocates nothing, and the source plugin changes its lanes and survives an unplug.
cc -std=c99 tests/c/polling.c "${flags[@]}" -fno-sanitize=all -o "$work/polling"
timeout 120 "$work/polling"
c++ -std=c++17 ffi/examples/source_plugin.cpp "${flags[@]}" -o "$work/source_plugin"
timeout 120 "$work/source_plugin" sim:unplug=2s | tr '\n' '|' |
    grep -E '^32 channels.*\|128 channels.*unplug.*disconnected.*\|128 channels[^|]*\|reconnected\|$'

c++ -std=c++17 tests/c/export.cpp "${flags[@]}" -o "$work/export"
timeout 120 "$work/export" "$work"
