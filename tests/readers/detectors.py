"""Our detector, through libkdi, and SpikeInterface's, each on interleaved codes.

$KDI is the command, and the library lies beside it.
"""

import ctypes
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import spikeinterface.core as si
from spikeinterface.preprocessing import bandpass_filter
from spikeinterface.sortingcomponents.peak_detection import detect_peaks

MICROVOLTS = 0.195
SIGNS = ("neg", "pos", "both")

# Frames and channels.
Peaks = tuple[Any, Any]

SETTINGS = np.dtype(
    {
        "names": ["sign", "live"],
        "formats": ["u4", "u4"],
        "offsets": [32, 36],
        "itemsize": 64,
    }
)
SPIKE = np.dtype(
    {"names": ["timestamp", "node_id"], "formats": ["u8", "u8"], "itemsize": 32}
)


def to_codes(microvolts: Any) -> Any:
    return np.rint(microvolts / MICROVOLTS).astype("<i2")


def ours(
    codes: Any, rate: float, sign: str = "neg", live: bool = False, kept: Any = None
) -> Peaks:
    """`kept` has the numbers of the frames that were not lost."""
    library = ctypes.CDLL(str(Path(os.environ["KDI"]).resolve().with_name("libkdi.so")))
    size, channels = ctypes.c_size_t, codes.shape[1]
    frames = np.arange(len(codes)) if kept is None else kept
    timestamps = np.rint(frames * 1e8 / rate).astype("u8")
    codes = np.ascontiguousarray(codes[frames])
    ids = np.arange(channels, dtype="u8")
    settings: Any = np.zeros(1, SETTINGS)
    settings["sign"], settings["live"] = SIGNS.index(sign), live
    spike: Any = np.zeros(1, SPIKE)
    detector, found = ctypes.c_void_p(), []
    assert not library.kdi_detector_open_nodes(
        ids.ctypes,
        size(channels),
        ctypes.c_double(rate),
        settings.ctypes,
        ctypes.byref(detector),
    )
    assert not library.kdi_detector_push(
        detector, codes.ctypes, size(codes.size), timestamps.ctypes, size(len(frames))
    )
    assert not library.kdi_detector_finish(detector)
    while not library.kdi_detector_next(detector, spike.ctypes):
        found.append(spike.item())
    library.kdi_detector_close(detector)
    ticks, columns = np.array(found, int).reshape(-1, 2).T
    return np.rint(ticks * rate / 1e8).astype(int), columns


def theirs(codes: Any, rate: float, sign: str = "neg") -> tuple[Peaks, Any, float]:
    """Also gives each peak's height in MADs, and the CPU time without the noise estimate."""
    recording = si.NumpyRecording([codes], rate)
    filtered = bandpass_filter(recording, 300, min(6000, 0.45 * rate), dtype="float32")
    slices = {
        "seed": 0,
        # Its default of 20 takes minutes at 1,024 channels.
        "num_chunks_per_segment": 20 if codes.shape[1] <= 128 else 2,
        "chunk_duration": min(0.5, 0.9 * len(codes) / rate),
    }
    noise = si.get_noise_levels(
        filtered, return_in_uV=False, random_slices_kwargs=slices, progress_bar=False
    )
    start = time.process_time()
    peaks = detect_peaks(
        filtered,
        method="by_channel",
        method_kwargs={"noise_levels": noise, "peak_sign": sign},
        job_kwargs={"n_jobs": 1, "progress_bar": False},
    )
    seconds, channels = time.process_time() - start, peaks["channel_index"]
    heights = np.abs(peaks["amplitude"]) / noise[channels]
    return (peaks["sample_index"], channels), heights, seconds


def are_among(peaks: Peaks, others: Peaks, rate: float) -> Any:
    """For each peak, whether one of `others` is on its channel within 0.4 ms."""
    place, other = (each[1].astype(int) * 10**9 + each[0] for each in (peaks, others))
    other, reach = np.sort(other), 0.0004 * rate
    first = np.searchsorted(other, place - reach)
    return np.searchsorted(other, place + reach, "right") > first
