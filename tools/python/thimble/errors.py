"""Thimble's exceptions. Each is a RuntimeError, and also the built-in that fits its cause."""


class Error(RuntimeError):
    """Any failure of Thimble's."""


class InvalidArgument(Error, ValueError):
    """A model, an input or an option is wrong."""


class NotFound(Error, FileNotFoundError):
    """There is no such file or device."""


class AlreadyExists(Error, FileExistsError):
    """A file is in the way."""


class PermissionDenied(Error, PermissionError):
    """A file may not be read or written."""


class DataLoss(Error, OSError):
    """A file is damaged, or has changed since it was opened."""


class ResourceExhausted(Error, MemoryError):
    """Memory, a budget or a disk is too small."""


class FailedPrecondition(Error):
    """The call is well formed, but this object or process cannot serve it."""


class Unimplemented(Error, NotImplementedError):
    """A valid model or option that Thimble does not support."""
