"""`growth.py KDI` measures time and memory on usual inputs, and on ones ten times their size.

It needs GNU `time`.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from frames import anchor, frame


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

    def compressed(scale: int) -> Path:
        path = folder / f"compressed-{scale}"
        if not path.exists():
            compress = ["compress", str(recording(scale)), str(path)]
            subprocess.run([kdi, *compress], check=True, capture_output=True)
        return path

    def gaps(scale: int) -> Path:
        path = folder / f"gaps-{scale}.kdi"
        numbers = (number for number in range(200_000 * scale) if number % 20 != 10)
        path.write_bytes(b"".join(frame(3375 * number) for number in numbers))
        return path

    def marks(scale: int) -> Path:
        path = folder / f"marks-{scale}"
        record = ["record", str(path), "--device", "sim:speed=max", "--lanes", "0x1"]
        subprocess.run(
            [kdi, *record, "--seconds", "1"], check=True, capture_output=True
        )
        pair = json.loads((path / "clock.jsonl").read_text().splitlines()[0])
        entries = (
            {**pair, "tick": 50 * n, "text": f"trial {n}"}
            for n in range(50_000 * scale)
        )
        (path / "marks.jsonl").write_text(
            "".join(f"{json.dumps(one)}\n" for one in entries)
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
        ("the same", "export --format raw --band 300-6000 IN -", recording),
        ("the same", "export IN OUT.nwb", recording),
        ("the same", "compress IN OUT-compressed", recording),
        ("the same, compressed", "export --format raw IN -", compressed),
        ("10,000 gaps", "export --band 300-6000 IN OUT.raw", gaps),
        ("50,000 marks", "export IN OUT-marks.nwb", marks),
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
        measure_growth(Path(sys.argv[1]).resolve(), Path(scratch))
