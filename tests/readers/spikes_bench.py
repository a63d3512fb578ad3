"""Measures spike detection beside spikeinterface.

Both sides get the same data and one thread, and are timed in CPU time, on Linux.
It exits 1 if a target is missed.
Arguments name the only parts to run: speed, accuracy.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import spikeinterface.core as si
from spikeinterface.preprocessing import bandpass_filter
from spikeinterface.sortingcomponents.peak_detection import detect_peaks
from threadpoolctl import threadpool_limits

ROOT = Path(__file__).resolve().parents[2]
RATE = 30_000
MICROVOLTS_PER_CODE = 0.195
HIT_FRAMES = 12
SEEDS = range(5)

# Frames and channels.
Peaks = tuple[Any, Any]


def ours(*arguments: object) -> Any:
    command = ["cargo", "bench", "-q", "--workspace", "--bench", "spikes", "--"]
    words = command + [str(argument) for argument in arguments]
    return json.loads(subprocess.check_output(words, cwd=ROOT))


def our_detection(codes: Any, folder: Path) -> tuple[Peaks, Any]:
    codes.tofile(folder / "samples.i16")
    result = ours("detect", folder / "samples.i16", codes.shape[1])
    return (np.array(result.pop("frames")), np.array(result.pop("channels"))), result


def their_detection(codes: Any) -> tuple[Peaks, float]:
    """The time leaves out its noise estimate, which is a cost per recording."""
    recording = si.NumpyRecording([codes], RATE)
    filtered = bandpass_filter(recording, 300, 6000, dtype="float32")
    slices = {"seed": 0, "num_chunks_per_segment": 4}
    noise = si.get_noise_levels(
        filtered, return_in_uV=False, random_slices_kwargs=slices, progress_bar=False
    )
    start = time.process_time()
    peaks = detect_peaks(
        filtered,
        method="by_channel",
        method_kwargs={"noise_levels": noise},
        job_kwargs={"n_jobs": 1, "progress_bar": False},
    )
    return (peaks["sample_index"], peaks["channel_index"]), time.process_time() - start


def ground_truth(seed: int, seconds: float) -> tuple[Any, Any, Any]:
    recording, sorting = si.generate_ground_truth_recording(
        [seconds], float(RATE), num_channels=32, num_units=20, seed=seed
    )
    codes = np.round(recording.get_traces() / MICROVOLTS_PER_CODE).astype("<i2")
    return codes, recording.templates, sorting.to_spike_vector()


def noise(seconds: int, channels: int) -> Any:
    values = np.random.default_rng(0).standard_normal((seconds * RATE, channels), "f4")
    return np.round(values * (5 / MICROVOLTS_PER_CODE)).astype("<i2")


def verdict(text: str, met: bool) -> bool:
    print(text if met else f"{text}  MISSED", flush=True)
    return met


def speed(folder: Path) -> bool:
    met = True
    busy = np.hstack([ground_truth(seed, 2.0)[0] for seed in range(8)] * 4)
    for name, codes in (("noise", noise(2, 1024)), ("ground truth", busy)):
        theirs = min(their_detection(codes)[1] for _ in range(2))
        print(f"1,024 channels of {name}, in million channel-samples a second")
        print(f"  spikeinterface: {codes.size / theirs / 1e6:.0f}")
        for how, seconds in our_detection(codes, folder)[1].items():
            ratio = theirs / seconds
            text = f"  {how}: {codes.size / seconds / 1e6:.0f}, {ratio:.1f}x"
            met &= verdict(text, ratio >= 30)
    return met


def recall(peaks: Peaks, templates: Any, truth: Any) -> float:
    """The share found, on its strongest channel, of the spikes of 50 µV or more."""
    hits = []
    for unit, depths in enumerate(-templates.min(axis=1)):
        if depths.max() >= 50:
            found = np.sort(peaks[0][peaks[1] == depths.argmax()])
            frames = truth["sample_index"][truth["unit_index"] == unit]
            first = np.searchsorted(found, frames - HIT_FRAMES)
            hits.append(np.searchsorted(found, frames + HIT_FRAMES, "right") > first)
    return float(np.concatenate(hits).mean())


def accuracy(folder: Path) -> bool:
    met = True
    for seed in SEEDS:
        codes, templates, truth = ground_truth(seed, 30.0)
        we = recall(our_detection(codes, folder)[0], templates, truth)
        they = recall(their_detection(codes)[0], templates, truth)
        text = f"recall, seed {seed}: {we:.3f}, spikeinterface {they:.3f}"
        met &= verdict(text, we >= 0.97)
    seconds, channels = 30, 128
    codes = noise(seconds, channels)
    we = len(our_detection(codes, folder)[0][0]) / seconds / channels
    they = len(their_detection(codes)[0][0]) / seconds / channels
    text = f"false spikes a channel a second: {we:.4f}, spikeinterface {they:.4f}"
    return verdict(text, we <= 2 * they) and met


def main() -> int:
    parts = {"speed": speed, "accuracy": accuracy}
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        met = [parts[name](Path(folder)) for name in sys.argv[1:] or parts]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
