"""Maturin's build backend, with the `kdi` command added to the wheel.

Maturin builds either a module or a program. The real program, unlike a Python entry point, starts
at once and keeps its own handling of signals and pipes.
"""

import json
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin

DATA = Path("libkdi.data")
# Naming the module's package gives the host the features that maturin will, so it is compiled once.
BUILD = (
    "cargo build --release --locked --message-format json-render-diagnostics --bin kdi "
    "--package kdi-host --package kdi-python --features kdi-python/extension"
)


def build_command() -> str:
    """Builds the command, and gives its path."""
    if not shutil.which("cargo"):
        raise SystemExit("Building libkdi needs Rust: install it, or install a wheel of libkdi.")
    messages = subprocess.run(BUILD.split(), check=True, stdout=subprocess.PIPE).stdout
    paths = (json.loads(line).get("executable") for line in messages.splitlines())
    return str(next(filter(None, paths)))


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    scripts = DATA / "scripts"
    scripts.mkdir(parents=True, exist_ok=True)
    try:
        shutil.copy(build_command(), scripts)
        return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))
    finally:
        shutil.rmtree(DATA)


def build_sdist(sdist_directory: str, config_settings: Mapping[str, Any] | None = None) -> str:
    raise SystemExit("The source of libkdi is its repository. Build a wheel: pip wheel ./python")
