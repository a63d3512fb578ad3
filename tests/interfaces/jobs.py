"""The Python side of bench.py: `jobs.py JOB INPUT` prints a job's seconds and its count."""

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import kdi


def read_in_order(recording: Any, filters: Any = None) -> int:
    return sum(len(chunk.data) for chunk in recording.source(filters=filters))


def read_slices(recording: Any, reads: int, rows: int, channels: Any = None) -> int:
    places = recording.samples - rows + 1
    for turn in range(reads):
        first = turn * 104_729 % places
        recording.read(first, first + rows, channels=channels, microvolts=True)
    return reads * rows


SPIKE_BAND = kdi.Filters(band=(300, 6000), reference="median")
LFP = kdi.Filters(decimate=30, notch=50, band=(1, 300))
JOBS: dict[str, Callable[[Any], int]] = {
    "read": read_in_order,
    "spike-band": lambda recording: read_in_order(recording, SPIKE_BAND),
    "lfp": lambda recording: read_in_order(recording, LFP),
    "slices": lambda recording: read_slices(recording, 40, 3000),
    "snippets": lambda recording: read_slices(recording, 1000, 60),
    "channel": lambda recording: read_slices(recording, 1, recording.samples, [37]),
    "detect": lambda recording: len(recording.detect().times),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", kdi.LossWarning)
    began = time.perf_counter()
    count = JOBS[sys.argv[1]](kdi.open(sys.argv[2]))
    print(time.perf_counter() - began, count)
