"""pylsl receives what `kdi` publishes. Usage: lsl.py KDI [bench]

LSL talks to every network that it finds, so this runs only in a namespace with nothing but loopback.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pylsl
from numpy.typing import NDArray

KDI = str(Path(sys.argv[1]).resolve())
RATE_HZ = 30_000 * 80 / 81
PATIENCE = 60.0
CONFIG = """[ports]
IPv6 = disable
[multicast]
ResolveScope = machine
[lab]
SessionID = kdi-test
[log]
level = -2
"""
HOSTILE = "<b>&amp; é\nline 1 high"


def kdi(*words: str) -> str:
    done = subprocess.run([KDI, *words], capture_output=True, text=True, check=False)
    assert done.returncode in (0, 3), done.stderr
    return done.stdout


@contextmanager
def running(*words: str) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([KDI, *words], stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def connect(name: str) -> Any:
    """Finding it shows that kdi kept our configuration, whose session is not the default."""
    (info,) = pylsl.resolve_byprop("name", name, timeout=PATIENCE)
    inlet = pylsl.StreamInlet(info, max_buflen=20, recover=False)
    inlet.open_stream(PATIENCE)
    return inlet


def pull(inlet: Any, rows: int) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    values = np.zeros((rows, inlet.channel_count), np.float32)
    _, times = inlet.pull_chunk(PATIENCE, rows, values)
    assert len(times) == rows
    return values, np.array(times)


def labels(inlet: Any) -> list[tuple[str, str]]:
    info = inlet.info(PATIENCE)
    return list(zip(info.get_channel_labels(), info.get_channel_units(), strict=True))


def check_recording() -> None:
    # A gap in every 0.5 s or so, wherever the inlet happens to join.
    drops = ",".join(f"drop={frame}+700" for frame in range(3000, 2_000_000, 15_000))
    options = ["--device", f"sim:{drops}", "--lanes", "0x3", "--ttl", "0", "--lsl"]
    with running("record", "kept", *options) as recorder:
        markers, samples = connect("kdi-markers"), connect("kdi")
        names = [f"s0u{index // 32}c{index % 32:02}" for index in range(64)]
        assert labels(samples) == [(name, "microvolts") for name in names]
        assert abs(samples.info().nominal_srate() - RATE_HZ) < 1e-6
        kdi("mark", HOSTILE)
        marked = pylsl.local_clock()
        chunks = [pull(samples, 30_000)]
        while chunks[-1][1][-1] < marked + 1:
            chunks.append(pull(samples, 3000))
        assert chunks[-1][1][-1] < pylsl.local_clock() + 0.001
        pull(samples, 10_000)
        texts, moments = markers.pull_chunk(1.0, 10_000)
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait(PATIENCE) == 3

    values, times = (np.concatenate(part) for part in zip(*chunks, strict=True))
    kdi("export", "--format", "raw", "kept", "kept.i16")
    codes = np.fromfile("kept.i16", "<i2").reshape(-1, 64)
    recorded = codes.astype(np.float32) * np.float32(0.195)
    starts = np.flatnonzero((recorded == values[0]).all(axis=1))
    (first,) = [
        at for at in starts if np.array_equal(recorded[at : at + len(values)], values)
    ]

    # The steps between times are even, whenever the chunks arrived.
    assert np.abs(np.diff(times) * RATE_HZ - 1).max() < 0.002

    def rows(text: str) -> NDArray[np.float64]:
        """Where in the recording the markers with this text lie."""
        found = np.array(
            [at for at, (one,) in zip(moments, texts, strict=True) if one == text]
        )
        inside = found[(found > times[0]) & (found < times[-1])]
        return np.asarray(np.interp(inside, times, first + np.arange(len(times))))

    def assert_near(found: NDArray[np.float64], truth: list[float], what: str) -> None:
        wanted = [row for row in truth if first + 0.5 < row < first + len(times) - 1.5]
        assert wanted and len(found) >= len(wanted), what
        assert all(np.abs(found - row).min() < 0.5 for row in wanted), (
            what,
            found,
            wanted,
        )
        assert len(found) <= len(wanted) + 1, what

    report = json.loads(kdi("inspect", "--json", "kept"))
    gaps = [gap["start_seconds"] * RATE_HZ for gap in report["samples"]["gaps"]]
    assert_near(rows("lost frames: 700"), gaps, "gaps")
    assert_near(
        rows(f"mark: {HOSTILE}"), [report["marks"][0]["seconds"] * RATE_HZ], "the mark"
    )
    kdi("export", "kept", "open-ephys")
    (events,) = Path("open-ephys").rglob("states.npy")
    states, seconds = np.load(events), np.load(events.with_name("timestamps.npy"))
    for state, text in [(1, "line 1 high"), (-2, "line 2 low")]:
        assert_near(rows(text), list(seconds[states == state] * RATE_HZ), text)
    print(f"{len(values)} frames arrived as recorded, with their gaps, edges and mark")


def check_viewer_and_part() -> None:
    part = ["--lsl", "--lsl-channels", "s0u1c03,0-1", "--lsl-name", "rig <2>"]
    with running(
        "view", "--no-open", "--device", "sim:flat=35", "--lanes", "0x3", *part
    ):
        samples = connect("rig <2>")
        assert [name for name, _ in labels(samples)] == [
            "s0u1c03",
            "s0u0c00",
            "s0u0c01",
        ]
        spread = np.ptp(pull(samples, 3000)[0], axis=0)
        assert spread[0] == 0 and spread[1:].min() > 20
    print("kdi view published a part")


def check_refusals() -> None:
    """They come before anything is recorded."""
    cases = [
        (["--lsl-channels", "2000"], {}, "not among the channels"),
        ([], {"KDI_LSL_DIR": "nowhere"}, "pip install pylsl"),
    ]
    for options, variables, why in cases:
        words = [
            KDI,
            "record",
            "never",
            "--device",
            "sim",
            "--seconds",
            "1",
            "--lsl",
            *options,
        ]
        done = subprocess.run(
            words,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 1 and why in done.stderr, done.stderr
        assert not Path("never").exists()


def usage(pid: int) -> tuple[float, float]:
    """The CPU seconds of the outlet's and liblsl's threads, and the peak memory in MiB."""
    seconds = 0.0
    for task in Path(f"/proc/{pid}/task").iterdir():
        name = (task / "comm").read_text().strip()
        if name == "kdi-lsl" or not name.startswith("kdi"):
            seconds += int((task / "schedstat").read_text().split()[0]) / 1e9
    status = Path(f"/proc/{pid}/status").read_text()
    return seconds, int(status.split("VmHWM:")[1].split()[0]) / 1024


def bench() -> None:
    seconds = 15
    with running("record", "plain", "--device", "sim") as recorder:
        time.sleep(3)
        _, plain = usage(recorder.pid)
    with running("record", "published", "--device", "sim", "--lsl") as recorder:
        markers, samples = connect("kdi-markers"), connect("kdi")
        last = pull(samples, 30_000)[1][-1]
        (before, _), began, missing, delays = (
            usage(recorder.pid),
            time.monotonic(),
            0,
            [],
        )
        values: NDArray[np.float32] = np.zeros((296, 1024), np.float32)
        while time.monotonic() < began + seconds:
            _, times = samples.pull_chunk(PATIENCE, 296, values)
            delays.append(pylsl.local_clock() - times[-1])
            missing += round((times[-1] - last) * RATE_HZ) - len(times)
            last = times[-1]
        after, peak = usage(recorder.pid)
        losses = [
            text for (text,) in markers.pull_chunk()[0] if text.startswith("lost")
        ]
    print(f"{missing} frames missing and {len(losses)} losses marked in {seconds} s")
    print(
        f"{(after - before) / seconds:.1%} of a core, {peak - plain:.0f} MiB more than without"
    )
    print(
        f"the newest sample of a pull is {np.median(delays) * 1000:.0f} ms old, as a median"
    )


def main() -> None:
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        sys.exit("There is a route to a network here: use .ci/steps/lsl.sh.")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("lsl.cfg").write_text(CONFIG)
        os.environ["LSLAPICFG"] = f"{folder}/lsl.cfg"
        os.environ["KDI_LSL_DIR"] = str(Path(pylsl.__file__).parent / "lib")
        os.environ["XDG_RUNTIME_DIR"] = os.environ["KDI_DISCOVERY_DIR"] = folder
        if sys.argv[2:] == ["bench"]:
            bench()
        else:
            check_recording()
            check_viewer_and_part()
            check_refusals()


if __name__ == "__main__":
    main()
