"""One HTTP/1.1 connection: asyncio for the socket, llhttp for the parsing."""

import asyncio
import re
import ssl
from collections import deque
from typing import cast

import httptools

from mcpwatch.model import ReadError, Reason

_MAX_HEAD_BYTES = 256 * 1024
_MAX_BUFFERED = 256 * 1024

_END_OF_HEAD = re.compile(rb"\n\r?\n")
_FOLD = re.compile(rb"\r?\n[ \t]+")
_LENGTH = re.compile(rb"(?im)^content-length:([0-9, \t]+)\r?\n")
_INTERIM = re.compile(rb"\s*HTTP/\S+ 1(?!01)\d\d\b")


def _tidied(head: bytes) -> bytes:
    """httpx takes a folded line, and a length that a proxy has given again. llhttp takes neither."""
    head = _FOLD.sub(b" ", head)
    lengths = b" ".join(_LENGTH.findall(head)).replace(b",", b" ").split()
    if len(lengths) < 2 or len(set(lengths)) > 1:
        return head
    return _LENGTH.sub(b"", head).rstrip(b"\r\n") + b"\r\ncontent-length: %b\r\n\r\n" % lengths[0]


class Connection(asyncio.Protocol):
    """Carries one exchange at a time: `send`, `head`, then `chunk` until it gives None."""

    def __init__(self) -> None:
        self._transport: asyncio.Transport | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._parser: httptools.HttpResponseParser | None = None
        self._chunks: deque[bytes] = deque()
        self._buffered = 0
        self._since_body = 0
        self._head = bytearray()
        self._error: Exception | None = None
        self._headers: list[tuple[bytes, bytes]] = []
        self._status = 0
        self._keep_alive = False
        self.complete = False
        self.closed = False
        self.heard = False

    @property
    def reusable(self) -> bool:
        return self.complete and self._keep_alive and not self.closed

    @property
    def tls(self) -> ssl.SSLObject | None:
        return cast("ssl.SSLObject | None", self._transport and self._transport.get_extra_info("ssl_object"))

    def send(self, request: bytes) -> None:
        assert self._transport is not None
        self._parser = httptools.HttpResponseParser(self)
        # Hand-written servers end lines with a bare LF. We forward nothing, so being lenient is safe.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_chunked_length=True,
            lenient_spaces_after_chunk_size=True,
            lenient_version=True,
        )
        self._chunks.clear()
        self._head.clear()
        self._status = self._buffered = self._since_body = 0
        self.complete = self.heard = False
        if not self.closed:
            self._transport.resume_reading()
            self._transport.write(request)

    async def head(self) -> tuple[int, list[tuple[bytes, bytes]]]:
        while not self._status:
            if self.closed:
                raise self._error or ConnectionError("the server closed the connection without an answer")
            await self._wait()
        return self._status, self._headers

    async def chunk(self) -> bytes | None:
        while not self._chunks:
            if self.complete:
                return None
            if self.closed:
                framed = any(name.lower() in (b"content-length", b"transfer-encoding") for name, _ in self._headers)
                if self._error or framed:
                    raise self._error or ConnectionError("the server closed the connection in the middle of its answer")
                return None
            assert self._transport is not None
            self._transport.resume_reading()
            await self._wait()
        data = b"".join(self._chunks)
        self._chunks.clear()
        self._buffered = 0
        return data

    async def finish_answer(self, seconds: float) -> None:
        """Wait briefly for the end of an answer that was left early: it saves a handshake."""
        if not (self.complete or self.closed):
            try:
                async with asyncio.timeout(seconds):
                    while not (self.complete or self.closed):
                        await self._wait()
            except TimeoutError:
                pass

    def abort(self) -> None:
        self.closed = True
        self._parser = None
        if self._transport:
            self._transport.abort()
            self._transport = None
        self._wake()

    def _take_head(self, parser: httptools.HttpResponseParser, data: bytes) -> bytes:
        """Returns what follows the head. The head is parsed whole and alone, so no split makes a difference."""
        searched = max(len(self._head) - 2, 0)
        self._head += data
        # What is not HTTP may never bring an empty line, and llhttp would also take RTSP.
        while b"HTTP/".startswith(self._head[:64].lstrip()[:5]):
            if not (found := _END_OF_HEAD.search(self._head, searched)):
                return b""
            head, searched = bytes(self._head[: found.end()]), 0
            del self._head[: found.end()]
            if head.strip() and not _INTERIM.match(head):
                parser.feed_data(_tidied(head))
                if not self._status:
                    raise httptools.HttpParserError(f"its status is {parser.get_status_code()}")
                data = bytes(self._head)
                self._head.clear()
                return data
        raise httptools.HttpParserError("it does not begin with HTTP/")

    async def _wait(self) -> None:
        self._waiter = asyncio.get_running_loop().create_future()
        await self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    # Called by asyncio.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._parser is None or self.complete:
            self.abort()
            return
        self.heard = True
        self._since_body += len(data)
        try:
            self._parser.feed_data(data if self._status else self._take_head(self._parser, data))
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._error = ReadError(Reason.PROTOCOL, f"the answer is not HTTP/1.1: {error}")
        if self._since_body > _MAX_HEAD_BYTES:
            self._error = ReadError(Reason.TOO_LARGE, f"more than {_MAX_HEAD_BYTES >> 10} KiB of response headers")
        if self._error:
            self.abort()
        elif self._buffered > _MAX_BUFFERED and self._transport:
            self._transport.pause_reading()
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed = True
        self._error = self._error or exc
        self._wake()

    # Called by the parser. Whatever follows a complete answer is dropped, along with the connection.

    def on_message_begin(self) -> None:
        if self.complete:
            self._keep_alive = False
        else:
            self._headers = []

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._status:
            self._headers.append((name, value.strip()))

    def on_headers_complete(self) -> None:
        assert self._parser is not None
        if not self._status and (status := self._parser.get_status_code()) >= 200:
            self._status, self._keep_alive = status, self._parser.should_keep_alive()

    def on_body(self, body: bytes) -> None:
        if self._status and not self.complete:
            self._chunks.append(body)
            self._buffered += len(body)
            self._since_body = 0

    def on_message_complete(self) -> None:
        self.complete = bool(self._status)
