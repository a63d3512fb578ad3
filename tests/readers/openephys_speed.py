"""Times exports, the plot and channel statistics on a simulated recording of 1,024 channels.

Usage: openephys_speed.py KDI [SECONDS]. Files go to the temporary folder.
An export is synced to the disk, so the copy that it is set against is too.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 7
CSV_SECONDS = 0.5


def measure(command: list[str], folder: Path) -> tuple[float, float]:
    """The wall seconds and peak MiB of one run, whose outputs are then removed."""
    started = time.perf_counter()
    quiet = subprocess.DEVNULL
    child = subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - started
    assert status == 0, f"{command} failed"
    shutil.rmtree(folder / "out")
    (folder / "out").mkdir()
    return seconds, usage.ru_maxrss / 1024


def main(kdi: str, seconds: float) -> None:
    jobs = {
        "a synced copy": "dd if=in/samples.kdi of=out/x bs=1M conv=fsync",
        "Open Ephys": "kdi export in out/x",
        "Open Ephys with `--aux`": "kdi export --aux in out/x",
        "raw to a file": "kdi export --format raw in out/x",
        "CSV": f"kdi export --format csv --duration {CSV_SECONDS} in out/x",
        "`plot`, heat map": "kdi plot in out/x.png",
        "`plot`, 64 traces": "kdi plot --channels 0-63 in out/x.png",
        "`inspect --channels`": "kdi inspect --channels in",
    }
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in jobs}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "out").mkdir()
        record = f"record in --device sim:speed=max --ttl 0,1 --seconds {seconds}"
        subprocess.run(
            [kdi, *record.split()], cwd=folder, check=True, capture_output=True
        )
        for _ in range(ROUNDS):
            for name, line in jobs.items():
                command = [kdi if word == "kdi" else word for word in line.split()]
                runs[name].append(measure(command, folder))

    copy = min(runs["a synced copy"])[0] / seconds
    print(f"{seconds:g} s of 1,024 channels, best of {ROUNDS}.")
    print(
        "Peak memory cannot read below this script's own, which the copy's row shows.\n"
    )
    print(
        "| job | times real time | time over the copy | peak MiB |\n|---|---|---|---|"
    )
    for name, results in runs.items():
        share = min(results)[0] / (CSV_SECONDS if name == "CSV" else seconds)
        peak = max(memory for _, memory in results)
        print(f"| {name} | {1 / share:.1f} | {share / copy:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 10)
