"""Times the filters and the detector beside SpikeInterface, and a closed loop on the stand-in.

$KDI is the release build of the command. It needs Linux, and exits 1 if a target is missed.
Arguments name the only parts to run: speed, loop.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import spikeinterface.core as si
import spikeinterface.preprocessing as steps
from detectors import theirs, to_codes
from export_truth import KDI

ROOT = Path(__file__).resolve().parents[2]
RATE, SECONDS, CHANNELS = 30_000, 2, 1024
CORES = os.sched_getaffinity(0)
EXPORT = "band and median, `kdi export`"


def verdict(text: str, met: bool) -> bool:
    print(text if met else f"{text}  MISSED", flush=True)
    return met


def our_benchmark() -> str:
    command = "cargo build -q --release --workspace --bench dsp --message-format json"
    lines = subprocess.check_output(command.split(), cwd=ROOT).splitlines()
    built = [json.loads(line) for line in lines]
    benches = (one for one in built if one.get("target", {}).get("name") == "dsp")
    return str(next(benches)["executable"])


def ground_truth() -> Any:
    """20 units on each 32 channels."""
    lanes = [
        si.generate_ground_truth_recording(
            [float(SECONDS)], float(RATE), num_channels=32, num_units=20, seed=seed
        )[0].get_traces()
        for seed in range(8)
    ]
    return np.hstack([to_codes(lane) for lane in lanes] * (CHANNELS // 256))


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def best_of(runs: int, work: Callable[[], object], clock: Callable[[], float]) -> float:
    times = []
    for _ in range(runs):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def time_peer(recording: Any) -> float:
    """In its default chunks of a second."""
    length, step = recording.get_num_samples(), int(recording.sampling_frequency)
    chunks = [(at, min(at + step, length)) for at in range(0, length, step)]
    return best_of(
        2, lambda: [recording.get_traces(0, *chunk) for chunk in chunks], cpu_seconds
    )


def speed(folder: Path) -> bool:
    benchmark, codes = our_benchmark(), ground_truth()
    codes.tofile(folder / "samples.i16")
    os.sched_setaffinity(0, {max(CORES)})
    words = [benchmark, str(folder / "samples.i16"), str(CHANNELS)]
    ours = json.loads(subprocess.check_output(words))

    def export() -> None:
        flags = ["--format", "raw", "--band", "300-6000", "--reference", "median"]
        words = [KDI, "export", *flags, str(folder / "samples.kdi"), "-"]
        subprocess.run(words, stdout=subprocess.DEVNULL, check=True)

    ours[EXPORT] = best_of(5, export, cpu_seconds)
    raw = si.NumpyRecording([codes], RATE)
    band, detection = steps.bandpass_filter(raw, 300, 6000), theirs(codes, RATE)[2]
    peers = {
        "band": (time_peer(band), 20),
        "median": (time_peer(steps.common_reference(raw)), 12),
        EXPORT: (time_peer(steps.common_reference(band)), 15),
        "decimation": (time_peer(steps.resample(raw, RATE // 30)), 30),
        "notch": (time_peer(steps.notch_filter(raw, 60)), 1),
        "detection from a file": (detection, 40),
        "detection in chunks of 1 ms": (detection, 40),
        "detection in single frames": (detection, 40),
    }
    met, millions = True, codes.size / 1e6
    print("million samples a second: libkdi, SpikeInterface")
    for name, (peer, target) in peers.items():
        rates = f"{millions / ours[name]:.0f}, {millions / peer:.0f}"
        ratio = peer / ours[name]
        met &= verdict(f"  {name}: {rates}, {ratio:.1f}x", ratio >= target)
    os.sched_setaffinity(0, CORES)
    rate = millions / best_of(5, export, time.perf_counter)
    print(f"  {EXPORT} on {len(CORES)} cores: {rate:.0f}")
    return met


def loop(folder: Path) -> bool:
    built, program, met = Path(KDI).parent, folder / "closed_loop", True
    driver = shutil.copy(built / "libkdi_standin.so", folder / "libokFrontPanel.so")
    source = [ROOT / "ffi/benches/closed_loop.c", f"-I{ROOT}/include", driver]
    libraries = [f"-L{built}", "-lkdi", f"-Wl,-rpath,{built}"]
    words = ["cc", "-O2", *source, *libraries, "-o", program]
    subprocess.run([str(word) for word in words], check=True)
    for channels, dead, target in ((32, 0xFFFF_FFFE, 5), (1024, 0, 7)):
        board = {"KDI_DRIVER_DIR": str(folder), "KDI_STANDIN": f"dead={dead}"}
        words = [program, "usb3", folder / f"loop-{channels}", "10"]
        said = subprocess.check_output(list(map(str, words)), env=os.environ | board)
        lines = [line.split() for line in said.splitlines()]
        times = [float(line[1]) for line in lines if line[0] == b"latency"]
        median, worst = float(np.median(times)), max(times)
        text = f"{channels} channels, {len(times)} spikes: {median:.1f} ms, at most {worst:.1f}"
        met &= verdict(f"spike to edge (modelled), {text}", median <= target)
    return met


def main() -> int:
    parts = {"speed": speed, "loop": loop}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KDI_DISCOVERY_DIR"] = folder
        met = [parts[name](Path(folder)) for name in sys.argv[1:] or parts]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
