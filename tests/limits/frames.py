"""Frames for the scripts beside this one."""

import struct
import zlib

PERIOD_TICKS = 3375


def frame(timestamp: int, run_id: int = 0, lane: int = 0, code: int = 0) -> bytes:
    """One lane, with `code` on channel 0 and the lowest code on the others."""
    header = struct.pack("<HHQIHHHHHH", 2, 0, timestamp, 68, 0, 28, 1, run_id, 7, 8)
    descriptor = struct.pack("<BBHHHIHH", 0x20, 0, 1, 35, 35, PERIOD_TICKS, 1, 0)
    body = struct.pack("<H6xHH72x", lane, 0, code ^ 0x8000)
    covered = b"KVDF" + header + descriptor + body
    return covered + struct.pack("<I", zlib.crc32(covered))


def anchor(claimed_bytes: int) -> bytes:
    return b"KVDF" + struct.pack("<HHQI", 2, 0, 0, claimed_bytes // 2)
