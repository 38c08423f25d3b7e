"""The listening socket and the HTTP server on it."""

import contextlib
import socket
import ssl
from collections.abc import AsyncIterator, Iterator

import anyio
import uvicorn
from starlette.types import ASGIApp

from mcpwatch.model import UserError
from mcpwatch.web.connections import Connections, Http

_GRACE_SECONDS = 2


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping = anyio.Event()

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The daemon handles them.

    async def main_loop(self) -> None:
        """uvicorn's own wakes ten times a second, which an idle daemon would spend much of its CPU on."""
        while not await self.on_tick(0):
            with anyio.move_on_after(1):
                await self.stopping.wait()


def bind(address: tuple[str, int]) -> socket.socket:
    """An empty host means every interface."""
    host, port = address
    both = not host and socket.has_dualstack_ipv6()
    try:
        family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
        listener = socket.create_server(address, family=family, dualstack_ipv6=both, backlog=1024)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise UserError(f"cannot listen on {host}:{port}: {cause}. Choose another address with --listen.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket, *, tls: bool) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"{'https' if tls else 'http'}://{host}:{port}"


@contextlib.asynccontextmanager
async def serve(app: ASGIApp, listener: socket.socket, tls: ssl.SSLContext | None = None) -> AsyncIterator[None]:
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    config.load()
    server = _Server(config)

    connections = Connections(
        listener, tls, lambda: Http(config=config, server_state=server.server_state, app_state={})
    )

    async def run() -> None:
        with anyio.CancelScope(shield=True):
            async with anyio.create_task_group() as accepting:
                accepting.start_soon(connections.run)
                await server.serve([])
                accepting.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run)
        try:
            yield
        finally:
            server.should_exit = True
            server.stopping.set()
