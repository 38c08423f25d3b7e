"""A tool list that someone saved to a file."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mcpwatch.model import ADDED_PARTS, OPTIONAL_PARTS, Capture, Json, Surface, UserError
from mcpwatch.text.files import parse_json, read_text

_ADDED = [part.name for part in ADDED_PARTS]


class SavedList(NamedTuple):
    surface: Surface
    capture: Capture | None
    """Of a line of `probe --json`: the protocol version, and the parts that the server did not give."""
    complete: bool
    """False for one page of a longer list."""

    def as_json(self) -> Json:
        """The reverse of `saved_list`."""
        capture = self.capture and {
            "protocol_version": self.capture.protocol_version,
            "unread": list(self.capture.unread),
        }
        parts = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in self.surface.known_parts().items()
        }
        if self.capture:
            parts = {name: value for name, value in parts.items() if name in self.capture.watched or name not in _ADDED}
        return parts | {"capture": capture, "nextCursor": None if self.complete else "more"}


def read_saved(path: Path) -> SavedList:
    """Takes a bare array, a `tools/list` result, a whole JSON-RPC response, or a line of `probe --json`."""
    return parse_saved(read_text(path), str(path))


def parse_saved(text: str, origin: str) -> SavedList:
    if text.startswith('{"server":') and '\n{"server":' in text:
        raise UserError(f"{origin}: this is a probe of several servers. Save one server's line in each file.")
    return saved_list(parse_json(text, origin), origin)


def saved_list(document: Json, origin: str) -> SavedList:
    if isinstance(document, list):
        document = {"tools": document}
    if isinstance(document, dict) and "tools" not in document and isinstance(document.get("result"), dict):
        document = document["result"]
    if not isinstance(document, dict) or not isinstance(document.get("tools"), list):
        failed = isinstance(document, dict) and ("error" in document or document.get("ok") is False)
        cause = "this is a failed read, not a tool list" if failed else "there is no tool list here"
        raise UserError(f"{origin}: {cause}. Expected an array of tools, a tools/list result or a JSON-RPC response.")
    capture = document["capture"] if isinstance(document.get("capture"), dict) else {}
    unread = capture["unread"] if isinstance(capture.get("unread"), list) else []
    parts = {
        part.name: document[part.name]
        for part in OPTIONAL_PARTS
        if part.name in document
        and part.name not in unread
        and (not part.is_list or isinstance(document[part.name], list))
    }
    version = capture.get("protocol_version")
    # `probe --json` gives every part, and says which of the added ones it looked at.
    if isinstance(listed := capture.get("watched"), list):
        parts = {name: value for name, value in parts.items() if name in listed or name not in _ADDED}
    watched = tuple(name for name in _ADDED if name in parts)
    known = Capture.of_version(version, tuple(map(str, unread)), watched) if isinstance(version, str) else None
    for key in ("server_version", "package_version"):
        if known and isinstance(capture.get(key), str):
            known = replace(known, **{key: capture[key][:64]})
    return SavedList(
        Surface.from_parts(parts | {"tools": document["tools"]}),
        known,
        complete=not document.get("nextCursor"),
    )
