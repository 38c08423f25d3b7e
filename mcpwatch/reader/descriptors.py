"""Telling our own lack of file descriptors from a server's failure."""

import errno
import os

from mcpwatch.model import ReadError, Reason

_EXHAUSTED = (errno.EMFILE, errno.ENFILE)
_HIDE_THE_CAUSE = (Reason.DNS, Reason.CONFIG, Reason.INSTALL, Reason.SANDBOX)


def ran_out(error: ReadError) -> bool:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, OSError) and cause.errno in _EXHAUSTED:
            return True
        cause = cause.__cause__ or cause.__context__
    return error.reason in _HIDE_THE_CAUSE and _has_none_left()


def _has_none_left() -> bool:
    """The resolver reports a socket that it could not open as an unknown name."""
    try:
        for descriptor in os.pipe():
            os.close(descriptor)
    except OSError as error:
        return error.errno in _EXHAUSTED
    return False
