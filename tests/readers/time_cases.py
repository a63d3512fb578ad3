"""Runs the command on the reference cases with false times: time_cases.py KDI CASES_FOLDER"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

KDI, CASES = sys.argv[1], Path(sys.argv[2])


class Right(NamedTuple):
    exit_code: int
    samples: list[int]
    lost: int = 0
    bad_timestamps: int = 0
    pulses: int = 0
    unknown_levels: bool = False
    last_start: float = 0


RIGHT = {
    "wild-ahead": Right(3, [6000], lost=5, bad_timestamps=1, pulses=10),
    "wild-behind": Right(3, [6000], lost=5, bad_timestamps=1, pulses=10),
    "wild-digital": Right(3, [6000], bad_timestamps=2, pulses=10),
    "no-digital": Right(3, [6000], unknown_levels=True),
    "short-digital": Right(3, [6000], pulses=9, unknown_levels=True),
    "rate-flag.kdi": Right(3, [250], lost=50),
    "rate-change.kdi": Right(0, [100, 100], last_start=4.99995),
    "both-kinds.kdi": Right(0, [50], pulses=2),
}


def run(right: Right, *arguments: str | Path, piped: bytes | None = None) -> bytes:
    done = subprocess.run(
        [KDI, *arguments], capture_output=True, input=piped, check=False
    )
    assert done.returncode == right.exit_code, (arguments, done.stderr)
    return done.stdout


def check_report(report: Any, right: Right) -> None:
    verdict, segments = report["verdict"], report.get("samples", report)["segments"]
    lengths = [round(one["duration_seconds"] * one["rate_hz"]) for one in segments]
    assert (lengths, segments[-1]["start_seconds"]) == (right.samples, right.last_start)
    assert verdict["lost_frames"] == right.lost
    assert verdict["bad_timestamps"] == right.bad_timestamps
    assert (verdict["lost_digital_frames"] > 0) == right.unknown_levels


def check_export(folder: Path, right: Right) -> None:
    times = [
        np.load(path) for path in sorted(folder.rglob("continuous/*/timestamps.npy"))
    ]
    assert [len(one) for one in times] == right.samples
    assert times[0][0] == 0 and abs(times[-1][0] - right.last_start) < 35e-6
    assert all(np.ptp(np.diff(one)) < 1e-9 for one in times)
    states = [np.load(path) for path in folder.rglob("TTL/states.npy")]
    assert sum((one == 1).sum() for one in states) == right.pulses


for name, right in RIGHT.items():
    case = CASES / name
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        check_report(json.loads(run(right, "inspect", "--json", case)), right)
        run(right, "export", case, out / "file")
        check_export(out / "file", right)
        run(right, "plot", case, out / "plot.png")
        run(right, "spikes", "detect", case, out / "spikes.csv")
        again = run(
            right, "record", "--json", "--device", f"replay:{case}", out / "again"
        )
        check_report(json.loads(again), right)
        if case.is_file():
            run(right, "export", "-", out / "pipe", piped=case.read_bytes())
            check_export(out / "pipe", right)
    print(f"{name}: every command is right")
