# A Rust program that takes the host without its default features: few crates, no C, no LGPL code,
# and it still opens a board.
most_crates=48
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

crates=$(cargo tree --locked -p kdi-host --no-default-features --edges normal,build --prefix none \
    --format '{p} [{l}]' | sed 's/ (\*)$//' | sort -u)
count=$(wc -l <<<"$crates")
echo "$count crates, of at most $most_crates"
[ "$count" -le $most_crates ] || { echo "$crates"; exit 1; }
if grep -E '^(cc|cmake|rusb|libusb1-sys) |\[[^O]*GPL[^O]*\]' <<<"$crates"; then
    echo "that compiles C or is under the (L)GPL: make it a feature"
    exit 1
fi

mkdir "$work/src" "$work/driver"
cp Cargo.lock "$work"
cp "$(dirname "$KDI")/libkdi_standin.so" "$work/driver/libokFrontPanel.so"
cat >"$work/Cargo.toml" <<END
[package]
name = "lean"
edition = "2024"

[dependencies]
kdi-host = { path = "$PWD/host", default-features = false }

[profile.dev]
debug = false
END
cat >"$work/src/main.rs" <<'END'
fn main() -> Result<(), kdi::device::Error> {
    let device = kdi::Device::open("usb3")?;
    assert_eq!(device.live_lanes()?, 0x30);
    Ok(())
}
END
CC=false KDI_DRIVER_DIR=$work/driver KDI_STANDIN=dead=0xffffffcf \
    cargo run --quiet --manifest-path "$work/Cargo.toml" --target-dir target/lean
