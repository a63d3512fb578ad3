# shellcheck shell=bash
# What the cross builds need and a plain machine may lack. Source it from the repository's root.
# Whatever it fetches or builds stays in $KDI_CROSS_CACHE.

cross_cache=${KDI_CROSS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/libkdi-cross}
rust_version=$(rustc --version | cut -d' ' -f2)
own_sysroot=$cross_cache/rust-$rust_version

# need_targets TARGET...: lets cargo build for each target, with rustup's standard library if it can
# be had, and otherwise with one built from source.
need_targets() {
    local target missing=()
    for target; do
        [[ -d $(rustc --print target-libdir --target "$target") ]] || missing+=("$target")
    done
    ((${#missing[@]})) || return 0

    lock_cache
    if [[ -d $own_sysroot ]] || ! RUSTUP_MAX_RETRIES=0 rustup target add "${missing[@]}"; then
        use_own_sysroot "$@"
    fi
    unlock_cache
}

# Scripts run side by side, and only one at a time may fill the cache.
lock_cache() {
    mkdir -p "$cross_cache"
    exec 8<"$cross_cache"
    flock 8
}

unlock_cache() {
    exec 8<&-
}

# Makes cargo use a sysroot in the cache, which leaves the installed toolchain as it is.
use_own_sysroot() {
    local installed target missing=() rustlib=$own_sysroot/lib/rustlib
    installed=$(rustc --print sysroot)
    mkdir -p "$rustlib"
    if [[ ! -x $own_sysroot/rustc ]]; then
        ln -sfn "$installed/lib/rustlib/$(rustc --print host-tuple)" "$rustlib/"
        ln -sfn "$own_sysroot/source/lib/rustlib/src" "$rustlib/src"
        printf '#!/bin/sh\nexec "%s" --sysroot "%s" "$@"\n' "$installed/bin/rustc" "$own_sysroot" \
            >"$own_sysroot/rustc"
        chmod +x "$own_sysroot/rustc"
    fi
    export RUSTC=$own_sysroot/rustc RUSTDOCFLAGS=--sysroot=$own_sysroot
    export SYSROOT=$own_sysroot # For Clippy.

    for target; do
        [[ -d $rustlib/$target ]] || missing+=("$target")
    done
    ((${#missing[@]})) || return 0
    echo "Building the standard library from source for ${missing[*]}"
    [[ -d $rustlib/src ]] || micromamba create -q -y -p "$own_sysroot/source" -c conda-forge \
        --no-deps "rust-src=$rust_version"
    build_std "${missing[@]}"
}

# The targets are either all freestanding or all hosted.
build_std() (
    local target crates=core optimise=3 flags=-Cembed-bitcode=yes
    # Freestanding targets are optimised as rustup's are, because their size is measured.
    [[ $1 == *-none* ]] || crates=std,panic_unwind,test optimise=0 flags=
    work=$(mktemp -d "$own_sysroot/build.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    cd "$work" || exit
    printf '[package]\nname = "empty"\nedition = "2024"\n[lib]\npath = "lib.rs"\n[workspace]\n' >Cargo.toml
    echo '#![no_std]' >lib.rs
    export RUSTC_BOOTSTRAP=1
    RUSTFLAGS=$flags CARGO_PROFILE_RELEASE_OPT_LEVEL=$optimise cargo build --quiet --release \
        --target-dir target -Zbuild-std="$crates" -Zbuild-std-features=panic-unwind "${@/#/--target=}"

    for target; do
        mkdir -p "$target/lib"
        rm "target/$target/release/deps/"libempty-*
        mv "target/$target/release/deps/"*.{rlib,rmeta} "$target/lib"
        if [[ $target == *-windows-gnu ]]; then
            for object in rsbegin rsend; do
                "$RUSTC" --target "$target" --emit obj -o "$target/lib/$object.o" \
                    "$own_sysroot/lib/rustlib/src/rust/library/rtstartup/$object.rs"
            done
        fi
        mv "$target" "$own_sysroot/lib/rustlib/"
    done
)

# need_qemu_system_arm: puts it on the PATH. Debian's package is unpacked rather than installed,
# because installing it removes a newer qemu-utils.
need_qemu_system_arm() {
    command -v qemu-system-arm >/dev/null && return
    local root=$cross_cache/qemu
    lock_cache
    if [[ ! -x $root/bin/qemu-system-arm ]]; then
        mkdir -p "$root/bin"
        apt-get --simulate install --no-install-recommends qemu-system-arm |
            awk '$1 == "Inst" { print $2 }' | (cd "$root" && xargs apt-get -qq download)
        local package libraries
        for package in "$root"/*.deb; do
            dpkg --extract "$package" "$root" && rm "$package"
        done
        libraries=$(find "$root" -name 'lib*.so.*' -printf '%h\n' | sort -u | paste -sd:)
        printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' \
            "$libraries" "$root/usr/bin/qemu-system-arm" >"$root/bin/qemu-system-arm"
        chmod +x "$root/bin/qemu-system-arm"
    fi
    unlock_cache
    PATH=$root/bin:$PATH
}

# run_cortex_m MACHINE ELF [QEMU OPTION...]: runs a firmware, whose output and exit code become ours.
run_cortex_m() {
    timeout 120 qemu-system-arm -M "$1" -kernel "$2" "${@:3}" -display none -nodefaults \
        -chardev stdio,id=console -semihosting-config enable=on,target=native,chardev=console \
        </dev/null 2> >(grep -v 'nic .* has no peer' >&2)
}
