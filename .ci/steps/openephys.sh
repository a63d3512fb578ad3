# SpikeInterface, Neo, NeuroConv and the Open Ephys tools open exports of simulated recordings.
python tests/readers/openephys.py
# NeuroConv needs an older SpikeInterface than the other checks.
python -m venv target/neuroconv
target/neuroconv/bin/pip install --quiet --disable-pip-version-check --no-compile -r .ci/neuroconv.txt
target/neuroconv/bin/python tests/readers/openephys_tools.py
