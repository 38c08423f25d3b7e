"""Reaching servers through a proxy, with httpx's own transport."""

import ssl
from typing import Any

import httpx

from mcpwatch.net.tls import expiry_of


class ProxyTransport(httpx.AsyncHTTPTransport):
    def __init__(self, proxy_url: str, context: ssl.SSLContext) -> None:
        super().__init__(proxy=proxy_url, verify=context)
        self._sockets: list[Any] = []
        self.tls_expiry: float | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        request.extensions = {"trace": self._trace}
        return await super().handle_async_request(request)

    async def aclose(self) -> None:
        await super().aclose()
        # httpx loses hold of a socket when a deadline falls during the TLS handshake.
        for stream in self._sockets:
            await stream.aclose()

    async def _trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith("connect_tcp.complete"):
            self._sockets.append(info["return_value"])
        elif event == "proxy.start_tls.complete":
            self.tls_expiry = expiry_of(info["return_value"].get_extra_info("ssl_object"))
