#!/usr/bin/env bash
# Builds the freestanding library for five targets. On each it proves what the library cannot
# reach and runs the C firmware. Then it measures the Cortex-M4 builds against their budgets, and has
# the host drive the example firmware.
set -euo pipefail
source .ci/cross.sh

m4=thumbv7em-none-eabihf m4_soft=thumbv7em-none-eabi m33=thumbv8m.main-none-eabihf
m0=thumbv6m-none-eabi riscv=riscv32imc-unknown-none-elf
need_targets $m4 $m4_soft $m33 $m0 $riscv
need_qemu_system_arm

target_dir=$PWD/target
out=$target_dir/firmware
c=tests/firmware
rm -rf "$out" && mkdir -p "$out"

fail() {
    echo "$*" >&2
    exit 1
}

# build_library TARGET NAME [OPTION...]: builds the workspace in the current folder into $out/NAME.o,
# as the manual does without CMake.
build_library() {
    local tools=arm-none-eabi flags=()
    [[ $1 != "$riscv" ]] || tools=riscv64-unknown-elf flags=(-melf32lriscv)
    cargo rustc --quiet -p kdi-ffi --crate-type staticlib --profile bare --no-default-features \
        --target "$1" --target-dir "$target_dir" "${@:3}"
    $tools-ld "${flags[@]}" -r -S -z noexecstack --whole-archive "$target_dir/$1/bare/libkdi.a" -o "$out/$2.o"
    $tools-objcopy -w -G 'kdi_*' "$out/$2.o"
}

# link TARGET ARGUMENT...: compiles and links with no C library.
link() {
    local flags=(-std=c11 -Os -Wall -Wextra -Werror -ffreestanding -nostdlib -DKDI_FREESTANDING
        -Iinclude "-I$c" "-Wl,--gc-sections,--entry=reset")
    local arm=(arm-none-eabi-gcc -mthumb -T "$c/cortex-m.ld" "-Wl,-z,noexecstack")
    case $1 in
    "$m4") "${arm[@]}" -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16 "${flags[@]}" "${@:2}" ;;
    "$m4_soft") "${arm[@]}" -mcpu=cortex-m4 -mfloat-abi=soft "${flags[@]}" "${@:2}" -lgcc ;;
    "$m33")
        "${arm[0]}" -Wl,--defsym=flash_start=0x10000000,--defsym=ram_start=0x38000000 "${arm[@]:1}" \
            -mcpu=cortex-m33 -mfloat-abi=hard -mfpu=fpv5-sp-d16 "${flags[@]}" "${@:2}"
        ;;
    "$m0") "${arm[@]}" -mcpu=cortex-m0 "${flags[@]}" "${@:2}" -lgcc ;;
    "$riscv")
        clang --target=riscv32-unknown-elf -march=rv32imc -mno-relax \
            --ld-path="$(rustc --print target-libdir)/../bin/gcc-ld/ld.lld" "${flags[@]}" "${@:2}"
        ;;
    esac
}

# symbols FILE: the name and section of each. `nm` can fail to read a Rust object, and say nothing.
symbols() {
    readelf --syms --wide "$1" | awk '$5 == "GLOBAL" || $4 == "FUNC" { print $8, $7 }' | sort -u
}

# defines_only_kdi FILE: fails if it defines any other name that a program could bind to.
defines_only_kdi() {
    readelf --syms --wide "$1" | awk '$5 ~ /GLOBAL|WEAK/ && $7 != "UND" { print $8 }' >"$out/defined"
    grep -qx kdi_decoder_next "$out/defined" && ! grep -qv '^kdi_' "$out/defined"
}

