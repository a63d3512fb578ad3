"""Measures KNP's JSON beside Python's json and serde_json, in CPU time, on Linux.

It exits 1 if a target is missed.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
SPIKES = 10_000_000


def timed(work: Callable[[], object]) -> float:
    start = time.process_time()
    result = work()
    seconds = time.process_time() - start
    del result
    return seconds


def json_files(folder: Path) -> bool:
    random = np.random.default_rng(0)
    ids = random.integers(0, 3712, SPIKES)
    steps = np.sort(random.integers(0, 3_600_000, SPIKES))
    columns = {"node_ids": ids[np.lexsort((ids, steps))], "timestamps": steps}
    tree = {"spikes": {name: {"value": v.tolist()} for name, v in columns.items()}}
    path = folder / "spikes.json"
    # `dumps` is several times as fast as `dump`, which does not use the C encoder.
    write = min(timed(lambda: path.write_text(json.dumps(tree))) for _ in range(2))
    tree.clear()
    read = min(timed(lambda: json.loads(path.read_bytes())) for _ in range(2))
    bench = ["cargo", "bench", "-q", "--workspace", "--bench", "spike_files", "--"]
    result = json.loads(subprocess.check_output([*bench, str(path)], cwd=ROOT))
    ratios = {"read": read / result["read"], "write": write / result["write"]}
    for name, ratio in ratios.items():
        print(f"{name}: {result[name]:.2f} s, {ratio:.1f}x Python (target 3x)")
    lead = result["serde_json"] / result["read"]
    print(f"read: {lead:.1f}x serde_json (target 2x, or our scanner should go)")
    share = result["peak_bytes"] / (16 * SPIKES)
    print(f"peak memory: {share:.2f}x the two arrays (target 2x)")
    return bool(min(ratios.values()) >= 3 and lead > 2 and share <= 2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if json_files(Path(scratch)) else 1)
