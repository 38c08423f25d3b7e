"""Our clients' connections. Silent and stalled ones are dropped, and they get only a share of the descriptors."""

import asyncio
import contextlib
import resource
import socket
import ssl
import time
from collections.abc import Callable
from typing import Any

import anyio
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

PATIENCE_SECONDS = 20.0
"""For a whole request to arrive, or for any of an answer to be taken."""
_MOST_CLIENTS = 1024


class Http(HttpToolsProtocol):
    """Knows since when it has been waiting for its client."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.closed = anyio.Event()
        self._since = time.monotonic()
        self._unanswered = 0
        self._unsent = 0
        self._connected = False

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._connected = True

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._connected = False
        self.closed.set()

    def on_message_complete(self) -> None:
        self._unanswered += 1
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._unanswered -= 1
        self._since = time.monotonic()
        super().on_response_complete()

    def waited(self) -> float:
        """Seconds for which the client has kept us waiting. 0 while it waits for us."""
        unsent, before = self.transport.get_write_buffer_size() if self._connected else 0, self._unsent
        self._unsent = unsent
        if unsent != before or (self._unanswered > 0 and not unsent):
            self._since = time.monotonic()
            return 0
        return time.monotonic() - self._since


class Connections:
    """Accepts clients by itself, since asyncio tells of one only after its TLS handshake."""

    def __init__(self, listener: socket.socket, tls: ssl.SSLContext | None, protocol: Callable[[], Http]) -> None:
        self._listener = listener
        self._tls = tls
        self._protocol = protocol
        self._open: dict[Http, anyio.CancelScope] = {}
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most = _MOST_CLIENTS if files == resource.RLIM_INFINITY else min(_MOST_CLIENTS, files // 4)

    async def run(self) -> None:
        self._listener.setblocking(False)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._drop_stalled)
            while True:
                await anyio.wait_readable(self._listener)
                try:
                    client, _ = self._listener.accept()
                except OSError as error:
                    await anyio.sleep(0 if isinstance(error, BlockingIOError | ConnectionError) else 0.1)
                    continue
                if len(self._open) >= self._most:  # The longest wait makes room, so that a scrape still gets in.
                    self._open.pop(max(self._open, key=Http.waited)).cancel()
                self._open[http := self._protocol()] = anyio.CancelScope()
                tasks.start_soon(self._hold, client, http, self._open[http])

    async def _hold(self, client: socket.socket, http: Http, scope: anyio.CancelScope) -> None:
        transport = None
        try:
            with scope, contextlib.suppress(OSError):
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                loop = asyncio.get_running_loop()
                transport, _ = await loop.connect_accepted_socket(lambda: http, client, ssl=self._tls)
                await http.closed.wait()
        finally:
            self._open.pop(http, None)
            if transport:
                transport.abort()
            else:
                client.close()

    async def _drop_stalled(self) -> None:
        while True:
            await anyio.sleep(PATIENCE_SECONDS / 20)
            for http, scope in self._open.items():
                if http.waited() > PATIENCE_SECONDS:
                    scope.cancel()
