import os

import numpy as np
import pytest
from export_truth import kdi as command
from numpy.testing import assert_allclose, assert_array_equal

import kdi


def test_both_detectors_find_what_the_command_does(made):
    command(f"spikes detect {made.clean} theirs.h5")
    expected, found = kdi.read_spikes("theirs.h5"), kdi.open(made.clean).detect()
    assert len(found.times) > 400 and (found.units, expected.units) == ("s", "ms")
    assert_array_equal(found.node_ids, expected.node_ids)
    assert_allclose(found.times * 1000, expected.times)
    with kdi.Device(f"replay:{made.clean}") as device, device.start() as reader:
        detector, chunks = kdi.Detector(reader.node_ids, reader.rate), list(reader)
    tables = [detector.push(chunk.data, chunk.timestamps) for chunk in chunks]
    live = np.concatenate([*tables, detector.finish()])
    assert_array_equal(live["node_id"], found.node_ids)
    assert_allclose((live["timestamp"] - chunks[0].timestamps[0]) / 1e8, found.times)
    with pytest.raises(kdi.ArgumentError, match="frames by channels"):
        detector.push(chunks[0].data.T, chunks[0].timestamps)
    assert len(kdi.open(made.clean).detect(kdi.Threshold(deviations=50)).times) == 0


def test_detection_warns_of_loss(made):
    with pytest.warns(kdi.LossWarning, match="305"):
        kdi.open(made.lossy).detect(channels=[0])


@pytest.mark.parametrize(
    "name, times, units, step",
    [
        ("out.h5", [1.25, 2.5], "ms", None),
        ("out.csv", [1.25, 2.5], "ms", None),
        ("out.json", [1, 2], "step", 0.001),
    ],
)
def test_a_file_reads_back(name, times, units, step):
    spikes = kdi.Spikes(np.array([7, 3]), np.array([2.5, 1.25]), "ms")
    kdi.write_spikes(name, spikes)
    found = kdi.read_spikes(name)
    assert (found.node_ids.tolist(), found.times.tolist()) == ([3, 7], times)
    assert (found.units, found.step) == (units, step)
    with pytest.raises(kdi.FileError, match=name):
        kdi.write_spikes(name, spikes)


@pytest.mark.parametrize(
    "ids, times", [([-1], [0]), ([1.5], [0]), ([1, 2], [0]), ([[1]], [[0]]), ([1], [np.nan])]
)
def test_no_bad_array_is_written(ids, times):
    with pytest.raises(kdi.Error):
        kdi.write_spikes("out.h5", kdi.Spikes(np.array(ids), np.array(times), "s"))
    assert not os.path.exists("out.h5")


def test_a_table_without_a_header_and_a_broken_file():
    np.savetxt("table.txt", [[0.5, 4], [0.75, 2]], "%g")
    assert kdi.read_spikes("table.txt", columns="time_s,node_id").node_ids.tolist() == [4, 2]
    os.rename("table.txt", "table.json")
    with pytest.raises(kdi.FormatError, match="table.json"):
        kdi.read_spikes("table.json")
