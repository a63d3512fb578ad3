"""Read, acquire and record from Keyvast's neural acquisition instrument.

`open` reads a recording in place, and `Device` opens an instrument. `kdi.spikeinterface` and
`kdi.neo` serve those packages, and `kdi.core` decodes and encodes frames.
"""

from ._errors import (
    ArgumentError,
    BusyError,
    DeviceError,
    DisconnectedError,
    DriverError,
    Error,
    FileError,
    FormatError,
    LossWarning,
    NoAnswerError,
    NotFoundError,
    RefusedError,
    UnsupportedError,
)
from ._native import (
    TICKS_PER_SECOND,
    Detector,
    Device,
    Reader,
    Recorder,
    Recording,
    Source,
    __version__,
    devices,
    open,
    read_spikes,
    write_spikes,
)
from ._records import Chunk, Filters, Mark, Samples, Segment, Spikes, Threshold

__all__ = [
    "TICKS_PER_SECOND",
    "ArgumentError",
    "BusyError",
    "Chunk",
    "Detector",
    "Device",
    "DeviceError",
    "DisconnectedError",
    "DriverError",
    "Error",
    "FileError",
    "Filters",
    "FormatError",
    "LossWarning",
    "Mark",
    "NoAnswerError",
    "NotFoundError",
    "Reader",
    "Recorder",
    "Recording",
    "RefusedError",
    "Samples",
    "Segment",
    "Source",
    "Spikes",
    "Threshold",
    "UnsupportedError",
    "__version__",
    "devices",
    "open",
    "read_spikes",
    "write_spikes",
]
