"""Frames and bytes, for test rigs. It is the decoder that every other part of libkdi uses."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import (
    ADIO_DIG,
    FIRST_OF_RUN,
    RATE_EVENT,
    RHD_MATRIX,
    WORDS_DROPPED,
    Decoder,
    encode,
    parse,
)

__all__ = [
    "ADIO_DIG",
    "FIRST_OF_RUN",
    "RATE_EVENT",
    "RHD_MATRIX",
    "WORDS_DROPPED",
    "Block",
    "Decoder",
    "Frame",
    "Reject",
    "Section",
    "Skipped",
    "UnknownFormat",
    "encode",
    "parse",
]


@dataclass(slots=True, eq=False)
class Section:
    """One section of a frame."""

    kind: int
    """`RHD_MATRIX`, `ADIO_DIG` or any other number."""
    lane_ids: list[int]
    values: NDArray[Any]
    """Rows by lanes, as on the wire. The type sets the width: bool, uint16, uint32 or uint64."""
    cadence: tuple[int, int]
    """The ticks from one frame to the next, as a numerator and a denominator."""


@dataclass(slots=True, eq=False)
class Frame:
    """A frame's sections and its header. None takes the value of contract 0.7."""

    sections: list[Section]
    timestamp: int = 0
    flags: int = 0
    """Any of `FIRST_OF_RUN`, `WORDS_DROPPED` and `RATE_EVENT`."""
    run_id: int = 0
    layout: int = 0
    contract_rev: int | None = None
    desc_words: int | None = None


@dataclass(slots=True, eq=False)
class Block:
    """Verified frames with one layout and no gap."""

    offset: int
    """Where they begin in the stream."""
    data: bytes = field(repr=False)
    """The frames as on the wire, all of one length."""
    timestamps: NDArray[np.uint64]
    codes: NDArray[np.int16] | None
    """Signed amplifier codes, frames by channels, if the frames have them."""
    digital: NDArray[np.uint16] | None
    """A word of levels for each frame, if the frames have them."""
    lost: int
    """The frames missing before the first, by the timestamps."""
    new_run: bool
    cadence_changed: bool
    wrapped: bool
    backwards: bool
    early: bool
    words_dropped: bool


@dataclass(frozen=True, slots=True)
class Reject:
    """A frame that breaks a rule of the contract."""

    offset: int
    """Where the frame begins."""
    field_offset: int
    """Where the field that breaks the rule begins."""
    reason: str
    """The contract's token, such as `crc_err`."""


@dataclass(frozen=True, slots=True)
class Skipped:
    """Bytes that belong to no frame."""

    offset: int
    length: int


@dataclass(frozen=True, slots=True)
class UnknownFormat:
    """A frame of a format other than 2. Its length is 0 if its CRC fails."""

    offset: int
    length: int
    format: int
