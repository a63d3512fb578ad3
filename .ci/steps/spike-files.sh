# Spike files from other writers read correctly, and libsonata and h5py read ours.
python tests/readers/spike_files.py
