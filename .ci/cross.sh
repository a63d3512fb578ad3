# shellcheck shell=bash
# What the cross builds need and a plain machine may lack. Source it from the repository's root.
# Whatever it fetches or builds stays in $KDI_CROSS_CACHE.

cross_cache=${KDI_CROSS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/libkdi-cross}

# need_targets TARGET...: lets cargo build for each target, with rustup's standard library if it can
# be had, and otherwise with one built from source.
need_targets() {
    local target missing=()
    for target; do
        [[ -d $(rustc --print target-libdir --target "$target") ]] || missing+=("$target")
    done
    ((${#missing[@]})) || return 0

    local version sysroot
    version=$(rustc --version | cut -d' ' -f2)
    sysroot=$cross_cache/rust-$version
    if [[ ! -d $sysroot ]] && RUSTUP_MAX_RETRIES=0 rustup target add "${missing[@]}"; then
        return 0
    fi

    link_toolchain "$sysroot"
    export RUSTC=$sysroot/bin/rustc SYSROOT=$sysroot # Clippy reads the second.
    missing=()
    for target; do
        [[ -d $sysroot/lib/rustlib/$target ]] || missing+=("$target")
    done
    ((${#missing[@]})) || return 0
    echo "rustup has no standard library for ${missing[*]}: building it from source"
    [[ -d $sysroot/lib/rustlib/src ]] ||
        micromamba create -q -y -p "$sysroot/source" -c conda-forge --no-deps "rust-src=$version"
    build_std "$sysroot" "${missing[@]}"
}

# A rustc that is called through a link takes the link's folder as its sysroot, so targets can be
# added there without touching the installed toolchain.
link_toolchain() {
    local sysroot=$1 installed
    installed=$(rustc --print sysroot)
    mkdir -p "$sysroot/bin" "$sysroot/lib/rustlib"
    ln -sfn "$installed/bin/rustc" "$sysroot/bin/rustc"
    ln -sfn "$installed/lib/rustlib/$(rustc --print host-tuple)" "$sysroot/lib/rustlib/"
    ln -sfn "$sysroot/source/lib/rustlib/src" "$sysroot/lib/rustlib/src"
}

# The targets are either all freestanding or all hosted.
build_std() (
    local sysroot=$1 target crates=core optimise=3 flags=-Cembed-bitcode=yes
    shift
    # Freestanding targets are optimised as rustup's are, because their size is measured.
    [[ $1 == *-none* ]] || crates=std,panic_unwind optimise=0 flags=
    work=$(mktemp -d "$sysroot/build.XXXXXX")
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
                    "$sysroot/lib/rustlib/src/rust/library/rtstartup/$object.rs"
            done
        fi
        mv "$target" "$sysroot/lib/rustlib/"
    done
)

# need_qemu_system_arm: puts it on the PATH. Debian's package is unpacked rather than installed,
# because installing it removes a newer qemu-utils.
need_qemu_system_arm() {
    command -v qemu-system-arm >/dev/null && return
    local root=$cross_cache/qemu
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
    PATH=$root/bin:$PATH
}
