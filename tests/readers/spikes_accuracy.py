"""Checks detection on each kind of signal, and prints the tables of docs/spikes.md.

$KDI is the command, and $KDI_SHARED/real has the real recordings. It exits 1 if a target is missed.
With the argument `long`, it adds SpikeInterface's own ground truth, and noise alone.
"""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import detectors
import numpy as np
import spikeinterface.core as si
from detectors import Peaks, are_among, theirs, to_codes
from scipy.signal import lfilter

SECONDS, CHANNELS, NOISE_MICROVOLTS = 6, 4, 8
REAL = {"fast_b": (64, 30_000), "ofps": (128, 30_000), "hum": (32, 20_000)}
# Each is a sum of bumps: a height, and a delay and a width in milliseconds.
NARROW = ((-1, 0, 0.15), (0.3, 0.5, 0.3))
WIDE = ((-1, 0, 0.25), (0.4, 0.8, 0.45))
WIDER = ((-1, 0, 0.4), (0.4, 1.2, 0.7))
BALANCED = ((-1, 0, 0.25), (1, 0.7, 0.25))
TRIPHASIC = ((0.4, -0.3, 0.12), (-1, 0, 0.12), (0.5, 0.4, 0.25))

Shape = tuple[tuple[float, float, float], ...]


@dataclass
class Kind:
    name: str
    microvolts: float
    shape: Shape = NARROW
    # How many spikes, the milliseconds between them, and the last one's share of the first.
    burst: tuple[int, float, float] = (1, 0, 1)
    # Sines, each as hertz and microvolts.
    waves: tuple[tuple[float, float], ...] = ()
    brown_microvolts: float = 0
    lost_share: float = 0
    sign: str = "neg"
    rate: float = 1e8 / 3375
    # The seconds before and between bursts.
    pause: float = 0.3

    def make(self, seed: int) -> tuple[Any, Peaks, Any]:
        """The codes, the true spikes, and the frames that are not lost."""
        random, frames = np.random.default_rng(seed), int(SECONDS * self.rate)
        signal = random.normal(0, NOISE_MICROVOLTS, (frames, CHANNELS))
        brown = lfilter([1], [1, -0.999], random.normal(0, 1, signal.shape), axis=0)
        signal += brown * self.brown_microvolts / brown.std()
        for hertz, height in self.waves:
            phases = np.arange(frames)[:, None] / self.rate * hertz
            signal += height * np.sin(2 * np.pi * (phases + random.random(CHANNELS)))
        reach = round(0.004 * self.rate)
        ms = np.arange(-reach, reach) / self.rate * 1e3
        wave = sum(h * np.exp(-(((ms - at) / w) ** 2) / 2) for h, at, w in self.shape)
        wave = wave / np.abs(wave).max() * self.microvolts
        (count, apart, last), truth = self.burst, []
        length = count * apart / 1e3
        pause = 0.05 if count == 1 else self.pause
        for channel in range(CHANNELS):
            for start in np.arange(pause, SECONDS - length - 0.05, length + pause):
                start += min(0.02, pause) * random.random()
                for number, share in enumerate(np.linspace(1, last, count)):
                    frame = int((start + number * apart / 1e3) * self.rate)
                    signal[frame - reach : frame + reach, channel] += share * wave
                    truth.append((frame, channel))
        kept = np.flatnonzero(random.random(frames) >= self.lost_share)
        places = np.array(truth)
        return to_codes(signal), (places[:, 0], places[:, 1]), kept


KINDS = [
    Kind("100 µV", 100),
    Kind("60 µV", 60),
    Kind("wide, 350 µV", 350, WIDE),
    Kind("wide, 500 µV", 500, WIDE),
    Kind("very wide, 500 µV", 500, WIDER),
    Kind("three phases, 1 mV", 1000, TRIPHASIC),
    Kind("bursts of 3, wide, 200 µV", 200, WIDE, (3, 4, 1)),
    Kind("bursts of 5, wide, 400 µV", 400, WIDE, (5, 4, 1)),
    Kind("bursts of 8, very wide, 300 µV", 300, WIDER, (8, 5, 1)),
    Kind("bursts of 6 that fade from 400 to 120 µV", 400, WIDE, (6, 3, 0.3)),
    Kind("bursts of 20, 2.5 ms apart, 80 µV", 80, NARROW, (20, 2.5, 1)),
    Kind("bursts of 1 s, wide, 300 µV", 300, WIDE, (250, 4, 1)),
    Kind("60 µV on 0.5 mV of 60 Hz", 60, waves=((60, 500),)),
    Kind("100 µV on 1 mV of 60 Hz", 100, waves=((60, 1000),)),
    Kind("60 µV on 2 mV of 60 Hz", 60, waves=((60, 2000),)),
    Kind("60 µV on 2 mV of 50 Hz", 60, waves=((50, 2000),)),
    Kind("100 µV on 2 mV of 50 Hz and 0.2 mV of 150", 100, waves=((50, 2000), (150, 200))),
    Kind("80 µV on 50 µV of brown noise", 80, brown_microvolts=50),
    Kind("100 µV, 1% of the frames lost", 100, lost_share=0.01),
    Kind("bursts of 5, wide, 1% lost", 400, WIDE, (5, 4, 1), lost_share=0.01),
    Kind("100 µV at 20 kS/s", 100, rate=20_000),
    Kind("bursts of 5, wide, at 10 kS/s", 400, WIDE, (5, 4, 1), rate=10_000),
    Kind("positive, 300 µV, `--sign pos`", -300, sign="pos"),
    Kind("positive, 300 µV, `--sign both`", -300, sign="both"),
    Kind("wide, 500 µV, `--sign both`", 500, WIDE, sign="both"),
    Kind("very wide, 500 µV, `--sign both`", 500, WIDER, sign="both"),
    Kind("no pause, 4 ms apart, 60 µV", 60, NARROW, (1480, 4, 1), pause=0.005),
    Kind("no pause, 2.5 ms apart, wide, 70 µV", 70, WIDE, (2370, 2.5, 1), pause=0.005),
    Kind("no pause, as high as deep, 200 µV", 200, BALANCED, (1480, 4, 1), pause=0.005),
]  # fmt: skip


