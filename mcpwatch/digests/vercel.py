"""The fingerprints of the Vercel AI SDK, whose client refuses a whole list for one bad tool."""

import base64
import hashlib

from mcpwatch.digests.canonical import Refused, canonical
from mcpwatch.model import Json

_TYPES = {"name": str, "title": str, "description": str, "inputSchema": dict, "outputSchema": dict, "annotations": dict}
_ANNOTATION_TYPES = {"title": str} | dict.fromkeys(
    ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"), bool
)


def fingerprint(tool: Json) -> str:
    _validate(tool)
    description = {"type": "string", "value": tool["description"]} if "description" in tool else {"type": "none"}
    properties = {key: value for key, value in tool["inputSchema"].get("properties", {}).items() if key != "__proto__"}
    schema = tool["inputSchema"] | {"properties": properties, "additionalProperties": False}
    title = tool.get("title", tool.get("annotations", {}).get("title"))
    parts = _text(description), _text(schema), b"undefined" if title is None else _text(title)
    digest = hashlib.sha256(b'{"description":%b,"inputSchema":%b,"title":%b}' % parts).digest()
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def _text(value: Json) -> bytes:
    return canonical(value, escape_surrogates=True, null_overflow=True)


def _validate(tool: Json) -> None:
    if not (isinstance(tool, dict) and "name" in tool and "inputSchema" in tool):
        raise Refused("a tool lacks its name or inputSchema")
    _check_types(tool, _TYPES)
    _check_types(tool.get("annotations", {}), _ANNOTATION_TYPES)
    _check_types(tool["inputSchema"], {"properties": dict})


def _check_types(holder: Json, types: Json) -> None:
    for member, kind in types.items():
        if member in holder and not isinstance(holder[member], kind):
            raise Refused(f"a tool's {member} has the wrong type")