# link_only TARGET LIBRARY PATTERN [OPTION...]: links $out/only.elf from the functions whose names
# match. Nothing defines kdi_panic or malloc, so the link fails if they can reach either.
link_only() {
    local names
    mapfile -t names < <(symbols "$out/$2.o" | awk '/^kdi_/ && $2 != "UND" { print $1 }' | grep -P "$3")
    ((${#names[@]} > 0)) || fail "no function of $2.o matches $3"
    link "$1" -o "$out/only.elf" "-Wl,--entry=${names[0]}" "${names[@]/#/-Wl,-u,}" "$out/$2.o" "${@:4}"
}

cannot_panic='^kdi_(?!descriptor_parse$)'

# check TARGET NAME [OPTION...]: builds a library, proves what it lacks, and runs the C firmware on it.
check() {
    local elf=$out/conformance.elf helpers=()
    build_library "$@"
    defines_only_kdi "$out/$2.o" || fail "$2 defines more than kdi_*"
    symbols "$out/$2.o" >"$out/symbols"
    if grep -E 'alloc|^free |sbrk' "$out/symbols"; then fail "$2: the library names an allocator"; fi

    link_only "$1" "$2" "$cannot_panic"
    symbols "$out/only.elf" >"$out/symbols"
    # A handler that stopped calling kdi_panic would let the link pass.
    if grep -i -E 'panic|unwind' "$out/symbols"; then fail "$2: a panic is linked"; fi
    echo "$2: $(grep -c '^kdi_' "$out/symbols") functions link with no panic and no C library"

    # Clang has no helpers for this target, so the test's own floats take Rust's.
    [[ $1 != "$riscv" ]] || helpers=("$target_dir/$1/bare/libkdi.a")
    link "$1" -o "$elf" $c/{board,memory,conformance,check_*}.c "$out/vectors.c" "$out/$2.o" "${helpers[@]}"
    echo -n "$2: "
    case $1 in
    "$m4" | "$m4_soft") run_cortex_m mps2-an386 "$elf" ;;
    "$m33") run_cortex_m mps2-an505 "$elf" ;;
    "$m0") run_cortex_m microbit "$elf" -global nrf51-soc.sram-size=0x40000 ;;
    "$riscv") timeout 120 qemu-riscv32 "$elf" 2>&1 ;;
    esac
}

# Adds one panic to a copy of each kind of code, and expects the link of that kind to fail.
prove_that_the_proof_can_fail() {
    local copy=$out/with-panics file pattern
    mkdir "$copy"
    git ls-files -z | grep -zE '(\.rs|Cargo\.(toml|lock))$' | xargs -0 cp --parents -t "$copy"
    local -A places=(
        [frame/section.rs]='pub fn value( ^kdi_section_value$'
        [stream/scan.rs]='fn give_up( ^kdi_decoder_next$'
        [frame/encode.rs]='fn write_header( ^kdi_frame_encode$'
        [command/builder.rs]='fn close( ^kdi_reply_finish$'
        [command/reply.rs]='pub fn find_reply< ^kdi_reply_find$'
    )
    for file in "${!places[@]}"; do
        sed -i "/${places[$file]% *}/a assert!(core::hint::black_box(true));" "$copy/core/src/$file"
    done
    # Another setting gives the copy its own files in the target folder, apart from the real ones.
    (cd "$copy" && build_library $m4 with-panics --config profile.bare.package.kdi-core.codegen-units=2)
    for pattern in "$cannot_panic" "${places[@]##* }"; do
        if link_only $m4 with-panics "$pattern" 2>"$out/refusal"; then
            fail "a panic was added, but $pattern still links"
        fi
        grep -q "undefined reference to .kdi_panic'" "$out/refusal" || fail "$(<"$out/refusal")"
    done
    echo "A panic added to frame, stream, encoder or command code fails the link"
}

# footprint LIBRARY PATTERN: prints the flash and the stack of those functions, as two cells.
footprint() {
    link_only $m4 "$1" "$2"
    $c/footprint.py "$out/only.elf" | sed 's/ / | /; s/$/ |/'
}

# row NAME PATTERN
row() {
    local default fast
    default=$(footprint $m4 "$2")
    fast=$(footprint $m4-fast "$2")
    echo "| $1 | $default $fast"
}

