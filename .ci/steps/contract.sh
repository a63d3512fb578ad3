#!/usr/bin/env bash
# The built-in table, the decoder and the manifest checks against Keyvast's published files, and
# our own vectors against their generator.
set -euo pipefail

cargo test --workspace --test contract -- --ignored published

"$KDI" conform "$KDI_SHARED/kdi-0.4/vectors" | tail -n 1 |
    grep -x 'passed 6 frames, 1 stream, 20 negatives'
"$KDI" verify "$KDI_SHARED/kdi-0.4/manifest.json"

python3 vectors/generate.py --check
