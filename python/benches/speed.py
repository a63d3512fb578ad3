"""Times the installed package beside its peers, on recordings in the page cache.

It needs SpikeInterface, and the program that this builds as its argument:
cargo bench -p kdi-python --features extension --no-run. It exits 1 if a target is missed.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from spikeinterface.extractors import read_openephys

import kdi
from kdi.spikeinterface import read_kdi


def command(line: str) -> None:
    subprocess.run(["kdi", *line.split()], check=True, capture_output=True)


def medians(rounds: int, *jobs: Callable[[], float]) -> list[float]:
    """The jobs take turns, so that all see the same machine."""
    times = [[job() for job in jobs] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def random_read(recording: Any, **options: Any) -> Callable[[], float]:
    random, length = np.random.default_rng(0), round(recording.sampling_frequency / 10)

    def read() -> float:
        start = int(random.integers(recording.get_num_samples() - length))
        began = time.perf_counter()
        recording.get_traces(start_frame=start, end_frame=start + length, **options)
        return time.perf_counter() - began

    return read


def read_live(link: str, into_an_array: bool) -> float:
    """CPU time, since on the clock the replay's own thread would hide what Python adds."""
    began = time.process_time()
    with kdi.Device(link) as device, device.start() as reader:
        if into_an_array:
            out = np.empty((round(reader.rate / 100), reader.channels), np.int16)
            while reader.read_into(out):
                pass
        else:
            for _ in reader:
                pass
    return time.process_time() - began


def read_live_in_rust(program: str, link: str) -> float:
    """Leaves out the process's start and its first, cold reading, as `read_live` does."""

    def run(readings: int) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([program, *[link] * readings], check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime - before.ru_utime + after.ru_stime - before.ru_stime

    return (run(3) - run(1)) / 2


def main(rust: str) -> bool:
    command("record plain --device sim:speed=max --lanes all --seconds 4")
    command("record narrow --device sim:speed=max --lanes 0x3 --seconds 40")
    command("compress plain compressed")
    command("export plain exported")
    plain, compressed = read_kdi("plain"), read_kdi("compressed")
    exported = read_openephys("exported")
    zarr = exported.save(format="zarr", folder="saved.zarr", progress_bar=False)
    os.sync()

    microvolts = medians(101, *(random_read(it, return_in_uV=True) for it in (plain, exported)))
    codes = medians(41, random_read(compressed), random_read(zarr))
    rows = [
        ("100 ms in µV, beside Open Ephys Binary", *microvolts, 1.0),
        ("100 ms of codes, compressed, beside zarr", *codes, 10.0),
    ]
    for link, name in (("replay:plain", "4 s of 1,024"), ("replay:narrow", "40 s of 64")):
        iterated, filled, native = medians(
            21,
            partial(read_live, link, False),
            partial(read_live, link, True),
            partial(read_live_in_rust, rust, link),
        )
        rows.append((f"live, {name} channels, iterating, beside Rust", iterated, native, 1 / 1.1))
        rows.append(("the same, into an array", filled, native, 1 / 1.1))
    print("| measure | libkdi, ms | peer, ms | peer / libkdi | target |\n|---|--:|--:|--:|--:|")
    for name, ours, theirs, target in rows:
        figures = f"{ours * 1e3:.2f} | {theirs * 1e3:.2f} | {theirs / ours:.2f}x | {target:.2f}x"
        print(f"| {name} | {figures} |")
    return all(theirs / ours >= target for _, ours, theirs, target in rows)


if __name__ == "__main__":
    program = os.path.abspath(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        sys.exit(0 if main(program) else 1)
