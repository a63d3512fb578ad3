# Builds libkdi outside the checkout: from the three packaged crates, and from a fresh clone.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export MAKEFLAGS=--silent CARGO_TERM_QUIET=true
repository=$PWD
crates=(kdi-core kdi-host kdi-ffi)

cargo package --no-verify --allow-dirty --target-dir "$work" "${crates[@]/#/--package=}"
for crate in "${crates[@]}"; do
    mkdir "$work/$crate"
    tar -xf "$work/package/$crate"-[0-9]*.crate -C "$work/$crate" --strip-components 1
done
diff -r include "$work/kdi-ffi/include"
diff <(sed -n '/^\[profile.bare\]/,/^$/p' Cargo.toml | grep .) <(grep -v '^#' ffi/cmake/bare.toml)

# One workspace checks the host only once, and with the same profile it finds its dependencies checked.
cat >"$work/Cargo.toml" <<'TOML'
workspace = { resolver = "3", members = ["kdi-core", "kdi-host", "kdi-ffi"] }
patch.crates-io = { kdi-core.path = "kdi-core", kdi-host.path = "kdi-host" }
TOML
sed -n '/^\[profile.dev/,/^$/p' Cargo.toml >>"$work/Cargo.toml"
cp Cargo.lock "$work"
(cd "$work" && cargo check --workspace --target-dir "$repository/target")
echo "${crates[*]} build from their packages"

# These take the core alone, which is quick.
core_alone=(-DKDI_FREESTANDING=ON -DKDI_CARGO_TARGET_DIR="$repository/target")
cmake -S "$work/kdi-ffi" -B "$work/build" "${core_alone[@]}" >/dev/null
cmake --build "$work/build" >/dev/null
cmake --install "$work/build" --prefix "$work/prefix" >/dev/null
pc_folder=$(dirname "$(find "$work/prefix" -name kdi.pc)")
cc tests/c/consumer/core_only.c $(PKG_CONFIG_PATH=$pc_folder pkg-config --cflags --libs kdi) -o "$work/core_only"
"$work/core_only"
echo "CMake installs libkdi from its package"

# Another setting gives the clone its own files in the target folder, apart from the checkout's.
cmake -S tests/c/consumer -B "$work/fetch" -DWAY=FetchContent -DURL="file://$PWD" \
    -DCOMMIT="$(git rev-parse HEAD)" "${core_alone[@]}" \
    -DKDI_CARGO_ARGS="--package=kdi-ffi;--config=profile.bare.package.kdi-core.codegen-units=2" >/dev/null
cmake --build "$work/fetch" >/dev/null
"$work/fetch/core_only"
echo "FetchContent builds libkdi from a clone"
