import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from export_truth import KDI, MICROVOLTS
from export_truth import kdi as command
from numpy.testing import assert_allclose, assert_array_equal

import kdi

LOSSY = "sim:speed=max,drop=100+5,drop=32700+300"


def test_chunks_are_the_truth_and_count_their_loss(made):
    truth = made.lossy_truth
    with kdi.Device(LOSSY) as device, device.start(lanes=3, seconds=1.2) as reader:
        assert (reader.channel_names, reader.rate) == (truth.names, 1e8 / truth.period)
        with pytest.warns(kdi.LossWarning) as warned:
            chunks = list(reader)
        assert reader.totals["lost"]["device"] == 305 and not reader.totals["is_clean"]
    assert len(warned) == 1 and chunks[0].new_run
    assert [(len(chunk.data), chunk.lost) for chunk in chunks[:3]] == [(100, 0), (296, 5), (296, 0)]
    assert_array_equal(np.vstack([chunk.data for chunk in chunks]), truth.codes[~truth.lost])
    ticks = np.concatenate([chunk.timestamps for chunk in chunks])
    assert_array_equal((ticks - ticks[0]) // truth.period, np.flatnonzero(~truth.lost))


def test_a_live_source_gives_what_a_recording_does(made):
    filters = kdi.Filters(band=(300, 6000), reference="mean", causal=True)
    with kdi.Device(LOSSY) as device:
        source = device.start(lanes=3, seconds=1.2).source(channels="5-9", filters=filters)
        with pytest.warns(kdi.LossWarning):
            chunks = list(source)
    expected, _ = kdi.open(made.lossy).read(channels="5-9", filters=filters, return_gaps=True)
    assert_array_equal(np.vstack([chunk.data for chunk in chunks]), expected)
    lost = sum(stop - start for chunk in chunks for start, stop in chunk.gaps)
    assert lost == source.totals["lost"]["device"] == 305


def test_reading_into_an_array(made):
    with kdi.Device(f"replay:{made.clean}") as device, device.start() as reader:
        codes, microvolts = np.zeros((50, 64), np.int16), np.zeros((70, 64), np.float32)
        assert reader.read_into(codes).data is codes
        frozen = codes.copy()
        frozen.flags.writeable = False
        for bad in (
            codes[:, :32],
            codes[::2],
            codes.astype(float),
            np.asfortranarray(codes),
            frozen,
        ):
            with pytest.raises(kdi.ArgumentError, match="the array must be"):
                reader.read_into(bad)
        reader.read_into(microvolts)
    assert_array_equal(codes, made.clean_truth.codes[:50])
    assert_array_equal(microvolts, made.clean_truth.codes[50:120] * np.float32(MICROVOLTS))
    with pytest.raises(kdi.ArgumentError, match="closed"):
        reader.read()


def test_commands_and_the_digital_stream():
    with kdi.Device("sim:speed=max,slots=0x1,serial=abc") as device:
        assert device.identity["serial"] == "abc"
        device.set_rate(10000)
        device.set_cable(1.5)
        device.set_miso_delay([4] * 8)
        assert device.start(lanes=1).rate == pytest.approx(10000, rel=0.02)
        assert device.command("adio.mode", 0, "in", ch2="off")["rc"] == 0
        with device.start("digital", seconds=0.3) as reader:
            assert set(np.concatenate([chunk.data for chunk in reader])) == {0, 1}
        with pytest.raises(kdi.RefusedError) as refused:
            device.command("no.such")
        assert refused.value.token == refused.value.reply["err"] == "unknown_cmd"
        with pytest.raises(kdi.ArgumentError, match="adio.mode"):
            device.command("adio.mode", 99, "in", "in")
    with pytest.raises(kdi.ArgumentError, match="closed"):
        device.command("sys.hello")


def test_an_unplugged_device_is_an_error_after_its_data():
    with kdi.Device("sim:speed=max,unplug=100ms") as device:
        reader, frames = device.start(lanes=1), 0
        with pytest.raises(kdi.DisconnectedError):
            for chunk in reader:
                frames += len(chunk.data)
    assert frames > 0


def test_a_recorder_runs_for_its_seconds_and_takes_marks():
    with kdi.Device("sim") as device:
        with device.record("short", seconds=0.2, lanes=1, meta={"n": 7}) as recorder:
            pass
        assert recorder.finish()["verdict"]["lost_frames"] == 0
        with device.record("open", lanes=1, ttl=[0]) as recorder:
            before = time.time()
            mark = recorder.mark("ours")
            command("mark theirs")
            growing, after = kdi.open("open"), time.time()
            assert growing.ending == "growing" and not recorder.wait(0)
            while recorder.status["seconds"] < 0.2:
                time.sleep(0.01)
            command("stop")
            assert recorder.wait(60)
    assert (kdi.open("short").samples, kdi.open("short").meta) == (5926, {"n": "7"})
    assert not growing.refresh() and growing.samples > 5000 and len(growing.pulses) > 0
    assert [one.text for one in growing.marks] == ["ours", "theirs"]
    assert before - 1e-5 <= mark.host_time.timestamp() <= after
    assert_allclose(growing.from_host_time(growing.to_host_time([0, 0.1])), [0, 0.1], atol=1e-5)


def test_attaching_to_the_commands_recording():
    line = [KDI, "record", "theirs", "--device", "sim", "--lanes", "1"]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as recorder:
        try:
            deadline = time.monotonic() + 60
            while True:
                try:
                    device = kdi.Device("attach:theirs")
                    break
                except kdi.NotFoundError:
                    assert time.monotonic() < deadline
                    time.sleep(0.02)
            with device, device.start(buffer=60) as reader:
                chunk = reader.read()
                device.mark("from Python")
        finally:
            recorder.send_signal(signal.SIGINT)
    assert recorder.returncode == 0
    recording = kdi.open("theirs")
    assert [mark.text for mark in recording.marks] == ["from Python"]
    assert chunk.data.tobytes() in recording.read().tobytes()


class Pressed(Exception):
    """Stands for KeyboardInterrupt, which would end pytest if it came late."""


def interrupted(wait):
    """Another thread sends the signal, which it can do only if the wait releases the GIL."""

    def handle(*_):
        raise Pressed

    usual = signal.signal(signal.SIGINT, handle)
    try:
        with pytest.raises(Pressed):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            wait()
    finally:
        signal.signal(signal.SIGINT, usual)


def test_ctrl_c_ends_every_wait():
    with kdi.Device("sim") as device:
        reader = device.start(lanes=1, chunk=600, buffer=100)
        interrupted(reader.read)
        assert len(reader.read(10).data) == 10
        source = device.start(lanes=1, chunk=600, buffer=100).source()
        interrupted(source.read)
        recorder = device.record("long", seconds=600, lanes=1)
        interrupted(recorder.wait)
        interrupted(lambda: recorder.__exit__(None, None, None))
    assert recorder.finish()["ending"] == "closed"
    os.mkfifo("never.csv")
    interrupted(lambda: kdi.read_spikes("never.csv"))


@pytest.mark.parametrize("stream", ["samples", "digital"])
def test_ctrl_c_in_a_read_loses_no_frame(stream):
    with kdi.Device("sim") as device:
        reader = device.start(stream, lanes=1, microvolts=True, history=60, buffer=100)
        witness = device.start(stream, rewind=60, buffer=100)
        first = reader.read(10)
        interrupted(lambda: reader.read(10**7))
        assert reader.waiting_frames > 100
        with pytest.raises(kdi.ArgumentError, match="read them first"):
            reader.source()
        out = np.empty((70, 32), np.int16) if stream == "samples" else np.empty(70, np.uint16)
        chunks = [first, reader.read_into(out)] + [reader.read(3000) for _ in range(10)]
        timestamps = np.concatenate([chunk.timestamps for chunk in chunks])
        truth = witness.read(len(timestamps))
    assert_array_equal(timestamps, truth.timestamps)
    assert_array_equal(out, truth.data[10:80])
    scale = np.float32(MICROVOLTS) if stream == "samples" else 1
    assert_array_equal(np.concatenate([one.data for one in chunks[2:]]), truth.data[80:] * scale)


def test_ctrl_c_in_a_source_loses_no_row():
    with kdi.Device("sim") as device:
        source = device.start(lanes=1, chunk=600, buffer=100).source()
        interrupted(source.read)
        assert source.read(timeout=5).first == 0


def test_a_raised_loss_warning_leaves_its_chunk_to_be_read():
    with kdi.Device(LOSSY) as device, device.start(lanes=1) as reader:
        assert len(reader.read().data) == 100
        with pytest.raises(kdi.LossWarning):
            reader.read()
        assert [reader.read(200).lost, len(reader.read(200).data)] == [5, 96]


def test_a_recording_can_be_refreshed_during_a_read():
    with kdi.Device("sim") as device, device.record("growing", lanes=1) as recorder:
        while recorder.status["seconds"] < 0.2 or not kdi.open("growing").segments:
            recorder.wait(0.05)
        growing = kdi.open("growing")
        before = growing.samples
        recorder.wait(0.2)

    class Refreshing:
        def __index__(self):
            assert not growing.refresh()
            return 0

    assert len(growing.read(channels=[Refreshing()])) == before < growing.samples


def test_ctrl_c_ends_work_on_a_file():
    with open("huge.kdi", "wb") as sparse:
        sparse.truncate(1 << 40)
    interrupted(lambda: kdi.open("huge.kdi"))


def test_another_thread_can_stop_a_read():
    with kdi.Device("sim") as device, device.start(lanes=1) as reader:
        threading.Timer(0.1, reader.stop).start()
        assert 0 < len(reader.read(10**7).data) < 10**7
        assert reader.read() is None


def run_script(text):
    subprocess.run([sys.executable, "-c", "import kdi, os, sys\n" + text], check=True, timeout=60)


def test_closing_the_device_ends_its_recording():
    with kdi.Device("sim") as device:
        recorder = device.record("left", lanes=1)
    assert recorder.wait(60) and recorder.finish()["ending"] == "closed"


def test_a_stream_that_ends_badly_warns_at_its_end(made):
    shutil.copytree(made.clean, "killed")
    facts = json.loads(Path("killed/recording.json").read_text())
    facts["end"] = None
    Path("killed/recording.json").write_text(json.dumps(facts))
    with kdi.Device("replay:killed") as device:
        for stream in (device.start(), device.start().source()):
            with pytest.warns(kdi.LossWarning, match="killed"):
                list(stream)


def test_a_recording_is_closed_when_python_exits():
    run_script("recorder = kdi.Device('sim').record('left', lanes=1); recorder.wait(0.1)")
    assert kdi.open("left").ending == "closed"


def test_a_forked_child_gets_an_error_and_exits():
    run_script("""
reader = kdi.Device("sim").start(lanes=1, buffer=60)
if os.fork() == 0:
    try:
        reader.read()
    except kdi.ArgumentError:
        sys.exit(7)
assert os.waitstatus_to_exitcode(os.wait()[1]) == 7 and len(reader.read().data) == 296
""")
