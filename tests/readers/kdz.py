"""Decodes a compressed stream by docs/compression.md alone, which proves that the page is whole.

Usage: kdz.py IN.kdz OUT.kdi. It is slow, and stops at any damage.
"""

import io
import struct
import sys
import zlib
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
ESCAPE = -1


def make_code(counts: list[int], escape_index: int) -> dict[str, int]:
    symbols = sorted(
        range(256), key=lambda p: (sum(h * (h + 1) for h in divmod(p, 16)), p)
    )
    symbols.insert(escape_index, ESCAPE)
    code, word = {}, 0
    for length, count in enumerate(counts, 1):
        for _ in range(count):
            code[f"{word:0{length}b}"] = symbols.pop(0)
            word += 1
        word *= 2
    return code


CODES = [
    make_code([1, 1, 1, 0, 1, 3, 1, 6, 1, 14], 13),
    make_code([0, 1, 3, 4, 0, 5, 1, 5, 4, 12], 22),
    make_code([0, 0, 3, 5, 5, 4, 5, 6, 7, 18], 34),
    make_code([0, 0, 1, 7, 5, 9, 8, 8, 10, 28], 37),
    make_code([0, 0, 0, 4, 11, 13, 12, 13, 12, 36], 39),
]


class Fields(io.BytesIO):
    def integer(self, size: int) -> int:
        return int.from_bytes(self.read(size), "little")

    def number(self) -> int:
        byte = self.integer(1)
        return byte if byte < 128 else byte - 128 + 128 * self.number()


class Pack:
    def __init__(self, fields: Fields) -> None:
        sizes = [fields.number() for _ in range(11)]
        parts = [fields.read(size) for size in sizes]
        self.scales, self.escapes, self.rows = (Fields(parts[i]) for i in (0, 1, 10))
        self.streams = [
            io.StringIO("".join(f"{byte:08b}"[::-1] for byte in part))
            for part in parts[2:10]
        ]

    def pair(self, stream: int, code: dict[str, int]) -> list[int]:
        word = ""
        while word not in code:
            word += "01"[int(self.streams[stream].read(1))]
        pair = self.escapes.integer(1) if code[word] == ESCAPE else code[word]
        halves = (pair % 16, pair // 16)
        return [h + self.escapes.number() if h == 15 else h for h in halves]

    def group(self, m: int) -> Ints:
        scale = self.scales.integer(1)
        if scale == 0:
            return np.zeros(m, np.int64)
        k, code = (0, scale - 1) if scale < 3 else (scale // 3 - 1, 2 + scale % 3)
        vectors = -(-m // 16)
        rows = np.frombuffer(self.rows.read(32 * -(-vectors * k // 16)), "<u2")
        bits = (rows.reshape(-1, 1, 16) >> np.arange(16)[:, None] & 1).reshape(-1, 16)
        low = bits[: vectors * k].reshape(vectors, k, 16) << np.arange(k)[:, None]
        high: Ints = np.zeros(256, np.int64)
        for p in range(32 * -(-m // 64)):
            i = 32 * (p // 16) + p % 16
            high[[i, i + 16]] = self.pair(p // 4 % 8, CODES[code])
        u = (high[:m] << k) + low.sum(axis=1).ravel()[:m]
        return np.where(u % 2 == 0, u // 2, -(u + 1) // 2)


def group_sizes(n: int) -> list[int]:
    return [min(256, n - first) for first in range(0, n, 256)]


def signed(values: Ints) -> Ints:
    return (values + 32768) % 65536 - 32768


def w(values: Ints, weights: Ints) -> Ints:
    return (values * weights + 64) // 128


def decode_lane(fields: Fields, n: int) -> Ints:
    """Gives x[channel, frame]."""
    differenced = (fields.integer(4) >> np.arange(32) & 1)[:, None]
    table = np.array(list(struct.iter_unpack("<h12b", fields.read(32 * 14))))
    level, a, b = table[:, :1], table[:, 1:5], table[:, 5:]
    pack = Pack(fields)
    groups = [np.array([pack.group(m) for _ in range(32)]) for m in group_sizes(n)]
    d = np.hstack([np.zeros((32, 8), np.int64), *groups])
    for t in range(8, 8 + n):
        terms = w(d[:, t - 8 : t][:, ::-1], b)
        d[:, t] = signed(d[:, t] + terms.sum(axis=1) + terms[:, :2].sum(axis=1))
    x: Ints = level + np.where(differenced, d[:, 8:].cumsum(axis=1), d[:, 8:])
    for c in range(32):
        for back in range(1, min(c, 4) + 1):
            x[c] += w(x[c - back], a[c, back - 1])
        x[c] = signed(x[c])
    return x


def decode_set(head: Fields, all_lanes: Fields) -> list[tuple[int, bytes]]:
    """Gives each frame and its place in the block."""
    size, lanes, start = head.number(), head.number(), head.number()
    places: list[int] = []
    for _ in range(head.number()):
        first = (places[-1] + size if places else 0) + head.number()
        places += range(first, first + head.number() * size, size)
    n, check, time = len(places), head.integer(4), head.integer(8)
    columns = [(head.number(), head.integer(1)) for _ in range(head.number())]
    stored = head.read(size - 64 * lanes - 4)
    template = np.frombuffer(stored[:start] + bytes(64 * lanes) + stored[start:], "<u2")
    words = np.tile(template, (n, 1))

    pack = Pack(head)
    for index, lag in columns:
        column = np.concatenate([pack.group(m) for m in group_sizes(n)])
        for t in range(n):
            column[t] += column[t - lag] if 0 < lag <= t else template[index]
        words[:, index] = column % 65536
    steps = words[:, 4:8].copy().view("<u8")
    words[:, 4:8] = (steps.cumsum(axis=0) + np.uint64(time)).astype("<u8").view("<u2")
    for lane in range(lanes):
        data = all_lanes.read(head.number())
        assert zlib.crc32(data) == head.integer(4)
        samples = decode_lane(Fields(data), n).T + 32768
        words[:, start // 2 + np.arange(32) * lanes + lane] = samples
    frames = [
        row.tobytes() + struct.pack("<I", zlib.crc32(row.tobytes())) for row in words
    ]
    assert zlib.crc32(b"".join(frame[-4:] for frame in frames)) == check
    return list(zip(places, frames, strict=True))


def decode(packed: bytes) -> bytes:
    file, plain = Fields(packed), bytearray()
    while header := file.read(56):
        sync, offset, *_, size, body, head_size, head_crc, crc = struct.unpack(
            "<8s3Q6I", header
        )
        assert sync == bytes.fromhex("894b445a0d0a1a02")
        assert zlib.crc32(header[:52]) == crc and offset == len(plain)
        head, lanes = Fields(file.read(head_size)), Fields(file.read(body - head_size))
        assert zlib.crc32(head.getvalue()) == head_crc
        frames = [
            frame for _ in range(head.number()) for frame in decode_set(head, lanes)
        ]
        for place, frame in sorted(frames):
            plain += head.read(offset + place - len(plain)) + frame
        plain += head.read()
        assert len(plain) == offset + size
    return bytes(plain)


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(decode(Path(sys.argv[1]).read_bytes()))
