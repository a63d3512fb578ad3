"""Sets compression beside FLAC, WavPack and SpikeInterface's zarr, on real recordings.

compression_bench.py KDI REAL ratios   checks that ours is the best on each file
compression_bench.py KDI REAL speeds   times 1, 4, 13 and 32 lanes; LANES... names others
compression_bench.py KDI REAL record   times the recorder

REAL is a folder with the recordings that are named below. It needs `flac` and `wavpack`.
"""

import json
import os
import resource
import shutil
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Samples: TypeAlias = NDArray[np.int16]
ROOT = Path(__file__).parents[2]
CHANNELS = {"fast_b": 64, "ofps": 128, "hum": 32}
FLAC = ["flac", "-s", "-f", "--force-raw-format", "--endian=little", "--sign=signed"]
PAIRS = ["--channels=2", "--bps=16", "--sample-rate=30000", "--no-padding"]
PAIRS += ["--no-seektable", "--no-md5-sum"]
# The frames that the Rust benchmark gives the codec alone.
CODEC_FRAMES = 4 * 4096


def cpu_seconds(*command: str | Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def best_cpu_seconds(output: Path, *command: str | Path, turns: int = 3) -> float:
    def turn() -> float:
        output.unlink(missing_ok=True)
        return cpu_seconds(*command)

    return min(turn() for _ in range(turns))


def frames(samples: Samples) -> bytes:
    """KDI frames with constant auxiliary rows."""
    count, lanes = len(samples), samples.shape[1] // 32
    header_words = (24 + lanes + 3) // 4 * 4
    words = (header_words + 35 * lanes + 2 + 3) // 4 * 4
    header = struct.pack(
        "<4sHHQI6H", b"KVDF", 2, 0, 0, words, 1, header_words, 1, 1, 7, 8
    )
    header += struct.pack("<BBHHHIHH", 0x20, 0, lanes, 35, 35 * lanes, 3375, 1, 0)
    table = np.zeros((count, words), "<u2")
    table[:, :24] = np.frombuffer(header, "<u2")
    table[:, 4:8] = (np.arange(count, dtype="<u8") * 3375)[:, None].view("<u2")
    table[:, 24 : 24 + lanes] = np.arange(lanes)
    table[:, header_words : header_words + 35 * lanes] = 12345
    rows = samples.reshape(count, lanes, 32).transpose(0, 2, 1).reshape(count, -1)
    table[:, header_words + lanes :][:, : 32 * lanes] = rows.view("<u2") ^ 0x8000
    table.view("<u4")[:, -1] = [zlib.crc32(row[:-2].tobytes()) for row in table]
    return bytes(table.tobytes())


def pairs(samples: Samples) -> Samples:
    return samples.reshape(len(samples), -1, 2).transpose(1, 0, 2)


def load(real: Path, name: str) -> Samples:
    return np.fromfile(real / f"{name}.i16", "<i2").reshape(-1, CHANNELS[name])


def ratios(kdi: str, real: Path) -> None:
    print("| recording | libkdi | FLAC 8 | WavPack 3 |")
    for name in CHANNELS:
        whole = load(real, name)
        for samples in [whole, whole[:, :32]][: 1 + (whole.shape[1] > 32)]:
            Path("in.kdi").write_bytes(frames(samples))
            best_cpu_seconds(
                Path("out.kdz"), kdi, "compress", "in.kdi", "out.kdz", turns=1
            )
            flac = 0
            for pair in pairs(samples):
                Path("pair.raw").write_bytes(pair.tobytes())
                cpu_seconds(*FLAC, *PAIRS, "-8", "pair.raw", "-o", "pair.flac")
                flac += os.path.getsize("pair.flac")
            # WavPack takes all channels at once, in pairs. Level 3 is its high mode.
            Path("all.raw").write_bytes(samples.tobytes())
            layout = f"--raw-pcm=30000,16,{samples.shape[1]}"
            cpu_seconds(
                "wavpack",
                "-q",
                "-y",
                "-h",
                "--pair-unassigned-chans",
                layout,
                "all.raw",
            )
            sizes = [os.path.getsize("out.kdz"), flac, os.path.getsize("all.wv")]
            cells = " | ".join(f"{samples.nbytes / size:.3f}" for size in sizes)
            print(f"| `{name}`, {samples.shape[1]} channels | {cells} |")
            assert sizes[0] < min(sizes[1:]), "a rival's file is smaller"


def tiled(real: Path, lanes: int, count: int) -> Samples:
    """The real lanes side by side and over again, played forwards and backwards."""
    own = [load(real, name) for name in ("ofps", "fast_b")]
    forth = np.hstack(own)
    loop = np.vstack([forth, forth[::-1]])
    wide: Samples = np.tile(loop, (-(-count // len(loop)), -(-lanes // 6)))
    return np.ascontiguousarray(wide[:count, : lanes * 32])


def zarr_read_seconds(samples: Samples) -> float:
    from spikeinterface.core import NumpyRecording

    shutil.rmtree("rival.zarr", ignore_errors=True)
    recording = NumpyRecording([samples], 30000.0)
    saved = recording.save(format="zarr", folder="rival.zarr", progress_bar=False)
    seconds = []
    for first in np.random.default_rng(1).integers(0, len(samples) - 3000, 21):
        started = time.process_time()
        saved.get_traces(start_frame=first, end_frame=first + 3000)
        seconds.append(time.process_time() - started)
    return float(np.median(seconds))


def build(name: str, *arguments: str) -> str:
    """The path of a program that cargo makes."""
    command = ["cargo", "build", "--release", "--message-format=json", *arguments]
    made = map(json.loads, subprocess.check_output(command, cwd=ROOT).splitlines())
    paths: list[str] = [one["executable"] for one in made if one.get("executable")]
    return next(path for path in paths if Path(path).name.startswith(name))


def speeds(kdi: str, real: Path, lanes: int, codec: str, reader: str) -> None:
    samples = tiled(real, lanes, 60_000 * 32 // lanes)
    shutil.rmtree("plain", ignore_errors=True)
    shutil.copytree(ROOT / "host/tests/record/version-1", "plain")
    capture, packed = Path("plain/samples.kdi"), Path("out.kdz")
    capture.write_bytes(frames(samples))
    whole = best_cpu_seconds(packed, kdi, "compress", capture, packed, turns=5)
    shutil.rmtree("small", ignore_errors=True)
    cpu_seconds(kdi, "compress", "plain", "small")
    ours = json.loads(subprocess.check_output([codec, capture]))
    ours |= json.loads(subprocess.check_output([reader, "small"]))

    # FLAC gets a quarter of the samples as one stereo file, which is its fastest form.
    part = samples[: len(samples) // 4]
    Path("in.raw").write_bytes(pairs(part).tobytes())
    out, encode = Path("out.flac"), [*FLAC, *PAIRS, "-5", "in.raw", "-o", "out.flac"]
    flac_in, flac_verify = (
        part.nbytes / best_cpu_seconds(out, *encode, *more)
        for more in ([], ["--verify"])
    )
    flac_out = part.nbytes / best_cpu_seconds(Path("none"), "flac", "-s", "-t", out)

    coded = samples[:CODEC_FRAMES].nbytes
    rows = [
        (coded / ours["encode"], flac_in),
        (coded / ours["decode"], flac_out),
        (coded / ours["decode_frames"], flac_out),
        (samples.nbytes / whole, flac_verify),
    ]
    cells = [f"{a / 1e6:,.0f} / {b / 1e6:.0f} = {a / b:.1f}x" for a, b in rows]
    reads = (ours["read"], zarr_read_seconds(samples[:120_000]))
    cells += [
        f"{reads[0] * 1e3:.2f} / {reads[1] * 1e3:.1f} ms = {reads[1] / reads[0]:.1f}x"
    ]
    cells += [f"{ours[key] * 1e3:.2f} ms" for key in ("read_lane", "open")]
    print(f"| {lanes} | {' | '.join(cells)} |", flush=True)


def record(kdi: str, real: Path) -> None:
    """On the stand-in driver, whose own CPU time is left out."""
    tiled(real, 32, 20_000).tofile("play.i16")
    shutil.copy(Path(kdi).with_name("libkdi_standin.so"), "libokFrontPanel.so")
    os.environ["KDI_DRIVER_DIR"] = os.getcwd()
    os.environ["KDI_STANDIN"] = "report,play=play.i16+1024"
    for seconds, more in ((6, []), (4, ["--compress"]), (12, ["--compress"])):
        shutil.rmtree("live", ignore_errors=True)
        command = ["time", "-f", "%U %S %M", kdi, "record", "live", "--lanes", "all"]
        command += ["--json", "--ttl", "0", "--seconds", str(seconds), *more]
        done = subprocess.run(command, check=False, capture_output=True, text=True)
        samples, digital = (
            json.loads(done.stdout)[key] for key in ("samples", "digital")
        )
        user, system, peak = map(float, done.stderr.splitlines()[-1].split())
        own = int(done.stderr.split("own_cpu_ns=")[1].split()[0]) / 1e9
        share = (user + system - own) / (samples["frames"] / samples["rate_hz"])
        edges = sum(line["edges"] for line in digital["moved_lines"]) / seconds
        size = next(Path("live").glob("digital.kd?")).stat().st_size
        print(
            f"{seconds} s {more}: {share:.1%} of a core, {peak / 1024:.0f} MiB,",
            f"{samples['lost_frames']} frames lost; the digital stream, with",
            f"{edges:.0f} edges a second, is {digital['bytes'] / size:.0f} times smaller",
        )


def main() -> None:
    kdi, real = os.path.abspath(sys.argv[1]), Path(sys.argv[2]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if sys.argv[3] == "speeds":
            apart = ["--manifest-path=tests/codec/Cargo.toml", "--target-dir=target"]
            codec = build("kdi-codec", *apart)
            reader = build("compression", "--workspace", "--bench", "compression")
            print(
                "| lanes | in | out | out, as frames | `kdi compress` | 100 ms | one lane | open |"
            )
            for lanes in sys.argv[4:] or ["1", "4", "13", "32"]:
                speeds(kdi, real, int(lanes), codec, reader)
        else:
            {"ratios": ratios, "record": record}[sys.argv[3]](kdi, real)


if __name__ == "__main__":
    main()
