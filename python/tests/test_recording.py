import os
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from export_truth import GAP_LINE, MICROVOLTS
from export_truth import kdi as command
from numpy.testing import assert_allclose, assert_array_equal

import kdi


@pytest.mark.parametrize("form", ["lossy", "compressed"])
def test_random_reads_are_the_truth_with_their_gaps(made, form):
    recording, truth = kdi.open(getattr(made, form)), made.lossy_truth
    assert list(recording.channel_names) == truth.names
    assert (recording.samples, recording.rate) == (len(truth.codes), 1e8 / truth.period)
    codes, gaps = recording.read(return_gaps=True)
    assert codes.dtype == np.int16 and gaps == [(100, 105), (32700, 33000)]
    assert_array_equal(codes, truth.codes)

    def check(seed):
        random = np.random.default_rng(seed)
        start, stop = sorted(random.integers(0, recording.samples, 2))
        channels = random.integers(0, 64, 5)
        found, gaps = recording.read(
            start, stop, channels=channels, microvolts=True, return_gaps=True
        )
        assert_array_equal(found, truth.codes[start:stop, channels] * np.float32(MICROVOLTS))
        rows = [row for gap in gaps for row in range(*gap)]
        assert rows == np.flatnonzero(truth.lost[start:stop]).tolist()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(check, range(40)))


def test_only_a_read_that_holds_filler_warns(made):
    recording = kdi.open(made.lossy)
    recording.read(0, 100)
    with pytest.warns(kdi.LossWarning, match="3 rows of samples 50..103"):
        recording.read(50, 103)
    assert recording.gaps[["start", "stop"]].tolist() == [(100, 105), (32700, 33000)]
    assert not recording.is_clean and recording.verdict["lost_frames"] == 305


@pytest.mark.parametrize(
    "choice, columns",
    [
        ("3-4,s1u1c02", [3, 4, 34]),
        (["s1u1c02", 1, -1], [34, 1, 63]),
        (np.array(["s0u0c01"]), [1]),
        (slice(None, None, -30), [63, 33, 3]),
        (range(2), [0, 1]),
        (np.arange(64) % 60 == 2, [2, 62]),
        (list(np.arange(64) == 5), [5]),
        ([], []),
    ],
)
def test_every_way_to_choose_channels(made, choice, columns):
    found = kdi.open(made.clean).read(-10, channels=choice)
    assert_array_equal(found, made.clean_truth.codes[-10:, columns])


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"stop": 2**62}, "are not in segment 0"),
        ({"start": 5, "stop": 4}, "are not in segment 0"),
        ({"start": -(10**9)}, "no sample"),
        ({"channels": [64]}, "channel 64 is not among"),
        ({"channels": [True]}, "a bool for each"),
        ({"channels": 3}, "must be a list"),
        ({"channels": "s7u0"}, "s7u0 is not among"),
        ({"segment": 1}, "no segment 1"),
        ({"filters": kdi.Filters(band=(600, 300))}, "the lower first"),
        ({"filters": kdi.Filters(decimate=0)}, "decimate by 0"),
        ({"filters": kdi.Filters(notch=50), "channels": [1, 1]}, "none twice"),
    ],
)
def test_a_bad_read_names_its_cause(made, arguments, message):
    with pytest.raises(kdi.ArgumentError, match=message):
        kdi.open(made.clean).read(**arguments)


def test_a_missing_recording_is_also_pythons_own_error():
    with pytest.raises(FileNotFoundError, match="nowhere") as raised:
        kdi.open("nowhere")
    assert type(pickle.loads(pickle.dumps(raised.value))) is kdi.NotFoundError


def test_no_segment_is_chosen_silently(made):
    recording = kdi.open(made.parted)
    with pytest.raises(kdi.ArgumentError, match="2 segments"):
        recording.read()
    first, second = recording.segments
    assert (first.lost_after, second.cause) == (10000, "long_gap")
    for segment, truth in zip(recording.segments, made.parted_truths, strict=True):
        found = recording.read(segment=segment.index, microvolts=True)
        truth.check_signal(segment.channel_names, segment.rate, segment.start, found)
    filters = kdi.Filters(band=(10, 100))
    with pytest.warns(kdi.LossWarning, match="gap over 10 s"):
        chunks = list(recording.source(filters=filters, rows=77))
    for index in (0, 1):
        rows = [chunk.data for chunk in chunks if chunk.segment.index == index]
        assert_array_equal(np.vstack(rows), recording.read(segment=index, filters=filters))


def test_pulses_edges_and_gaps_are_at_their_true_times(made):
    recording = kdi.open(made.compressed)
    pulses, gaps, edges = recording.pulses, recording.gaps, recording.edges
    made.lossy_truth.check_events(
        0,
        np.r_[pulses["time"], gaps["time"]],
        np.r_[pulses["duration"], gaps["duration"]],
        np.r_[pulses["line"], [GAP_LINE] * len(gaps)],
    )
    rises = edges[edges["rising"]]
    assert rises[["time", "line"]].tolist() == pulses[["time", "line"]].tolist()
    assert_array_equal(edges["sample"], np.floor(edges["time"] * recording.rate + 0.5))
    assert len(recording.digital_gaps) == 0


def test_marks_meta_and_the_host_clock(made):
    recording = kdi.open(made.clean)
    assert [(mark.time, mark.text) for mark in recording.marks] == [
        (0.02, "light on"),
        (0.05, "µ: 3,5"),
    ]
    assert recording.meta == {"subject.id": "m7"} and recording.ending == "closed"
    assert recording.metadata["settings"]["lane_mask"] is not None
    assert abs(recording.to_host_time(0) - time.time()) < 3600
    with pytest.raises(kdi.ArgumentError, match="did not keep"):
        kdi.open(f"{made.clean}/samples.kdi").to_host_time(0)


def test_it_outlives_a_change_of_folder_and_pickling(made):
    os.chdir(os.path.dirname(made.clean))
    recording = kdi.open("clean")
    os.chdir("/")
    for one in (recording, pickle.loads(pickle.dumps(recording))):
        assert len(one.marks) == 2
        assert_array_equal(one.read(0, 9), made.clean_truth.codes[:9])


@pytest.mark.parametrize(
    "flags, filters",
    [
        (
            "--band 300-6000 --notch 50 --reference median",
            kdi.Filters(band=(300, 6000), notch=50, reference="median"),
        ),
        ("--decimate 30 --band -100", kdi.Filters(decimate=30, band=(None, 100))),
    ],
)
def test_filters_give_what_the_command_exports(made, flags, filters):
    command(f"export {flags} --channels 40-47,2 {made.compressed} out.raw", (3,))
    expected, factor = np.fromfile("out.raw", "<i2").reshape(-1, 9), filters.decimate or 1
    recording, channels = kdi.open(made.compressed), [*range(40, 48), 2]
    found, gaps = recording.read(30001, 34000, channels=channels, filters=filters, return_gaps=True)
    first, stop = -(-30001 // factor), -(-34000 // factor)
    assert_array_equal(found, expected[first:stop])
    assert_allclose((np.array(gaps) + first) * factor, [(32700, 33000)], atol=factor)
    with pytest.warns(kdi.LossWarning):
        chunks = list(recording.source(channels=channels, filters=filters, microvolts=True))
    assert_array_equal(np.vstack([c.data for c in chunks]), expected * np.float32(MICROVOLTS))
