"""Gives the command input past its limits, under a cap on memory and CPU time.

With `growth` after the command's path, it measures instead how time and memory grow
from a usual input to one ten times the size. That needs GNU `time`.
"""

import resource
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

MEMORY_CAP = 256 << 20
CPU_SECONDS_CAP = 5
ENDLESS = 8 << 30


def frame(timestamp: int, run_id: int = 0) -> bytes:
    """One lane of zero codes, at a period of 3,375 ticks."""
    header = struct.pack("<HHQIHHHHHH", 2, 0, timestamp, 68, 0, 28, 1, run_id, 7, 8)
    descriptor = struct.pack("<BBHHHIHH", 0x20, 0, 1, 35, 35, 3375, 1, 0)
    covered = b"KVDF" + header + descriptor + bytes(8 + 76)
    return covered + struct.pack("<I", zlib.crc32(covered))


def anchor(claimed_bytes: int) -> bytes:
    return b"KVDF" + struct.pack("<HHQI", 2, 0, 0, claimed_bytes // 2)


def apply_caps() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_CAP, CPU_SECONDS_CAP))


def check_refusals(kdi: Path, folder: Path) -> None:
    def refused(
        command: str, name: str, start: bytes, says: str, size: int = 0, code: int = 1
    ) -> None:
        """The file is `start`, then a hole up to `size`."""
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        with path.open("wb") as file:
            file.write(start)
            file.truncate(max(size, len(start)))
        result = subprocess.run(
            [kdi, *command.format(name).split()],
            cwd=folder,
            preexec_fn=apply_caps,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        path.unlink()
        said = result.stdout + result.stderr
        if result.returncode != code or says not in said:
            sys.exit(f"{command} on {name}: exit {result.returncode}: {said}")
        print(f"{name}: {(result.stderr or says).strip()}")

    deep = b'{"a":' + b"[" * 500_000
    descriptor = "info --device sim --descriptor {}"
    refused(descriptor, "long.json", b"{", "1048576", ENDLESS)
    refused(descriptor, "deep.json", deep, "32 deep")
    refused("verify {}", "long/manifest.json", b"{", "1048576", ENDLESS)
    refused("verify {}", "deep/manifest.json", deep, "not the JSON")
    refused("conform long", "long/golden_frame.json", b"{", "16777216", ENDLESS)
    refused("inspect long", "long/recording.json", b"{", "1048576", ENDLESS)
    refused("inspect deep", "deep/recording.json", deep, "cannot use")
    probe = "record out --device sim --probe {}"
    refused(probe, "long-probe.json", b"{", "16777216", ENDLESS)
    refused(probe, "deep-probe.json", b'{"probes":[' + deep, "recursion limit")
    refused("spikes info {}", "deep.json", deep, "deeper than 64")
    refused("spikes info {}", "string.json", b'{"a":"' + b"x" * 10**6, "65536", ENDLESS)
    refused("spikes info {}", "line.csv", b"x" * 10**6, "65536", ENDLESS)
    huge_frames = anchor(4 << 30) * 100_000 + frame(0)
    refused("inspect --json {}", "huge.kdi", huge_frames, "bad_length", code=3)
    runs = b"".join(frame(0, run_id) for run_id in range(10_001))
    refused("plot {} runs.png", "runs.kdi", runs, "10000 segments")
    numbers = [start + n for start in range(0, 10**6, 250_000) for n in range(20)]
    gaps = b"".join(frame(3375 * n) for n in [*numbers, *range(10**6, 1_050_000)])
    refused("export --format csv --channels 0 {} a.csv", "rows.kdi", gaps, "1048575")


def warm(path: Path) -> None:
    """Brings a file, or a recording's files, into the page cache."""
    files = list(path.iterdir()) if path.is_dir() else [path]
    subprocess.run(["cat", *files], stdout=subprocess.DEVNULL, check=True)


def measure_growth(kdi: Path, folder: Path) -> None:
    def recording(scale: int) -> Path:
        path = folder / f"recording-{scale}"
        if not path.exists():
            record = ["record", str(path), "--device", "sim:speed=max", "--seconds"]
            subprocess.run(
                [kdi, *record, str(2 * scale)], check=True, capture_output=True
            )
        return path

    def spikes(scale: int) -> Path:
        path = folder / f"spikes-{scale}.csv"
        rows = (f"{index % 1024},{index / 8}\n" for index in range(500_000 * scale))
        path.write_text("node_id,time_ms\n" + "".join(rows))
        return path

    def anchors(scale: int) -> Path:
        path = folder / f"anchors-{scale}.kdi"
        path.write_bytes(anchor(256 << 10) * 100_000 * scale)
        return path

    jobs: list[tuple[str, str, Callable[[int], Path]]] = [
        ("2 s of 1,024 channels", "inspect --channels IN", recording),
        ("the same", "export --format raw IN -", recording),
        ("the same", "plot IN OUT.png", recording),
        ("the same", "spikes detect IN OUT.csv", recording),
        ("500,000 spikes", "spikes convert IN OUT.json", spikes),
        ("2 MB of false anchors", "inspect IN", anchors),
    ]
    print(
        "| input | command | CPU s | at 10x | peak MiB | at 10x |\n|---|---|--:|--:|--:|--:|"
    )
    for name, command, make in jobs:
        seconds, peaks = [], []
        for scale in (1, 10):
            places = {"IN": str(make(scale))}
            words = [places.get(word, word) for word in command.split()]
            words = [word.replace("OUT", f"out-{scale}") for word in words]
            timed = ["time", "-qo", "usage", "-f", "%U %S %M", str(kdi), *words]
            warm(Path(places["IN"]))
            result = subprocess.run(
                timed,
                cwd=folder,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                check=False,
            )
            if result.returncode not in (0, 3):
                sys.exit(result.stderr.decode())
            user, system, peak = map(float, (folder / "usage").read_text().split())
            seconds.append(f"{user + system:.2f}")
            peaks.append(f"{peak / 1024:.0f}")
        print(f"| {name} | `{command}` | {' | '.join(seconds + peaks)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        job = measure_growth if sys.argv[2:] == ["growth"] else check_refusals
        job(Path(sys.argv[1]).resolve(), Path(scratch))
