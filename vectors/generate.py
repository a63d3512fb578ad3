#!/usr/bin/env python3
"""Writes this folder's vectors, or with --check compares them with what it would write.

It shares no code with the library, and takes every expectation from how a case was built, so that
the vectors can catch a mistake made in both the encoder and the decoder.
"""

import argparse
import json
import math
import random
import struct
import sys
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

Json = dict[str, object]

MAGIC = b"KVDF"
CONTRACT_REV = 7
RESIDUE = 0x2144DF1C
ADIO_DIG, RHD_MATRIX = 0x10, 0x20
FIRST_OF_RUN, WORDS_DROPPED, RATE_EVENT = 1, 2, 4
PERIOD = 3375
WRAP = 1 << 48


@dataclass(frozen=True)
class Section:
    kind: int
    lane_ids: list[int]
    values: list[list[int]]
    bits: int = 16
    cadence: tuple[int, int] = (PERIOD, 1)

    def body(self) -> bytes:
        row_bytes = 2 * math.ceil(len(self.lane_ids) * self.bits / 16)
        rows = (
            sum(v << (i * self.bits) for i, v in enumerate(row)) for row in self.values
        )
        return b"".join(row.to_bytes(row_bytes, "little") for row in rows)

    def descriptor(self) -> bytes:
        dflags = [16, 1, 32, 64].index(self.bits) << 1
        shape = (len(self.lane_ids), len(self.values), len(self.body()) // 2)
        return struct.pack("<BBHHHIHH", self.kind, dflags, *shape, *self.cadence, 0)

    def describe(self) -> Json:
        return {
            "kind": self.kind,
            "lane_ids": self.lane_ids,
            "rows": len(self.values),
            "element_bits": self.bits,
            "section_words": len(self.body()) // 2,
            "tick_num": self.cadence[0],
            "tick_den": self.cadence[1],
            "values": self.values,
        }


@dataclass(frozen=True)
class Frame:
    timestamp: int
    sections: list[Section]
    flags: int = 0
    run_id: int = 11
    layout: int = 6
    desc_words: int = 8
    contract_rev: int = CONTRACT_REV

    def tables(self) -> bytes:
        """What follows the 32 fixed bytes of the header. Unknown descriptor bytes are not zero."""
        stride = 2 * self.desc_words
        descriptors = b"".join(
            s.descriptor().ljust(stride, b"\xa5") for s in self.sections
        )
        ids = b"".join(
            struct.pack("<H", lane) for s in self.sections for lane in s.lane_ids
        )
        return descriptors + ids + bytes(-len(descriptors + ids) % 8)

    def encode(self) -> bytes:
        tables = self.tables()
        rest = tables + b"".join(section.body() for section in self.sections)
        rest += bytes(4 + -(len(rest) + 4) % 8)
        prefix = struct.pack(
            "<4sHHQI", MAGIC, 2, self.flags, self.timestamp, 16 + len(rest) // 2
        )
        shape = (self.layout, 16 + len(tables) // 2, len(self.sections))
        fields = struct.pack(
            "<6H", *shape, self.run_id, self.contract_rev, self.desc_words
        )
        return seal(prefix + fields + rest)

    def describe(self) -> Json:
        return {
            "timestamp": self.timestamp,
            "flags": self.flags,
            "run_id": self.run_id,
            "layout": self.layout,
            "frame_words": len(self.encode()) // 2,
            "hdr_words": 16 + len(self.tables()) // 2,
            "desc_words": self.desc_words,
            "contract_rev": self.contract_rev,
            "sections": [section.describe() for section in self.sections],
        }


def seal(frame: bytes) -> bytes:
    return frame[:-4] + struct.pack("<I", zlib.crc32(frame[:-4]))


def poke(frame: bytes, offset: int, code: str, value: int) -> bytes:
    changed = bytearray(frame)
    struct.pack_into("<" + code, changed, offset, value)
    return bytes(changed)


def rhd_ids(lanes: int) -> list[int]:
    return [lane // 4 * 16 + lane % 4 for lane in range(lanes)]


def rhd(lanes: int) -> Section:
    """Each value spells its place: 0x7000 + 256 * row + lane."""
    rows = [[0x7000 + 256 * row + lane for lane in range(lanes)] for row in range(35)]
    return Section(RHD_MATRIX, rhd_ids(lanes), rows)


def digital(lines: int, *words: int) -> Section:
    ids = [0x1000 + line // 2 * 16 + line % 2 for line in range(lines)]
    rows = [[word >> line & 1 for line in range(lines)] for word in words]
    return Section(ADIO_DIG, ids, rows, bits=1, cadence=(10000, 3))


def frames() -> list[tuple[str, str, Frame]]:
    wide = [
        Section(0xC1, [5, 0x2001], [[0, 0xFFFFFFFF], [0x01020304, 1 << 31]], bits=32),
        Section(
            0xC2,
            [0xFFFF],
            [[2**64 - 1], [2**53 + 1]],
            bits=64,
            cadence=(2**32 - 1, 65535),
        ),
    ]
    lines = [digital(16, 0x8C35)]
    return [
        ("lines_16", "every digital line of a board", Frame(0x0123456789AB, lines)),
        ("lanes_1", "the smallest rhd_matrix", Frame(6750, [rhd(1)])),
        (
            "lanes_5",
            "an odd number of lanes, so both paddings show",
            Frame(10125, [rhd(5)]),
        ),
        ("lanes_32", "all 1,024 channels", Frame(13500, [rhd(32)])),
        ("first_of_run", "flag 0", Frame(2, lines, flags=FIRST_OF_RUN)),
        ("words_dropped", "flag 1", Frame(90001, lines, flags=WORDS_DROPPED)),
        ("rate_event", "flag 2", Frame(90002, lines, flags=RATE_EVENT)),
        (
            "last_tick",
            "the timestamp before the wrap",
            Frame(WRAP - 1, lines, run_id=65535),
        ),
        (
            "bit_rows",
            "three rows of 17 bits, two words each",
            Frame(5, [digital(17, 1, 1 << 16, 0xAAAA)]),
        ),
        ("both_kinds", "samples and levels in one frame", Frame(64, [rhd(3), *lines])),
        (
            "kind_twice",
            "two rhd_matrix sections, which is legal",
            Frame(65, [rhd(1), rhd(2)]),
        ),
        (
            "future",
            "a newer minor, a longer stride, unknown wide kinds",
            Frame(66, wide, desc_words=11, contract_rev=9),
        ),
        ("no_sections", "the shortest frame", Frame(67, [])),
    ]


def negatives() -> list[Json]:
    # Descriptors at 32 and 48, lane ids from 64, bodies from 80, the trailer at 92.
    pair = Section(0xC3, [2, 3], [[7, 8], [9, 10]])
    base = Frame(555, [digital(4, 0b0110), pair])
    good = base.encode()

    def broken(*changes: tuple[int, str, int]) -> bytes:
        frame = good
        for change in changes:
            frame = poke(frame, *change)
        return seal(frame)

    def announce(timestamp: int) -> bytes:
        return replace(base, timestamp=timestamp, flags=FIRST_OF_RUN).encode()

    cases = [
        ("body_bit_flipped", poke(good, 82, "H", 6), "crc_err"),
        ("trailer_zeroed", poke(good, 92, "I", 0), "crc_err"),
        ("length_zero", broken((16, "I", 0)), "bad_length"),
        ("length_one_step_short_of_a_frame", broken((16, "I", 16)), "bad_length"),
        ("length_even_but_unaligned", broken((16, "I", 46)), "bad_length"),
        ("timestamp_is_the_modulus", broken((8, "Q", WRAP)), "timestamp_top16"),
        ("lowest_reserved_flag", broken((6, "H", 1 << 3)), "reserved_bits"),
        ("highest_reserved_flag", broken((6, "H", 1 << 15)), "reserved_bits"),
        ("second_section_dflags_bit_7", broken((49, "B", 0x80)), "reserved_bits"),
        ("second_section_pad", broken((62, "H", 1)), "reserved_bits"),
        ("stride_zero", broken((30, "H", 0)), "desc_words"),
        ("more_descriptors_than_fit", broken((24, "H", 65535)), "hdr_words_fits"),
        ("header_ends_among_the_lane_ids", broken((22, "H", 36)), "hdr_words_fits"),
        ("header_covers_the_trailer", broken((22, "H", 48)), "hdr_words_fits"),
        ("denominator_zero", broken((60, "H", 0)), "tick_sane"),
        ("numerator_zero", broken((40, "I", 0)), "tick_sane"),
        ("one_word_too_many", broken((54, "H", 5)), "section_words"),
        ("word_count_right_only_in_16_bits", broken((52, "H", 32770)), "section_words"),
        ("second_section_ids_descend", broken((74, "H", 1)), "lane_ids"),
        (
            "body_covers_the_trailer",
            broken((52, "H", 3), (54, "H", 6)),
            "body_fits_frame",
        ),
        (
            "timestamp_comes_before_flags",
            broken((8, "Q", WRAP), (6, "H", 8)),
            "timestamp_top16",
        ),
        ("first_section_comes_first", broken((66, "H", 0), (60, "H", 0)), "lane_ids"),
        ("announced_again_earlier", announce(900) + announce(899), "first_of_run_dup"),
    ]
    return [
        {"name": name, "hex": data.hex(), "reason": reason}
        for name, data, reason in cases
    ]


def stream(
    name: str,
    doc: str,
    parts: list[Frame | bytes],
    *,
    lost: int = 0,
    rejected: dict[str, int] | None = None,
    resync: int = 0,
    unknown: int = 0,
    skipped: int = 0,
    tail: int = 0,
) -> tuple[Json, bytes]:
    """A decoder must deliver each part that is a Frame, and none that is bytes."""
    timestamps = [part.timestamp for part in parts if isinstance(part, Frame)]
    entry: Json = {
        "file": f"stream_{name}.bin",
        "frames": len(timestamps),
        "timestamps": timestamps,
        "tail_bytes": tail,
        "counters": {
            "resync_bytes": resync,
            "unknown_kind": unknown,
            "format_skipped": skipped,
        },
        "lost_frames": lost,
        "rejected": rejected or {},
        "doc": doc,
    }
    return entry, b"".join(
        part.encode() if isinstance(part, Frame) else part for part in parts
    )


def streams() -> list[tuple[Json, bytes]]:
    run = [Frame(1000 + n * PERIOD, [rhd(1)]) for n in range(8)]
    victim = run[3].encode()
    size = len(victim)

    def around(damage: bytes) -> list[Frame | bytes]:
        return [*run[:3], damage, *run[4:]]

    rng = random.Random(1)
    noise = bytes(int(rng.random() * 256) for _ in range(1024))
    newer = seal(poke(victim, 4, "H", 5))
    private = replace(run[1], sections=[rhd(1), Section(0xC4, [1], [[2]])])
    inner = struct.unpack("<20H", Frame(1, []).encode())
    nested = Frame(
        run[3].timestamp, [Section(0xC5, [0], [[word] for word in inner])], flags=8
    )
    wrapping = [Frame((n * PERIOD - 2) % WRAP, [rhd(1)]) for n in (-2, -1, 0, 1, 3)]
    slow = [replace(rhd(1), cadence=(101250, 1))]
    breaks = [
        replace(run[0], flags=FIRST_OF_RUN),
        run[1],
        Frame(500_000, [rhd(1)], flags=FIRST_OF_RUN),
        Frame(900_000, slow, flags=RATE_EVENT),
        Frame(700_000, slow),
        Frame(5_000_000, slow, run_id=12),
    ]
    one_crc, one_length = {"crc_err": 1}, {"bad_length": 1}
    return [
        stream(
            "mixed",
            "noise, an unknown kind, an unknown format and a cut tail",
            [b"\0KVD\xff", run[0], private, newer, run[2], victim[:50]],
            resync=5,
            unknown=1,
            skipped=1,
            tail=50,
        ),
        stream(
            "wrap",
            "the 48-bit wrap is no loss; the frame missing after it is",
            [*wrapping],
            lost=1,
        ),
        stream(
            "breaks",
            "a restart, a new cadence, a step back and a new run are no loss",
            [*breaks],
        ),
        stream(
            "dropped",
            "the device drops three frames and says so",
            [*run[:2], replace(run[5], flags=WORDS_DROPPED), run[6]],
            lost=3,
        ),
        stream(
            "length_flipped",
            "a flipped length bit claims the next frames",
            around(poke(victim, 17, "B", 1)),
            lost=1,
            rejected=one_crc,
            resync=size,
        ),
        stream(
            "length_past_end",
            "a flipped length bit claims more than the input holds",
            around(poke(victim, 17, "B", 16)),
            lost=1,
            rejected=one_length,
            resync=size,
        ),
        stream(
            "format_and_length",
            "format and length are both damaged",
            around(poke(poke(victim, 4, "H", 6), 17, "B", 1)),
            lost=1,
            rejected=one_crc,
            resync=size,
        ),
        stream(
            "cut",
            "a frame loses its second half",
            around(victim[:61]),
            lost=1,
            rejected=one_crc,
            resync=61,
        ),
        stream(
            "noise",
            "1,024 bytes of noise replace a frame",
            around(noise),
            lost=1,
            resync=1024,
        ),
        stream(
            "nested",
            "a rejected frame with a good CRC is stepped over, with the frame in its samples",
            around(nested.encode()),
            lost=1,
            rejected={"reserved_bits": 1},
        ),
    ]


def capture() -> bytes:
    """50 ms of 128 synthetic channels: a slow wave, noise, and spikes on every fourth channel."""
    lanes, length = 4, 1482
    rng = random.Random(2)
    spike = [
        -60,
        -260,
        -620,
        -900,
        -740,
        -380,
        -60,
        150,
        250,
        270,
        240,
        190,
        130,
        80,
        40,
        15,
    ]

    def code(channel: int, n: int) -> int:
        wave = round(300 * math.sin(2 * math.pi * (n / length + channel / 64)))
        noise = sum(int(rng.random() * 41) - 20 for _ in range(3))
        since = (n - 100 - 3 * channel) % 600
        fires = channel % 4 == 0 and since < len(spike)
        return 0x8000 + wave + noise + (spike[since] if fires else 0)

    def frame(n: int) -> bytes:
        amplifier = [
            [code(32 * lane + channel, n) for lane in range(lanes)]
            for channel in range(32)
        ]
        rows = [[0x4000] * lanes, *amplifier, [0x7A00] * lanes, [0xAC55] * lanes]
        section = Section(RHD_MATRIX, rhd_ids(lanes), rows)
        return Frame(
            4200 + n * PERIOD, [section], flags=FIRST_OF_RUN * (n == 0), run_id=1
        ).encode()

    return b"".join(frame(n) for n in range(length))


def bundle() -> dict[str, bytes]:
    files = {"capture.kdi": capture()}
    vectors: list[Json] = []
    for name, doc, frame in frames():
        file = f"frame_{name}.bin"
        files[file] = frame.encode()
        facts: Json = {
            "frame_bytes": len(files[file]),
            "crc_residue": RESIDUE,
            "frame": frame.describe(),
        }
        vectors.append({"name": name, "file": file, "doc": doc, **facts})
    reads = streams()
    files.update({str(entry["file"]): data for entry, data in reads})

    def one_a_line(entries: list[Json]) -> str:
        return (
            "[\n"
            + ",\n".join("    " + json.dumps(entry) for entry in entries)
            + "\n  ]"
        )

    index = {
        "kdi": str(CONTRACT_REV),
        "format": "2",
        "crc_residue": str(RESIDUE),
        "vectors": one_a_line(vectors),
        "stream": json.dumps(reads[0][0]),
        "more_streams": one_a_line([entry for entry, _ in reads[1:]]),
        "negative": one_a_line(negatives()),
    }
    members = ",\n".join(f'  "{key}": {text}' for key, text in index.items())
    files["golden_frame.json"] = f"{{\n{members}\n}}\n".encode()
    return files


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--check", action="store_true", help="write nothing; fail on a difference"
    )
    check = parser.parse_args().check
    folder, files = Path(__file__).parent, bundle()
    if not check:
        for name, data in files.items():
            (folder / name).write_bytes(data)
    found = {
        p.name: p.read_bytes()
        for p in folder.iterdir()
        if p.suffix in (".bin", ".json", ".kdi")
    }
    different = sorted(
        name for name in found | files if found.get(name) != files.get(name)
    )
    for name in different:
        print(f"{name} is not what {Path(__file__).name} writes", file=sys.stderr)
    return 1 if different else 0


if __name__ == "__main__":
    sys.exit(main())
