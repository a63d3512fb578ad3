"""SpikeInterface and Neo open exports of simulated recordings, and must find the simulator's truth.

Usage: openephys.py KDI
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from neo.io import OpenEphysBinaryIO
from neo.rawio import OpenEphysBinaryRawIO
from numpy.testing import assert_allclose, assert_array_equal
from spikeinterface.extractors import read_openephys, read_openephys_event

KDI = os.path.abspath(sys.argv[1])
MANUAL = Path(__file__).resolve().parents[2] / "docs/export.md"
TICKS_PER_SECOND = 100_000_000
WRAP = 1 << 48
MICROVOLTS = 0.195
GAP_LINE = 17
# Slots 0 and 3 are made inputs, and each slot has two lines.
TTL_SLOTS, TTL_LINES = "0,3", (1, 2, 7, 8)
DIGITAL_FRAME_BYTES = 88


def kdi(line: str, exits: tuple[int, ...] = (0,)) -> None:
    done = subprocess.run(
        [KDI, *line.split()], capture_output=True, text=True, check=False, timeout=60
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
            origin=origin,
            codes=codes[last_good][frames.start : frames.stop],
            lost=lost[frames.start : frames.stop],
            edges=[
                (edge["line"] + 1, edge["tick"] - origin, edge["rising"])
                for edge in facts["ttl_edges"]
                if edge["line"] + 1 in TTL_LINES and edge["tick"] <= last_tick
            ],
        )


@dataclass
class Truth:
    names: list[str]
    period: int
    origin: int
    codes: Any
    lost: Any
    # The line, the ticks from the first sample, and whether it rises.
    edges: list[tuple[int, int, bool]]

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
        assert abs(start * TICKS_PER_SECOND - self.origin) <= self.period / 2 + 1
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


def check(export: str, truths: list[Truth], experiment: str | None = None) -> None:
    recording = read_openephys(export, experiment_name=experiment)
    events = read_openephys_event(export, experiment_name=experiment)
    neo = OpenEphysBinaryRawIO(export, experiment_names=experiment)
    neo.parse_header()
    assert recording.get_num_segments() == neo.segment_count(0) == len(truths)
    for index, truth in enumerate(truths):
        start = recording.get_start_time(index)
        traces = recording.get_traces(index, return_in_uV=True)
        truth.check_signal(
            recording.channel_ids, recording.sampling_frequency, start, traces
        )
        found = events.get_events("TTL", index)
        truth.check_events(start, found["time"], found["duration"], found["label"])

        start = neo.get_signal_t_start(0, index, 0)
        traces = neo.rescale_signal_raw_to_float(
            neo.get_analogsignal_chunk(0, index), "float32"
        )
        channels = neo.header["signal_channels"]
        assert set(channels["units"]) == {"uV"}
        truth.check_signal(
            channels["name"], neo.get_signal_sampling_rate(0), start, traces
        )
        truth.check_events(start, *neo.get_event_timestamps(0, index, 0))


def frames_of(run: Run) -> range:
    """From the first frame of a recording to its last whole one, by their timestamps."""
    path = f"{run.name}/samples.kdi"
    with open(path, "rb") as file:
        size = 2 * int.from_bytes(file.read(20)[16:], "little")
    last = timestamp(path, (os.path.getsize(path) // size - 1) * size)
    return range((last - timestamp(path, 0)) % WRAP // run.period + 1)


def check_whole(run: Run, exits: tuple[int, ...]) -> None:
    kdi(f"export {run.name} {run.name}-out", exits)
    check(f"{run.name}-out", [run.truth(frames_of(run))])


def injected_loss_at_1024_channels() -> None:
    run = Run("loss", "drop=100+5,drop=900+300,corrupt=2000+1", lanes=0xFFFFFFFF)
    run.record(0.12, exits=3)
    check_whole(run, (3,))
    gaps = np.loadtxt("loss-out/gaps.csv", delimiter=",", skiprows=1)
    assert gaps[:, 1:3].tolist() == [[100, 5], [900, 300], [2000, 1]]


def one_lane_across_the_wrap() -> None:
    run = Run("wrap", f"start={WRAP - 15_000_000}", lanes=0x20)
    run.record(0.3)
    check_whole(run, (0,))


def another_rate_and_a_part() -> None:
    run = Run("slow", "seed=2,drop=0.01", rate=10000)
    run.record(0.6, exits=3)
    check_whole(run, (3,))
    kdi("export --start 0.11 --duration 0.3 slow slow-part", (3,))
    frames = range(*(-(-ticks // run.period) for ticks in (11_000_000, 41_000_000)))
    check("slow-part", [run.truth(frames).between(0, len(frames) * run.period)])


def two_segments_around_a_long_gap() -> None:
    run = Run("gap", "drop=300+10000", lanes=1, rate=1000)
    run.record(11, exits=3)
    kdi("export gap gap-out", (3,))
    before = run.truth(range(300)).between(-np.inf, 10300 * run.period)
    after = run.truth(range(10300, frames_of(run).stop)).between(0, np.inf)
    check("gap-out", [before, after])
    alone = OpenEphysBinaryIO("gap-out/experiment1/recording2").read_block().segments[0]
    assert alone.analogsignals[0].shape == after.codes.shape
    assert len(alone.events[0]) == sum(rising for _, _, rising in after.edges)


def three_runs_and_a_change_of_rate() -> None:
    runs = [Run("first"), Run("second"), Run("third", lanes=1, rate=25000)]
    serve = [KDI, "sim", "--tcp", "127.0.0.1:0", runs[0].board]
    with subprocess.Popen(
        serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        try:
            assert server.stdout
            device = server.stdout.readline().decode().strip()
            for run in runs:
                run.record(0.15, device=device)
        finally:
            server.terminate()
    os.mkdir("joined")
    shutil.copy("first/recording.json", "joined")
    for file in ("samples.kdi", "digital.kdi"):
        Path("joined", file).write_bytes(
            b"".join(Path(r.name, file).read_bytes() for r in runs)
        )
    kdi("export joined joined-out")
    truths = [run.truth(frames_of(run)) for run in runs]
    check("joined-out", truths[:2], "experiment1")
    check("joined-out", truths[2:], "experiment2")
    try:
        OpenEphysBinaryRawIO("joined-out").parse_header()
    except AssertionError as refusal:
        assert "experiment_names" in str(refusal)
    else:
        raise AssertionError("Neo would read the third run at the rate of the first")


def a_recording_cut_by_kill() -> None:
    run = Run("killed")
    line = run.record_line(f"sim:{run.board}").split()
    files = [Path(run.name, "samples.kdi"), Path(run.name, "digital.kdi")]
    deadline = time.monotonic() + 60
    with subprocess.Popen([KDI, *line], stderr=subprocess.DEVNULL) as recorder:
        try:
            while not all(
                file.exists() and file.stat().st_size > 400_000 for file in files
            ):
                assert time.monotonic() < deadline, "the recorder wrote too little"
                time.sleep(0.02)
        finally:
            recorder.kill()
    check_whole(run, (0, 3))


def a_bare_capture_with_aux_rows() -> None:
    run = Run("bare", lanes=3)
    run.record(0.02)
    kdi("export --aux bare/samples.kdi bare-out")
    assert read_openephys("bare-out").get_num_channels() == 70
    segment = OpenEphysBinaryIO("bare-out").read_block().segments[0]
    signal = segment.analogsignals[0].rescale("uV").magnitude
    assert_allclose(
        signal[:, :64], run.truth(frames_of(run)).codes * MICROVOLTS, rtol=1e-6
    )


def the_examples_in_the_manual() -> None:
    text = MANUAL.read_text()
    for line in re.findall(r"^\$ kdi (.*)", text, re.MULTILINE):
        kdi(line)
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    found: dict[str, Any] = {}
    exec("".join(examples), found)  # noqa: S102
    assert len(found["pulses"]) > 0
    assert_allclose(found["microvolts"][:100], found["traces"][:100], rtol=1e-6)


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ["KDI_DISCOVERY_DIR"] = scratch
    for case in (
        injected_loss_at_1024_channels,
        one_lane_across_the_wrap,
        another_rate_and_a_part,
        two_segments_around_a_long_gap,
        three_runs_and_a_change_of_rate,
        a_recording_cut_by_kill,
        a_bare_capture_with_aux_rows,
        the_examples_in_the_manual,
    ):
        case()
        print("ok:", case.__name__.replace("_", " "), flush=True)
