"""A tool list's digests in any of the five formats, in one shape."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from mcpwatch.digests import agentavow, heldfast, histor, rugsnare, vercel
from mcpwatch.digests.canonical import Refused
from mcpwatch.digests.rugsnare import Rule
from mcpwatch.model import Json


class Format(StrEnum):
    HISTOR = "histor"
    HELDFAST = "heldfast"
    AGENTAVOW = "agentavow"
    RUGSNARE = "rugsnare"
    VERCEL = "vercel"


@dataclass(frozen=True)
class Digests:
    set: str | None = None
    tools: dict[str, str] = field(default_factory=dict)
    refused: str | None = None


def digests_in(format: Format, tools: Sequence[Json], rule: Rule = Rule.NEWEST) -> Digests:
    try:
        match format:
            case Format.HISTOR:
                return Digests(histor.contract_digest(tools), histor.tool_digests(tools))
            case Format.HELDFAST:
                objects = (tool for tool in tools if isinstance(tool, dict))
                return Digests(None, {heldfast.key_of(tool): heldfast.fingerprint(tool) for tool in objects})
            case Format.AGENTAVOW:
                digests = agentavow.tool_digests(tools)
                return Digests(agentavow.manifest_digest(digests), digests)
            case Format.RUGSNARE:
                hashes = {str(rugsnare.contract(tool)["name"]): rugsnare.tool_hash(tool, rule) for tool in tools}
                return Digests(rugsnare.surface_hash(tools, rule), hashes)
            case Format.VERCEL:
                prints = [vercel.fingerprint(tool) for tool in tools]
                return Digests(None, dict(zip((tool["name"] for tool in tools), prints, strict=True)))
    except Refused as refusal:
        return Digests(refused=refusal.code)
