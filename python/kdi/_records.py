"""Plain values that pass to and from the library, which gives their fields in this order."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Segment:
    """Evenly spaced samples. Lost frames keep their places, so sample n is at start + n / rate."""

    index: int
    rate: float
    """The true rate in Hz."""
    start: float
    """The time of its first sample, in seconds from the recording's first."""
    samples: int
    """Its length, lost frames included. It is 0 in a chunk of `Samples`."""
    filled: int
    """How many of those are lost frames."""
    lost_before: int
    """Frames lost right before it, unless they are the last segment's `lost_after`."""
    lost_after: int
    """Frames lost right after it, in a gap that is not filled."""
    cause: str | None
    """Why it does not continue the segment before, such as `new_run` or `long_gap`."""
    channel_names: tuple[str, ...] = field(repr=False)


@dataclass(frozen=True, slots=True)
class Mark:
    """A note on the device's clock."""

    text: str
    host_time: datetime
    timestamp: int
    """The device's time, in ticks of 10 ns."""
    time: float | None = None
    """In a recording, the seconds from its first sample."""
    segment: int | None = None
    """In a recording, the segment that it lies in or nearest to."""


@dataclass(slots=True, eq=False)
class Chunk:
    """Frames from a `Reader`. They follow each other without a gap."""

    data: NDArray[Any]
    """Codes or µV, frames by channels. For the digital stream, a word of levels for each frame."""
    timestamps: NDArray[np.uint64]
    """Each frame's time, in ticks of 10 ns. Both streams share this clock."""
    lost: int
    """The frames lost just before the first. `Reader.totals` has the causes."""
    bad_timestamps: int
    """How many frames had false timestamps. They keep their places."""
    new_run: bool
    """The stream started, or started again, with the first frame."""
    layout_changed: bool
    """The lanes or the rate differ from the last chunk's."""


@dataclass(slots=True, eq=False)
class Samples:
    """Consecutive rows from a `Source`. Lost frames keep their places."""

    data: NDArray[Any]
    """Codes or µV, rows by channels."""
    timestamps: NDArray[np.uint64]
    """Each row's time on the device's clock, in ticks of 10 ns."""
    gaps: list[tuple[int, int]]
    """The start and stop of each stretch of rows that stand for lost frames."""
    first: int
    """The number of the first row in its segment. It is 0 where a segment begins."""
    segment: Segment
    """The rate, the start and the channels, after any filters."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Filters:
    """What is done to amplifier channels, in the order of the fields."""

    decimate: int | None = None
    """Keeps every nth sample, after an anti-alias filter that shifts no time."""
    notch: float | None = None
    """Removes hum at this frequency in Hz, and at its harmonics below 1 kHz."""
    band: tuple[float | None, float | None] | None = None
    """The edges in Hz of a Butterworth filter of order 5. One may be None."""
    reference: Literal["mean", "median"] | None = None
    """Subtracts what the chosen channels have in common. Flat channels take no part."""
    per_lane: bool = False
    """Gives each lane a reference of its own."""
    causal: bool = False
    """Looks only at the past, as live filters always do. Otherwise the phase is zero."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Threshold:
    """What counts as a spike. None takes the library's default."""

    deviations: float | None = None
    """How far a peak must reach, in standard deviations of the noise: 5 by default."""
    sign: Literal["neg", "pos", "both"] | None = None
    """Which way a spike points: down by default."""
    band: tuple[float, float] | None = None
    """The detector's own pass band: 300 to 6,000 Hz by default."""
    dead_time: float | None = None
    """Of a channel's peaks within this many seconds, only the largest counts: 0.001 by default."""


@dataclass(slots=True, eq=False)
class Spikes:
    """Spikes, as two arrays of one length."""

    node_ids: NDArray[np.integer[Any]]
    """The source of each spike. A channel's id is `lane id * 32 + channel`."""
    times: NDArray[Any]
    units: Literal["s", "ms", "us", "step"]
    step: float | None = None
    """The length of a step in seconds, if these are steps and it is known."""
    population: str | None = None
    """The population that was read, if it has a name. It is not written."""
