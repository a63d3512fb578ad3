"""NeuroConv and the Open Ephys Python tools open an export. It needs .ci/neuroconv.txt."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import jsonschema
import numpy as np
from export_truth import Run, add_marks, frames_of, kdi, run_cases
from neuroconv.datainterfaces import OpenEphysRecordingInterface
from numpy.testing import assert_allclose, assert_array_equal
from open_ephys.analysis import Session
from open_ephys.analysis.formats.BinaryRecording import get_schema
from pynwb import NWBHDF5IO


def the_python_tools_read_every_stream() -> None:
    run = Run("tools", "drop=100+5")
    run.record(0.2, exits=3)
    add_marks(run, {0.02: "µ on"})
    kdi("export --aux tools tools-out", (3,))
    session, truth = Session("tools-out"), run.truth(frames_of(run))
    assert "Record Node 101" in str(session)
    [recording] = session.recordnodes[0].recordings
    jsonschema.validate(recording.info, get_schema())
    assert_array_equal(recording.continuous["amplifier"].samples, truth.codes)
    assert_allclose(
        recording.continuous["auxiliary"].get_samples(0, 9)[:, 2], 3.3, atol=0.02
    )
    assert list(recording.messages["message"]) == ["µ on"]
    edges = recording.events.sort_values(["line", "timestamp"])
    rises, falls = (edges[edges["state"] == state] for state in (1, 0))
    times = np.array(rises["timestamp"])
    truth.check_events(0, times, np.array(falls["timestamp"]) - times, rises["line"])


def neuroconv_converts_it() -> None:
    run = Run("convert")
    run.record(0.1)
    kdi("export convert convert-out")
    interface = OpenEphysRecordingInterface(folder_path="convert-out")
    interface.run_conversion(
        nwbfile_path=Path("convert.nwb"), metadata=interface.get_metadata()
    )
    with NWBHDF5IO("convert.nwb") as io:
        file, truth = io.read(), run.truth(frames_of(run))
        series = file.acquisition["ElectricalSeries"]
        assert_array_equal(series.data[:], truth.codes)
        names = series.electrodes.to_dataframe()["channel_name"]
        truth.check_signal(
            names, series.rate, series.starting_time, series.get_data_in_units() * 1e6
        )
        assert abs(file.session_start_time - datetime.now(UTC)) < timedelta(minutes=10)


run_cases(the_python_tools_read_every_stream, neuroconv_converts_it)
