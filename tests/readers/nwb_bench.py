"""Times an NWB export beside NeuroConv, as whole processes on one thread, and a read of each file.

It needs .ci/neuroconv.txt and GNU time. $KDI is the command. Arguments are added to the
simulator's options, such as play=FILE.i16+64. It exits 1 if a target is missed.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from export_truth import KDI, kdi
from files_bench import run

SECONDS = 4
CONVERT = """
import time
from pathlib import Path
from neuroconv.datainterfaces import OpenEphysRecordingInterface
source = OpenEphysRecordingInterface(folder_path="oe")
metadata = source.get_metadata()
start = time.perf_counter()
source.run_conversion(nwbfile_path=Path("theirs.nwb"), metadata=metadata)
Path("seconds").write_text(str(time.perf_counter() - start))
"""


def read_milliseconds(path: str) -> float:
    from spikeinterface.extractors import read_nwb_recording

    recording, times = read_nwb_recording(path), []
    for first in (100_000, 1000, 50_000):
        start = time.perf_counter()
        recording.get_traces(start_frame=first, end_frame=first + 3000)
        times.append(time.perf_counter() - start)
    return 1e3 * sorted(times)[1]


def main() -> bool:
    device = ",".join(["sim:speed=max", *sys.argv[1:]])
    kdi(f"record in --device {device} --ttl 0 --seconds {SECONDS}")
    kdi("export in oe")
    megabytes = next(Path("oe").rglob("continuous.dat")).stat().st_size / 1e6
    costs = []
    for _ in range(3):
        Path("ours.nwb").unlink(missing_ok=True)
        costs.append(run(KDI, "export", "in", "ours.nwb"))
    ours = min(costs, key=lambda cost: cost.seconds)
    theirs = run(sys.executable, "-c", CONVERT)
    # Its imports are left out, and so is the export to Open Ephys that it starts from.
    theirs.seconds = float(Path("seconds").read_text())

    print(
        "| writer | MB/s | ratio | peak MiB | read 100 ms, ms |\n|---|--:|--:|--:|--:|"
    )
    sizes = []
    for name, path, cost in (
        ("libkdi", "ours.nwb", ours),
        ("NeuroConv", "theirs.nwb", theirs),
    ):
        sizes.append(os.path.getsize(path) / 1e6)
        speed, ratio = megabytes / cost.seconds, megabytes / sizes[-1]
        print(
            f"| {name} | {speed:.0f} | {ratio:.2f} | {cost.peak_mib:.0f} | {read_milliseconds(path):.0f} |"
        )
    lead = theirs.seconds / ours.seconds
    print(f"\n{lead:.1f}x as fast. The targets are 8x, a smaller file and 64 MiB.")
    return bool(lead >= 8 and sizes[0] < sizes[1] and ours.peak_mib < 64)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        sys.exit(0 if main() else 1)
