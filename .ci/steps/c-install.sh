# Installs libkdi with CMake, and builds and runs the examples in each way that a user might.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export MAKEFLAGS=--silent CARGO_TERM_QUIET=true
# The release build is of the whole workspace, so asking cargo for the same compiles nothing.
reuse=(-DKDI_CARGO_TARGET_DIR="$PWD/target" "-DKDI_CARGO_ARGS=--workspace;--features=kdi-python/extension")

# build NAME SOURCE CMAKE_ARGUMENTS...
build() {
    cmake -S "$2" -B "$work/$1" "${@:3}" >/dev/null
    cmake --build "$work/$1" --parallel 2 >/dev/null
}

build build ffi "${reuse[@]}"
cmake --install "$work/build" --prefix "$work/installed" >/dev/null
rm -r "$work/build"
mv "$work/installed" "$work/prefix"
pc_folder=$(dirname "$(find "$work/prefix" -name kdi.pc)")
# Not exported, because cargo would rebuild libusb and all above it.
pkg-config() { PKG_CONFIG_PATH=$pc_folder command pkg-config "$@"; }
libdir=$(pkg-config --variable=libdir kdi)

mkdir "$work/pkg-config"
for compiler in "c cc -std=c99" "cpp c++ -std=c++17"; do
    read -r language compiler <<<"$compiler"
    program=$work/pkg-config/acquire_$language
    $compiler -Wall -Wextra -Wpedantic -Werror $(pkg-config --cflags kdi) \
        -c "ffi/examples/acquire.$language" -o "$work/acquire.o"
    $compiler "$work/acquire.o" $(pkg-config --libs kdi) -Wl,-rpath,"$libdir" -o "${program}_kdi"
    $compiler "$work/acquire.o" $(pkg-config --libs kdi-static) -o "${program}_static"
done
build find_package tests/c/consumer -DWAY=find_package -DCMAKE_PREFIX_PATH="$work/prefix"

for program in "$work"/{pkg-config,find_package}/acquire_{c,cpp}_{kdi,static}; do
    echo "${program#"$work/"}:"
    loaded=$(ldd "$program" | grep -F libkdi || true)
    case $program in
        *_static) [[ -z $loaded ]] ;;
        *) [[ $loaded == *"=> $work/prefix/"* ]] ;;
    esac
    timeout 60 "$program" sim | grep -E '^[0-9]{5} frames of [0-9]+ channels at 29629.6.* Hz, 0 lost$'
done

# A plugin exports only its entry point, and takes no libusb or libkdi from its host.
cc -shared -fPIC tests/c/consumer/plugin.c $(pkg-config --cflags --libs kdi-static) \
    -o "$work/pkg-config/libplugin.so"
for plugin in "$work"/{pkg-config,find_package}/libplugin.so; do
    diff <(nm --dynamic --defined-only --format=just-symbols "$plugin") <(echo plugin_frames)
    if nm --dynamic "$plugin" | grep -E ' (libusb|kdi)_'; then exit 1; fi
    timeout 60 "$work/find_package/plugin_host" "$plugin"
done
# Nor can the archive take the place of a program's own libusb, libm or Rust library.
readelf --syms --wide "$libdir/libkdi.a" | awk '$5 ~ /GLOBAL|WEAK/ && $7 != "UND" { print $8 }' |
    LC_ALL=C sort | diff - <(python3 tests/c/from_header.py names)

build add_subdirectory tests/c/consumer -DWAY=add_subdirectory "${reuse[@]}"
"$work/add_subdirectory/decode" vectors/capture.kdi | grep -F ' frames, 0 lost'
cmake --install "$work/add_subdirectory" --prefix "$work/parent" >/dev/null
[[ ! -e $work/parent ]]
build add_subdirectory tests/c/consumer -DKDI_INSTALL=ON
cmake --install "$work/add_subdirectory" --prefix "$work/parent" >/dev/null
[[ -f $work/parent/include/kdi_protocol.h && -f $work/parent/include/kdi_files.h ]]
echo "add_subdirectory installs libkdi only when asked"
