"""Cutting byte streams into lines and server-sent events, wherever the chunks happen to end."""

from dataclasses import dataclass

_BOM = b"\xef\xbb\xbf"


class Lines:
    """Splits bytes, not text: U+2028 and U+0085 are legal inside a JSON string."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._after_cr = False
        self._first = True

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith((b"\r", b"\n")) else b""
        if lines:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
            if self._first:
                lines[0], self._first = lines[0].removeprefix(_BOM), False
        self._partial += rest
        return lines

    def close(self) -> list[bytes]:
        return self.feed(b"\n") if self._partial else []


@dataclass(frozen=True, slots=True)
class SseEvent:
    event: str
    data: bytes


class SseParser:
    def __init__(self, resumed: "SseParser | None" = None) -> None:
        self._lines = Lines()
        self._event = b""
        self._data = bytearray()
        self.last_id: str = resumed.last_id if resumed else ""
        """Of the last event that arrived whole. Resuming after one that was cut off would lose it."""
        self._id = self.last_id
        self.retry_seconds: float | None = resumed.retry_seconds if resumed else None

    def feed(self, chunk: bytes) -> list[SseEvent]:
        return self._parse(self._lines.feed(chunk))

    def close(self) -> list[SseEvent]:
        """An event without its closing empty line still counts: if it was cut off, it will not be JSON."""
        whole = self.last_id, self.retry_seconds
        events = self._parse([*self._lines.close(), b""])
        self.last_id, self.retry_seconds = whole
        return events

    def _parse(self, lines: list[bytes]) -> list[SseEvent]:
        events = []
        for line in lines:
            if not line:
                if self._data.strip():
                    events.append(SseEvent(self._event.decode("utf-8", "replace") or "message", bytes(self._data[:-1])))
                self._event, self.last_id = b"", self._id
                self._data.clear()
                continue
            name, _, value = line.partition(b":")
            value = value.removeprefix(b" ")
            if name == b"data":
                self._data += value + b"\n"
            elif name == b"event":
                self._event = value
            elif name == b"id" and b"\0" not in value:
                self._id = value.decode("utf-8", "replace")
            elif name == b"retry" and value.isdigit():
                self.retry_seconds = float(value) / 1000
        return events
