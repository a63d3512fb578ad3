# pynwb, nwbinspector and SpikeInterface open NWB exports of simulated recordings.
python tests/readers/nwb.py
