#!/usr/bin/env python3
"""Prints vector bundles and a descriptor as the C tables that vectors.h declares.

usage: vectors.py DESCRIPTOR_JSON GOLDEN_FRAME_JSON...
"""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def array(element: str, values: Iterable[object]) -> str:
    """A compound literal and its length, for a pointer field and the count that follows it."""
    items = [str(value) for value in values]
    if not items:
        return "NULL, 0"
    return f"(const {element}[]){{{', '.join(items)}}}, {len(items)}"


def fields(source: Json, names: Iterable[str]) -> str:
    return ", ".join(f".{name} = {source[name]}u" for name in names)


def section(spec: Json) -> str:
    bits = spec["element_bits"]
    values = (f"{value}u" for row in spec["values"] for value in row)
    return (
        f"{{.lane_ids = {array('uint16_t', spec['lane_ids'])},"
        f" .values = {array(f'uint{max(bits, 8)}_t', values)},"
        f" .cadence = {{{fields(spec, ['tick_num', 'tick_den'])}}},"
        f" {fields(spec, ['rows', 'kind', 'element_bits'])}}}"
    )


def frame(folder: Path, vector: Json) -> str:
    facts = vector["frame"]
    header = ["timestamp", "flags", "run_id", "layout", "contract_rev", "desc_words"]
    return (
        f'{{"{vector["file"]}", {array("uint8_t", (folder / vector["file"]).read_bytes())},'
        f" {{{fields(facts, header)}}}, {facts['hdr_words']},"
        f" {array('kdi_section_spec', map(section, facts['sections']))}}}"
    )


def negative(vector: Json) -> str:
    return (
        f'{{"{vector["name"]}", {array("uint8_t", bytes.fromhex(vector["hex"]))},'
        f" KDI_REJECT_{vector['reason'].upper()}}}"
    )


def stream(folder: Path, vector: Json) -> str:
    counters = {"lost_frames": 0, **vector, **vector["counters"]}
    names = ["frames", "lost_frames", "tail_bytes", *vector["counters"]]
    rejected = "".join(
        f", .rejected[KDI_REJECT_CRC_ERR - KDI_REJECT_{reason.upper()}] = {count}"
        for reason, count in vector.get("rejected", {}).items()
    )
    return (
        f'{{"{vector["file"]}", {array("uint8_t", (folder / vector["file"]).read_bytes())},'
        f" {array('uint64_t', vector['timestamps'])}, {int('lost_frames' in vector)},"
        f" {{{fields(counters, names)}{rejected}}}}}"
    )


def main(descriptor: Path, *bundles: Path) -> None:
    frames: list[str] = []
    negatives: list[str] = []
    streams: list[str] = []
    for path in bundles:
        bundle = json.loads(path.read_bytes())
        frames += (frame(path.parent, vector) for vector in bundle["vectors"])
        negatives += map(negative, bundle["negative"])
        for vector in [bundle["stream"], *bundle.get("more_streams", [])]:
            streams.append(stream(path.parent, vector))
    tables = [
        array("struct frame_vector", frames),
        array("struct negative_vector", negatives),
        array("struct stream_vector", streams),
        array("uint8_t", descriptor.read_bytes()),
    ]
    print('#include "vectors.h"')
    print(f"const struct vectors vectors = {{{', '.join(tables)}}};")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
