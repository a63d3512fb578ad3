"""Times each file job through Rust, C, Python and the command, beside the machine's floor.

`bench.py BUILT [JOB...]`, where the folder BUILT holds `kdi`, `jobs-rust`, `jobs-c` and the
package in `python`. `run` builds it. The floor only reads the job's input and writes as many bytes
as the job does, on one core. All files are in memory, so that no disk hides a gap.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

TURNS = 3
SIGNAL = "sim:speed=max,seed=23,hum=50+120uV,shared=6,bursts=2+5ms,drop=7000+3"
# The lanes and the seconds of each recording.
SIZES = {"small": (5, 0.4), "large": (23, 8.0)}
RAW = "export IN - --format raw"


@dataclass
class Job:
    name: str
    # Besides Rust and the command.
    languages: str = ""
    command: str = ""
    output: str = "out"
    # The frames that it needs, if not all.
    frames: int = 0


JOBS = [
    Job("read", "C Python", RAW),
    Job("slices", "C Python", frames=40 * 3000),
    Job("snippets", "C Python", frames=1000 * 60),
    Job("channel", "C Python", f"{RAW} --channels 37"),
    Job("spike-band", "C Python", f"{RAW} --band 300-6000 --reference median"),
    Job("lfp", "C Python", f"{RAW} --decimate 30 --notch 50 --band 1-300"),
    Job("detect", "C Python", "spikes detect IN OUT", "out.h5"),
    Job("inspect", "", "inspect IN"),
    Job("health", "", "inspect --channels IN"),
    Job("plot", "", "plot IN OUT", "out.png"),
    Job("openephys", "C", "export IN OUT"),
    Job("nwb", "C", "export IN OUT", "out.nwb"),
    Job("csv", "C", "export IN OUT --duration 2", "out.csv"),
    Job("compress", "C", "compress IN OUT"),
    Job("decompress", "C", "decompress IN OUT"),
]


@dataclass
class Timing:
    seconds: float
    cores: float
    count: str
    written: int


def size_of(path: Path) -> int:
    return sum(
        file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()
    )


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_once(words: list[str], outputs: Path, reports: bool) -> Timing:
    """A program that `reports` its time leaves out its own start."""
    outputs.mkdir()
    stdout = subprocess.PIPE if reports else subprocess.DEVNULL
    began, cpu_before = time.perf_counter(), cpu_seconds()
    result = subprocess.run(words, stdout=stdout, stderr=subprocess.PIPE, check=False)
    whole, cpu = time.perf_counter() - began, cpu_seconds() - cpu_before
    if result.returncode not in (0, 3):
        sys.exit(f"{words}: {result.stderr.decode()}")
    seconds, count = result.stdout.decode().split() if reports else (str(whole), "")
    written = size_of(outputs)
    shutil.rmtree(outputs)
    return Timing(float(seconds), cpu / whole, count, written)


def measure(built: Path, job: Job, recording: Path, share: float) -> str:
    """A row of the table. The job needs this `share` of the samples."""
    outputs = recording.with_name("outputs")
    places = {"IN": str(recording), "OUT": str(outputs / job.output)}
    arguments = [job.name, *places.values()]
    programs = {
        "Rust": [str(built / "jobs-rust"), *arguments],
        "C": [str(built / "jobs-c"), *arguments],
        "Python": [
            sys.executable,
            str(Path(__file__).with_name("jobs.py")),
            *arguments,
        ],
        "command": [
            str(built / "kdi"),
            *(places.get(w, w) for w in job.command.split()),
        ],
    }
    names = ["Rust", *job.languages.split(), *(["command"] if job.command else [])]
    samples = max(recording.glob("samples.*"), key=size_of)
    turns: dict[str, list[Timing]] = {name: [] for name in [*names, "floor"]}
    for _ in range(TURNS):
        for name in names:
            turns[name].append(time_once(programs[name], outputs, name != "command"))
        moved = f"{round(size_of(samples) * share)}+{turns['Rust'][0].written}"
        floor = [str(built / "jobs-rust"), moved, str(samples), places["OUT"]]
        turns["floor"].append(time_once(floor, outputs, True))
    best = {name: min(turns[name], key=lambda turn: turn.seconds) for name in turns}
    rust = best["Rust"]
    if any(best[name].count != rust.count for name in job.languages.split()):
        sys.exit(f"the languages disagree on {job.name}: {best}")
    cells = [job.name, recording.name, f"{rust.seconds * 1e3:.1f}", f"{rust.cores:.1f}"]
    cells.append(f"{rust.seconds / best['floor'].seconds:.1f}")
    for name in ["C", "Python", "command"]:
        cells.append(f"{best[name].seconds / rust.seconds:.2f}" if name in best else "")
    return f"| {' | '.join(cells)} |"


def main(built: Path, chosen: list[str], folder: Path) -> None:
    def kdi(*words: object) -> None:
        result = subprocess.run(
            [built / "kdi", *map(str, words)], capture_output=True, check=False
        )
        if result.returncode not in (0, 3):
            sys.exit(result.stderr.decode())

    os.environ.update(PYTHONPATH=str(built / "python"), LD_LIBRARY_PATH=str(built))
    for size, (lanes, seconds) in SIZES.items():
        options = [
            "--device",
            SIGNAL,
            "--lanes",
            hex(2**lanes - 1),
            "--seconds",
            seconds,
        ]
        kdi("record", folder / size, *options, "--ttl", 0)
        kdi("compress", folder / size, folder / f"{size}, compressed")
    print(
        "| job | input | Rust, ms | cores | Rust / floor | C / Rust | Python / Rust | command / Rust |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for job in [job for job in JOBS if job.name in chosen or not chosen]:
        for size, (_, seconds) in SIZES.items():
            share = job.frames / (seconds * 29_630) or 1
            share = min(1, 2 / seconds) if job.name == "csv" else share
            if job.name != "decompress":
                print(measure(built, job, folder / size, share), flush=True)
            if job.name != "compress":
                print(
                    measure(built, job, folder / f"{size}, compressed", share),
                    flush=True,
                )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        main(Path(sys.argv[1]).resolve(), sys.argv[2:], Path(scratch))
