"""The exceptions, one for each kind of error in the library, and the warning of loss."""

from typing import Any


class Error(Exception):
    """Any failure of libkdi. Its message names the cause and the remedy."""


class ArgumentError(Error, ValueError):
    """Something that was passed, or the order of the calls, is wrong."""


class NotFoundError(Error, FileNotFoundError):
    """There is no such device, headstage, file or recording."""


class FileError(Error, OSError):
    """A file or socket failed, or an output's name is taken."""


class FormatError(Error):
    """A file breaks its format, or a device breaks the contract."""


class UnsupportedError(Error):
    """The device is not KDI or lacks a capability, or the data is newer than this release."""


class DeviceError(Error):
    """The device cannot be used as asked."""

    token: str | None = None
    """The contract's name for the error, if it has one."""
    retryable: bool = False
    """Whether the same request may succeed later."""
    reply: dict[str, Any] | None = None
    """The device's whole reply, if it refused a command."""


class DriverError(DeviceError):
    """The driver is missing, broken or too old, or may not use the board."""


class BusyError(DeviceError):
    """Another program has the device."""


class RefusedError(DeviceError):
    """The device refused a command. `token` says why."""


class NoAnswerError(DeviceError, TimeoutError):
    """The device did not answer, or did not become ready, in time."""


class DisconnectedError(DeviceError):
    """The device has gone."""


class LossWarning(UserWarning):
    """Frames were lost or damaged. `warnings.simplefilter("error", kdi.LossWarning)` raises it."""
