"""Filtered exports beside SciPy on real recordings, their metadata, and a PSTH.

$KDI is the command, and $KDI_SHARED/real has the recordings.
"""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from export_truth import kdi, run_cases, run_examples
from pynwb import NWBHDF5IO
from scipy.signal import butter, resample_poly, sosfiltfilt
from spikeinterface.extractors import read_openephys, read_openephys_event

REAL = Path(os.environ["KDI_SHARED"], "real").resolve()
CHANNELS = {"fast_b": 64, "ofps": 128, "hum": 32}


def export(name: str, flags: str = "") -> tuple[Any, float]:
    kdi(f"export {name} out.raw {flags}")
    facts = json.loads(Path("out.raw.json").read_text())
    codes = np.fromfile("out.raw", "<i2").reshape(-1, facts["num_channels"])
    assert ("filtering" in facts) == bool(flags)
    for path in Path().glob("out.raw*"):
        path.unlink()
    return codes.astype(float), facts["sample_rate"]


def assert_within(codes: float, ours: Any, theirs: Any, what: str) -> None:
    error = np.abs(ours - theirs.clip(-32768, 32767)).max()
    assert error <= codes, f"{what}: off by {error:.2f} codes"


def the_simulator_plays_the_real_recordings() -> None:
    for name, channels in CHANNELS.items():
        real = np.fromfile(shutil.copy(REAL / f"{name}.i16", "."), "<i2")
        rate, device = 20_000 if name == "hum" else 30_000, "sim:speed=max"
        seconds = len(real) / channels / rate
        device += f",play={name}.i16+{channels} --rate {rate}"
        kdi(f"record {name} --device {device} --seconds {seconds}")
        played = export(name)[0].ravel()
        assert len(played) > 0.98 * len(real) and (played == real[: len(played)]).all()


def bands_are_within_a_code_of_sosfiltfilt() -> None:
    bands = {
        "300-6000": ("bandpass", [300, 6000]),
        "600-3000": ("bandpass", [600, 3000]),
        "150-250": ("bandpass", [150, 250]),
        "1-300": ("bandpass", [1, 300]),
        "300-": ("highpass", 300),
        "-300": ("lowpass", 300),
    }
    for name in CHANNELS:
        raw, rate = export(name)
        for band, (kind, edges) in bands.items():
            sections = butter(5, edges, kind, fs=rate, output="sos")
            theirs = sosfiltfilt(sections, raw, axis=0)[1000:-1000]
            ours = export(name, f"--band {band}")[0][1000:-1000]
            assert_within(1, ours, theirs, f"{name} {band}")


def references_are_numpys_after_the_band() -> None:
    for name in CHANNELS:
        banded = export(name, "--band 300-6000")[0]
        for flags, width in (("", banded.shape[1]), ("--per-lane", 32)):
            sets = banded.reshape(len(banded), -1, width)
            for kind in ("mean", "median"):
                theirs = sets - getattr(np, kind)(sets, axis=2, keepdims=True)
                ours = export(name, f"--band 300-6000 --reference {kind} {flags}")[0]
                assert_within(0.5, ours.reshape(sets.shape), theirs, f"{name} {kind}")


def decimation_is_scipys_in_the_band_that_both_pass() -> None:
    for name in CHANNELS:
        (raw, rate), (ours, low_rate) = export(name), export(name, "--decimate 10")
        assert abs(low_rate * 10 / rate - 1) < 1e-12
        theirs = resample_poly(raw, 1, 10, window=("kaiser", 10))
        shared = butter(8, 0.2 * low_rate, fs=low_rate, output="sos")
        ours, theirs = (sosfiltfilt(shared, it, axis=0) for it in (ours, theirs))
        limit = 1 + 5e-4 * np.ptp(theirs, axis=0).max()
        assert_within(limit, ours[100:-100], theirs[100:-100], name)


def a_notch_removes_real_hum() -> None:
    raw, rate = export("hum")
    # The file was made at 20 kS/s, and is played a little slower.
    mains = 60 * rate / 20_000
    notched = export("hum", f"--notch {mains}")[0]
    for harmonic in (1, 3, 5, 7):
        turns = np.arange(len(raw)) / rate * mains * harmonic
        wave = np.hanning(len(raw)) * np.exp(2j * np.pi * turns)
        left = np.abs(wave @ notched).sum() / np.abs(wave @ raw).sum()
        assert left < 0.02 * harmonic, f"{left} of harmonic {harmonic} is left"