def row(met: bool, *cells: object) -> bool:
    print("|", " | ".join(map(str, cells)), "|" if met else "| MISSED", flush=True)
    return met


def score(found: Peaks, truth: Peaks, rate: float) -> tuple[float, float]:
    """The recall, and the other events for each true spike."""
    hits = are_among(truth, found, rate)
    return float(hits.mean()), float((len(found[0]) - hits.sum()) / len(hits))


def check_kind(seed: int, kind: Kind) -> bool:
    codes, truth, kept = kind.make(seed)
    # SpikeInterface gets what an export holds: a lost frame repeats the last good one.
    filled = codes[kept[np.searchsorted(kept, np.arange(len(codes)), "right") - 1]]
    found = [
        detectors.ours(codes, kind.rate, kind.sign, live, kept)
        for live in (False, True)
    ]
    found.append(theirs(filled, kind.rate, kind.sign)[0])
    default, live, peer = (score(each, truth, kind.rate) for each in found)
    met = default[0] >= 0.97 and default[1] <= 0.05 and live[0] >= default[0] - 0.02
    cells = (f"{hits:.3f}, {others:.0%}" for hits, others in (default, live, peer))
    return row(met, kind.name, *cells)


def check_real() -> bool:
    large: list[bool] = []
    met = True
    for name, (channels, rate) in REAL.items():
        path = Path(os.environ["KDI_SHARED"], "real", f"{name}.i16")
        codes = np.fromfile(path, "<i2").reshape(-1, channels)
        found, (peer, heights, _) = detectors.ours(codes, rate), theirs(codes, rate)
        counts = (f"`{name}`", len(found[0]), len(peer[0]))
        if name == "hum":
            met &= row(len(found[0]) <= len(peer[0]), *counts, "")
        else:
            hits = are_among(peer, found, rate)[heights >= 7]
            row(True, *counts, f"{hits.sum()} of {len(hits)}")
            large.extend(hits)
    share = sum(large) / len(large)
    return row(share >= 0.99, "the two neural ones", "", "", f"{share:.1%}") and met


def check_ground_truth(seed: int) -> bool:
    """Units of 50 µV or more, each on its strongest channel."""
    recording, sorting = si.generate_ground_truth_recording(
        [30.0], 30_000.0, num_channels=32, num_units=20, seed=seed
    )
    codes, spikes = to_codes(recording.get_traces()), sorting.to_spike_vector()
    depths = -recording.templates.min(axis=1)[spikes["unit_index"]]
    large = depths.max(axis=1) >= 50
    truth = spikes["sample_index"][large], depths.argmax(axis=1)[large]
    found = detectors.ours(codes, 30_000), theirs(codes, 30_000)[0]
    we, they = (are_among(truth, each, 30_000).mean() for each in found)
    return row(we >= 0.97, f"recall, seed {seed}", f"{we:.3f}", f"{they:.3f}")


def check_noise() -> bool:
    seconds, channels = 30, 128
    shape = (seconds * 30_000, channels)
    codes = to_codes(5 * np.random.default_rng(0).standard_normal(shape, "f4"))
    found = detectors.ours(codes, 30_000), theirs(codes, 30_000)[0]
    we, they = (len(each[0]) / seconds / channels for each in found)
    name = "false spikes a channel a second"
    return row(we <= 2 * they, name, f"{we:.4f}", f"{they:.4f}")


def main() -> int:
    met = [check_kind(seed, kind) for seed, kind in enumerate(KINDS)]
    met.append(check_real())
    if sys.argv[1:] == ["long"]:
        met += [check_ground_truth(seed) for seed in range(5)] + [check_noise()]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
