# Builds the wheel, installs it outside the checkout, and checks its types, its stubs and its tests.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$PWD
pip=(pip --quiet --disable-pip-version-check)

built=$(stat -c %Y "$KDI")
"${pip[@]}" wheel --no-deps --no-build-isolation --wheel-dir "$work" ./python
[ "$(stat -c %Y "$KDI")" = "$built" ] ||
    { echo "The wheel compiled the host again: give python/Cargo.toml the workspace's features."; exit 1; }
(cd python && mypy --cache-dir "$work/mypy")

# This environment has the wheel of its own, and borrows the other packages.
packages='import sysconfig; print(sysconfig.get_path("purelib"))'
python -m venv --without-pip "$work/venv"
"${pip[@]}" --python "$work/venv/bin/python" install --no-deps "$work"/libkdi-*-abi3-*.whl
python -c "$packages" >"$("$work/venv/bin/python" -c "$packages")/borrowed.pth"

cd "$work"
# Beside another step, the sorter's threads would only spin.
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
export PATH=$work/venv/bin:$PATH KDI=$work/venv/bin/kdi
python -m mypy.stubtest --mypy-config-file "$root/python/pyproject.toml" kdi._native
python -m pytest --quiet -p no:cacheprovider --basetemp "$work/tests" "$root/python/tests"
