# The device tests that need Keyvast's own descriptors, or that wait out a real deadline.
# Those skipped here are run by other tests, in processes of their own.
set -euo pipefail

cargo test --workspace --test device -- --ignored --test-threads 8 \
    --skip attach:: --skip resources:: --skip release_notes
