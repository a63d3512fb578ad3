#!/usr/bin/env bash
# SpikeInterface and Neo open exports of simulated recordings.
set -euo pipefail
python tests/readers/openephys.py "$KDI"
