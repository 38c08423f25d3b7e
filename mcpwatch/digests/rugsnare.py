"""rugsnare's hashes, under each of the three rules that it has had."""

import re
from collections.abc import Sequence
from enum import StrEnum

from mcpwatch.digests.canonical import (
    Refused,
    canonical,
    javascript_order,
    jcs_order,
    object_or_empty,
    sha256_hex,
    utf16,
)
from mcpwatch.model import Json


class Rule(StrEnum):
    V1_4 = "1.4"
    V1_5_0 = "1.5.0"
    NEWEST = "newest"


def rule_named(policy: str | None) -> Rule:
    """The rule of a `policyVersion`, with or without its prefix. Raises ValueError for any other text."""
    if policy is None:
        return Rule.V1_4
    if policy in ("newest", "latest"):
        return Rule.NEWEST
    found = re.fullmatch(r"(?:rugsnare-)?([0-9]{1,4})\.([0-9]{1,4})(?:\.(x|[0-9]{1,4}))?", policy)
    if not found:
        raise ValueError("a rugsnare policy is 1.4, 1.5.0 or newest")
    release = int(found[1]), int(found[2]), int(found[3]) if found[3] not in (None, "x") else 0
    return Rule.V1_4 if release < (1, 5, 0) else Rule.V1_5_0 if release == (1, 5, 0) else Rule.NEWEST


def contract(tool: Json) -> dict[str, Json]:
    given = object_or_empty(tool)
    defaults: dict[str, Json] = {"name": "", "description": "", "inputSchema": {}}
    return {member: default if given.get(member) is None else given[member] for member, default in defaults.items()}


def tool_hash(tool: Json, rule: Rule) -> str:
    icons = {} if rule is Rule.V1_4 else {"icons": object_or_empty(tool).get("icons")}
    return sha256_hex(_text(contract(tool) | icons, rule))


def schema_hash(tool: Json, rule: Rule) -> str:
    return sha256_hex(_text({key: value for key, value in contract(tool).items() if key != "description"}, rule))


def prose_hash(tool: Json) -> str:
    if not isinstance(description := contract(tool)["description"], str):
        raise Refused("the description is not text")
    return sha256_hex(_utf8(description))


def output_hash(tool: Json, rule: Rule) -> str | None:
    schema = object_or_empty(tool).get("outputSchema")
    return None if schema is None else sha256_hex(_text(schema, rule))


def surface_hash(tools: Sequence[Json], rule: Rule) -> str:
    entries = [(_utf8(str(entry["name"])), _text(entry, rule)) for entry in map(contract, tools)]
    entries.sort(key=lambda entry: (entry[0], utf16(entry[1].decode())))
    return sha256_hex(b"[" + b",".join(text for _, text in entries) + b"]")


def _text(value: Json, rule: Rule) -> bytes:
    order = jcs_order if rule is Rule.NEWEST else javascript_order
    return canonical(value, escape_surrogates=True, null_overflow=True, order=order)


def _utf8(text: str) -> bytes:
    return utf16(text).decode("utf-16-be", "replace").encode()
