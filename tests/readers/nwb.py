"""pynwb and SpikeInterface read NWB exports bit for bit, and NWB's validators pass them."""

import shlex
import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
from export_truth import (
    GAP_LINE,
    MICROVOLTS,
    Run,
    add_marks,
    frames_of,
    kdi,
    run_cases,
    run_examples,
    write_probe,
)
from numpy.testing import assert_allclose, assert_array_equal
from nwbinspector import inspect_nwbfile, load_config
from pynwb import NWBHDF5IO, validate
from spikeinterface.extractors import read_nwb_recording

META = {
    "subject.id": "m7",
    "subject.species": "Mus musculus",
    "subject.sex": "F",
    "subject.age": "P90D",
    "description": "Gratings",
    "experimenter": "Lastname, Firstname",
    "institution": "Université",
    "location": "VISp",
}


def export(run: Run, flags: str = "", exits: int = 0) -> str:
    """Exports with all metadata, and checks that DANDI would find no fault."""
    path = f"{run.name}.nwb"
    kdi(shlex.join(["meta", run.name, *(f"{key}={it}" for key, it in META.items())]))
    kdi(f"export {run.name} {path} {flags}", (exits,))
    assert validate(path=path) == []
    findings = inspect_nwbfile(path, config=load_config("dandi"))
    faults = [it for it in findings if it.importance.name != "BEST_PRACTICE_SUGGESTION"]
    assert faults == [], faults
    return path


def loss_pulses_and_marks_at_1024_channels() -> None:
    run = Run("loss", "drop=100+5,drop=900+300", lanes=0xFFFFFFFF)
    run.record(0.2, exits=3)
    marks = {0.02: "light on", 0.05: "µ: 3,5\n"}
    add_marks(run, marks)
    path, truth = export(run, exits=3), run.truth(frames_of(run))
    with NWBHDF5IO(path) as io:
        file = io.read()
        series = file.acquisition["ElectricalSeries"]
        assert_array_equal(series.data[:], truth.codes)
        names = series.electrodes.to_dataframe()["channel_name"]
        truth.check_signal(
            names, series.rate, series.starting_time, series.get_data_in_units() * 1e6
        )
        pulses, gaps = (
            file.events["ttl"].to_dataframe(),
            file.invalid_times.to_dataframe(),
        )
        truth.check_events(
            0,
            np.r_[pulses["timestamp"], gaps["start_time"]],
            np.r_[pulses["duration"], gaps["stop_time"] - gaps["start_time"]],
            np.r_[pulses["line"], [GAP_LINE] * len(gaps)],
        )
        found = file.events["marks"].to_dataframe()
        assert dict(zip(found["timestamp"], found["annotation"], strict=True)) == marks
        assert (file.subject.subject_id, file.institution) == ("m7", "Université")
        assert abs(file.session_start_time - datetime.now(UTC)) < timedelta(hours=1)
    recording = read_nwb_recording(path)
    assert_array_equal(recording.get_traces(), truth.codes)
    microvolts = recording.get_traces(return_in_uV=True)
    truth.check_signal(
        recording.channel_ids, recording.sampling_frequency, 0, microvolts
    )


def a_probe_on_some_channels_and_aux_rows() -> None:
    run = Run("probe", lanes=7)
    run.record(0.3)
    positions = write_probe("probe/probe.json", 64)
    path = export(run, "--aux --channels 3-69")
    recording = read_nwb_recording(path)
    assert_array_equal(recording.get_traces(), run.truth(frames_of(run)).codes[:, 3:70])
    assert_array_equal(recording.get_channel_locations()[:61], positions[3:])
    path = shutil.copy(path, "added.nwb")
    with NWBHDF5IO(path, "r+") as io:
        file = io.read()
        assert_allclose(
            file.acquisition["SupplyVoltage"].get_data_in_units(), 3.3, atol=0.02
        )
        file.add_trial(0.0, 0.1)
        io.write(file)
    assert validate(path=path) == []


def two_segments_around_a_long_gap() -> None:
    run = Run("gap", "drop=300+10000", lanes=1, rate=1000)
    run.record(11, exits=3)
    path = export(run, exits=3)
    for name, frames in (("", range(300)), ("2", range(10300, frames_of(run).stop))):
        found = read_nwb_recording(
            path, electrical_series_path=f"acquisition/ElectricalSeries{name}"
        )
        microvolts, start = found.get_traces(return_in_uV=True), found.get_start_time()
        run.truth(frames).check_signal(
            found.channel_ids, found.sampling_frequency, start, microvolts
        )


def a_decimated_export_is_an_lfp() -> None:
    run = Run("lfp", lanes=1)
    run.record(1)
    path = export(run, "--decimate 30")
    kdi("export --decimate 30 lfp lfp.raw")
    found = read_nwb_recording(
        path, electrical_series_path="processing/ecephys/LFP/ElectricalSeries"
    )
    assert_allclose(found.sampling_frequency, 1e8 / run.period / 30, rtol=1e-12)
    assert_array_equal(found.get_traces().ravel(), np.fromfile("lfp.raw", "<i2"))


def a_bare_capture_lacks_only_its_subject() -> None:
    Run("bare", lanes=1).record(0.02)
    kdi("export --format nwb bare/samples.kdi bare.nwb")
    findings = inspect_nwbfile("bare.nwb", config=load_config("dandi"))
    faults = [it for it in findings if it.importance.name != "BEST_PRACTICE_SUGGESTION"]
    assert [it.check_function_name for it in faults] == ["check_subject_exists"]


def the_examples_in_the_manual() -> None:
    found = run_examples("nwb.md")
    assert len(found["pulses"]) > 0
    assert_allclose(found["traces"], found["codes"] * MICROVOLTS, rtol=1e-6)


run_cases(
    loss_pulses_and_marks_at_1024_channels,
    a_probe_on_some_channels_and_aux_rows,
    two_segments_around_a_long_gap,
    a_decimated_export_is_an_lfp,
    a_bare_capture_lacks_only_its_subject,
    the_examples_in_the_manual,
)
