"""`refusals.py KDI` gives the command input past its limits, under caps on memory and CPU time."""

import os
import socket
import struct
import subprocess
import sys
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from frames import anchor, frame

MEMORY_CAP = 256 << 20
CPU_SECONDS_CAP = 5
ENDLESS = 8 << 30


def capped(command: str) -> list[str]:
    # Each thread's stack and buffers count too, so the caps are for two cores.
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    caps = [f"--data={MEMORY_CAP}", f"--cpu={CPU_SECONDS_CAP}"]
    return ["taskset", "-c", cores, "prlimit", *caps, str(KDI), *command.split()]


def expect(command: str, says: str, code: int = 1) -> None:
    result = subprocess.run(
        capped(command),
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    said = result.stdout + result.stderr
    if result.returncode != code or says not in said:
        sys.exit(f"{command[:200]}: exit {result.returncode}: {said}")
    print(f"{command[:60]}: {(result.stderr or says).strip()[:300]}")


def refused(
    command: str, name: str, start: bytes, says: str, size: int = 0, code: int = 1
) -> None:
    """The file is `start`, then a hole up to `size`."""
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.write(start)
        file.truncate(max(size, len(start)))
    expect(command.format(name), says, code)
    path.unlink()


def check_files() -> None:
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
    lanes = b"".join(frame(3375 * lane, lane=lane) for lane in range(1100))
    refused("plot {} lanes.png", "lanes.kdi", lanes, "2048 channels")
    refused("inspect --channels {}", "lanes.kdi", lanes, "1024")
    playing = "record out --device sim:play={}+32"
    refused(playing, "long.bin", b"", "1 GiB", ENDLESS)


def check_recordings() -> None:
    record = ["record", "day", "--device", "sim:speed=max", "--seconds", "0.3"]
    subprocess.run([KDI, *record], check=True, capture_output=True)
    export = "export day day.raw"
    refused(export, "day/marks.jsonl", b"{", "line 1", ENDLESS)
    refused(export, "day/clock.jsonl", b"{", "line 1", ENDLESS)
    refused(export, "day/probe.json", b"{", "16777216", ENDLESS)
    refused("meta day", "day/meta.json", b"{", "1048576", ENDLESS)
    refused("meta day", "day/meta.json", b'{"a":' + b"[" * 500_000, "meta.json")
    expect(f"meta day {'k' * 257}=1", "256")
    # An index is only a cache, so one that cannot be right is passed over.
    last = "export day - --format csv --channels 0 --start -0.0001"
    refused(last, "day/samples.index", b"", "time_s", ENDLESS, code=0)
    claim = struct.pack("<Q", 1 << 60) * 1000
    refused(last, "day/samples.index", claim, "time_s", code=0)

    expect(f"{export} --decimate 1001", "1000")
    expect(f"{export} --band 0.001-300", "half the rate")
    expect(f"{export} --band 0.1-300", "GB of memory")
    expect("record early --device sim --trigger 1 --pre 61", "60")


def block_header(
    offset: int, position: int, plain_bytes: int, body_bytes: int
) -> bytes:
    fields = (offset, position, 0, 0, plain_bytes, body_bytes, body_bytes, 0)
    covered = b"\x89KDZ\r\n\x1a\x02" + struct.pack("<QQQIIIII", *fields)
    return covered + struct.pack("<I", zlib.crc32(covered))


def check_compressed() -> None:
    """Each file is a good one, less its end mark, and then headers that claim too much."""
    Path("good.kdi").write_bytes(b"".join(frame(3375 * n) for n in range(100)))
    expect("compress good.kdi good.kdz", "", 0)
    good, end = Path("good.kdz").read_bytes()[:-56], Path("good.kdi").stat().st_size
    claims = {
        "huge-block.kdz": block_header(end, len(good), 4_000_000_000, 4_000_000_000),
        "far-block.kdz": block_header(1 << 60, len(good), 1, 1) + b"\0",
        "empty-blocks.kdz": b"".join(
            block_header(end + (n << 24), len(good) + 56 * n, 1 << 24, 0)
            for n in range(100_000)
        ),
    }
    for name, claim in claims.items():
        refused("inspect {}", name, good + claim, "100 in", code=3)
        refused("export {} - --format csv", name, good + claim, "time_s", code=3)


def answer_to(request: bytes, connection: socket.socket) -> bytes:
    """All that comes until the server closes the connection, which it must."""
    answer = b""
    with connection, suppress(ConnectionError):
        connection.settimeout(30)
        with suppress(ConnectionError):
            connection.sendall(request)
        while piece := connection.recv(1 << 16):
            answer += piece
    return answer


def check_servers() -> None:
    """A viewer refuses each of these, and goes on recording without a loss."""
    command = capped("record live --device sim --lanes 0x1 --view --no-open")
    recorder = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        assert recorder.stdout
        address = urlsplit(recorder.stdout.readline().strip())

        def page(request: bytes) -> bytes:
            return answer_to(
                request, socket.create_connection(("127.0.0.1", address.port))
            )

        start = (
            f"GET {address.path}socket HTTP/1.1\r\nHost: {address.netloc}\r\n".encode()
        )
        assert page(start + b"X: y\r\n" * 65 + b"\r\n").startswith(b"HTTP/1.1 431")
        assert page(start + b"X: " + b"y" * (64 << 20))[:12] in (b"HTTP/1.1 431", b"")
        upgrade = f"Origin: http://{address.netloc}\r\nSec-WebSocket-Key: a\r\n\r\n"
        connection = socket.create_connection(("127.0.0.1", address.port))
        connection.sendall(start + upgrade.encode())
        assert connection.recv(1 << 16).startswith(b"HTTP/1.1 101")
        answer_to(b"\x81\xff" + struct.pack(">QI", ENDLESS, 0), connection)

        expect("mark still-here", "", 0)
        (entry,) = (path for path in Path("registry").rglob("*") if path.is_socket())
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(entry))
        assert b"SIM" in answer_to(struct.pack(">I", 2**32 - 1), connection)
        expect(f"mark {'x' * 65_537}", "65536")
        expect("stop", "", 0)
        assert recorder.wait(30) == 0
    finally:
        recorder.kill()


if __name__ == "__main__":
    KDI = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["KDI_DISCOVERY_DIR"] = str(Path("registry").resolve())
        check_files()
        check_recordings()
        check_compressed()
        check_servers()