# measure LIBRARY DECODER_FLASH SHORT_FRAME LONG_FRAME SHORT_READS WITH_EXTRACTION BOUNDED_CALL
measure() {
    local figures flash stack
    echo "== $1"
    figures=$(footprint "$1" '^kdi_decoder_')
    read -r flash _ stack _ <<<"$figures"
    ((flash <= $2 && stack <= 512)) || fail "stream decoding may take $2 bytes of flash and 512 of stack"
    link $m4 -o "$out/measure.elf" $c/{board,memory,measure*,rig}.c "$out/vectors.c" "$out/$1.o" \
        -DSHORT_FRAME="$3" -DLONG_FRAME="$4" -DSHORT_READS="$5" -DWITH_EXTRACTION="$6" \
        -DBOUNDED_CALL="$7" -DDESCRIPTOR_STACK=1536
    run_cortex_m mps2-an386 "$out/measure.elf" -icount shift=0
}

# Builds the example with CMake and newlib, and has the kdi command use it as a usb3 board.
drive_the_example() {
    local build=$out/instrument name qemu
    cmake -S $c/instrument -B "$build" -DCMAKE_TOOLCHAIN_FILE=cortex-m4.cmake \
        -DKDI_CARGO_TARGET_DIR="$target_dir" -DKDI_FAST=ON >/dev/null
    CARGO_TERM_QUIET=true cmake --build "$build" >/dev/null
    defines_only_kdi "$build/libkdi/ffi/libkdi.a" || fail "CMake's library defines more than kdi_*"
    if defines_only_kdi "$target_dir/$m4/bare/libkdi.a"; then fail "the check passes cargo's library"; fi
    for name in memcpy memset memmove sinf; do
        grep -qE "^$name +/.*/lib(c_nano|m)\.a\(" "$build/instrument.map" || fail "$name is not newlib's"
    done

    cc -shared -fPIC -Wall -Werror $c/instrument/driver.c -o "$build/libokFrontPanel.so"
    mkfifo "$build"/uart.{in,out}
    timeout 120 qemu-system-arm -M mps2-an386 -kernel "$build/instrument.elf" -display none \
        -nodefaults -serial "pipe:$build/uart" 2> >(grep -v -e 'has no peer' -e terminating >&2) &
    qemu=$!
    # shellcheck disable=SC2064
    trap "kill $qemu" EXIT
    timeout 120 head -c 1 "$build/uart.out" >/dev/null
    KDI_DRIVER_DIR=$build KDI_RIG_UART=$build/uart $c/instrument/drive.py "$KDI" "$build"
    # The firmware polls, and would hold a core for the rest of the step.
    kill $qemu
    trap - EXIT
}

$c/vectors.py "$KDI_SHARED/kdi-0.7/descriptor.json" vectors/golden_frame.json \
    "$KDI_SHARED/kdi-0.4/vectors/golden_frame.json" >"$out/vectors.c"
for target in $m4 $m4_soft $m33 $m0 $riscv; do
    check "$target" "$target"
done
# The Cortex-M0 faults on an unaligned access, which the fast code is the likeliest to make.
for target in $m0 $m4; do
    check "$target" "$target-fast" --features fast
done
drive_the_example
prove_that_the_proof_can_fail

echo "| on a Cortex-M4, bytes | flash | stack | fast: flash | stack |"
row "stream decoding" '^kdi_decoder_'
row "the same with only a CRC unit" '^kdi_decoder_(?!init$)'
row "one frame and its sections" '^kdi_(frame_(parse|section|find)|section_)'
row "extraction" '^kdi_extract_'
row "the encoder" '^kdi_frame_(encode|seal)'
row "a host's commands and JSON" '^kdi_(request_write|reply_find|rx_|tx_unpack|json_)'
row "a device's commands" '^kdi_(line_|request_(parse|check)|reply_(?!find|write)|tx_pack)'
link_only $m4 $m4 . -Wl,--defsym=kdi_panic=0
arm-none-eabi-size "$out/only.elf" | awk 'NR == 2 { print "| everything | " $1 + $2 " |" }'

measure $m4 6400 2000 20500 23500 27000 48000
measure $m4-fast 10240 650 9000 13000 15000 36000
