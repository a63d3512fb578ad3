"""Recordings for Neo, read in place."""

import os
from functools import cached_property
from typing import Any

import numpy as np
from neo.io.basefromrawio import BaseFromRaw
from neo.rawio import baserawio
from numpy.typing import NDArray

from . import Recording, Segment
from ._events import event_tables

__all__ = ["KdiIO", "KdiRawIO"]

_EVENT_CHANNELS = {"TTL": "epoch", "Marks": "event", "Gaps": "epoch", "TTL gaps": "epoch"}


class KdiRawIO(baserawio.BaseRawIO):
    """One block with the recording's segments, its amplifier channels and its events.

    Neo gives every segment the same rate and channels. So each combination of those is a stream,
    which is empty in the segments that have another.
    """

    extensions = ("kdi", "kdz")
    rawmode = "one-dir"

    def __init__(self, dirname: str | os.PathLike[str]) -> None:
        baserawio.BaseRawIO.__init__(self)
        self.dirname = os.fspath(dirname)

    def _source_name(self) -> str:
        return self.dirname

    def _parse_header(self) -> None:
        self._recording = Recording(self.dirname)
        self._segments = self._recording.segments
        self._streams = list(dict.fromkeys(map(_stream_of, self._segments)))
        gain = self._recording.microvolts_per_code
        streams, channels = [], []
        for index, (rate, names) in enumerate(self._streams):
            streams.append((f"amplifier {index + 1}" if index else "amplifier", str(index), ""))
            channels += [(name, name, rate, "int16", "uV", gain, 0, index, "") for name in names]
        events = [(name, name, kind) for name, kind in _EVENT_CHANNELS.items()]
        self.header = {
            "nb_block": 1,
            "nb_segment": [len(self._segments)],
            "signal_buffers": np.array([], baserawio._signal_buffer_dtype),
            "signal_streams": np.array(streams, baserawio._signal_stream_dtype),
            "signal_channels": np.array(channels, baserawio._signal_channel_dtype),
            "spike_channels": np.array([], baserawio._spike_channel_dtype),
            "event_channels": np.array(events, baserawio._event_channel_dtype),
        }
        self._generate_minimal_annotations()
        self.raw_annotations["blocks"][0]["meta"] = self._recording.meta

    def _segment_t_start(self, block_index: int, seg_index: int) -> float:
        return self._segments[seg_index].start

    def _segment_t_stop(self, block_index: int, seg_index: int) -> float:
        segment = self._segments[seg_index]
        return segment.start + segment.samples / segment.rate

    def _get_signal_size(self, block_index: int, seg_index: int, stream_index: int) -> int:
        segment = self._segments[seg_index]
        return segment.samples if _stream_of(segment) == self._streams[stream_index] else 0

    def _get_signal_t_start(self, block_index: int, seg_index: int, stream_index: int) -> float:
        return self._segments[seg_index].start

    def _get_analogsignal_chunk(
        self,
        block_index: int,
        seg_index: int,
        i_start: int | None,
        i_stop: int | None,
        stream_index: int,
        channel_indexes: Any,
    ) -> NDArray[Any]:
        if not self._get_signal_size(block_index, seg_index, stream_index):
            nothing = np.empty((0, len(self._streams[stream_index][1])), np.int16)
            return nothing if channel_indexes is None else nothing[:, channel_indexes]
        return self._recording.read(
            i_start or 0, i_stop, channels=channel_indexes, segment=seg_index
        )

    @cached_property
    def _events(self) -> list[NDArray[np.void]]:
        tables = event_tables(self._recording)
        return [tables[name] for name in _EVENT_CHANNELS]

    def _event_count(self, block_index: int, seg_index: int, event_channel_index: int) -> int:
        return int(np.sum(self._events[event_channel_index]["segment"] == seg_index))

    def _get_event_timestamps(
        self,
        block_index: int,
        seg_index: int,
        event_channel_index: int,
        t_start: float | None,
        t_stop: float | None,
    ) -> tuple[NDArray[Any], NDArray[Any] | None, NDArray[Any]]:
        table = self._events[event_channel_index]
        wanted = table["segment"] == seg_index
        if t_start is not None:
            wanted &= table["time"] >= t_start
        if t_stop is not None:
            wanted &= table["time"] <= t_stop
        table = table[wanted]
        is_epoch = list(_EVENT_CHANNELS.values())[event_channel_index] == "epoch"
        return table["time"], table["duration"] if is_epoch else None, table["label"]

    def _rescale_event_timestamp(
        self, event_timestamps: NDArray[Any], dtype: Any, event_channel_index: int
    ) -> NDArray[Any]:
        return event_timestamps.astype(dtype)

    _rescale_epoch_duration = _rescale_event_timestamp


class KdiIO(KdiRawIO, BaseFromRaw):
    """Gives Neo's objects: `KdiIO(path).read_block(lazy=True)`."""

    name = "KDI IO"
    mode = "dir"
    _prefered_signal_group_mode = "group-by-same-units"

    def __init__(self, dirname: str | os.PathLike[str]) -> None:
        KdiRawIO.__init__(self, dirname)
        BaseFromRaw.__init__(self, dirname)


def _stream_of(segment: Segment) -> tuple[float, tuple[str, ...]]:
    return segment.rate, segment.channel_names
