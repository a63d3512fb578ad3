from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kdi
from kdi import core

VECTORS = Path(__file__).resolve().parents[2] / "vectors"


@pytest.mark.parametrize(
    "name", ["bit_rows", "both_kinds", "first_of_run", "lanes_32", "lines_16", "no_sections"]
)
def test_a_vector_encodes_to_its_own_bytes(name):
    data = (VECTORS / f"frame_{name}.bin").read_bytes()
    assert core.encode(core.parse(data)) == data


def test_a_stream_in_pieces_is_the_truth(made):
    data, decoder = Path(made.lossy, "samples.kdi").read_bytes(), core.Decoder()
    blocks = [b for at in range(0, len(data), 9999) for b in decoder.decode(data[at : at + 9999])]
    truth = made.lossy_truth
    assert_array_equal(np.vstack([block.codes for block in blocks]), truth.codes[~truth.lost])
    assert b"".join(block.data for block in blocks) == data and decoder.finish() == []
    assert sum(block.lost for block in blocks) == decoder.counters["lost_frames"] == 305


def test_damage_is_located():
    levels = core.Section(core.ADIO_DIG, [1, 2, 3], np.array([[True, False, True]]), (10, 1))
    good, bad, last = (core.encode(core.Frame([levels], 10 * n)) for n in range(3))
    bad, decoder = bad[:-1] + bytes([bad[-1] ^ 1]), core.Decoder()
    first, reject, skipped, block = decoder.decode(bytearray(good + bad + last))
    assert (first.digital.tolist(), first.codes, block.lost) == ([5], None, 1)
    assert (reject.offset, reject.reason) == (len(good), "crc_err")
    assert skipped == core.Skipped(len(good), len(bad))
    assert decoder.counters["rejected"]["crc_err"] == 1
    with pytest.raises(kdi.FormatError, match="crc_err"):
        core.parse(bad)


@pytest.mark.parametrize(
    "lane_ids, values, cadence",
    [
        ([2, 1], np.zeros((1, 2), np.uint16), (1, 1)),
        ([1, 2], np.zeros((2, 1), np.uint16), (1, 1)),
        ([1], np.zeros((1, 1), np.int16), (1, 1)),
        ([1], np.zeros((1, 1), np.uint16), (0, 1)),
    ],
)
def test_no_bad_frame_is_made(lane_ids, values, cadence):
    with pytest.raises(kdi.ArgumentError):
        core.encode(core.Frame([core.Section(1, lane_ids, values, cadence)]))
