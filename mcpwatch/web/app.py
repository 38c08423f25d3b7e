"""The routes, and what every request passes through."""

import zlib
from collections.abc import AsyncIterator, Iterator

import anyio
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcpwatch import metrics
from mcpwatch.store import StoreError
from mcpwatch.watch import Service
from mcpwatch.web.admin import refuse_cross_site
from mcpwatch.web.api import Api, json_response
from mcpwatch.web.gate import Gate
from mcpwatch.web.pages import Pages

_ALWAYS_OPEN = ("/-/healthy", "/-/ready")
_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'; "
    "base-uri 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


def build_app(service: Service, gate: Gate, own_url: str) -> ASGIApp:
    api, pages = Api(service), Pages(service)

    async def scrape(request: Request) -> Response:
        gzip = "gzip" in request.headers.get("accept-encoding", "")
        headers = {"content-type": metrics.CONTENT_TYPE} | ({"content-encoding": "gzip"} if gzip else {})
        return StreamingResponse(_paced(metrics.scrape(service, own_url), gzip), headers=headers)

    async def healthy(request: Request) -> Response:
        return PlainTextResponse("OK\n")

    async def reload(request: Request) -> Response:
        refuse_cross_site(request, service.config)
        error = await service.reload()
        return PlainTextResponse(f"{error}\n", 500) if error else PlainTextResponse("OK\n")

    async def failed(request: Request, error: Exception) -> Response:
        if not isinstance(error, HTTPException):
            error = HTTPException(503, f"The database cannot be read: {error}")
        if request.url.path.startswith("/api/"):
            return json_response({"error": error.detail}, error.status_code, error.headers)
        if request.url.path.startswith(("/-/", "/metrics")):
            return PlainTextResponse(f"{error.detail}\n", error.status_code, error.headers)
        return pages.error(request, error)

    routes = [
        Route("/metrics", scrape),
        *(Route(path, healthy) for path in _ALWAYS_OPEN),
        Route("/-/reload", reload, methods=["POST"]),
        *api.routes,
        *pages.routes,
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: failed, StoreError: failed})

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS | gate.headers)
            await send(message)

        path, handler = scope["path"], app
        scope["user"] = "" if path in _ALWAYS_OPEN else await gate.user(Headers(scope=scope).get("authorization", ""))
        refusal: Response | None = None
        if scope["user"] is None:
            refusal = PlainTextResponse("Unauthorized\n", 401, {"www-authenticate": 'Basic realm="mcpwatch"'})
        elif not service.ready and path != "/-/healthy":
            # Until the stored state is loaded, gauges would read as a fleet that is all gone.
            refusal = PlainTextResponse("Starting\n", 503, {"retry-after": "1"})
        await (refusal or handler)(scope, receive, send_with_headers)

    return guarded


async def _paced(chunks: Iterator[bytes], gzip: bool) -> AsyncIterator[bytes]:
    packer = zlib.compressobj(1, wbits=16 + zlib.MAX_WBITS) if gzip else None
    for chunk in chunks:
        if data := packer.compress(chunk) if packer else chunk:
            yield data
        if len(chunk) > 65536:
            await anyio.lowlevel.checkpoint()
    if packer:
        yield packer.flush()
