"""Running a command's coroutine, and turning its end into an exit status."""

import asyncio
import contextlib
import importlib.util
import resource
import signal
from collections.abc import Awaitable, Callable
from typing import NoReturn

import anyio

from mcpwatch.model import UserError

FINE, DRIFT, UNREADABLE = 0, 1, 3
_OPEN_FILES = 16384


def launch(command: Callable[[], Awaitable[int]], *, own_signals: bool = False) -> NoReturn:
    """A signal cancels the command, so that it still deletes its sessions and ends its processes."""
    _raise_file_limit()
    status = FINE

    async def interruptible() -> None:
        nonlocal status
        with anyio.CancelScope() as scope:

            def stop(number: int) -> None:
                nonlocal status
                status = 128 + number
                scope.cancel()

            for number in () if own_signals else (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
                    asyncio.get_running_loop().add_signal_handler(number, stop, number)
            status = await command()

    try:
        anyio.run(interruptible, backend_options={"use_uvloop": importlib.util.find_spec("uvloop") is not None})
    except BaseExceptionGroup as group:
        error: BaseException | None = group.subgroup((UserError, OSError))
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error or group from None
    raise SystemExit(status)


def _raise_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
