"""The errors that users see. Each message names the cause and the way out."""


class EdgeinferError(Exception):
    """Base of every error that edgeinfer raises on purpose."""

    exit_status = 2


class CheckFailed(EdgeinferError):
    """Parity, a health check, a latency limit or a debug build's check failed."""

    exit_status = 1


class UsageError(EdgeinferError):
    """Bad flags, settings or input files."""


class InputError(UsageError, ValueError):
    """An array, a frame or an argument that the model cannot take."""


class ModelError(EdgeinferError):
    """The model is damaged, or asks for something that cannot be computed correctly."""


class ToolError(EdgeinferError):
    """A compiler, emulator or other program on this machine failed or is missing."""

    exit_status = 3


class DeviceError(EdgeinferError):
    """A device could not be reached, or a step on it failed."""

    exit_status = 3
