#!/usr/bin/env bash
# Input past a limit is refused quickly, in little memory.
set -euo pipefail
python tests/limits/refusals.py "$KDI"
