# Filters beside SciPy, detection beside SpikeInterface, both through C++, and the closed loop.
built=$(dirname "$KDI")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export KDI_DISCOVERY_DIR=$work
flags=(-Wall -Wextra -Wpedantic -Werror -Iinclude -Itests/c -fsanitize=address,undefined
    -fno-sanitize-recover=all -L"$built" -lkdi -Wl,-rpath,"$built" -pthread)

c++ -std=c++17 tests/c/source.cpp "${flags[@]}" -o "$work/source"
"$KDI" record "$work/shared" --device sim:speed=max,shared=100uV,drop=3000+100 --lanes 0x3 \
    --seconds 0.3 >/dev/null || [ $? = 3 ]
timeout 120 "$work/source" "$work/shared"

# The first channel of the simulator fires 7 times a second.
cc -std=c99 ffi/examples/closed_loop.c "${flags[@]}" -o "$work/closed_loop"
timeout 120 "$work/closed_loop" sim:dead=0xfffffffc "$work/loop" 1 | tee "$work/said"
grep -qx '[5-9] pulses' "$work/said"
"$KDI" inspect "$work/loop" >/dev/null

python tests/readers/filters.py
python tests/readers/spikes_accuracy.py
