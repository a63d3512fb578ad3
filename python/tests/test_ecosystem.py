import pickle
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import spikeinterface.core as si
from export_truth import GAP_LINE, Run
from numpy.testing import assert_array_equal

import kdi
from kdi.neo import KdiIO, KdiRawIO
from kdi.spikeinterface import read_kdi, read_kdi_event


@pytest.fixture(autouse=True)
def loss_is_expected(scratch):
    warnings.simplefilter("ignore", kdi.LossWarning)


def test_spikeinterface_reads_the_truth_after_pickling_and_json(made):
    recording, truth = read_kdi(made.compressed), made.lossy_truth
    recording.dump_to_json("saved.json")
    for one in (recording, pickle.loads(pickle.dumps(recording)), si.load("saved.json")):
        assert_array_equal(one.get_traces(), truth.codes)
        found = one.get_traces(return_in_uV=True)
        truth.check_signal(one.channel_ids, one.sampling_frequency, one.get_start_time(), found)
        assert one.get_channel_locations()[[0, 63]].tolist() == [[250, 620], [0, 0]]


def test_our_microvolts_are_spikeinterfaces_own(made):
    recording = read_kdi(made.lossy)
    for gain in (None, 2.0):
        if gain:
            recording.set_channel_gains(gain)
        for ids in (None, ["s0u1c03", "s0u0c01"], ["s0u0c01", "s0u0c02"]):
            asked = {"start_frame": 7, "end_frame": 10**9, "channel_ids": ids, "return_in_uV": True}
            found = recording.get_traces(**asked)
            assert found.dtype == np.float32
            assert_array_equal(found, si.BaseRecording.get_traces(recording, **asked))


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_several_jobs(made, context):
    recording = read_kdi(made.compressed)
    recording.get_traces(end_frame=20000)
    saved = recording.save(
        folder="saved", n_jobs=2, pool_engine="process", mp_context=context, chunk_size=5000
    )
    assert_array_equal(saved.get_traces(), made.lossy_truth.codes)


def test_a_probe_on_some_channels(made):
    with pytest.warns(UserWarning, match="32 of the 64"):
        recording = pickle.loads(pickle.dumps(read_kdi(made.clean)))
    assert_array_equal(recording.get_channel_locations(), made.positions)
    assert_array_equal(recording.get_traces(), made.clean_truth.codes[:, :32])
    assert read_kdi(made.clean, with_probe=False).get_num_channels() == 64


def test_segments_keep_their_times(made):
    recording, neo = read_kdi(made.parted), KdiIO(made.parted).read_block()
    for index, truth in enumerate(made.parted_truths):
        start, found = (
            recording.get_start_time(index),
            recording.get_traces(index, return_in_uV=True),
        )
        truth.check_signal(recording.channel_ids, recording.sampling_frequency, start, found)
        [signal] = neo.segments[index].analogsignals
        names, rate = signal.array_annotations["channel_names"], float(signal.sampling_rate)
        truth.check_signal(names, rate, float(signal.t_start), signal.rescale("uV").magnitude)


def test_segments_that_differ_are_never_mixed(made):
    Run("other", lanes=1, rate=10000).record(0.1)
    with open("joined.kdi", "wb") as joined:
        for folder in (made.clean, "other"):
            with Path(folder, "samples.kdi").open("rb") as part:
                shutil.copyfileobj(part, joined)
    with pytest.raises(kdi.ArgumentError, match="segments=.0."):
        read_kdi("joined.kdi")
    assert_array_equal(read_kdi("joined.kdi", [1]).get_traces(), kdi.open("other").read())
    segments = KdiIO("joined.kdi").read_block().segments
    shapes = [[signal.shape for signal in segment.analogsignals] for segment in segments]
    assert shapes == [[(35556, 64), (0, 32)], [(0, 64), (988, 32)]]


def test_events(made):
    events, neo = pickle.loads(pickle.dumps(read_kdi_event(made.lossy))), KdiRawIO(made.lossy)
    neo.parse_header()
    by_spikeinterface = [
        [events.get_events(channel)[key] for key in ("time", "duration", "label")]
        for channel in ("TTL", "Gaps")
    ]
    by_neo = [neo.get_event_timestamps(0, 0, channel) for channel in (0, 2)]
    for pulses, gaps in (by_spikeinterface, by_neo):
        lines = [label.split()[0] for label in pulses[2]] + [GAP_LINE] * len(gaps[0])
        made.lossy_truth.check_events(
            0, np.r_[pulses[0], gaps[0]], np.r_[pulses[1], gaps[1]], lines
        )
    marks = read_kdi_event(made.clean).get_events("Marks", start_time=0.03)
    assert marks[["time", "label"]].tolist() == [(0.05, "µ: 3,5")]
    assert KdiIO(made.clean).read_segment().events[0].labels.tolist() == ["light on", "µ: 3,5"]


def test_an_implied_edge_has_its_own_label():
    # The samples begin while line 1 is high.
    Run("cut", lanes=1).record(0.2)
    labels = read_kdi_event("cut").get_events("TTL")["label"]
    assert [label for label in labels if label[0] == "1"][:2] == ["1 (implied rise)", "1"]
