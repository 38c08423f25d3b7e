"""The digests of AgentAvow's profile for MCP tool definitions, version 1."""

import json
from collections.abc import Iterable, Mapping, Sequence

from mcpwatch.digests.canonical import Refused, canonical, sha256_hex
from mcpwatch.model import Json

_PROFILE = "agentavow.mcp-tool-definition.v1"
_MEMBERS = ("name", "title", "description", "inputSchema", "outputSchema", "annotations")
_MAX_KEYS = 500
_MAX_KEY_LENGTH, _KEPT_LENGTH = 128, 96


def tool_digest(tool: Json) -> str:
    kept = {member: tool[member] for member in _MEMBERS if tool.get(member) is not None}
    try:
        return "sha256:" + sha256_hex(canonical({"profile": _PROFILE, "tool": kept}))
    except Refused:
        return _of_lines(
            [f"{_PROFILE}.noncanonical", json.dumps(kept, sort_keys=True, separators=(",", ":"), ensure_ascii=False)]
        )


def key_of(name: Json) -> str:
    raw = str(name or "unnamed").encode("utf-8", "surrogatepass")
    encoded = "".join(chr(byte) if 0x21 <= byte <= 0x7E and byte not in b"%=" else f"%{byte:02X}" for byte in raw)
    if len(encoded) > _MAX_KEY_LENGTH:
        encoded = f"{encoded[:_KEPT_LENGTH]}~{sha256_hex(raw)[:16]}"
    return f"tool:{encoded}"


def tool_digests(tools: Sequence[Json]) -> dict[str, str]:
    shared: dict[str, list[str]] = {}
    for tool in tools:
        if isinstance(tool, dict):
            shared.setdefault(key_of(tool.get("name")), []).append(tool_digest(tool))
    folded = [
        (key, found[0] if len(found) == 1 else _of_lines([f"{_PROFILE}.duplicates", *sorted(found)]))
        for key, found in sorted(shared.items())
    ]
    digests = dict(folded[:_MAX_KEYS])
    if rest := folded[_MAX_KEYS:]:
        digests["tools:overflow"] = _of_lines([f"{_PROFILE}.overflow", *sorted(map("=".join, rest))])
    return digests


def manifest_digest(digests: Mapping[str, str]) -> str | None:
    return _of_lines(map("=".join, sorted(digests.items()))) if digests else None


def _of_lines(lines: Iterable[str]) -> str:
    return "sha256:" + sha256_hex("\n".join(lines).encode("utf-8", "surrogatepass"))
