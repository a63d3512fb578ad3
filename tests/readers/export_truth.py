"""Simulated recordings, and what an export of them must read as. $KDI is the command."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_array_equal

KDI = os.path.abspath(os.environ["KDI"])
DOCS = Path(__file__).resolve().parents[2] / "docs"
TICKS_PER_SECOND = 100_000_000
WRAP = 1 << 48
MICROVOLTS = 0.195
GAP_LINE = 17
# Slots 0 and 3 are made inputs, and each slot has two lines.
TTL_SLOTS, TTL_LINES = "0,3", (1, 2, 7, 8)
DIGITAL_FRAME_BYTES = 88


def kdi(line: str, exits: tuple[int, ...] = (0,)) -> None:
    done = subprocess.run(
        [KDI, *shlex.split(line)],
        capture_output=True,
        text=True,
        check=False,
        timeout=60,
    )
    assert done.returncode in exits, (
        f"kdi {line}: exit {done.returncode}\n{done.stderr}"
    )


def timestamp(path: str, offset: int) -> int:
    """The timestamp of the frame at an offset, read without libkdi."""
    with open(path, "rb") as file:
        file.seek(offset + 8)
        return int.from_bytes(file.read(8), "little")


@dataclass
class Run:
    """One run of the simulator, recorded into the folder `name`."""

    name: str
    board: str = "seed=1"
    lanes: int = 0xF
    rate: int = 30000

    @property
    def period(self) -> int:
        return TICKS_PER_SECOND * 81 // 80 // self.rate

    def record_line(self, device: str) -> str:
        settings = f"--lanes {self.lanes:#x} --rate {self.rate} --ttl {TTL_SLOTS}"
        return f"record {self.name} --device {device} {settings}"

    def record(self, seconds: float, exits: int = 0, device: str = "") -> None:
        """On virtual time, so that a pause of the machine cannot move a fault or the wrap."""
        line = self.record_line(device or f"sim:speed=max,{self.board}")
        kdi(f"{line} --seconds {seconds}", (exits,))

    def truth(self, frames: range) -> "Truth":
        """What a segment that holds these frames of the run must read as."""
        folder, length = f"{self.name}-truth-{frames.start}", len(frames_of(self))
        kdi(f"sim {self.board} --truth {folder} --frames {length} --lanes {self.lanes}")
        facts = json.loads(Path(folder, "truth.json").read_text())
        codes = np.fromfile(f"{folder}/amplifier.i16", "<i2").reshape(length, -1)
        lost: Any = np.zeros(length, bool)
        lost[facts["lost_frames"]] = True
        last_good = np.maximum.accumulate(np.where(lost, 0, np.arange(length)))
        origin = timestamp(f"{self.name}/samples.kdi", 0) + frames.start * self.period
        digital = f"{self.name}/digital.kdi"
        last_offset = (
            os.path.getsize(digital) // DIGITAL_FRAME_BYTES - 1
        ) * DIGITAL_FRAME_BYTES
        last_tick = timestamp(digital, last_offset)
        last_tick += WRAP * (last_tick < timestamp(digital, 0))
        return Truth(
            names=[
                f"s{lane // 16}u{lane % 16}c{channel:02}"
                for lane in facts["lane_ids"]
                for channel in range(32)
            ],
            period=self.period,
            start=frames.start * self.period,
            codes=codes[last_good][frames.start : frames.stop],
            lost=lost[frames.start : frames.stop],
            edges=[
                (edge["line"] + 1, edge["tick"] - origin, edge["rising"])
                for edge in facts["ttl_edges"]
                if edge["line"] + 1 in TTL_LINES and edge["tick"] <= last_tick
            ],
        ).between(0, np.inf)


@dataclass
class Truth:
    names: list[str]
    period: int
    # The ticks from the recording's first sample.
    start: int
    codes: Any
    lost: Any
    # The line, the ticks from the first sample, and whether it rises.
    edges: list[tuple[int, int, bool]]

    # A later run follows the last at once, so its start is off its own periods.
    start_slack: float = 1

    def between(self, start: float, end: float) -> "Truth":
        """Keeps the edges in these ticks. A line that is high at the start rises there."""
        high = {line: rising for line, tick, rising in self.edges if tick < start}
        implied = [(line, int(start), True) for line, rising in high.items() if rising]
        self.edges = implied + [edge for edge in self.edges if start <= edge[1] < end]
        return self

    def check_signal(
        self, names: Any, rate: float, start: float, microvolts: Any
    ) -> None:
        assert list(names) == self.names
        assert rate == TICKS_PER_SECOND / self.period
        assert abs(start * TICKS_PER_SECOND - self.start) <= self.start_slack
        assert microvolts.shape == self.codes.shape
        assert (
            np.abs(microvolts - self.codes * np.float32(MICROVOLTS)).max()
            < MICROVOLTS / 100
        )

    def check_events(
        self, start: float, times: Any, durations: Any, labels: Any
    ) -> None:
        gap_edges = np.flatnonzero(np.diff(self.lost, prepend=False, append=False))
        expected: dict[int, list[int]] = {GAP_LINE: (gap_edges * self.period).tolist()}
        for line in TTL_LINES:
            expected[line] = [tick for number, tick, _ in self.edges if number == line]
        lines = np.asarray(labels).astype(int)
        assert len(lines) > 0 and set(lines) <= set(expected)
        for line, ticks in expected.items():
            rises = (times[lines == line] - start) * TICKS_PER_SECOND
            falls = rises + durations[lines == line] * TICKS_PER_SECOND
            assert_array_equal(np.rint(rises), ticks[::2], f"rises of line {line}")
            # A pulse that is still high at the end is closed there, and the truth has no such edge.
            assert_array_equal(
                np.rint(falls[: len(ticks) // 2]), ticks[1::2], f"line {line}"
            )


def frames_of(run: Run) -> range:
    """From the first frame of a recording to its last whole one, by their timestamps."""
    path = f"{run.name}/samples.kdi"
    with open(path, "rb") as file:
        size = 2 * int.from_bytes(file.read(20)[16:], "little")
    last = timestamp(path, (os.path.getsize(path) // size - 1) * size)
    return range((last - timestamp(path, 0)) % WRAP // run.period + 1)


def add_marks(run: Run, marks: dict[float, str]) -> None:
    """Puts marks at exact seconds from the first sample, which `kdi mark` cannot."""
    samples = Path(run.name, "samples.kdi")
    with samples.open("rb") as file:
        run_id = int.from_bytes(file.read(28)[26:], "little")
    with Path(run.name, "marks.jsonl").open("a") as log:
        for seconds, text in marks.items():
            tick = timestamp(str(samples), 0) + round(seconds * TICKS_PER_SECOND)
            time = "2026-01-01T00:00:00Z"
            mark = {"run_id": run_id, "tick": tick, "time": time, "text": text}
            print(json.dumps(mark), file=log)


def write_probe(path: str, contacts: int) -> Any:
    """Two shanks, wired in reverse. It returns the position of each channel."""
    positions = [[250 * (at % 2), 20 * (at // 2)] for at in range(contacts)]
    probe = {
        "ndim": 2,
        "si_units": "um",
        "contact_positions": positions,
        "shank_ids": [str(at % 2) for at in range(contacts)],
        "device_channel_indices": list(reversed(range(contacts))),
    }
    Path(path).write_text(
        json.dumps({"specification": "probeinterface", "probes": [probe]})
    )
    return np.array(positions)[::-1]


def run_examples(page: str) -> dict[str, Any]:
    """Runs the commands and the Python of a page of the manual, and returns its variables."""
    text = (DOCS / page).read_text()
    for line in re.findall(r"^\$ kdi (.*)", text, re.MULTILINE):
        kdi(line)
    found: dict[str, Any] = {}
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), found)  # noqa: S102
    return found


def run_cases(*cases: Callable[[], None]) -> None:
    """Runs each in one scratch folder. No reader may reach the network."""

    def refuse_network(event: str, _: object) -> None:
        if event in ("socket.connect", "socket.getaddrinfo"):
            raise OSError("these checks are offline")

    sys.addaudithook(refuse_network)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["KDI_DISCOVERY_DIR"] = scratch
        for case in cases:
            case()
            print("ok:", case.__name__.replace("_", " "), flush=True)
