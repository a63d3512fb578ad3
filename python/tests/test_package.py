import inspect
import json
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
from export_truth import KDI, run_examples
from export_truth import kdi as command

import kdi
import kdi.core


def test_it_needs_only_numpy():
    assert [one for one in metadata.requires("libkdi") if "extra" not in one] == ["numpy>=1.24"]
    check = "import kdi.core, sys; assert not {'neo', 'spikeinterface'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_wheel_has_the_real_command():
    assert Path(KDI).parent == Path(sys.executable).parent
    assert not Path(KDI).read_bytes().startswith(b"#!")
    assert subprocess.check_output([KDI, "--version"], text=True).split() == [
        "kdi",
        kdi.__version__,
    ]
    command("no-such-subcommand", (2,))


def test_everything_has_a_docstring():
    things = [getattr(module, name) for module in (kdi, kdi.core) for name in module.__all__]
    members = [m for it in things if inspect.isclass(it) for m in vars(it).values()]
    members = [m for m in members if inspect.isgetsetdescriptor(m) or inspect.ismethoddescriptor(m)]
    assert [it for it in things + members if not it.__doc__ and it.__name__[0] != "_"] == []


def test_the_manual_runs_and_its_sorter_finds_the_simulated_units():
    found = run_examples("python.md")
    assert len(found["onsets"]) >= 4 and len(found["spikes"].times) > 100
    assert [path.name for path in Path("to-sort").glob("samples.kd*")] == ["samples.kdz"]

    command("sim --truth truth --frames 296296 --lanes 1")
    truth, sorting = json.loads(Path("truth/truth.json").read_text())["spikes"], found["sorting"]
    trains = [sorting.get_unit_spike_train(unit) for unit in sorting.unit_ids]

    def accuracy(true, train):
        hits = (np.abs(true[:, None] - train).min(axis=1) <= 10).sum()
        return hits / (len(true) + len(train) - hits)

    for channel in range(32):
        true = np.array([spike["frame"] for spike in truth if spike["channel"] == channel])
        assert max(accuracy(true, train) for train in trains) > 0.9