def every_format_says_what_was_done_and_has_the_true_rate() -> None:
    kdi("record lfp --device sim:speed=max --seconds 0.5 --lanes 0x1")
    for name in ("lfp-oe", "lfp.nwb", "lfp.raw", "lfp.csv"):
        kdi(f"export lfp {name} --decimate 30 --notch 50 --band 1-300 --reference mean")
    said = {}
    for name in ("lfp.raw", "lfp.csv"):
        facts = json.loads(Path(f"{name}.json").read_text())
        said[name] = facts["filtering"], facts["sample_rate"]
    structure = json.loads(next(Path("lfp-oe").rglob("*.oebin")).read_text())
    history = structure["continuous"][0]["channels"][0]["history"]
    said["Open Ephys"] = history, read_openephys("lfp-oe").sampling_frequency
    with NWBHDF5IO("lfp.nwb") as file:
        series = file.read().processing["ecephys"]["LFP"]["ElectricalSeries"]
        said["NWB"] = series.filtering, series.rate
    for name, (text, rate) in said.items():
        assert abs(rate - 1e8 / 3375 / 30) < 1e-9, name
        for step in ("decimated by 30", "50 Hz", "1-300 Hz", "mean reference"):
            assert step in text, f"{name}: {text}"
    kdi("plot lfp lfp.svg --decimate 30 --band 1-300")
    assert "band-pass 1-300 Hz" in Path("lfp.svg").read_text()
    times = np.loadtxt("lfp.csv", delimiter=",", skiprows=1, usecols=0)
    assert np.allclose(np.diff(times), 30 * 3375e-8, atol=2e-8)


def decimated_nwb_counts_a_gap_in_rows() -> None:
    kdi("record gap -d sim:speed=max,drop=3000+300 --seconds 0.3 --lanes 0x1", (3,))
    kdi("export gap gap.nwb --decimate 30", (3,))
    with h5py.File("gap.nwb") as file:
        gaps = file["intervals/invalid_times"]
        assert list(gaps["lost_rows"]) == [10] and "lost_frames" not in gaps


def a_psth_peaks_at_the_true_latency() -> None:
    device = "sim:speed=max,evoked=1+8ms,hum=50+500uV"
    kdi(f"record psth --device {device} --seconds 3 --lanes 0x1 --ttl 0")
    for number, part in enumerate(("", "--start 1.234")):
        kdi(f"spikes detect psth psth{number}.h5 --ttl {part}")
        with h5py.File(f"psth{number}.h5") as file:
            spikes = file["spikes/internal"]
            nodes, times = spikes["node_ids"][:], spikes["timestamps"][:]
            assert spikes.attrs["detection"].startswith("threshold 5 SD; sign neg;")
        rises = times[nodes == 0x1000 * 32]
        lags = (times[nodes == 8][:, None] - rises).ravel()
        counts, edges = np.histogram(lags, np.arange(0.125, 50, 0.25))
        assert counts.max() >= 0.9 * len(rises) > 10
        assert edges[counts.argmax()] == 7.875

        for factor in (1, 3):
            folder = f"psth{number}-{factor}"
            kdi(f"export psth {folder} --band 300-3000 --decimate {factor} {part}")
            recording = read_openephys(folder, load_sync_timestamps=True)
            events = read_openephys_event(folder).get_events("TTL")
            rises = events["time"][events["label"] == "1"][1:-1]
            trace, lags = recording.get_traces()[:, 8], np.arange(0, 0.02, 1e-5)
            trials = np.interp(rises[:, None] + lags, recording.get_times(), trace)
            assert abs(lags[trials.mean(axis=0).argmin()] - 0.008) < 5e-5


def the_manual_shows_an_lfp() -> None:
    assert round(run_examples("filters.md")["lfp"].sampling_frequency, 2) == 987.65


if __name__ == "__main__":
    run_cases(
        the_simulator_plays_the_real_recordings,
        bands_are_within_a_code_of_sosfiltfilt,
        references_are_numpys_after_the_band,
        decimation_is_scipys_in_the_band_that_both_pass,
        a_notch_removes_real_hum,
        every_format_says_what_was_done_and_has_the_true_rate,
        decimated_nwb_counts_a_gap_in_rows,
        a_psth_peaks_at_the_true_latency,
        the_manual_shows_an_lfp,
    )
