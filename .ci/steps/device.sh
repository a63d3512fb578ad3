# The usb3 link with Keyvast's own descriptors, and the conformance table against their rules.
set -euo pipefail

cargo test --workspace --test device -- --ignored published
