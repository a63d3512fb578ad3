#!/usr/bin/env bash
# Builds the freestanding library for three targets. On each it proves what the library cannot
# reach and runs the C firmware. Then it measures the Cortex-M4 build against its budget.
set -euo pipefail
source .ci/cross.sh

m4=thumbv7em-none-eabihf m0=thumbv6m-none-eabi riscv=riscv32imc-unknown-none-elf
max_flash=6144 max_stack=512
need_targets $m4 $m0 $riscv
need_qemu_system_arm

target_dir=$PWD/target
out=$target_dir/firmware
c=tests/firmware
rm -rf "$out" && mkdir -p "$out"

fail() {
    echo "$*" >&2
    exit 1
}

# build_library TARGET NAME [OPTION...]: builds the workspace in the current folder into $out/NAME.a.
build_library() {
    cargo rustc --quiet -p kdi-ffi --crate-type staticlib --profile bare --no-default-features \
        --target "$1" --target-dir "$target_dir" "${@:3}"
    cp "$target_dir/$1/bare/libkdi.a" "$out/$2.a"
}

# link TARGET ARGUMENT...: compiles and links with no C library.
link() {
    local flags=(-std=c11 -Os -Wall -Wextra -Werror -ffreestanding -nostdlib -DKDI_FREESTANDING
        -Iinclude "-I$c" "-Wl,--gc-sections,--entry=reset")
    local arm=(arm-none-eabi-gcc -mthumb -T "$c/cortex-m.ld" "-Wl,-z,noexecstack")
    case $1 in
    "$m4") "${arm[@]}" -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16 "${flags[@]}" "${@:2}" ;;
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

# link_only TARGET LIBRARY PATTERN [OPTION...]: links $out/only.elf from the functions whose names
# match. Nothing defines kdi_panic or malloc, so the link fails if they can reach either.
link_only() {
    local names
    mapfile -t names < <(symbols "$out/$2.a" | awk '/^kdi_/ && $2 != "UND" { print $1 }' | grep -P "$3")
    ((${#names[@]} > 0)) || fail "no function of $2.a matches $3"
    link "$1" -o "$out/only.elf" "-Wl,--entry=${names[0]}" "${names[@]/#/-Wl,-u,}" "$out/$2.a" "${@:4}"
}

cannot_panic='^kdi_(?!descriptor_|words_)'

prove() {
    link_only "$1" "$1" "$cannot_panic"
    symbols "$out/only.elf" >"$out/symbols"
    # A handler that stopped calling kdi_panic would let the link pass.
    if grep -i -E 'panic|unwind' "$out/symbols"; then fail "$1: a panic is linked"; fi
    echo "$1: $(grep -c '^kdi_' "$out/symbols") functions link with no panic and no C library"
}

run_conformance() {
    local elf=$out/conformance-$1.elf
    link "$1" -o "$elf" $c/{board,conformance,check_*}.c "$out/vectors.c" "$out/$1.a"
    symbols "$out/$1.a" >"$out/symbols"
    if grep -E 'alloc|^free |sbrk' "$out/symbols"; then fail "$1: the library names an allocator"; fi
    echo -n "$1: "
    case $1 in
    "$m4") run_cortex_m mps2-an386 "$elf" ;;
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

# footprint NAME PATTERN: sets flash and stack.
footprint() {
    local figures
    link_only $m4 $m4 "$2"
    figures=$($c/footprint.py "$out/only.elf")
    read -r flash stack <<<"$figures"
    echo "| $1 | $flash | $stack |"
}

$c/vectors.py "$KDI_SHARED/kdi-0.7/descriptor.json" vectors/golden_frame.json \
    "$KDI_SHARED/kdi-0.4/vectors/golden_frame.json" >"$out/vectors.c"
for target in $m4 $m0 $riscv; do
    build_library "$target" "$target"
    prove "$target"
    run_conformance "$target"
done
prove_that_the_proof_can_fail

echo "| on a Cortex-M4 | flash, bytes | stack, bytes |"
footprint "stream decoding" '^kdi_decoder_'
((flash <= max_flash && stack <= max_stack)) ||
    fail "stream decoding may take $max_flash bytes of flash and $max_stack of stack"
footprint "one frame and its sections" '^kdi_(frame_(parse|section|find)|section_)'
footprint "extraction" '^kdi_extract_'
footprint "the encoder" '^kdi_frame_(encode|seal)'
footprint "the command codec and JSON" '^kdi_(request|reply|rx|tx|json)_'
footprint "all but descriptors" "$cannot_panic"
link_only $m4 $m4 . -Wl,--defsym=kdi_panic=0
arm-none-eabi-size "$out/only.elf" | awk 'NR == 2 { print "| everything | " $1 + $2 " | |" }'

link $m4 -o "$out/measure.elf" $c/{board,measure,rig}.c "$out/vectors.c" "$out/$m4.a"
run_cortex_m mps2-an386 "$out/measure.elf" -icount shift=0
