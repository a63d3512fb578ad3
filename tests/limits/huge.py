"""`huge.py` checks recordings whose counts pass 32 bits. It needs the Python package, the command
in `KDI`, 12 GB of disk and 6 GB of memory, and takes a few minutes.

In both recordings a sample's value tells its place, so one from the wrong place shows.
"""

import os
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import h5py
import kdi
import numpy as np
from frames import PERIOD_TICKS, frame
from numpy.typing import NDArray

KDI = str(Path(os.environ["KDI"]).resolve())
# A prime, so that no power of two is a multiple of it.
LOOP = 4099


def run(command: str, code: int = 0) -> None:
    timed = ["time", "-qo", "usage", "-f", "%e s, %M KiB", KDI, *command.split()]
    result = subprocess.run(timed, capture_output=True, text=True, check=False)
    assert result.returncode == code, result.stderr
    print(f"{command}: {Path('usage').read_text().strip()}", flush=True)


def check_many_samples() -> None:
    """75 s of 1,024 channels are 2.3 billion samples."""
    played = np.random.default_rng(1).integers(-40, 40, (LOOP, 1024), np.int16)
    played[2000:2003, 1023] = [-400, -800, -400]
    played.tofile("played.bin")
    run(
        "record wide --device sim:speed=max,play=played.bin+1024 --seconds 75 --compress"
    )
    recording = kdi.open("wide")
    assert recording.samples * 1024 > 2**31

    def check(samples: Any) -> None:
        assert samples.shape == (recording.samples, 1024)
        for first in range(0, recording.samples, LOOP):
            assert np.array_equal(
                samples[first : first + LOOP], played[: len(samples) - first]
            )

    began = time.perf_counter()
    whole = recording.read()
    print(f"{whole.size} samples in one array: {time.perf_counter() - began:.2f} s")
    check(whole)
    del whole
    run("export wide wide.raw")
    check(np.memmap("wide.raw", "<i2", "r").reshape(-1, 1024))
    os.remove("wide.raw")
    run("export wide wide.nwb")
    with h5py.File("wide.nwb") as file:
        check(file["acquisition/ElectricalSeries/data"])
    run("inspect --channels wide")
    run("spikes detect wide wide.h5")
    spikes = kdi.read_spikes("wide.h5")
    frames = np.round(
        spikes.times[spikes.node_ids == spikes.node_ids.max()] * 1e5 / PERIOD_TICKS
    )
    assert np.array_equal(frames, np.arange(2001, recording.samples, LOOP))


def frames_at(numbers: NDArray[np.uint64]) -> NDArray[np.uint8]:
    """A frame and its CRC change by XOR with each byte of its timestamp and of its code."""

    def words(data: bytes) -> NDArray[np.uint64]:
        return np.frombuffer(data, "<u8")

    blank = words(frame(0))
    frames = np.tile(blank, (len(numbers), 1))
    for byte in range(6):
        changes = np.stack([words(frame(n << 8 * byte)) ^ blank for n in range(256)])
        chosen = (numbers * np.uint64(PERIOD_TICKS) >> np.uint64(8 * byte)).astype(
            np.uint8
        )
        frames[:, 1] ^= changes[chosen, 1]
        frames[:, -1] ^= changes[chosen, -1]
    changes = np.stack([words(frame(0, code=n)) ^ blank for n in range(LOOP)])
    for word in np.flatnonzero(changes.any(axis=0)):
        frames[:, word] ^= changes[numbers % np.uint64(LOOP), word]
    return frames.view(np.uint8)


def check_long_time() -> None:
    """40 hours of one lane pass sample number 2^32. To save time, only 0.3 s of each 10 has frames."""
    kept, period = 9100, 299_000
    starts: NDArray[np.uint64] = np.arange(
        0, 2**32 + 2 * period, period, dtype=np.uint64
    )
    with subprocess.Popen(
        [KDI, "compress", "-", "long.kdz"], stdin=subprocess.PIPE
    ) as compress:
        assert compress.stdin
        for some in np.array_split(starts, 200):
            numbers = some[:, None] + np.arange(kept, dtype=np.uint64)
            compress.stdin.write(frames_at(numbers.ravel()).data)
    assert compress.returncode == 0

    recording, last = kdi.open("long.kdz"), int(starts[-1])
    assert recording.samples == last + kept > 2**32
    assert recording.verdict["lost_frames"] == (len(starts) - 1) * (period - kept)
    assert np.array_equal(recording.gaps["stop"], starts[1:])
    for start in [*map(int, starts[::499]), last]:
        codes = recording.read(start, start + kept, channels=[0])
        assert np.array_equal(codes[:, 0], np.arange(start, start + kept) % LOOP)
    expected: NDArray[np.int64] = np.arange(last, last + kept) % LOOP
    part = f"--channels 0 --start {last * PERIOD_TICKS / 1e8:.8f}"
    run(f"export long.kdz last {part}")
    (folder,) = Path("last").glob("**/continuous/*")
    assert np.array_equal(np.fromfile(folder / "continuous.dat", "<i2"), expected)
    assert np.array_equal(
        np.load(folder / "sample_numbers.npy"), np.arange(last, last + kept)
    )
    run(f"export long.kdz last.raw {part} --band -3000")
    # A low-pass of zero phase leaves a ramp as it is, away from its jumps.
    is_smooth = (expected > 100) & (expected < LOOP - 100)
    assert np.abs(np.fromfile("last.raw", "<i2") - expected)[is_smooth].max() <= 1


if __name__ == "__main__":
    warnings.simplefilter("error", kdi.LossWarning)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        check_many_samples()
        check_long_time()
    print("Both recordings are right.")
