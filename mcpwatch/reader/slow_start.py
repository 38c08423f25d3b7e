"""Opening a process that is silent: it may be slow to start, or it may never answer `server/discover`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import anyio

from mcpwatch.model import LEGACY_VERSIONS, ReadError
from mcpwatch.protocol import messages
from mcpwatch.protocol.messages import DISCOVER, INITIALIZE, Answer
from mcpwatch.reader.channel import Channel

_SPARE_AFTER = 1 / 3
_LAST_CALL = 7 / 8
"""Shares of the timeout."""


class Opened(NamedTuple):
    channel: Channel
    discovery: Answer
    initialize: Answer | None = None
    """If it has been sent already, with the newest legacy version."""
    seconds: float = math.inf
    """From the start of the process to that answer."""


async def open_process(first: Channel, spare: Channel, timeout: float, on_exit: Callable[[], None]) -> Opened:
    """The first process is never given up for silence alone. After a while a second one is asked the legacy way.

    The first is asked that way too, near the deadline or once the second has ended, as it will where only one may run.
    """
    began, discovery = anyio.current_time(), Answer(silent=True)
    waiting = anyio.CancelScope(deadline=began + _LAST_CALL * timeout)
    results: list[Opened | ReadError] = []
    running = {first}

    async def initialize(channel: Channel, since: float) -> None:
        params = messages.initialize_params(LEGACY_VERSIONS[0], channel.capabilities)
        if not (answer := await channel.request(INITIALIZE, params, modern=False)).exited:
            results.append(Opened(channel, discovery, answer, anyio.current_time() - since))

    async def ask_first() -> None:
        nonlocal discovery
        with waiting:
            discovery = await first.request(DISCOVER, {}, modern=True)
        if discovery.silent:
            await initialize(first, began)
        elif not discovery.exited:
            results.append(Opened(first, discovery))

    async def ask_spare() -> None:
        await anyio.sleep(_SPARE_AFTER * timeout)
        running.add(spare)
        await initialize(spare, anyio.current_time())
        waiting.cancel()

    async def run(channel: Channel) -> None:
        try:
            await (ask_first() if channel is first else ask_spare())
        except ReadError as error:
            results.append(error)
        running.discard(channel)
        if not results:
            on_exit()
        if results or not running:
            tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run, first)
        tasks.start_soon(run, spare)
    if isinstance(result := results[0] if results else Opened(first, discovery), ReadError):
        raise result
    await (spare if result.channel is first else first).close()
    return result
