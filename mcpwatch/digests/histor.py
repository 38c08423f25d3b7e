"""The contract and extras digests of mcp-tool-set-digest/1, which HISTOR's public log uses."""

import base64
import hashlib
from collections.abc import Callable, Sequence

from mcpwatch.digests.canonical import Refused, canonical, object_or_empty, sha256_hex, utf16
from mcpwatch.model import Json, name_of

CONTRACT_MEMBERS = ("name", "description", "inputSchema", "outputSchema")
_MAX_DEPTH = 512


def contract_object(tool: Json) -> Json:
    description = tool.get("description")
    contract = {
        "name": tool["name"],
        "description": description if isinstance(description, str) else "",
        "inputSchema": object_or_empty(tool.get("inputSchema")),
    }
    if isinstance(tool.get("outputSchema"), dict):
        contract["outputSchema"] = tool["outputSchema"]
    return contract


def contract_digest(tools: Sequence[Json]) -> str:
    _check_names(tools)
    contracts = [contract_object(tool) for tool in tools]
    _check_depth(contracts)
    entries = sorted((utf16(contract["name"]), canonical(contract)) for contract in contracts)
    return _spell(b"[" + b",".join(text for _, text in entries) + b"]")


def extras_digest(tools: Sequence[Json]) -> str | None:
    """None when no tool has a member beyond the contract's four."""
    _check_names(tools)
    extras: dict[str, Json] = {}
    for tool in tools:
        if members := {key: value for key, value in tool.items() if key not in CONTRACT_MEMBERS}:
            if tool["name"] in extras:
                raise Refused("TSD-NAME")
            extras[tool["name"]] = members
    _check_depth(list(extras.values()))
    return _spell(canonical({"tools": extras})) if extras else None


def tool_digests(tools: Sequence[Json]) -> dict[str, str]:
    _check_names(tools)
    return {tool["name"]: sha256_hex(canonical(contract_object(tool))) for tool in tools}


def both_digests(tools: Sequence[Json]) -> tuple[str | None, str | None]:
    """The contract and extras digests, each None where the rules give none."""

    def attempt(digest: Callable[[Sequence[Json]], str | None]) -> str | None:
        try:
            return digest(tools)
        except Refused:
            return None

    return attempt(contract_digest), attempt(extras_digest)


def respell(digest: str) -> str:
    """The usual spelling of a digest that may be written in hex, with or without `sha256:`."""
    try:
        return "sha256-" + base64.b64encode(bytes.fromhex(digest.removeprefix("sha256:"))).decode()
    except ValueError:
        return digest


def _spell(text: bytes) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text).digest()).decode()


def _check_names(tools: Sequence[Json]) -> None:
    if not all(name_of(tool) for tool in tools):
        raise Refused("TSD-TOOL")


def _check_depth(level: list[Json]) -> None:
    """`level` starts as the tools, which are at depth 2."""
    for _ in range(_MAX_DEPTH - 1):
        inside = (item for value in level for item in (value.values() if isinstance(value, dict) else value))
        if not (level := [item for item in inside if isinstance(item, dict | list)]):
            return
    raise Refused("TSD-DEPTH")
