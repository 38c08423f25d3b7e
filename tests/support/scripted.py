"""An MCP server over HTTP that does what a test tells it to. It shares no code with mcpwatch."""

import contextlib
import json
import socket
import ssl
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.base import tool

MODERN = "2026-07-28"
SSE = {"Content-Type": "text/event-stream"}


@dataclass
class Request:
    verb: str
    path: str
    headers: dict
    body: bytes
    message: dict

    @property
    def method(self):
        return self.message.get("method")

    @property
    def params(self):
        return self.message.get("params", {})

    @property
    def modern(self):
        return "_meta" in self.params

    def result(self, result, status=200, **headers):
        return Reply(status, {"jsonrpc": "2.0", "id": self.message["id"], "result": result}, headers)

    def error(self, code, status=200, message="refused", data=None, **envelope):
        error = {"code": code, "message": message} | ({"data": data} if data else {})
        return Reply(status, {"jsonrpc": "2.0", "id": self.message.get("id"), "error": error} | envelope)


@dataclass
class Reply:
    """The body is JSON, bytes, or an iterator of bytes to stream. With no status, it is sent as it is."""

    status: int | None = 200
    body: object = b""
    headers: dict = field(default_factory=dict)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, body, json.loads(body) if body.startswith(b"{") else {})
        reply = self.server.owner.handle(request)
        body = json.dumps(reply.body).encode() if isinstance(reply.body, dict | list) else reply.body
        whole = isinstance(body, bytes)
        if reply.status:
            self.send_response_only(reply.status)
            framing = {"Content-Length": len(body)} if whole else {"Connection": "close"}
            for name, value in ({"Content-Type": "application/json"} | framing | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
        self.close_connection = not (whole and reply.status)
        for chunk in [body] if whole else body:
            self.wfile.write(chunk)

    do_GET = do_HEAD = do_DELETE = do_POST

    def do_CONNECT(self):
        self.server.owner.requests.append(Request("CONNECT", self.path, dict(self.headers), b"", {}))
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=_pump, args=(far, self.connection), daemon=True).start()
            _pump(self.connection, far)
        self.close_connection = True

    def log_message(self, *_):
        pass


def _pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        pass  # Clients hang up on purpose.


class Scripted:
    """`script(request)` may return a Reply; otherwise the server behaves well for its `version`."""

    def __init__(
        self,
        script=None,
        *,
        version="2025-11-25",
        tools=None,
        page=None,
        prompts=None,
        instructions=None,
        certificate=None,
        client_ca=None,
    ):
        self.script, self.version, self.page = script, version, page
        self.tools, self.prompts, self.instructions = [tool()] if tools is None else tools, prompts, instructions
        self.requests, self.sessions, self.outage = [], set(), None
        self.closing = threading.Event()
        self._listener = _Listener(("127.0.0.1", 0), _Handler)
        self._listener.owner = self
        if certificate:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            certificate.configure_cert(context)
            if client_ca:
                client_ca.configure_trust(context)
                context.verify_mode = ssl.CERT_REQUIRED
            self._listener.socket = context.wrap_socket(
                self._listener.socket, server_side=True, do_handshake_on_connect=False
            )
        self.port = self._listener.server_port
        self.origin = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/mcp"

    def __enter__(self):
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._listener.shutdown()
        self._listener.server_close()

    @property
    def methods(self):
        return [request.method or request.verb for request in self.requests]

    def hang(self):
        self.closing.wait(120)
        return Reply(None)

    def handle(self, request):
        self.requests.append(request)
        if self.outage:
            return Reply(self.outage)
        return (self.script and self.script(request)) or self.behave(request)

    def behave(self, request):
        if request.verb == "DELETE":
            self.sessions.discard(request.headers.get("mcp-session-id"))
            return Reply()
        if request.verb == "GET":
            return Reply(405)
        if "id" not in request.message or request.method is None:
            return Reply(202)
        if request.modern and self.version != MODERN:
            return request.error(-32000, 400, "Server not initialized", id=None)
        about = {"capabilities": {"tools": {}} | ({} if self.prompts is None else {"prompts": {}})}
        about |= {"instructions": self.instructions} if self.instructions else {}
        extra = {"resultType": "complete"} if request.modern else {}
        match request.method:
            case "server/discover":
                return request.result(about | extra | {"supportedVersions": [MODERN]})
            case "initialize":
                self.sessions.add(session := uuid.uuid4().hex)
                version = min(self.version, "2025-11-25", request.params["protocolVersion"])
                about |= {"protocolVersion": version, "serverInfo": {"name": "scripted", "version": "1"}}
                return request.result(about, **{"Mcp-Session-Id": session})
            case "tools/list":
                tools = self.tools(request) if callable(self.tools) else self.tools
                start = int(request.params.get("cursor", 0))
                end = start + (self.page or len(tools))
                return request.result(
                    extra | {"tools": tools[start:end]} | ({"nextCursor": str(end)} if end < len(tools) else {})
                )
            case "prompts/list" if self.prompts is not None:
                return request.result(extra | {"prompts": self.prompts})
        return request.error(-32601, 404 if request.modern else 200)


def on(method, reply):
    """A script for one method, or for every `modern` request."""
    return lambda request: (
        reply(request) if request.method == method or (method == "modern" and request.modern) else None
    )


def event(message, end="\n"):
    return f"event: message{end}data: {json.dumps(message)}{end}{end}".encode()
