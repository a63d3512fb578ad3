"""Recordings for SpikeInterface, read in place. It needs SpikeInterface 0.106 or later."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from probeinterface import ProbeGroup
from spikeinterface.core import BaseEvent, BaseEventSegment, BaseRecording, BaseRecordingSegment

from . import ArgumentError, Recording, Segment
from ._events import event_tables

__all__ = ["KdiEvent", "KdiRecording", "read_kdi", "read_kdi_event"]


def read_kdi(
    path: str | os.PathLike[str], segments: Sequence[int] | None = None, with_probe: bool = True
) -> BaseRecording:
    """Opens a recording, plain or compressed, with its gains, names, segments and probe.

    `segments` chooses some by their indices, which is needed if their rates or channels differ.
    SpikeInterface wants a contact for every channel, so channels that the probe leaves unwired are
    left out, with a warning. `with_probe=False` keeps them.
    """
    recording = KdiRecording(path, segments)
    wiring = recording.recording.probe(recording.segment_indices[0]) if with_probe else None
    if wiring is None:
        return recording
    probes = ProbeGroup.from_dict(wiring)
    wired, channels = probes.get_contact_count(), recording.get_num_channels()
    if wired == channels:
        recording.set_probegroup(probes, check_overlap=False)
        return recording
    warnings.warn(
        f"The probe is wired to {wired} of the {channels} channels. The others are left out, "
        "unless you pass with_probe=False.",
        stacklevel=2,
    )
    return recording.select_channels_with_probegroup(probes) if wired else recording


def read_kdi_event(
    path: str | os.PathLike[str], segments: Sequence[int] | None = None
) -> "KdiEvent":
    """The event channels `TTL`, `Marks`, `Gaps` and `TTL gaps`, on the clock of `read_kdi`."""
    return KdiEvent(path, segments)


class KdiRecording(BaseRecording):
    """What `read_kdi` gives, before the probe is set."""

    def __init__(self, path: str | os.PathLike[str], segments: Sequence[int] | None = None) -> None:
        self.recording = Recording(path)
        chosen = _choose(self.recording, segments)
        if len({(segment.rate, segment.channel_names) for segment in chosen}) > 1:
            found = (f"{s.index} has {len(s.channel_names)} at {s.rate:.2f} Hz" for s in chosen[:9])
            raise ArgumentError(
                f"the segments differ in their channels or rates ({', '.join(found)}): "
                "choose some that agree, as in segments=[0]"
            )
        self.segment_indices = [segment.index for segment in chosen]
        names = list(chosen[0].channel_names)
        super().__init__(chosen[0].rate, names, "int16")
        for segment in chosen:
            self.add_recording_segment(_Traces(self.recording, segment))
        self.set_channel_gains(self.recording.microvolts_per_code)
        self.set_channel_offsets(0.0)
        self.set_property("channel_name", names)
        self._kwargs = _arguments(path, chosen)

    def get_traces(
        self,
        segment_index: int | None = None,
        start_frame: int | None = None,
        end_frame: int | None = None,
        channel_ids: Any = None,
        order: Any = None,
        return_in_uV: bool = False,
    ) -> NDArray[Any]:
        """As in `BaseRecording`, but µV are made while decoding, and not in three more passes."""
        if not (return_in_uV and order is None and self._has_own_scale()):
            arguments = (segment_index, start_frame, end_frame, channel_ids, order, return_in_uV)
            return np.asarray(super().get_traces(*arguments))
        traces: _Traces = self.segments[self._check_segment_index(segment_index)]
        columns = self.ids_to_indices(channel_ids, prefer_slice=True)
        return traces.get_traces(start_frame, end_frame, columns, microvolts=True)

    def _has_own_scale(self) -> bool:
        gains, offsets = self.get_channel_gains(), self.get_channel_offsets()
        return bool(np.all(gains == self.recording.microvolts_per_code) and np.all(offsets == 0))


class _Traces(BaseRecordingSegment):
    def __init__(self, recording: Recording, segment: Segment) -> None:
        super().__init__(sampling_frequency=segment.rate, t_start=segment.start or None)
        self._recording, self._segment = recording, segment

    def get_num_samples(self) -> int:
        return self._segment.samples

    def get_traces(
        self,
        start_frame: int | None = None,
        end_frame: int | None = None,
        channel_indices: Any = None,
        microvolts: bool = False,
    ) -> NDArray[Any]:
        # SpikeInterface's own readers slice an array, so its callers may ask past the end.
        start, stop, _ = slice(start_frame, end_frame).indices(self._segment.samples)
        return self._recording.read(
            start,
            max(start, stop),
            channels=channel_indices,
            microvolts=microvolts,
            segment=self._segment.index,
        )


class KdiEvent(BaseEvent):
    """What `read_kdi_event` gives."""

    def __init__(self, path: str | os.PathLike[str], segments: Sequence[int] | None = None) -> None:
        recording = Recording(path)
        chosen, tables = _choose(recording, segments), event_tables(recording)
        super().__init__(list(tables), {name: table.dtype for name, table in tables.items()})
        for segment in chosen:
            self.add_event_segment(_Events(tables, segment.index))
        self._kwargs = _arguments(path, chosen)


class _Events(BaseEventSegment):
    def __init__(self, tables: dict[str, NDArray[np.void]], segment: int) -> None:
        super().__init__()
        self._tables, self._segment = tables, segment

    def get_events(
        self, channel_id: str | None, start_time: float | None, end_time: float | None
    ) -> NDArray[np.void]:
        table = self._tables[channel_id or "TTL"]
        wanted = table["segment"] == self._segment
        if start_time is not None:
            wanted &= table["time"] >= start_time
        if end_time is not None:
            wanted &= table["time"] < end_time
        return np.asarray(table[wanted])


def _choose(recording: Recording, indices: Sequence[int] | None) -> list[Segment]:
    chosen = recording.segments if indices is None else list(map(recording.segment, indices))
    if not chosen:
        raise ArgumentError(f"there is no segment of {recording.path} to read")
    return chosen


def _arguments(path: str | os.PathLike[str], segments: list[Segment]) -> dict[str, Any]:
    """What SpikeInterface rebuilds the object from, perhaps in another working folder."""
    return {"path": str(Path(path).absolute()), "segments": [one.index for one in segments]}
