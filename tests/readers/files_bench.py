"""Times the file commands as whole processes, beside `cat` on the same file.

Each time is the best of several runs from the page cache. It exits 1 if a target is
missed. It needs GNU time. $KDI is the command to time, by default the release build.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KDI = os.environ.get("KDI", str(ROOT / "target/release/kdi"))
RUNS = 7
WIDE_SECONDS = 4
QUIET = subprocess.DEVNULL

COMMANDS = {
    "inspect": ["inspect", "{}"],
    "inspect --channels": ["inspect", "--channels", "{}"],
    "export raw": ["export", "--format", "raw", "{}", "-"],
    "dump": ["dump", "{}"],
}


@dataclass
class Cost:
    seconds: float
    peak_mib: float


def run(*command: object) -> Cost:
    """GNU time reports the memory, because a child of Python starts with Python's peak."""
    with tempfile.NamedTemporaryFile("r") as usage:
        words = ["time", "-qf", "%M", "-o", usage.name, *map(str, command)]
        start = time.perf_counter()
        done = subprocess.run(words, stdout=QUIET, stderr=subprocess.PIPE, check=False)
        seconds = time.perf_counter() - start
        if done.returncode not in (0, 3):
            sys.exit(f"{command}: {done.stderr.decode()}")
        return Cost(seconds, int(usage.read()) / 1024)


def best(*command: object) -> Cost:
    costs = [run(*command)]
    while len(costs) < RUNS and sum(cost.seconds for cost in costs) < 2:
        costs.append(run(*command))
    return min(costs, key=lambda cost: cost.seconds)


def make_files(root: Path) -> dict[str, Path]:
    files = {"small": ROOT / "vectors/capture.kdi"}
    for name, faults, lanes, seconds in [
        ("32 lanes", "", 32, WIDE_SECONDS),
        ("13 lanes", "", 13, 4),
        ("1 lane", "", 1, 20),
        ("32 lanes, 5% damaged", "corrupt=0.04,drop=0.01", 32, 2),
    ]:
        options = ["--lanes", (1 << lanes) - 1, "--seconds", seconds]
        run(KDI, "record", root / name, "--device", f"sim:speed=max,{faults}", *options)
        files[name] = root / name / "samples.kdi"
    files["digital"] = root / "1 lane/digital.kdi"
    files["noise"] = root / "noise.kdi"
    noise = random.Random(0).randbytes(64 << 20)
    files["noise"].write_bytes(noise + files["small"].read_bytes())
    return files


def time_files(root: Path) -> bool:
    start_up, floor = best(KDI, "--version"), best("cat", os.devnull)
    print(
        f"start-up {start_up.seconds * 1e3:.1f} ms, cat {floor.seconds * 1e3:.1f} ms\n"
    )
    print("| file | MB | cat, ms | " + " | ".join(COMMANDS) + " |")
    print("|---" * (3 + len(COMMANDS)) + "|")
    costs: dict[tuple[str, str], Cost] = {}
    for name, path in make_files(root).items():
        floor = best("cat", path)
        cells = [name, f"{path.stat().st_size / 1e6:.1f}", f"{floor.seconds * 1e3:.1f}"]
        for label, words in COMMANDS.items():
            if name == "digital" and label == "export raw":
                cells.append("")
                continue
            cost = best(KDI, *(path if word == "{}" else word for word in words))
            costs[name, label] = cost
            cells.append(f"{cost.seconds / floor.seconds:.1f}x")
        print("| " + " | ".join(cells) + " |", flush=True)

    real_time = WIDE_SECONDS / costs["32 lanes", "inspect --channels"].seconds
    peak = max(cost.peak_mib for cost in costs.values())
    print(
        f"\ninspect --channels, 1,024 channels: {real_time:.0f}x real time (target 30x)"
    )
    print(f"most memory of any command: {peak:.1f} MiB (target 64)")
    return real_time >= 30 and peak < 64


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if time_files(Path(scratch)) else 1)
