"""SpikeInterface and Neo open exports of simulated recordings, and must find the simulator's truth."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
from export_truth import (
    KDI,
    MICROVOLTS,
    WRAP,
    Run,
    Truth,
    add_marks,
    frames_of,
    kdi,
    run_cases,
    run_examples,
    write_probe,
)
from neo.io import OpenEphysBinaryIO
from neo.rawio import OpenEphysBinaryRawIO
from numpy.testing import assert_allclose, assert_array_equal
from probeinterface import read_probeinterface
from spikeinterface.extractors import read_openephys, read_openephys_event


def check(export: str, truths: list[Truth], experiment: str | None = None) -> None:
    recording = read_openephys(export, experiment_name=experiment)
    events = read_openephys_event(export, experiment_name=experiment)
    neo = OpenEphysBinaryRawIO(export, experiment_names=experiment)
    neo.parse_header()
    assert recording.get_num_segments() == neo.segment_count(0) == len(truths)
    for index, truth in enumerate(truths):
        start = recording.get_start_time(index)
        traces = recording.get_traces(index, return_in_uV=True)
        truth.check_signal(
            recording.channel_ids, recording.sampling_frequency, start, traces
        )
        found = events.get_events("TTL", index)
        truth.check_events(start, found["time"], found["duration"], found["label"])

        start = neo.get_signal_t_start(0, index, 0)
        traces = neo.rescale_signal_raw_to_float(
            neo.get_analogsignal_chunk(0, index), "float32"
        )
        channels = neo.header["signal_channels"]
        assert set(channels["units"]) == {"uV"}
        truth.check_signal(
            channels["name"], neo.get_signal_sampling_rate(0), start, traces
        )
        truth.check_events(start, *neo.get_event_timestamps(0, index, 0))


def check_whole(run: Run, exits: tuple[int, ...]) -> None:
    kdi(f"export {run.name} {run.name}-out", exits)
    check(f"{run.name}-out", [run.truth(frames_of(run))])


def injected_loss_at_1024_channels() -> None:
    run = Run("loss", "drop=100+5,drop=900+300,corrupt=2000+1", lanes=0xFFFFFFFF)
    run.record(0.12, exits=3)
    check_whole(run, (3,))
    gaps = np.loadtxt("loss-out/gaps.csv", delimiter=",", skiprows=1)
    assert gaps[:, 1:3].tolist() == [[100, 5], [900, 300], [2000, 1]]


def one_lane_across_the_wrap() -> None:
    run = Run("wrap", f"start={WRAP - 15_000_000}", lanes=0x20)
    run.record(0.3)
    check_whole(run, (0,))


def another_rate_and_a_part() -> None:
    run = Run("slow", "seed=2,drop=0.01", rate=10000)
    run.record(0.6, exits=3)
    check_whole(run, (3,))
    kdi("export --start 0.11 --duration 0.3 slow slow-part", (3,))
    frames = range(*(-(-ticks // run.period) for ticks in (11_000_000, 41_000_000)))
    check("slow-part", [run.truth(frames).between(0, len(frames) * run.period)])


def two_segments_around_a_long_gap() -> None:
    run = Run("gap", "drop=300+10000", lanes=1, rate=1000)
    run.record(11, exits=3)
    kdi("export gap gap-out", (3,))
    before = run.truth(range(300)).between(-np.inf, 10300 * run.period)
    after = run.truth(range(10300, frames_of(run).stop)).between(0, np.inf)
    check("gap-out", [before, after])
    alone = (
        OpenEphysBinaryIO("gap-out/Record Node 101/experiment1/recording2")
        .read_block()
        .segments[0]
    )
    assert alone.analogsignals[0].shape == after.codes.shape
    assert len(alone.events[0]) == sum(rising for _, _, rising in after.edges)


def three_runs_and_a_change_of_rate() -> None:
    runs = [Run("first"), Run("second"), Run("third", lanes=1, rate=25000)]
    serve = [KDI, "sim", "--tcp", "127.0.0.1:0", runs[0].board]
    with subprocess.Popen(
        serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        try:
            assert server.stdout
            device = server.stdout.readline().decode().strip()
            for run in runs:
                run.record(0.15, device=device)
        finally:
            server.terminate()
    os.mkdir("joined")
    shutil.copy("first/recording.json", "joined")
    for file in ("samples.kdi", "digital.kdi"):
        Path("joined", file).write_bytes(
            b"".join(Path(r.name, file).read_bytes() for r in runs)
        )
    kdi("export joined joined-out")
    truths = [run.truth(frames_of(run)) for run in runs]
    lengths = [len(truth.codes) * truth.period for truth in truths]
    for index, truth in enumerate(truths):
        truth.start, truth.start_slack = sum(lengths[:index]), truth.period / 2 + 1
    check("joined-out", truths[:2], "experiment1")
    check("joined-out", truths[2:], "experiment2")
    try:
        OpenEphysBinaryRawIO("joined-out").parse_header()
    except AssertionError as refusal:
        assert "experiment_names" in str(refusal)
    else:
        raise AssertionError("Neo would read the third run at the rate of the first")


def a_recording_cut_by_kill() -> None:
    run = Run("killed")
    line = run.record_line(f"sim:{run.board}").split()
    files = [Path(run.name, "samples.kdi"), Path(run.name, "digital.kdi")]
    deadline = time.monotonic() + 60
    with subprocess.Popen([KDI, *line], stderr=subprocess.DEVNULL) as recorder:
        try:
            while not all(
                file.exists() and file.stat().st_size > 400_000 for file in files
            ):
                assert time.monotonic() < deadline, "the recorder wrote too little"
                time.sleep(0.02)
        finally:
            recorder.kill()
    check_whole(run, (0, 3))


def a_bare_capture_with_aux_rows() -> None:
    run = Run("bare", lanes=3)
    run.record(0.02)
    kdi("export --aux bare/samples.kdi bare-out")
    amplifier, auxiliary = (
        OpenEphysBinaryIO("bare-out").read_block().segments[0].analogsignals
    )
    expected = run.truth(frames_of(run)).codes * MICROVOLTS
    assert_allclose(amplifier.rescale("uV").magnitude, expected, rtol=1e-6)
    assert_allclose(auxiliary.rescale("V").magnitude[:, 2::3], 3.3, atol=0.02)
    microvolts = read_openephys("bare-out", stream_id="1").get_traces(return_in_uV=True)
    assert_allclose(microvolts, auxiliary.rescale("uV").magnitude, rtol=1e-6)


def marks_and_a_probe() -> None:
    run = Run("notes", lanes=3)
    run.record(0.1)
    marks = {0.02: "light on", 0.05: "µ: 3,5"}
    add_marks(run, marks)
    positions = write_probe("notes/probe.json", 64)
    kdi("export --channels 8-63 notes notes-out")
    found = read_openephys_event("notes-out").get_events("Messages")
    assert dict(zip(found["time"].round(8), found["label"], strict=True)) == marks
    recording = read_openephys("notes-out")
    recording.set_probegroup(read_probeinterface("notes-out/probe.json"))
    assert_array_equal(recording.get_channel_locations(), positions[8:])


def the_examples_in_the_manual() -> None:
    found = run_examples("export.md")
    assert len(found["pulses"]) > 0
    assert_allclose(found["microvolts"][:100], found["traces"][:100], rtol=1e-6)


run_cases(
    injected_loss_at_1024_channels,
    one_lane_across_the_wrap,
    another_rate_and_a_part,
    two_segments_around_a_long_gap,
    three_runs_and_a_change_of_rate,
    a_recording_cut_by_kill,
    a_bare_capture_with_aux_rows,
    marks_and_a_probe,
    the_examples_in_the_manual,
)
