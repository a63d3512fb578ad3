"""The tests run on the installed wheel, with $KDI as its command. Truths come from the simulator."""

import os
import warnings
from types import SimpleNamespace

import pytest
from export_truth import Run, add_marks, frames_of, write_probe
from export_truth import kdi as command

import kdi


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KDI_DISCOVERY_DIR", str(tmp_path / "discovery"))
    with warnings.catch_warnings():
        warnings.simplefilter("error", kdi.LossWarning)
        yield


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """Recordings that no test changes, each with its truth."""
    folder = tmp_path_factory.mktemp("made")
    os.environ["KDI_DISCOVERY_DIR"] = str(folder / "discovery")
    clean = Run(str(folder / "clean"), lanes=0x21)
    clean.record(1.2)
    add_marks(clean, {0.02: "light on", 0.05: "µ: 3,5"})
    command(f"meta {clean.name} subject.id=m7")
    positions = write_probe(f"{clean.name}/probe.json", 32)
    # The second gap crosses the pieces that a long read is made of.
    lossy = Run(str(folder / "lossy"), "drop=100+5,drop=32700+300", lanes=0x3)
    lossy.record(1.2, exits=3)
    write_probe(f"{lossy.name}/probe.json", 64)
    command(f"compress {lossy.name} {folder / 'compressed'}", (0, 3))
    parted = Run(str(folder / "parted"), "drop=300+10000", lanes=1, rate=1000)
    parted.record(11, exits=3)
    return SimpleNamespace(
        clean=clean.name,
        clean_truth=clean.truth(frames_of(clean)),
        positions=positions,
        lossy=lossy.name,
        compressed=str(folder / "compressed"),
        lossy_truth=lossy.truth(frames_of(lossy)),
        parted=parted.name,
        parted_truths=[
            parted.truth(range(300)),
            parted.truth(range(10300, frames_of(parted).stop)),
        ],
    )
