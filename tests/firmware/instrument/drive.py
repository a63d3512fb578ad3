#!/usr/bin/env python3
"""Binds the kdi command to the example firmware, commands it, and checks what it records.

usage: drive.py KDI SCRATCH_FOLDER
"""

import array
import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

KDI, SCRATCH = sys.argv[1], Path(sys.argv[2])
CHANNELS = 64


def run(*args: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [KDI, *args], capture_output=True, text=True, timeout=100, check=False
    )


def output_of(*args: str | Path) -> str:
    done = run(*args)
    assert done.returncode == 0, (args, done.stdout, done.stderr)
    return done.stdout


def command(*words: str) -> Any:
    return json.loads(output_of("cmd", "--device", "usb3", "--json", *words))


def check_commands() -> None:
    assert "00c0ffee" in output_of("info", "--device", "usb3")
    assert command("sys.hello")["fw"] == 'the "example" rig'
    assert command("id.boards", "main")["boards"][0]["serial"] == "RIG0000001"
    assert command("adio.adc", "0", "1", "3")["codes"] == [1000, 1001, 1002]
    refused = run("cmd", "--device", "usb3", "adio.adc", "5", "1")
    assert refused.returncode != 0 and "not_present" in refused.stderr, refused


def check_samples() -> int:
    folder, raw = SCRATCH / "recording", SCRATCH / "samples.i16"
    output_of("record", folder, "--device", "usb3", "--lanes", "3", "--seconds", "0.01")
    output_of("inspect", folder)
    output_of("export", "--format", "raw", folder, raw)
    samples = array.array("h", raw.read_bytes())
    frames = len(samples) // CHANNELS
    assert frames >= 296, frames
    for index, sample in enumerate(samples):
        frame, channel = divmod(index, CHANNELS)
        expected = 1000 * math.sin(frame * math.tau / 100) + 10 * channel
        assert abs(sample - expected) < 1.01, (frame, channel, sample)
    return frames


check_commands()
print(f"The host bound to the firmware, commanded it and read {check_samples()} frames")
