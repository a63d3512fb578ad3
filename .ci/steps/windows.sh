#!/usr/bin/env bash
# Cross-builds the DLL and the command for Windows, and runs them under Wine if it is installed.
set -euo pipefail
source .ci/cross.sh

target=x86_64-pc-windows-gnu
need_targets $target
CARGO_PROFILE_DEV_OPT_LEVEL=0 cargo build --quiet --locked --target $target \
    -p kdi-host -p kdi-ffi -p kdi-standin

root=$PWD
built=$root/target/$target/debug
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$built/kdi.exe" "$built/kdi.dll" "$root/vectors/capture.kdi" .
cc=(x86_64-w64-mingw32-gcc -std=c99 -Wall -Wextra -Wpedantic -Werror "-I$root/include")
"${cc[@]}" "$root/ffi/examples/acquire.c" "$built/libkdi.dll.a" -o acquire.exe
"${cc[@]}" "$root/ffi/examples/decode.c" "$built/libkdi.a" -o decode.exe \
    -lws2_32 -luserenv -lntdll -ldbghelp -lbcrypt -ladvapi32

# The DLL exports the header's functions, and nothing else.
grep -hoP '^[^/]*?\Kkdi_(?!panic)\w+(?=\()' "$root"/include/*.h | sort >declared
x86_64-w64-mingw32-objdump -p kdi.dll | sed -n '/^\[Ordinal\/Name/,/^$/s/^\t\[.*\] //p' | sort |
    diff declared -

wine=$(PATH=$PATH:/usr/lib/wine command -v wine64 wine | head -1) || true
if [[ -z $wine ]]; then
    echo "Built for Windows, but not run: Wine is not installed."
    exit 0
fi
export WINEPREFIX=$cross_cache/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
export KDI_DISCOVERY_DIR=discovery
mkdir -p "$WINEPREFIX"
# Left alone, Wine's server ends soon after each program, and one that starts just then fails.
wineserver=$(PATH=$PATH:/usr/lib/wine command -v wineserver64 wineserver | head -1) || true
"$wineserver" --kill || true
"$wineserver" --wait
"$wineserver" --persistent
trap '"$wineserver" --kill; rm -rf "$work"' EXIT
"${cc[@]}" -shared "$root/tests/windows/bcryptprimitives.c" -o bcryptprimitives.dll

windows() {
    timeout 120 "$wine" "$@"
}

windows decode.exe capture.kdi | grep '1482 frames'
windows acquire.exe sim:speed=max,dead=0xfffffffc | grep 'frames of 64 channels at .* 0 lost'

# The usb3 link loads its driver by name, which differs on each system.
mkdir driver
cp "$built/kdi_standin.dll" driver/okFrontPanel.dll
KDI_DRIVER_DIR=driver windows kdi.exe info --device usb3

# Other processes read, command, mark and stop a recording, through a named pipe.
windows kdi.exe record shared --device sim --lanes 0x1 >/dev/null &
recorder=$!
until windows kdi.exe mark 'from Wine' 2>mark.log; do
    kill -0 $recorder || { cat mark.log; exit 1; }
    sleep 0.2
done
windows acquire.exe attach:shared | grep 'frames of 32 channels at .* 0 lost'
windows kdi.exe cmd --device attach sys.hello
windows kdi.exe stop
wait $recorder
"$KDI" inspect --json shared | grep -F 'from Wine'

# Each file that Windows writes is the same as on Linux, and no stream is changed as text.
windows kdi.exe record 'séance 1' --device sim:speed=max --lanes 0x3 --ttl 0 --seconds 0.5 >/dev/null
write_all() {
    mkdir "$1"
    "${@:2}" inspect --json --channels 'séance 1' >"$1/inspect.json"
    "${@:2}" export 'séance 1' "$1/open-ephys"
    "${@:2}" export --format raw - - <capture.kdi >"$1/piped.i16"
    "${@:2}" plot 'séance 1' "$1/traces.png"
    "${@:2}" spikes detect 'séance 1' "$1/spikes.h5"
}
write_all from-windows windows kdi.exe >/dev/null
write_all from-linux "$KDI" >/dev/null
diff --recursive from-linux from-windows
echo "The examples and the command ran under Wine, and wrote the same files as on Linux."
