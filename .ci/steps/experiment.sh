# Triggers, marks and metadata from C++, and the example that records, processes and marks at once.
built=$(dirname "$KDI")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
flags=(-std=c++17 -g -Wall -Wextra -Wpedantic -Werror -Iinclude -Itests/c -L"$built" -lkdi
    -Wl,-rpath,"$built" -pthread)

c++ tests/c/experiment.cpp "${flags[@]}" -fsanitize=address,undefined -fno-sanitize-recover=all \
    -o "$work/test"
timeout 120 "$work/test" "$work" host/tests/record/probe.json

c++ ffi/examples/experiment.cpp "${flags[@]}" -o "$work/example"
timeout 120 "$work/example" "$work/closed-loop" sim:dead=0xfffffffc >"$work/said"
grep -Fx '59260 frames recorded, 0 lost' "$work/said"
grep -c ' s: spike$' "$work/said"
"$KDI" meta "$work/closed-loop" | grep -F 'description=threshold crossings'
