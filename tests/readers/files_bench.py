"""Times the file commands and the recorder as whole processes.

File commands are set beside `cat` on the same file, from the page cache, as the best of
several runs. It exits 1 if a target is missed. Arguments name the only parts to run:
files, record. $KDI is the command to time, by default the release build.
"""

import json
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
    cpu_seconds: float
    peak_mib: float


def run(*command: object) -> Cost:
    """GNU time reports the memory, because a child of Python starts with Python's peak."""
    with tempfile.NamedTemporaryFile("r") as usage:
        words = ["time", "-qf", "%U %S %M", "-o", usage.name, *map(str, command)]
        start = time.perf_counter()
        done = subprocess.run(words, stdout=QUIET, stderr=subprocess.PIPE, check=False)
        seconds = time.perf_counter() - start
        if done.returncode not in (0, 3):
            sys.exit(f"{command}: {done.stderr.decode()}")
        user, system, peak_kib = map(float, usage.read().split())
    return Cost(seconds, user + system, peak_kib / 1024)


def best(*command: object) -> Cost:
    costs = [run(*command)]
    while len(costs) < RUNS and sum(cost.seconds for cost in costs) < 2:
        costs.append(run(*command))
    return min(costs, key=lambda cost: cost.seconds)


def record(folder: Path, device: str, lanes: int, seconds: float) -> Cost:
    mask = (1 << lanes) - 1
    options = ["--device", device, "--lanes", mask, "--seconds", seconds]
    return run(KDI, "record", folder, *options)


def make_files(root: Path) -> dict[str, Path]:
    files = {"small": ROOT / "vectors/capture.kdi"}
    for name, faults, lanes, seconds in [
        ("32 lanes", "", 32, 4),
        ("13 lanes", "", 13, 4),
        ("1 lane", "", 1, 20),
        ("32 lanes, 5% damaged", "corrupt=0.04,drop=0.01", 32, 2),
    ]:
        record(root / name, f"sim:speed=max,{faults}", lanes, seconds)
        files[name] = root / name / "samples.kdi"
    files["digital"] = root / "1 lane/digital.kdi"
    files["noise"] = root / "noise.kdi"
    noise = random.Random(0).randbytes(64 << 20)
    files["noise"].write_bytes(noise + files["small"].read_bytes())
    return files


def time_files(root: Path) -> bool:
    start_up, floor = best(KDI, "--version"), best("cat", os.devnull)
    print(f"start-up {start_up.seconds * 1e3:.1f} ms, cat {floor.seconds * 1e3:.1f} ms\n")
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

    real_time = 4 / costs["32 lanes", "inspect --channels"].seconds
    peak = max(cost.peak_mib for cost in costs.values())
    print(f"\ninspect --channels, 1,024 channels: {real_time:.0f}x real time (target 30x)")
    print(f"most memory of any command: {peak:.1f} MiB (target 64)\n")
    return real_time >= 30 and peak < 64


def time_recorder(root: Path) -> bool:
    """The simulator is a process of its own, so its time is not counted."""
    serve = [KDI, "sim", "buffer=deep", "--tcp", "127.0.0.1:0"]
    environment = os.environ | {"KDI_DISCOVERY_DIR": str(root / "discovery")}
    met = True
    with subprocess.Popen(serve, env=environment, stdout=QUIET, stderr=QUIET) as server:
        try:
            while not (found := list(root.glob("discovery/*.json"))):
                if server.poll() is not None:
                    sys.exit("the simulator did not start")
                time.sleep(0.05)
            time.sleep(0.05)
            device = f"tcp://127.0.0.1:{json.loads(found[0].read_text())['port']}"
            for seconds in (3, 30):
                folder = root / f"live-{seconds}"
                cost = record(folder, device, 32, seconds)
                inspect = subprocess.run([KDI, "inspect", folder], stdout=QUIET, check=False)
                share, is_clean = cost.cpu_seconds / seconds, inspect.returncode == 0
                print(
                    f"record, 1,024 channels over tcp, {seconds} s: {share:.1%} of a core "
                    f"(target 10%), {cost.peak_mib:.0f} MiB, "
                    + ("nothing lost" if is_clean else "DATA LOST")
                )
                met &= is_clean and share < 0.1
        finally:
            server.terminate()
    return met


def main() -> int:
    parts = {"files": time_files, "record": time_recorder}
    met = True
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as root:
            met &= parts[name](Path(root))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
