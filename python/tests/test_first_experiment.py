"""Follows docs/first-experiment.md, kills its recorder, and checks the results against the truth."""

import json
import os
import re
import shlex
import signal
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pynwb
from export_truth import DOCS, KDI
from export_truth import kdi as command

import kdi

ROOT = DOCS.parent
PAGE = (DOCS / "first-experiment.md").read_text()
EVOKED = [0, 8, 16, 24]


@contextmanager
def running(arguments):
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_samples(folder, seconds):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        if Path(folder, "recording.json").exists():
            segments = kdi.open(folder).segments
            if segments and segments[0].samples > seconds * segments[0].rate:
                return
        time.sleep(0.05)
    raise TimeoutError(f"{folder} never held {seconds} s")


def build_loop():
    built = Path(os.environ.get("KDI_LIBRARY_DIR", ROOT / "target/release"))
    warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    source = [f"-I{ROOT / 'include'}", ROOT / "ffi/examples/attached_loop.cpp"]
    library = [f"-L{built}", "-lkdi", f"-Wl,-rpath,{built}"]
    subprocess.run(["c++", "-std=c++17", *warnings, *source, *library, "-o", "loop"], check=True)


def test_the_walk_gives_the_simulator_s_truth(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    doctor, view, record, inspect, meta, export = re.findall(r"^kdi (.*)", PAGE, re.MULTILINE)
    describe, task, analyse = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    found = {}
    build_loop()

    command(doctor)
    with running([KDI, *shlex.split(view), "--no-open"]) as viewer:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert b"<canvas" in direct.open(viewer.stdout.readline().strip(), timeout=60).read()
        viewer.send_signal(signal.SIGINT)
        assert viewer.wait(60) == 0
    exec(describe, {})  # noqa: S102
    with running([KDI, *shlex.split(record)]) as recorder:
        wait_for_samples("day1", 0.2)
        with running(["./loop"]) as loop:
            exec(task, {})  # noqa: S102
            wait_for_samples("day1", 6)
            assert loop.poll() is None
            recorder.kill()
            assert loop.wait(60) == 1
    command(inspect, (3,))
    exec(analyse, found)  # noqa: S102
    command(meta)
    command(export, (3,))

    recording = found["recording"]
    codes, rate = recording.read(), recording.rate
    assert recording.ending == "killed" and len(recording.gaps) == 0
    assert Path("day1/samples.kdz").stat().st_size < 0.6 * codes.nbytes
    assert 0 <= found["onsets"][np.argmin(abs(found["onsets"] - 0.2))] - 0.2 < 1 / rate

    # The trigger decides which frame comes first, and the truth has no evoked spikes.
    command(f"sim --truth truth --frames {len(codes) + 300_000} --lanes 1")
    truth = np.delete(np.fromfile("truth/amplifier.i16", "<i2").reshape(-1, 32), EVOKED, axis=1)
    others = np.delete(codes, EVOKED, axis=1)
    (first,) = np.flatnonzero((truth == others[0]).all(axis=1))
    assert np.array_equal(others, truth[first : first + len(codes)])

    counts = found["counts"]
    assert found["edges_ms"][counts.argmax()] == 7.5
    # Of spikes in the very same frame, the sorter may keep only one.
    assert counts.max() - np.median(counts) > len(found["onsets"])

    marks = recording.marks
    trials = [mark for mark in marks if mark.text.startswith("trial")]
    assert [mark.text for mark in trials] == [f"trial {trial}" for trial in range(5)]
    assert len(found["trials"]) == 5 and (np.diff(found["trials"]) > 0.9).all()

    # However late a busy machine makes them, there is one pulse for each spike.
    spikes = json.loads(Path("truth/truth.json").read_text())["spikes"]
    fired = [(spike["frame"] - first) / rate for spike in spikes if spike["channel"] == 0]
    fired = np.concatenate([fired, found["onsets"] + 0.008])
    pulses = [mark.time for mark in marks if "line 3 high" in mark.text]
    expected = ((fired > pulses[0] - 0.01) & (fired < pulses[-1])).sum()
    assert len(pulses) > 30 and abs(len(pulses) - expected) <= 0.2 * expected

    assert pynwb.validate(path="day1.nwb") == []
    with pynwb.NWBHDF5IO("day1.nwb") as io:
        file = io.read()
        assert np.array_equal(file.acquisition["ElectricalSeries"].data[:], codes)
        assert list(file.electrodes["rel_y"][:]) == list(range(0, 1600, 50))
        assert file.subject.subject_id == "m17" and len(file.events["marks"]) == len(marks)
