"""A recording's events in the shape that SpikeInterface and Neo share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import Recording


def event_tables(recording: Recording) -> dict[str, NDArray[np.void]]:
    """A table for each event channel, with `time`, `duration`, `label` and `segment`."""
    pulses, marks = recording.pulses, recording.marks
    # A pulse with an edge that was never seen must not pass for one of its line's.
    implied = np.where(pulses["implied_rise"], " (implied rise)", "")
    implied = np.char.add(implied, np.where(pulses["implied_fall"], " (implied fall)", ""))
    gaps, digital_gaps = recording.gaps, recording.digital_gaps
    mark_columns = {
        "time": np.array([mark.time for mark in marks], float),
        "duration": np.zeros(len(marks)),
        "segment": np.array([mark.segment for mark in marks], np.int64),
    }
    return {
        "TTL": _labelled(pulses, np.char.add(pulses["line"].astype(str), implied)),
        "Marks": _labelled(mark_columns, np.array([mark.text for mark in marks], str)),
        "Gaps": _labelled(gaps, np.full(len(gaps), "lost frames")),
        "TTL gaps": _labelled(digital_gaps, np.full(len(digital_gaps), "levels unknown")),
    }


def _labelled(events: Any, labels: NDArray[np.str_]) -> NDArray[np.void]:
    fields = [("time", "f8"), ("duration", "f8"), ("label", labels.dtype), ("segment", "i8")]
    table = np.empty(len(labels), fields)
    for name, _ in fields:
        table[name] = labels if name == "label" else events[name]
    return table
