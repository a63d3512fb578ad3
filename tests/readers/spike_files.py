"""Checks `kdi spikes` against sample files from other writers, libsonata and h5py."""

import csv
import json
import os
import random
import resource
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import h5py
import libsonata
import numpy as np

SAMPLES = Path(os.environ["KDI_SHARED"]).resolve() / "spikes"
KDI = Path(os.environ["KDI"]).resolve()

# The number of spikes, the first ids and the sum of the times.
EXPECTED: dict[str, tuple[int, list[int], float]] = {
    "allen_9_cells.h5": (78, [4, 5, 8, 7], 133636.500),
    "allen_old_gids.h5": (124, [0, 1, 12, 13], 68709.406),
    "allen_tw_spikes.h5": (295, [0, 0, 0, 0], 300272.760),
    "knp_generated.h5": (7, [0, 1023, 7, 2], 100015),
    "knp_generated.json": (7, [0, 1023, 7, 2], 100015),
    "knp_generated_empty.h5": (0, [], 0),
    "knp_generated_empty.json": (0, [], 0),
    "knp_manual_example.json": (5, [1, 2, 3, 4], 15),
}


def kdi(*arguments: object, status: int = 0) -> str:
    """Returns the output, or the error message if a failure is expected."""
    command = [str(word) for word in (KDI, "spikes", *arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, (command, done.stderr)
    return done.stderr if status else done.stdout


def spikes_of(path: object, *options: str) -> list[tuple[int, float]]:
    Path("table.csv").unlink(missing_ok=True)
    kdi("convert", path, "table.csv", "--sort", "none", *options)
    rows = list(csv.reader(Path("table.csv").read_text().splitlines()))
    return [(int(node), float(time)) for node, time in rows[1:]]


def check_sample(path: Path) -> None:
    count, first_ids, total = EXPECTED[path.name]
    info = json.loads(kdi("info", path, "--json"))
    spikes = spikes_of(path)
    assert info["spikes"] == len(spikes) == count
    assert abs(info["sum_of_times"] - total) < 0.001
    assert [node for node, _ in spikes[:4]] == first_ids
    units = "ms" if path.name.startswith("allen") else "step"

    ours = f"{path.name}.h5"
    kdi("convert", path, ours)
    spikes.sort(key=lambda spike: spike[::-1])
    with h5py.File(ours) as file:
        assert file.attrs["magic"] == 2682 and list(file.attrs["version"]) == [0, 1]
        assert file.attrs["magic"].dtype == file.attrs["version"].dtype == "<u4"
        group = file["spikes/internal"]
        ids, times = group["node_ids"], group["timestamps"]
        assert (ids.dtype, times.dtype, times.attrs["units"]) == ("<u8", "<f8", units)
        assert list(zip(ids[:], times[:], strict=True)) == spikes
    population = libsonata.SpikeReader(ours)["internal"]
    assert (population.get(), population.time_units) == (spikes, units)
    assert population.sorting == "by_time"
    for node in first_ids:
        assert population.get([node]) == [s for s in spikes if s[0] == node]


def check_json_is_what_knp_writes() -> None:
    for name in ("knp_generated", "knp_generated_empty"):
        kdi("convert", SAMPLES / f"{name}.h5", f"{name}.json")
        # Pairs and text, so that the order of keys counts and 1.0 is not 1.
        ours, theirs = (
            json.loads(path.read_text(), object_pairs_hook=list, parse_float=str)
            for path in (Path(f"{name}.json"), SAMPLES / f"{name}.json")
        )
        assert ours == theirs


def check_hdf5_variants() -> None:
    ids: Any = np.arange(5000) % 100
    times: Any = np.arange(5000) / 4
    spikes = list(zip(ids.tolist(), times.tolist(), strict=True))
    sorting = h5py.enum_dtype({"none": 0, "by_id": 1, "by_time": 2}, basetype="u1")
    variants: list[tuple[str, str, dict[str, Any]]] = [
        ("<u8", "<f8", {}),
        (">i4", ">f4", {"chunks": (300,), "maxshape": (None,)}),
        ("u1", "<f8", {"chunks": (4096,), "compression": "gzip", "shuffle": True}),
        ("<f8", "<f4", {"compression": "lzf", "fletcher32": True}),
    ]
    for libver in ("earliest", "v114", "latest"):
        with h5py.File("wild.h5", "w", libver=libver) as file:
            for index, (id_type, time_type, storage) in enumerate(variants):
                group = file.create_group(f"spikes/p{index}")
                group.attrs.create("sorting", 2, dtype=sorting)
                group.create_dataset("node_ids", None, id_type, ids, **storage)
                group.create_dataset("timestamps", None, time_type, times, **storage)
                group["timestamps"].attrs["units"] = np.bytes_("s")
        assert '["p0", "p1", "p2", "p3"]' in kdi("info", "wild.h5", status=1)
        for index in range(len(variants)):
            choice = f"--population=p{index}"
            assert spikes_of("wild.h5", choice) == spikes
            info = json.loads(kdi("info", "wild.h5", choice, "--json"))
            assert (info["sorting"], info["units"]) == ("by_time", "s")


def check_tables() -> None:
    cases = SAMPLES.parent / "cases"
    spikes = [(5, 12.3), (9, 12.8), (2, 40.1)]
    names = "savetxt.csv nest3.dat nest2.gdf scatter.dat decimal-comma.csv"
    for name in names.split():
        assert spikes_of(cases / name) == spikes, name
    assert "--columns" in kdi("info", cases / "no-header.csv", status=1)
    assert spikes_of(cases / "no-header.csv", "--columns=time_ms,node_id") == spikes
    steps = spikes_of(cases / "float32-times.h5", "--step=0.1ms")
    assert steps == [(node, node) for node in range(1000)]


def check_unwritten_values_are_no_spikes() -> None:
    for length, chunks in ((10, None), (10, (2,)), (1 << 50, (2,))):
        with h5py.File("hollow.h5", "w") as file:
            for name in ("spikes/node_ids", "spikes/timestamps"):
                dataset = file.create_dataset(name, (length,), "u8", chunks=chunks)
                if chunks:
                    dataset[0] = 1
        assert "holds fewer values" in kdi("info", "hollow.h5", status=1)


def check_damage_is_refused_in_little_memory(trials: int) -> None:
    """The oldest layout has no checksums, so its damage reaches the whole parser."""

    def apply_caps() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    with h5py.File("clean.h5", "w", libver="earliest") as file:
        file.attrs["magic"] = 2682
        group = file.create_group("spikes/p")
        group.attrs["sorting"] = "by_time"
        group["node_ids"] = np.arange(9)
        group.create_dataset(
            "timestamps", (9,), "f4", range(9), chunks=(4,), compression=1
        )
        group["timestamps"].attrs["units"] = "ms"
    clean, choices = Path("clean.h5").read_bytes(), random.Random(0)
    used = [at for at in range(len(clean)) if any(clean[max(at - 7, 0) : at + 1])]
    for _ in range(trials):
        damaged = bytearray(clean)
        for at in choices.sample(used, 2):
            damaged[at] = choices.choice([0, 1, 0x7F, 0xFF, choices.randrange(256)])
        Path("damaged.h5").write_bytes(damaged)
        command = [str(KDI), "spikes", "info", "damaged.h5"]
        done = subprocess.run(
            command, preexec_fn=apply_caps, capture_output=True, check=False
        )
        assert done.returncode in (0, 1), done


def main() -> None:
    samples = [path for path in SAMPLES.iterdir() if path.suffix in (".h5", ".json")]
    assert {path.name for path in samples} == set(EXPECTED)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for path in samples:
            check_sample(path)
        check_json_is_what_knp_writes()
        check_hdf5_variants()
        check_tables()
        check_damage_is_refused_in_little_memory(500)
        check_unwritten_values_are_no_spikes()
    print(f"{len(samples)} sample files read, and libsonata and h5py read our HDF5")


if __name__ == "__main__":
    main()
